"""An MCP server through which an agent asks for approval. It offers no tool to answer a request."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import Field

from mcp_audit._version import __version__
from mcp_audit.approvals.opening import open_queue
from mcp_audit.approvals.queue import link_to
from mcp_audit.approvals.request import ApprovalRequest, new_request
from mcp_audit.errors import AuditError
from mcp_audit.journal import record
from mcp_audit.log.ids import new_id
from mcp_audit.settings import MIB, Settings
from mcp_audit.wire import exact

_SOURCE = "gate"
_NEXT_STEPS = {
    "pending": "PENDING: do not carry out the action yet. Call gate_check again in 10 to 30 seconds.",
    "approved": "APPROVED: you may now carry out the action, once and as you described it.",
    "rejected": "REJECTED: do not carry out the action.",
    "expired": "EXPIRED: nobody answered. Do not carry out the action.",
    "cancelled": "CANCELLED: do not carry out the action.",
}
_READ_ONLY = ToolAnnotations(read_only_hint=True)


def gate_server(settings: Settings, timeout: float, client_id: str) -> MCPServer:
    server = MCPServer(
        "mcp-audit-gate",
        version=__version__,
        instructions="Ask for a person's approval with gate_request before an action that is hard to undo.",
        log_level="WARNING",
    )
    queue, session_id = open_queue(settings, record), new_id()

    def report(request: ApprovalRequest) -> dict[str, Any]:
        fields = {
            "request_id": request.id,
            "status": request.status,
            "tool_name": request.tool_name,
            "action_description": request.description,
            "risk_level": request.risk,
            "requested_at": request.requested_at,
            "expires_at": request.expires_at,
            "decided_at": request.decided_at,
            "decision_note": request.note,
            "dashboard_url": link_to(settings, request.id),
            "next_step": _NEXT_STEPS[request.status],
        }
        return {name: value for name, value in fields.items() if value is not None}

    @server.tool()
    def gate_request(
        tool_name: Annotated[
            str, Field(min_length=1, max_length=200, description="The tool that you mean to use.")
        ],
        action_description: Annotated[
            str, Field(min_length=1, max_length=10_000, description="What will happen, in plain words.")
        ],
        context: Annotated[
            dict[str, Any] | None, Field(description="Details, such as row counts or recipients.")
        ] = None,
        risk_level: Literal["low", "medium", "high", "critical"] = "medium",
    ) -> dict[str, Any]:
        """Submit an action for a person's approval. Returns a request_id to poll with gate_check."""
        if len(exact.dumps(context)) > MIB:
            raise ToolError("context is larger than 1 MiB; sum it up")
        origin = {"source": _SOURCE, "client_id": client_id, "session_id": session_id}
        request = new_request(
            tool_name, action_description, context or {}, risk=risk_level, timeout=timeout, **origin
        )
        with _as_tool_error():
            return report(queue.submit(request))

    @server.tool(annotations=_READ_ONLY)
    def gate_check(
        request_id: Annotated[str, Field(description="As gate_request returned it.")],
    ) -> dict[str, Any]:
        """Get a request's status: pending, approved, rejected or expired. Only approved permits the action."""
        with _as_tool_error():
            request = queue.get(request_id)
        # A call that a tap holds may belong to another agent, so this agent may not see it.
        if request.source != _SOURCE:
            raise ToolError("that request was not made with gate_request")
        return report(request)

    @server.tool(annotations=_READ_ONLY)
    def gate_list() -> dict[str, Any]:
        """List the requests made with gate_request that are still pending."""
        with _as_tool_error():
            requests = [report(request) for request in queue.pending() if request.source == _SOURCE]
        return {"count": len(requests), "requests": requests}

    return server


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        raise ToolError(f"{error}. Nothing is approved.") from None
