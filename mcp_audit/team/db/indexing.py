"""Bringing the index up to date. As on one machine, lines are indexed after they are stored, and on use.

Indexing costs more than storing. Done apart, it delays no acknowledgement, takes a machine's small batches
together, and cannot keep an event out of the record by failing.
"""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from operator import itemgetter

from sqlalchemy import Connection, delete, func, or_, select

from mcp_audit.index.envelope import TEAM_SERVER, read_envelope
from mcp_audit.index.filters import now
from mcp_audit.index.ingest import ingest
from mcp_audit.index.listing import newest_ref
from mcp_audit.index.sql import chunks
from mcp_audit.index.tables import HOUR
from mcp_audit.index.view import View
from mcp_audit.settings import MIB
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.store import LINES_AT_ONCE, TeamStore
from mcp_audit.team.db.tables import backlog, lines

_MOST_BATCHES = 100
_ENOUGH_BYTES = 4 * MIB
_RECENT = 10_000
_CLOCK_SLACK = HOUR  # how far a machine's clock may be ahead
COMMIT_TIME = 1_000_000  # microseconds that storing a batch is assumed to take at most


def catch_up(database: Database, received_before: int, patience: float) -> None:
    """Index what was received before a time, or as much of it as `patience` seconds allow."""
    deadline = time.monotonic() + patience
    due = select(backlog.c.machine).where(backlog.c.received_at < received_before).distinct()
    while True:
        with database.reading() as connection:
            machines = list(connection.scalars(due))
        if not machines:
            return
        random.shuffle(machines)  # so that replicas seldom wait for each other
        for machine in machines:
            with database.writing(f"index {machine}") as connection:
                _index_some(connection, machine)
            if time.monotonic() > deadline:
                return


def unindexed(connection: Connection, received_before: int | None = None) -> int:
    due = [] if received_before is None else [backlog.c.received_at < received_before]
    return int(connection.scalar(select(func.sum(backlog.c.events)).where(*due)) or 0)


def settled_ref(view: View) -> int:
    """The newest ref up to which the index is complete, for `log --follow`. Machines are indexed in any order."""
    store = view.store
    unsettled = [newest_ref(view) + 1]
    if isinstance(store, TeamStore) and store.is_postgresql:
        # A batch with lower refs than one that has just arrived may not be committed yet.
        latest = f"SELECT ref, received_at FROM lines ORDER BY ref DESC LIMIT {_RECENT}"
        fresh = f"SELECT min(ref) FROM ({latest}) AS latest WHERE received_at > ?"
        unsettled.append(store.number(fresh, now() - COMMIT_TIME))
    unsettled.append(store.number("SELECT min(ref) FROM backlog"))
    return min(filter(None, unsettled)) - 1


def _index_some(connection: Connection, machine: str) -> None:
    oldest = select(backlog).where(backlog.c.machine == machine).order_by(backlog.c.ref).limit(_MOST_BATCHES)
    batches, size = [], 0
    for batch in connection.execute(oldest).all():
        batches.append(batch)
        if (size := size + batch.bytes) >= _ENOUGH_BYTES:
            break
    if not batches:
        return  # another replica was first
    spans = or_(*(lines.c.ref.between(batch.ref, batch.ref + batch.events - 1) for batch in batches))
    parsed = []
    for ref, event_id, author, received_at, line in connection.execute(
        select(lines.c.ref, lines.c.event_id, lines.c.author, lines.c.received_at, lines.c.body).where(spans)
    ):
        envelope = read_envelope(line)
        envelope.event_id, envelope.author, envelope.received_at = event_id, author, received_at
        if author or envelope.source == TEAM_SERVER:
            envelope.source = TEAM_SERVER if author else ""
        if envelope.at is None or envelope.at > received_at + _CLOCK_SLACK:
            # It would otherwise have no findings, or head every list. Such lines stay in the order of their refs.
            envelope.timestamp = datetime.fromtimestamp((received_at + ref - batches[0].ref) / 1e6, UTC)
        parsed.append((ref, len(line) + 1, envelope))  # with its newline, as on the machine
    ingest(TeamStore(connection), machine, sorted(parsed, key=itemgetter(0)))
    connection.execute(delete(backlog).where(backlog.c.ref.in_([batch.ref for batch in batches])))


def view_of(connection: Connection) -> View:
    return View(TeamStore(connection), _StoredLines(connection))


class _StoredLines:
    """The team's lines, by ref, for the queries that it shares with one machine's index."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def read(
        self, refs: Iterable[int], wanted: Callable[[bytes], object] | None = None
    ) -> Iterator[tuple[int, bytes]]:
        for some in chunks(list(refs), LINES_AT_ONCE):
            found = self._connection.execute(select(lines.c.ref, lines.c.body).where(lines.c.ref.in_(some)))
            yield from ((ref, body) for ref, body in found)
