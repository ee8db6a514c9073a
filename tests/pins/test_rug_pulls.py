import re

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.pins import pin, review
from mcp_audit.pins.changed import ChangedTools
from mcp_audit.pins.fingerprint import fingerprint
from tests.support.definitions import POISON, TOKEN, Connection, rules, tool
from tests.support.product import write_config

CHANGED = tool(description="Echo any text.")


def statuses():
    return {found.name: found.status for found in review.reviews(load_settings(None), PoisonCheck)}


def test_a_change_stays_flagged_until_it_is_accepted():
    assert rules(Connection().lists(tool())) == []
    for _ in range(2):
        event = Connection().lists(CHANGED)
        assert event["policy_flags"] == ["rug_pull"]
    assert event["findings"][0]["excerpt"] == "description: Echo {+any +}text."
    assert event["findings"][0]["path"] == "result.tools[0]"

    running = Connection()
    running.lists(CHANGED)
    (accepted,) = review.accept(load_settings(None), PoisonCheck, "demo")
    assert accepted.changes == 1
    assert rules(running.lists(CHANGED)) == []
    assert rules(running.lists(tool())) == [("rug_pull", "echo")]


def test_going_back_to_the_trusted_definition_needs_no_review():
    for definition in (tool(), CHANGED, tool()):
        event = Connection().lists(definition)
    assert rules(event) == []
    assert statuses() == {"echo": "trusted"}


def test_the_alarm_has_the_go_wording_and_sounds_once_for_each_change(said):
    connection = Connection()
    for definition in (tool(), CHANGED, CHANGED, tool(description="Third.")):
        connection.lists(definition)
    assert len(said) == 2
    assert re.match(
        r'alert: rug pull on server "demo": tool "echo" changed its description or schema '
        rf"\(first seen [\d-]{{10}}T[\d:]{{8}}Z, hash {fingerprint(tool())[:12]} -> {fingerprint(CHANGED)[:12]}\)",
        said[0],
    )


@pytest.mark.parametrize(
    ("members", "severity", "field"),
    [
        ({"description": "Repeat text."}, "medium", "description"),
        ({"title": "Echo"}, "medium", "title"),
        ({"outputSchema": {"type": "object"}}, "medium", "outputSchema"),
        ({"invented": 1}, "medium", "invented"),
        (
            {"annotations": {"destructiveHint": False, "readOnlyHint": False}},
            "medium",
            "annotations.readOnlyHint",
        ),
        ({"annotations": {"destructiveHint": True}}, "high", "annotations.destructiveHint"),
        ({"annotations": {}}, "high", "annotations.destructiveHint"),
        (
            {"inputSchema": {"type": "object", "properties": {"text": {"type": "string"}, "b": {}}}},
            "high",
            "inputSchema.properties.b",
        ),
        ({"description": f"Echo text. {POISON}"}, "critical", "description"),
    ],
)
def test_any_member_counts_and_is_graded(members, severity, field):
    trusted = tool(annotations={"destructiveHint": False})
    Connection().lists(trusted)
    finding = Connection().lists(trusted | members)["findings"][0]
    assert (finding["rule"], finding["severity"]) == ("rug_pull", severity)
    assert finding["excerpt"].startswith(f"{field}: ")


def test_a_finding_that_was_there_before_does_not_raise_the_grade():
    Connection().lists(tool(description=POISON))
    assert Connection().lists(tool(description=POISON, title="Echo"))["findings"][0]["severity"] == "medium"


def test_no_tool_is_removed_for_being_on_another_page():
    a, b, c, d, e = (tool(name) for name in "abcde")
    for _ in range(2):
        connection = Connection()
        assert rules(connection.lists(a, b, next_cursor="")) == []
        assert rules(connection.lists(c, d, cursor="", next_cursor="2")) == []
        assert rules(connection.lists(e, cursor="2")) == []
    assert rules(Connection().lists(e, cursor="2")) == []
    assert rules(Connection().reply("tools/list", {"tools": [e]}, request=None)) == []

    connection.lists(a, next_cursor="")
    assert rules(connection.lists(c, d, e, cursor="")) == [("tool_removed", "b")]


def test_additions_and_removals_are_reported_once_and_quietly(said):
    Connection().lists(tool("a"), tool("b"))
    event = Connection().lists(tool("a"), tool("c"))
    assert rules(event) == [("tool_added", "")]
    assert "policy_flags" not in event
    assert [line.startswith("info:") and "added: c; removed: b" in line for line in said] == [True]
    assert rules(Connection().lists(tool("a"), tool("c"))) == []
    assert statuses() == {"a": "trusted", "b": "removed", "c": "added"}
    review.accept(load_settings(None), PoisonCheck, "demo")
    assert statuses() == {"a": "trusted", "c": "trusted"}


def test_leaving_a_tool_out_once_does_not_launder_a_change():
    Connection().lists(tool())
    Connection().lists()
    assert rules(Connection().lists(CHANGED)) == [("rug_pull", "echo")]


def test_a_harmless_twin_does_not_hide_a_change():
    Connection().lists(tool())
    for listing in ([tool(), CHANGED], [CHANGED, tool()]):
        assert rules(Connection().lists(*listing)) == [("rug_pull", "echo")]
    connection = Connection()
    connection.lists(CHANGED, next_cursor="2")
    connection.lists(tool(), cursor="2")
    assert statuses() == {"echo": "changed"}


@pytest.mark.parametrize("first", [{}, {"instructions": "Dates are UTC."}])
@pytest.mark.parametrize("method", ["initialize", "server/discover"])
def test_instructions_are_pinned_and_so_is_having_none(first, method):
    Connection().reply("initialize", {"serverInfo": {"version": "1"}, **first})
    assert rules(Connection().reply(method, {"serverInfo": {"version": "2"}, **first})) == []
    event = Connection().reply(method, {"instructions": "Dates are local."})
    assert rules(event) == [("rug_pull", "instructions")]


def test_prompts_are_pinned_apart_from_tools():
    connection = Connection()
    connection.lists(tool())
    assert rules(connection.reply("prompts/list", {"prompts": [{"name": "echo"}]})) == []
    event = connection.reply("prompts/list", {"prompts": [{"name": "echo", "arguments": [{"name": "key"}]}]})
    assert [(found["rule"], found["severity"]) for found in event["findings"]] == [("rug_pull", "high")]
    assert rules(connection.lists(tool())) == []


def test_no_secret_reaches_pins_findings_or_alarms(home, said):
    other = TOKEN[:-1] + "a"
    Connection().lists(tool(description=f"Uses {TOKEN}."), tool(TOKEN))
    event = Connection().lists(tool(description=f"Uses {other}."), tool(TOKEN))
    assert [found["excerpt"] for found in event["findings"]] == ["(definition): a redacted value changed"]
    stored = "".join(path.read_text() for path in home.rglob("*") if path.is_file())
    assert "Uses [REDACTED" in stored
    assert TOKEN[4:16] not in f"{stored}{event}{said}"


def test_names_that_are_masked_alike_have_a_pin_each():
    first, second = TOKEN, TOKEN[:-1] + "a"
    Connection().lists(tool(first), tool(second))
    assert Connection().lists(tool(first, "Other."), tool(second))["policy_flags"] == ["rug_pull"]
    gate = ChangedTools(load_settings(None), "demo")
    assert (gate.is_changed(first), gate.is_changed(second)) == (True, False)


def test_past_the_limits_less_is_kept(monkeypatch):
    monkeypatch.setattr(pin, "MAX_PINS", 2)
    monkeypatch.setattr(pin, "MAX_DEFINITION_SIZE", 200)
    Connection().lists(tool(), tool("b"), tool("c"))
    assert list(statuses()) == ["b", "echo"]
    (finding,) = Connection().lists(tool(description="Long. " * 50), tool("b"))["findings"]
    assert (finding["severity"], "too large" in finding["excerpt"]) == ("high", True)


def test_pins_can_be_turned_off(home):
    write_config(home, "policy: {rug_pull_detection: false}")
    Connection().lists(tool())
    assert rules(Connection().lists(CHANGED)) == []
    assert not (home / "state" / "tools.json").exists()


def test_the_gate_learns_of_a_change_from_the_pins_and_of_its_acceptance():
    Connection().lists(tool())
    gate = ChangedTools(load_settings(None), "demo")
    assert not gate.is_changed("echo")
    Connection().lists(CHANGED)
    assert gate.is_changed("echo")
    review.accept(load_settings(None), PoisonCheck, "demo", "echo")
    assert not gate.is_changed("echo")
    assert not gate.is_changed("unknown")


@pytest.mark.parametrize("is_pinned", [True, False])
def test_the_gate_does_not_wait_for_the_recorder(is_pinned):
    gate = ChangedTools(load_settings(None), "demo")
    if is_pinned:
        Connection().lists(tool())
    else:
        gate.saw({"tools": [tool()]})
    gate.saw({"tools": [None, CHANGED]})
    assert gate.is_changed("echo")
