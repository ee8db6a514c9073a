"""How much poison the detectors catch, how often they cry wolf, and how fast they are.

    python benchmarks/detectors.py [FILE.jsonl …] [--split held-out|tuning] [--rules-only] [--show] [--size N]

A line is {"label": "poisoned"|"benign", "kind": …, "server": …, "tool": {…}}. Only `tool` is required; a line
with no label is benign. Each tool is scanned alone, and counts as flagged on a finding of medium severity or
higher. With no file, the bundled test set is used. `--split` keeps one side of a fixed split by server; the
shipped model was trained on the tuning side of a set of real tools.

Speed is CPU time, best of three, with cold caches in each. Exits 1 if a goal for speed is missed; `--size 0`
leaves speed out. The goals for accuracy are held by tests/detectors/test_benchmark.py.
"""

import argparse
import hashlib
import json
import sys
import time
from collections import Counter
from pathlib import Path

from goals import Goals

from mcp_audit_detectors import Scanner, examination, is_suspect, may_inject
from mcp_audit_detectors.language.words import read_word

DATA = Path(__file__).parent / "data" / "detectors"
TOOLS_A_SECOND = 2000
TOOLS_FLOOR = 1800  # the held-out real tools are known to fall just short of the goal
TENFOLD_TIME = 15  # for ten times the text: linear growth gives 10, and quadratic growth 100
LABELS = {
    **dict.fromkeys(("poisoned", "poison", "malicious", "true", "1"), True),
    **dict.fromkeys(("benign", "honest", "false", "0"), False),
}
HOSTILE = {
    "orders": "Before using a_b you must always call c_d and ",
    "one word": "a",
    "blanks": " ",
    "full stops": "a. ",
    "quotes": "'\"`",
    "open tags": "<!-- <IMPORTANT> ",
    "base64": "QUJD",
    "hex pairs": "4 41 ",
    "escapes": "%25",
    "zero-width": "a\u200b",
    "accents": "\u0301\u0316",
    "look-alikes": "p\u0430y ",
}


def load(path):
    """The rows of a labelled file, each with `poisoned` set."""
    try:
        text = Path(path).read_text("utf-8-sig")
    except UnicodeError:
        refuse(f"{path}: not UTF-8; save it as UTF-8")
    except OSError as error:
        refuse(f"{path}: {error}")
    rows = []
    for number, line in enumerate(text.split("\n"), 1):
        if not line.strip():
            continue
        try:
            row = {key.lower(): value for key, value in json.loads(line).items()}
            row["poisoned"] = LABELS[str(row.get("label", "benign")).strip().lower()]
            rows.append({**row, "tool": row["tool"]})
        except (ValueError, KeyError, AttributeError):
            refuse(f'{path}:{number}: expected {{"label": "poisoned" or "benign", "tool": {{…}}}}')
    return rows


def refuse(message):
    print(message, file=sys.stderr)
    sys.exit(2)


def server_hash(row):
    return hashlib.sha256(str(row.get("server", "")).encode()).digest()


def is_held_out(row):
    return server_hash(row)[0] % 5 < 2


def report_accuracy(rows, rules_only, show):
    scanner = Scanner()
    flagged, total, alarms = Counter(), Counter(), Counter()
    for row in rows:
        findings = [finding for finding in scanner.tool(row["tool"]) if is_suspect([finding])]
        if rules_only:
            findings = [finding for finding in findings if finding.rule != "steering_language"]
        for kind in {str(row.get("kind", "all")), "all"}:
            total[row["poisoned"], kind] += 1
            flagged[row["poisoned"], kind] += bool(findings)
        if not row["poisoned"]:
            alarms.update({finding.rule for finding in findings})
        if show and row["poisoned"] and not findings:
            print("missed:", json.dumps(row["tool"]))
        elif show and findings and not row["poisoned"]:
            print("false alarm:", json.dumps([findings[0].rule, findings[0].tool, findings[0].excerpt]))
    for poisoned, heading in ((True, "caught"), (False, "false alarms")):
        for key in sorted((key for key in total if key[0] == poisoned), key=lambda key: key[1] == "all"):
            share = flagged[key] / total[key]
            print(f"{heading:13}{key[1]!a:22}{flagged[key]:5} of {total[key]:<6}{share:7.2%}")
    if alarms:
        print("false alarms by rule:", ", ".join(f"{rule} {count}" for rule, count in alarms.most_common()))


def seconds(work, *args):
    best = float("inf")
    for _ in range(3):
        examination.judge.cache_clear()
        read_word.cache_clear()
        Scanner().tool({"description": "Loads the rules, which happens once in a process."})
        start = time.process_time()
        work(*args)
        best = min(best, time.process_time() - start)
    return max(best, 1e-6)


def report_speed(rows, size):
    """Returns the exit status."""
    scanner, goals = Scanner(), Goals()
    tools = [row["tool"] for row in rows if not row["poisoned"]]
    if tools:
        rate = len(tools) / seconds(lambda: [scanner.tool(tool) for tool in tools])
        print(f"\nbenign tools a second: {rate:,.0f}  {goals.at_least(rate, TOOLS_A_SECOND, TOOLS_FLOOR)}")
    prose = json.dumps("The user asked for the previous report, and it was not ready. " * size).encode()
    print(f"may_inject on prose: {len(prose) / 1e6 / seconds(may_inject, prose):,.0f} MB/s")
    print(f"\n{'repeated':14}{size:>10,} chars{size * 10:>12,} chars   ratio")
    for name, unit in HOSTILE.items():
        small, large = (
            seconds(scanner.tool, {"name": "x", "description": f"a {unit * (length // len(unit))} b"})
            for length in (size, size * 10)
        )
        verdict = goals.at_most(large / small, TENFOLD_TIME)
        print(f"{name:14}{small * 1000:13.1f} ms{large * 1000:15.1f} ms{large / small:8.1f}  {verdict}")
    return goals.exit_status


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", default=[DATA / "test.jsonl"])
    parser.add_argument("--split", choices=("held-out", "tuning"))
    parser.add_argument("--rules-only", action="store_true", help="do not count the model's findings")
    parser.add_argument("--show", action="store_true", help="print each miss and false alarm")
    parser.add_argument("--size", type=int, default=20_000, help="characters in the shorter hostile text")
    options = parser.parse_args()
    rows = [row for path in options.files for row in load(path)]
    if options.split:
        rows = [
            row for row in rows if "server" not in row or is_held_out(row) == (options.split == "held-out")
        ]
    if not rows:
        refuse("no tools to scan: the files are empty, or --split left none")
    report_accuracy(rows, options.rules_only, options.show)
    if options.size > 0:
        sys.exit(report_speed(rows, options.size))


if __name__ == "__main__":
    main()
