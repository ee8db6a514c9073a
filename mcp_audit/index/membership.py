"""Finding sessions, and which entries belong to one.

Sessions are not stored. A later line can change where earlier ones belong, so they are worked out when asked for,
from just those origins that share a key or a call with the one in question.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, or_, select, text

from mcp_audit.errors import AuditError
from mcp_audit.index.entry import Origin, Series
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import Members
from mcp_audit.index.joining import AgentSession, Step, join
from mcp_audit.index.relinking import load_origins
from mcp_audit.index.tables import entries, origins, series
from mcp_audit.index.upsert import chunks
from mcp_audit.index.view import NotFound, View

_KEYS = ("connection", "conversation", "process")
_MOST_CANDIDATES = 50  # a prefix that this many ids have is too short in any case


def sessions_around(view: View, origin_ids: Iterable[int]) -> list[AgentSession]:
    """Every session that has an entry of these origins, and others that share origins with those."""
    related = _related(view, origin_ids)
    chosen = _among(entries.c.origin, related)
    used = select(series.c.id, *(series.c[name] for name in Series._fields)).where(
        series.c.id.in_(select(entries.c.series).where(chosen))
    )
    names = {row[0]: Series(*row[1:]) for row in view.connection.execute(used)}
    query = select(*(entries.c[name] for name in Step._fields)).where(chosen)
    rows = view.connection.execute(
        query.order_by(entries.c.at, entries.c.event_id).execution_options(yield_per=5000)
    )
    # A team's index may gain a series between the two queries.
    steps = (step for step in map(Step._make, chain.from_iterable(rows.partitions())) if step.series in names)
    return join(steps, related, names)


def session_of(view: View, ref: int) -> AgentSession:
    """The session of the entry with this ref."""
    origin = view.connection.scalars(select(entries.c.origin).where(entries.c.ref == ref)).one()
    return next(one for one in sessions_around(view, [origin]) if ref in one.refs.get(origin, ()))


def find_session(view: View, prefix: str, machine: str = "") -> AgentSession:
    """The session whose id begins with `prefix`; failing that, the one that has such a connection or call."""
    prefix = storable(prefix.strip())
    machines = (machine,) if machine else ()
    found = _sessions_named(view, prefix, machines) if prefix else []
    if prefix and not found:
        ids = _connections_named(view, prefix, machines).keys() | _origins_named(
            view, "conversation", prefix, machines
        )
        found = [one for one in sessions_around(view, ids) if not ids.isdisjoint(one.refs)]
        found = found or [session_of(view, row.ref) for row in _entries_named(view, prefix, machines)[:2]]
    if not found:
        raise NotFound(f"no session has an id that begins with {prefix!r}; `mcp-audit sessions` lists them")
    if len({(one.id, one.machine) for one in found}) > 1:
        raise _ambiguous(prefix, [f"{one.id} on {one.machine}" if one.machine else one.id for one in found])
    return found[0]


def members_of(sessions: Sequence[AgentSession]) -> Members:
    whole, refs = [], list[int]()
    for session in sessions:
        for origin, some in session.refs.items():
            if origin in session.shared_origins:
                refs += some
            else:
                whole.append(origin)
    return Members(tuple(whole), tuple(refs))


class Selection(NamedTuple):
    """What `--session` selects: a session, or one connection by its `session_id`. It may be nothing."""

    id: str
    members: Members
    is_joined: bool  # false for a connection


def selected_by(view: View, prefix: str, machines: Sequence[str] = ()) -> Selection:
    prefix = storable(prefix)
    connections = _connections_named(view, prefix, machines)
    sessions = joined_sessions_named(view, prefix, machines)
    names = {*connections.values(), *(one.id for one in sessions)}
    if len(names) > 1 and prefix not in names:
        raise _ambiguous(prefix, names)
    name = prefix if prefix in names else min(names, default="")
    if chosen := [one for one in sessions if one.id == name]:
        return Selection(name, members_of(chosen), True)
    of_connection = tuple(key for key, connection in connections.items() if connection == name)
    return Selection(name, Members(of_connection, ()), False)


def joined_sessions_named(view: View, prefix: str, machines: Sequence[str] = ()) -> list[AgentSession]:
    """The sessions whose ids begin with `prefix`, other than those that are just one connection."""
    ids = set(_origins_named(view, "conversation", prefix, machines))
    first_entries = load_origins(
        view.connection, {row.origin for row in _entries_named(view, prefix, machines)}
    )
    ids |= {key for key, origin in first_entries.items() if origin.process or not origin.connection}
    found = sessions_around(view, ids) if ids else []
    return [one for one in found if one.id.startswith(prefix) and not one.is_connection]


def condition(members: Members, indexed: bool = True) -> ColumnElement[bool]:
    """`+ 0` keeps SQLite from using an index."""
    origin, ref = (column if indexed else column + 0 for column in (entries.c.origin, entries.c.ref))
    return (
        or_(_among(origin, members.origins), _among(ref, members.refs))
        if members.refs
        else _among(origin, members.origins)
    )


def starting_with(column: Any, prefix: str) -> ColumnElement[bool]:
    return and_(column >= prefix, column <= prefix + "\U0010ffff")


def _sessions_named(view: View, prefix: str, machines: Sequence[str]) -> list[AgentSession]:
    connections = sessions_around(view, _connections_named(view, prefix, machines))
    found = joined_sessions_named(view, prefix, machines)
    found += [one for one in connections if one.is_connection and one.id.startswith(prefix)]
    return [one for one in found if one.id == prefix] or found


def _connections_named(view: View, prefix: str, machines: Sequence[str]) -> dict[int, str]:
    return _origins_named(view, "connection", prefix, machines)


def _origins_named(view: View, key: str, prefix: str, machines: Sequence[str]) -> dict[int, str]:
    column = origins.c[key]
    scope = [origins.c.machine.in_(machines)] if machines else []
    names = select(column).distinct().where(starting_with(column, prefix), *scope).order_by(column)
    query = select(origins.c.id, column).where(column.in_(names.limit(_MOST_CANDIDATES)), *scope)
    return {origin: name for origin, name in view.connection.execute(query)}  # noqa: C416


def _entries_named(view: View, prefix: str, machines: Sequence[str]) -> Sequence[Any]:
    scope = [(entries.c.machine + "").in_(machines)] if machines else []
    query = select(entries.c.ref, entries.c.origin).where(starting_with(entries.c.event_id, prefix), *scope)
    return view.connection.execute(query).all()


def _related(view: View, origin_ids: Iterable[int]) -> dict[int, Origin]:
    """These origins, and all that any chain of shared keys and shared calls leads to."""
    found: dict[int, Origin] = {}
    followed: set[tuple[str, str, str]] = set()
    new = load_origins(view.connection, set(origin_ids))
    while new:
        found |= new
        keys = {(key, one.machine, getattr(one, key)) for one in new.values() for key in _KEYS} - followed
        followed |= keys
        reached = {*_sharing_keys(view, keys), *_sharing_calls(view, list(new))}
        new = load_origins(view.connection, reached - found.keys())
    return found


def _sharing_keys(view: View, keys: set[tuple[str, str, str]]) -> Iterator[int]:
    for key in _KEYS:
        column = origins.c[key]
        for some in chunks([value for name, _, value in keys if name == key and value]):
            rows = view.connection.execute(
                select(origins.c.id, origins.c.machine, column).where(column.in_(some))
            )
            yield from (origin for origin, machine, value in rows if (key, machine, value) in keys)


def _sharing_calls(view: View, origin_ids: list[int]) -> Iterator[int]:
    for known, other in (entries.c.origin, entries.c.owner), (entries.c.owner, entries.c.origin):
        query = select(other).distinct().where(text("owner <> 0"), _among(known, origin_ids))
        yield from view.connection.scalars(query)


def _among(column: Any, numbers: Collection[int]) -> ColumnElement[bool]:
    """The numbers are written into the statement, since there may be more than a database takes as parameters."""
    among: ColumnElement[bool] = column.in_(
        bindparam(None, list(numbers), expanding=True, literal_execute=True)
    )
    return among


def _ambiguous(prefix: str, names: Iterable[str]) -> AuditError:
    first, *_, last = sorted(names)
    return AuditError(f"{prefix!r} begins several sessions, such as {first} and {last}; give more of the id")
