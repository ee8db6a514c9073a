"""A team server's queue. An unreachable server raises AuditError, which every caller treats as a refusal."""

import os
import time
from contextlib import suppress
from typing import Any

from mcp_audit.approvals.queue import Record, asked_marker, log_request, plain_id, redacted
from mcp_audit.approvals.request import AlreadyDecided, ApprovalRequest, UnknownRequest
from mcp_audit.errors import AuditError
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import Settings
from mcp_audit.system.files import write_atomic
from mcp_audit.teamclient import TeamServer

# Callers poll at a rate that suits a local file, so we ask the server less often than they ask us.
_POLL_INTERVAL = 0.5
_STRANGER = "the reply is not a team server's; check `approvals.server`"


class RemoteQueue:
    """The server decides, and this machine logs: a request when it is made, and its end when we learn of it.

    Another process may be the one that learns of it; see `asked_marker`.
    """

    def __init__(self, settings: Settings, record: Record) -> None:
        self._settings = settings
        self._record = record
        self._redactor = Redactor(settings)
        self._server = TeamServer(settings.approvals or {})
        self._fresh: dict[str, tuple[float, ApprovalRequest]] = {}
        self._held: set[str] = set()

    def submit(self, request: ApprovalRequest, held: bool = False) -> ApprovalRequest:
        request = self._request("POST", "", redacted(request, self._redactor).as_json() | {"held": held})
        try:
            log_request(self._settings, self._record, request)
        except AuditError:
            self.cancel(request.id, "the machine could not log it")
            raise
        if held:
            self._held.add(request.id)
        with suppress(OSError):
            write_atomic(asked_marker(self._settings, request.id), os.fsencode(self._settings.log_path))
        return request

    def get(self, request_id: str) -> ApprovalRequest:
        fresh_until, known = self._fresh.get(request_id, (0, None))
        if known and time.monotonic() < fresh_until:
            return known
        # Only the process that holds the call may make the server think that it still waits.
        request = self._request("GET", _path(request_id) + ("" if request_id in self._held else "?peek=1"))
        if request.status == "pending":
            self._fresh[request.id] = (time.monotonic() + _POLL_INTERVAL, request)
        return request

    def pending(self) -> list[ApprovalRequest]:
        return list(map(self._learn, self._listing("pending")))

    def history(self, limit: int = 100, skip: int = 0) -> list[ApprovalRequest]:
        return list(map(self._learn, self._listing("history", limit, skip)))

    def counts(self) -> dict[str, int]:
        return dict(self._listing("counts"))

    def answer(self, request_id: str, approve: bool, by: str, note: str | None = None) -> ApprovalRequest:
        """Answer with an admin token. The token's name is recorded in place of `by`."""
        answer = {"approve": approve, "note": note and self._redactor.text(note)}
        return self._request("POST", f"{_path(request_id)}/answer", answer)

    def cancel(self, request_id: str, note: str) -> ApprovalRequest:
        return self._request("POST", f"{_path(request_id)}/cancel", {"note": self._redactor.text(note)})

    def _listing(self, part: str, history: int = 0, skip: int = 0) -> Any:
        listing = self._call("GET", f"?history={history}&skip={skip}")
        if part not in listing:
            raise AuditError(_STRANGER)
        return listing[part]

    def _request(self, method: str, path: str, body: Any = None) -> ApprovalRequest:
        return self._learn(self._call(method, path, body))

    def _call(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        status, reply = self._server.call(method, f"/v1/approvals{path}", body)
        if status == 200:
            return reply
        if status == 409:
            raise AlreadyDecided(self._learn(reply.get("request")))
        refusal = UnknownRequest if status == 404 else AuditError
        raise refusal(f"the team server says: {reply.get('error') or f'HTTP {status}'}")

    def _learn(self, fields: Any) -> ApprovalRequest:
        try:
            request = ApprovalRequest(
                **{name: fields[name] for name in ApprovalRequest._fields if name in fields}
            )
        except TypeError:
            raise AuditError(_STRANGER) from None
        if request.status != "pending":
            self._fresh.pop(request.id, None)
            with suppress(OSError):
                with open(marker := asked_marker(self._settings, request.id), "rb") as file:
                    log_path = os.fsdecode(file.read())
                log_request(self._settings._replace(log_path=log_path), self._record, request)
                os.unlink(marker)
        return request


def _path(request_id: str) -> str:
    if not request_id.strip():
        raise UnknownRequest("the id is empty; see `mcp-audit approvals list`")
    return f"/{plain_id(request_id)}"
