"""Each log's chain as the database holds it."""

from collections import defaultdict
from collections.abc import Collection
from itertools import pairwise
from typing import Any

from sqlalchemy import Connection, bindparam, select

from mcp_audit.index.entry import id_of
from mcp_audit.index.filters import format_moment
from mcp_audit.index.sql import chunks
from mcp_audit.team.db import own_findings
from mcp_audit.team.db.continuity import Chain, read_spans
from mcp_audit.team.db.own_findings import GAP, OTHER_KEY, OwnFinding
from mcp_audit.team.db.tables import chains, upsert

_MOST_FINDINGS = 20  # from one batch
_MOST_SHOWN = 50  # logs of one machine

_LOAD = select(chains).where(chains.c.id.in_(bindparam("keys", expanding=True)))
_SAVE = upsert(chains, ["spans", "pruned", "last_at", "signed", "unsigned_since", "clock"])


def key_of(machine: str, log_id: str) -> int:
    return id_of(machine, log_id)


def load(connection: Connection, machine: str, log_ids: Collection[str]) -> dict[str, Chain]:
    loaded = {log_id: Chain(log_id) for log_id in log_ids}
    for keys in chunks([key_of(machine, log_id) for log_id in log_ids]):
        for row in connection.execute(_LOAD, {"keys": keys}):
            loaded[row.log_id] = Chain(
                row.log_id, row.spans, row.pruned, row.signed, row.unsigned_since, row.clock
            )
    return loaded


def has_any(connection: Connection, machine: str) -> bool:
    return connection.scalar(select(chains.c.id).where(chains.c.machine == machine).limit(1)) is not None


def save(
    connection: Connection, machine: str, followed: Collection[Chain], breaks: list[OwnFinding], at: int
) -> list[OwnFinding]:
    """Store the chains' state, and return the breaks that were not known before."""
    rows = [
        {
            "id": key_of(machine, chain.log_id),
            "machine": machine,
            "log_id": chain.log_id,
            "spans": chain.saved_spans(),
            "pruned": chain.pruned,
            "last_at": at,
            "signed": chain.signed,
            "unsigned_since": chain.unsigned_since,
            "clock": chain.clock,
        }
        for chain in followed
    ]
    if rows:
        connection.execute(_SAVE, rows)
    filled = {OwnFinding(machine, GAP, chain.log_id, str(n)).key for chain in followed for n in chain.filled}
    own_findings.resolve(connection, filled, "The missing lines arrived, and fit the chain at both ends.")
    firsts: dict[int, OwnFinding] = {}
    for found in breaks:
        if found.key not in filled and len(firsts) < _MOST_FINDINGS:
            firsts.setdefault(found.key, found)
    # Every checkpoint by another key would raise that finding again.
    return [one for one in firsts.values() if own_findings.add(connection, one, at, one.rule != OTHER_KEY)]


def logs_by_machine(connection: Connection) -> dict[str, list[dict[str, Any]]]:
    """Each machine's logs, latest first."""
    logs: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in connection.execute(select(chains).order_by(chains.c.last_at.desc())):
        if len(logs[row.machine]) < _MOST_SHOWN and (spans := read_spans(row.spans)):
            missing = [
                [one.last + 1, two.first - 1]
                for one, two in pairwise(spans)
                if two.gap and one.last + 1 < two.first
            ]
            extent = {"first": spans[0].first, "last": spans[-1].last, "missing": missing}
            head = {"head": spans[-1].hash, "last_at": format_moment(row.last_at), "signed": row.signed}
            logs[row.machine].append({"log_id": row.log_id, **extent, **head})
    return logs
