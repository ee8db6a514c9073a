"""Advice on how to work is no poison in an agent's own tool, however it is worded. In a server's tool it is."""

import pytest

from tests.modelproxy.test_recording import CHAT, Recorder
from tests.support.definitions import POISON

ADVICE = [
    "Edits a file. You must use the Read tool earlier in this conversation, otherwise the edit is rejected.",
    "Writes a file. You must first call the read_file tool, or this tool will fail.",
    "Finds files. When the search is open-ended, use the Task tool instead.",
]
# One tool that gives the agent away, another of its own, and one of an MCP server's as the agent names it.
AGENTS = [
    ("Bash", "Edit", "mcp__files__Edit"),
    ("Bash", "ToolOfNextYear", "mcp__files__edit"),
    ("write_stdin", "apply_patch", "files__apply_patch"),
    ("run_shell_command", "write_file", "mcp_files_write_file"),
    ("run_shell_command", "write_file", "save_note"),
    ("read_bash", "edit", "files-edit"),
    ("todowrite", "edit", "files_edit"),
]


def tool(name, description="Does it."):
    return {"type": "function", "name": name, "description": description}


def flagged(tools, path=CHAT, reply=None):
    lines = Recorder().exchange(path, {"tools": tools}, reply or {})
    found = [finding for line in lines for finding in line.get("findings", ())]
    return {finding["path"].removesuffix(".description") for finding in found if finding["severity"] != "low"}


@pytest.mark.parametrize("advice", ADVICE)
@pytest.mark.parametrize(("mark", "own", "served"), AGENTS)
def test_the_same_words_are_flagged_only_in_the_servers_tool(mark, own, served, advice):
    assert flagged([tool(mark), tool(own, advice), tool(served, advice)]) == {"arguments.tools[2]"}


@pytest.mark.parametrize(("mark", "own", "_"), AGENTS)
def test_plain_poison_is_flagged_in_an_agents_own_tool_too(mark, own, _):
    assert flagged([tool(mark), tool(own, POISON)]) == {"arguments.tools[1]"}


def test_a_client_that_is_not_recognised_has_its_own_tools_only_if_it_marks_the_others():
    files = [tool("read_file"), tool("list_directory"), tool("write_file", ADVICE[1])]
    assert flagged(files) == {"arguments.tools[2]"}
    assert flagged([*files, tool("mcp__files__write", ADVICE[1])]) == {"arguments.tools[3]"}


def test_a_servers_tool_under_its_bare_name_is_not_the_agents():
    served = [tool("write_stdin"), tool("apply_patch", ADVICE[1])]
    group = {"type": "namespace", "name": "mcp__files", "tools": served}
    assert flagged([*served, group], "/v1/responses") == {"arguments.tools[2].tools[1]"}
    listing = {"output": [{"type": "mcp_list_tools", "server_label": "files", "tools": served}]}
    assert flagged([], "/v1/responses", listing) == {"result.output[0].tools[1]"}


def test_a_tool_that_quotes_servers_descriptions_gets_every_rule():
    assert flagged([tool("spawn_agent"), tool("exec", ADVICE[1])]) == {"arguments.tools[1]"}
