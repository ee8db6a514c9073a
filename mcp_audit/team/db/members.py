"""What each joined machine last said about itself: which version of the policy it runs, or that it has left."""

from typing import Any

from sqlalchemy import Connection, select

from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import format_moment, now
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.tables import members


def note(database: Database, machine: str, version: str, problem: str = "", has_left: bool = False) -> None:
    said = {
        "policy": storable(version, 64),
        "problem": storable(problem, 1000),
        "at": now(),
        "has_left": int(has_left),
    }
    with database.writing(machine) as connection:
        if not connection.execute(members.update().where(members.c.machine == machine).values(said)).rowcount:
            connection.execute(members.insert().values(said | {"machine": machine}))


def policy_states(connection: Connection, served: str) -> dict[str, dict[str, Any]]:
    """By machine. One that never joined, such as one with an older release, is not among them."""
    return {
        row.machine: {
            "state": "left" if row.has_left else "current" if row.policy == served else "outdated",
            "version": row.policy,
            "problem": row.problem,
            "at": format_moment(row.at),
        }
        for row in connection.execute(select(members))
    }
