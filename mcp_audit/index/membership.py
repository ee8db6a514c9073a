"""Finding sessions, and which entries belong to one.

Sessions are not stored. A later line can change where earlier ones belong, so they are worked out when asked for,
from just those origins that share a key or a call with the one in question.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.index.entry import Origin
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import Members
from mcp_audit.index.joining import AgentSession, Step, join
from mcp_audit.index.relinking import load_origins, load_series
from mcp_audit.index.sql import Sql, chunks
from mcp_audit.index.view import NAME_THE_MACHINE, NotFound, View

_KEYS = ("connection", "conversation", "process")
_MOST_CANDIDATES = 50  # a prefix that this many ids have is too short in any case


def sessions_around(view: View, origin_ids: Iterable[int]) -> list[AgentSession]:
    """Every session that has an entry of these origins, and others that share origins with those."""
    related = _related(view, origin_ids)
    names = load_series(view.store, "id IN (SELECT series FROM entries WHERE origin IN ?)", related.keys())
    query = f"SELECT {', '.join(Step._fields)} FROM entries WHERE origin IN ? ORDER BY at, event_id"
    # A team's index may gain a series between the two queries.
    steps = (
        step for step in map(Step._make, view.store.stream(query, related.keys())) if step.series in names
    )
    return join(steps, related, names)


def session_of(view: View, ref: int) -> AgentSession:
    """The session of the entry with this ref."""
    origin = view.store.number("SELECT origin FROM entries WHERE ref = ?", ref)
    return next(one for one in sessions_around(view, [origin]) if ref in one.refs.get(origin, ()))


def find_session(view: View, prefix: str, machines: tuple[str, ...] = ()) -> AgentSession:
    """The session whose id begins with `prefix`; failing that, the one that has such a connection or call."""
    prefix = storable(prefix.strip())
    found = _sessions_named(view, prefix, machines) if prefix else []
    if prefix and not found:
        of_conversations = _origins_named(view, "conversation", prefix, machines)
        ids = _connections_named(view, prefix, machines).keys() | of_conversations
        found = [one for one in sessions_around(view, ids) if not ids.isdisjoint(one.refs)]
        found = found or [session_of(view, row.ref) for row in _entries_named(view, prefix, machines)[:2]]
    if not found:
        raise NotFound(f"no session has an id that begins with {prefix!r}; `mcp-audit sessions` lists them")
    if len({one.machine for one in found}) > 1:
        raise _ambiguous(prefix, [f"{one.id} on {one.machine}" for one in found], NAME_THE_MACHINE)
    if len({one.id for one in found}) > 1:
        raise _ambiguous(prefix, [one.id for one in found])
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


class SessionsByEntry:
    """For a query that asks for the sessions of many entries."""

    def __init__(self) -> None:
        self.loaded_origins: set[int] = set()
        self._by_origin: dict[int, AgentSession] = {}
        self._by_ref: dict[int, AgentSession] = {}  # where sessions share an origin

    def load(self, view: View, origin_ids: Iterable[int]) -> None:
        for session in sessions_around(view, origin_ids):
            members = members_of([session])
            self._by_origin |= dict.fromkeys(members.origins, session)
            self._by_ref |= dict.fromkeys(members.refs, session)
            self.loaded_origins.update(session.refs)

    def of(self, origin: int, ref: int) -> AgentSession | None:
        return self._by_origin.get(origin) or self._by_ref.get(ref)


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
    ids = _joined_origins_named(view, prefix, machines)
    found = sessions_around(view, ids) if ids else []
    return [one for one in found if one.id.startswith(prefix) and not one.is_connection]


def condition(members: Members, indexed: bool = True) -> Sql:
    """`+ 0` keeps SQLite from using an index."""
    ending = "" if indexed else " + 0"
    of_origins = Sql(f"origin{ending} IN ?", members.origins)
    return Sql(f"? OR ref{ending} IN ?", of_origins, members.refs) if members.refs else of_origins


def starting_with(column: str, prefix: str) -> Sql:
    return Sql(f"{column} >= ? AND {column} <= ?", prefix, prefix + "\U0010ffff")


def on_machines(machines: Sequence[str]) -> Sql:
    """With none given, any will do. `|| ''` keeps SQLite from using an index."""
    return Sql("machine || '' IN ?", machines) if machines else Sql("1 = 1")


def _sessions_named(view: View, prefix: str, machines: Sequence[str]) -> list[AgentSession]:
    ids = _connections_named(view, prefix, machines).keys() | _joined_origins_named(view, prefix, machines)
    found = [one for one in sessions_around(view, ids) if one.id.startswith(prefix)]
    found.sort(key=lambda one: one.is_connection)
    return [one for one in found if one.id == prefix] or found


def _joined_origins_named(view: View, prefix: str, machines: Sequence[str]) -> set[int]:
    """A joined session has the id of its conversation, or of its first entry."""
    first_entries = load_origins(view.store, {row.origin for row in _entries_named(view, prefix, machines)})
    ids = {key for key, origin in first_entries.items() if origin.process or not origin.connection}
    return ids | _origins_named(view, "conversation", prefix, machines).keys()


def _connections_named(view: View, prefix: str, machines: Sequence[str]) -> dict[int, str]:
    return _origins_named(view, "connection", prefix, machines)


def _origins_named(view: View, key: str, prefix: str, machines: Sequence[str]) -> dict[int, str]:
    scope = on_machines(machines)
    names = f"SELECT DISTINCT {key} FROM origins WHERE ? AND ? ORDER BY {key} LIMIT {_MOST_CANDIDATES}"
    query = f"SELECT id, {key} FROM origins WHERE {key} IN ({names}) AND ?"
    return dict(view.store.rows(query, starting_with(key, prefix), scope, scope))


def _entries_named(view: View, prefix: str, machines: Sequence[str]) -> Sequence[Any]:
    query = "SELECT ref, origin FROM entries WHERE ? AND ?"
    return view.store.rows(query, starting_with("event_id", prefix), on_machines(machines))


def _related(view: View, origin_ids: Iterable[int]) -> dict[int, Origin]:
    """These origins, and all that any chain of shared keys and shared calls leads to."""
    found: dict[int, Origin] = {}
    followed: set[tuple[str, str, str]] = set()
    new = load_origins(view.store, set(origin_ids))
    while new:
        found |= new
        keys = {(key, one.machine, getattr(one, key)) for one in new.values() for key in _KEYS} - followed
        followed |= keys
        reached = {*_sharing_keys(view, keys), *_sharing_calls(view, list(new))}
        new = load_origins(view.store, reached - found.keys())
    return found


def _sharing_keys(view: View, keys: set[tuple[str, str, str]]) -> Iterator[int]:
    for key in _KEYS:
        for some in chunks([value for name, _, value in keys if name == key and value]):
            rows = view.store.rows(f"SELECT id, machine, {key} FROM origins WHERE {key} IN ?", some)
            yield from (origin for origin, machine, value in rows if (key, machine, value) in keys)


def _sharing_calls(view: View, origin_ids: list[int]) -> Iterator[int]:
    for known, other in ("origin", "owner"), ("owner", "origin"):
        query = f"SELECT DISTINCT {other} FROM entries WHERE owner <> 0 AND {known} IN ?"
        yield from view.store.column(query, origin_ids)


def _ambiguous(prefix: str, names: Iterable[str], fix: str = "give more of the id") -> AuditError:
    first, *_, last = sorted(names)
    return AuditError(f"{prefix!r} begins several sessions, such as {first} and {last}; {fix}")
