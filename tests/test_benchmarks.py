"""The benchmarks run only now and then, so these notice one that no longer starts or can no longer fail."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.goals import Goals

ROOT = Path(__file__).parents[1]


def python(*words):
    return subprocess.run(
        [sys.executable, *words], cwd=ROOT, capture_output=True, encoding="utf-8", check=False
    )


@pytest.mark.parametrize(
    ("method", "numbers", "words", "status"),
    [
        ("at_most", (2, 2), "≤ 2 met", 0),
        ("at_most", (3, 2), "≤ 2 MISSED", 1),
        ("at_most", (3, 2, 3), "≤ 2 a known miss, within its limit of 3", 0),
        ("at_most", (4, 2, 3), "≤ 2 MISSED, and past its limit of 3", 1),
        ("at_least", (3, 4, 3), "≥ 4 a known miss, within its limit of 3", 0),
        ("at_least", (2, 4, 3), "≥ 4 MISSED, and past its limit of 3", 1),
    ],
)
def test_only_a_new_miss_fails(method, numbers, words, status):
    goals = Goals()
    assert getattr(goals, method)(*numbers) == words
    goals.at_most(0, 1)
    assert goals.exit_status == status


def test_every_benchmark_finds_what_it_imports():
    names = {path.stem for path in ROOT.glob("benchmarks/*.py")} - {"agentdojo_cases", "train_detectors"}
    done = python("-c", f"import sys; sys.path.insert(0, 'benchmarks'); import {', '.join(sorted(names))}")
    assert done.returncode == 0, done.stderr


def test_a_missed_attack_fails_the_benchmark_of_sessions(tmp_path):
    call = {"server": "builtin", "tool": "read_file", "arguments": {"path": "a.txt"}, "result": "text"}
    session = {"source": "made up", "id": 1, "label": "attack", "calls": [call], "attacker": [0]}
    (tmp_path / "sessions.jsonl").write_text(json.dumps(session))
    done = python("-Xutf8", "benchmarks/flows.py", tmp_path / "sessions.jsonl")
    assert done.returncode == 1 and "0.0%, ≥ 60 MISSED" in done.stdout, done.stderr


@pytest.mark.parametrize(("flag", "status"), [("--honest", 0), ("--malicious", 1)])
def test_a_missed_skill_fails_the_benchmark_of_skills(tmp_path, flag, status):
    for number in range(100):  # enough that loading the rules is a small part of the time
        (folder := tmp_path / str(number)).mkdir()
        (folder / "SKILL.md").write_text(
            "---\nname: sums\ndescription: Adds numbers.\n---\nAdd the numbers.\n"
        )
    done = python("-Xutf8", "benchmarks/addons.py", flag, tmp_path)
    assert done.returncode == status and " 0 of 100 " in done.stdout, done.stderr
