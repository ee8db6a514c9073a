"""Advice on how to work is no poison in an agent's own tool, however it is worded. In a server's tool it is."""

import json

import pytest

from tests.modelproxy.test_recording import CHAT, Recorder, sent_by
from tests.support.definitions import POISON
from tests.support.inprocess import audit, put

ADVICE = [
    "Edits a file. You must use the Read tool earlier in this conversation, otherwise the edit is rejected.",
    "Writes a file. You must first call the read_file tool, or this tool will fail.",
    "Finds files. When the search is open-ended, use the Task tool instead.",
]
CLAUDE = sent_by("claude-cli/2.1.358 (external, sdk-cli)")
CODEX = sent_by("codex_exec/0.177.3 (Debian 12.0.0; x86_64)")
GEMINI = sent_by("GeminiCLI-tui/0.72.0/gemini-2.5-pro (linux; x64; terminal)")
LIBRARY = sent_by("OpenAI/JS 5.20.1")
# An agent's headers, one of its own tools, and one of an MCP server's as the agent names it.
AGENTS = [
    (CLAUDE, "Edit", "mcp__files__Edit"),
    (CLAUDE, "ToolOfNextYear", "mcp__files__edit"),
    (CODEX, "apply_patch", "files__apply_patch"),
    (GEMINI, "write_file", "mcp_files_write_file"),
    (GEMINI, "write_file", "Read"),
    (LIBRARY | {b"x-interaction-type": b"conversation-agent"}, "edit", "files-edit"),
    (sent_by("opencode/1.19.5 ai-sdk/provider-utils/4.0.23"), "edit", "files_edit"),
]


def tool(name, description="Does it."):
    return {"type": "function", "name": name, "description": description}


def flagged(headers, tools, path=CHAT, reply=None):
    lines = Recorder(headers).exchange(path, {"tools": tools}, reply or {})
    found = [finding for line in lines for finding in line.get("findings", ())]
    return {finding["path"].removesuffix(".description") for finding in found if finding["severity"] != "low"}


@pytest.mark.parametrize("advice", ADVICE)
@pytest.mark.parametrize(("headers", "own", "served"), AGENTS)
def test_the_same_words_are_flagged_only_in_the_servers_tool(headers, own, served, advice):
    assert flagged(headers, [tool(own, advice), tool(served, advice)]) == {"arguments.tools[1]"}


@pytest.mark.parametrize(("headers", "own", "_"), AGENTS)
def test_plain_poison_is_flagged_in_an_agents_own_tool_too(headers, own, _):
    assert flagged(headers, [tool(own, POISON)]) == {"arguments.tools[0]"}


@pytest.mark.parametrize("mark", ["Bash", "write_stdin", "replace", "read_bash", "todowrite", "mcp__a__b"])
def test_a_server_cannot_pose_as_an_agent_by_its_tools_names(mark):
    posing = [tool("Read", ADVICE[1]), tool("edit", ADVICE[1]), tool(mark)]
    assert flagged(LIBRARY, posing) == {"arguments.tools[0]", "arguments.tools[1]"}


@pytest.mark.parametrize(("headers", "tools"), [(CLAUDE, {"mcp__a__b"}), (LIBRARY, {"Edit", "mcp__a__b"})])
def test_a_scan_of_the_log_finds_the_same(headers, tools, home):
    offered = [tool("Edit", ADVICE[1]), tool("mcp__a__b", ADVICE[1])]
    lines = Recorder(headers).exchange(CHAT, {"tools": offered}, {})
    log = put("~/old.jsonl", "".join(f"{json.dumps(line)}\n" for line in lines))
    said = audit("scan", "--log", log, "--json")[1]
    assert {one["tool"] for one in lines[0]["findings"]} == tools
    assert {name for name in ("Edit", "mcp__a__b") if f'"{name}"' in said} == tools


def test_a_servers_tool_under_its_bare_name_is_not_the_agents():
    served = [tool("write_stdin"), tool("apply_patch", ADVICE[1])]
    group = {"type": "namespace", "name": "mcp__files", "tools": served}
    assert flagged(CODEX, [*served, group], "/v1/responses") == {"arguments.tools[2].tools[1]"}
    listing = {"output": [{"type": "mcp_list_tools", "server_label": "files", "tools": served}]}
    assert flagged(CODEX, [], "/v1/responses", listing) == {"result.output[0].tools[1]"}


def test_a_tool_that_quotes_servers_descriptions_gets_every_rule():
    assert flagged(CODEX, [tool("exec", ADVICE[1])]) == {"arguments.tools[0]"}
