"""Writing a batch of lines into the tables, and taking entries out again."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from copy import copy
from typing import Any

from msgspec.structs import astuple
from sqlalchemy import ColumnElement, Connection, Executable, Table, bindparam, delete, select, text

from mcp_audit.index import tables
from mcp_audit.index.entry import ERRORS, Entry, Series
from mcp_audit.index.envelope import Envelope
from mcp_audit.index.finding_rows import note_findings
from mcp_audit.index.pairing import FLOW, Line, Pairing, missing_keys
from mcp_audit.index.relinking import relink
from mcp_audit.index.tables import HOUR, entries, hours
from mcp_audit.index.upsert import chunks, upsert
from mcp_audit.wire.jsonrpc import CANCELLED

InsertRows = Callable[[Connection, Table, list[tuple[Any, ...]]], None]

_LOOK_BACK = 256  # how many entries of earlier batches are loaded besides those looked up by key
_COUNTS = ("calls", "errors", "denied", "flagged")

# Built once: a team's batches are small, and building a statement costs more than running it.
_WAITING = select(entries).where(text("waits <> ''"))
_ON_MACHINE = entries.c.machine == bindparam("machine")
_LATEST_WAITING = _WAITING.where(_ON_MACHINE).order_by(entries.c.at.desc()).limit(_LOOK_BACK)
_NAMES = tables.series.c
_SERIES_BY_ID = select(_NAMES.id, *(_NAMES[name] for name in Series._fields)).where(
    _NAMES.id.in_(bindparam("ids", expanding=True))
)
_ADD_TO_SERIES = upsert(tables.series, summed=(*_COUNTS, "entries"), raised=["last_at"])
_NOTE_ORIGIN = upsert(tables.origins, ["cwd"], where="false")
_ADD_TO_HOURS = upsert(hours, summed=_COUNTS)


def insert_rows(connection: Connection, table: Table, rows: list[tuple[Any, ...]]) -> None:
    """Tuples go straight to the driver; a dict for each row would double the cost of indexing."""
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    names, marks = ", ".join(table.c.keys()), ", ".join([mark] * len(table.c))
    connection.exec_driver_sql(f"INSERT INTO {table.name} ({names}) VALUES ({marks})", rows)


def ingest(connection: Connection, machine: str, lines: list[Line], insert: InsertRows = insert_rows) -> None:
    """Add lines that are new, in the caller's transaction.

    Refs are unique and above zero. Batches of different machines may be written at the same time, since they
    share no row; those of one machine must take turns.
    """
    earlier = _waiting(connection, machine, lines)
    for ids in chunks([line.request_event_id for _, _, line in lines if line.kind == FLOW]):
        calls = _load(connection, select(entries).where(entries.c.event_id.in_(ids)))
        earlier |= {call.ref: call for call in calls if call.machine == machine}
    pairing = Pairing(machine, earlier.values(), _series(connection, earlier.values()))
    before = {ref: copy(entry) for ref, entry in earlier.items()}
    pairing.add(lines)

    relink(connection, pairing, earlier, before)

    changed = [entry for ref, entry in earlier.items() if entry != before[ref]]
    for refs in chunks([entry.ref for entry in changed]):
        connection.execute(delete(entries).where(entries.c.ref.in_(refs)))
    written = changed + pairing.entries
    if written:
        insert(connection, entries, list(map(astuple, written)))
    if pairing.origins:
        connection.execute(
            _NOTE_ORIGIN, [{"id": key} | one._asdict() for key, one in pairing.origins.items()]
        )
    _count(connection, pairing.series, written, [before[entry.ref] for entry in changed])
    note_findings(connection, machine, lines)


def forget(connection: Connection, which: ColumnElement[bool]) -> None:
    """Delete entries whose lines are gone, and take them out of the counts."""
    origins: set[int] = set()
    while gone := _load(connection, select(entries).where(which).limit(5000)):
        origins.update(entry.origin for entry in gone)
        _count(connection, _series(connection, gone), [], gone)
        for refs in chunks([entry.ref for entry in gone]):
            connection.execute(delete(entries).where(entries.c.ref.in_(refs)))
    is_used = select(entries.c.ref).where(entries.c.origin == tables.origins.c.id).exists()
    for ids in chunks(list(origins)):
        connection.execute(delete(tables.origins).where(tables.origins.c.id.in_(ids), ~is_used))
    connection.execute(delete(tables.series).where(tables.series.c.entries == 0))
    connection.execute(delete(hours).where(hours.c.calls == 0, hours.c.flagged == 0))


def _load(connection: Connection, query: Executable, **values: Any) -> list[Entry]:
    return [Entry(*row) for row in connection.execute(query, values)]


def _waiting(connection: Connection, machine: str, lines: list[Line]) -> dict[int, Entry]:
    found = _load(connection, _LATEST_WAITING, machine=machine)
    if len(found) == _LOOK_BACK:
        for some in chunks(list(missing_keys(lines))):
            found += _load(connection, _WAITING.where(entries.c.waits.in_(some)))
        for some in chunks(list({line.session_id for _, _, line in lines if _needs_whole_session(line)})):
            found += _load(connection, _WAITING.where(entries.c.session.in_(some)))
    return {entry.ref: entry for entry in found if entry.machine == machine}


def _needs_whole_session(line: Envelope) -> bool:
    """Whether a line may end requests that it does not name by their event ids."""
    if line.kind == "end":
        return line.unanswered_count > len(line.unanswered)
    return line.method == CANCELLED and not line.request_event_id and bool(line.kind)


def _series(connection: Connection, of: Iterable[Entry]) -> dict[int, Series]:
    return {
        row[0]: Series(*row[1:])
        for ids in chunks(list({entry.series for entry in of}))
        for row in connection.execute(_SERIES_BY_ID, {"ids": ids})
    }


def _count(
    connection: Connection, series: dict[int, Series], added: list[Entry], removed: list[Entry]
) -> None:
    def classes(some: list[Entry]) -> Counter[tuple[int, int, int, str, int]]:
        return Counter([(e.series, e.at // HOUR, e.counted, e.outcome, e.flagged) for e in some])

    change = classes(added)
    change.subtract(classes(removed))
    by_series: dict[int, list[int]] = defaultdict(lambda: [0] * 5)
    by_hour: dict[tuple[int, str, str], list[int]] = defaultdict(lambda: [0] * 4)
    for (key, hour, counted, outcome, flagged), number in change.items():
        by_series[key][4] += number
        if counted or flagged:
            for totals in by_series[key], by_hour[hour, series[key].machine, series[key].server]:
                totals[0] += number * counted
                totals[1] += number * counted * (outcome in ERRORS)
                totals[2] += number * counted * (outcome == "denied")
                totals[3] += number * flagged
    latest: dict[int, int] = {}
    for entry in added:
        if entry.at > latest.get(entry.series, 0):
            latest[entry.series] = entry.at

    names = ("id", *Series._fields, *_COUNTS, "entries", "last_at")
    rows = [(key, *series[key], *totals, latest.get(key, 0)) for key, totals in by_series.items()]
    if rows:
        connection.execute(_ADD_TO_SERIES, [dict(zip(names, row, strict=True)) for row in rows])
    hourly = [dict(zip(hours.c.keys(), (*key, *totals), strict=True)) for key, totals in by_hour.items()]
    if hourly:
        connection.execute(_ADD_TO_HOURS, hourly)
