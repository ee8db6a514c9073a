"""Storing one machine's batch: its lines, their chains and what they define, all or nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import orjson
from sqlalchemy import Connection

from mcp_audit.index.filters import now
from mcp_audit.log.chain import ChainLink
from mcp_audit.log.event import Event, decode
from mcp_audit.team.db import chains, fleet
from mcp_audit.team.db.arrival import Arrival, arrivals_of
from mcp_audit.team.db.continuity import Chain
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.own_findings import EDIT, FORK, NEW_LOG, NOTICES, REWIND, OwnFinding
from mcp_audit.team.db.signatures import SignatureCheck
from mcp_audit.team.db.store import TeamStore
from mcp_audit.team.db.tables import backlog, lines, machines, plain, upsert
from mcp_audit.wire import exact

# The ids are one parameter, whatever the batch's size. The join keeps the planner from scanning the table.
_HELD = {
    "sqlite": "SELECT event_id, body FROM json_each(?) CROSS JOIN lines ON event_id = value AND machine = ?",
    "postgresql": """
        SELECT event_id, body FROM json_array_elements_text(%s::json) AS value,
        LATERAL (SELECT event_id, body FROM lines WHERE event_id = value AND machine = %s LIMIT 1) AS held
    """,
}
_ANOTHER_LOG = (
    "The machine has begun another log. Either the old one was deleted, or a tap writes to a second one."
)
_COUNT = upsert(machines, ["last_at"], summed=["events", "unchained", "stubs"])


class BatchResult(NamedTuple):
    stored: int
    repeated: int
    breaks: list[OwnFinding]


def store(
    database: Database,
    machine: str,
    arrivals: list[Arrival],
    definitions: Sequence[fleet.SeenDefinition] = (),
    is_filtered: bool = False,
) -> BatchResult:
    """Store a batch, and return once it is committed. Of two events with one id, the first is kept."""
    log_ids = set() if is_filtered else {arrival.link.log_id for arrival in arrivals if arrival.link}
    keys = {log_id: chains.key_of(machine, log_id) for log_id in log_ids}
    with database.writing(f"machine {machine}") as connection:
        at, first_ref = now(), database.next_ref(connection)
        held = _held(connection, machine, arrivals)
        followed = chains.load(connection, machine, log_ids)
        new_logs = [log_id for log_id, chain in followed.items() if not chain.spans]
        signatures = SignatureCheck.load(connection, machine, at) if followed else None
        rows: list[tuple[int, str, str, int, int, int, bytes, str]] = []
        breaks = []
        size = unchained = stubs = 0
        for arrival in arrivals:
            line, link, event_id = arrival.line, arrival.link, arrival.label.event_id
            earlier, ref = held.get(event_id), first_ref + len(rows)
            key = n = 0
            if link and followed:
                key, n, chain = keys[link.log_id], link.n, followed[link.log_id]
                _follow(chain, link, arrival, earlier)
                if earlier is None and chain.ends_with(link) and (dated := _live_time(arrival)) is not None:
                    chain.follow_clock(n, min(dated, at))
                while chain.breaks:
                    rule, log_id, number, why = chain.breaks.pop(0)
                    breaks.append(OwnFinding(machine, rule, log_id, str(number), why, ref, event_id))
                if signatures and earlier is None and (found := signatures.follow(chain, link, arrival)):
                    breaks.append(found._replace(ref=ref, event_id=event_id))
            if earlier is None:
                held[event_id] = line
                rows.append((ref, machine, event_id, at, key, n, line, ""))
                size += len(line)
                unchained += not (key or arrival.is_sample)
                stubs += arrival.is_stub
        if rows:
            TeamStore(connection).insert(plain(lines), rows)
            TeamStore(connection).insert(plain(backlog), [(first_ref, machine, len(rows), size, at)])
            fleet.note(connection, machine, definitions, at)
        if new_logs and chains.has_any(connection, machine):
            unexplained = set(new_logs) - {one.log_id for one in breaks if one.rule not in NOTICES}
            breaks += [
                OwnFinding(machine, NEW_LOG, log_id, "", _ANOTHER_LOG) for log_id in sorted(unexplained)
            ]
        reported = chains.save(connection, machine, followed.values(), breaks, at)
        if signatures:
            signatures.save(connection)
        counts = {"events": len(rows), "unchained": unchained, "stubs": stubs}
        connection.execute(_COUNT, {"name": machine, "first_at": at, "last_at": at, **counts})
    return BatchResult(len(rows), len(arrivals) - len(rows), reported)


def store_for_admin(
    database: Database, connection: Connection, machine: str, event: Event, admin: str
) -> None:
    """Add a line of the server's own to a machine's lines, under its lock. It belongs to no chain."""
    ref, at, line = database.next_ref(connection), now(), exact.dumps(event)
    TeamStore(connection).insert(plain(lines), [(ref, machine, event["event_id"], at, 0, 0, line, admin)])
    TeamStore(connection).insert(plain(backlog), [(ref, machine, 1, len(line), at)])


def _held(connection: Connection, machine: str, arrivals: list[Arrival]) -> dict[str, bytes]:
    ids = orjson.dumps(list({arrival.label.event_id for arrival in arrivals})).decode()
    found = connection.exec_driver_sql(_HELD[connection.dialect.name], (ids, machine))
    return {row.event_id: row.body for row in found}


def _follow(chain: Chain, link: ChainLink, arrival: Arrival, earlier: bytes | None) -> None:
    kept = arrival
    if earlier is not None and earlier != arrival.line:
        kept = arrivals_of([earlier])[0]
        if kept.link is None or kept.link.hash != link.hash:
            why = (
                f"Line {link.n:,} was sent again with another hash, so the log was rewritten on the machine."
            )
            chain.note(FORK, 0, f"{why} We keep the first copy.")
            return
    if not (arrival.is_intact or arrival.is_stub):
        chain.note(
            EDIT, 0, f"Line {link.n:,} is not what its own hash says. It was edited after it was written."
        )
    chain.follow(link, earlier is not None, is_edited=not (kept.is_intact or kept.is_stub))
    if arrival.label.kind == "gap" and earlier is None and not chain.breaks:
        _heed_removal(chain, link, arrival.line)


def _live_time(arrival: Arrival) -> int | None:
    """The time of a request or a reply that was recorded as it passed. What is imported is honestly old."""
    label = arrival.label
    is_live = label.kind in ("request", "result", "error") and label.source != "import"
    return round(label.timestamp.timestamp() * 1e6) if is_live and label.timestamp else None


def _heed_removal(chain: Chain, link: ChainLink, line: bytes) -> None:
    """Report a deleted log. It starts again under a new id, and would otherwise look like just another log."""
    if (decode(line) or {}).get("reason") == "log_removed":
        chain.note(REWIND, link.n, "The machine reports that its log was deleted, moved away or cut short.")
