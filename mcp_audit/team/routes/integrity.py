"""The routes by which a machine lets its log be checked."""

from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.routing import Route

from mcp_audit.dashboard.replies import post, text_in
from mcp_audit.team.db import signatures
from mcp_audit.team.db.database import Database


def agent_routes(database: Database) -> list[Route]:
    return [post("/v1/enroll", partial(_enroll, database))]


def _enroll(database: Database, request: Request, sent: dict[str, Any]) -> dict[str, str]:
    return signatures.enroll(database, request.state.user, text_in(sent, "public_key"))._asdict()
