"""Rules against the names that agents give MCP tools. The spellings are those that the real agents sent."""

import json
import os

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.effects.call import Call
from mcp_audit.hooks.actions import call_of
from mcp_audit.hooks.dialects import agent_named
from mcp_audit.hooks.judging import judge
from mcp_audit.pipeline.events import Caller, call_in, request_event
from mcp_audit.pipeline.verdicts import engine_for
from tests.hooks.agents import Claude, Codex, Copilot, OpenCode
from tests.support.inprocess import put
from tests.support.product import write_config

LONG = "a_very_long_tool_name_that_goes_on.and_on_and_on_and_on_until_it-ends_here"
CUT = "my-notes-v2-a_very_long_tool_name_that_goes_on-and_on_and_on_and"


def call_by(stand_in, name, servers=(), arguments=None):
    """`servers` are in the agent's config; for Claude Code, the payload names the one."""
    payload = stand_in().payload(name, arguments or {})
    if stand_in is Claude and servers:
        payload["mcp_server"] = {"name": servers[0]}
    payload["servers"] = list(servers)
    put("~/.codex/config.toml", "".join(f'[mcp_servers."{server}"]\ncommand = "x"\n' for server in servers))
    put(".mcp.json", json.dumps({"mcpServers": {server: {"command": "x"} for server in servers}}))
    agent = agent_named(stand_in.name)
    return agent, call_of(agent, agent.read(payload, "pre"))


def verdict_on(agent, call, *rules, default="allow"):
    policy = put("rules.yaml", f"version: 1\ndefault: {default}\nrules: [{', '.join(rules)}]")
    return judge(engine_for(load_settings(policy=str(policy)), "hook"), agent, call)


@pytest.mark.parametrize(
    ("stand_in", "name", "server", "tool"),
    [
        (Claude, "mcp__my_files__echo", "my.files", "echo"),
        (Claude, "mcp__notes__files_read", "notes", "files.read"),
        (Claude, "mcp__2nd__s__a__b", "2nd__s", "a__b"),
        (Claude, "mcp__notes__sp_ace____x", "notes", "sp ace/é😀x"),
        (Claude, "mcp__plugin_kit_db__echo", "plugin:kit:db", "echo"),
        (Codex, "mcp__my_files__delete_file", "my-files", "delete-file"),
        (Codex, "mcp__my_files__files_read_e16b3e504e98", "my-files", "files.read"),
        (Codex, "mcp__my_files_05362b0a3d3d__echo", "my-files", "echo"),
        (Codex, "mcp__2nd__s__sp_ace___x", "2nd__s", "sp ace/é😀x"),
        (Codex, "mcp__notes__u_x", "notes", "_u_x"),
        (Codex, "mcp__notes__u_", "notes", "_u_"),
        (Codex, "mcp__notes__a_very_long_tool_name_that_goes_on_and__05362b0a3d3d", "notes", LONG),
        (Copilot, "my-notes-v2-files-read", "my-notes.v2", "files.read"),
        (Copilot, "my-notes-v2-files-read2", "my-notes.v2", "files.read"),
        (Copilot, "my-notes-v2-xn--sp-ace-x-h1a40939j", "my-notes.v2", "sp ace/é😀x"),
        (Copilot, CUT, "my-notes.v2", LONG),
        (Copilot, CUT[:-1] + "2", "my-notes.v2", LONG),
        (Copilot, "s" * 64, "s" * 70, "echo"),
        (OpenCode, "my-notes_v2_files_read", "my-notes.v2", "files.read"),
        (OpenCode, "apply_patch", "apply", "patch"),
    ],
)
@pytest.mark.parametrize("is_configured", [False, True])
def test_a_deny_or_ask_rule_holds_under_the_agents_name(stand_in, name, server, tool, is_configured):
    if name == "apply_patch" and not is_configured:
        server, tool = "builtin", name
    patch = {"patchText": "*** Add File: a"}
    agent, call = call_by(stand_in, name, [server] * is_configured, patch)
    for decision, names in [
        ("deny", {"server": server, "tool": tool}),
        ("ask", {"server": server}),
        ("deny", {"tool": tool.upper() if tool.isascii() else tool}),
        ("deny", {"server": server[:-2] + "*", "tool": f"{tool[0]}*{tool[2:-1]}*"}),
    ]:
        rule = json.dumps({"id": "it", "decision": decision, **names}, ensure_ascii=False)
        assert verdict_on(agent, call, rule)[:2] == (decision, "it"), rule
    assert verdict_on(agent, call, "{id: it, decision: deny, server: other, tool: other}").rule != "it"


@pytest.mark.parametrize("servers", [[], ["plugin:kit:db"]])
@pytest.mark.parametrize("named", ["db", "plugin:kit:*", "plugin_kit_db"])
def test_a_plugins_server_is_denied_under_each_of_its_names(servers, named):
    agent, call = call_by(Claude, "mcp__plugin_kit_db__echo", servers)
    assert verdict_on(agent, call, f"{{id: it, decision: deny, server: '{named}'}}").verdict == "deny"


@pytest.mark.parametrize(
    ("stand_in", "name", "servers", "names", "is_allowed"),
    [
        (Claude, "mcp__my_files__echo", ["my.files"], "server: my.files", True),
        (Claude, "mcp__my_files__echo", ["my_files"], "server: my.files", False),
        (Claude, "mcp__my_files__echo", ["my.files"], "server: my_files", False),
        (Claude, "mcp__notes__files_read", ["notes"], "tool: files.read", False),
        (Claude, "mcp__notes__admin__drop", ["notes__admin"], "server: notes", False),
        (Claude, "mcp__plugin_kit_db__echo", ["plugin:kit:db"], "server: db", False),
        (Claude, "mcp__plugin_kit_db__echo", ["plugin:kit:db"], "server: 'plugin:kit:db'", True),
        (Claude, "mcp__plugin_kit_db__echo", ["plugin:kit:db"], "server: plugin_kit_db", False),
        (Codex, "mcp__my_files__echo", ["my-files"], "server: my-files", True),
        (Codex, "mcp__my_files__echo", ["my-files"], "server: my_files", False),
        (Codex, "mcp__my_files__echo", [], "server: my-files", False),
        (Codex, "mcp__my_files__echo", ["my-files", "my_files"], "server: my-files", False),
        (Codex, "mcp__notes__admin__drop", [], "server: notes", False),
        (Copilot, "notes-echo", [], "server: notes", True),
        (Copilot, "notes-admin-drop", ["notes"], "server: notes", True),
        (Copilot, "notes-admin-drop", ["notes", "notes-admin"], "server: notes", False),
        (Copilot, "notes-admin-drop", ["notes", "notes-admin"], "server: [notes, notes-admin]", True),
        (Copilot, "notes-admin-drop", [], "tool: 'notes*'", False),
        (OpenCode, "notes_admin_drop", ["notes_admin"], "server: notes", False),
        (OpenCode, "notes_admin_drop", ["notes_admin"], "server: notes_admin, tool: drop", True),
    ],
)
def test_an_allow_rule_covers_only_what_it_surely_names(stand_in, name, servers, names, is_allowed):
    agent, call = call_by(stand_in, name, servers)
    verdict = verdict_on(agent, call, f"{{id: it, decision: allow, {names}}}", default="deny")
    assert verdict.verdict == ("allow" if is_allowed else "deny")


@pytest.mark.parametrize(
    ("stand_in", "name", "servers", "names"),
    [
        (Claude, "mcp__notes__delete_file", ["notes"], "tool: delete-file"),
        (Claude, "mcp__my_files__echo", ["my_files"], "server: my.files"),
        (Claude, "mcp__notes__a__b", ["notes"], "tool: b"),
        (Codex, "mcp__notes__delete_file_now", ["notes"], "tool: delete-file"),
        (Copilot, "notes-soft-delete", ["notes"], "server: notes, tool: delete"),
        (Copilot, CUT, ["my-notes.v2"], "tool: and_then"),
        (OpenCode, "apply_patch", ["notes"], "tool: patch"),
    ],
)
def test_a_deny_rule_leaves_alone_what_it_cannot_mean(stand_in, name, servers, names):
    agent, call = call_by(stand_in, name, servers, {"patchText": "*** Add File: a"})
    assert verdict_on(agent, call, f"{{id: it, decision: deny, {names}}}").verdict == "allow"


@pytest.mark.parametrize(
    ("stand_in", "name", "servers", "logged"),
    [
        (Claude, "mcp__my_files__echo", ["my.files"], ("my.files", "echo")),
        (Claude, "mcp__plugin_kit_db__a__b", ["plugin:kit:db"], ("plugin:kit:db", "a__b")),
        (Claude, "mcp__notes__a__b", [], ("notes", "a__b")),
        (Codex, "mcp__my_files__echo", ["notes", "my-files"], ("my-files", "echo")),
        (Copilot, "my-notes-v2-delete-file", ["my-notes.v2"], ("my-notes.v2", "delete-file")),
        (Copilot, "github-mcp-server-get_me", [], ("github-mcp-server", "get_me")),
        (Claude, "Read", ["notes"], ("notes", "Read")),
        (Copilot, "my-notes-echo", [], ("unknown", "my-notes-echo")),
        (OpenCode, "my-notes_v2_echo", ["my-notes.v2"], ("my-notes.v2", "echo")),
        (OpenCode, "own_tool", ["notes"], ("builtin", "own_tool")),
    ],
)
def test_the_log_has_real_names_and_gives_back_the_same_call(stand_in, name, servers, logged):
    agent, call = call_by(stand_in, name, servers)
    event = request_event(Caller("hook", "s", agent.client_id, call.server, os.getcwd()), call)
    assert (event["server_name"], event["tool_name"], event["agent_name"]["tool"]) == (*logged, name)
    assert call_in(json.loads(json.dumps(event))) == call


def test_conditions_other_formats_and_old_lines(home):
    agent, call = call_by(Codex, "mcp__notes__files_read", arguments={"path": "/etc/passwd"})
    rule = "{id: it, decision: deny, tool: files.read, path: '%s'}"
    assert "Codex calls it mcp__notes__files_read" in verdict_on(agent, call, rule % "/etc/**").reason
    assert verdict_on(agent, call, rule % "/srv/**").verdict == "allow"
    old_line = Call("codex", "notes", "tools/call", "files_read", call.arguments)
    assert verdict_on(agent, old_line, rule % "/etc/**").verdict == "deny"

    fence = put(
        "fence.yaml", 'version: "0.1"\ndefaults: {decision: allow}\ntools: {"files.*": {decision: deny}}'
    )
    assert judge(engine_for(load_settings(policy=str(fence)), "hook"), agent, call).verdict == "deny"
    write_config(home, "policy: {rbac: {default: allow, rules: [{deny: [files.read], allow: [files-*]}]}}")
    engine = engine_for(load_settings(), "hook")
    assert judge(engine, *call_by(Copilot, "notes-files-read", ["notes"])).verdict == "deny"
    assert judge(engine, *call_by(Copilot, "notes-files-list", ["notes"])).verdict == "allow"


def test_a_name_too_long_to_judge_is_refused_and_a_broken_config_is_passed_over():
    rule = "{id: it, decision: deny, server: my-files}"
    assert verdict_on(*call_by(Copilot, "a-" * 50_000), rule).rule == "limit"
    put(".codex/config.toml", "[broken")
    assert verdict_on(*call_by(Codex, "mcp__my_files__echo"), rule).rule == "it"
