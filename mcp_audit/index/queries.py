"""Queries that the commands compose from others, so that each takes one trip to a team server."""

from itertools import islice

from mcp_audit.index import overview
from mcp_audit.index.filters import Filter
from mcp_audit.index.sessions import SessionRow, as_row, matching_sessions
from mcp_audit.index.view import View
from mcp_audit.text import visible


class ListedSession(SessionRow):
    machine: str


def session_rows(view: View, wanted: Filter, most: int | None) -> list[ListedSession]:
    found = islice(matching_sessions(view, wanted), most)
    return [{**as_row(view, session), "machine": session.machine} for session in found]


def lines_at(view: View, refs: list[int]) -> list[str]:
    """In order, and with a character for each byte, since a line may not be UTF-8."""
    return [line.decode("latin-1") for _, line in sorted(view.lines.read(refs))]


def machine_names(view: View) -> list[str]:
    return view.store.column("SELECT DISTINCT machine FROM series ORDER BY machine")


def why_nothing(view: View, wanted: Filter, otherwise: str = "") -> str:
    if not overview.entry_count(view):
        return (
            "Nothing has been recorded yet. `mcp-audit import history` reads what your agents have done so far, "
            "and `mcp-audit wrap` puts the recorder in front of your servers."
        )
    for field in "server", "tool", "client":
        known = overview.names(view, field)
        if getattr(wanted, field) and set(getattr(wanted, field)).isdisjoint(known):
            return visible(f"The log has no {field} of that name. It has: {', '.join(known[:20]) or 'none'}.")
    hint = " --all includes listings and other traffic." if wanted.calls_only else ""
    if wanted.text and view.store.first("SELECT ref FROM entries WHERE content <> ''"):
        hint += " Some calls could not be searched, since their content was erased or withheld."
    return otherwise or f"No call matches.{hint}"
