"""The operations on a queue of requests, wherever it is kept."""

import os
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from mcp_audit import diagnostics
from mcp_audit.approvals.request import DEFAULT_TIMEOUT, ApprovalRequest
from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event
from mcp_audit.settings import Settings
from mcp_audit.units import parse_duration

if TYPE_CHECKING:
    from mcp_audit.log.redaction import Redactor

Record = Callable[[Settings, list[Event]], None]

_DASHBOARD = "http://127.0.0.1:7878"
_LONGEST_TIMEOUT = 365 * 86400


class Queue(Protocol):
    """Every operation blocks, is safe from any thread, and raises AuditError if the queue cannot be reached."""

    def submit(self, request: ApprovalRequest, held: bool = False) -> ApprovalRequest:
        """Add a request, redacted. A `held` one is cancelled if this process ends before it is decided."""

    def get(self, request_id: str) -> ApprovalRequest:
        """Find a request by its id, or by a prefix of it. Raises UnknownRequest."""

    def pending(self) -> list[ApprovalRequest]:
        """The requests that still wait, oldest first."""

    def history(self, limit: int = 100, skip: int = 0) -> list[ApprovalRequest]:
        """The requests that are decided, latest first, after the first `skip`."""

    def counts(self) -> dict[str, int]:
        """How many requests have each status."""

    def answer(self, request_id: str, approve: bool, by: str, note: str | None = None) -> ApprovalRequest:
        """Decide a request. The first answer wins; a second or late one raises AlreadyDecided."""

    def cancel(self, request_id: str, note: str) -> ApprovalRequest:
        """Cancel a request and return its final state, which is an answer if one came first."""


def redacted(request: ApprovalRequest, redactor: "Redactor") -> ApprovalRequest:
    return request._replace(
        tool_name=redactor.text(request.tool_name),
        description=redactor.text(request.description),
        context=redactor.value(request.context),
    )


def log_request(settings: Settings, record: Record, request: ApprovalRequest) -> None:
    """Log a request. Under `on_log_failure: block`, raises AuditError if an ask or an approval is not written."""
    try:
        record(settings, [request.as_event(link_to(settings, request.id))])
    except (OSError, AuditError) as error:
        problem = f"request {request.id[:8]} could not be logged as {request.status}: {error}"
        if settings.on_log_failure == "block" and request.status in ("pending", "approved"):
            raise AuditError(f"{problem}; on_log_failure is block, so repair the log first") from None
        diagnostics.say("alert", problem)


def asked_marker(settings: Settings, request_id: str) -> str:
    """The file that marks a request to a team server whose end this machine has yet to log. It names the log."""
    return os.path.join(settings.state_dir, "asked", plain_id(request_id))


def plain_id(request_id: str) -> str:
    """An id that is safe in a path or a URL."""
    return re.sub("[^0-9A-Za-z-]", "_", request_id.strip()[:64])


def link_to(settings: Settings, request_id: str) -> str:
    """The request's page in the dashboard. It holds no token, so it is safe to post in a chat."""
    base = (settings.approvals or {}).get("dashboard_url") or _DASHBOARD
    return f"{base.rstrip('/')}/#/approvals/{request_id}"


def timeout_of(settings: Settings, flag: str | None = None) -> float:
    """Seconds that a request may wait, from `--approval-timeout` or else the config; 0 means no limit."""
    try:
        seconds = (
            (settings.approvals or {}).get("timeout", DEFAULT_TIMEOUT)
            if flag is None
            else parse_duration(flag)
        )
    except ValueError as error:
        raise AuditError(f"--approval-timeout: {error}") from None
    return float(min(seconds, _LONGEST_TIMEOUT))


def approval_rate(counts: dict[str, int]) -> float | None:
    """The share of people's answers that were approvals."""
    answered = counts["approved"] + counts["rejected"]
    return counts["approved"] / answered if answered else None


def local_user(channel: str) -> str:
    """Who is answering on this machine, and where: `ana (terminal)`."""
    import getpass

    try:
        return f"{getpass.getuser()} ({channel})"
    except (OSError, KeyError):
        return f"unknown user ({channel})"
