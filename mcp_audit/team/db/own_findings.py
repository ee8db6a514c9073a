"""The findings that the server makes itself, about a machine's log or its silence.

They are rows of the index's `findings` with no `place`, so that no line from a machine can close one. A closed one
is kept for good, with who closed it, when and why.
"""

from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple, TypedDict

import msgspec
from sqlalchemy import ColumnElement, Connection, Row, and_, func, insert, select, update

from mcp_audit import diagnostics
from mcp_audit.index.entry import id_of, rank_of
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import format_moment, now
from mcp_audit.index.finding_rows import FindingState, read_state
from mcp_audit.index.sql import chunks
from mcp_audit.log.findings import digest
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.tables import findings

GAP, FORK, REWIND, EDIT = "chain_gap", "chain_fork", "chain_rewind", "chain_edit"
FAILED_CHECK = "verify_failed"
BAD_SIGNATURE, OTHER_KEY, UNSIGNED = "bad_signature", "other_key", "signing_stopped"
SILENT, LEFT, NEW_LOG, BACKDATED = "machine_silent", "machine_left", "new_log", "clock_set_back"
# These need an admin's look, but do not break the chain.
NOTICES = (SILENT, LEFT, NEW_LOG, BACKDATED)

SEVERITIES = {
    GAP: "high",
    FORK: "critical",
    REWIND: "critical",
    EDIT: "critical",
    FAILED_CHECK: "critical",
    BAD_SIGNATURE: "critical",
    OTHER_KEY: "critical",
    UNSIGNED: "high",
    SILENT: "medium",
    LEFT: "high",
    NEW_LOG: "medium",
    BACKDATED: "medium",
}

_MOST_SHOWN = 50  # of one machine
_LONGEST_TEXT = 2000

IS_OWN = and_(findings.c.place == "", findings.c.rule.in_(SEVERITIES))
IS_OPEN = and_(IS_OWN, findings.c.accepted_at == 0)


class OwnFinding(NamedTuple):
    """Findings with the same first four fields are the same finding."""

    machine: str
    rule: str
    log_id: str
    instance: str  # such as the number of a line, or the id of a key
    why: str = ""
    ref: int = 0  # of the line that shows it, if one does
    event_id: str = ""

    @property
    def key(self) -> int:
        # The findings in events have ids made of two names, so no event can overwrite one of these.
        return id_of("chain", *self[:4])


class ListedFinding(TypedDict):
    id: str
    rule: str
    is_break: bool  # of the chain; false for one of `NOTICES`
    why: str
    log: str
    event_id: str
    at: str
    closed_at: str | None
    closed_by: str  # the admin who acknowledged it; empty if it closed by itself
    reason: str


def add(connection: Connection, found: OwnFinding, at: int, can_recur: bool = False) -> bool:
    """Store a finding under its machine's lock, and return whether it is news. An open one keeps its first evidence.

    With `can_recur`, a finding that was closed is raised anew, unless the very same line shows it.
    """
    is_same = findings.c.id == found.key
    if known := connection.execute(select(findings).where(is_same)).first():
        is_same_line = found.event_id and (known.event_id, known.why) == (found.event_id, found.why)
        if is_same_line or not (can_recur and known.accepted_at):
            return False
        # The closed one is kept under another key.
        connection.execute(update(findings).where(is_same).values(id=id_of(str(found.key), str(known.at))))
    row = {
        "id": found.key,
        "machine": found.machine,
        "server": "",
        "tool": "",
        "rule": found.rule,
        "excerpt": f"log {found.log_id}" if found.log_id else "",
        "why": storable(found.why, _LONGEST_TEXT),
        "event_id": found.event_id,
        "severity": rank_of(SEVERITIES[found.rule]),
        "in_call": 1,
        "ref": found.ref,
        "at": at,
        "accepted_at": 0,
        "public_id": digest(str(found.key), str(at)),
        "place": "",
        "times": 1,
        "first_at": at,
        "state": "",
        "received_at": at,
    }
    connection.execute(insert(findings), row)
    return True


def report(database: Database, found: OwnFinding, can_recur: bool = False) -> None:
    """`add` in a transaction of its own, and then `alert` if it is news."""
    with database.writing(f"machine {found.machine}") as connection:
        is_news = add(connection, found, now(), can_recur)
    if is_news:
        alert(found)


def alert(found: OwnFinding) -> None:
    """Say on stderr that a finding was made. Call it once that is committed."""
    log = f", log {found.log_id}" if found.log_id else ""
    alarm = f'{found.rule} on machine "{found.machine}"{log}: {found.why}'
    diagnostics.say("alert", alarm, machine=found.machine, rule=found.rule)


def close(connection: Connection, which: ColumnElement[bool], by: str, reason: str) -> list[int]:
    """Close the open findings among `which`, and return their keys."""
    at = now()
    review = FindingState(
        closed_as="resolved",
        reviewed_by=by,
        reason=storable(reason, _LONGEST_TEXT),
        reviewed_at=format_moment(at),
    )
    keys = list(connection.scalars(select(findings.c.id).where(IS_OPEN, which)))
    closing = update(findings).values(accepted_at=at, state=msgspec.json.encode(review).decode())
    for some in chunks(keys):
        connection.execute(closing.where(findings.c.id.in_(some)))
    return keys


def resolve(connection: Connection, keys: Collection[int], reason: str) -> None:
    """Close findings whose cause is gone."""
    for some in chunks(list(keys)):
        close(connection, findings.c.id.in_(some), "", reason)


def keys_of(connection: Connection, *rules: str, only_open: bool = False) -> set[int]:
    of_rules = select(findings.c.id).where(IS_OPEN if only_open else IS_OWN, findings.c.rule.in_(rules))
    return set(connection.scalars(of_rules))


def count_open(connection: Connection) -> dict[str, int]:
    by_rule = select(findings.c.rule, func.count()).where(IS_OPEN).group_by(findings.c.rule)
    return dict.fromkeys(SEVERITIES, 0) | dict(connection.execute(by_rule).all())


def open_by_machine(connection: Connection) -> dict[str, list[ListedFinding]]:
    """The earliest first."""
    return _by_machine(connection, select(findings).where(IS_OPEN).order_by(findings.c.at, findings.c.ref))


def closed_by_machine(connection: Connection) -> dict[str, list[ListedFinding]]:
    """The one that was closed last comes first."""
    closed = select(findings).where(IS_OWN, findings.c.accepted_at > 0)
    return _by_machine(connection, closed.order_by(findings.c.accepted_at.desc(), findings.c.at))


def _by_machine(connection: Connection, query: Any) -> dict[str, list[ListedFinding]]:
    listed: dict[str, list[ListedFinding]] = defaultdict(list)
    for row in connection.execute(query):
        if len(listed[row.machine]) < _MOST_SHOWN:
            listed[row.machine].append(_listed(row))
    return listed


def _listed(row: Row[Any]) -> ListedFinding:
    review = read_state(row.state)
    return {
        "id": row.public_id,
        "rule": row.rule,
        "is_break": row.rule not in NOTICES,
        "why": row.why,
        "log": row.excerpt,
        "event_id": row.event_id,
        "at": format_moment(row.at),
        "closed_at": format_moment(row.accepted_at) if row.accepted_at else None,
        "closed_by": review.reviewed_by,
        "reason": review.reason,
    }
