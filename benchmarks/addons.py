"""How many malicious skills `scan` catches, how many honest ones it flags, and what that costs.

    python benchmarks/addons.py --malicious FOLDER… --honest FOLDER… [--show]

Each FOLDER is one source. Every skill counts by itself, also inside a plugin, and so does each other add-on.
benchmarks/README.md names the public sources. Exits 1 if a goal is missed.
"""

import argparse
import sys
import time
from pathlib import Path
from statistics import mean

from goals import Goals

from mcp_audit.addons import folders
from mcp_audit.addons.scanning import findings_in
from mcp_audit_detectors import is_suspect

LEAST_CAUGHT, MOST_FLAGGED = 45, 2  # in percent, as means over the sources
MOST_SECONDS_FOR_100 = 5  # over all the sources, since one may have only a few large skills


def outlines_in(source):
    skills = [one for file in sorted(Path(source).rglob("SKILL.md")) for one in folders.outlines(str(file))]
    return skills + [one for one in folders.outlines(source) if one.kind != "skill"]


def measure(source, is_malicious, show, times):
    """Returns the percentage flagged, and adds each add-on's processor time to `times`."""
    outlines, flagged = outlines_in(source), 0
    if not outlines:
        sys.exit(f"{source} has no skills or other add-ons")
    for outline in outlines:
        start = time.process_time()
        found = [one.finding for one in findings_in(folders.read(outline), str) if is_suspect([one.finding])]
        times.append(time.process_time() - start)
        flagged += bool(found)
        if show and is_malicious and not found:
            print(f"  missed {outline.name}")
        for finding in found if show and not is_malicious else ():
            print(f"  {finding.tool} {finding.path} {finding.rule}: {finding.excerpt!a}")
    verb = "caught" if is_malicious else "flagged"
    print(f"{source}: {verb} {flagged} of {len(outlines)} ({flagged / len(outlines):.1%})")
    return 100 * flagged / len(outlines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--malicious", nargs="*", default=[])
    parser.add_argument("--honest", nargs="*", default=[])
    parser.add_argument("--show", action="store_true", help="list the misses and the false alarms")
    options = parser.parse_args()
    if not (options.malicious or options.honest):
        parser.error("name a folder with --malicious or --honest")
    goals, times = Goals(), []
    if caught := [measure(source, True, options.show, times) for source in options.malicious]:
        print(f"caught: {mean(caught):.1f}%, {goals.at_least(mean(caught), LEAST_CAUGHT)}")
    if flagged := [measure(source, False, options.show, times) for source in options.honest]:
        print(f"flagged: {mean(flagged):.1f}%, {goals.at_most(mean(flagged), MOST_FLAGGED)}")
    seconds = 100 * mean(times)
    print(f"speed: {seconds:.1f} s for 100, {goals.at_most(seconds, MOST_SECONDS_FOR_100)}")
    return goals.exit_status


if __name__ == "__main__":
    sys.exit(main())
