"""HTTP requests to the remote server, with the user's headers and any token. No other host is contacted."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

import httpx2

from mcp_audit._version import __version__
from mcp_audit.connect import refusals
from mcp_audit.connect.http_client import new_client
from mcp_audit.connect.message import SessionLost, Undeliverable, object_at, read
from mcp_audit.connect.target import RemoteServer
from mcp_audit.settings import MIB, defaults
from mcp_audit.text import shorten, visible
from mcp_audit.wire.address import is_loopback
from mcp_audit.wire.framing import Oversize
from mcp_audit.wire.sse import SseReader

if TYPE_CHECKING:
    from mcp_audit.connect.login import Login

MAX_MESSAGE = 512 * MIB
_MAX_ATTEMPTS = 8
_MAX_QUOTED = 300  # characters of a server's explanation


class RemoteHttp:
    def __init__(self, target: RemoteServer, token_dir: str) -> None:
        self.url = httpx2.URL(target.url)
        self.host = target.host
        self._target, self._token_dir = target, token_dir
        self._may_log_in = "authorization" not in target.headers and not self.url.userinfo
        self._login: Login | None = None
        self._http = new_client(
            headers={b"user-agent": f"mcp-audit/{__version__}".encode()}
            | {name.encode(): value for name, value in target.headers.items()},
            # A stream may be silent, and a tool may run, for as long as the client cares to wait.
            timeout=httpx2.Timeout(None, connect=30),
            limits=httpx2.Limits(max_connections=None),
            trust_env=not is_loopback(self.url.host),
        )

    @asynccontextmanager
    async def request(
        self,
        method: str,
        url: httpx2.URL,
        headers: Mapping[str, str],
        content: bytes | None = None,
        interactive: bool = False,
    ) -> AsyncIterator[httpx2.Response]:
        """Raises Undeliverable. Only an `interactive` request may send the user to the browser."""
        try:
            response = await self._send(method, url, headers, content, interactive)
            try:
                yield response
            finally:
                await response.aclose()
        except httpx2.HTTPError as error:
            # Only a connection error's text is shown, because other errors may quote a header.
            cause = str(error) if isinstance(error, httpx2.ConnectError | httpx2.ProxyError) else ""
            raise Undeliverable(
                f"the connection to {self.host} failed: {cause or type(error).__name__}"
            ) from None

    def is_same_server(self, url: httpx2.URL) -> bool:
        ours = self.url
        return (url.host, url.port) == (ours.host, ours.port) and url.scheme in (ours.scheme, "https")

    async def refusal(self, response: httpx2.Response, in_session: bool = False) -> Undeliverable:
        """Turn a response with an error status into the failure to report."""
        status, body = response.status_code, await body_of(response)
        reply = read(body)
        said = refusals.said_in(body, reply, response.headers)
        cause = f"{self.host} answered HTTP {status}"
        if said:
            cause += f": {self._quoted(said, response.request)}"
        if status == 401:
            cause += "; check the credentials in its headers"
        elif (wait := response.headers.get("retry-after", "")).isdecimal():
            cause += f"; try again in {wait[:10]} s"
        if in_session and refusals.is_session_lost(status, said, reply):
            return SessionLost(cause)
        error = object_at(reply.body, "error")
        usable = isinstance(error.get("code"), int) and isinstance(error.get("message"), str)
        return Undeliverable(cause, status, error if usable else None)

    async def close(self) -> None:
        await self._http.aclose()

    async def _send(
        self,
        method: str,
        url: httpx2.URL,
        headers: Mapping[str, str],
        content: bytes | None,
        interactive: bool,
    ) -> httpx2.Response:
        has_tokens = self._may_log_in and (self._login or os.path.isdir(self._token_dir))
        token = await self._get_login().stored_token() if has_tokens else None
        rejections = 0
        for _ in range(_MAX_ATTEMPTS):
            bearer = {"authorization": f"Bearer {token}"} if token else {}
            request = self._http.build_request(method, url, headers={**headers, **bearer}, content=content)
            response = await self._http.send(request, stream=True)
            if (moved := response.next_request) is not None:
                await response.aclose()
                if moved.method != method or not self.is_same_server(moved.url):
                    place = moved.url.copy_with(userinfo=b"", query=None, fragment=None)
                    raise Undeliverable(
                        f"{self.host} redirects to {place}; if that is the server, use its URL"
                    )
                url = moved.url
            elif self._may_log_in and _wants_token(response) and rejections < 3:
                # The server has not acted on a request that it rejected, so it is safe to repeat.
                await response.aclose()
                rejections += 1
                token = await self._get_login().better_token(token, response, interactive)
            else:
                return response
        raise Undeliverable(f"{self.host} redirects in a circle")

    def _quoted(self, said: str, request: httpx2.Request) -> str:
        """A server's words, fit to show. It may repeat what it was sent, credentials included."""
        from mcp_audit.log.redaction import Redactor, looks_random

        names = {*self._target.headers, "authorization", "mcp-session-id"}
        sent = [word for name in names for word in request.headers.get(name, "").split()]
        in_url = [
            self.url.password,
            *self.url.params.values(),
            *filter(looks_random, self.url.path.split("/")),
        ]
        redactor = Redactor(defaults())
        redactor.learn([*sent, *in_url])
        # It is masked before it is cut, since half a secret would not be recognised.
        return visible(shorten(redactor.text(said[:MIB]), _MAX_QUOTED))

    def _get_login(self) -> "Login":
        if self._login is None:
            # Imported late: the SDK takes a second and 50 MB, and only servers with OAuth need it.
            from mcp_audit.connect.login import Login

            self._login = Login(self._target, self._token_dir)
        return self._login


def is_event_stream(response: httpx2.Response) -> bool:
    return response.is_success and "text/event-stream" in response.headers.get("content-type", "").lower()


async def body_of(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > MAX_MESSAGE:
            raise _too_large()
    return bytes(body)


async def events_of(response: httpx2.Response, reader: SseReader) -> AsyncIterator[tuple[str, bytes]]:
    async for chunk in response.aiter_bytes():
        for name, data in reader.feed(chunk):
            if isinstance(data, Oversize):
                raise _too_large()
            yield name, data


def _too_large() -> Undeliverable:
    return Undeliverable(f"the server sent a message of over {MAX_MESSAGE // MIB} MiB")


def _wants_token(response: httpx2.Response) -> bool:
    needs_scope = "insufficient_scope" in response.headers.get("www-authenticate", "")
    return response.status_code == 401 or (response.status_code == 403 and needs_scope)
