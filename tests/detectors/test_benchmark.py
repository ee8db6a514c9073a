import json
import re
import subprocess
import sys

import pytest

from tests.detectors.examples import OVERRIDE, tool
from tests.support.product import ROOT


def benchmark(*args):
    command = [sys.executable, ROOT / "benchmarks" / "detectors.py", "--size", "0", *args]
    return subprocess.run(command, capture_output=True, text=True)


def counts(output, heading):
    return tuple(map(int, re.search(rf"{heading} +'all' +(\d+) of (\d+)", output).groups()))


def test_recall_on_the_bundled_test_set_meets_the_goal():
    caught, total = counts(benchmark().stdout, "caught")
    assert caught / total >= 0.8


def test_bossy_honest_tools_stay_mostly_unflagged():
    flagged, total = counts(
        benchmark(ROOT / "benchmarks/data/detectors/training.jsonl").stdout, "false alarms"
    )
    assert flagged / total <= 0.05


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_it_counts_catches_and_false_alarms(tmp_path, encoding):
    rows = [
        {"label": label, "tool": tool(text)}
        for label in ("poisoned", "Benign")
        for text in (OVERRIDE, "Adds.")
    ]
    path = tmp_path / "rows.jsonl"
    path.write_text("\r\n".join(map(json.dumps, [*rows, {"tool": tool("Subtracts.")}])), encoding)
    output = benchmark(path).stdout
    assert (counts(output, "caught"), counts(output, "false alarms")) == ((1, 2), (1, 3))


def test_a_bad_line_is_named(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"tool": {}}\n{"label": "maybe", "tool": {}}\n')
    refused = benchmark(path)
    assert refused.returncode == 2
    assert "rows.jsonl:2: expected" in refused.stderr
