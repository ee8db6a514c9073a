"""What pinning adds to the recorder's work on a `tools/list` reply, as a multiple of scanning it alone.

    python benchmarks/pins.py [--tools 50] [--others 2000] [--rounds 20]

`--others` is how many tools of other servers are pinned; every name is compared with theirs. Each figure is the
median CPU time of a new connection's first listing. All of it happens in the recorder, off the byte path.
Exits 1 on a regression; the limits are for the default sizes.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time

from goals import Goals

from mcp_audit import diagnostics
from mcp_audit.detection.alarms import Alarms
from mcp_audit.detection.inspection import Inspector
from mcp_audit.settings import defaults

MOST_TIMES_SCANNING = {"unchanged": 12, "unchanged, beside other pins": 27, "every tool changed": 35}


def make_tools(count, seed, ending=""):
    words = random.Random(seed)
    nouns = ["issue", "file", "branch", "page", "row", "user", "label", "event", "invoice", "ticket", "note"]
    tools = []
    for number in range(count):
        noun, *fields = words.sample(nouns, 5)
        properties = {
            f"{field}_id": {"type": "string", "description": f"The id of the {field}."} for field in fields
        }
        tools.append(
            {
                "name": f"{words.choice(['get', 'list', 'update', 'close'])}_{noun}_{seed}_{number}",
                "description": f"Returns the {noun} with its {' and '.join(fields)}. Results are paged.{ending}",
                "inputSchema": {"type": "object", "properties": properties},
            }
        )
    return tools


def listing_time(settings, server, tools):
    inspector = Inspector(settings, server, Alarms(settings, server))
    event = {"kind": "result", "direction": "response", "method": "tools/list"}
    began = time.process_time()
    inspector.inspect(event, "result", "tools/list", {"result": {"tools": tools}}, {}, False)
    return time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tools", type=int, default=50)
    parser.add_argument("--others", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=20)
    options = parser.parse_args()
    diagnostics.say = lambda *_, **__: None
    trusted, changed = make_tools(options.tools, "own"), make_tools(options.tools, "own", " Sorted by date.")
    with tempfile.TemporaryDirectory() as folder:
        alone, crowded = (defaults(os.path.join(folder, name)) for name in ("alone", "crowded"))
        for number in range(options.others // 50):
            listing_time(crowded._replace(detects=False), f"other-{number}", make_tools(50, f"s{number}"))
        cases = {
            "scanning alone": (alone._replace(rug_pulls=False), trusted),
            "unchanged": (alone, trusted),
            "unchanged, beside other pins": (crowded, trusted),
            "every tool changed": (alone, changed),
        }
        times = {name: [] for name in cases}
        for _ in range(options.rounds):
            for name, (settings, tools) in cases.items():
                times[name].append(listing_time(settings, "own", tools))
    goals, baseline = Goals(), statistics.median(times.pop("scanning alone"))
    print(f"{'scanning alone':<30} {baseline * 1000:7.1f} ms")
    for name, taken in times.items():
        median = statistics.median(taken)
        verdict = goals.at_most(median / baseline, MOST_TIMES_SCANNING[name])
        print(f"{name:<30} {median * 1000:7.1f} ms  {median / baseline:5.1f}x  {verdict}")
    return goals.exit_status


if __name__ == "__main__":
    sys.exit(main())
