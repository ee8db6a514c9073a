"""Calling a team server. It uses urllib, since httpx would stay in a tap's memory for good."""

import http.client
import os
import time
import urllib.request
from typing import Any
from urllib.parse import urlsplit

from mcp_audit.errors import AuditError
from mcp_audit.settings import MIB, Approvals, Settings
from mcp_audit.system.tls import client_context
from mcp_audit.textfile import decode_utf8
from mcp_audit.wire import exact
from mcp_audit.wire.address import is_loopback

TIMEOUT = 5.0
# Pauses between attempts: enough to reach another replica, yet the agent still gets a refusal in time.
_PAUSES = (0.2, 0.8, 2.0)
_LONGEST_REPLY = 256 * MIB


def agent_client(settings: Settings) -> "TeamServer":
    """For a machine that has joined with an agent token."""
    assert settings.team
    return client_of(settings.team["server"], settings.team.get("ca_file"), settings.team["token_file"])


def admin_client(settings: Settings) -> "TeamServer":
    """For `--team`. Raises AuditError, with the fix, unless `join` was given an admin token."""
    team = settings.team
    if team is None or "admin_token_file" not in team:
        cause = "an agent token cannot read the team's record" if team else "no team server is set up"
        url = team["server"] if team else "URL"
        raise AuditError(f"{cause}; run `mcp-audit join {url}` with an admin token")
    return client_of(team["server"], team.get("ca_file"), team["admin_token_file"])


def client_of(
    server: str, ca_file: str | None, token_file: str = "", token: str | None = None
) -> "TeamServer":
    section: Approvals = {"server": server, "token_file": token_file}
    return TeamServer(section | {"ca_file": ca_file} if ca_file else section, "team", token)


class TeamServer:
    def __init__(self, section: Approvals, name: str = "approvals", token: str | None = None) -> None:
        """`name` is the config's section, for messages. A `token` takes the place of the one that it names."""
        self._section, self._name, self._given_token = section, name, token
        self._url: str = section["server"]
        self._opener: urllib.request.OpenerDirector | None = None

    def call(
        self, method: str, path: str, body: Any = None, patience: float | None = None
    ) -> tuple[int, dict[str, Any]]:
        """Return the status and the reply. Every call is safe to repeat, so a temporary failure is retried.

        `patience` is how many seconds the reply may take, if not `TIMEOUT`.
        """
        headers = {"Authorization": f"Bearer {self._token()}", "Content-Type": "application/json"}
        data = None if body is None else exact.dumps(body)
        deadline = time.monotonic() + TIMEOUT
        for pause in (*_PAUSES, TIMEOUT):
            try:
                status, reply = self._exchange(
                    urllib.request.Request(self._url + path, data, headers, method=method),
                    patience or TIMEOUT,
                )
                if status < 500 and status not in (408, 429):
                    return status, reply
                cause = f"HTTP {status}"
            except (OSError, http.client.HTTPException) as error:
                cause = str(getattr(error, "reason", None) or error)
            if time.monotonic() + pause >= deadline:
                break
            time.sleep(pause)
        raise AuditError(f"the team server {self._url} cannot be reached ({cause})")

    def ask(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        """`call`, for when anything but success is an AuditError."""
        status, reply = self.call(method, path, body)
        if not 200 <= status < 300:
            raise AuditError(
                f"the team server {self._url} answered HTTP {status}: {str(reply.get('error', ''))[:300]}"
            )
        return reply

    def _exchange(self, request: urllib.request.Request, timeout: float) -> tuple[int, dict[str, Any]]:
        self._opener = self._opener or self._new_opener()
        with self._opener.open(request, timeout=timeout) as response:
            status, body = response.status, response.read(_LONGEST_REPLY)
        try:
            reply = exact.loads(body)
        except ValueError:
            reply = None
        return status, reply if isinstance(reply, dict) else {}

    def _new_opener(self) -> urllib.request.OpenerDirector:
        """Build an opener that follows no redirects, since they would carry the token elsewhere."""
        opener, parts = urllib.request.OpenerDirector(), urlsplit(self._url)
        if not is_loopback(parts.hostname or ""):
            proxy = urllib.request.getproxies().get(parts.scheme, "")
            if proxy.startswith("socks") and not urllib.request.proxy_bypass(parts.netloc):
                variable = f"{parts.scheme.upper()}_PROXY"
                raise AuditError(
                    f"{variable} must look like http://host:port; correct it, or add the team server to NO_PROXY"
                )
            opener.add_handler(urllib.request.ProxyHandler())
        if parts.scheme == "http":
            opener.add_handler(urllib.request.HTTPHandler())
            return opener
        try:
            context = client_context(self._section.get("ca_file"))
        except OSError as error:
            raise AuditError(f"cannot load {self._name}.ca_file: {error.strerror}") from None
        opener.add_handler(urllib.request.HTTPSHandler(context=context))
        return opener

    def _token(self) -> str:
        """Read the token. This is done at every call, so that a replaced token needs no restart."""
        if self._given_token is not None:
            source, token = "the input", self._given_token
        elif variable := self._section.get("token_env"):
            source, token = f"${variable}", os.environ.get(variable, "").strip()
        else:
            try:
                with open(source := self._section["token_file"], "rb") as file:
                    token = decode_utf8(source, file.read(1024)).strip()
            except OSError as error:
                raise AuditError(f"the token file {source} cannot be read: {error.strerror}") from None
        if not (token.isascii() and token.isidentifier()):
            raise AuditError(f"{source} holds no token; put there what `mcp-audit tokens create` printed")
        return token
