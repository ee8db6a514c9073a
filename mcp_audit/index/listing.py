"""Entries that match a filter, a page at a time."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, false, literal_column, select, tuple_

from mcp_audit.errors import AuditError
from mcp_audit.index.entry import FAILURES, pace_of, refs_of, severity_of
from mcp_audit.index.filters import Filter, format_moment
from mcp_audit.index.ingest import chunks
from mcp_audit.index.search import Search
from mcp_audit.index.tables import entries, series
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
    if not wanted.text:
        found = _places(view, where, limit + 1, after, oldest_first)
        more = len(found) > limit
        return Page(rows_at(view, [row.ref for row in found[:limit]]), found[limit - 1][:2] if more else None)

    search, step = Search(*wanted.text), 2 * limit
    refs: list[int] = []
    deadline = time.monotonic() + (patience if patience is not None else float("inf"))
    while candidates := _places(view, where, step, after, oldest_first):
        for row in _containing(view, candidates, search):
            if len(refs) == limit:
                return Page(rows_at(view, refs), after)
            refs.append(row.ref)
            after = row[:2]
        after, step = candidates[-1][:2], min(step * 2, 8000)
        if time.monotonic() > deadline:
            return Page(rows_at(view, refs), after)
    return Page(rows_at(view, refs), None)


def touched(view: View, wanted: Filter, after_ref: int, through_ref: int) -> list[Row]:
    """The matches that gained a line in the given span of the log, in the order of those lines."""
    span = [entries.c.last_ref > after_ref, entries.c.last_ref <= through_ref]
    query = _PLACES.where(*span, *conditions(view, wanted, indexed=False)).order_by(entries.c.last_ref)
    found: Sequence[Any] = view.connection.execute(query).all()
    if wanted.text:
        found = _containing(view, found, Search(*wanted.text))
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
    return [_as_row(found[ref]) for ref in refs if ref in found]


def conditions(view: View, wanted: Filter, indexed: bool = True) -> list[ColumnElement[bool]]:
    """The filter as SQL conditions, except for its text search.

    SQLite cannot tell which of several indexes is the narrowest, so the conditions are listed narrowest first
    and all but the first are written (`+ 0`, `|| ''`) so that no index fits them.
    """
    where: list[ColumnElement[bool]] = []

    def column(name: str, neutral: object = 0) -> Any:
        return entries.c[name] if indexed and not where else entries.c[name] + neutral

    def slow() -> None:
        if wanted.slower_than is not None:
            where.append(column("pace").in_(range(pace_of(wanted.slower_than), _MOST_PACE + 1)))

    if wanted.session:
        where.append(column("session", "").in_([_session_starting(view, one) for one in wanted.session]))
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
        # A session's listing includes the calls that its hooks reported, even if a tap saw them too.
        listed = column("listed") == _ONE
        where.append(listed | (entries.c.twin != 0) if wanted.session else listed)
    elif wanted.errors and not wanted.everything:
        where.append((entries.c.twin == 0) | (entries.c.listed + 0 == 1))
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


def starting_with(column: Any, prefix: str) -> ColumnElement[bool]:
    return and_(column >= prefix, column <= prefix + "\U0010ffff")


_PLACES: Select[Any] = select(entries.c.at, entries.c.ref, entries.c.more_refs, entries.c.last_ref)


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


def _containing(view: View, candidates: Sequence[Any], search: Search) -> list[Any]:
    refs = [refs_of(ref, more, last) for _, ref, more, last in candidates]
    lines = view.lines.read((ref for some in refs for ref in some), search.may_match)
    hits = {ref for ref, line in lines if search.matches(line)}
    return (
        [row for row, some in zip(candidates, refs, strict=True) if not hits.isdisjoint(some)] if hits else []
    )


def _session_starting(view: View, prefix: str) -> str:
    session = entries.c.session
    query = select(session).where(starting_with(session, prefix)).limit(1)
    first = view.connection.scalar(query.order_by(session))
    if first is None or first == prefix:
        return prefix
    if (last := view.connection.scalar(query.order_by(session.desc()))) != first:
        raise AuditError(
            f"{prefix!r} begins several sessions, such as {first} and {last}; give more of the id"
        )
    return str(first)


def _as_row(entry: Any) -> Row:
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
        "policy_flags": entry.flags.split(),
        "severity": severity_of(entry.severity),
        "error": entry.error,
        "preview": _unescaped(entry.preview),
    }


def _unescaped(preview: str) -> str:
    """The Go tool writes `<` as `\\u003c`."""
    arguments = decode(preview.encode()) if "\\u" in preview else None
    return exact.dumps(arguments).decode() if arguments else preview
