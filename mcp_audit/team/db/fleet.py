"""Which servers and tools run where, and where one server has shown machines different definitions.

Servers are matched by name, as pins are. For each machine only the latest definition counts: how one changed
over time is the business of that machine's pins.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Row, func, select

from mcp_audit.index.entry import HOOKED_CALL
from mcp_audit.index.filters import format_moment
from mcp_audit.index.tables import series
from mcp_audit.index.upsert import upsert
from mcp_audit.team.db.tables import definitions

# The version that a server reports is kept as its own kind, since it often explains a difference..
VERSION = "version"
# The pages of one listing arrive within this time. A definition last seen earlier than that was removed.
_ONE_LISTING = 60_000_000


class SeenDefinition(NamedTuple):
    server: str
    kind: str  # tool, prompt, instructions or version
    name: str
    fingerprint: str  # for a version, the version
    event_id: str
    at: int
    body: bytes  # JSON; empty if it was too large


class Variant(NamedTuple):
    fingerprint: str
    machines: list[str]
    event_id: str  # of a reply that showed it to the first of them


class FleetItem(NamedTuple):
    kind: str
    name: str
    variants: list[Variant]  # the most widespread first
    absent: list[str]  # machines that were given a listing without it

    @property
    def differs(self) -> bool:
        return len(self.variants) > 1 or bool(self.absent)


class FleetServer(NamedTuple):
    name: str
    machines: dict[str, dict[str, Any]]  # by name: calls, last_at, version
    items: list[FleetItem]


_NOTE = upsert(
    definitions, [*SeenDefinition._fields[3:], "received_at"], where="excluded.at >= definitions.at"
)


def note(connection: Connection, machine: str, seen: Sequence[SeenDefinition], at: int) -> None:
    latest = {one[:3]: one for one in sorted(seen, key=lambda one: one.at)}
    if latest:
        # A wrong clock must not make a definition the latest for years.
        rows = [one._replace(at=min(one.at, at))._asdict() for one in latest.values()]
        connection.execute(_NOTE, [row | {"machine": machine, "received_at": at} for row in rows])


def servers(connection: Connection, only: str | None = None) -> list[FleetServer]:
    """Every server in the fleet, with those that differ between machines first."""
    use = select(series.c.server, series.c.machine, func.sum(series.c.calls), func.max(series.c.last_at))
    use = use.where(
        series.c.server != "", series.c.source.in_(("stdio", "http", "")) | (series.c.kind == HOOKED_CALL)
    )
    seen = select(*(column for column in definitions.c if column.name != "body"))
    if only is not None:
        use, seen = use.where(series.c.server == only), seen.where(definitions.c.server == only)
    found: dict[str, FleetServer] = {}
    for name, machine, calls, last_at in connection.execute(use.group_by(series.c.server, series.c.machine)):
        server = found.setdefault(name, FleetServer(name, {}, []))
        server.machines[machine] = {"calls": int(calls), "last_at": format_moment(last_at), "version": None}
    by_kind: dict[tuple[str, str], list[Row[Any]]] = defaultdict(list)
    for row in connection.execute(seen.order_by(definitions.c.machine)):
        # The index, which has the counts, may be behind.
        unused = {"calls": 0, "last_at": "", "version": None}
        there = found.setdefault(row.server, FleetServer(row.server, {}, [])).machines.setdefault(
            row.machine, unused
        )
        if row.kind == VERSION:
            there["version"] = row.fingerprint
        else:
            by_kind[row.server, row.kind].append(row)
    for (name, kind), rows in by_kind.items():
        found[name].items.extend(_compare(kind, rows))
    for server in found.values():
        server.items.sort(
            key=lambda item: (len(item.variants) < 2, not item.absent, item.kind != "tool", item.name)
        )
    return sorted(found.values(), key=lambda one: (not any(item.differs for item in one.items), one.name))


def count_differing(connection: Connection) -> int:
    return sum(item.differs for server in servers(connection) for item in server.items)


def calls_by_tool(connection: Connection, server: str) -> dict[str, dict[str, int]]:
    """How often each machine has called each tool, listed or not."""
    query = select(series.c.tool, series.c.machine, func.sum(series.c.calls))
    query = query.where(series.c.server == server, series.c.method == "tools/call", series.c.calls > 0)
    calls: dict[str, dict[str, int]] = defaultdict(dict)
    for tool, machine, count in connection.execute(query.group_by(series.c.tool, series.c.machine)):
        calls[tool][machine] = int(count)
    return calls


def body_of(connection: Connection, machine: str, server: str, item: FleetItem) -> bytes:
    key = zip(definitions.primary_key, (machine, server, item.kind, item.name), strict=True)
    return (
        connection.scalar(select(definitions.c.body).where(*(column == value for column, value in key)))
        or b""
    )


def _compare(kind: str, rows: list[Row[Any]]) -> list[FleetItem]:
    listed_at: dict[str, int] = {}
    for row in rows:
        listed_at[row.machine] = max(row.at, listed_at.get(row.machine, row.at))
    names: dict[str, dict[str, Variant]] = defaultdict(dict)
    for row in rows:
        if row.name and row.at >= listed_at[row.machine] - _ONE_LISTING:
            variant = Variant(row.fingerprint, [], row.event_id)
            names[row.name].setdefault(row.fingerprint, variant).machines.append(row.machine)
    items = []
    for name, variants in names.items():
        present = {machine for variant in variants.values() for machine in variant.machines}
        ranked = sorted(variants.values(), key=lambda variant: -len(variant.machines))
        items.append(FleetItem(kind, name, ranked, sorted(listed_at.keys() - present)))
    return items
