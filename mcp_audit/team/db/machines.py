"""The state of each machine's feed of events."""

from typing import Any

from sqlalchemy import Connection, select

from mcp_audit.index.filters import format_moment
from mcp_audit.index.sql import chunks
from mcp_audit.index.tables import HOUR
from mcp_audit.team.db import chains, notes, own_findings, periodic_findings, signatures
from mcp_audit.team.db.tables import entries, machines, series, tokens
from mcp_audit.team.db.tokens import AGENT

_STATES = ("broken", "silent", "partial", "unchained", "intact")


def names_in_use(connection: Connection) -> list[str]:
    """The machines that have sent events or have a token, and are not retired."""
    return sorted(
        {*connection.scalars(select(machines.c.name)), *_admitted(connection)}
        - notes.retired(connection).keys()
    )


def feed_states(connection: Connection) -> list[dict[str, Any]]:
    """Every machine that has sent events or has a token, with those that need attention first."""
    heard = {row.name: row for row in connection.execute(select(machines))}
    admitted, gone, departed = _admitted(connection), notes.retired(connection), notes.departed(connection)
    logs, breaks = chains.logs_by_machine(connection), own_findings.open_by_machine(connection)
    closed, checks = (
        own_findings.closed_by_machine(connection),
        periodic_findings.checks_by_machine(connection),
    )
    keys, without_content = signatures.keys_by_machine(connection), sending_no_content(connection)
    found = []
    for name in heard.keys() | admitted:
        row = heard.get(name)
        state = _state(row, logs[name], {found["rule"] for found in breaks[name]})
        found.append(
            {
                "name": name,
                "chain": state,
                "is_whole": bool(logs[name])
                and state != "partial"
                and not _has_broken(breaks[name] + closed[name]),
                "has_left": name in departed,
                "revoked": name not in admitted,
                "retired": gone[name]._asdict() if name in gone else None,
                "last_at": format_moment(row.last_at) if row else None,
                **{count: getattr(row, count, 0) for count in ("events", "unchained", "stubs")},
                "sends_no_content": name in without_content,
                "logs": logs[name],
                "breaks": breaks[name],
                "closed": closed[name],
                "check": checks.get(name),
                "key": keys.get(name),
            }
        )
    return sorted(
        found, key=lambda machine: (not machine["breaks"], _STATES.index(machine["chain"]), machine["name"])
    )


def sending_no_content(connection: Connection) -> set[str]:
    """The machines whose latest call came from a sink with `content: false`."""
    # A call to a model comes without its content from any sink that does not ask for prompts.
    is_telling = (series.c.calls > 0) & (series.c.source != "model")
    by_age = select(series.c.machine, series.c.id).where(is_telling).order_by(series.c.last_at)
    latest = list(dict(connection.execute(by_age).all()).values())
    content = select(entries.c.content).where(entries.c.series == series.c.id).order_by(entries.c.at.desc())
    bare = select(series.c.machine).where(content.limit(1).scalar_subquery() == "withheld")
    return {name for some in chunks(latest) for name in connection.scalars(bare.where(series.c.id.in_(some)))}


def _admitted(connection: Connection) -> set[str]:
    return set(
        connection.scalars(select(tokens.c.name).where(tokens.c.role == AGENT, tokens.c.revoked_at == 0))
    )


def _has_broken(found: list[own_findings.ListedFinding]) -> bool:
    """A break that an admin acknowledged still counts. One that closed by itself has a reason, and no name."""
    return any(one["is_break"] and (one["closed_by"] or not one["reason"]) for one in found)


def _state(machine: Any, logs: list[dict[str, Any]], open_rules: set[str]) -> str:
    if open_rules.difference(own_findings.NOTICES):
        return "broken"
    if own_findings.SILENT in open_rules:
        return "silent"
    if not logs:
        return "unchained" if machine else "silent"
    # Otherwise a machine could switch to a filtered feed and stay "intact" for good.
    has_lapsed = machine.unchained and logs[0]["last_at"] < format_moment(machine.last_at - HOUR)
    return "partial" if has_lapsed else "intact"
