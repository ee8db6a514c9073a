"""The team's approvals, in its database. Every change is one conditional UPDATE, so of two answers one wins."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, and_, func, insert, or_, select, true, update

from mcp_audit.approvals.request import STATUSES, AlreadyDecided, ApprovalRequest, UnknownRequest
from mcp_audit.errors import AuditError
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import format_moment, now
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.tables import approvals
from mcp_audit.units import parse_time
from mcp_audit.wire import exact

MAX_PENDING = 200  # of one machine
LEASE = 60_000_000
_NOTE_LIMIT = 2000
_QUESTION = (
    "tool_name",
    "description",
    "context",
    "risk",
    "source",
    "client_id",
    "server_name",
    "session_id",
    "rule",
    "request_event_id",
)

_IS_PENDING = approvals.c.status == "pending"


class TeamQueue:
    def __init__(self, database: Database, machine: str = "") -> None:
        """With a `machine`, the queue shows only that machine's requests."""
        self._database, self._machine = database, machine
        self._visible = approvals.c.machine == machine if machine else true()

    def submit(self, request: ApprovalRequest, held: bool = False) -> ApprovalRequest:
        """Add a request; a repeat changes nothing. It expires by our clock, whatever the machine's says."""
        at = now()
        patience = (
            parse_time(request.expires_at) - parse_time(request.requested_at) if request.expires_at else None
        )
        question = exact.dumps({name: getattr(request, name) for name in _QUESTION})
        self._lapse()
        with self._database.writing("approvals") as connection:
            earlier = connection.execute(select(approvals).where(approvals.c.id == request.id)).first()
            if earlier and (earlier.machine, earlier.question) != (self._machine, question):
                raise AuditError(f"another request has the id {request.id}")
            if not earlier:
                waiting = select(func.count()).where(_IS_PENDING, self._visible)
                if connection.execute(waiting).scalar_one() >= MAX_PENDING:
                    raise AuditError(f"{MAX_PENDING} requests of {self._machine} are waiting already")
                new = insert(approvals).values(
                    id=request.id,
                    machine=self._machine,
                    status="pending",
                    decided_by="",
                    note="",
                    requested_at=at,
                    expires_at=0 if patience is None else at + max(patience // 1000, 0),
                    held_until=at + LEASE if held else 0,
                    decided_at=0,
                    question=question,
                )
                connection.execute(new)
        return self.get(request.id)

    def get(self, request_id: str) -> ApprovalRequest:
        """Find a request. A machine that polls for one thereby shows that its call is still waiting."""
        row = self._find(request_id)
        if self._machine and row.status == "pending" and 0 < row.held_until < now() + LEASE * 3 // 4:
            self._change(approvals.c.id == row.id, held_until=now() + LEASE)
        return _request(row)

    def pending(self) -> list[ApprovalRequest]:
        return self._requests(select(approvals).where(_IS_PENDING).order_by(approvals.c.requested_at))

    def history(self, limit: int = 100) -> list[ApprovalRequest]:
        return self._requests(
            select(approvals).where(~_IS_PENDING).order_by(approvals.c.decided_at.desc()).limit(limit)
        )

    def counts(self) -> dict[str, int]:
        by_status = select(approvals.c.status, func.count()).group_by(approvals.c.status)
        return dict.fromkeys(STATUSES, 0) | {row[0]: row[1] for row in self._rows(by_status)}

    def answer(self, request_id: str, approve: bool, by: str, note: str | None = None) -> ApprovalRequest:
        request_id = self._find(request_id).id
        in_time = and_(approvals.c.id == request_id, ~_is_overdue(now()))
        won = self._decide(in_time, "approved" if approve else "rejected", by, note)
        if not won:
            raise AlreadyDecided(self.get(request_id))
        return self.get(request_id)

    def cancel(self, request_id: str, note: str) -> ApprovalRequest:
        request_id = self._find(request_id).id
        self._decide(approvals.c.id == request_id, "cancelled", "", note)
        return self.get(request_id)

    def _find(self, request_id: str) -> Any:
        request_id = storable(request_id.strip().lower())
        rows = self._rows(
            select(approvals).where(approvals.c.id >= request_id, approvals.c.id < f"{request_id}~").limit(2)
        )
        if not (request_id and rows):
            raise UnknownRequest(f"no request has the id {request_id!r}; see `mcp-audit approvals list`")
        if len(rows) > 1:
            raise UnknownRequest(f"several requests' ids begin with {request_id!r}; give more of it")
        return rows[0]

    def _requests(self, query: Select[Any]) -> list[ApprovalRequest]:
        return list(map(_request, self._rows(query)))

    def _rows(self, query: Any) -> Sequence[Any]:
        self._lapse()
        with self._database.reading() as connection:
            return connection.execute(query.where(self._visible)).all()

    def _lapse(self) -> None:
        """Mark the requests that have run out. This is done on access, so that no replica needs a timer."""
        at = now()
        with self._database.reading() as connection:
            overdue = connection.execute(select(approvals).where(_IS_PENDING, _is_overdue(at))).all()
        for row in overdue:
            this = and_(approvals.c.id == row.id, _is_overdue(at))
            if row.held_until and not 0 < row.expires_at <= row.held_until:
                self._change(
                    this,
                    status="cancelled",
                    decided_at=row.held_until,
                    note="the process that held the call has stopped asking",
                )
            else:
                self._change(
                    this, status="expired", decided_at=row.expires_at, note="nobody answered in time"
                )

    def _decide(self, which: ColumnElement[bool], status: str, by: str, note: str | None) -> bool:
        return self._change(
            which, status=status, decided_at=now(), decided_by=by, note=storable(note or "", _NOTE_LIMIT)
        )

    def _change(self, which: ColumnElement[bool], **values: Any) -> bool:
        with self._database.writing() as connection:
            return connection.execute(update(approvals).where(which, _IS_PENDING).values(values)).rowcount > 0


def _is_overdue(at: int) -> ColumnElement[bool]:
    return or_(approvals.c.expires_at.between(1, at), approvals.c.held_until.between(1, at))


def _request(row: Row[Any]) -> ApprovalRequest:
    return ApprovalRequest(
        id=row.id,
        machine=row.machine,
        status=row.status,
        requested_at=format_moment(row.requested_at),
        expires_at=format_moment(row.expires_at) if row.expires_at else None,
        decided_at=format_moment(row.decided_at) if row.decided_at else None,
        decided_by=row.decided_by or None,
        note=row.note or None,
        **exact.loads(row.question),
    )
