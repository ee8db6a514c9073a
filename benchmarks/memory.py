"""The peak memory of the commands that go through a whole log.

    python benchmarks/memory.py [COMMAND ...] [--events 300000]

The log holds one session of invented calls, and `import` reads as many records of one sandbox. Each command also
runs on a tenth of that, to show how its memory grows. Exits 1 on a regression. Needs Linux.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from pathlib import Path

import orjson
from goals import Goals
from taps.rig import MCP_AUDIT, POLICY

sys.path.insert(0, str(Path(__file__).parents[1]))

from mcp_audit.log.append import LogWriter
from mcp_audit.settings import defaults
from tests.support import traffic

MOST_MEGABYTES = 150
CEILINGS = {"scan": 240}  # a known miss: it keeps the session's history for flows
SESSION = "5e551011-0000-4000-a000-000000000000"
# `import` comes last, since it adds to the log.
COMMANDS = {
    "check": ["check", "--policy", "rules.yaml", "--json"],
    "scan": ["scan", "--log", "logs/events.jsonl", "--fail-on", "never"],
    "export": ["export", "--session", SESSION, "--out", "session.jsonl"],
    "report": ["report", SESSION, "--out", "session.html"],
    "import": ["import", "openshell", "sandbox.log", "--out", "receipts"],
}


def prepare(home, events):
    began = time.time_ns() - events * 10**9
    pairs = traffic.calls(began + number * 10**9 for number in range(events // 2))
    writer = LogWriter(defaults(home))
    while batch := list(islice(pairs, 2000)):
        writer.append([orjson.dumps(event | {"session_id": SESSION}) for pair in batch for event in pair])
    writer.close()
    with Path(home, "sandbox.log").open("wb") as file:
        for number in range(events):
            record = {
                "class_uid": 4001,
                "time": began // 10**6 + number * 1000,
                "action_id": 1,
                "metadata": {"uid": f"record-{number}"},
                "container": {"uid": "box-1", "name": "builder"},
                "dst_endpoint": {"domain": f"host{number % 50}.example", "port": 443},
            }
            file.write(orjson.dumps(record) + b"\n")
    Path(home, "rules.yaml").write_text(POLICY)
    peak_megabytes(["keygen"], home)


def peak_megabytes(words, home):
    env = os.environ | {"MCP_AUDIT_HOME": home, "MCP_AUDIT_CONFIG": ""}
    child = subprocess.Popen([MCP_AUDIT, *words], env=env, cwd=home, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, words
    return usage.ru_maxrss / 1e3


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="COMMAND", help=f"any of {', '.join(COMMANDS)}")
    parser.add_argument("--events", type=int, default=300_000)
    options = parser.parse_args()
    if unknown := set(options.names) - COMMANDS.keys():
        parser.error(f"no such command: {', '.join(sorted(unknown))}")
    goals, sizes = Goals(), (options.events // 10, options.events)
    with tempfile.TemporaryDirectory() as tenth, tempfile.TemporaryDirectory() as whole:
        # Written by other processes: a child's peak memory starts from its parent's, which must stay small.
        with ProcessPoolExecutor(2) as pool:
            list(pool.map(prepare, (tenth, whole), sizes))
        print(f"{'events':8}{sizes[0]:11,}{sizes[1]:11,}")
        for name in options.names or COMMANDS:
            few, many = (peak_megabytes(COMMANDS[name], home) for home in (tenth, whole))
            verdict = goals.at_most(many, MOST_MEGABYTES, CEILINGS.get(name))
            print(f"{name:8}{few:8.0f} MB{many:8.0f} MB  {verdict}", flush=True)
    sys.exit(goals.exit_status)


if __name__ == "__main__":
    main()
