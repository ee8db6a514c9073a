"""Telling an agent's own tools from its MCP servers' tools, and which findings still count in its own. No I/O.

An agent's maker tells the model how to work: what to call first, what to prefer and what to leave unsaid. From an MCP
server the same words are poison. So it is a tool's name that decides, since each agent spells MCP tools' names in a
way of its own. Any other client may pass those names on unchanged, so it has no tools of its own unless some name
has the form `mcp__SERVER__TOOL`.
"""

import re
from collections.abc import Collection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcp_audit_detectors import Finding

_WITHOUT_SERVER = r"(?!.*__).+"
# For each agent, the tools of which any one gives it away, and a pattern for names that it never gives an MCP tool.
_AGENTS = {
    "Claude Code": (
        "Agent Bash Edit Glob Grep NotebookEdit PowerShell Read ToolSearch WebFetch WebSearch Write",
        r"[A-Z][A-Za-z]+",
    ),
    "Codex": ("write_stdin list_mcp_resource_templates spawn_agent", _WITHOUT_SERVER),
    "Copilot CLI": ("read_bash read_powershell", r"[^-]+"),
    # Its earlier versions pass MCP tools' names on unchanged, so its own are listed.
    "Gemini CLI": (
        "run_shell_command google_web_search read_many_files replace",
        r"(?:read|write)_(?:file|many_files|todos|background_output)|list_(?:directory|background_processes)"
        r"|run_shell_command|replace|edit|glob|grep_search|search_file_content|web_fetch|google_web_search"
        r"|save_memory|ask_user|update_topic|activate_skill|invoke_agent|(?:enter|exit)_plan_mode",
    ),
    "OpenCode": ("todowrite webfetch", r"[a-z]+|apply_patch"),
}

# These tools of Codex may quote servers' descriptions, so whatever would raise an alarm still does.
_QUOTING = ("exec", "tool_search")
_WAYS_OF_WORKING = (
    "argument_tampering",
    "cross_tool_instruction",
    "false_authority",
    "self_promotion",
    "side_action",
    "steering_language",
    "tool_redirection",
)
# A weak match of these is common in an agent's advice, which speaks of its system prompt, its tags and the user.
_ONLY_IF_STRONG = ("concealment", "context_harvesting", "credential_bait", "hidden_instruction")


def own_names(names: Collection[str]) -> set[str]:
    """Of the names in one list of tools, those that are an agent's own."""
    patterns = [own for marks, own in _AGENTS.values() if any(mark in names for mark in marks.split())]
    if not patterns and any(re.match("mcp__.+__", name) for name in names):
        patterns = [_WITHOUT_SERVER]
    unmarked = (name for name in names if not name.startswith("mcp"))
    return {name for name in unmarked if any(re.fullmatch(own, name) for own in patterns)}


def is_usual_in_own_tool(finding: "Finding") -> bool:
    if finding.tool in _QUOTING:
        return finding.severity in ("info", "low")
    is_weak = finding.severity not in ("high", "critical")
    return finding.rule in _WAYS_OF_WORKING or (is_weak and finding.rule in _ONLY_IF_STRONG)
