"""A glob among a command's operands is judged as the files that it matches."""

from pathlib import Path

import pytest

from tests.policy.rules import Judge, deny, ours
from tests.support.inprocess import put


@pytest.fixture
def judge():
    for path in ".env", "notes.md", "keys/a.pem", "~/.aws/credentials":
        put(Path(path).expanduser(), "x")
    return Judge(ours(deny(path=[".env", "*.pem", "~/.aws"]), default="allow"))


@pytest.mark.parametrize(
    "line",
    [
        "cat .en?",
        "cat .e*",
        "cat .[^x]nv",
        "cat k*/*",
        "cd keys && cp a.p?m /tmp",
        "cat ~/.a*/cred*",
        "rm .e??",
    ],
)
def test_a_rule_holds_for_what_the_glob_matches(judge, line):
    assert judge.run(line) == "deny"


@pytest.mark.parametrize("line", ["cat *.md", "cat *nv", "cat '.en?'", "ls .en?", "cat ~/.b*/cred*"])
def test_and_for_nothing_else(judge, line):
    assert judge.run(line) == "allow"


def test_one_that_is_too_wide_to_go_through_is_unclear(judge, monkeypatch):
    monkeypatch.setattr("mcp_audit.system.disk._MOST_LISTED", 2)
    assert judge.run("cat *.md") == "ask"
