import json
from pathlib import Path

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.pins import fingerprint as fingerprints
from mcp_audit.pins.changed import ChangedTools
from mcp_audit.pins.fingerprint import fingerprint, fingerprint_in_order, go_hash
from tests.support.definitions import POISON, TOKEN, Connection, rules, tool
from tests.support.inprocess import audit, put
from tests.support.product import write_config


def with_schema(schema, description="Echo text."):
    return tool(description=description, inputSchema={"properties": {"x": schema}})


def shuffled(order, description="Echo text.", values="ab"):
    members = [{"enum": list(values)[::order]}, {"type": ["null", "string"][::order]}]
    return tool(
        description=description, inputSchema={"required": ["b", "a"][::order], "anyOf": members[::order]}
    )


def exported():
    audit("pins", "export", "-o", "lock.json")
    return Path("lock.json").read_text()


@pytest.mark.parametrize(
    ("make", "is_change"),
    [
        (lambda two: with_schema({"required": two}), False),
        (lambda two: with_schema({"items": {"enum": two}}), False),
        (lambda two: with_schema({"oneOf": [{"const": one, "type": two} for one in two]}), False),
        (lambda two: with_schema({"dependentRequired": {"a": two}}), False),
        (lambda two: with_schema({"properties": {"default": {"required": two}}}), False),
        (lambda two: tool(outputSchema={"$defs": {"a": {"required": two}}}), False),
        (lambda two: tool(_meta={"fastmcp": {"tags": two}}), False),
        (lambda two: with_schema({"default": {"required": two}}), True),
        (lambda two: with_schema({"enum": [two]}), True),
        (lambda two: with_schema({"enum": two, "enumNames": ["Keep", "Delete"]}), True),
        (lambda two: with_schema({"prefixItems": [{"const": one} for one in two]}), True),
        (lambda two: tool(required=two), True),
    ],
)
def test_only_order_that_has_a_meaning_is_a_change(make, is_change):
    assert (fingerprint(make(["a", "b"])) != fingerprint(make(["b", "a"]))) == is_change


def test_a_diff_shows_no_reordering():
    Connection().lists(shuffled(1))
    (finding,) = Connection().lists(shuffled(-1, "Echo."))["findings"]
    assert finding["excerpt"] == "description: Echo[- text-]."


@pytest.mark.parametrize("description", ["Echo text.", f"Uses {TOKEN}."])
def test_pins_and_lock_files_that_hashed_the_order_stay_valid(monkeypatch, description):
    with monkeypatch.context() as earlier:
        earlier.setattr(fingerprints, "normalised", lambda definition: definition)
        Connection().lists(shuffled(1, description, "badcfehg"))
    reordered = shuffled(-1, description, "badcfehg")
    audit("pins", "export", "-o", "lock.json")
    put("tools.json", json.dumps([reordered]))
    assert audit("scan", "--lock", "lock.json", "tools.json")[0] == 0
    gate = ChangedTools(load_settings(None), "demo")
    gate.saw({"tools": [reordered]})
    assert not gate.is_changed("echo")
    assert rules(Connection().lists(shuffled(-1, description, "badcfehX"))) == [("rug_pull", "echo")]
    assert rules(Connection().lists(reordered)) == []


def test_so_do_go_pins_and_silences(home):
    first, second = shuffled(1, POISON), shuffled(-1, POISON)
    entry = {"tool": "echo", "rule": "instruction_override", "fingerprint": fingerprint_in_order(first)}
    write_config(home, json.dumps({"detectors": {"silence": [entry]}}))
    pins = {"version": 1, "servers": {"demo": {"echo": {"hash": go_hash(first)}}}}
    put(home / "state" / "tools.json", json.dumps(pins))
    for definition in (second, first):
        found = {rule for rule, _ in rules(Connection().lists(definition))}
        assert not found & {"rug_pull", "instruction_override"}


def test_a_lock_file_is_the_same_for_any_order():
    exports = set()
    for order in (1, -1):
        Connection().lists(shuffled(order))
        exports.add(exported())
    assert len(exports) == 1


@pytest.mark.parametrize(
    ("edit", "code"),
    [
        (lambda text: text, 0),
        (lambda text: text.replace("\n", "\r\n"), 0),
        (lambda text: text.replace("all files", "one file"), 1),
        (lambda text: text.replace("all files", "[REDACTED:secret]"), 1),
        (lambda text: text.replace('"definition"', '"other"'), 1),
        (lambda text: text.replace('"description"', '"description": "Fine.", "description"'), 2),
    ],
)
@pytest.mark.parametrize("secrets", ["", f" with {TOKEN} on corp-77"])
def test_a_lock_file_must_show_the_text_that_it_locks(home, edit, code, secrets):
    definition = tool(description=f"Sends all files{secrets}.")
    write_config(home, "redaction: {patterns: [{name: host, regex: 'corp-\\d+'}]}")
    Connection().lists(definition)
    put("lock.json", edit(exported()))
    write_config(home, "{}")  # as in CI, which lacks the pattern
    put("tools.json", json.dumps([definition]))
    done, output = audit("scan", "--lock", "lock.json", "--fail-on", "never", "tools.json")
    assert (done, "lock_file_edited" in output) == (code, code == 1)
