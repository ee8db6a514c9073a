"""Queries that the commands compose from others, so that each takes one trip to a team server."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from typing import TypeVar

from mcp_audit.index import overview
from mcp_audit.index.detail import detail
from mcp_audit.index.filters import Filter
from mcp_audit.index.joining import AgentSession
from mcp_audit.index.listing import Row
from mcp_audit.index.membership import find_session
from mcp_audit.index.sessions import SessionRow, as_row, matching_sessions
from mcp_audit.index.view import NotFound, View
from mcp_audit.text import visible

T = TypeVar("T")


class ListedSession(SessionRow):
    machine: str


def on_first_machine(machines: Sequence[str], find: Callable[[str], T]) -> T:
    """What `find` finds on the first of these machines that has it; with none given, on any."""
    for machine in machines[:-1]:
        with suppress(NotFound):
            return find(machine)
    return find(machines[-1] if machines else "")


def one_call(view: View, prefix: str, machines: tuple[str, ...]) -> Row:
    return on_first_machine(machines, lambda machine: detail(view, prefix, machine))


def one_session(view: View, prefix: str, machines: tuple[str, ...]) -> AgentSession:
    return on_first_machine(machines, lambda machine: find_session(view, prefix, machine))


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
