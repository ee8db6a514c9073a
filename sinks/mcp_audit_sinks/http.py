"""What the HTTP destinations share: one POST, and what its status means."""

import json
import math
import os
import time
from contextlib import closing
from email.utils import mktime_tz, parsedate_tz
from typing import Any, NamedTuple

import httpx

from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.sink import Failure, Refused, SendResult, Sink, SinkPaused, Unavailable
from mcp_audit_sinks.tls import tls_context

_LONGEST_REPLY = 4 * 1024 * 1024
_LONGEST_WAIT = 3600.0
_ABOUT_THE_BODY = (400, 409, 413, 422)


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            return None


def seconds_to_wait(value: object) -> float:
    """A `Retry-After`, which is seconds or a date; 0 if it is neither."""
    try:
        seconds = float(str(value))
    except ValueError:
        try:
            date = parsedate_tz(str(value))
            seconds = mktime_tz(date) - time.time() if date else 0.0
        except (ValueError, OverflowError):
            return 0.0
    return 0.0 if math.isnan(seconds) else min(max(seconds, 0.0), _LONGEST_WAIT)


class HttpSink(Sink):
    token_scheme = "Bearer"
    default_path = ""  # for a URL that names only the host

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        headers = httpx.Headers({"Content-Type": "application/json", "User-Agent": "mcp-audit"})
        # A compressed reply could inflate past any cap before we see it.
        headers["Accept-Encoding"] = "identity"
        if destination.token:
            headers["Authorization"] = f"{self.token_scheme} {destination.token}"
        elif destination.basic_auth:
            headers["Authorization"] = f"Basic {destination.basic_auth}"
        headers.update(self.own_headers())
        headers.update(destination.headers)
        self._headers = headers
        self._url = httpx.URL(self.url())
        context = tls_context(destination)
        try:
            self._client = httpx.Client(
                timeout=destination.timeout,
                verify=context,
                follow_redirects=False,
                # A proxy would carry a loopback receiver's credentials off the machine.
                trust_env=not destination.is_loopback,
            )
        except (ValueError, httpx.InvalidURL):
            names = [
                name for name in os.environ if name.lower() in ("http_proxy", "https_proxy", "all_proxy")
            ]
            shapes = "http://host:port or socks5://host:port"
            raise SinkPaused(f"{' and '.join(names) or 'the proxy'} must look like {shapes}") from None

    def url(self) -> str:
        parts = self.destination.parts
        return parts._replace(path=parts.path if parts.path.strip("/") else self.default_path).geturl()

    def own_headers(self) -> dict[str, str]:
        return {}

    def body(self, records: list[bytes]) -> bytes:
        return b"\n".join(records)

    def read_reply(self, reply: Reply, count: int) -> SendResult:
        """What a 2xx says of the `count` events that were sent."""
        return SendResult(self.describe(reply), {})

    def failure(self, reply: Reply) -> Failure:
        """What any other status says."""
        reason = self.describe(reply)
        if reply.status in (408, 425, 429) or reply.status >= 500:
            wait = seconds_to_wait(reply.headers.get("Retry-After"))
            return Unavailable(reason, wait, crashed=reply.status == 500)
        if reply.status in _ABOUT_THE_BODY:
            return Refused(reason, too_large=reply.status == 413)
        if reply.status < 400:
            return SinkPaused(f"HTTP {reply.status}: redirects are not followed; configure the final URL")
        return SinkPaused(f"{reason}; check the {'credentials' if reply.status in (401, 403) else 'URL'}")

    def send(self, records: list[bytes]) -> SendResult:
        reply = self.request("POST", self._url, self.body(records))
        if not 200 <= reply.status < 300:
            raise self.failure(reply)
        return self.read_reply(reply, len(records))

    def describe(self, reply: Reply) -> str:
        said = self.quote(reply.body.decode(errors="replace"))
        return f"HTTP {reply.status}: {said}" if said else f"HTTP {reply.status}"

    def quote(self, text: str) -> str:
        """A receiver's words, fit for an error message."""
        return " ".join(self.destination.mask(text).split())[:200]

    def close(self) -> None:
        self._client.close()

    def request(self, method: str, url: httpx.URL | str, body: bytes, without: str = "") -> Reply:
        """`without` names a header of this sink that does not apply to this request."""
        # httpx times each read alone, so a reply that trickles needs a deadline of its own.
        deadline = time.monotonic() + 3 * self.destination.timeout
        received = bytearray()
        try:
            request = httpx.Request(method, url, headers=self._headers, content=body)
            request.headers.pop(without, None)
            request.extensions = {"timeout": self._client.timeout.as_dict()}
            with closing(self._client.send(request, stream=True)) as response:
                for chunk in response.iter_raw():
                    received += chunk
                    if len(received) > _LONGEST_REPLY or time.monotonic() > deadline:
                        break
        except httpx.TimeoutException:
            raise Unavailable(f"no answer within {self.destination.timeout:g} s") from None
        except httpx.HTTPError as error:
            verb = "connect" if isinstance(error, httpx.ConnectError) else "send"
            raise Unavailable(f"cannot {verb}: {self.quote(str(error) or type(error).__name__)}") from None
        return Reply(response.status_code, response.headers, bytes(received))
