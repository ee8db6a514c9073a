"""Each log's chain as the database holds it, and the findings that its breaks become."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, and_, bindparam, delete, func, select, update

from mcp_audit.index.entry import id_of, rank_of
from mcp_audit.index.filters import format_moment, now
from mcp_audit.index.tables import findings
from mcp_audit.index.upsert import chunks, upsert
from mcp_audit.log.findings import digest
from mcp_audit.team.db.continuity import GAP, RULES, Break, Chain, read_spans
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.tables import chains

_MOST_FINDINGS = 20  # from one batch
_MOST_SHOWN = 50  # logs, and breaks, of one machine

_LOAD = select(chains).where(chains.c.id.in_(bindparam("keys", expanding=True)))
_SAVE = upsert(chains, ["spans", "pruned", "last_at"])
# An open finding keeps its first evidence; an acknowledged one opens again.
_RAISE = upsert(findings, ["why", "event_id", "ref", "at", "accepted_at"], where="findings.accepted_at > 0")


class Evidence(NamedTuple):
    found: Break
    ref: int
    event_id: str


def key_of(machine: str, log_id: str) -> int:
    return id_of(machine, log_id)


def is_open_break() -> ColumnElement[bool]:
    return and_(findings.c.rule.in_(RULES), findings.c.accepted_at == 0)


def count_open(connection: Connection) -> dict[str, int]:
    by_rule = select(findings.c.rule, func.count()).where(is_open_break()).group_by(findings.c.rule)
    return dict.fromkeys(RULES, 0) | dict(connection.execute(by_rule).all())


def load(connection: Connection, machine: str, log_ids: Collection[str]) -> dict[str, Chain]:
    loaded = {log_id: Chain(log_id) for log_id in log_ids}
    for keys in chunks([key_of(machine, log_id) for log_id in log_ids]):
        for row in connection.execute(_LOAD, {"keys": keys}):
            loaded[row.log_id] = Chain(row.log_id, row.spans, row.pruned)
    return loaded


def save(
    connection: Connection,
    machine: str,
    followed: Iterable[Chain],
    breaks: list[Evidence],
    at: int,
) -> list[Break]:
    """Store a chain's state, and return the breaks that were not known before."""
    rows, filled = [], set()
    for chain in followed:
        names = {"id": key_of(machine, chain.log_id), "machine": machine, "log_id": chain.log_id}
        names |= {"signed": 0, "unsigned_since": 0}
        rows.append(names | {"spans": chain.saved_spans(), "pruned": chain.pruned, "last_at": at})
        filled |= {_finding_id(machine, GAP, chain.log_id, n) for n in chain.filled}
    if rows:
        connection.execute(_SAVE, rows)
    for ids in chunks(list(filled)):
        connection.execute(delete(findings).where(findings.c.id.in_(ids)))
    firsts: dict[int, Evidence] = {}
    for evidence in breaks:
        if (key := _finding_id(machine, *evidence.found[:3])) not in filled and len(firsts) < _MOST_FINDINGS:
            firsts.setdefault(key, evidence)
    return [one.found for key, one in firsts.items() if _raise(connection, key, machine, one, at)]


def acknowledge(database: Database, machine: str, until: int) -> int:
    """Close a machine's breaks, except any newer than those that the person saw. Returns how many."""
    seen = update(findings).where(findings.c.machine == machine, is_open_break(), findings.c.at <= until)
    with database.writing(f"machine {machine}") as connection:
        return connection.execute(seen.values(accepted_at=now())).rowcount


def logs_by_machine(connection: Connection) -> dict[str, list[dict[str, Any]]]:
    """Each machine's logs, latest first."""
    logs: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in connection.execute(select(chains).order_by(chains.c.last_at.desc())):
        if len(logs[row.machine]) < _MOST_SHOWN and (spans := read_spans(row.spans)):
            missing = [[one.last + 1, two.first - 1] for one, two in pairwise(spans) if two.after_gap]
            extent = {"first": spans[0].first, "last": spans[-1].last, "missing": missing}
            head = {"head": spans[-1].hash, "last_at": format_moment(row.last_at)}
            logs[row.machine].append({"log_id": row.log_id, **extent, **head})
    return logs


def breaks_by_machine(connection: Connection) -> dict[str, list[dict[str, Any]]]:
    """Each machine's unacknowledged breaks, earliest first."""
    breaks: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for row in connection.execute(
        select(findings).where(is_open_break()).order_by(findings.c.at, findings.c.ref)
    ):
        if len(breaks[row.machine]) < _MOST_SHOWN:
            said = {"rule": row.rule, "why": row.why, "log": row.excerpt, "event_id": row.event_id}
            breaks[row.machine].append(said | {"at": format_moment(row.at)})
    return breaks


def _finding_id(machine: str, rule: str, log_id: str, n: int) -> int:
    # The findings in events have ids made of two names, so no event can overwrite one of these.
    return id_of("chain", machine, rule, log_id, str(n))


def _raise(connection: Connection, key: int, machine: str, evidence: Evidence, at: int) -> bool:
    found, ref, event_id = evidence
    finding = {
        "id": key,
        "machine": machine,
        "server": "",
        "tool": "",
        "rule": found.rule,
        "excerpt": f"log {found.log_id}",
        "why": found.why,
        "event_id": event_id,
        "severity": rank_of("high" if found.rule == GAP else "critical"),
        "in_call": 1,
        "ref": ref,
        "at": at,
        "accepted_at": 0,
        "public_id": digest(str(key)),
        "place": "",  # so that no line from the machine itself can close it
        "times": 1,
        "first_at": at,
        "state": "",
    }
    return connection.execute(_RAISE, finding).rowcount > 0
