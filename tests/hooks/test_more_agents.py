"""What is particular to Gemini CLI, Copilot CLI and OpenCode, and the tools that real agents turned out to have."""

import json
import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.hooks.agents import Claude, Codex, Copilot, Gemini, OpenCode
from tests.hooks.test_judging import ALLOW_ALL, ONE_FOR_ALL, STARTER, patch, verdict_on
from tests.support.inprocess import audit, put
from tests.support.node import node
from tests.support.product import MCP_AUDIT, events

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the paths and the shell are POSIX ones")

NO_RM = ALLOW_ALL + "rules: [{id: no-rm, decision: deny, reason: no removing, command: rm}]"
FROZEN = patch("*** Add File: frozen/a")["command"]


@pytest.mark.parametrize(
    ("agent", "tool", "arguments", "rule"),
    [
        (Claude, "Monitor", {"command": "tail -f ~/vault/key"}, "read"),
        (Claude, "Monitor", {"command": "echo hi"}, "default"),
        (Claude, "Monitor", {"ws": {"url": "wss://blocked.test/feed"}}, "fetch"),
        (Codex, "read_mcp_resource", {"server": "notes", "uri": "note://1"}, "default"),
        (Gemini, "run_shell_command", {"command": "touch a", "dir_path": "frozen"}, "write"),
        (Gemini, "replace", {"file_path": "frozen/a"}, "write"),
        (Gemini, "read_many_files", {"include": ["src/*.py", "~/vault/key"]}, "read"),
        (Gemini, "read_many_files", {"include": ["../**/key"]}, "read"),
        (Gemini, "read_many_files", {"include": ["src/**"]}, "default"),
        (Gemini, "grep_search", {"pattern": "x", "dir_path": "~"}, "read"),
        (Gemini, "web_fetch", {"prompt": "Sum up https://ok.test and (https://blocked.test/a)."}, "fetch"),
        (Gemini, "web_fetch", {"prompt": "Sum up https://ok.test/a, briefly"}, "default"),
        (Copilot, "view", {"path": "~/vault/key"}, "read"),
        (Copilot, "str_replace_editor", {"command": "view", "path": "~/vault/key"}, "read"),
        (Copilot, "str_replace_editor", {"command": "view", "path": "frozen/a"}, "default"),
        (Copilot, "str_replace_editor", {"command": "insert", "path": "frozen/a"}, "write"),
        (Copilot, "create", '{"path": "frozen/a"}', "write"),
        (Copilot, "apply_patch", FROZEN, "write"),
        (Copilot, "grep", {"pattern": "x", "paths": ["src", "~/vault"]}, "read"),
        (OpenCode, "bash", {"command": "touch a", "workdir": "frozen"}, "write"),
        (OpenCode, "read", {"filePath": "~/vault/key"}, "read"),
        (OpenCode, "apply_patch", {"patchText": FROZEN}, "write"),
        (OpenCode, "webfetch", {"url": "https://blocked.test"}, "fetch"),
    ],
)
def test_one_policy_serves_these_tools_too(agent, tool, arguments, rule):
    assert verdict_on(ONE_FOR_ALL, agent, tool, arguments).rule == rule


@pytest.mark.parametrize(
    ("agent", "tools"),
    [
        (Claude, "ListAgents CronList ReportFindings ListMcpResourcesTool"),
        (Claude, "OfferChromeSetup ProposeGoal ProposeSkills ShowOnboardingRolePicker"),
        (
            Codex,
            "clocksleep clockcurr_time collaborationlist_agents collaborationspawn_agent list_agent_models",
        ),
        (Codex, "list_mcp_resources send_message_to_user_async request_user_input_async"),
        (Gemini, "update_topic write_todos list_background_processes"),
        (Copilot, "list_bash read_bash skill task"),
        (OpenCode, "todowrite task plan_exit"),
    ],
)
def test_harmless_tools_need_no_rule_where_the_default_allows(agent, tools):
    for tool in tools.split():
        assert verdict_on(ALLOW_ALL, agent, tool, {}).verdict == "allow"
    assert verdict_on("version: 1\ndefault: deny", agent, tool, {}).verdict == "ask"
    assert (
        verdict_on(f"{ALLOW_ALL}rules: [{{id: it, decision: deny, tool: {tool}}}]", agent, tool, {}).rule
        == "it"
    )


@pytest.mark.parametrize(("denied", "verdict"), [("command: rm", "allow"), ("tool: Agent", "deny")])
def test_a_workflow_is_judged_as_the_start_of_subagents(denied, verdict):
    policy = f"{ALLOW_ALL}rules: [{{id: it, decision: deny, {denied}}}]"
    assert verdict_on(policy, Claude, "Workflow", {"script": "return await agent('dig')"}).verdict == verdict


@pytest.mark.parametrize(("is_durable", "rule"), [(True, "it"), (False, "default")])
def test_a_scheduled_task_that_outlasts_its_session_is_a_write(is_durable, rule):
    policy = ALLOW_ALL + "rules: [{id: it, decision: deny, tool: write_file}]"
    assert verdict_on(policy, Claude, "CronCreate", {"prompt": "check", "durable": is_durable}).rule == rule


def test_reading_a_resource_meets_the_rules_on_resources_and_on_files():
    policy = ALLOW_ALL + "rules: [{id: it, decision: deny, server: db, resource: 'db://users/*'}]"
    assert (
        verdict_on(policy, Codex, "read_mcp_resource", {"server": "db", "uri": "db://users/1"}).rule == "it"
    )
    secret = {"server": "files", "uri": (Path.home() / ".aws" / "credentials").as_uri()}
    assert verdict_on(STARTER, Claude, "ReadMcpResourceTool", secret).verdict == "deny"


@pytest.mark.parametrize(
    "command",
    [
        "echo {} > .gemini/settings.json",
        "rm .github/hooks/mcp-audit.json",
        "mv .github .github-off",
        "echo {} > ~/.copilot/settings.json",
        "rm ~/.copilot/hooks/mcp-audit.json",
        "echo > .opencode/plugins/mine.js",
        "rm -r .opencode",
        "mv ~/.config/opencode /tmp/off",
        "echo {} > opencode.jsonc",
    ],
)
def test_an_agent_cannot_take_these_hooks_away(command):
    audit("hook", "install", "--copilot", "--command", "true")
    assert verdict_on(ALLOW_ALL, Copilot, "bash", {"command": command}).rule == "protected-agent-settings"
    assert verdict_on(ALLOW_ALL, Copilot, "create", {"path": ".github/workflows/ci.yml"}).verdict == "allow"


def test_without_call_ids_each_result_finds_its_call(home):
    gemini = Gemini().install()
    listing = gemini.payload("run_shell_command", {"command": "ls"})
    mcp = gemini.payload("mcp_a.b_c.d", {}) | {"mcp_context": {"server_name": "a.b", "tool_name": "c.d"}}
    for payload in (listing, mcp, listing):
        gemini.send(payload)
    gemini.finish(listing, "a")
    failure = {"hook_event_name": "AfterTool", "tool_response": {"error": {"message": "gone"}}}
    gemini.send(mcp | failure, gemini.post)
    gemini.finish(listing, "a")
    calls, results = events(home)[:3], events(home)[3:]
    assert [result["request_event_id"] for result in results] == [
        call["event_id"] for call in reversed(calls)
    ]
    assert [results[1][name] for name in ("server_name", "tool_name", "error")] == ["a.b", "c.d", "gone"]


def for_claudes_hook(payload, tool, output=None):
    """The form in which Copilot CLI gives the same report to Claude Code's hooks."""
    moment = datetime.fromtimestamp(payload["timestamp"] / 1000, UTC).isoformat(timespec="milliseconds")
    form = {"session_id": "s1", "timestamp": moment.replace("+00:00", "Z"), "cwd": payload["cwd"]}
    form |= {"hook_event_name": "PreToolUse", "tool_name": tool, "tool_input": payload["toolArgs"]}
    result = {"result_type": "success", "text_result_for_llm": output}
    return form | ({"hook_event_name": "PostToolUse", "tool_result": result} if output else {})


def test_copilot_is_judged_and_recorded_as_itself_through_claudes_hook(home):
    claude = Claude().install(
        "--policy", put("rules.yaml", ONE_FOR_ALL + "  - {id: g, decision: deny, tool: Glob}")
    )

    def reaction(tool, arguments, output=None):
        form = for_claudes_hook(Copilot().payload(tool, arguments), tool, output)
        return claude.send(form, form["hook_event_name"])

    assert reaction("Read", {"path": "a.txt"}) == reaction("Read", {"path": "a.txt"}, "text\n") == "usual"
    assert reaction("list_bash", {}) == reaction("db-list", {}) == "usual"
    assert reaction("Write", {"path": "frozen/a"}) == reaction("Edit", FROZEN) == "deny"
    assert reaction("db-wipe", {}) == reaction("Glob", {"pattern": "*"}) == "deny"
    logged = events(home)
    assert {event["client_id"] for event in logged} == {"copilot"}
    assert (logged[1]["tool_name"], logged[3]["server_name"]) == ("view", "db")
    assert audit("receipts", "--file", put("a.txt", "text\n"))[1].startswith("Seen")


def test_a_call_that_both_of_copilots_hooks_get_is_recorded_once_and_judged_by_both(home):
    copilot, claude = Copilot().install(), Claude().install("--policy", put("rules.yaml", NO_RM))
    listing, removal = (copilot.payload("bash", {"command": command}) for command in ("ls", "rm a"))
    for _ in range(2):  # two like calls in one millisecond
        assert copilot.send(listing) == claude.send(for_claudes_hook(listing, "Bash")) == "usual"
    copilot.finish(listing, "a")
    claude.send(for_claudes_hook(listing, "Bash", "a"), claude.post)
    assert (copilot.send(removal), claude.send(for_claudes_hook(removal, "Bash"))) == ("usual", "deny")
    kinds = [event["kind"] for event in events(home)]
    assert kinds == ["request", "decision", "request", "decision", "result", "request", "decision"]
    assert events(home)[-1]["request_event_id"] == events(home)[-2]["event_id"]


@pytest.mark.parametrize("first", ["hook", "wrap"])
def test_in_geminis_one_file_the_hook_and_the_taps_come_out_separately(first):
    path = put(Gemini.file, '{"mcpServers": {"notes": {"command": "notes"}}}')
    undo = {"hook": ["hook", "uninstall", "--gemini"], "wrap": ["unwrap", "--yes"]}
    audit("wrap", "--yes")
    Gemini().install()
    audit(*undo.pop(first))
    assert ("hook run" in path.read_text(), "--server-name" in path.read_text()) == (
        first != "hook",
        first != "wrap",
    )
    audit(*undo.popitem()[1])
    assert json.loads(path.read_text()) == {"mcpServers": {"notes": {"command": "notes"}}}


DRIVER = """
const { McpAudit } = await import(process.argv[1]);
const plugin = await McpAudit({ directory: process.cwd(), worktree: "/" });
for (const command of ["ls", "rm a"]) {
  const call = { tool: "bash", sessionID: "s1", callID: "call_0" };
  try {
    await plugin["tool.execute.before"](call, { args: { command } });
    console.log("ran");
  } catch (error) {
    console.log(error.message);
  }
  const part = { callID: "call_0", state: { status: "error", error: "it failed" } };
  await plugin.event({ event: { properties: { part } } });
}
"""


@pytest.mark.parametrize("enforcing", [False, True])
def test_opencodes_plugin_reports_failures_and_blocks_only_under_a_policy(enforcing, home):
    def outcomes():
        command = [node(), "--input-type=module", "-e", DRIVER, module.as_uri()]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()

    link = Path("mcp-audit").absolute()
    link.symlink_to(MCP_AUDIT)
    OpenCode().install("--command", link, *["--policy", put("rules.yaml", NO_RM)] * enforcing)
    module = put("plugin.mjs", Path(OpenCode.file).read_text())
    first, second = outcomes()
    assert first == "ran" and ("no removing" in second if enforcing else second == "ran")
    assert [event["kind"] for event in events(home)] == ["request", "error", "request"] + ["error"] * (
        not enforcing
    )
    link.unlink()
    assert all("could not run" in line if enforcing else line == "ran" for line in outcomes())


def test_someone_elses_plugin_of_the_same_name_is_left_alone():
    path = put(OpenCode.file, "export const Mine = 1;")
    for action in ("install", "uninstall"):
        code, output = audit("hook", action, "--opencode")
        assert code == 2 and "not a plugin that mcp-audit wrote" in output
    assert path.read_text() == "export const Mine = 1;"
