"""What the story and the report of one long session cost, as a ratio to reading its lines with orjson.

    python benchmarks/story.py SESSIONS.jsonl.gz [--calls 50000] [--repeats] [--baseline OLD/bin/mcp-audit]

The file has one session on each line, with `calls` of `server`, `tool`, `arguments` and `result`. Some of those calls
are recorded through the SDK, and their lines are repeated under new ids. Each round is in another folder, so that no
call is known from an earlier one; `--repeats` leaves them the same. Times are the CPU time of whole commands.
Exits 1 on a regression; the limits are for the default size.
"""

import argparse
import gzip
import os
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

import orjson
from goals import Goals

sys.path.insert(0, str(Path(__file__).parents[1]))

import mcp_audit
from mcp_audit import diagnostics
from mcp_audit.log import chain, content
from mcp_audit.log.append import LogWriter
from mcp_audit.log.event import new_event
from mcp_audit.settings import defaults
from tests.support.product import MCP_AUDIT

MOST_TIMES_ORJSON = {"sessions": 30, "report": 85}
# Against release 0.3.0: the goal, and the floor of this known miss.
TIMES_FASTER = {"sessions": (4, 1.2), "report": (4, 2)}
RECORDED = 2000


def recorded_calls(path):
    """Pairs of a request and its result, from all over the file."""
    with gzip.open(path) as file:
        calls = [call for line in file for call in orjson.loads(line)["calls"]]
    for call in calls[:: max(len(calls) // RECORDED, 1)]:
        action = call["tool"] if call["server"] == "builtin" else f"mcp:{call['server']}/{call['tool']}"
        mcp_audit.record(action, call["arguments"], result=call["result"] or "", session_id="long")
    events = list(mcp_audit.read_events())
    return list(zip(events[::2], events[1::2], strict=True))


def write_session(home, pairs, count, repeats):
    """Returns the lines."""
    writer, lines = LogWriter(defaults(home)), []
    for number, pair in enumerate(islice(cycle(pairs), count)):
        request, reply = (
            {name: value for name, value in one.items() if name not in chain.FIELDS} | new_event(one["kind"])
            for one in pair
        )
        request["cwd"] = reply["cwd"] = "/project" if repeats else f"/project-{number // len(pairs)}"
        reply["request_event_id"] = request["event_id"]
        writer.append([content.encode(request), content.encode(reply)])
        lines += map(orjson.dumps, (request, reply))
    writer.close()
    return lines


def cpu_time(program, *words):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([program, *words], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def seconds_of(program):
    cpu_time(program, "sessions")  # builds the index
    with tempfile.TemporaryDirectory() as out:
        return {
            "sessions": cpu_time(program, "sessions", "long"),
            "report": cpu_time(program, "report", "long", "--out", os.path.join(out, "report.html")),
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sessions")
    parser.add_argument("--calls", type=int, default=50_000)
    parser.add_argument("--repeats", action="store_true")
    parser.add_argument("--baseline", help="the mcp-audit of release 0.3.0")
    options = parser.parse_args()
    diagnostics.say = lambda *_, **__: None  # the attacks among the calls would fill the screen with alarms
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as home:
        os.environ |= {"MCP_AUDIT_HOME": first, "MCP_AUDIT_NOTIFY": "off"}
        lines = write_session(home, recorded_calls(options.sessions), options.calls, options.repeats)
        began = time.process_time()
        for line in lines:
            orjson.loads(line)
        bare = time.process_time() - began
        os.environ["MCP_AUDIT_HOME"] = home
        print(
            f"{options.calls:,} calls, {sum(map(len, lines)) / 1e6:.0f} MB; orjson reads them in {bare:.2f} s"
        )
        ours, earlier = seconds_of(MCP_AUDIT), seconds_of(options.baseline) if options.baseline else {}
    goals = Goals()
    for name, took in ours.items():
        verdict = goals.at_most(took / bare, MOST_TIMES_ORJSON[name])
        print(f"{name:<9}{took:6.1f} s, {took / bare:.0f} times that  {verdict}")
    for name, took in earlier.items():
        verdict = goals.at_least(took / ours[name], *TIMES_FASTER[name])
        print(f"{name:<9}{took:6.1f} s with the baseline, {took / ours[name]:.1f} times as long  {verdict}")
    return goals.exit_status


if __name__ == "__main__":
    sys.exit(main())
