"""The list of sessions, and the calls on either side of one call."""

import heapq
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any, TypedDict

from mcp_audit.errors import AuditError
from mcp_audit.index import listing
from mcp_audit.index.detail import find_entry
from mcp_audit.index.dismissals import Reviews
from mcp_audit.index.entry import refs_of
from mcp_audit.index.filters import Filter, format_moment
from mcp_audit.index.joining import AgentSession
from mcp_audit.index.listing import Row
from mcp_audit.index.membership import SessionsByEntry, condition, members_of, session_of
from mcp_audit.index.prompts import first_prompt
from mcp_audit.index.summary import LONGEST_SUMMARY
from mcp_audit.index.usage import ModelUsage, by_model, cost_of, tokens_in, usage_by_session
from mcp_audit.index.view import View
from mcp_audit.text import shorten

_ORIGINS_AT_ONCE = 50
_LINES_AT_ONCE = 500


class SessionRow(TypedDict):
    id: str
    client_id: str
    cwd: str | None
    started: str
    ended: str
    servers: list[str]
    calls: int
    flagged: int
    first_prompt: str | None
    tokens: int | None  # in and out; None if no source reports them
    cost_usd: float | None
    usage: list[ModelUsage]
    dismissed: int  # how many of the flagged rows have only findings that were dismissed


def as_row(view: View, session: AgentSession) -> SessionRow:
    members = members_of([session])
    prompt, usage = first_prompt(view, members), by_model(usage_by_session(view, condition(members)))
    return {
        "id": session.id,
        "client_id": session.client,
        "cwd": session.cwd or None,
        "started": format_moment(session.started),
        "ended": format_moment(session.ended),
        "servers": sorted(session.servers),
        "calls": session.calls,
        "flagged": session.flagged,
        "first_prompt": prompt and shorten(prompt, LONGEST_SUMMARY),
        "tokens": tokens_in(usage) or None,
        "cost_usd": cost_of(usage),
        "usage": usage,
        "dismissed": len(Reviews(view).dismissed_entries(condition(members))) if session.flagged else 0,
    }


def matching_sessions(view: View, wanted: Filter) -> Iterator[AgentSession]:
    """The sessions in which some entry passes the filter, the one with the latest such entry first."""
    sessions = SessionsByEntry()
    known = sessions.loaded_origins
    given: set[AgentSession] = set()
    for matches in listing.all_matches(view, wanted._replace(everything=True)):
        for place, match in enumerate(matches):
            if match.origin not in known:
                unknown = dict.fromkeys(one.origin for one in matches[place:] if one.origin not in known)
                sessions.load(view, list(unknown)[:_ORIGINS_AT_ONCE])
            session = sessions.of(match.origin, match.ref)
            if session and session.is_listed and session not in given:
                given.add(session)
                yield session


def lines_of(view: View, wanted: Filter) -> Iterator[bytes]:
    """Every line of the filter's sessions, in the order of the log."""
    refs = line_refs(view, wanted)
    while some := list(islice(refs, _LINES_AT_ONCE)):
        lines = sorted(view.lines.read(some))
        if not set(some).isdisjoint(view.changed_refs):
            raise AuditError(
                "some of the session's lines are not what was indexed; run `mcp-audit verify`, "
                "and delete state/index in the home to read the log as it is now"
            )
        yield from (line for _, line in lines)


def line_refs(view: View, wanted: Filter) -> Iterator[int]:
    where = listing.conditions(view, wanted._replace(everything=True))
    rows = view.store.stream("SELECT ref, more_refs, last_ref FROM entries WHERE ? ORDER BY ref", where)
    return (ref for ref, _ in groupby(_refs_in_order(rows)))


def _refs_in_order(rows: Iterable[Any]) -> Iterator[int]:
    """`rows` come in the order of their first lines, so only the replies that are still to come are held."""
    waiting: list[int] = []
    for first, *others in rows:
        for ref in refs_of(first, *others):
            heapq.heappush(waiting, ref)
        while waiting and waiting[0] <= first:
            yield heapq.heappop(waiting)
    yield from sorted(waiting)


def around(view: View, prefix: str, wanted: Filter, count: int) -> tuple[list[Row], str]:
    """A call between up to `count` matches on each side in its session, oldest first; and the call's id."""
    entry = find_entry(view, prefix, wanted.machine)
    if entry.twin and entry.owner:
        entry = listing.entry_at(view, entry.twin) or entry
    wanted = wanted._replace(members=members_of([session_of(view, entry.ref)]))
    place = entry.at, entry.ref
    before = listing.page(view, wanted, count, place).rows
    after = listing.page(view, wanted, count, place, oldest_first=True).rows
    return [*reversed(before), *listing.rows_at(view, [entry.ref]), *after], entry.event_id
