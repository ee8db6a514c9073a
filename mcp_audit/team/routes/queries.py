"""`POST /v1/queries/NAME`, the other end of `index.readers.TeamReader`."""

import inspect
from collections.abc import Callable
from typing import Any

from sqlalchemy.exc import DataError
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from mcp_audit.dashboard.replies import json_reply
from mcp_audit.errors import AuditError
from mcp_audit.index import detail, findings, listing, queries, sessions
from mcp_audit.index.filters import now
from mcp_audit.index.inventory import inventory
from mcp_audit.index.query_names import QUERY_NAMES
from mcp_audit.index.readers import ROUTE, from_plain, hints_of, parameters_of, to_plain
from mcp_audit.index.stats import stats
from mcp_audit.reports.contents import report_on
from mcp_audit.story.building import story_named
from mcp_audit.team.db import indexing
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.maintenance import survived
from mcp_audit.team.routes.limits import MAX_BODY, read_body
from mcp_audit.wire import exact

INDEX_WAIT_SECONDS = 20.0
_MISMATCH = "the command and the team server may be of different releases"

_SHARED: list[Callable[..., Any]] = [
    *(listing.page, listing.touched, listing.with_members, detail.with_arguments, sessions.around),
    *(detail.detail, queries.session_rows, queries.machine_names, queries.why_nothing),
    *(findings.list_findings, findings.finding_detail, findings.findings_named, stats, story_named),
    *(report_on, queries.lines_at, listing.newest_ref, inventory),
]
QUERIES = {QUERY_NAMES[query.__name__].route: query for query in _SHARED}


def route(database: Database) -> Route:
    async def endpoint(request: Request) -> Response:
        body = await read_body(request, MAX_BODY)
        return await run_in_threadpool(_answer, database, request.path_params["name"], body)

    return Route(ROUTE + "{name}", endpoint, methods=["POST"])


def _answer(database: Database, name: str, body: bytes) -> Response:
    if name not in QUERIES:
        raise AuditError(f"there is no query {name[:100]!r}; {_MISMATCH}")
    query, asked_at = QUERIES[name], now()
    arguments = _arguments(query, body)
    if query is listing.newest_ref:
        query = indexing.settled_ref
    with survived("indexing"):
        indexing.catch_up(database, asked_at, INDEX_WAIT_SECONDS)
    with database.reading() as connection:
        unindexed = indexing.unindexed(connection, asked_at)
        try:
            result = query(indexing.view_of(connection), **arguments)
        except (DataError, OverflowError, UnicodeEncodeError):
            raise AuditError(
                "an argument holds a number or a character that the database cannot take"
            ) from None
    return json_reply({"result": to_plain(result), "unindexed": unindexed})


def _arguments(query: Callable[..., Any], body: bytes) -> dict[str, Any]:
    hints, own = hints_of(query), parameters_of(query)
    try:
        sent = {own[name]: value for name, value in {**exact.loads(body)}.items()}
        inspect.signature(query).bind(None, **sent)
        return {name: from_plain(value, hints[name], is_checked=True) for name, value in sent.items()}
    except (ValueError, TypeError, KeyError) as error:
        raise AuditError(f"the query's arguments do not fit ({error}); {_MISMATCH}") from None
