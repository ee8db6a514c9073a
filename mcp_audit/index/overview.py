"""Summaries that come from the running counts, so that they cost the same for any length of log."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from mcp_audit.index.entry import ERRORS
from mcp_audit.index.envelope import UNREADABLE
from mcp_audit.index.filters import format_moment
from mcp_audit.index.listing import Row
from mcp_audit.index.sql import Sql
from mcp_audit.index.tables import HOUR
from mcp_audit.index.view import View

COUNTS = ("calls", "errors", "denied", "flagged")
_SUMS = ", ".join(f"sum({name})" for name in COUNTS)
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

    for index, server, *counts in view.store.execute(_whole_hours(edges, machine)):
        add(index, server, counts)
    # The running counts are by UTC hour. Where an edge falls within one, what came before the edge is moved.
    for index, edge in enumerate(edges):
        if edge % HOUR:
            for server, *counts in view.store.execute(_between(edge - edge % HOUR, edge, machine)):
                add(index, server, counts, sign=-1)
                add(index - 1, server, counts)
    return {
        "hours_per_span": round((edges[-1] - edges[0]) / len(spans) / HOUR),
        "spans": spans,
        "servers": per_server,
    }


def _whole_hours(edges: Sequence[int], machine: str) -> Sql:
    """The counts for each span and server, with every edge rounded down to the hour."""
    first, *ends = (edge // HOUR for edge in edges)
    span = " ".join(f"WHEN hour < {end:d} THEN {index}" for index, end in enumerate(ends))
    return Sql(
        f"SELECT CASE {span} END, server, {_SUMS} FROM hours WHERE hour >= ? AND hour < ? AND ? GROUP BY 1, 2",
        first,
        ends[-1],
        _on(machine),
    )


def _between(start: int, end: int, machine: str) -> Sql:
    """The counts for each server, from the entries themselves."""
    return Sql(
        """SELECT server, sum(counted), sum(CASE WHEN outcome IN ? THEN counted ELSE 0 END),
          sum(CASE WHEN outcome = 'denied' THEN counted ELSE 0 END), sum(entries.flagged)
        FROM entries JOIN series ON series.id = entries.series + 0
        WHERE at >= ? AND at < ? AND counted + entries.flagged > 0 AND ? GROUP BY server""",
        ERRORS,
        start,
        end,
        _on(machine, "series.machine"),
    )


def servers(view: View, machine: str = "") -> list[Row]:
    """Every server in the log, most recently active first."""
    # A person causes the kinds of line that are left out, not the server.
    query = f"""
        SELECT server, max(last_at), count(DISTINCT CASE WHEN calls > 0 THEN nullif(tool, '') END), {_SUMS}
        FROM series WHERE (server <> '' OR calls > 0) AND kind NOT IN ('accept', 'review', 'approval') AND ?
        GROUP BY server ORDER BY max(last_at) DESC LIMIT ?
    """
    return [
        {"server_name": name, "last_seen": format_moment(at), "tools_used": used}
        | dict(zip(COUNTS, map(int, counts), strict=True))
        for name, at, used, *counts in view.store.rows(query, _on(machine), _MOST_NAMES)
    ]


def names(view: View, field: str, machine: str = "") -> list[str]:
    """The servers, tools or clients that a filter can name."""
    column = {"server": "server", "tool": "tool", "client": "client"}[field]
    query = f"SELECT DISTINCT {column} FROM series WHERE {column} <> '' AND ? ORDER BY {column} LIMIT ?"
    return view.store.column(query, _on(machine), _MOST_NAMES)


def entry_count(view: View, unreadable: bool = False) -> int:
    which = Sql("kind = ?", UNREADABLE) if unreadable else Sql("1 = 1")
    return view.store.number("SELECT sum(entries) FROM series WHERE ?", which)


def _on(machine: str, column: str = "machine") -> Sql:
    return Sql(f"{column} = ?", machine) if machine else Sql("1 = 1")
