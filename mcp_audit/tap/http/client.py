"""A client's connection: its requests go upstream one exchange at a time."""

import asyncio
import socket
from functools import partial
from typing import TYPE_CHECKING, cast

import orjson

from mcp_audit import diagnostics
from mcp_audit.recorder.frames import CLOSED, DATA, EOF, OPEN, REQUEST, RESPONSE, Frame
from mcp_audit.tap.http import heads
from mcp_audit.tap.http.exchange import Exchange
from mcp_audit.tap.http.feed import Side
from mcp_audit.tap.http.guard import TOKEN_HEADER
from mcp_audit.tap.http.heads import BadRequest, RequestHead
from mcp_audit.tap.http.proxy import Proxy
from mcp_audit.tap.http.requests import RequestReader
from mcp_audit.tap.http.upstream import Upstream

if TYPE_CHECKING:
    from mcp_audit.tap.http.gate import GatedRequest, HeldRequest

# How long a refused client may go on sending: closing under its bytes would reset our answer away.
_LINGER = 2.0
_UNREAD = RequestHead(b"", b"/", "1.0", [], False)


class ClientConnection(Side):
    def __init__(self, proxy: Proxy) -> None:
        super().__init__()
        self._proxy = proxy
        self._number = next(proxy.numbers)
        self._reader = RequestReader()
        self._exchange: Exchange | None = None
        self._upstream: Upstream | None = None
        self._frames: list[Frame] = []
        self._out: list[bytes] = []
        self._said_all = self._over = self._advancing = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        # asyncio does this only for sockets that it made itself.
        transport.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peer: str = (transport.get_extra_info("peername") or ("",))[0]
        self._proxy.on_stop.add(self._stop)

    def data_received(self, data: bytes) -> None:
        if not self._over:
            self._reader.feed(data)
            self._advance()

    def eof_received(self) -> bool:
        self._said_all = True
        exchange = self._exchange
        if self._over or not (exchange and exchange.asked and self._upstream) or exchange.held:
            return False
        if not self._reader.parts:
            self._proxy.feed.send([], self._upstream.write_eof, self)
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._proxy.on_stop.discard(self._stop)
        self._end({"cause": "the client disconnected", "by": "client"})
        self._proxy.feed.send([(CLOSED, REQUEST, self._number, 0, b"")], lambda: None, self)

    def pause_writing(self) -> None:
        if self._upstream:
            self._upstream.hold("client")

    def resume_writing(self) -> None:
        if self._upstream:
            self._upstream.release("client")

    def _stop(self) -> None:
        self._end({"cause": "the proxy was stopped", "by": "client"})

    def respond(
        self, batch: list[Frame], out: bytes, source: Side, finished: bool = False, keep_alive: bool = True
    ) -> None:
        """Pass on part of the response to the current exchange."""
        exchange = self._exchange
        if exchange is None:
            return
        if finished:
            exchange.answered = True
            batch.append((EOF, RESPONSE, exchange.number, 0, b""))
        if exchange.replies and source is not self:
            exchange.replies.read(batch)
        self._proxy.feed.send(batch, partial(self._write, out), source)
        if finished and not (keep_alive and exchange.head.keep_alive):
            self._end({})
        elif finished and exchange.asked:
            self._exchange = None
            self._advance()

    def upstream_failed(self, cause: str) -> None:
        """A request is never sent again: the server may have acted on it."""
        exchange = self._exchange
        if exchange is None or exchange.held:
            self._drop_upstream()  # it was idle, and the next request gets a new one
        elif exchange.answering:
            self._end(
                {"cause": "the client disconnected", "by": "client"} if self._said_all else {"cause": cause}
            )
        else:
            diagnostics.say("warning", cause)
            self._refuse(502, cause)

    def _advance(self) -> None:
        if self._advancing:
            return
        self._advancing = True
        parts = self._reader.parts
        while parts and not self._over:
            if self._exchange and self._exchange.asked:
                self.hold("pipelined")
                break
            part = parts.popleft()
            if type(part) is bytes:
                self._body(part)
            elif type(part) is list:
                self._request_ended(part)
            elif isinstance(part, RequestHead):
                self._begin(part)
            elif isinstance(part, BadRequest):
                self._refuse(part.status, str(part))
        else:
            self.release("pipelined")
        self._advancing = False
        self._forward()
        if self._said_all and self._exchange is None:
            self._end({})

    def _open(self, head: RequestHead) -> Exchange:
        path = self._proxy.target.upstream_path(head.path)
        self._exchange = exchange = Exchange(next(self._proxy.numbers), head, path)
        self._frames.append(
            (OPEN, REQUEST, exchange.number, 0, head.for_recorder(self._number, self._peer, path))
        )
        return exchange

    def _begin(self, head: RequestHead) -> None:
        proxy, exchange, by_name = self._proxy, self._open(head), head.by_name
        if objection := proxy.guard.objection(head.host, by_name.get(b"origin"), by_name.get(TOKEN_HEADER)):
            self._refuse(*objection)
        elif head.offers_websocket and proxy.target.declines_websockets:
            self._refuse(426, "a WebSocket cannot be recorded; use HTTP")
        elif proxy.hold and (held := proxy.hold(exchange.number, head)):
            exchange.held = held
            if by_name.get(b"expect", b"").lower() == b"100-continue":
                self.respond([], b"HTTP/1.1 100 Continue\r\n\r\n", self)
        else:
            self._send_head(exchange)

    def _send_head(self, exchange: Exchange, without: frozenset[bytes] = frozenset()) -> None:
        self._upstream = self._upstream or Upstream(self._proxy, self)
        self._upstream.expect(exchange)
        self._out.append(exchange.head.for_upstream(self._proxy.target, exchange.path, without))

    def _body(self, body: bytes) -> None:
        exchange = self._exchange
        assert exchange
        if exchange.held:
            exchange.held.add(body)
        else:
            self._frames.append((DATA, REQUEST, exchange.number, len(body), body))
            self._out.append(heads.chunk(body) if exchange.head.chunked else body)

    def _request_ended(self, trailers: heads.Headers) -> None:
        exchange = self._exchange
        assert exchange
        exchange.asked = True
        if exchange.held:
            self._judge(exchange, exchange.held)
            return
        self._frames.append((EOF, REQUEST, exchange.number, 0, b""))
        if exchange.head.chunked:
            self._out.append(heads.last_chunk(trailers))
        if exchange.answered:
            self._exchange = None

    def _judge(self, exchange: Exchange, held: "HeldRequest") -> None:
        batch, gated = held.judge(partial(self._answered, exchange))
        self._frames += [*batch, (EOF, REQUEST, exchange.number, 0, b"")]
        if gated:
            self._pass(exchange, gated)

    def _answered(self, exchange: Exchange, gated: "GatedRequest") -> None:
        if exchange is self._exchange:
            self._pass(exchange, gated)
            self._forward()

    def _pass(self, exchange: Exchange, gated: "GatedRequest") -> None:
        held, exchange.held, body = exchange.held, None, gated.body
        assert held
        if gated.reply is None:
            exchange.replies = held.reply_reader()
            self._send_head(exchange, without=frozenset({b"expect"}))
            self._out.append(heads.chunk(body) + heads.last_chunk([]) if exchange.head.chunked else body)
        else:
            batch, self._frames = self._frames + gated.frames, []
            answer = heads.own_response(gated.status, gated.reply, keep_alive=exchange.head.keep_alive)
            self.respond(batch, answer, self, finished=True)

    def _forward(self) -> None:
        if self._frames or self._out:
            batch, out, upstream = self._frames, b"".join(self._out), self._upstream
            self._frames, self._out = [], []
            self._proxy.feed.send(
                batch, partial(upstream.write, out) if upstream and out else lambda: None, self
            )

    def _refuse(self, status: int, cause: str) -> None:
        exchange = self._exchange or self._open(_UNREAD)
        if not exchange.answering:
            error = {"code": -32603, "message": f"mcp-audit: {cause}"}
            body = orjson.dumps({"jsonrpc": "2.0", "id": None, "error": error})
            answer = heads.own_response(
                status, body, keep_alive=False, head_only=exchange.head.method == b"HEAD"
            )
            why: dict[str, object] = {"cause": cause, "status": status}
            if status == 502 and self._said_all:
                # The client's end of stream was passed on, and a server takes that as a cancellation.
                why |= {"cause": "the client disconnected", "by": "client"}
            return self._end(why, answer)
        return self._end({"cause": cause})

    def _end(self, why: dict[str, object], last_words: bytes = b"") -> None:
        """Close both connections; `why` says what cut the current exchange short, if it is unfinished."""
        if self._over:
            return
        self._over = True
        exchange, batch = self._exchange, self._frames
        self._exchange, self._frames, self._out = None, [], []
        if exchange and exchange.held:
            exchange.held.withdraw(str(why.get("cause", "the connection has ended")))
        if exchange and not exchange.asked:
            batch.append((EOF, REQUEST, exchange.number, 0, b""))
        if exchange and not exchange.answered:
            batch.append((EOF, RESPONSE, exchange.number, 0, orjson.dumps(why)))
        self._drop_upstream()
        self.release("pipelined")
        self._proxy.feed.send(batch, partial(self._hang_up, last_words), self)

    def _drop_upstream(self) -> None:
        upstream, self._upstream = self._upstream, None
        if upstream:
            upstream.close()

    def _write(self, data: bytes) -> None:
        if not self.transport.is_closing():
            self.transport.write(data)

    def _hang_up(self, last_words: bytes) -> None:
        self._write(last_words)
        if self._said_all or self.transport.is_closing():
            return self.transport.close()
        try:
            self.transport.write_eof()
        except OSError:
            return self.transport.close()
        asyncio.get_running_loop().call_later(_LINGER, self.transport.close)
        return None
