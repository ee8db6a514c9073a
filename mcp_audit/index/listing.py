"""Entries that match a filter, a page at a time."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, false, func, literal_column, select, text, tuple_

from mcp_audit.index import membership
from mcp_audit.index.entry import FAILURES, pace_of, refs_of, severity_of
from mcp_audit.index.filters import Filter, Members, format_moment
from mcp_audit.index.search import Search
from mcp_audit.index.tables import entries, series
from mcp_audit.index.upsert import chunks
from mcp_audit.index.view import View
from mcp_audit.log.event import decode
from mcp_audit.wire import exact

Row = dict[str, Any]
Place = tuple[int, int]  # at, ref

_NAMES = [series.c[name] for name in ("source", "client", "server", "method", "tool", "kind")]
_MOST_PACE = pace_of(1e12)
_MOST_LISTED_SERIES = 500
_RARELY_SLOWER = 1000.0
# SQLite uses a partial index only if the query has the same literal.
_ONE: ColumnElement[int] = literal_column("1")


class Page(NamedTuple):
    rows: list[Row]
    next: Place | None  # where the next page begins, if there may be one


def page(
    view: View,
    wanted: Filter,
    limit: int,
    after: Place | None = None,
    *,
    oldest_first: bool = False,
    patience: float | None = None,
) -> Page:
    """The newest matches. A text search reads the lines, and may stop short after `patience` seconds."""
    where = conditions(view, wanted)
    if not wanted.reads_lines:
        found = _places(view, where, limit + 1, after, oldest_first)
        more = len(found) > limit
        return Page(rows_at(view, [row.ref for row in found[:limit]]), found[limit - 1][:2] if more else None)

    step = 2 * limit
    refs: list[int] = []
    deadline = time.monotonic() + (patience if patience is not None else float("inf"))
    while candidates := _places(view, where, step, after, oldest_first):
        for row in _containing(view, candidates, wanted):
            if len(refs) == limit:
                return Page(rows_at(view, refs), after)
            refs.append(row.ref)
            after = row[:2]
        after, step = candidates[-1][:2], min(step * 2, 8000)
        if time.monotonic() > deadline:
            return Page(rows_at(view, refs), after)
    return Page(rows_at(view, refs), None)


def count_matches(view: View, wanted: Filter, most: int) -> tuple[int, int]:
    """How many calls and how many other entries match, up to `most` in all. A text search is not applied."""
    some = select(entries.c.counted).where(*conditions(view, wanted)).limit(most).subquery()
    calls, total = view.connection.execute(select(func.sum(some.c.counted), func.count())).one()
    return int(calls or 0), total - int(calls or 0)


def touched(view: View, wanted: Filter, after_ref: int, through_ref: int) -> list[Row]:
    """The matches that gained a line in the given span of the log, in the order of those lines."""
    span = [entries.c.last_ref > after_ref, entries.c.last_ref <= through_ref]
    query = _PLACES.where(*span, *conditions(view, wanted, indexed=False)).order_by(entries.c.last_ref)
    found: Sequence[Any] = view.connection.execute(query).all()
    if wanted.reads_lines:
        found = _containing(view, found, wanted)
    return rows_at(view, [row.ref for row in found])


def newest_ref(view: View) -> int:
    return (
        view.connection.scalar(select(entries.c.last_ref).order_by(entries.c.last_ref.desc()).limit(1)) or 0
    )


def rows_at(view: View, refs: list[int]) -> list[Row]:
    query = select(entries, *_NAMES).join(series, series.c.id == entries.c.series)
    found = {
        row.ref: row
        for some in chunks(refs)
        for row in view.connection.execute(query.where(entries.c.ref.in_(some)))
    }
    copies: dict[int, list[Any]] = {ref: [] for ref in found}
    for copy in copies_of(view, [ref for ref, row in found.items() if row.flagged or row.owner]):
        copies[copy.twin].append(copy)
    return [_as_row(found[ref], copies[ref]) for ref in refs if ref in found]


def copies_of(view: View, refs: list[int]) -> list[Any]:
    """The entries in which other sources reported these calls."""
    query = select(entries).where(text("twin <> 0")).order_by(entries.c.at)
    return [
        row for some in chunks(refs) for row in view.connection.execute(query.where(entries.c.twin.in_(some)))
    ]


def entry_at(view: View, ref: int) -> Any:
    return view.connection.execute(select(entries).where(entries.c.ref == ref)).first()


def all_matches(view: View, wanted: Filter) -> Iterator[Sequence[Any]]:
    """The `at`, `ref` and `origin` of every match, newest first, some at a time."""
    where, after, step = conditions(view, wanted), None, 500
    while found := _places(view, where, step, after, oldest_first=False):
        yield _containing(view, found, wanted) if wanted.reads_lines else found
        after, step = found[-1][:2], min(step * 2, 8000)


def with_members(view: View, wanted: Filter) -> Filter:
    """The filter with its sessions looked up, which saves doing so for each page."""
    if wanted.members is not None or not wanted.session:
        return wanted
    found = [membership.selected_by(view, prefix, wanted.machine).members for prefix in wanted.session]
    origins = tuple(origin for some in found for origin in some.origins)
    return wanted._replace(members=Members(origins, tuple(ref for some in found for ref in some.refs)))


def conditions(view: View, wanted: Filter, indexed: bool = True) -> list[ColumnElement[bool]]:
    """The filter as SQL conditions, except for its text search.

    SQLite cannot tell which of several indexes is the narrowest, so the conditions are listed narrowest first
    and all but the first are written (`+ 0`) so that no index fits them.
    """
    where: list[ColumnElement[bool]] = []

    def column(name: str) -> Any:
        return entries.c[name] if indexed and not where else entries.c[name] + 0

    def slow() -> None:
        if wanted.slower_than is not None:
            where.append(column("pace").in_(range(pace_of(wanted.slower_than), _MOST_PACE + 1)))

    members = with_members(view, wanted).members
    if members is not None:
        where.append(membership.condition(members, indexed))
    if wanted.flagged or wanted.outcome == ("denied",):
        where.append(column("flagged") == _ONE)
    if wanted.errors or (wanted.outcome and FAILURES.issuperset(wanted.outcome)):
        where.append(column("failed") == _ONE)
    if rarely := (wanted.slower_than or 0) >= _RARELY_SLOWER:
        slow()
    if named := series_conditions(wanted):
        query = select(series.c.id).where(*named)
        ids = view.connection.scalars(query.limit(_MOST_LISTED_SERIES)).all()
        where.append(
            column("series").in_(ids if len(ids) < _MOST_LISTED_SERIES else query) if ids else false()
        )
    if not rarely:
        slow()
    if wanted.calls_only:
        # In an old log a hook and a tap are two sessions, and each lists the calls that it saw.
        listed, apart = column("listed") == _ONE, (entries.c.twin + 0 != 0) & (entries.c.owner + 0 == 0)
        where.append(listed if members is None else listed | apart)
    elif not wanted.everything:
        where.append(entries.c.twin + 0 == 0)
    if wanted.counted:
        where.append(entries.c.counted == 1)
    if wanted.slower_than is not None:
        where.append(entries.c.duration_ms > wanted.slower_than)
    if wanted.through_ref is not None:
        where.append(entries.c.last_ref + 0 <= wanted.through_ref)
    if wanted.outcome:
        where.append(entries.c.outcome.in_(wanted.outcome))
    at = entries.c.at if indexed else entries.c.at + 0
    if wanted.since is not None:
        where.append(at >= wanted.since)
    if wanted.until is not None:
        where.append(at < wanted.until)
    return where


def series_conditions(wanted: Filter) -> list[ColumnElement[bool]]:
    names = ("machine", "server", "tool", "client", "method")
    return [series.c[name].in_(getattr(wanted, name)) for name in names if getattr(wanted, name)]


_PLACES: Select[Any] = select(
    entries.c.at, entries.c.ref, entries.c.more_refs, entries.c.last_ref, entries.c.origin
)


def _places(
    view: View, where: list[ColumnElement[bool]], limit: int, after: Place | None, oldest_first: bool
) -> Sequence[Any]:
    at, ref = entries.c.at, entries.c.ref
    query = _PLACES.where(*where).limit(limit)
    if oldest_first:
        query = query.order_by(at, ref)
        query = query.where(at >= after[0], tuple_(at, ref) > after) if after else query
    else:
        query = query.order_by(at.desc(), ref.desc())
        query = query.where(at <= after[0], tuple_(at, ref) < after) if after else query
    return view.connection.execute(query).all()


def _containing(view: View, candidates: Sequence[Any], wanted: Filter) -> Sequence[Any]:
    """The candidates that have the filter's text in one of their lines, and its secret in one."""
    for search in (Search(*wanted.text) if wanted.text else None, wanted.secret):
        if search is None:
            continue
        refs = [refs_of(row.ref, row.more_refs, row.last_ref) for row in candidates]
        lines = view.lines.read((ref for some in refs for ref in some), search.may_match)
        hits = {ref for ref, line in lines if search.matches(line)}
        candidates = [row for row, some in zip(candidates, refs, strict=True) if not hits.isdisjoint(some)]
    return candidates


def _as_row(entry: Any, copies: list[Any]) -> Row:
    seen = [entry, *copies]
    return {
        "event_id": entry.event_id,
        "refs": refs_of(entry.ref, entry.more_refs, entry.last_ref),
        "timestamp": format_moment(entry.at),
        "machine": entry.machine,
        "source": entry.source,
        "session_id": entry.session,
        "client_id": entry.client,
        "server_name": entry.server,
        "kind": entry.kind.removeprefix("hooked_"),
        "method": entry.method,
        "tool_name": entry.tool,
        "outcome": entry.outcome,
        "duration_ms": entry.duration_ms if entry.duration_ms >= 0 else None,
        "bytes": entry.request_bytes + entry.reply_bytes,
        "flagged": bool(entry.flagged),
        "policy_flags": list(dict.fromkeys(flag for one in seen for flag in one.flags.split())),
        "severity": severity_of(max(one.severity for one in seen)),
        "error": entry.error,
        "preview": _unescaped(entry.preview),
    }


def _unescaped(preview: str) -> str:
    """The Go tool writes `<` as `\\u003c`."""
    arguments = decode(preview.encode()) if "\\u" in preview else None
    return exact.dumps(arguments).decode() if arguments else preview
