"""Holding a call until its request is decided."""

import os
import threading
import time
from contextlib import suppress

from mcp_audit import diagnostics
from mcp_audit.approvals.opening import open_queue
from mcp_audit.approvals.prompt import Prompt
from mcp_audit.approvals.queue import Queue, Record, asked_marker, link_to, local_user, log_request
from mcp_audit.approvals.request import AlreadyDecided, ApprovalRequest
from mcp_audit.errors import AuditError
from mcp_audit.settings import Settings

_POLL = 0.2


class CancelSignal(threading.Event):
    """Set by a caller that no longer wants the answer."""

    why = ""

    def withdraw(self, why: str) -> None:
        self.why = self.why or why
        self.set()


def wait_for_answer(
    request: ApprovalRequest, settings: Settings, record: Record, cancel_signal: CancelSignal, terminal: bool
) -> ApprovalRequest:
    """Submit the request and return its final state. If the queue fails, the request counts as cancelled."""
    prompt = None
    try:
        queue = open_queue(settings, record)
        request = queue.submit(request, held=True)
        how = f"`mcp-audit approvals approve {request.id[:8]}` or {link_to(settings, request.id)}"
        diagnostics.say("warning", f"{request.tool_name[:100]} is waiting for approval: {how}")
        if terminal and (settings.approvals or {}).get("terminal", True):
            prompt = Prompt(request, settings.state_dir)
        while request.status == "pending":
            request = _next_state(queue, request, prompt, cancel_signal)
    except (AuditError, OSError) as error:
        request = request._replace(status="cancelled", note=f"nobody could be asked: {error}")
        # This is its end on this machine, whatever a team server says later.
        with suppress(OSError):
            os.unlink(asked_marker(settings, request.id))
        log_request(settings, record, request)
    diagnostics.say("info", f"request {request.id[:8]} is {request.outcome()}")
    if prompt:
        prompt.close(request)
    return request


def _next_state(
    queue: Queue, request: ApprovalRequest, prompt: Prompt | None, cancel_signal: CancelSignal
) -> ApprovalRequest:
    until = time.monotonic() + _POLL
    typed = prompt.poll(_POLL) if prompt else None
    if cancel_signal.wait(0 if typed else until - time.monotonic()):
        return queue.cancel(request.id, cancel_signal.why)
    if typed is None:
        return queue.get(request.id)
    try:
        return queue.answer(request.id, typed[0], local_user("terminal"), typed[1])
    except AlreadyDecided:
        return queue.get(request.id)
