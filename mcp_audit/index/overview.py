"""Summaries that come from the running counts, so that they cost the same for any length of log."""

from typing import Any

from sqlalchemy import Integer, Table, func, literal_column, select

from mcp_audit.index.envelope import UNREADABLE
from mcp_audit.index.filters import format_moment
from mcp_audit.index.listing import Row
from mcp_audit.index.tables import HOUR, hours, series
from mcp_audit.index.view import View

COUNTS = ("calls", "errors", "denied", "flagged")
_MOST_NAMES = 500


def activity(view: View, first_hour: int, step: int, steps: int, machine: str = "") -> dict[str, Any]:
    """Counts in `steps` spans of `step` hours: in all, and per server."""
    # The numbers are inlined, since PostgreSQL would not see that two bound expressions are the same.
    span = literal_column(f"(hour - {first_hour:d}) / {step:d}", Integer)
    query = select(span, hours.c.server, *(func.sum(hours.c[name]) for name in COUNTS))
    query = query.where(hours.c.hour.between(first_hour, first_hour + step * steps - 1), *_on(hours, machine))
    spans = [
        {"start": format_moment((first_hour + index * step) * HOUR), **dict.fromkeys(COUNTS, 0)}
        for index in range(steps)
    ]
    per_server: dict[str, Any] = {}
    for index, server, *counts in view.connection.execute(query.group_by(span, hours.c.server)):
        totals = per_server.setdefault(server, {**dict.fromkeys(COUNTS, 0), "trend": [0] * steps})
        totals["trend"][index] = int(counts[0])
        for name, count in zip(COUNTS, map(int, counts), strict=True):
            totals[name] += count
            spans[index][name] += count
    return {"hours_per_span": step, "spans": spans, "servers": per_server}


def servers(view: View, machine: str = "") -> list[Row]:
    """Every server in the log, most recently active first."""
    last = func.max(series.c.last_at)
    tools = func.count(func.nullif(series.c.tool, "").distinct())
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
