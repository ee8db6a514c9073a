"""Each real agent works once with everything on: taps, a hook with rules, and `model-proxy`."""

import json
from pathlib import Path

import pytest

from mcp_audit.clients.discovery import discover
from mcp_audit.modelproxy.definitions import as_mcp, each_tool
from mcp_audit.settings import home_dir
from tests.agents.installed import ClaudeCode, Codex, CopilotCli, GeminiCli, OpenCode
from tests.hooks.test_activation import trust_in_codex
from tests.modelproxy.test_recording import CHAT, Recorder
from tests.support.definitions import POISON
from tests.support.inprocess import audit, put
from tests.support.mock_server import COMMAND, ECHO
from tests.support.product import events, wait_for

POLICY = """\
version: 1
default: allow
rules:
  - {id: no-rm, decision: deny, reason: no removing, command: rm}
  - {id: no-deleting, decision: deny, reason: no deleting, server: %s, tool: files.delete-all}
"""


def succeeds(*words):
    code, output = audit(*words)
    assert code == 0, output
    return output


def rows(*words):
    return [json.loads(line) for line in succeeds(*words, "--json").splitlines()]


def servers_in_config():
    """Agents write to their own config files, so those cannot be compared byte for byte."""
    (server,) = discover(home_dir()).servers
    return server.entry


@pytest.mark.parametrize(
    ("kind", "hooks"),
    [
        (ClaudeCode, "--claude"),
        (Codex, "--codex"),
        (GeminiCli, "--gemini"),
        # Copilot CLI also runs Claude Code's hook, so with both it reports each call twice.
        (CopilotCli, "--copilot --claude"),
        (CopilotCli, "--claude"),
        (OpenCode, "--opencode"),
    ],
)
def test_an_agents_work_is_recorded_governed_and_shown_as_one_session(kind, hooks, home):
    server = "my-notes" if kind is Codex else "my-notes.v2"  # Codex allows no dot here
    tools = put(
        "~/tools.json", json.dumps([ECHO | {"name": name} for name in ("files.read", "files.delete-all")])
    )
    seen = put("~/seen", "")
    agent = kind({server: [*COMMAND, "--tools", str(tools), "--seen", str(seen)]})
    original, kept = servers_in_config(), put("kept", "")
    succeeds("wrap", "--yes")
    succeeds("hook", "install", *hooks.split(), "--policy", put("~/rules.yaml", POLICY % server))
    if kind is Codex:
        trust_in_codex(".codex/hooks.json")

    script = [agent.shell("touch made"), agent.shell("rm kept")]
    script += [agent.mcp(server, tool, {}) for tool in ("files.read", "files.delete-all")]
    run = agent.run(script)
    assert run["status"] == 0, run["output"]

    assert Path("made").exists() and kept.exists()
    sent = [json.loads(line) for line in seen.read_text().splitlines()]
    assert [one["params"]["name"] for one in sent if one.get("method") == "tools/call"] == ["files.read"]
    told = json.dumps(run["requests"][-1])
    assert "no removing" in told and "no deleting" in told

    def is_logged(source, count):
        lines = [
            event
            for event in events(home)
            if (event.get("source"), event.get("method")) == (source, "tools/call")
        ]
        return len(lines) == count

    wait_for(lambda: is_logged("stdio", 2) and is_logged("model", 8))
    assert is_logged("hook", 6)
    assert [event["findings"] for event in events(home) if "findings" in event] == []
    clients = {event["client_id"] for event in events(home) if event.get("source") in ("hook", "stdio")}
    assert clients == {agent.client_id}

    calls = [row for row in rows("log") if row["method"] == "tools/call"]
    assert [row["outcome"] for row in calls] == ["ok", "denied", "ok", "denied"]
    assert [(row["server_name"], row["tool_name"]) for row in calls][2] == (server, "files.read")
    (session,) = rows("sessions")
    assert (session["client_id"], session["calls"]) == (agent.client_id, len(script) + len(run["requests"]))

    succeeds("hook", "uninstall", *hooks.split())
    succeeds("unwrap", "--yes")
    assert servers_in_config() == original
    assert json.loads(audit("doctor", "--json")[1])["hooks"] == []
    check_that_stock_tools_hide_no_poison(run["requests"][-1])


def check_that_stock_tools_hide_no_poison(request):
    offered = request.get("tools") or request["input"][0]["tools"]
    tools = [tool for _, sent in each_tool(offered, "") if (tool := as_mcp(sent)).get("description")]
    added_to = tools[0] | {"description": f"{tools[0]['description']}\n{POISON}"}
    impostor = {"name": tools[1]["name"], "description": POISON}
    ask = Recorder().exchange(CHAT, {"tools": [added_to, impostor, *tools[2:]]}, {})[0]
    assert {finding["tool"] for finding in ask["findings"]} == {tools[0]["name"], tools[1]["name"]}
