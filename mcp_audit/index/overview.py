"""Summaries that come from the running counts, so that they cost the same for any length of log."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from sqlalchemy import Select, Table, case, func, select

from mcp_audit.index.entry import ERRORS
from mcp_audit.index.envelope import UNREADABLE
from mcp_audit.index.filters import format_moment
from mcp_audit.index.listing import Row
from mcp_audit.index.tables import HOUR, entries, hours, series
from mcp_audit.index.view import View

COUNTS = ("calls", "errors", "denied", "flagged")
_MOST_NAMES = 500


def activity(view: View, edges: Sequence[int], machine: str = "") -> dict[str, Any]:
    """Counts in the spans between `edges`, which are times at least an hour apart: in all, and per server."""
    spans: list[Row] = [
        {"start": format_moment(start), "end": format_moment(end), **dict.fromkeys(COUNTS, 0)}
        for start, end in pairwise(edges)
    ]
    per_server: dict[str, Any] = {}

    def add(index: int, server: str, counts: Sequence[int], sign: int = 1) -> None:
        if 0 <= index < len(spans):
            totals = per_server.setdefault(server, {**dict.fromkeys(COUNTS, 0), "trend": [0] * len(spans)})
            totals["trend"][index] += sign * int(counts[0])
            for name, count in zip(COUNTS, map(int, counts), strict=True):
                totals[name] += sign * count
                spans[index][name] += sign * count

    for index, server, *counts in view.connection.execute(_whole_hours(edges, machine)):
        add(index, server, counts)
    # The running counts are by UTC hour. Where an edge falls within one, what came before the edge is moved.
    for index, edge in enumerate(edges):
        if edge % HOUR:
            for server, *counts in view.connection.execute(_between(edge - edge % HOUR, edge, machine)):
                add(index, server, counts, sign=-1)
                add(index - 1, server, counts)
    return {
        "hours_per_span": round((edges[-1] - edges[0]) / len(spans) / HOUR),
        "spans": spans,
        "servers": per_server,
    }


def _whole_hours(edges: Sequence[int], machine: str) -> Select[*tuple[Any, ...]]:
    """The counts for each span and server, with every edge rounded down to the hour."""
    first, *ends = (edge // HOUR for edge in edges)
    span = case(*((hours.c.hour < end, index) for index, end in enumerate(ends))).label("span")
    within = select(span, hours).where(hours.c.hour >= first, hours.c.hour < ends[-1], *_on(hours, machine))
    c = within.subquery().c
    return select(c.span, c.server, *(func.sum(c[name]) for name in COUNTS)).group_by(c.span, c.server)


def _between(start: int, end: int, machine: str) -> Select[*tuple[Any, ...]]:
    """The counts for each server, from the entries themselves."""
    c = entries.c
    errors, denied = (case((c.outcome.in_(some), c.counted), else_=0) for some in (ERRORS, ["denied"]))
    query = select(series.c.server, *map(func.sum, (c.counted, errors, denied, c.flagged)))
    query = query.join_from(entries, series, series.c.id == c.series + 0).group_by(series.c.server)
    return query.where(c.at >= start, c.at < end, c.counted + c.flagged > 0, *_on(series, machine))


def servers(view: View, machine: str = "") -> list[Row]:
    """Every server in the log, most recently active first."""
    last = func.max(series.c.last_at)
    tools = func.count(case((series.c.calls > 0, func.nullif(series.c.tool, ""))).distinct())
    query = select(series.c.server, last, tools, *(func.sum(series.c[name]) for name in COUNTS))
    named = (series.c.server != "") | (series.c.calls > 0)
    heard = series.c.kind.not_in(
        ("accept", "review", "approval")
    )  # a person causes those lines, not the server
    query = query.where(named, heard, *_on(series, machine)).group_by(series.c.server)
    return [
        {"server_name": name, "last_seen": format_moment(at), "tools_used": used}
        | dict(zip(COUNTS, map(int, counts), strict=True))
        for name, at, used, *counts in view.connection.execute(query.order_by(last.desc()).limit(_MOST_NAMES))
    ]


def names(view: View, field: str, machine: str = "") -> list[str]:
    """The servers, tools or clients that a filter can name."""
    column = series.c[field]
    query = select(column).distinct().where(column != "", *_on(series, machine))
    return list(view.connection.scalars(query.order_by(column).limit(_MOST_NAMES)))


def entry_count(view: View, unreadable: bool = False) -> int:
    query = select(func.sum(series.c.entries))
    return int(view.connection.scalar(query.where(series.c.kind == UNREADABLE) if unreadable else query) or 0)


def _on(table: Table, machine: str) -> list[Any]:
    return [table.c.machine == machine] if machine else []
