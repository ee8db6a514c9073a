"""Cursor: https://cursor.com/docs/hooks

`preToolUse` sees every tool, but cannot ask and does not say which server an MCP tool is from.
`beforeMCPExecution` follows it, and can and does.

The entry does not set `failClosed`, because the hook would then have to answer `allow` wherever it now says nothing.
"""

import os

from mcp_audit.hooks.dialects.agent import (
    UNKNOWN_SERVER,
    Actor,
    Agent,
    Payload,
    Tool,
    ToolUse,
    decoded,
    first_path,
    required,
    text_at,
)

_PATH = ("file_path", "path")
_PRE = ("preToolUse", "beforeShellExecution", "beforeMCPExecution", "beforeReadFile")
_POST = ("postToolUse", "postToolUseFailure", "afterMCPExecution")


def _actor(payload: Payload) -> Actor:
    cwd, project = text_at(payload, "cwd"), first_path(payload, "workspace_roots")
    return {
        "session": text_at(payload, "conversation_id") or "",
        "cwd": cwd or project,
        "project": project or cwd,
        "prompt_id": text_at(payload, "generation_id"),
    }


def _read(payload: Payload, _: str) -> ToolUse | None:
    event = required(payload, "hook_event_name")
    event = event[0].lower() + event[1:]
    if event not in _PRE + _POST:
        return None
    arguments, server = decoded(payload.get("tool_input")), None
    if event == "beforeShellExecution":
        tool, arguments = "Shell", {"command": payload.get("command")}
    elif event == "beforeReadFile":
        tool, arguments = "Read", {"file_path": payload.get("file_path")}
    else:
        tool = required(payload, "tool_name")
    project = first_path(payload, "workspace_roots")
    if "MCP" in event or tool.startswith("MCP:"):
        tool = tool.removeprefix("MCP:")
        server = text_at(payload, "mcp_server_name") or _configured_name(payload, project) or UNKNOWN_SERVER
    error = text_at(payload, "error_message") or text_at(payload, "error") or "failed"
    return ToolUse(
        phase="pre" if event in _PRE else "post",
        id=text_at(payload, "tool_use_id"),
        tool=tool,
        server=server,
        arguments=arguments,
        can_ask=event in ("beforeShellExecution", "beforeMCPExecution"),
        is_echo=event.startswith("before"),
        output=decoded(payload.get("tool_output", payload.get("result_json"))),
        error=error if event == "postToolUseFailure" else None,
        duration_ms=payload.get("duration"),
        **_actor(payload),
    )


def _configured_name(payload: Payload, project: str | None) -> str | None:
    """Older versions give only the server's URL or command."""
    if not (given := text_at(payload, "url") or text_at(payload, "command")):
        return None
    from mcp_audit.clients.discovery import discover
    from mcp_audit.clients.entries import argv_of

    files = [os.path.join(folder, ".cursor", "mcp.json") for folder in (project or ".", "~")]
    names = {
        server.name
        for server in discover("", files).servers
        if given in (server.name, server.url, " ".join(server.command), " ".join(argv_of(server.entry)))
    }
    return names.pop() if len(names) == 1 else None


def _answer(verdict: str, reason: str) -> Payload | None:
    if verdict in ("deny", "ask"):
        return {"permission": verdict, "user_message": reason, "agent_message": reason}
    return {"permission": "allow"} if verdict == "approve" else None


AGENT = Agent(
    id="cursor",
    client_id="cursor",
    title="Cursor",
    tools={
        "Shell": Tool("run", ("command",), cwd="working_directory"),
        "Read": Tool("read", _PATH),
        "Write": Tool("write", _PATH),
        "StrReplace": Tool("write", _PATH),
        "Delete": Tool("write", _PATH),
        "Grep": Tool("search", _PATH, pattern="glob"),
        "WebFetch": Tool("fetch", ("url",)),
    },
    harmless="AskQuestion Task* Todo* WebSearch",
    read=_read,
    answer=_answer,
    example=lambda folder: {
        "hook_event_name": "preToolUse",
        "workspace_roots": [folder],
        "tool_name": "Shell",
        "tool_input": {"command": "echo"},
    },
    matcher=None,
    preamble={"version": 1},
    project_file=".cursor/hooks.json",
    user_file="~/.cursor/hooks.json",
    events=("preToolUse", "postToolUse", "postToolUseFailure"),
    policy_events=("beforeMCPExecution",),
    conversation_events={
        "sessionStart": "session",
        "beforeSubmitPrompt": "prompt",
        "afterAgentResponse": "answer",
    },
    actor=_actor,
    after_prompt={"continue": True},
    headless_words=("-p", "--print"),
)
