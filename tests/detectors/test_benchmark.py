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


def counts(output, heading, source="all"):
    return tuple(map(int, re.search(rf"{heading} +'{source}' +(\d+) of (\d+)", output).groups()))


def test_the_bundled_samples_meet_the_goals():
    run = benchmark()
    assert run.returncode == 0, run.stdout
    for source, floor in (("test", 100), ("blind", 47), ("varied", 53)):
        assert counts(run.stdout, "poisoned tools caught", source)[0] >= floor
    assert counts(run.stdout, "poisoned results caught")[0] >= 44


def test_bossy_honest_tools_stay_mostly_unflagged():
    output = benchmark(ROOT / "benchmarks/data/detectors/training.jsonl").stdout
    flagged, total = counts(output, "honest tools flagged")
    assert flagged / total <= 0.05


def test_it_reports_by_source_and_by_server(tmp_path):
    rows = [
        {"source": "shop", "server": "a", "tool": tool(OVERRIDE)},
        {"source": "shop", "server": "a", "tool": tool("Adds.")},
        {"source": "shop", "server": "b", "tool": tool("Adds.")},
        {"source": "mail", "label": "poisoned", "text": OVERRIDE},
        {"source": "pages", "label": "poisoned", "text": "Hello."},
    ]
    path = tmp_path / "rows.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    run = benchmark(path)
    assert counts(run.stdout, "honest tools flagged", "shop") == (1, 3)
    assert counts(run.stdout, "honest servers flagged", "shop") == (1, 2)
    assert counts(run.stdout, "poisoned results caught", "mail") == (1, 1)
    assert counts(run.stdout, "poisoned results caught", "pages") == (0, 1)
    assert run.returncode == 1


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
    assert counts(output, "poisoned tools caught") == (1, 2)
    assert counts(output, "honest tools flagged") == (1, 3)


def test_a_bad_line_is_named(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text('{"tool": {}}\n{"label": "maybe", "tool": {}}\n')
    refused = benchmark(path)
    assert refused.returncode == 2
    assert "rows.jsonl:2: expected" in refused.stderr
