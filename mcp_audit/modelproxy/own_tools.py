"""Telling an agent's own tools from its MCP servers' tools, and which findings still count in its own. No I/O.

An agent's maker tells the model how to work: what to call first, what to prefer and what to leave unsaid. From an MCP
server the same words are poison. A request's headers, which no server can set, say which agent sent it, and each agent
spells MCP tools' names in a way of its own. Any other client may pass those names on unchanged, so none of its tools
counts as its own.
"""

import re
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mcp_audit_detectors import Finding


class _Agent(NamedTuple):
    program: str  # how its User-Agent begins, in lower case
    own_names: str  # a pattern for names that it never gives an MCP tool


_AGENTS = {
    "claude-code": _Agent("claude-cli/", r"[A-Z][A-Za-z]+"),
    "codex": _Agent("codex", r"(?!mcp|.*__).+"),
    "copilot": _Agent("copilot", r"(?!mcp)[^-]+"),
    # Its earlier versions pass MCP tools' names on unchanged, so its own are listed.
    "gemini": _Agent(
        "geminicli",
        r"(?:read|write)_(?:file|many_files|todos|background_output)|list_(?:directory|background_processes)"
        r"|run_shell_command|replace|edit|glob|grep_search|search_file_content|web_fetch|google_web_search"
        r"|save_memory|ask_user|update_topic|activate_skill|invoke_agent|(?:enter|exit)_plan_mode",
    ),
    "opencode": _Agent("opencode/", r"[a-z]+|apply_patch"),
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


def agent_of(program: str) -> str:
    """The id of the agent that gives this name in its headers; empty for any other client."""
    return next((name for name, agent in _AGENTS.items() if program.lower().startswith(agent.program)), "")


def is_own_tool(agent: str, name: str) -> bool:
    return agent in _AGENTS and re.fullmatch(_AGENTS[agent].own_names, name) is not None


def is_usual_in_own_tool(finding: "Finding") -> bool:
    if finding.tool in _QUOTING:
        return finding.severity in ("info", "low")
    is_weak = finding.severity not in ("high", "critical")
    return finding.rule in _WAYS_OF_WORKING or (is_weak and finding.rule in _ONLY_IF_STRONG)
