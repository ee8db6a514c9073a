import json
from pathlib import Path

import pytest

from mcp_audit.pins.fingerprint import fingerprint
from tests.support.definitions import Connection, rules, tool
from tests.support.inprocess import audit, put
from tests.support.product import events

CHANGED = tool(description="Echo te\u200bxt.", annotations={"destructiveHint": True})


@pytest.fixture
def changed():
    Connection().lists(tool(annotations={"destructiveHint": False}), tool("b"))
    Connection().lists(CHANGED, tool("b", "Other."))


def as_json(*words):
    return json.loads(audit("pins", *words, "--json")[1])


def test_with_no_pins():
    assert audit("pins", "list")[1].startswith("Nothing is pinned yet")
    assert audit("pins", "diff") == (0, "Nothing waits for review.\n")
    assert as_json("list") == {"pins": []}


def test_list(changed):
    code, output = audit("pins", "list")
    assert code == 0
    assert output.splitlines()[1].split()[:4] == ["demo", "b", "changed", "(medium)"]
    assert [(pin["name"], pin["status"]) for pin in as_json("list", "demo", "echo")["pins"]] == [
        ("echo", "changed")
    ]


def test_diff_names_the_field_and_shows_the_difference(changed):
    code, output = audit("pins", "diff", "demo", "echo")
    assert code == 1
    assert "description: Echo [-text-]{+te<U+200B>xt+}." in output
    assert "annotations.destructiveHint: [-false-]{+true+}" in output
    assert as_json("diff", "demo", "echo")["changes"][0]["current"] == CHANGED


def test_a_servers_text_stays_text():
    name = "[bold]x[/]\x1b[2J:smile:"
    Connection(name).lists(tool(name))
    Connection(name).lists(tool(name, name))
    for words in (["list"], ["diff"], ["accept"]):
        output = audit("pins", *words)[1]
        assert "[bold]x[/]<U+001B>[2J:smile:" in output
        assert "\x1b" not in output


def test_accepting_one_tool_is_a_line_in_the_log(changed, home):
    assert audit("pins", "accept", "demo", "echo")[0] == 0
    (line,) = events(home)
    assert (line["kind"], line["server_name"], line["tool_name"]) == ("accept", "demo", "echo")
    assert line["pin"]["fingerprint"] == fingerprint(CHANGED)
    assert [change["name"] for change in as_json("diff")["changes"]] == ["b"]
    assert audit("pins", "accept", "demo", "echo") == (0, "Nothing waits for review.\n")
    assert len(events(home)) == 1


def test_what_changed_again_is_not_accepted_unseen(changed, home):
    Connection().lists(tool(description="Third."), tool("b"))
    code, output = audit("pins", "accept", "demo", "echo", "--fingerprint", fingerprint(CHANGED)[:12])
    assert (code, "not what you reviewed" in output, events(home)) == (2, True, [])


def test_nothing_is_accepted_without_its_line_in_the_log(changed, home):
    put(home / "logs", "a file where the folder should be")
    assert audit("pins", "accept", "demo")[0] == 2
    assert ("rug_pull", "echo") in rules(Connection().lists(CHANGED))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["accept", "dema"], 'did you mean "demo"'),
        (["diff", "demo", "ecko"], 'did you mean "echo"'),
        (["export", "x"], "pins list"),
    ],
)
def test_mistakes(changed, words, cause):
    code, output = audit("pins", *words)
    assert (code, cause in output) == (2, True)


def test_the_lock_file_depends_on_the_trusted_definitions_alone(monkeypatch, tmp_path):
    Connection().lists(tool("a"), tool())
    assert audit("pins", "export", "--out", "first.json")[0] == 0

    monkeypatch.setenv("MCP_AUDIT_HOME", str(tmp_path))
    Connection().lists(dict(reversed(tool().items())), tool("a"))
    Connection().lists(CHANGED, tool("unreviewed"))
    audit("pins", "export", "--out", "second.json")
    assert Path("second.json").read_bytes() == Path("first.json").read_bytes()
    assert (
        json.loads(Path("first.json").read_text())["servers"]["demo"]["tools"]["echo"]["definition"] == tool()
    )
