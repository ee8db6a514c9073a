import json

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.log.event import new_event
from mcp_audit.pipeline.recording import Pipeline
from tests.support import mock_server
from tests.support.definitions import Connection, rules, tool
from tests.support.inprocess import audit
from tests.support.product import cli, messages, write_config

TEXT = 'Project "Falcon"'


def configure(home, more=""):
    write_config(home, f"""detectors: {{rules: [{{id: codename, pattern: '^project "falcon"$'{more}}}]}}""")


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ("", [True, False, False]),
        (", applies_to: Results", [False, True, False]),
        (", applies_to: [arguments, definitions]", [True, False, True]),
    ],
)
def test_a_rule_applies_where_it_says_with_or_without_a_tap(home, more, expected):
    configure(home, more)
    tap = Connection()
    seen = [tap.lists(tool(description=TEXT)), tap.returns("echo", TEXT), tap.calls("echo", {"a": [TEXT]})]
    assert [rules(event) == [("codename", "echo")] for event in seen] == expected

    untapped = []
    pipeline = Pipeline(load_settings(None), "builtin", untapped.append)
    pipeline.add(new_event("result", method="tools/call", tool_name="Read", result={"text": TEXT}))
    pipeline.add(new_event("request", method="tools/call", tool_name="Read", arguments={"a": TEXT}))
    assert ["policy_flags" in event for event in untapped] == expected[1:]


def test_a_burst_of_small_calls_is_not_passed_over(home):
    configure(home, ", applies_to: [arguments, results]")
    results = [{"content": [{"type": "text", "text": TEXT if n == 40 else "x"}]} for n in range(60)]
    params = [{"name": "reply", "arguments": {"result": result}} for result in results]
    lines = [{"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": p} for n, p in enumerate(params)]
    cli("run", "--client-id", "c", "--", *mock_server.COMMAND, input="\n".join(map(json.dumps, lines)) + "\n")
    flagged = [(event["rpc_id"], event["kind"]) for event in messages(home) if "findings" in event]
    assert flagged == [(40, "request"), (40, "result")]


def test_an_unknown_place_is_refused(home):
    configure(home, ", applies_to: replies")
    code, output = audit("validate")
    assert code and "definitions, results, arguments" in output
