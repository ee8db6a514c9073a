"""Authentication and roles. Every request passes through here, and is refused unless a route grants it."""

import re
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Match
from starlette.types import ASGIApp, Receive, Scope, Send

from mcp_audit.dashboard.replies import json_reply
from mcp_audit.team.db import tokens
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.tokens import ADMIN, TokenOwner
from mcp_audit.team.routes.limits import read_body

ANYONE = "anyone"
COOKIE = "mcp_audit_session"

_REFUSALS = {
    ADMIN: "an admin token reads and answers; a machine needs an agent token",
    tokens.AGENT: "an agent token only sends events and asks for approval; this needs an admin token",
}

# The sign-in page has its style inline, since no other file is served without a token.
_PAGE = Path(__file__).with_name("sign_in.html").read_text(encoding="utf-8")
_STYLE = b64encode(sha256(re.split("</?style>", _PAGE)[1].encode()).digest()).decode()
_POLICY = f"default-src 'none'; style-src 'sha256-{_STYLE}'; form-action 'self'; frame-ancestors 'none'"


class Grant(NamedTuple):
    roles: tuple[str, ...]
    routes: Sequence[BaseRoute]


class Access:
    def __init__(self, app: ASGIApp, database: Database, grants: Sequence[Grant], is_https: bool) -> None:
        self._app, self._database, self._grants, self._is_https = app, database, grants, is_https

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        # Only an admin is told that a path matches no route.
        roles = next((roles for roles, routes in self._grants if _matches(routes, scope)), (ADMIN,))
        app = self._app
        if ANYONE in roles:
            pass
        elif (request.method, scope["path"]) == ("POST", "/"):
            app = await self._sign_in(request)
        elif owner := await run_in_threadpool(self._owner, request):
            if owner.role not in roles:
                raise HTTPException(403, _REFUSALS[owner.role])
            request.state.user, request.state.role = owner
        elif scope["path"] == "/":
            app = sign_in_page()
        else:
            raise HTTPException(
                401, "the token is missing, unknown or revoked", {"WWW-Authenticate": "Bearer"}
            )
        await app(scope, receive, send)

    def _owner(self, request: Request) -> TokenOwner | None:
        if "authorization" in request.headers:
            scheme, _, token = request.headers["authorization"].partition(" ")
            return tokens.owner_of(self._database, token.strip()) if scheme.lower() == "bearer" else None
        if COOKIE not in request.cookies:
            return None
        if request.method not in ("GET", "HEAD"):
            _require_own_page(request)
        return tokens.owner_of_session(self._database, request.cookies[COOKIE])

    async def _sign_in(self, request: Request) -> Response:
        """Handle the sign-in form. It posts to the address that shows it, so a shared link's #fragment survives."""
        form = parse_qs((await read_body(request, 4096)).decode("latin-1"))
        token = form.get("token", [""])[0].strip()
        owner = await run_in_threadpool(tokens.owner_of, self._database, token)
        if owner is None:
            return sign_in_page("That token is unknown or revoked.")
        if owner.role != ADMIN:
            return sign_in_page("That is a machine's token. The dashboard needs an admin token.", 403)
        _require_own_page(request)
        session = await run_in_threadpool(tokens.sign_in, self._database, token)
        response = RedirectResponse("./", 303)
        # Lax, so that a link in a chat message opens signed in.
        response.set_cookie(
            COOKIE, session, tokens.SESSION_SECONDS, secure=self._is_https, httponly=True, samesite="lax"
        )
        return response


def sign_out(database: Database, request: Request) -> Response:
    tokens.sign_out(database, request.cookies.get(COOKIE, ""))
    response = json_reply({})
    response.delete_cookie(COOKIE)
    return response


def _matches(routes: Sequence[BaseRoute], scope: Scope) -> bool:
    return any(route.matches(scope)[0] is Match.FULL for route in routes)


def _require_own_page(request: Request) -> None:
    """Refuse other origins. A browser also sends the cookie for related sites, such as another port here."""
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_ours = headers["sec-fetch-site"] == "same-origin"
    else:
        is_ours = headers.get("origin", "").partition("://")[2] == headers.get("host")
    if not is_ours:
        raise HTTPException(403, "this request did not come from the dashboard")


def sign_in_page(problem: str = "", status: int = 401) -> Response:
    """The sign-in page. `problem` is not escaped, so it must be our own text and never the caller's."""
    headers = {"Content-Security-Policy": _POLICY, "WWW-Authenticate": "Bearer"}
    return HTMLResponse(_PAGE.replace("{problem}", problem), status, headers)
