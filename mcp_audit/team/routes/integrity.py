"""The routes by which a machine lets its log be checked, and by which an admin acknowledges what was found."""

from functools import partial
from typing import Any

import msgspec
from starlette.requests import Request
from starlette.routing import Route

from mcp_audit.dashboard.replies import post, text_in
from mcp_audit.errors import AuditError
from mcp_audit.index.envelope import storable
from mcp_audit.shipper.log_check import LogCheck
from mcp_audit.team.db import periodic_findings, reviews, signatures
from mcp_audit.team.db.database import Database
from mcp_audit.units import parse_time


def agent_routes(database: Database) -> list[Route]:
    return [post("/v1/enroll", partial(_enroll, database)), post("/v1/checks", partial(_check, database))]


def admin_routes(database: Database) -> list[Route]:
    return [post("/api/machines/{name}/acknowledge", partial(_acknowledge, database))]


def _enroll(database: Database, request: Request, sent: dict[str, Any]) -> dict[str, str]:
    return signatures.enroll(database, request.state.user, text_in(sent, "public_key"))._asdict()


def _check(database: Database, request: Request, sent: dict[str, Any]) -> dict[str, str]:
    try:
        check = msgspec.convert(sent, LogCheck)
        msgspec.json.encode(check)  # which refuses a lone surrogate
    except (msgspec.ValidationError, UnicodeEncodeError) as error:
        raise AuditError(f"the body is not the result of a check: {error}") from None
    periodic_findings.note_check(database, request.state.user, check)
    return {"status": "ok"}


def _acknowledge(database: Database, request: Request, sent: dict[str, Any]) -> dict[str, int]:
    try:
        until = parse_time(text_in(sent, "until")) // 1000
    except ValueError:
        raise AuditError("`until` must be the time of the latest break that you reviewed") from None
    machine, reason = storable(request.path_params["name"]), text_in(sent, "reason", "")
    return {"acknowledged": reviews.acknowledge(database, machine, request.state.user, reason, until)}
