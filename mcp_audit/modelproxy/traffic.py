"""HTTP exchanges with a model API, gathered into a request and a reply each."""

import hashlib
import re
from http import HTTPStatus
from typing import Any
from urllib.parse import unquote

from mcp_audit import diagnostics
from mcp_audit.log.event import Event
from mcp_audit.modelproxy import chat, gemini, interactions, messages, responses
from mcp_audit.modelproxy.api import Api, Assembler, Json, object_in, objects_in, text_in
from mcp_audit.modelproxy.own_tools import agent_of
from mcp_audit.modelproxy.raw_events import join_split_secrets
from mcp_audit.modelproxy.transcript import Transcript, Turn
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import REQUEST, RESPONSE
from mcp_audit.recorder.http_exchanges import HttpTraffic, Payload, RecordedExchange
from mcp_audit.recorder.session import HEAD_SHOWN
from mcp_audit.wire import exact, lenient
from mcp_audit.wire.framing import Oversize

APIS = (
    chat.API,
    chat.COMPLETIONS,
    responses.API,
    messages.API,
    gemini.API,
    gemini.STREAMING,
    interactions.API,
)

_GEMINI = (gemini.API, gemini.STREAMING)
_CLAUDE_ON_VERTEX = re.compile(r"/anthropic/models/(?!count-tokens)[^/]+:(?:rawPredict|streamRawPredict)$")
_MODEL_IN_PATH = re.compile(r"/([^/]+):\w+$")


class _Reply:
    """The part of a response that has arrived so far."""

    def __init__(self, api: Api | None) -> None:
        self.size = 0
        self.body: Json | None = None
        self.fields: Event = {}
        self.assembler: Assembler | None = api.assembler() if api else None
        self.is_stream = self.saw_done = self.is_understood = False
        self.raw_events: list[Json] = []  # those that were not understood

    def add(self, name: str, data: Json | str) -> None:
        self.is_stream = True
        if self.assembler and isinstance(data, dict) and self.assembler.add(data):
            self.is_understood = True
            return
        self.raw_events.append({"event": name, "data": data})
        kind = (text_in(data, "type") or text_in(data, "event_type")) if isinstance(data, dict) else ""
        self.fields.setdefault("not_understood", []).append(kind or name)


class ModelTraffic(HttpTraffic):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._transcript = Transcript(context)
        self._turns: dict[int, Turn] = {}
        self._replies: dict[int, _Reply] = {}

    def began(self, exchange: RecordedExchange) -> None:
        self._replies[exchange.number] = _Reply(_api_of(exchange))

    def payload(self, exchange: RecordedExchange, direction: int, payload: Payload, time_ns: int) -> None:
        # A reply's bytes are accounted for when it ends.
        through = self.context.backlog.accounted[direction] + (payload.size if direction == REQUEST else 0)
        try:
            if direction == REQUEST:
                turn = self._ask(exchange, *self._read(payload), payload.size)
                # A server may have answered before it had the whole body.
                if exchange.number in self._replies:
                    self._turns[exchange.number] = turn
            else:
                self._add_to(self._replies[exchange.number], payload)
        except Exception as bug:
            self.context.lost(bug, direction, through)

    def had_no_event(self, exchange: RecordedExchange, start: bytes) -> None:
        if (reply := self._replies.get(exchange.number)) and start.strip():
            reply.raw_events.append(
                {"event": "", "data": _object_in(start) or start.decode(errors="replace")}
            )
            reply.fields["not_understood"] = ["body"]

    def ended(self, exchange: RecordedExchange, cut: dict[str, Any], time_ns: int) -> None:
        if reply := self._replies.pop(exchange.number, None):
            through = self.context.backlog.accounted[RESPONSE] + reply.size
            try:
                self._answer(exchange, reply, cut, time_ns)
            except Exception as bug:
                self.context.lost(bug, RESPONSE, through)

    def _add_to(self, reply: _Reply, payload: Payload) -> None:
        reply.size += payload.size
        if payload.event_name is not None:
            self._add_event(reply, payload)
        elif events := _json_lines_in(payload.data) or (reply.assembler and _array_in(payload.data)):
            for event in events:
                reply.add("", event)
        else:
            reply.body, reply.fields = self._read(payload)

    def _answer(self, exchange: RecordedExchange, reply: _Reply, cut: dict[str, Any], time_ns: int) -> None:
        turn = self._turns.pop(exchange.number, None) or self._ask(exchange, None, {}, 0)
        body, cause = reply.body, cut.get("cause")
        if reply.raw_events and not reply.is_understood:
            body, cause = {}, None if reply.saw_done else cause
        elif reply.is_stream and reply.assembler:
            body = reply.assembler.reply()
            # A client may hang up as soon as it has the last event.
            is_whole = reply.saw_done or reply.assembler.finished
            cause = None if is_whole else cause or "the stream ended before the reply did"
        elif body and turn.api in _GEMINI:
            body = gemini.unwrapped(body, "response")
        elif body and exchange.path.partition("?")[0].endswith("/embeddings") and "data" in body:
            body = body | {"data": None}  # megabytes of numbers that tell a reader nothing
        if reply.raw_events:
            join_split_secrets(reply.raw_events, self.context.redactor.data)
            body = (body or {}) | {"raw_events": reply.raw_events}
        elif body is None and reply.size and (turn.api or reply.is_stream):
            reply.fields["not_understood"] = ["body"]
        if exchange.status is not None:
            reply.fields["http_status"] = exchange.status
        if reply.is_stream:
            reply.fields["streamed"] = True
        if cause and "by" in cut:
            reply.fields["outcome"] = "cancelled"
        error = _error_in(body or {}, exchange.status or 0, cause)
        if body and turn.api in _GEMINI:
            error = error or gemini.refusal_in(body)
        if cut.get("status") == HTTPStatus.UPGRADE_REQUIRED:
            # We declined a WebSocket, and the client goes on over HTTP, so nothing has failed.
            reply.fields |= {"http_status": cut["status"], "reason": cause}
            error = None
        self._transcript.continue_session(exchange.agent_session)
        self._transcript.answer(turn, body, error, reply.fields, reply.size, time_ns)

    def _ask(self, exchange: RecordedExchange, body: Json | None, fields: Event, size: int) -> Turn:
        api = _api_of(exchange)
        method = api.method if api else f"{exchange.method} {exchange.shown_path}"
        if body and api in _GEMINI:
            body = gemini.unwrapped(body, "request")
        if api and not text_in(body or {}, "model") and (model := _MODEL_IN_PATH.search(_path_of(exchange))):
            fields = fields | {"tool_name": model[1][:200]}
        if agent := agent_of(exchange.program):
            fields = fields | {"agent": agent}
        self._transcript.continue_session(exchange.agent_session)
        return self._transcript.ask(api, method, body, fields, size, exchange.began)

    def _add_event(self, reply: _Reply, payload: Payload) -> None:
        reply.is_stream = True
        if not isinstance(payload.data, bytes) or reply.size > self.context.settings.max_message_size:
            reply.fields["truncated"] = True
        elif payload.data.strip() == b"[DONE]":
            reply.saw_done = True
        elif payload.data.strip():
            if (event := _object_in(payload.data)) is None:
                reply.fields["unreadable_events"] = reply.fields.get("unreadable_events", 0) + 1
            data = payload.data.decode(errors="replace") if event is None else event
            reply.add(payload.event_name or "", data)

    def _read(self, payload: Payload) -> tuple[Json | None, Event]:
        """A JSON body, or else the fields that stand for an upload, an error page or an oversize body."""
        data = payload.data
        if isinstance(data, bytes):
            if (body := _object_in(data)) is not None:
                return body, {}
            data = Oversize(len(data), hashlib.sha256(data).hexdigest(), data[: 64 * HEAD_SHOWN])
        elif not payload.unreadable:
            diagnostics.say(
                "warning", "a body is larger than max_message_size; its size, hash and start are recorded"
            )
        head = self.context.redactor.data(data.head)[:HEAD_SHOWN].decode(errors="replace")
        fields: Event = {"size": data.size, "sha256": data.sha256, "head": head}
        return None, fields | {"reason": payload.unreadable} if payload.unreadable else fields


def _api_of(exchange: RecordedExchange) -> Api | None:
    path = _path_of(exchange)
    # The older Assistants API has a /messages too.
    if exchange.method != "POST" or "/threads/" in path:
        return None
    if _CLAUDE_ON_VERTEX.search(path):
        return messages.API
    return next((api for api in APIS if path.endswith((f"/{api.method}", f":{api.method}"))), None)


def _path_of(exchange: RecordedExchange) -> str:
    return unquote(exchange.path.partition("?")[0]).rstrip("/")


def _json_lines_in(data: bytes | Oversize) -> list[Json]:
    """Some streams, such as Ollama's own, are one object on each line."""
    lines = data.strip().splitlines() if isinstance(data, bytes) else []
    is_stream = len(lines) > 1 and all(line.startswith(b"{") and line.endswith(b"}") for line in lines)
    return _array_in(b"[%b]" % b",".join(lines)) if is_stream else []


def _array_in(data: bytes | Oversize) -> list[Json]:
    """Without `alt=sse`, Gemini's stream is one JSON array."""
    if not isinstance(data, bytes) or not data.lstrip().startswith(b"["):
        return []
    return objects_in(_object_in(b'{"events":%b}' % data) or {}, "events")


def _object_in(data: bytes) -> Json | None:
    try:
        value = exact.parse(data).value
    except ValueError:
        value = lenient.read(data)
    return value if isinstance(value, dict) else None


def _error_in(body: Json, status: int, cause: str | None) -> str | None:
    message = text_in(object_in(body, "error"), "message") or text_in(body, "error")
    if status >= 400:
        return f"{message or cause or 'the request failed'} (HTTP {status})"
    return message or cause or ("the reply reports an error" if body.get("error") else None)
