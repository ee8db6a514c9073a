"""Claude Code: https://code.claude.com/docs/en/hooks"""

import os
import re

from mcp_audit.hooks.dialects.agent import (
    Agent,
    Payload,
    Spelling,
    Tool,
    ToolUse,
    object_at,
    required,
    text_at,
)
from mcp_audit.policy.verdict import AgentName

PHASES = {"PreToolUse": "pre", "PostToolUse": "post", "PostToolUseFailure": "post"}


def read_payload(payload: Payload) -> ToolUse | None:
    event = required(payload, "hook_event_name")
    if event not in PHASES:
        return None
    tool, server = required(payload, "tool_name"), text_at(object_at(payload, "mcp_server"), "name")
    return ToolUse(
        phase=PHASES[event],
        session=text_at(payload, "session_id") or "",
        id=text_at(payload, "tool_use_id"),
        tool=tool,
        agent_name=AgentName(tool, server or "") if server or tool.startswith("mcp__") else None,
        arguments=payload.get("tool_input"),
        cwd=text_at(payload, "cwd"),
        project=text_at(payload, "cwd"),
        output=payload.get("tool_response"),
        error=(text_at(payload, "error") or "failed") if event == "PostToolUseFailure" else None,
        duration_ms=payload.get("duration_ms"),
    )


def decision(verdict: str, reason: str) -> Payload:
    answer = {
        "hookEventName": "PreToolUse",
        "permissionDecision": verdict,
        "permissionDecisionReason": reason,
    }
    return {"hookSpecificOutput": answer}


def example(folder: str) -> Payload:
    call = {"tool_name": "Bash", "tool_input": {"command": "echo"}}
    return {"hook_event_name": "PreToolUse", "cwd": folder} | call


def with_underscores(name: str) -> str:
    """JavaScript counts a character beyond U+FFFF as two."""
    return re.sub(r"[^\w*-]", lambda found: "__" if found[0] > "\uffff" else "_", name, flags=re.ASCII)


def _read(payload: Payload, _: str) -> ToolUse | None:
    use = read_payload(payload)
    # `cwd` follows the agent's `cd`; the project does not.
    return use and use._replace(project=os.environ.get("CLAUDE_PROJECT_DIR") or use.cwd, can_ask=True)


def _answer(verdict: str, reason: str) -> Payload | None:
    return None if verdict == "pass" else decision("allow" if verdict == "approve" else verdict, reason)


AGENT = Agent(
    id="claude",
    client_id="claude-code",
    title="Claude Code",
    tools={
        "Bash": Tool("run", ("command",)),
        "Monitor": Tool("watch", ("command", "ws")),
        "PowerShell": Tool("run_powershell", ("command",)),
        "Read": Tool("read", ("file_path",)),
        "Write": Tool("write", ("file_path",)),
        "Edit": Tool("write", ("file_path",)),
        "MultiEdit": Tool("write", ("file_path",)),
        "NotebookEdit": Tool("write", ("notebook_path",)),
        "Glob": Tool("search", ("path",), pattern="pattern"),
        "Grep": Tool("search", ("path",), pattern="glob"),
        "WebFetch": Tool("fetch", ("url",)),
        "LSP": Tool("read", ("filePath",)),
        "ReadMcpResourceTool": Tool("resource", ("uri",)),
    },
    harmless="""
        Agent AskUserQuestion BashOutput CronDelete CronList EnterPlanMode ExitPlanMode KillShell ListAgents
        ListMcpResourcesTool ReadNotifications RefreshMcpTools ReportFindings ScheduleWakeup SendMessage Skill
        StructuredOutput Task* Todo* ToolSearch WebSearch""",
    spelling=Spelling("mcp__", "__", "_", with_underscores),
    read=_read,
    answer=_answer,
    example=example,
    project_file=".claude/settings.local.json",
    shared_file=".claude/settings.json",
    user_file="<CLAUDE_CONFIG_DIR|~/.claude>/settings.json",
    events=tuple(PHASES),
    note="Sessions that are already open may need a restart.",
)
