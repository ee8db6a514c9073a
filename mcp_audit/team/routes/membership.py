"""The routes for joining, for the team's policy, and for trying a draft of it on what the team has recorded."""

from typing import Any

import msgspec
from sqlalchemy import select
from starlette.requests import Request
from starlette.routing import Route

from mcp_audit.config.team_policy import version_of
from mcp_audit.dashboard.replies import get, post
from mcp_audit.errors import AuditError
from mcp_audit.index.early_taps import taps_without_team_policy
from mcp_audit.settings import MIB
from mcp_audit.team.db import indexing, notes, reviews
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.tables import lines

_PAGE_LINES = 500
_PAGE_BYTES = 4 * MIB


class Membership:
    def __init__(self, database: Database, policy: str) -> None:
        """`policy` is the text to hand out; empty for none."""
        self._database, self._policy, self._version = database, policy, version_of(policy.encode())

    def routes_for_any_token(self) -> list[Route]:
        return [get("/v1/whoami", self._whoami)]

    def agent_routes(self) -> list[Route]:
        return [
            post("/v1/policy", self._fetch),
            get("/v1/reviews", self._reviews),
            post("/v1/leave", self._leave),
        ]

    def admin_routes(self) -> list[Route]:
        return [get("/api/policy", self._states), get("/v1/lines", self._lines)]

    def _whoami(self, request: Request) -> dict[str, str]:
        return {"name": request.state.user, "role": request.state.role, "policy": self._version}

    def _fetch(self, request: Request, sent: dict[str, Any]) -> dict[str, str]:
        """The machine says which version it runs, and gets the text if that is another."""
        version = str(sent.get("version", ""))
        notes.save_membership(self._database, request.state.user, version, str(sent.get("problem", "")))
        if version == self._version:
            return {"version": version}
        return {"version": self._version, "text": self._policy}

    def _reviews(self, request: Request) -> dict[str, Any]:
        with self._database.reading() as connection:
            made = list(reviews.made_for(connection, request.state.user, _after(request)))
        return {"reviews": msgspec.json.decode(msgspec.json.encode(made))}

    def _leave(self, request: Request, sent: dict[str, Any]) -> dict[str, str]:
        notes.save_membership(self._database, request.state.user, "", has_left=True)
        return {}

    def _states(self, request: Request) -> dict[str, Any]:
        with self._database.reading() as connection:
            states, view = notes.policy_states(connection, self._version), indexing.view_of(connection)
            for machine, state in states.items():
                state["early_taps"] = taps_without_team_policy(view, machine)
        return {"version": self._version, "machines": states}

    def _lines(self, request: Request) -> dict[str, Any]:
        """A page of stored lines, in the order of their arrival. It is empty after the last."""
        after = _after(request)
        query = select(lines.c.ref, lines.c.machine, lines.c.body).where(lines.c.ref > after)
        if machines := request.query_params.getlist("machine"):
            query = query.where(lines.c.machine.in_(machines))
        page, size, last = [], 0, after
        with self._database.reading() as connection:
            for row in connection.execute(query.order_by(lines.c.ref).limit(_PAGE_LINES)):
                page.append([row.machine, row.body.decode(errors="replace")])
                size, last = size + len(row.body), row.ref
                if size > _PAGE_BYTES:
                    break
        return {"lines": page, "next": last}


def _after(request: Request) -> int:
    after = request.query_params.get("after", "0")
    if not (after.isdecimal() and len(after) < 19):
        raise AuditError("`after` must be a number that an earlier reply gave")
    return int(after)
