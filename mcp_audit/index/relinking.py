"""After a batch, loading the calls that its own may be copies of, and linking them all afresh."""

from collections.abc import Iterable, Iterator
from copy import copy

from mcp_audit.index.copies import LONGEST_WAIT, TAP, link_copies, may_be_same_tool, stage_of
from mcp_audit.index.entry import Entry, Origin, Series
from mcp_audit.index.pairing import Pairing
from mcp_audit.index.sql import Store, chunks
from mcp_audit.index.tables import entries, origins

# A new copy can take the place of an older one, which may then be linked to another call, one wait further off.
_REACH = 2 * LONGEST_WAIT

_TOOLS = "machine = ? AND method = 'tools/call'"
_ANY_ABOVE_TAPS = f"SELECT id FROM series WHERE {_TOOLS} AND source IN ('hook', 'sdk', 'import', 'model')"


def relink(store: Store, pairing: Pairing, earlier: dict[int, Entry], before: dict[int, Entry]) -> None:
    """Stored entries that this loads are added to `earlier`, and as they were to `before`."""
    if not (any(map(stage_of, pairing.series.values())) or store.first(_ANY_ABOVE_TAPS, pairing.machine)):
        return
    series = pairing.series
    series |= load_series(store, _TOOLS, pairing.machine)
    changed = [*pairing.entries, *(entry for ref, entry in earlier.items() if entry != before[ref])]
    related = _related_series(series, {entry.series for entry in changed})
    touched = [entry for entry in changed if entry.series in related or entry.call_id]
    if not touched:
        return
    found = {entry.ref: entry for entry in touched}

    def load(condition: str, *parts: object) -> None:
        for row in store.rows(f"SELECT {entries.names} FROM entries WHERE {condition}", *parts):
            if row.machine == pairing.machine:
                if row.ref not in earlier:
                    earlier[row.ref] = Entry(*row)
                    before[row.ref] = copy(earlier[row.ref])
                found[row.ref] = earlier[row.ref]

    for since, until in _windows(entry.at for entry in touched) if related else ():
        # `+ 0` makes SQLite go by time, since the index on series is absent during a long build.
        load("at BETWEEN ? AND ? AND series + 0 IN ?", since, until, related)
    for ids in chunks(list({entry.call_id for entry in touched} - {""})):
        load("call_id <> '' AND call_id IN ?", ids)
    # Every call is loaded with all its copies, so that no link is cut at a window's edge.
    load("ref IN ?", {entry.twin for entry in found.values()} - {0} - found.keys())
    load("twin <> 0 AND twin IN ?", [ref for ref in found if ref in earlier])
    calls = [entry for entry in found.values() if entry.series in series]
    known = pairing.origins | load_origins(store, {entry.origin for entry in calls})
    link_copies(calls, series, known)


def load_origins(store: Store, ids: Iterable[int]) -> dict[int, Origin]:
    rows = store.rows(f"SELECT {origins.names} FROM origins WHERE id IN ?", list(ids))
    return {row[0]: Origin(*row[1:]) for row in rows}


def load_series(store: Store, condition: str, *parts: object) -> dict[int, Series]:
    rows = store.rows(f"SELECT id, {', '.join(Series._fields)} FROM series WHERE {condition}", *parts)
    return {row[0]: Series(*row[1:]) for row in rows}


def _related_series(series: dict[int, Series], touched: set[int]) -> set[int]:
    """The series of the touched tools that more than one stage has seen, and those of the same tools elsewhere."""
    staged = [(key, stage) for key, names in series.items() if (stage := stage_of(names)) is not None]
    above_taps = [(key, stage) for key, stage in staged if stage != TAP]

    def partners(key: int, stage: int) -> Iterator[int]:
        for other, other_stage in above_taps if stage == TAP else staged:
            near, far = (key, other) if stage < other_stage else (other, key)
            if stage != other_stage and may_be_same_tool(series[near], series[far]):
                yield other

    stages, related = dict(staged), set()
    unvisited = touched & stages.keys()
    while unvisited:
        key = unvisited.pop()
        if others := set(partners(key, stages[key])):
            related.add(key)
            unvisited |= others - related
    return related


def _windows(times: Iterable[int]) -> Iterator[tuple[int, int]]:
    """The spans of time within reach of the given moments, of which there is at least one."""
    first, *rest = sorted(times)
    last = first
    for at in rest:
        if at - last > 2 * _REACH:
            yield first - _REACH, last + _REACH
            first = at
        last = at
    yield first - _REACH, last + _REACH
