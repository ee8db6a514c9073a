"""Who may use the local dashboard: a browser on this machine that was given the launch URL.

The page keeps the token and sends it as a header. A cookie would not do: browsers send those to every port of
a host, so any other local web server, an MCP server included, would be handed it.
"""

import hmac
import secrets
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcp_audit.dashboard.replies import SECURITY_HEADERS, problem, text_in
from mcp_audit.errors import AuditError
from mcp_audit.wire.address import is_loopback

SIGN_IN = "/api/session"


class Keys:
    """The launch token and the one-time ticket. Both are kept in memory only, and end with the process."""

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        # The browser that we start gets a one-time ticket, since other programs can read its command line.
        self.ticket = secrets.token_urlsafe(24)

    def sign_in(self, request: Request, sent: dict[str, Any]) -> dict[str, str]:
        offered = text_in(sent, "token")
        if _same(offered, self.ticket):
            self.ticket = secrets.token_urlsafe(24)
        elif not _same(offered, self.token):
            raise AuditError("this link is out of date; use the one that `mcp-audit ui` printed")
        return {"token": self.token}


class DashboardGuard:
    def __init__(self, app: ASGIApp, keys: Keys, user: str) -> None:
        self._app, self._keys, self._user = app, keys, user

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(SECURITY_HEADERS)
            await send(message)

        scope["state"] = {"user": self._user}
        await (self._refusal(scope) or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        # A site that points its own name at 127.0.0.1 still sends that name. Any port will do, for `ssh -L`.
        name = host.rpartition(":")[0] if host.rpartition(":")[2].isdigit() else host
        if not is_loopback(name):
            return problem(403, "the dashboard answers only to localhost and loopback addresses")
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return problem(403, "the dashboard takes no requests from other sites")
        # Only a POST signs in: a GET of the same path reads an agent's session.
        is_sign_in = (scope["method"], scope["path"]) == ("POST", SIGN_IN)
        if is_sign_in or scope["path"] == "/" or scope["path"].startswith("/static/"):
            return None  # the page itself holds no data
        if not _same(headers.get("authorization", ""), f"Bearer {self._keys.token}"):
            return problem(
                401, "open the link that `mcp-audit ui` printed; its token is missing or out of date"
            )
        return None


def _same(offered: str, secret: str) -> bool:
    return hmac.compare_digest(offered.encode(errors="replace"), secret.encode())
