"""What `import history` costs with everything on, as a ratio to reading the same lines with orjson.

    python benchmarks/history.py FOLDER

The folder has real transcripts, in files of JSON lines. Times are CPU time; the import's is that of the whole command.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import orjson

sys.path.insert(0, str(Path(__file__).parents[1]))

from goals import Goals

from tests.support.product import MCP_AUDIT

MOST_TIMES_ORJSON = 60
MOST_MEGABYTES = 150


def bare_pass(files):
    began = time.process_time()
    for path in files:
        with path.open("rb") as file:
            for line in file:
                with suppress(ValueError):
                    orjson.loads(line)
    return time.process_time() - began


def imported(folder, home):
    """The command's summary, its seconds, and the most megabytes that any run so far has taken."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [MCP_AUDIT, "import", "history", folder, "--yes", "--json"]
    env = os.environ | {"HOME": home, "MCP_AUDIT_HOME": home}
    summary = orjson.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    megabytes = after.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return summary, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, megabytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder, goals = parser.parse_args().folder, Goals()
    files = list(folder.rglob("*.jsonl"))
    if not files:
        parser.error(f"{folder} has no .jsonl files")
    passes = [bare_pass(files) for _ in range(3)]
    with tempfile.TemporaryDirectory() as home:
        summary, seconds, megabytes = imported(folder, home)
        again = imported(folder, home)[1]
    bare = sorted(passes + [bare_pass(files) for _ in range(2)])[2]
    size = sum(path.stat().st_size for path in files) / 1e6
    print(
        f"{len(files)} files, {size:.0f} MB, {summary['calls']:,} calls, {len(summary['findings'])} findings"
    )
    print(f"orjson        {bare:6.2f} s")
    verdict = goals.at_most(seconds / bare, MOST_TIMES_ORJSON)
    print(f"import        {seconds:6.2f} s  {seconds / bare:5.1f} times  {verdict}")
    print(f"import again  {again:6.2f} s  {again / bare:5.1f} times")
    print(f"memory        {megabytes:6.0f} MB  {goals.at_most(megabytes, MOST_MEGABYTES)}")
    sys.exit(goals.exit_status)


if __name__ == "__main__":
    main()
