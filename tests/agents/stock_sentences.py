"""Adds the sentences of the installed agents' own tools to `mcp_audit/modelproxy/stock.txt`.

    python -m tests.agents.stock_sentences

Run it after pinning a new version. Digests of older versions stay, since users still run those.
"""

import os
import tempfile

from mcp_audit.modelproxy.definitions import as_mcp, each_tool
from mcp_audit.modelproxy.stock import with_sentences_removed
from tests.agents.installed import ClaudeCode, Codex, CopilotCli, GeminiCli, OpenCode
from tests.support.mock_server import COMMAND
from tests.support.product import ROOT

ALL_TOOLS = {"ENABLE_TOOL_SEARCH": "false", "CLAUDE_CODE_ENABLE_TASKS": "1"}
# Only with a way to ask the user does Claude Code offer the tools that it has at a terminal.
CAN_ASK = ["--permission-prompt-tool", "mcp__notes__echo"]
# An agent words its tools differently for different models.
VARIANTS = [
    (ClaudeCode, [], {}),
    (ClaudeCode, CAN_ASK, ALL_TOOLS),
    (ClaudeCode, [*CAN_ASK, "--model", "sonnet"], ALL_TOOLS),
    (ClaudeCode, [*CAN_ASK, "--model", "haiku"], ALL_TOOLS),
    (ClaudeCode, [*CAN_ASK, "--model", "claude-sonnet-4-5"], ALL_TOOLS),
    (ClaudeCode, ["--model", "claude-sonnet-4-5", "--tools", "Glob,Grep,Bash,TodoWrite"], {}),
    (ClaudeCode, ["--tools", "Glob,Grep,Bash,TodoWrite"], {}),
    (Codex, [], {}),
    (Codex, ["-m", "another"], {}),
    (GeminiCli, [], {}),
    (GeminiCli, ["-m", "gemini-3-pro-preview"], {}),
    (CopilotCli, [], {}),
    (CopilotCli, [], {"COPILOT_MODEL": "gpt-5.4"}),
    (CopilotCli, [], {"COPILOT_MODEL": "claude-sonnet-4.5"}),
    (OpenCode, [], {}),
    (OpenCode, ["-m", "mock/gpt-5"], {"OPENCODE_ENABLE_EXA": "1", "OPENCODE_ENABLE_QUESTION_TOOL": "1"}),
]


def offered_tools(kind, words, variables):
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        os.mkdir(project := os.path.join(home, "project"))
        os.chdir(project)
        requests = kind({"notes": COMMAND}).run([], False, words, variables)["requests"]
        os.chdir(ROOT)
    holders = [holder for request in requests for holder in (request, *request.get("input", ()))]
    return [as_mcp(tool) for holder in holders for _, tool in each_tool(holder.get("tools"), "")]


def main():
    path = ROOT / "mcp_audit" / "modelproxy" / "stock.txt"
    digests = set(path.read_text().split())
    for kind, words, variables in VARIANTS:
        before, tools = len(digests), offered_tools(kind, words, variables)
        for tool in tools:
            if "echo" not in tool.get("name", ""):
                with_sentences_removed(tool, digests.add)
        print(kind.name, *words, f"offers {len(tools)} tools, with {len(digests) - before} new sentences")
    path.write_text("\n".join(sorted(digests)) + "\n")


if __name__ == "__main__":
    main()
