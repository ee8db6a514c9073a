"""Writing a batch of lines into the tables, and taking entries out again."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from copy import copy

from msgspec.structs import astuple

from mcp_audit.index import tables
from mcp_audit.index.entry import ERRORS, Entry, Series
from mcp_audit.index.envelope import Envelope
from mcp_audit.index.folding import note_findings
from mcp_audit.index.pairing import FLOW, Line, Pairing, missing_keys
from mcp_audit.index.relinking import load_series, relink
from mcp_audit.index.sql import Sql, Store, chunks, upsert
from mcp_audit.index.tables import HOUR, entries, hours
from mcp_audit.wire.jsonrpc import CANCELLED

_LOOK_BACK = 256  # how many entries of earlier batches are loaded besides those looked up by key
_COUNTS = ("calls", "errors", "denied", "flagged")

_ADD_TO_SERIES = upsert(tables.series, summed=(*_COUNTS, "entries"), raised=["last_at"])
_NOTE_ORIGIN = upsert(tables.origins, ["cwd"], where="false")
_ADD_TO_HOURS = upsert(hours, summed=_COUNTS)


def ingest(store: Store, machine: str, lines: list[Line]) -> None:
    """Add lines that are new, in the caller's transaction.

    Refs are unique and above zero. Batches of different machines may be written at the same time, since they
    share no row; those of one machine must take turns.
    """
    earlier = _waiting(store, machine, lines)
    for ids in chunks([line.request_event_id for _, _, line in lines if line.kind == FLOW]):
        calls = _load(store, "event_id IN ?", ids)
        earlier |= {call.ref: call for call in calls if call.machine == machine}
    pairing = Pairing(machine, earlier.values(), _series(store, earlier.values()))
    before = {ref: copy(entry) for ref, entry in earlier.items()}
    pairing.add(lines)

    relink(store, pairing, earlier, before)

    changed = [entry for ref, entry in earlier.items() if entry != before[ref]]
    if changed:
        store.run("DELETE FROM entries WHERE ref IN ?", [entry.ref for entry in changed])
    written = changed + pairing.entries
    if written:
        store.insert(entries, list(map(astuple, written)))
    if pairing.origins:
        store.execute_each(
            _NOTE_ORIGIN, [{"id": key} | one._asdict() for key, one in pairing.origins.items()]
        )
    _count(store, pairing.series, written, [before[entry.ref] for entry in changed])
    note_findings(store, machine, lines)


def forget(store: Store, which: Sql) -> None:
    """Delete entries whose lines are gone, and take them out of the counts."""
    origins: set[int] = set()
    while gone := _load(store, "? LIMIT 5000", which):
        origins.update(entry.origin for entry in gone)
        _count(store, _series(store, gone), [], gone)
        store.run("DELETE FROM entries WHERE ref IN ?", [entry.ref for entry in gone])
    is_used = "EXISTS (SELECT ref FROM entries WHERE origin = origins.id)"
    store.run(f"DELETE FROM origins WHERE id IN ? AND NOT {is_used}", origins)
    store.run("DELETE FROM series WHERE entries = 0")
    store.run("DELETE FROM hours WHERE calls = 0 AND flagged = 0")


def _load(store: Store, condition: str, *parts: object) -> list[Entry]:
    return [
        Entry(*row) for row in store.rows(f"SELECT {entries.names} FROM entries WHERE {condition}", *parts)
    ]


def _waiting(store: Store, machine: str, lines: list[Line]) -> dict[int, Entry]:
    found = _load(store, "waits <> '' AND machine = ? ORDER BY at DESC LIMIT ?", machine, _LOOK_BACK)
    if len(found) == _LOOK_BACK:
        for some in chunks(list(missing_keys(lines))):
            found += _load(store, "waits <> '' AND waits IN ?", some)
        for some in chunks(list({line.session_id for _, _, line in lines if _needs_whole_session(line)})):
            found += _load(store, "waits <> '' AND session IN ?", some)
    return {entry.ref: entry for entry in found if entry.machine == machine}


def _needs_whole_session(line: Envelope) -> bool:
    """Whether a line may end requests that it does not name by their event ids."""
    if line.kind == "end":
        return line.unanswered_count > len(line.unanswered)
    return line.method == CANCELLED and not line.request_event_id and bool(line.kind)


def _series(store: Store, of: Iterable[Entry]) -> dict[int, Series]:
    ids = {entry.series for entry in of}
    return load_series(store, "id IN ?", ids) if ids else {}


def _count(store: Store, series: dict[int, Series], added: list[Entry], removed: list[Entry]) -> None:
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
        store.execute_each(_ADD_TO_SERIES, [dict(zip(names, row, strict=True)) for row in rows])
    hourly = [dict(zip(hours.columns, (*key, *totals), strict=True)) for key, totals in by_hour.items()]
    if hourly:
        store.execute_each(_ADD_TO_HOURS, hourly)
