"""MCP over HTTP: which exchanges make one connection, and what a failed one leaves in the log."""

from collections import OrderedDict
from typing import Any
from urllib.parse import urljoin, urlsplit
from weakref import WeakKeyDictionary

from mcp_audit.log.event import Event
from mcp_audit.log.ids import new_id
from mcp_audit.pipeline.events import machine_fields
from mcp_audit.recorder import frames
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.http_exchanges import HttpTraffic, Payload, RecordedExchange
from mcp_audit.recorder.reply_pairing import link_to_request
from mcp_audit.recorder.session import Session
from mcp_audit.recorder.stateless_clients import Client, StatelessClients
from mcp_audit.recorder.traffic import record_gated
from mcp_audit.units import format_time
from mcp_audit.wire.framing import Oversize
from mcp_audit.wire.jsonrpc import NEEDS_NO_REPLY
from mcp_audit.wire.pairing import OpenRequest

MAX_SESSIONS = 1024


class McpTraffic(HttpTraffic):
    """A connection is an `Mcp-Session-Id`, an old-style stream with its endpoint, or else a stateless client."""

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._sessions: OrderedDict[str, Session] = OrderedDict()
        self._session_of: dict[int, Session] = {}
        self._clients = StatelessClients(lambda: self.session_id(new_id()))
        # For a stateless client, each TCP connection has its own `Session` to pair replies in, and all have one id.
        self._client_of: WeakKeyDictionary[Session, Client] = WeakKeyDictionary()
        self._has_named_machine: OrderedDict[str, None] = OrderedDict()  # session ids
        self._left_a_line: set[int] = set()
        # Without sessions, a client's pages of one list may each come on a new TCP connection.
        self._stateless = context.new_pipeline()

    def frame(
        self, kind: int, direction: int, exchange: int, size: int, time_ns: int, payload: bytes
    ) -> None:
        if kind in (frames.JUDGED, frames.OWN):
            self._left_a_line.add(exchange)
            record_gated(self._session_of[exchange], kind, exchange, size, time_ns, payload)
        else:
            super().frame(kind, direction, exchange, size, time_ns, payload)

    def began(self, exchange: RecordedExchange) -> None:
        if exchange.mcp_session:
            key = f"session {exchange.mcp_session}"
        elif (key := f"endpoint {exchange.path}") not in self._sessions:
            key = f"tcp {exchange.connection}"
        session = self._sessions.get(key)
        if session is None:
            shared = self._stateless if key.startswith("tcp") else None
            session = Session(self.context, self.session_id(f"{key} {exchange.number}"), shared)
        self._session_of[exchange.number] = self._keep(key, session)

    def answering(self, exchange: RecordedExchange, mcp_session: str) -> None:
        if mcp_session and not exchange.mcp_session:
            exchange.mcp_session = mcp_session
            self._promote(exchange, f"session {mcp_session}")

    def payload(self, exchange: RecordedExchange, direction: int, payload: Payload, time_ns: int) -> None:
        data, size, event_name, unreadable = payload
        if (
            event_name == "endpoint"
            and isinstance(data, bytes)
            and not data.lstrip().startswith((b"{", b"["))
        ):
            self._promote(exchange, f"endpoint {_resolve(exchange.path, data)}")
            data = b""  # it is no message, and holds the session's secret
        if data == b"" or (data == b"Accepted" and exchange.status == 202):
            self.context.backlog.accounted[direction] += size
            return
        note: dict[str, Any] = {"unreadable": unreadable} if unreadable else {}
        if direction == frames.RESPONSE and (exchange.status or 0) >= 300:
            note["fields"] = {
                "http_status": exchange.status,
                "http_method": exchange.method,
                "http_path": exchange.shown_path,
            }
        self._left_a_line.add(exchange.number)
        session = self._session_of.get(exchange.number) or Session(
            self.context, self.context.setup.session_id
        )
        if direction == frames.REQUEST:
            if session.pipeline is self._stateless:
                session = self._session_of_client(exchange, session, data, time_ns)
            if self._is_first_request(session):
                note["fields"] = machine_fields()
        session.record(direction, data, size, time_ns, exchange.number, note)

    def ended(self, exchange: RecordedExchange, cut: dict[str, Any], time_ns: int) -> None:
        session = self._session_of.pop(exchange.number, None)
        left_a_line = exchange.number in self._left_a_line
        self._left_a_line.discard(exchange.number)
        status = exchange.status or 0
        if session is None or (left_a_line and status < 300 and not cut):
            return
        # Within a session, the reply to a cut request may still come on a later stream.
        requests = session.links.waiting_in(
            exchange.number, give_up=status >= 300 or not exchange.mcp_session
        )
        failed = status >= 400 or (bool(cut) and (bool(requests) or "by" not in cut))
        error = cut.get("cause", f"HTTP {status}") if failed else None
        if requests or not left_a_line or (failed and cut):
            for request in requests or (None,):
                self._add_line(session, exchange, request, error, time_ns, "by" in cut)

    def disconnected(self, connection: int) -> None:
        self._sessions.pop(f"tcp {connection}", None)

    def finish(self, time_ns: int) -> dict[str, Any]:
        super().finish(time_ns)
        ends = [session.links.unanswered() for session in self._sessions.values()]
        for pipeline in {self._stateless, *(session.pipeline for session in self._sessions.values())}:
            pipeline.close()
        named = [request for end in ends for request in end["unanswered"] or ()][-100:]
        return {
            "unanswered": named or None,
            "unanswered_count": sum(end["unanswered_count"] or 0 for end in ends) or None,
        }

    def _keep(self, key: str, session: Session) -> Session:
        self._sessions[key] = session
        self._sessions.move_to_end(key)
        if len(self._sessions) > MAX_SESSIONS:
            self._sessions.popitem(last=False)[1].pipeline.close()
        return session

    def _session_of_client(
        self, exchange: RecordedExchange, session: Session, data: bytes | Oversize, time_ns: int
    ) -> Session:
        """Give the exchange's TCP connection a `Session` with its client's id, unless `session` is that."""
        earlier, body = self._client_of.get(session), data if isinstance(data, bytes) else b""
        client = self._clients.client_of(exchange.sender, body, time_ns, earlier)
        if client is not earlier:
            session = Session(self.context, client.session_id, self._stateless)
            if client.name and not session.client_is_known:
                session.client_id, session.client_is_known = (
                    self.context.redactor.text(client.name)[:100],
                    True,
                )
            self._client_of[session] = client
            self._session_of[exchange.number] = self._keep(f"tcp {exchange.connection}", session)
        return session

    def _is_first_request(self, session: Session) -> bool:
        """The proxy's `start` line is in none of its clients' sessions, so each names the machine itself."""
        if session.id in self._has_named_machine:
            return False
        self._has_named_machine[session.id] = None
        if len(self._has_named_machine) > MAX_SESSIONS:
            self._has_named_machine.popitem(last=False)
        return True

    def _promote(self, exchange: RecordedExchange, key: str) -> None:
        """The server has given a name to what began as a mere TCP connection."""
        session = self._session_of[exchange.number]
        if session.pipeline is self._stateless:
            session.pipeline = self.context.new_pipeline()
            self.disconnected(exchange.connection)
            if client := self._client_of.pop(session, None):
                self._clients.forget(exchange.sender, client)
        self._keep(key, session)

    def _add_line(
        self,
        session: Session,
        exchange: RecordedExchange,
        request: OpenRequest | None,
        error: str | None,
        time_ns: int,
        by_client: bool,
    ) -> None:
        line: Event = {
            "timestamp": format_time(time_ns),
            "session_id": session.id,
            "http_method": exchange.method or None,
            "http_path": exchange.shown_path if exchange.method else None,
            "http_status": exchange.status,
            "outcome": "error" if error else None,
            "error": error,
        }
        if request:
            link_to_request(line, request, time_ns)
            line["rpc_id"] = request.rpc_id
            if by_client:
                line["outcome"] = "ok" if request.method in NEEDS_NO_REPLY else "cancelled"
        self.context.emit_own("http", **line)


def _resolve(base: str, endpoint: bytes) -> str:
    try:
        parts = urlsplit(urljoin(base, endpoint.decode("latin-1").strip()))
    except ValueError:
        return ""
    return parts.path + (f"?{parts.query}" if parts.query else "")
