"""What a hook's lines have beyond those of other sources: the agent's id for the call, and output hashes."""

from mcp_audit.detection.triage import Output
from mcp_audit.hooks.dialects.agent import Agent, ToolUse
from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.pipeline.events import Caller, reply_event, request_event
from mcp_audit.policy.verdict import Call
from mcp_audit.settings import Settings
from mcp_audit.text import shorten
from mcp_audit.wire import exact


def before_call(agent: Agent, use: ToolUse, call: Call) -> Event:
    event = request_event(Caller("hook", use.session, agent.client_id, call.server, use.cwd), call)
    event["bytes"] = len(exact.dumps(use.arguments))
    if use.id:
        event["tool_use_id"] = use.id
    return event


def as_decision(event: Event, request_id: str) -> None:
    """Change a call's event into one that only adds a verdict to the line that the call has already."""
    del event["direction"]
    event.pop("arguments", None)
    event |= {"kind": "decision", "request_event_id": request_id}


def after_call(
    request: Event, use: ToolUse, settings: Settings, keep_content: bool, request_id: str | None = None
) -> tuple[Event, list[Output]]:
    """The reply's event, and the output for the detectors, which the event may not keep."""
    duration = use.duration_ms if type(use.duration_ms) in (int, float) else None
    event = reply_event(request, use.output, use.error, duration)
    # Another process logged the request, if the agent reported it at all. The index also pairs by `tool_use_id`.
    del event["request_event_id"]
    if request_id:
        event["request_event_id"] = request_id
    if use.arguments is not None:
        event["arguments"] = use.arguments
    output = use.error if use.output is None else use.output
    compact = b"" if output is None else exact.dumps(output)
    event["bytes"] = len(compact)
    if output is None:
        return event, []
    if not request.get("mcp_call"):
        from mcp_audit.detection.output_hashes import hashes_of

        event["receipt"] = hashes_of(output)
        if not keep_content:
            event.pop("result", None)
            if use.error is not None:
                # After its first line, a command's error is its output.
                event["error"] = shorten(Redactor(settings).text(use.error).strip().partition("\n")[0], 200)
    return event, [Output(output, compact)]
