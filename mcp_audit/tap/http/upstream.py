"""The connection to the target, and the way back for its responses."""

import asyncio
from functools import partial
from typing import Protocol, cast

import httptools

from mcp_audit.recorder.frames import DATA, OPEN, RESPONSE, Frame
from mcp_audit.tap.http import heads
from mcp_audit.tap.http.dial import cause_of
from mcp_audit.tap.http.endpoint import EndpointRewriter
from mcp_audit.tap.http.exchange import Exchange
from mcp_audit.tap.http.feed import Side
from mcp_audit.tap.http.proxy import Proxy


class Client(Protocol):
    """The connection whose requests an `Upstream` carries."""

    transport: asyncio.Transport

    def hold(self, reason: str) -> None: ...

    def release(self, reason: str) -> None: ...

    def respond(
        self, batch: list[Frame], out: bytes, source: Side, finished: bool = False, keep_alive: bool = True
    ) -> None: ...

    def upstream_failed(self, cause: str) -> None: ...


class Upstream(Side):
    def __init__(self, proxy: Proxy, client: Client) -> None:
        super().__init__()
        self._client = client
        self._proxy = proxy
        self._unsent: list[bytes] | None = []  # until we are connected
        self._wants_eof = False
        self._closed = False
        self._parser = self._new_parser()
        self._exchange: Exchange | None = None
        self._frames: list[Frame] = []
        self._out: list[bytes] = []
        self._headers: heads.Headers = []
        self._reason = b""
        self._head_size = 0
        self._in_body = self._chunked = self._until_close = self._complete = self._keep_alive = False
        self._rewriter: EndpointRewriter | None = None
        self._dialing = asyncio.create_task(self._dial())

    def expect(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def write(self, data: bytes) -> None:
        if self._unsent is not None:
            self._unsent.append(data)
            if len(self._unsent) > 4:
                self._client.hold("upstream")
        elif self._is_open():
            self.transport.write(data)

    def write_eof(self) -> None:
        """The client has no more to say. Whether that cancels its request is for the server to decide."""
        self._wants_eof = True
        if self._unsent is None and self._is_open():
            if self.transport.can_write_eof():
                self.transport.write_eof()
            else:
                self._client.transport.close()

    def close(self) -> None:
        self._closed, self._exchange = True, None
        self._client.release("upstream")
        if self._unsent is None:
            self.transport.close()
        else:
            self._dialing.cancel()

    def hold(self, reason: str) -> None:
        if self._unsent is None:
            super().hold(reason)

    def _is_open(self) -> bool:
        """A connection can still be made just after `close`, and uvloop raises on a write to a closed one."""
        return not (self._closed or self.transport.is_closing())

    async def _dial(self) -> None:
        try:
            await self._proxy.dialer.dial(lambda: self)
        except OSError as error:
            self._fail(f"cannot reach {self._proxy.target.address}: {cause_of(error)}")

    def _fail(self, cause: str) -> None:
        if not self._closed:
            self._client.upstream_failed(cause)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        unsent, self._unsent = self._unsent or [], None
        self._client.release("upstream")
        self.write(b"".join(unsent))
        if self._wants_eof:
            self.write_eof()

    def connection_lost(self, exc: Exception | None) -> None:
        if (
            self._exchange
            and self._in_body
            and self._until_close
            and not isinstance(exc, ConnectionResetError)
        ):
            self._keep_alive = False
            self.on_message_complete()
            self._pass_on()
        else:
            self._fail(
                f"{self._proxy.target.address} closed the connection" + (f": {cause_of(exc)}" if exc else "")
            )

    def pause_writing(self) -> None:
        self._client.hold("upstream")

    def resume_writing(self) -> None:
        self._client.release("upstream")

    def data_received(self, data: bytes) -> None:
        problem = None
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            problem = "sent something that is not an HTTP/1.1 response"
        self._head_size = 0 if self._in_body or self._complete else self._head_size + len(data)
        if self._head_size > heads.MAX_HEAD:
            problem = "sent a response head of more than 128 KiB"
        self._pass_on()
        if problem:
            self._fail(f"{self._proxy.target.address} {problem}")

    def _pass_on(self) -> None:
        batch, out, complete = self._frames, b"".join(self._out), self._complete
        self._frames, self._out, self._complete = [], [], False
        if complete:
            self._client.respond(batch, out, self, finished=True, keep_alive=self._keep_alive)
        elif batch or out:
            self._client.respond(batch, out, self)

    def _new_parser(self) -> httptools.HttpResponseParser:
        parser = httptools.HttpResponseParser(self)
        # We write the head out afresh, so sloppy line ends in it cannot mislead the client.
        parser.set_dangerous_leniencies(
            lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        return parser

    def on_message_begin(self) -> None:
        if self._exchange is None:
            raise ValueError("a response that nobody asked for")
        self._headers, self._reason = [], b""

    def on_status(self, reason: bytes) -> None:
        self._reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        exchange, parser, headers = self._exchange, self._parser, self._headers
        assert exchange
        status, by_name, request = parser.get_status_code(), heads.index(headers), exchange.head
        if status < 100 or status == 101:
            raise ValueError("what follows would be neither a body nor another response")
        if heads.size_of(headers) > heads.MAX_HEAD:
            self._head_size = heads.MAX_HEAD + 1
            raise ValueError("the head is too large")
        if b"location" in by_name:
            headers = [
                (name, self._local_url(request, v) if name.lower() == b"location" else v)
                for name, v in headers
            ]
        version = parser.get_http_version().encode()
        self._out.append(b"HTTP/%b %d %b\r\n%b\r\n" % (version, status, self._reason, heads.lines(headers)))
        self._headers = []
        if status < 200:
            return
        exchange.answering = self._in_body = True
        self._chunked = by_name.get(b"transfer-encoding", b"").lower().endswith(b"chunked")
        self._until_close = not self._chunked and b"content-length" not in by_name
        self._keep_alive = parser.should_keep_alive()
        self._frames.append(
            (OPEN, RESPONSE, exchange.number, 0, heads.response_for_recorder(status, by_name))
        )
        if status == 401:
            self._proxy.saw_challenge(
                by_name.get(b"www-authenticate", b""), b"authorization" in request.by_name
            )
        is_stream = (
            request.method == b"GET" and b"text/event-stream" in by_name.get(b"content-type", b"").lower()
        )
        if is_stream and not by_name.keys() & {b"content-length", b"content-encoding"}:
            self._rewriter = EndpointRewriter(partial(self._local_url, request))
        if request.method == b"HEAD" or status in (204, 304):
            # The parser cannot be told that no body follows.
            self._parser, self._chunked = self._new_parser(), False
            self.on_message_complete()

    def on_body(self, body: bytes) -> None:
        if self._exchange and self._in_body:
            self._frames.append((DATA, RESPONSE, self._exchange.number, len(body), body))
            if self._rewriter and not self._rewriter.done:
                body = self._rewriter.feed(body)
            self._out.append(heads.chunk(body) if self._chunked else body)

    def on_message_complete(self) -> None:
        if not self._in_body:
            return
        held = self._rewriter.flush() if self._rewriter else b""
        self._out.append(heads.chunk(held) + heads.last_chunk(self._headers) if self._chunked else held)
        self._exchange, self._rewriter, self._in_body, self._complete = None, None, False, True

    def _local_url(self, request: heads.RequestHead, url: bytes) -> bytes:
        return self._proxy.target.local_url(url, request.path, request.host)
