"""Entries that match a filter, a page at a time."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mcp_audit.index import membership, usage
from mcp_audit.index.dismissals import Reviews
from mcp_audit.index.entry import CALL, FAILURES, pace_of, refs_of, severity_of
from mcp_audit.index.filters import Filter, Members, format_moment
from mcp_audit.index.search import Search
from mcp_audit.index.sql import Sql, all_of, chunks
from mcp_audit.index.summary import LONGEST_SUMMARY, summary_of
from mcp_audit.index.tables import entries
from mcp_audit.index.view import View
from mcp_audit.log.event import decode
from mcp_audit.log.sources import is_model_request
from mcp_audit.text import text_of
from mcp_audit.wire import exact

Row = dict[str, Any]
Place = tuple[int, int]  # at, ref

_PLACES = "SELECT at, ref, more_refs, last_ref, origin FROM entries"
_WITH_NAMES = f"""
    SELECT {", ".join(f"entries.{name}" for name in entries.columns)}, source, client, server, method, tool, kind
    FROM entries JOIN series ON series.id = entries.series
"""
_KINDS_WITH_TEXT = ("prompt", "answer")
_MOST_PACE = pace_of(1e12)
_MOST_LISTED_SERIES = 500
_RARELY_SLOWER = 1000.0
_LONGEST_STEP = 8000
# Text in fewer than one of this many entries is rare enough for the vocabulary to help.
_RARE = 600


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
    if not wanted.reads_lines:
        found = _places(view, conditions(view, wanted), limit + 1, after, oldest_first)
        more = len(found) > limit
        return Page(rows_at(view, [row.ref for row in found[:limit]]), found[limit - 1][:2] if more else None)

    refs: list[int] = []
    deadline = time.monotonic() + (patience if patience is not None else math.inf)
    for matches, reached in _search(view, wanted, 2 * limit, after, oldest_first, deadline):
        for row in matches:
            if len(refs) == limit:
                return Page(rows_at(view, refs), after)
            refs.append(row.ref)
            after = row[:2]
        after = reached
        if time.monotonic() > deadline:
            return Page(rows_at(view, refs), after)
    return Page(rows_at(view, refs), None)


def count_matches(view: View, wanted: Filter, most: int) -> tuple[int, int]:
    """How many calls and how many other entries match, up to `most` in all. A text search is not applied."""
    some = Sql("SELECT counted FROM entries WHERE ? LIMIT ?", conditions(view, wanted), most)
    calls, total = view.store.first("SELECT sum(counted), count(*) FROM (?) AS matches", some)
    return int(calls or 0), total - int(calls or 0)


def touched(view: View, wanted: Filter, after_ref: int, through_ref: int) -> list[Row]:
    """The matches that gained a line in the given span of the log, in the order of those lines."""
    query = f"{_PLACES} WHERE last_ref > ? AND last_ref <= ? AND ? ORDER BY last_ref"
    found: Sequence[Any] = view.store.rows(
        query, after_ref, through_ref, conditions(view, wanted, indexed=False)
    )
    if wanted.reads_lines:
        found = _containing(view, found, wanted)
    return rows_at(view, [row.ref for row in found])


def newest_ref(view: View) -> int:
    return view.store.number("SELECT max(last_ref) FROM entries")


def rows_at(view: View, refs: list[int]) -> list[Row]:
    found = {row.ref: row for row in view.store.rows(f"{_WITH_NAMES} WHERE ref IN ?", refs)}
    copies: dict[int, list[Any]] = {ref: [] for ref in found}
    for copy in copies_of(view, [ref for ref, row in found.items() if row.flagged or row.owner]):
        copies[copy.twin].append(copy)
    summaries = _summaries(view, found)
    flagged = [ref for ref, row in found.items() if row.flagged]
    dismissed = Reviews(view).dismissed_entries(Sql("ref IN ?", flagged)) if flagged else set()
    return [
        _as_row(found[ref], copies[ref], summaries.get(ref, ""), ref in dismissed)
        for ref in refs
        if ref in found
    ]


def _summaries(view: View, found: dict[int, Any]) -> dict[int, str]:
    """A line is read only where the index lacks what it says: long arguments, and the words of a conversation."""
    summaries, unread = {}, []
    for ref, entry in found.items():
        if entry.kind == "usage" or (entry.kind == CALL and is_model_request(entry.source, entry.method)):
            used = usage.usage_in(entry.preview)
            if used and (used.input_tokens or used.output_tokens):
                summaries[ref] = f"{used.input_tokens:,} tokens in, {usage.output_of(usage.as_row(used))} out"
        elif entry.kind in _KINDS_WITH_TEXT or entry.preview.endswith("…"):
            unread.append(ref)
        elif entry.preview:
            summaries[ref] = summary_of(decode(entry.preview.encode()))
    for ref, line in view.lines.read(unread) if unread else ():
        event = decode(line) or {}
        if found[ref].kind in _KINDS_WITH_TEXT:
            summaries[ref] = text_of(event.get("text"), LONGEST_SUMMARY)
        else:
            summaries[ref] = summary_of(event.get("arguments"))
    return summaries


def copies_of(view: View, refs: list[int]) -> list[Any]:
    """The entries in which other sources reported these calls."""
    query = f"SELECT {entries.names} FROM entries WHERE twin <> 0 AND twin IN ? ORDER BY at"
    return view.store.rows(query, refs) if refs else []


def entry_at(view: View, ref: int) -> Any:
    return view.store.first(f"SELECT {entries.names} FROM entries WHERE ref = ?", ref)


def all_matches(view: View, wanted: Filter) -> Iterator[Sequence[Any]]:
    """The `at`, `ref` and `origin` of every match, newest first, some at a time."""
    return (matches for matches, _ in _search(view, wanted, 500))


def with_members(view: View, wanted: Filter) -> Filter:
    """The filter with its sessions looked up, which saves doing so for each page."""
    if wanted.members is not None or not wanted.session:
        return wanted
    found = [membership.selected_by(view, prefix, wanted.machine).members for prefix in wanted.session]
    origins = tuple(origin for some in found for origin in some.origins)
    return wanted._replace(members=Members(origins, tuple(ref for some in found for ref in some.refs)))


def conditions(view: View, wanted: Filter, indexed: bool = True) -> Sql:
    """The filter as a condition on `entries`, except for its text search.

    SQLite cannot tell which of several indexes is the narrowest, so the conditions are listed narrowest first
    and all but the first are written (`+ 0`) so that no index fits them.
    """
    where: list[Sql] = []

    def add(condition: str, *parts: object) -> None:
        where.append(Sql(condition, *parts))

    def column(name: str) -> str:
        return name if indexed and not where else f"{name} + 0"

    def slow() -> None:
        if wanted.slower_than is not None:
            add(f"{column('pace')} IN ?", range(pace_of(wanted.slower_than), _MOST_PACE + 1))

    members = with_members(view, wanted).members
    if members is not None:
        where.append(membership.condition(members, indexed))
    if wanted.flagged or wanted.outcome == ("denied",):
        add(f"{column('flagged')} = 1")
    if wanted.errors or (wanted.outcome and FAILURES.issuperset(wanted.outcome)):
        add(f"{column('failed')} = 1")
    if rarely := (wanted.slower_than or 0) >= _RARELY_SLOWER:
        slow()
    if named := _series_conditions(wanted):
        query = Sql("SELECT id FROM series WHERE ?", all_of(named))
        ids = view.store.column("? LIMIT ?", query, _MOST_LISTED_SERIES)
        add(f"{column('series')} IN ?", ids if len(ids) < _MOST_LISTED_SERIES else Sql("(?)", query))
    if not rarely:
        slow()
    if wanted.calls_only:
        # In an old log a hook and a tap are two sessions, and each lists the calls that it saw.
        apart = "" if members is None else " OR (twin + 0 <> 0 AND owner + 0 = 0)"
        add(f"{column('listed')} = 1{apart}")
    elif not wanted.everything:
        add("twin + 0 = 0")
    if wanted.counted:
        add("counted = 1")
    if wanted.slower_than is not None:
        add("duration_ms > ?", wanted.slower_than)
    if wanted.through_ref is not None:
        add("last_ref + 0 <= ?", wanted.through_ref)
    if wanted.outcome:
        add("outcome IN ?", wanted.outcome)
    at = "at" if indexed else "at + 0"
    if wanted.since is not None:
        add(f"{at} >= ?", wanted.since)
    if wanted.until is not None:
        add(f"{at} < ?", wanted.until)
    return all_of(where)


def _series_conditions(wanted: Filter) -> list[Sql]:
    names = ("machine", "server", "tool", "client", "method")
    return [Sql(f"{name} IN ?", getattr(wanted, name)) for name in names if getattr(wanted, name)]


def _search(
    view: View,
    wanted: Filter,
    step: int,
    after: Place | None = None,
    oldest_first: bool = False,
    deadline: float = math.inf,
) -> Iterator[tuple[Sequence[Any], Place]]:
    """The matches in order, in ever longer steps, each with the place that it reached."""
    wanted = with_members(view, wanted)
    where, narrow = conditions(view, wanted), view.narrow if wanted.text else None
    searched = matched = 0
    while found := _places(view, where, step, after, oldest_first):
        matches, after = _containing(view, found, wanted), found[-1][:2]
        yield matches, after
        step, searched, matched = min(step * 2, _LONGEST_STEP), searched + len(found), matched + len(matches)
        if narrow and searched >= _RARE * max(matched, 1):
            if few := narrow(Search(*wanted.text).forms, where, deadline):
                where = all_of([few, conditions(view, wanted, indexed=False)])
                for some in chunks(_places(view, where, sys.maxsize, after, oldest_first, "at + 0")):
                    yield _containing(view, some, wanted), some[-1][:2]
                return
            narrow = None


def _places(
    view: View, where: Sql, limit: int, after: Place | None, oldest_first: bool, at: str = "at"
) -> Sequence[Any]:
    beyond, order = (">", "ASC") if oldest_first else ("<", "DESC")
    if after:
        where = Sql(f"? AND {at} {beyond}= ? AND ({at}, ref) {beyond} (?, ?)", where, after[0], *after)
    return view.store.rows(f"{_PLACES} WHERE ? ORDER BY {at} {order}, ref {order} LIMIT ?", where, limit)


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


def _as_row(entry: Any, copies: list[Any], summary: str, is_dismissed: bool) -> Row:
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
        "dismissed": is_dismissed,
        "policy_flags": list(dict.fromkeys(flag for one in seen for flag in one.flags.split())),
        "severity": severity_of(max(one.severity for one in seen)),
        "error": entry.error,
        "content": entry.content or None,
        "summary": summary,
        "preview": _unescaped(entry.preview),
    }


def _unescaped(preview: str) -> str:
    """The Go tool writes `<` as `\\u003c`."""
    arguments = decode(preview.encode()) if "\\u" in preview else None
    return exact.dumps(arguments).decode() if arguments else preview
