"""A hook's lines for the log."""

from hashlib import sha256
from typing import TYPE_CHECKING, Any

from mcp_audit.hooks.agent import Agent, ToolUse
from mcp_audit.log.event import Event, new_event
from mcp_audit.log.redaction import Redactor
from mcp_audit.pipeline.outputs import inspect_output
from mcp_audit.settings import Settings
from mcp_audit.text import shorten
from mcp_audit.wire import exact

if TYPE_CHECKING:
    from mcp_audit.policy.verdict import Call


def request_event(agent: Agent, use: ToolUse) -> Event:
    size = len(exact.dumps(use.arguments))
    return _event("request", agent, use, direction="request", arguments=use.arguments, bytes=size)


def action_fields(actions: "list[Call]") -> list[dict[str, Any]]:
    """Enough to put the call to another policy later."""
    return [
        {"tool": call.name, "arguments": call.arguments}
        | {name: value for name in ("cwd", "project", "search") if (value := getattr(call, name))}
        for call in actions
    ]


def reply_event(agent: Agent, use: ToolUse, settings: Settings, keep_content: bool) -> Event:
    output = use.output if use.error is None or use.output is not None else use.error
    compact = exact.dumps(output) if output is not None else b""
    duration = use.duration_ms if type(use.duration_ms) in (int, float) else None
    event = _event(
        "result" if use.error is None else "error",
        agent,
        use,
        direction="response",
        arguments=use.arguments,  # in case the event before the call never came
        outcome="error" if use.error is not None else "tool_error" if _reports_failure(output) else "ok",
        duration_ms=duration,
        bytes=len(compact),
        error=use.error,
    )
    if output is None:
        return event
    inspect_output(settings, event, output, compact)
    if use.server is None:
        from mcp_audit.detection.data_receipts import receipt_of

        event["receipt"] = receipt_of(output)
    if use.server is not None or keep_content:
        event |= {} if use.output is None else {"result": use.output}
    elif use.error is not None:
        # After its first line, a command's error is its output.
        event["error"] = shorten(Redactor(settings).text(use.error).strip().partition("\n")[0], 200)
    return event


def unparsed_event(agent: Agent, data: bytes, cause: str) -> Event:
    """Not the input itself, which may hold a tool's output."""
    return new_event(
        "unparsed",
        source="hook",
        direction="request",
        client_id=agent.client_id,
        server_name="builtin",
        bytes=len(data),
        sha256=sha256(data).hexdigest(),
        cause=cause,
    )


def _event(kind: str, agent: Agent, use: ToolUse, **fields: Any) -> Event:
    return new_event(
        kind,
        source="hook",
        session_id=use.session or None,
        client_id=agent.client_id,
        server_name=use.server or "builtin",
        method="tools/call",
        tool_name=use.tool,
        tool_use_id=use.id,
        mcp_call=True if use.server is not None else None,
        cwd=use.cwd,
        **fields,
    )


def _reports_failure(output: Any) -> bool:
    keys = ("isError", "is_error", "interrupted", "exit_code", "exitCode")
    return isinstance(output, dict) and any(isinstance(output.get(key), int) and output[key] for key in keys)
