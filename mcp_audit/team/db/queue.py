"""The team's approvals, in its database. Every change is one conditional UPDATE, so of two answers one wins.

A machine that loses the server refuses the call that it holds, and cannot say so. An approval of a held call is
therefore `TOO_LATE` if the machine has stopped asking, does not fetch it, or later ships a log that has the refusal.
"""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, and_, case, func, insert, or_, select, true, update

from mcp_audit.approvals.request import STATUSES, TOO_LATE, AlreadyDecided, ApprovalRequest, UnknownRequest
from mcp_audit.errors import AuditError
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import format_moment, now
from mcp_audit.log.event import decode
from mcp_audit.team.db import tokens
from mcp_audit.team.db.arrival import Arrival
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.notes import masked
from mcp_audit.team.db.tables import approvals
from mcp_audit.units import parse_time
from mcp_audit.wire import exact

MAX_PENDING = 200  # of one machine
LEASE = 60_000_000
_RENEWAL = 2_000_000  # how often the polls for a held call are written down
_SILENCE = 3_000_000  # a machine that has lost the server retries for at least this long
RETURN_SECONDS = 2.5  # longer than its longest pause between two retries
_FETCH_WITHIN = 10_000_000  # longer than all its retries
_NOT_RUN = "the machine had stopped waiting, and the call did not run"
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
_IS_APPROVED = approvals.c.status == "approved"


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
        return _request(self._find(request_id))

    def poll(self, request_id: str) -> ApprovalRequest:
        """`get` for the process that holds the call, which thereby shows that it waits, or has the answer."""
        row = self._find(request_id)
        this = approvals.c.id == row.id
        if row.held_until and row.status == "pending" and _last_poll(row) < now() - _RENEWAL:
            self._change(this, held_until=now() + LEASE)
        elif row.held_until and row.status == "approved":
            self._change(this, _IS_APPROVED, held_until=0)
            return self.get(row.id)
        return _request(row)

    def pending(self) -> list[ApprovalRequest]:
        return self._requests(select(approvals).where(_IS_PENDING).order_by(approvals.c.requested_at))

    def history(self, limit: int = 100, skip: int = 0) -> list[ApprovalRequest]:
        decided = (
            select(approvals).where(~_IS_PENDING).order_by(approvals.c.decided_at.desc(), approvals.c.id)
        )
        return self._requests(decided.limit(limit).offset(skip))

    def counts(self) -> dict[str, int]:
        by_status = select(approvals.c.status, func.count()).group_by(approvals.c.status)
        return dict.fromkeys(STATUSES, 0) | {row[0]: row[1] for row in self._rows(by_status)}

    def answer(self, request_id: str, approve: bool, by: str, note: str | None = None) -> ApprovalRequest:
        row = self._find(request_id)
        is_late = approve and self._has_given_up(row)
        in_time = and_(approvals.c.id == row.id, ~_is_overdue(now()))
        if is_late:
            self._decide(in_time, TOO_LATE, by, f"{note} ({_NOT_RUN})" if note else _NOT_RUN)
            raise AlreadyDecided(self.get(row.id))
        held_until = now() + _FETCH_WITHIN if _last_poll(row) else row.held_until
        if not self._decide(in_time, "approved" if approve else "rejected", by, note, held_until=held_until):
            raise AlreadyDecided(self.get(row.id))
        return self.get(row.id)

    def cancel(self, request_id: str, note: str) -> ApprovalRequest:
        request_id = self._find(request_id).id
        self._decide(approvals.c.id == request_id, "cancelled", "", note)
        return self.poll(request_id)

    def note_refusals(self, arrivals: Iterable[Arrival]) -> None:
        """End the requests that these lines of the machine's log say were cancelled there."""
        for arrival in arrivals:
            logged = (
                (decode(arrival.line) or {}).get("approval") if arrival.label.kind == "approval" else None
            )
            if isinstance(logged, dict) and logged.get("status") == "cancelled":
                this = and_(approvals.c.id == storable(str(logged.get("id"))), self._visible)
                if not self._decide(this, "cancelled", "", _NOT_RUN):
                    self._make_too_late(this)

    def _has_given_up(self, row: Any) -> bool:
        """Whether a machine that holds the call has stopped asking. One that is still retrying gets time to return."""
        if row.held_until and not tokens.is_in_use(self._database, row.machine):
            return True
        deadline = time.monotonic() + RETURN_SECONDS
        while row.status == "pending" and 0 < _last_poll(row) < now() - _SILENCE:
            if time.monotonic() > deadline:
                return True
            time.sleep(0.1)
            row = self._find(row.id)
        return False

    def _make_too_late(self, which: ColumnElement[bool]) -> None:
        note = case((approvals.c.note == "", _NOT_RUN), else_=approvals.c.note + f" ({_NOT_RUN})")
        self._change(which, _IS_APPROVED, status=TOO_LATE, note=note)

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
            is_unfetched = approvals.c.held_until.between(1, at)
            unfetched = connection.scalar(select(approvals.c.id).where(_IS_APPROVED, is_unfetched).limit(1))
        if unfetched:
            self._make_too_late(is_unfetched)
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

    def _decide(
        self, which: ColumnElement[bool], status: str, by: str, note: str | None, **more: Any
    ) -> bool:
        return self._change(
            which, status=status, decided_at=now(), decided_by=by, note=masked(note or ""), **more
        )

    def _change(
        self, which: ColumnElement[bool], state: ColumnElement[bool] = _IS_PENDING, **values: Any
    ) -> bool:
        with self._database.writing() as connection:
            return connection.execute(update(approvals).where(which, state).values(values)).rowcount > 0


def _last_poll(row: Any) -> int:
    """When the machine last asked about a pending call that it holds, or 0 if it never has."""
    return int(row.held_until - LEASE) if row.held_until > row.requested_at + LEASE else 0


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
