"""Reassembling HTTP exchanges from frames, whatever protocol they carry."""

from abc import abstractmethod
from hashlib import sha256
from typing import Any, NamedTuple

import orjson

from mcp_audit.log.gaps import SHARED_FROM
from mcp_audit.log.redaction import credentials_in_url, mask_url
from mcp_audit.recorder import frames
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import REQUEST, RESPONSE
from mcp_audit.recorder.traffic import Traffic
from mcp_audit.wire import encoding
from mcp_audit.wire.framing import Oversize, Pieces, size_of
from mcp_audit.wire.sse import SseEvent, SseReader

# A compressed stream may expand by this ratio, beyond one maximum message, before it counts as a bomb.
_STREAM_RATIO = 200
_LONGEST_EVENTLESS = 64 * 1024
_START_LOST = "its start was lost with an earlier recorder"


class Payload(NamedTuple):
    """A whole body, decompressed, or the data of one server-sent event."""

    data: bytes | Oversize
    size: int  # on the wire
    event_name: str | None = None  # None for a body
    unreadable: str | None = None  # why `data` is only a summary of compressed bytes


class Body:
    """One direction of an exchange."""

    def __init__(self, content_type: str, codings: str, limit: int) -> None:
        self.is_stream = "text/event-stream" in content_type.lower()
        self.lost: str | None = None  # why the rest cannot be read
        self.unaccounted = 0  # bytes on the wire that no line stands for yet
        self.skipped = False  # whether those begin with the rest of an event that we did not see begin
        self.eventless: bytes | None = b""  # the start of a stream, for as long as it has had no event
        self._codings, self._limit = codings, limit
        self._pieces = Pieces(limit)
        self._events = SseReader(limit) if self.is_stream else None
        self._decoder: encoding.Decoder | None = None

    def join_midway(self) -> None:
        if self._events and not self._codings:
            self._events, self.skipped = SseReader(self._limit, midstream=True), True
        else:
            self.lost = _START_LOST

    def feed(self, data: bytes) -> list[Payload]:
        self.unaccounted += len(data)
        if self.lost:
            return []
        if self._events is None:
            self._pieces.add(data)
            return []
        events = []
        try:
            self._decoder = self._decoder or encoding.Decoder(self._codings, self._limit, _STREAM_RATIO)
            for piece in self._decoder.feed(data):
                events += self._events.feed(piece)
                if self.eventless is not None:
                    self.eventless += piece[: _LONGEST_EVENTLESS - len(self.eventless)]
        except encoding.Undecodable as error:
            self.lost, self._events = f"it {error}", SseReader(0)
        return [self._payload_of(event) for event in events]

    def finish(self) -> list[Payload]:
        if self.lost:
            return []
        if self._events:
            event = self._events.finish()
            return [self._payload_of(event)] if event else []
        size, body, self.unaccounted = self._pieces.size, self._pieces.take(), 0
        if not self._codings or not size:
            return [Payload(body, size)] if size else []
        if isinstance(body, Oversize):
            return [Payload(body._replace(head=b""), size)]
        try:
            return [Payload(encoding.decode(self._codings, body, self._limit), size)]
        except encoding.Undecodable as error:
            if body.lstrip().startswith((b"{", b"[")):
                return [Payload(body, size)]  # a peer that ignores the header reads it as it is
            # Compressed bytes cannot be redacted, so none are kept.
            return [Payload(Oversize(size, sha256(body).hexdigest(), b""), size, None, f"the body {error}")]

    def take_framing(self) -> int:
        """Bytes of a stream that were never part of a message: field names, comments, blank lines."""
        if self.lost or self._events is None or self._events.skipping:
            return 0
        framing = max(0, self.unaccounted - self._events.held)
        self.unaccounted -= framing
        return framing

    def _payload_of(self, event: SseEvent) -> Payload:
        size = min(size_of(event.data), self.unaccounted)
        self.unaccounted -= size
        self.eventless = None
        return Payload(event.data, size, event.name)


class RecordedExchange:
    def __init__(self, number: int, head: list[Any], time_ns: int, limit: int) -> None:
        """`head` is what the tap's `RequestHead.for_recorder` made."""
        self.number, self.began = number, time_ns
        connection, method, path, credentials, _, codings, mcp_session, agent_session, peer, program = head
        self.connection: int = connection
        self.method: str = method
        self.path: str = path  # as sent upstream; its query may hold a key
        self.credentials: list[str] = credentials
        self.mcp_session: str = mcp_session
        self.agent_session: str = agent_session
        self.program: str = program
        # This is the same for all the requests of one client, whichever TCP connections they come on.
        self.sender = hash((path, *credentials, agent_session, peer, program))
        self.status: int | None = None
        self.bodies: list[Body | None] = [Body("", codings, limit), None]
        self.open_sides = 2

    @property
    def shown_path(self) -> str:
        return mask_url(f"http://host{self.path}").removeprefix("http://host").partition("?")[0][:500]


class HttpTraffic(Traffic):
    """A base class for protocols. A subclass implements `payload` and `ended`, and other hooks as needed."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.exchanges: dict[int, RecordedExchange] = {}
        self._limit = context.settings.max_message_size
        self._url_credentials = credentials_in_url(context.setup.target or "")
        context.redactor.learn(self._url_credentials)

    def began(self, exchange: RecordedExchange) -> None:
        """Called when the request's head has arrived."""

    def answering(self, exchange: RecordedExchange, mcp_session: str) -> None:
        """Called when the response's head has arrived, and `exchange.status` is set."""

    @abstractmethod
    def payload(self, exchange: RecordedExchange, direction: int, payload: Payload, time_ns: int) -> None:
        """Handle a payload. Account for its size: give it to `context.emit`, or add it to `backlog.accounted`."""

    @abstractmethod
    def ended(self, exchange: RecordedExchange, cut: dict[str, Any], time_ns: int) -> None:
        """The response is over. If it was cut short, `cut` has the `cause`, and `by: client` if nobody failed."""

    def had_no_event(self, exchange: RecordedExchange, start: bytes) -> None:
        """A response that called itself a stream is over. Its bytes are accounted for already."""

    def disconnected(self, connection: int) -> None:
        """A client's TCP connection is gone."""

    def session_id(self, key: str) -> str:
        """A new session id for a connection. It has the same suffix as all the others of this tap."""
        own = self.context.setup.session_id
        digest = sha256(f"{own} {key}".encode()).hexdigest()
        return f"{digest[:8]}-{digest[8:12]}{own[SHARED_FROM:]}"

    def describe(self) -> dict[str, Any]:
        return {"target": mask_url(self.context.setup.target or "")}

    def frame(
        self, kind: int, direction: int, exchange: int, size: int, time_ns: int, payload: bytes
    ) -> None:
        if kind == frames.CLOSED:
            self.disconnected(exchange)
        elif kind == frames.OPEN and direction == REQUEST:
            opened = RecordedExchange(exchange, orjson.loads(payload), time_ns, self._limit)
            if opened.credentials:
                tokens = [credential.rpartition(" ")[2] for credential in opened.credentials]
                self.context.redactor.learn(tokens + self._url_credentials)
            self.exchanges[exchange] = opened
            self.began(opened)
        elif (known := self.exchanges.get(exchange)) is None:
            if size:
                self._add_gap(direction, size, _START_LOST)
        elif kind == frames.OPEN:
            known.status, content_type, codings, mcp_session = orjson.loads(payload)
            known.bodies[RESPONSE] = Body(content_type, codings, self._limit)
            self.answering(known, mcp_session)
        elif kind == frames.EOF:
            self._end_side(known, direction, orjson.loads(payload) if payload else {}, time_ns)
        elif body := known.bodies[direction]:
            self._deliver(known, direction, body, body.feed(payload), time_ns)

    def resume(self, unfinished: list[list[int]]) -> None:
        for direction, number in unfinished:
            if (exchange := self.exchanges.get(number)) and (body := exchange.bodies[direction]):
                body.join_midway()

    def finish(self, time_ns: int) -> dict[str, Any]:
        for exchange in list(self.exchanges.values()):
            for direction in (REQUEST, RESPONSE):
                self._end_side(
                    exchange, direction, {"cause": "the proxy was stopped", "by": "client"}, time_ns
                )
        return {}

    def _deliver(
        self, exchange: RecordedExchange, direction: int, body: Body, payloads: list[Payload], time_ns: int
    ) -> None:
        for payload in payloads:
            self.payload(exchange, direction, payload, time_ns)
        framing = body.take_framing()
        if framing and body.skipped:
            body.skipped = False
            self._add_gap(direction, framing, _START_LOST)
        else:
            self.context.backlog.accounted[direction] += framing

    def _end_side(
        self, exchange: RecordedExchange, direction: int, cut: dict[str, Any], time_ns: int
    ) -> None:
        body, exchange.bodies[direction] = exchange.bodies[direction], None
        if body:
            self._deliver(exchange, direction, body, body.finish(), time_ns)
            if body.eventless:
                self.had_no_event(exchange, body.eventless)
            if body.unaccounted:
                self._add_gap(direction, body.unaccounted, body.lost or _START_LOST)
        if direction == RESPONSE:
            exchange.status = cut.get("status", exchange.status)
            self.ended(exchange, cut, time_ns)
        # A server may answer before it has the whole request.
        exchange.open_sides -= 1
        if not any(exchange.bodies) and (direction == RESPONSE or not exchange.open_sides):
            self.exchanges.pop(exchange.number, None)

    def _add_gap(self, direction: int, size: int, why: str) -> None:
        cause = f"part of an HTTP body has no line, since {why}"
        self.context.backlog.add_gap("unreadable_body", cause, {direction: size})
