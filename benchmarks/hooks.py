"""What a hook adds to each tool call, as a multiple of starting Python.

    python benchmarks/hooks.py [--rounds 40] [--events 1000000]

Goals: at most 8 times `python -c pass` when recording, and 15 times under a policy, on a large log as on an empty
one. The policy is the starter policy. Each figure is the median time from start to exit, with all cases taken in
turn in each round. Exits 1 on a regression.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from importlib import resources
from pathlib import Path

from goals import Goals

from mcp_audit.clients.launcher import launcher
from mcp_audit.log.append import LogWriter
from mcp_audit.log.event import new_event, new_id
from mcp_audit.settings import defaults
from mcp_audit.wire import exact

# Recording is so near its goal that noise takes it to either side, so it has a ceiling too.
GOALS = {"recording": (8, 10), "with a policy": (15,)}
STARTER = resources.files("mcp_audit.hooks") / "starter.yaml"
SOURCE = "".join(f"    value_{n} = compute(items[{n}], scale={n % 7})  # step {n}\n" for n in range(400))
COMMAND = {
    "tool_name": "Bash",
    "tool_input": {"command": "git status --short && npm test 2>&1 | tail -20 > out.txt"},
}
READ = {"tool_name": "Read", "tool_input": {"file_path": "main.py"}}
CALLS = {
    "before a command": {"hook_event_name": "PreToolUse", **COMMAND},
    "after a 400-line read": {"hook_event_name": "PostToolUse", **READ, "tool_response": {"content": SOURCE}},
}
MODES = {"recording": [], "with a policy": ["--policy", str(STARTER)]}


def fill(home, events):
    writer = LogWriter(defaults(home))
    line = exact.dumps(new_event("request", source="hook", arguments=COMMAND))
    for done in range(0, events, 10_000):
        writer.append([line] * min(10_000, events - done))
    writer.close()


def timed(argv, home, project, call=None):
    payload = (
        call and json.dumps(call | {"session_id": "s", "tool_use_id": new_id(), "cwd": project}).encode()
    )
    env = os.environ | {"MCP_AUDIT_HOME": home}
    env.pop("MCP_AUDIT_CONFIG", None)
    began = time.perf_counter()
    done = subprocess.run(argv, input=payload or b"", capture_output=True, env=env, cwd=project)
    elapsed = time.perf_counter() - began
    if done.returncode or done.stdout or done.stderr:
        sys.exit(f"the hook did not simply let the call pass: {done}")
    return elapsed


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rounds", type=int, default=40)
    parser.add_argument("--events", type=int, default=1_000_000, help="in the large log")
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as empty,
        tempfile.TemporaryDirectory() as large,
        tempfile.TemporaryDirectory() as project,
    ):
        fill(large, args.events)
        size = os.path.getsize(defaults(large).log_path)
        print(f"large log: {args.events:,} events, {size / 1e6:.0f} MB of them in the current file")
        cases = [(mode, call, home) for mode in MODES for call in CALLS for home in (empty, large)]
        bare, times = [], {case: [] for case in cases}
        for _ in range(args.rounds + 1):
            bare.append(timed([sys.executable, "-c", "pass"], empty, project))
            for mode, call, home in cases:
                argv = [*launcher(), "hook", "run", "--agent", "claude", *MODES[mode]]
                times[mode, call, home].append(timed(argv, home, project, CALLS[call]))
        recorded = Path(defaults(empty).log_path).read_bytes().count(b"\n")
    assert recorded == len(MODES) * len(CALLS) * (args.rounds + 1), "a call was not recorded"

    # The first round fills the caches.
    baseline = statistics.median(bare[1:])
    print(f"python -c pass: {baseline * 1000:.1f} ms")
    goals = Goals()
    for (mode, call, home), samples in times.items():
        median = statistics.median(samples[1:])
        label = f"{mode}, {call}, {'empty' if home == empty else 'large'} log"
        verdict = goals.at_most(median / baseline, *GOALS[mode])
        print(f"{label:<50} {median * 1000:6.1f} ms {median / baseline:5.1f}x  {verdict}")
    sys.exit(goals.exit_status)


if __name__ == "__main__":
    main()
