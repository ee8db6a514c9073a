"""Calling a team server. It uses urllib, since httpx would stay in a tap's memory for good."""

import http.client
import os
import time
import urllib.request
from typing import Any
from urllib.parse import urlsplit

from mcp_audit.errors import AuditError
from mcp_audit.settings import MIB, Approvals
from mcp_audit.system.tls import client_context
from mcp_audit.textfile import decode_utf8
from mcp_audit.wire import exact
from mcp_audit.wire.address import is_loopback

TIMEOUT = 5.0
# Pauses between attempts: enough to reach another replica, yet the agent still gets a refusal in time.
_PAUSES = (0.2, 0.8, 2.0)
_LONGEST_REPLY = 256 * MIB


class TeamServer:
    def __init__(self, section: Approvals) -> None:
        self._section = section
        self._url: str = section["server"]
        self._opener: urllib.request.OpenerDirector | None = None

    def call(self, method: str, path: str, body: Any = None) -> tuple[int, dict[str, Any]]:
        """Return the status and the reply. Every call is safe to repeat, so a temporary failure is retried."""
        headers = {"Authorization": f"Bearer {self._token()}", "Content-Type": "application/json"}
        data = None if body is None else exact.dumps(body)
        deadline = time.monotonic() + TIMEOUT
        for pause in (*_PAUSES, TIMEOUT):
            try:
                status, reply = self._exchange(
                    urllib.request.Request(self._url + path, data, headers, method=method)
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

    def _exchange(self, request: urllib.request.Request) -> tuple[int, dict[str, Any]]:
        self._opener = self._opener or self._new_opener()
        with self._opener.open(request, timeout=TIMEOUT) as response:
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
            raise AuditError(f"cannot load approvals.ca_file: {error.strerror}") from None
        opener.add_handler(urllib.request.HTTPSHandler(context=context))
        return opener

    def _token(self) -> str:
        """Read the token. This is done at every call, so that a replaced token needs no restart."""
        if variable := self._section.get("token_env"):
            source, token = f"${variable}", os.environ.get(variable, "").strip()
        else:
            try:
                with open(source := self._section["token_file"], "rb") as file:
                    token = decode_utf8(source, file.read(1024)).strip()
            except OSError as error:
                raise AuditError(f"approvals.token_file {source} cannot be read: {error.strerror}") from None
        if not (token.isascii() and token.isidentifier()):
            raise AuditError(f"{source} holds no token; put there what `mcp-audit tokens create` printed")
        return token
