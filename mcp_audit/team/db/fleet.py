"""Which servers and tools run where, and where one server has shown machines different definitions.

Servers are matched by name, as pins are. For each machine only the latest definition counts: how one changed
over time is the business of that machine's pins. Retired machines are left out.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import orjson
from sqlalchemy import Connection, Row, delete, func, select

from mcp_audit.effects.call import BUILTIN
from mcp_audit.errors import AuditError
from mcp_audit.index.entry import CALL_KINDS, EXCHANGE
from mcp_audit.index.filters import format_moment
from mcp_audit.index.view import NotFound
from mcp_audit.log.findings import digest
from mcp_audit.log.sources import REPORTERS, TAPS_AND_GO_TOOL
from mcp_audit.team.db.notes import Remark, remark_columns, remark_in, retired
from mcp_audit.team.db.tables import definitions, explanations, series, upsert

# The version that a server reports is kept as its own kind, since it often explains a difference.
VERSION = "version"
# So is the latest page that announced another; its name is the kind that was listed.
PAGED = "paged"
# The pages of one listing arrive within this time.
_ONE_LISTING = 60_000_000
_ABSENT = ""  # in place of a fingerprint


class SeenDefinition(NamedTuple):
    server: str
    kind: str  # tool, prompt, instructions, version or paged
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
    explanation: Remark | None = None  # one that covers the difference as it is now

    @property
    def differs(self) -> bool:
        return len(self.variants) > 1 or bool(self.absent)

    @property
    def is_open(self) -> bool:
        return self.differs and not self.explanation

    @property
    def sides(self) -> dict[str, str]:
        """The fingerprint that each machine was shown."""
        shown = {machine: one.fingerprint for one in self.variants for machine in one.machines}
        return shown | dict.fromkeys(self.absent, _ABSENT)

    @property
    def outliers(self) -> list[str]:
        """The machines that were not shown what most were."""
        sides = self.sides
        usual = _commonest(sides)[0]
        return sorted(machine for machine, side in sides.items() if side != usual)

    @property
    def signature(self) -> str:
        """A digest of the difference. It stays the same when another machine is shown what most were."""
        sides = self.sides
        return digest(*sorted(set(sides.values())), *(f"{name} {sides[name]}" for name in self.outliers))


class Difference(NamedTuple):
    server: str
    kind: str
    name: str
    signature: str
    machines: list[str]  # the outliers


class FleetServer(NamedTuple):
    name: str
    machines: dict[str, dict[str, Any]]  # by name: calls, last_at, version
    items: list[FleetItem]
    withdrawn: set[str]  # tools that were listed once, and no longer are anywhere


_NOTE = upsert(
    definitions, [*SeenDefinition._fields[3:], "received_at"], where="excluded.at >= definitions.at"
)
_EXPLAIN = upsert(explanations, ["sides", "made_by", "reason", "at"])


def note(connection: Connection, machine: str, seen: Sequence[SeenDefinition], at: int) -> None:
    latest = {one[:3]: one for one in sorted(seen, key=lambda one: one.at)}
    if latest:
        # A wrong clock must not make a definition the latest for years. The listings keep their order.
        ahead = sorted({one.at for one in latest.values() if one.at > at}, reverse=True)
        corrected = {claimed: at - place for place, claimed in enumerate(ahead)}
        rows = [one._replace(at=corrected.get(one.at, one.at))._asdict() for one in latest.values()]
        connection.execute(_NOTE, [row | {"machine": machine, "received_at": at} for row in rows])


def servers(connection: Connection, only: str | None = None) -> list[FleetServer]:
    """Every server in the fleet, with those that differ between machines first."""
    use = select(series.c.server, series.c.machine, func.sum(series.c.calls), func.max(series.c.last_at))
    # A line that only names a server, such as a review of a finding, does not show that it runs there.
    is_tapped = series.c.source.in_(TAPS_AND_GO_TOOL) & series.c.kind.in_(
        (*CALL_KINDS, EXCHANGE, "start", "end")
    )
    is_reported = series.c.source.in_(REPORTERS) & (series.c.server != BUILTIN) & (series.c.calls > 0)
    use = use.where(series.c.server != "", is_tapped | is_reported)
    seen = select(*(column for column in definitions.c if column.name != "body"))
    if only is not None:
        use, seen = use.where(series.c.server == only), seen.where(definitions.c.server == only)
    if gone := list(retired(connection)):
        use, seen = use.where(series.c.machine.not_in(gone)), seen.where(definitions.c.machine.not_in(gone))
    found: dict[str, FleetServer] = {}
    for name, machine, calls, last_at in connection.execute(use.group_by(series.c.server, series.c.machine)):
        server = found.setdefault(name, FleetServer(name, {}, [], set()))
        server.machines[machine] = {"calls": int(calls), "last_at": format_moment(last_at), "version": None}
    by_kind: dict[tuple[str, str], list[Row[Any]]] = defaultdict(list)
    paged_at: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for row in connection.execute(seen.order_by(definitions.c.machine)):
        # The index, which has the counts, may be behind.
        unused = {"calls": 0, "last_at": "", "version": None}
        there = found.setdefault(row.server, FleetServer(row.server, {}, [], set())).machines.setdefault(
            row.machine, unused
        )
        if row.kind == VERSION:
            there["version"] = row.fingerprint
        elif row.kind == PAGED:
            paged_at[row.server, row.name][row.machine] = row.at
        else:
            by_kind[row.server, row.kind].append(row)
    explained = {(row.server, row.kind, row.name): row for row in connection.execute(select(explanations))}
    for (name, kind), rows in by_kind.items():
        items = _compare(kind, rows, paged_at[name, kind])
        found[name].items.extend(
            _with_explanation(one, explained.get((name, kind, one.name))) for one in items
        )
        if kind == "tool":
            found[name].withdrawn.update({row.name for row in rows} - {item.name for item in items})
    for server in found.values():
        server.items.sort(
            key=lambda item: (len(item.variants) < 2, not item.absent, item.kind != "tool", item.name)
        )
    return sorted(found.values(), key=lambda one: (not any(item.is_open for item in one.items), one.name))


def open_differences(connection: Connection) -> list[Difference]:
    """The differences that nobody has explained."""
    return [
        Difference(server.name, item.kind, item.name, item.signature, item.outliers)
        for server in servers(connection)
        for item in server.items
        if item.is_open
    ]


def count_differing(connection: Connection) -> int:
    return len(open_differences(connection))


def explain(
    connection: Connection, server: str, kind: str, name: str, signature: str, by: str, reason: str
) -> None:
    """Close a difference until it changes. It must still have the signature that the person saw."""
    if not reason.strip():
        raise AuditError("closing a difference needs a reason; say what explains it")
    items = (item for found in servers(connection, server) for item in found.items)
    item = next((item for item in items if item.differs and (item.kind, item.name) == (kind, name)), None)
    if item is None:
        raise NotFound(f"the {kind} {name!r} of {server!r} does not differ between machines")
    if item.signature != signature:
        raise AuditError(f"{name} has changed since you saw it; look at it again")
    row = {"server": server, "kind": kind, "name": name, "sides": orjson.dumps(item.sides).decode()}
    connection.execute(_EXPLAIN, row | remark_columns(by, reason))


def reopen(connection: Connection, server: str, kind: str, name: str) -> None:
    c = explanations.c
    connection.execute(delete(explanations).where(c.server == server, c.kind == kind, c.name == name))


def calls_by_tool(connection: Connection, server: FleetServer) -> dict[str, dict[str, int]]:
    """How often each machine has called each tool that is listed, or never was."""
    query = select(series.c.tool, series.c.machine, func.sum(series.c.calls))
    query = query.where(series.c.server == server.name, series.c.method == "tools/call", series.c.calls > 0)
    calls: dict[str, dict[str, int]] = defaultdict(dict)
    for tool, machine, count in connection.execute(query.group_by(series.c.tool, series.c.machine)):
        if tool not in server.withdrawn and machine in server.machines:
            calls[tool][machine] = int(count)
    return calls


def body_of(connection: Connection, machine: str, server: str, item: FleetItem) -> bytes:
    key = zip(definitions.primary_key, (machine, server, item.kind, item.name), strict=True)
    return (
        connection.scalar(select(definitions.c.body).where(*(column == value for column, value in key)))
        or b""
    )


def _commonest(sides: dict[str, str]) -> list[str]:
    counts = Counter(sides.values())
    most = max(counts.values())
    return [side for side, count in counts.items() if count == most]


def _with_explanation(item: FleetItem, explained: Row[Any] | None) -> FleetItem:
    """An explanation holds while each machine has what it had then, or what most had then. A tie has no "most"."""
    if explained is None or not item.differs:
        return item
    then = orjson.loads(explained.sides)
    usual = _commonest(then)
    holds = all([side] == usual or then.get(machine) == side for machine, side in item.sides.items())
    return item._replace(explanation=remark_in(explained)) if holds else item


def _compare(kind: str, rows: list[Row[Any]], paged_at: dict[str, int]) -> list[FleetItem]:
    """Compare each machine's latest listing. That is its latest reply, and the pages that came just before."""
    listed_at: dict[str, int] = {}
    for row in rows:
        listed_at[row.machine] = max(row.at, listed_at.get(row.machine, row.at))
    began_at = {
        machine: at - _ONE_LISTING if paged_at.get(machine, 0) >= at - _ONE_LISTING else at
        for machine, at in listed_at.items()
    }
    names: dict[str, dict[str, Variant]] = defaultdict(dict)
    for row in rows:
        if row.name and row.at >= began_at[row.machine]:
            variant = Variant(row.fingerprint, [], row.event_id)
            names[row.name].setdefault(row.fingerprint, variant).machines.append(row.machine)
    items = []
    for name, variants in names.items():
        present = {machine for variant in variants.values() for machine in variant.machines}
        ranked = sorted(variants.values(), key=lambda variant: -len(variant.machines))
        items.append(FleetItem(kind, name, ranked, sorted(listed_at.keys() - present)))
    return items
