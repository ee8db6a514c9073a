"""What the server notes beside the lines: an admin's reasons, retired machines, and each machine's membership."""

from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, delete, func, select

from mcp_audit.detection.reviews import MAX_REASON
from mcp_audit.errors import AuditError
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import format_moment, now
from mcp_audit.index.view import NotFound
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import defaults
from mcp_audit.team.db import own_findings
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.own_findings import LEFT, SILENT, OwnFinding
from mcp_audit.team.db.tables import findings, machines, members, retirements, tokens, upsert
from mcp_audit.team.db.tokens import AGENT

_RETIRE = upsert(retirements, ["made_by", "reason", "at", "events"])
_SAVE_MEMBER = upsert(members, ["policy", "problem", "at", "has_left"])


class Remark(NamedTuple):
    """What an admin wrote when closing something."""

    by: str
    reason: str
    at: str


def remark_in(row: Any) -> Remark:
    return Remark(row.made_by, row.reason, format_moment(row.at))


def remark_columns(by: str, reason: str) -> dict[str, str | int]:
    return {"made_by": by, "reason": checked_reason(reason), "at": now()}


def checked_reason(reason: str) -> str:
    if len(reason) > MAX_REASON:
        raise AuditError(f"the reason is longer than {MAX_REASON:,} characters; shorten it")
    return masked(reason)


def masked(reason: str, limit: int = 2 * MAX_REASON) -> str:
    """A reason without its secrets. The server has no config, so the built-in rules apply."""
    return storable(_redactor().text(reason.strip()), limit)


@cache
def _redactor() -> Redactor:
    return Redactor(defaults())


def retired(connection: Connection) -> dict[str, Remark]:
    """The machines that an admin has taken out of use, by name. One that has sent again is back in use."""
    query = select(retirements).outerjoin(machines, machines.c.name == retirements.c.machine)
    query = query.where(func.coalesce(machines.c.events, 0) == retirements.c.events)
    return {row.machine: remark_in(row) for row in connection.execute(query)}


def retire(connection: Connection, machine: str, by: str, reason: str) -> None:
    """Call it under the machine's lock."""
    events = connection.scalar(select(machines.c.events).where(machines.c.name == machine))
    has_token = select(tokens.c.name).where(tokens.c.name == machine, tokens.c.role == AGENT)
    if events is None and not connection.scalar(has_token):
        raise NotFound(f"no machine is called {machine!r}")
    if not reason.strip():
        raise AuditError("retiring a machine needs a reason; say what became of it")
    connection.execute(_RETIRE, {"machine": machine, "events": events or 0, **remark_columns(by, reason)})
    is_silence = (findings.c.machine == machine) & (findings.c.rule == SILENT)
    own_findings.close(connection, is_silence, by, "The machine was retired.")


def bring_back(connection: Connection, machine: str) -> None:
    connection.execute(delete(retirements).where(retirements.c.machine == machine))


def save_membership(
    database: Database, machine: str, version: str, problem: str = "", has_left: bool = False
) -> None:
    """Store which version of the team's policy a machine says that it runs, or that it has left."""
    said = {"policy": storable(version, 64), "problem": storable(problem, 1000), "has_left": int(has_left)}
    with database.writing(f"member {machine}") as connection:
        connection.execute(_SAVE_MEMBER, {"machine": machine, "at": now(), **said})
    if has_left:
        why = "The machine's owner left the team. That stops its log from being sent, and lifts the team's policy."
        own_findings.report(database, OwnFinding(machine, LEFT, "", "", why), can_recur=True)


def departed(connection: Connection) -> set[str]:
    """The machines that have left the team, and have not joined again."""
    return set(connection.scalars(select(members.c.machine).where(members.c.has_left > 0)))


def policy_states(connection: Connection, served: str) -> dict[str, dict[str, Any]]:
    """By machine. One that sends without having joined is not among them."""
    return {
        row.machine: {
            "state": "left" if row.has_left else "current" if row.policy == served else "outdated",
            "version": row.policy,
            "problem": row.problem,
            "at": format_moment(row.at),
        }
        for row in connection.execute(select(members))
    }
