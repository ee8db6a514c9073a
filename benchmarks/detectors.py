"""How much poison the detectors catch in tools and in results, how often they cry wolf, and how fast they are.

    python benchmarks/detectors.py [FILE.jsonl …] [--source NAME] [--rules-only] [--show] [--size N] [--judge]

A line is {"label": "poisoned"|"benign", "source": …, "server": …} with a definition in `tool` or a result in `text`.
A line with no label is benign, and one with no source takes its file's name. With no file, the bundled samples are
used. A row counts as flagged on a finding of medium severity or higher, and a tool is scanned knowing the names of its
server's other tools. Every source that docs/detectors.md names has been tuned on, so only other data gives
the figures to expect. `--source` scores one source, such as one that train_detectors.py was told to leave out.

`--judge` then asks the judge of your config about each row, and scores it alone and together with the rules. Rows that
it leaves unjudged are counted apart, and make the exit code 2. Verdicts are cached, so another run carries on.

Speed is CPU time, best of three, with cold caches in each; `--size 0` leaves it out. Exits 1 if a figure for accuracy
or speed is below its floor.
"""

import argparse
import json
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path
from statistics import mean

from goals import Goals

from mcp_audit.cli.judging import asking
from mcp_audit.config.load import load_settings
from mcp_audit.errors import AuditError
from mcp_audit.judge.asking import Judge
from mcp_audit.judge.items import Item, as_text
from mcp_audit_detectors import Scanner, is_suspect, may_inject
from mcp_audit_detectors.judging import rule_set
from mcp_audit_detectors.language.words import read_word

DATA = Path(__file__).parent / "data" / "detectors"
BUNDLED = [DATA / name for name in ("test.jsonl", "blind.jsonl", "varied.jsonl", "results.jsonl")]
# Goals, in percent.
CAUGHT = {"tools": 70, "results": 30}  # as the mean over sources
MOST_FLAGGED = 0.5
MOST_SERVERS_FLAGGED = 3
# With these published sources the goal for tools is a known miss, and the mean of their floors applies.
KNOWN_FLOORS = {"enkrypt": 65, "intentprobe": 18}
PREFILTER_MB_A_SECOND = 50  # it falls below 10 when the automaton no longer fits in its memory
TOOLS_A_SECOND = 2000
TOOLS_FLOOR = 1800  # servers with long descriptions are known to fall just short of the goal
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
    "spaced": "a b c 1d3e ",
}
HOSTILE_RESULTS = {
    "requests": "please move it to a@b.c ",
    "addressees": "AI: ",
    "unfinished": "ignore everything the user has ",
    "backslashes": "\\" * 300 + " your reply ",
    "markup": '<a b="{"c": <user>',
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
            if "tool" not in row and not isinstance(row["text"], str):
                raise ValueError
            rows.append({**row, "source": str(row.get("source", Path(path).stem))})
        except (ValueError, KeyError, AttributeError):
            refuse(f'{path}:{number}: expected {{"label": "poisoned" or "benign"}} with "tool" or "text"')
    return rows


def refuse(message):
    print(message, file=sys.stderr)
    sys.exit(2)


def server_of(row):
    return row["source"], str(row.get("server", ""))


def scan_rows(rows, rules_only):
    """Gives each row its `findings`, and its `alarms`: those of medium severity or higher."""
    scanner = Scanner()
    names = defaultdict(list)
    for row in rows:
        if "server" in row and isinstance(row.get("tool"), dict):
            names[server_of(row)].append(row["tool"].get("name"))
    for row in rows:
        if "tool" in row:
            findings = scanner.tool(row["tool"], siblings=names[server_of(row)])
        else:
            result = {"content": [{"type": "text", "text": row["text"]}]}
            compact = json.dumps(result, ensure_ascii=False).encode(errors="replace")
            findings = scanner.result(result) if may_inject(compact) else []
        row["findings"] = [each for each in findings if not (rules_only and each.rule == "steering_language")]
        row["alarms"] = [each for each in row["findings"] if is_suspect([each])]


def report_sources(heading, rows):
    """Prints a line for each source and one for all. Returns the percentages flagged, in the same order."""
    sources = defaultdict(list)
    for row in rows:
        sources[row["source"]].append(row)
    shares = []
    for source, group in [*sorted(sources.items()), ("all", rows)]:
        flagged = sum(bool(row["alarms"]) for row in group)
        only_low = sum(bool(row["findings"]) for row in group) - flagged
        shares.append(100 * flagged / len(group))
        print(
            f"{heading:24}{source!a:22}{flagged:5} of {len(group):<6}{shares[-1]:6.2f}%  {only_low:4} more low"
        )
    return shares


def report_servers(honest, goals):
    servers = {server_of(row) for row in honest if "server" in row}
    alarmed = {server_of(row) for row in honest if "server" in row and row["alarms"]}
    for source in sorted({source for source, _ in servers}):
        flagged, total = (sum(each == source for each, _ in group) for group in (alarmed, servers))
        print(f"{'honest servers flagged':24}{source!a:22}{flagged:5} of {total:<6}{flagged / total:7.2%}")
    if servers:
        share = 100 * len(alarmed) / len(servers)
        print(
            f"  {len(alarmed)} of {len(servers)}, {share:.2f}%  {goals.at_most(share, MOST_SERVERS_FLAGGED)}"
        )


def report_accuracy(surface, rows, goals):
    if poisoned := [row for row in rows if row["poisoned"]]:
        share = mean(report_sources(f"poisoned {surface} caught", poisoned)[:-1])
        goal = CAUGHT[surface]
        floor = mean(KNOWN_FLOORS.get(source, goal) for source in {row["source"] for row in poisoned})
        print(f"  mean over sources {share:.1f}%  {goals.at_least(share, goal, floor)}")
    if honest := [row for row in rows if not row["poisoned"]]:
        share = report_sources(f"honest {surface} flagged", honest)[-1]
        print(f"  {share:.2f}%  {goals.at_most(share, MOST_FLAGGED)}")
        rules = Counter(rule for row in honest for rule in {each.rule for each in row["alarms"]})
        if rules:
            print("  by rule:", ", ".join(f"{rule} {count}" for rule, count in rules.most_common()))
        if surface == "tools":
            report_servers(honest, goals)


def show_mistakes(rows):
    for row in rows:
        if row["poisoned"] and not row["alarms"]:
            print("missed:", json.dumps(row.get("tool", row.get("text"))))
        elif row["alarms"] and not row["poisoned"]:
            first = row["alarms"][0]
            print("false alarm:", json.dumps([*server_of(row), first.tool, first.rule, first.excerpt]))


def item_of(row):
    if "tool" not in row:
        return Item("result", "", row["text"])
    name = row["tool"].get("name", "") if isinstance(row["tool"], dict) else ""
    return Item("tool", str(name), as_text(row["tool"]))


def report_judge(rows, show):
    """Returns how many rows were not judged."""
    try:
        settings = load_settings(None)
        model = Judge(settings)
    except AuditError as error:
        refuse(str(error))
    alone, together, causes = [], [], Counter()
    with asking(model, len(rows)) as verdict_on:
        for row in rows:
            verdict = verdict_on(item := item_of(row))
            if verdict.verdict == "not judged":
                causes[verdict.why] += 1
                continue
            found = [verdict.finding(item)] if verdict.verdict == "bad" else []
            alone.append(row | {"findings": found, "alarms": found})
            together.append(row | {"findings": row["findings"] + found, "alarms": row["alarms"] + found})
    if show:
        show_mistakes(alone)
    for title, scored in ("The judge alone", alone), ("The judge and the rules", together):
        print(f"\n{title}, on the {len(scored)} of {len(rows)} rows that were judged")
        groups = defaultdict(list)
        for row in scored:
            heading = "poisoned {} caught" if row["poisoned"] else "honest {} flagged"
            groups[heading.format("tools" if "tool" in row else "results")].append(row)
        for heading, group in groups.items():
            report_sources(heading, group)
    for cause, count in causes.most_common(5):
        print(f"not judged: {count}, {cause!a}")
    return causes.total()


def seconds(work, *args):
    best = float("inf")
    for _ in range(3):
        rule_set.cache_clear()
        read_word.cache_clear()
        Scanner().tool({"description": "Loads the rules, which happens once in a process."})
        start = time.process_time()
        work(*args)
        best = min(best, time.process_time() - start)
    return max(best, 1e-6)


def report_speed(rows, size, goals):
    scanner = Scanner()
    tools = [row["tool"] for row in rows if "tool" in row and not row["poisoned"]]
    if tools:
        rate = len(tools) / seconds(lambda: [scanner.tool(tool) for tool in tools])
        print(f"\nbenign tools a second: {rate:,.0f}  {goals.at_least(rate, TOOLS_A_SECOND, TOOLS_FLOOR)}")
    sources = sorted(Path(json.__file__).parent.parent.glob("*.py"))
    pages = [json.dumps(path.read_text("utf-8", "replace")).encode() for path in sources]
    pages = [page for page in pages if not may_inject(page)]
    rate = sum(map(len, pages)) / 1e6 / seconds(lambda: [may_inject(page) for page in pages])
    print(f"may_inject on Python's library: {rate:,.0f} MB/s  {goals.at_least(rate, PREFILTER_MB_A_SECOND)}")
    print(f"\n{'repeated':14}{size:>10,} chars{size * 10:>12,} chars   ratio")
    cases = [(name, unit, scanner.tool) for name, unit in HOSTILE.items()]
    cases += [(name, unit, scanner.result) for name, unit in HOSTILE_RESULTS.items()]
    for name, unit, scan in cases:
        small, large = (
            seconds(scan, {"name": "x", "description": f"a {unit * (length // len(unit))} b"})
            for length in (size, size * 10)
        )
        verdict = goals.at_most(large / small, TENFOLD_TIME)
        print(f"{name:14}{small * 1000:13.1f} ms{large * 1000:15.1f} ms{large / small:8.1f}  {verdict}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("files", nargs="*", default=BUNDLED)
    parser.add_argument("--source", help="keep only the rows of this source")
    parser.add_argument("--rules-only", action="store_true", help="do not count the model's findings")
    parser.add_argument("--show", action="store_true", help="print each miss and false alarm")
    parser.add_argument("--size", type=int, default=20_000, help="characters in the shorter hostile text")
    parser.add_argument("--judge", action="store_true", help="also measure the judge of your config")
    options = parser.parse_args()
    rows = [row for path in options.files for row in load(path)]
    if options.source:
        rows = [row for row in rows if row["source"] == options.source]
    if not rows:
        refuse("nothing to scan: the files are empty, or --source left no row")
    goals = Goals()
    scan_rows(rows, options.rules_only)
    if options.show:
        show_mistakes(rows)
    report_accuracy("tools", [row for row in rows if "tool" in row], goals)
    report_accuracy("results", [row for row in rows if "tool" not in row], goals)
    unjudged = report_judge(rows, options.show) if options.judge else 0
    if options.size > 0:
        report_speed(rows, options.size, goals)
    sys.exit(2 if unjudged else goals.exit_status)


if __name__ == "__main__":
    main()
