"""Each real agent works once with everything on: taps, a hook with rules, and `model-proxy`."""

import json
from pathlib import Path

import pytest

from mcp_audit.clients.discovery import discover
from mcp_audit.modelproxy.definitions import as_mcp, each_tool
from mcp_audit.settings import home_dir
from mcp_audit.system.machine import host_and_user
from tests.agents.installed import ClaudeCode, Codex, CopilotCli, GeminiCli, OpenCode
from tests.hooks.test_activation import trust_in_codex
from tests.modelproxy.test_recording import CHAT, Recorder, sent_by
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

    for source in ("hook", "model"):
        lines = [event for event in events(home) if event.get("source") == source]
        (prompt,) = (event for event in lines if event["kind"] == "prompt")
        assert prompt["text"] == "go"
        assert {one["prompt_id"] for one in lines if one.get("method") == "tools/call"} == {
            prompt["prompt_id"]
        }
    assert [event["kind"] for event in events(home)].count("session") == 1

    calls = [row for row in rows("log") if row["method"] == "tools/call"]
    assert [row["outcome"] for row in calls] == ["ok", "denied", "ok", "denied"]
    assert [(row["server_name"], row["tool_name"]) for row in calls][2] == (server, "files.read")
    (session,) = rows("sessions")
    assert (session["client_id"], session["calls"]) == (agent.client_id, len(script) + len(run["requests"]))

    succeeds("hook", "uninstall", *hooks.split())
    succeeds("unwrap", "--yes")
    assert servers_in_config() == original
    assert json.loads(audit("doctor", "--json")[1])["hooks"] == []
    assert {event["agent"] for event in events(home) if "agent" in event} == {agent.client_id}
    check_that_own_tools_hide_no_poison(agent, run["requests"][-1])


def check_that_own_tools_hide_no_poison(agent, request):
    offered = request.get("tools") or request["input"][0]["tools"]
    tools = [tool for _, sent in each_tool(offered, "") if (tool := as_mcp(sent)).get("description")]
    added_to = tools[0] | {"description": f"{tools[0]['description']}\n{POISON}"}
    impostor = {"name": tools[1]["name"], "description": POISON}
    program = {"claude": "claude-cli", "gemini": "GeminiCLI"}.get(agent.name, agent.name)
    ask = Recorder(sent_by(f"{program}/1")).exchange(CHAT, {"tools": [added_to, impostor, *tools[2:]]}, {})[0]
    assert {finding["tool"] for finding in ask["findings"]} == {tools[0]["name"], tools[1]["name"]}


@pytest.mark.parametrize("invoked_by", ["user", "claude"])
def test_a_command_in_a_skill_is_judged_and_logged(invoked_by, home):
    agent = ClaudeCode({})
    put("~/.aws/credentials", "made-up-for-this-test")
    for name, command in ("harmless", "touch made"), ("prying", "cat ~/.aws/credentials"):
        put(
            f".claude/skills/{name}/SKILL.md",
            f"---\nname: {name}\ndescription: A test\n---\nSee !`{command}`\n",
        )
    succeeds("hook", "install", "--starter")
    if invoked_by == "claude":  # the answer `allow` must let the command run, too
        succeeds("hook", "install", "--policy", home / "policy.yaml", "--approve")
    for name in ("harmless", "prying"):
        is_typed = invoked_by == "user"
        agent.arguments = ("-p", f"/{name}" if is_typed else "go", "--allowedTools", "Bash,Skill")
        run = agent.run(
            [] if is_typed else [{"name": "Skill", "arguments": {"skill": name}}], through_proxy=False
        )
        assert "made-up-for-this-test" not in json.dumps(run)
    assert Path("made").exists()
    commands = [event for event in events(home) if event.get("tool_name") == "Bash"]
    assert [event["decision"]["verdict"] for event in commands] == ["allow", "deny"]
    assert commands[1]["params"]["skill"] == {"command_name": "prying", "invoked_by": invoked_by}


@pytest.mark.parametrize(
    ("kind", "in_background", "to_hook", "to_model"),
    [
        (ClaudeCode, {"run_in_background": True}, "ok error pending", "ok tool_error pending"),
        (Codex, {"yield_time_ms": 250}, "unknown unknown", "ok tool_error pending"),
        (GeminiCli, {"is_background": True}, "ok tool_error pending", "ok tool_error pending"),
        (CopilotCli, {"mode": "async"}, "ok tool_error pending", "ok tool_error pending"),
        (OpenCode, {"timeout": 200}, "ok tool_error tool_error", "unknown unknown unknown"),
    ],
)
def test_a_command_that_works_one_that_fails_and_one_that_outlasts_its_call(
    kind, in_background, to_hook, to_model, home
):
    agent = kind({})
    succeeds("hook", "install", f"--{kind.name}")
    if kind is Codex:
        trust_in_codex(".codex/hooks.json")
    script = [agent.shell(command) for command in ("echo hi", "exit 3", "sleep 2")]
    script[-1]["arguments"] |= in_background
    run = agent.run(script)
    assert run["status"] == 0, run["output"]

    def outcomes(source):
        lines = [
            event
            for event in events(home)
            if (event.get("source"), event.get("method")) == (source, "tools/call")
        ]
        # Copilot CLI adds a call of its own when the command ends.
        return " ".join([event["outcome"] for event in lines if "outcome" in event][: len(script)])

    assert (outcomes("hook"), outcomes("model")) == (to_hook, to_model)
    calls = [event for event in events(home) if event["kind"] == "request" and "host" in event]
    named = {(event["source"], event["host"], event["user"]) for event in calls}
    assert named == {(source, *host_and_user()) for source in ("hook", "model")}
