"""An admin's erasure: taking the content out of stored lines, and out of all that was made from them.

The lines keep their hashes, as on a machine. An `erase` line of the admin's, committed with the change, says who, when,
why and which. Old copies linger in the database's files until those are rewritten, so the erasure counts as unfinished
until then, and the next one finishes it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, delete, insert, select, update

from mcp_audit import diagnostics
from mcp_audit.erasure.scrubbing import Holds
from mcp_audit.erasure.team import TeamErasure, TeamExtent
from mcp_audit.errors import AuditError
from mcp_audit.index.detail import entries_named
from mcp_audit.index.entry import id_of, refs_of
from mcp_audit.index.envelope import read_envelope
from mcp_audit.index.filters import now
from mcp_audit.index.listing import copies_of, entry_at
from mcp_audit.index.membership import condition, on_machines, selected_by
from mcp_audit.index.secret_search import SecretSearch
from mcp_audit.index.sql import chunks
from mcp_audit.index.view import NotFound, View
from mcp_audit.log import chain
from mcp_audit.log.content import detach, fields_holding
from mcp_audit.log.erasures import Announcement
from mcp_audit.log.event import Event, new_event
from mcp_audit.log.ids import new_id
from mcp_audit.settings import defaults
from mcp_audit.team.db import indexing, scrubbing
from mcp_audit.team.db.database import Database, Unavailable
from mcp_audit.team.db.intake import store_for_admin
from mcp_audit.team.db.notes import checked_reason
from mcp_audit.team.db.store import stored_lines
from mcp_audit.team.db.tables import lines, unfinished_erasures

_SLICE = 1000  # lines erased in one transaction, during which their machine's ingest waits


def erase(database: Database, wanted: TeamErasure, by: str) -> TeamExtent:
    if not (wanted.secret or wanted.events or wanted.sessions):
        raise AuditError("say what to erase: a secret, an event or a session")
    holds = SecretSearch(wanted.secret, defaults(), masked=False).is_in if wanted.secret else None
    if holds and holds(wanted.reason.encode()):
        raise AuditError("the reason holds the secret, and would be kept; reword it")
    reason = checked_reason(wanted.reason)
    if not reason:
        raise AuditError("an erasure needs a reason")
    indexing.catch_up(database, now(), math.inf)
    with database.reading() as connection:
        choice = _Choice(connection, wanted, holds)
        others = scrubbing.count_holding(connection, holds, wanted.machines) if holds else Counter()
        is_unfinished = connection.scalar(select(unfinished_erasures).limit(1)) is not None
    counts = {machine: len(refs) for machine, refs in sorted(choice.refs.items())}
    if not wanted.dry_run:
        for machine in sorted({*counts, *others}):
            _erase_of_machine(database, machine, choice.refs[machine], holds, {"user": by, "reason": reason})
        _finish(database)
    return TeamExtent(counts, choice.stubs, others.total(), is_unfinished)


class _Choice:
    """The lines that have something to erase."""

    def __init__(self, connection: Connection, wanted: TeamErasure, holds: Holds | None) -> None:
        self.refs: dict[str, set[int]] = defaultdict(set)  # by machine
        self.stubs = 0
        self._holds = holds
        self._evidence: set[bytes] = set()
        view = indexing.view_of(connection)
        named = sorted({*_refs_of_calls(view, wanted), *_refs_of_sessions(view, wanted)})
        for some in chunks(named):
            for row in stored_lines(connection, lines.c.ref.in_(some)):
                self._add(row.machine, row.ref, row.body)
        of_machines = [lines.c.machine.in_(wanted.machines)] if wanted.machines else []
        if holds:
            for row in stored_lines(connection, *of_machines):
                if fields_holding(row.body, holds) is not None:
                    self._add(row.machine, row.ref, row.body)
        # A dismissal repeats the digests of excerpts, where they would confirm a guess.
        is_review = "series IN (SELECT id FROM series WHERE kind = 'review' AND ?)"
        reviews = view.store.column(
            f"SELECT ref FROM entries WHERE {is_review}", on_machines(list(self.refs))
        )
        for some in chunks(reviews) if self._evidence else ():
            for row in stored_lines(connection, lines.c.ref.in_(some)):
                if any(digest in row.body for digest in self._evidence):
                    self._add(row.machine, row.ref, row.body)

    def _add(self, machine: str, ref: int, line: bytes) -> None:
        erased = _erased(line, self._holds)
        if erased != line and ref not in self.refs[machine]:
            self.refs[machine].add(ref)
            self.stubs += chain.link_of(line) is not None and chain.is_stub(erased)
            self._evidence.update(old.encode() for old in scrubbing.lost_evidence(line, erased))


def _refs_of_calls(view: View, wanted: TeamErasure) -> Iterator[int]:
    """Of all lines of these calls, from every source that saw them."""
    for prefix in wanted.events:
        event_id = entries_named(view, prefix, wanted.machines)[0].event_id
        # A log that was copied to another machine has the same ids there.
        same = view.store.rows(
            "SELECT ref, twin FROM entries WHERE event_id = ? AND ?", event_id, on_machines(wanted.machines)
        )
        counted = [twin or ref for ref, twin in same]
        for one in *(entry_at(view, ref) for ref in counted), *copies_of(view, counted):
            for ref, line in view.lines.read(refs_of(one.ref, one.more_refs, one.last_ref)):
                # A connection's `end` is the last line of each call that it cut short, but has no content of theirs.
                if ref == one.ref or read_envelope(line).kind != "end":
                    yield ref


def _refs_of_sessions(view: View, wanted: TeamErasure) -> Iterator[int]:
    for prefix in wanted.sessions:
        selected = selected_by(view, prefix.strip(), wanted.machines) if prefix.strip() else None
        if not selected or not selected.id:
            raise NotFound(
                f"no session has an id that begins with {prefix!r}; `mcp-audit sessions --team` lists them"
            )
        for entry in view.store.rows(
            "SELECT ref, more_refs, last_ref FROM entries WHERE ?", condition(selected.members)
        ):
            yield from refs_of(*entry)


def _erased(line: bytes, holds: Holds | None) -> bytes:
    without = fields_holding(line, holds) if holds else None
    return detach(line, "erased", without=without or frozenset())


def _erase_of_machine(
    database: Database, machine: str, refs: set[int], holds: Holds | None, about: Event
) -> None:
    """`about` says who and why."""
    locks = f"machine {machine}", f"index {machine}"

    def record(connection: Connection, events: list[Event]) -> None:
        for event in events:
            store_for_admin(database, connection, machine, event, about["user"])
        connection.execute(insert(unfinished_erasures).values(id=id_of(new_id())))

    # The latest come first: a review is chosen because of an older line, which a second run must find.
    for some in chunks(sorted(refs, reverse=True), _SLICE):
        with database.writing(*locks) as connection:
            record(connection, _erase_lines(connection, machine, some, holds).events(about))
    with database.writing(*locks) as connection:
        if holds and scrubbing.scrub_holding(connection, holds, machine):
            record(connection, [] if refs else [new_event("erase", **about | {"count": 0})])
    said = f'{about["user"]} erased content of machine "{machine}": {about["reason"]}'
    diagnostics.say("info", said, machine=machine, user=about["user"])


def _erase_lines(
    connection: Connection, machine: str, refs: Sequence[int], holds: Holds | None
) -> Announcement:
    announcement, changes = Announcement(), []
    for row in stored_lines(connection, lines.c.ref.in_(refs)):
        if (erased := _erased(row.body, holds)) != row.body:
            connection.execute(update(lines).where(lines.c.ref == row.ref).values(body=erased))
            link = chain.link_of(row.body)
            announcement.add(link, erased if link is None or chain.is_stub(erased) else None)
            changes.append(scrubbing.change_of(row.ref, row.event_id, row.body, erased))
    scrubbing.scrub_derived(connection, machine, changes, holds)
    return announcement


def _finish(database: Database) -> None:
    with database.reading() as connection:
        waiting = connection.scalars(select(unfinished_erasures.c.id)).all()
    if not waiting:
        return
    try:
        database.rewrite(scrubbing.TABLES)
    except Unavailable as error:
        raise AuditError(
            f"the content is erased, but old copies may remain in the database's files ({error}). "
            "Rewriting them takes as much free disk as the database has; run the same command again"
        ) from None
    with database.writing("erasures") as connection:
        for some in chunks(waiting):
            connection.execute(delete(unfinished_erasures).where(unfinished_erasures.c.id.in_(some)))
