"""Claude Code before 2.1.101 skips a settings file that names an event it does not know, as 2.1.98 was seen to."""

import json
import os
from pathlib import Path

import pytest

from tests.hooks.agents import Claude
from tests.support.inprocess import audit, put

SKILL, FAILURE = "PreSkillShellCommand", "PostToolUseFailure"


@pytest.fixture
def claude_is(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    def install(version):
        put(tmp_path / "claude", f"#!/bin/sh\necho '{version} (Claude Code)'\n")
        (tmp_path / "claude").chmod(0o700)

    return install


def hook_problems():
    checks = json.loads(audit("doctor", "--json")[1])["checks"]
    return [check for check in checks if (check["area"], check["status"]) == ("hooks", "problem")]


@pytest.mark.parametrize(
    ("version", "left_out"),
    [("2.0.55", {SKILL, FAILURE}), ("2.1.98", {SKILL}), ("2.1.101", set()), ("3.0.0", set()), ("?", set())],
)
def test_an_event_is_left_out_where_it_would_switch_the_file_off(version, left_out, claude_is):
    claude_is(version)
    code, output = audit("hook", "install")
    assert code == 0 and {SKILL, FAILURE} - Claude().settings()["hooks"].keys() == left_out
    assert ("After updating to 2.1.101" in output) == bool(left_out)
    assert hook_problems() == []


def test_one_that_is_not_on_the_path_is_known_by_its_latest_transcript(claude_is):
    claude_is("?")
    for age, version in enumerate(["2.1.98", "2.1.300"]):
        path = Path(f"~/.claude/projects/p/{age}.jsonl").expanduser()
        put(path, f'{{"cwd":"/p","sessionId":"s","version":"{version}","type":"user"}}\n')
        os.utime(path, (1000 - age, 1000 - age))
    assert SKILL not in Claude().install().settings()["hooks"]


@pytest.mark.parametrize(("then", "now"), [("2.1.300", "2.1.98"), ("2.1.98", "2.1.300")])
def test_doctor_notices_another_version_and_installing_again_mends_it(then, now, claude_is):
    claude_is(then)
    Claude().install()
    claude_is(now)
    (problem,) = hook_problems()
    assert SKILL in problem["message"]
    Claude().install()
    assert hook_problems() == []


@pytest.mark.parametrize("flags", [(), ("--starter",)])
def test_a_committed_file_takes_the_risk_only_to_enforce_rules(flags, claude_is):
    claude_is("2.1.300")
    output = audit("hook", "install", "--shared", *flags)[1]
    assert (SKILL in json.loads(Path(".claude/settings.json").read_text())["hooks"]) == bool(flags)
    assert ("needs Claude Code 2.1.101" if flags else f"leaves out {SKILL}") in output
