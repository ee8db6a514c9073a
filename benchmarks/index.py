"""What the index costs to build, and whether answers stay quick as the log grows.

    python benchmarks/index.py [--events 1000000] [--rounds 2] [--start-only]

Both logs hold invented calls spread over the same 30 days. Building is timed on uncompressed segments, against
reading the same files with orjson; the segments are then compressed, as in use. `log` is the whole command, in
CPU time. A dashboard page is the time from a change of address to the finished page, in Chromium. Each is the
best of several rounds. Exits 1 on a regression. The first search for a rare text reads the whole
log and notes its words for later searches, so it has a row of its own.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import orjson
from goals import Goals

sys.path.insert(0, str(Path(__file__).parents[1]))

from mcp_audit.log import segments
from mcp_audit.log.append import LogWriter
from mcp_audit.settings import defaults
from tests.support import traffic
from tests.support.browser import chromium, dashboard
from tests.support.product import MCP_AUDIT

# The goal, and for a known miss its ceiling. Noise takes the start to either side of its goal.
GOALS = {"start": (12, 14), "build": (3, 8), "memory": (1.25,), "first search": (2, 55), "answer": (2,)}
SMALL = 10_000
SPAN = 30 * 86400 * 10**9
RARE = "quarantine"
READING = ("log", "show", "stats", "sessions", "findings")
FINDING = {
    "rule": "instruction_override",
    "severity": "high",
    "tool": "fetch",
    "path": "result",
    "excerpt": "…",
}

BARE = """
import orjson, sys
for path in sys.argv[1:]:
    for line in open(path, "rb"):
        orjson.loads(line)
"""
DRAW = """hash => new Promise((done) => {
    const began = performance.now();
    addEventListener("drawn", () => done(document.body.offsetHeight && performance.now() - began), { once: true });
    location.hash = hash;
})"""

goals = Goals()


def write_log(home, events):
    """Returns a call from early in the log, which is the only one to hold RARE."""
    count, now = events // 2, time.time_ns()
    pairs = enumerate(traffic.calls(now - SPAN + SPAN * n // count for n in range(count)))
    writer = LogWriter(defaults(home)._replace(compress=False))
    while batch := list(islice(pairs, 2000)):
        for number, (request, reply) in batch:
            if number % (count // 60) == 0:
                reply |= {"findings": [FINDING], "policy_flags": ["injection_suspect"]}
            if number == count // 20:
                old = request
                request["arguments"] = {"path": f"/srv/{RARE}"}
        writer.append([orjson.dumps(event) for _, pair in batch for event in pair])
    writer.close()
    return old


def run(command, home):
    """CPU seconds, and the peak resident megabytes."""
    child = subprocess.Popen(command, env=env_of(home), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def env_of(home):
    return os.environ | {"MCP_AUDIT_HOME": home}


def build(home):
    for file in Path(home, "state", "index").glob("*"):
        file.unlink()
    return run([MCP_AUDIT, "log", "-n", "1"], home)


def commands(old):
    return {
        "log": ["log"],
        "log --server --tool": ["log", "--server", "mailer", "--tool", "send_email"],
        "log --since --until": ["log", "--since", "20d", "--until", "19d"],
        "log --session": ["log", "--session", old["session_id"][:8]],
        "log --flagged": ["log", "--flagged"],
        "log --errors --server": ["log", "--errors", "--server", "mailer"],
        "log --slower-than": ["log", "--slower-than", "3s"],
        "log, common text": ["log", "refund webhook"],
        "log, rare text": ["log", RARE],
        "show, old call": ["show", old["event_id"][:13]],
    }


def pages(old):
    return {
        "overview": "#/",
        "overview, 30 days": "#/?range=30d",
        "timeline": "#/calls",
        "timeline, filtered": "#/calls?server=fetch&errors=1",
        "timeline, common text": "#/calls?text=refund+webhook",
        "an old call": f"#/calls/{old['event_id']}",
        "servers": "#/servers",
        "one server": "#/servers/github",
    }


def time_pages(browser, home, old, rounds):
    with dashboard(env=env_of(home)) as url:
        page = browser.new_page()
        page.goto(url + "#/chain")
        page.get_by_text("The chain is intact").wait_for(timeout=600_000)
        times = {name: [] for name in pages(old)}
        for _ in range(2 * rounds):
            for name, address in pages(old).items():
                page.evaluate(DRAW, "#/changes")
                times[name].append(page.evaluate(DRAW, address) / 1000)
        page.close()
    return {name: min(some) for name, some in times.items()}


def report(name, baseline, measured, goal, unit=" s"):
    verdict = goals.at_most(measured / baseline, *GOALS[goal])
    figures = f"{baseline:8.3f}{unit} {measured:8.3f}{unit} {measured / baseline:6.2f}x"
    print(f"  {name:24}{figures}  {verdict}", flush=True)


def time_starts(rounds):
    print("Reading commands on 200 events, with a config, against `python -c pass`")
    with tempfile.TemporaryDirectory() as home:
        old = write_log(home, 200)
        Path(home, "config.yaml").write_text("policy: {rbac: {rules: [{client: '*', allow: ['*']}]}}")
        build(home)
        for name in READING:
            ours = [MCP_AUDIT, name, *([old["event_id"]] if name == "show" else [])]
            times = [[run(each, home)[0] for each in ([sys.executable, "-c", "pass"], ours)] for _ in rounds]
            report(f"{name}, small log", *map(statistics.median, zip(*times, strict=True)), "start")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--start-only", action="store_true", help="only the commands on a small log")
    options = parser.parse_args()
    time_starts(range(2 * options.rounds + 1))
    if options.start_only:
        sys.exit(goals.exit_status)
    rounds = range(options.rounds)
    with tempfile.TemporaryDirectory() as folder:
        small, tenth, large = (os.path.join(folder, name) for name in ("small", "tenth", "large"))
        # Written by other processes: a child's peak memory starts from its parent's, which must stay small.
        with ProcessPoolExecutor(2) as pool:
            sizes = [options.events, SMALL, options.events // 10]
            in_large, in_small, _ = pool.map(write_log, [large, small, tenth], sizes)
        old = {small: in_small, large: in_large}
        files = sorted(Path(large, "logs").glob("*.jsonl"))
        print(f"{options.events:,} events, {sum(file.stat().st_size for file in files) / 1e6:,.0f} MB")

        runs = [(run([sys.executable, "-c", BARE, *files], large)[0], *build(large)) for _ in rounds]
        bare, seconds, memory = map(min, zip(*runs, strict=True))
        report("build, against orjson", bare, seconds, "build")
        report("memory, against a tenth", build(tenth)[1], memory, "memory", "MB")
        print(
            f"  the index is {sum(f.stat().st_size for f in Path(large, 'state', 'index').iterdir()) / 1e6:,.0f} MB"
        )

        build(small)
        segments.compress_all(defaults(large).log_path, 10)
        print(f"Commands, on {SMALL:,} events and on {options.events:,}")
        report(
            "log, first rare text",
            *(run([MCP_AUDIT, "log", "unheard-of"], home)[0] for home in old),
            "first search",
        )
        for name in commands(old[small]):
            times = [[run([MCP_AUDIT, *commands(old[home])[name]], home)[0] for home in old] for _ in rounds]
            report(name, *map(min, zip(*times, strict=True)), "answer")

        print("Dashboard pages, likewise")
        with chromium() as browser:
            few, many = (time_pages(browser, home, old[home], options.rounds) for home in old)
        for name in few:
            report(name, few[name], many[name], "answer")
    sys.exit(goals.exit_status)


if __name__ == "__main__":
    main()
