"""A question for a person, and how it ended."""

import time
from typing import Any, NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event, new_event
from mcp_audit.log.ids import new_id
from mcp_audit.units import format_time

RISKS = ("low", "medium", "high", "critical")
STATUSES = ("pending", "approved", "rejected", "expired", "cancelled")
# Only on a team server: approved, but its machine had refused the call by then.
TOO_LATE = "too_late"
DEFAULT_TIMEOUT = 600.0


class ApprovalRequest(NamedTuple):
    id: str
    tool_name: str
    description: str  # the rule's reason for asking, or the agent's own words
    context: Any  # the arguments, redacted once the request is in a queue
    risk: str
    requested_at: str
    expires_at: str | None  # None: it waits for as long as its caller does
    source: str = "gate"  # or the source of the call that is held: stdio, http, hook, sdk
    client_id: str = ""
    server_name: str = ""
    session_id: str = ""
    request_event_id: str = ""  # the held call's line in the log
    rule: str = ""
    machine: str = ""  # filled in by a team server
    status: str = "pending"
    decided_at: str | None = None
    decided_by: str | None = None
    note: str | None = None

    def as_json(self) -> dict[str, Any]:
        return self._asdict()

    def as_event(self, link: str | None = None) -> Event:
        """The log line for the request's present state."""
        pending = self.status == "pending"
        approval = {
            "id": self.id,
            "status": self.status,
            "risk": self.risk,
            "description": self.description,
            "rule": self.rule,
            "expires_at": self.expires_at if pending else None,
            "url": link if pending else None,
            "decided_at": self.decided_at,
            "decided_by": self.decided_by,
            "note": self.note,
        }
        return new_event(
            "approval",
            client_id=self.client_id or None,
            server_name=self.server_name or None,
            session_id=self.session_id or None,
            request_event_id=self.request_event_id or None,
            tool_name=self.tool_name,
            arguments=self.context if pending else None,
            approval={name: value for name, value in approval.items() if value},
        )

    def outcome(self) -> str:
        """How it ended, such as `rejected by ana: not on a Friday`."""
        by = f" by {self.decided_by}" if self.decided_by else ""
        status = "approved too late" if self.status == TOO_LATE else self.status
        return f"{status}{by}" + (f": {self.note}" if self.note else "")


def new_request(
    tool_name: str, description: str, context: Any, *, risk: str, timeout: float, **origin: Any
) -> ApprovalRequest:
    """A pending request that expires after `timeout` seconds, or never if that is 0."""
    now = time.time_ns()
    expires_at = format_time(now + int(timeout * 1e9)) if timeout else None
    return ApprovalRequest(
        new_id(), tool_name, description, context, risk, format_time(now), expires_at, **origin
    )


class UnknownRequest(AuditError):
    """No request has that id."""


class AlreadyDecided(AuditError):
    """Another answer came first, or the request ran out."""

    def __init__(self, request: ApprovalRequest) -> None:
        state = f"request {request.id[:8]} is already {request.outcome()}"
        if request.status == TOO_LATE:
            state = f"request {request.id[:8]} was {request.outcome()}"
        elif request.status in ("expired", "cancelled"):
            state += "; it is too late, and the call did not run"
        super().__init__(f"{state}; your answer changed nothing")
        self.request = request
