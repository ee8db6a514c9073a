"""A short cut for bursts of small tool calls, where the cost of a message is nearly all overhead.

A whole batch is checked for inexact values, secrets and injections at once, and if it is clean its plain calls
and results are laid out here. Everything else takes `Session.record`; a test holds the two to the same lines.
"""

from typing import Any

import orjson

from mcp_audit.log.content import JOINED
from mcp_audit.log.event import Event
from mcp_audit.log.ids import many_ids
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import REQUEST, RESPONSE
from mcp_audit.recorder.session import Session
from mcp_audit.units import format_time
from mcp_audit.wire import exact
from mcp_audit.wire.framing import Oversize
from mcp_audit.wire.jsonrpc import TOOL_CALL
from mcp_audit.wire.pairing import LONGEST_NAME, OpenRequest

_LONGEST_LINE = 4096
_BATCH, _PARTS = 64, 4

Line = tuple[Session, int, bytes, int, int, int]  # a connection, and the arguments for its `record`
Parts = tuple[Event, Event]  # an envelope and its content, as `log.content.split` would give them

_PLAIN_RESULT = frozenset({"content", "structuredContent", "isError", "resultType", "_meta"})


class FastPath:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._has_offsets = context.setup.source == "stdio"
        self._lines: list[Line] = []
        self._ids = many_ids()
        self._call: Event = {}
        self._result: Event = {}

    def record(
        self,
        session: Session,
        direction: int,
        data: bytes | Oversize,
        size: int,
        time_ns: int,
        exchange: int = 0,
    ) -> None:
        """`Session.record`, but a small message may wait until `settle`."""
        # Until the client has had its say, any request may be the one that names it.
        may_wait = session.client_is_known and session.pipeline.expects_plain
        if not may_wait or type(data) is not bytes or len(data) > _LONGEST_LINE:
            self.settle()
            return session.record(direction, data, size, time_ns, exchange)
        if self._lines and (first := self._lines[0][0]) is not session:  # noqa: SIM102
            # One pipeline vouches for the whole batch, by what it knows of one agent's work.
            if first.pipeline is not session.pipeline or first.keys != session.keys:
                self.settle()
        self._lines.append((session, direction, data, size, time_ns, exchange))
        return self.settle() if len(self._lines) == _BATCH else None

    def settle(self) -> None:
        """Log the messages that wait. Call this before any other line is written, to keep the order."""
        lines, self._lines = self._lines, []
        if not lines:
            return
        parsed = None if self._context.counts_events else exact.parse_all([line[2] for line in lines])
        if parsed:
            self._sift(lines, *parsed)
        else:
            for line in lines:
                line[0].record(*line[1:])

    def _sift(self, lines: list[Line], messages: list[Any], compacts: list[bytes]) -> None:
        """Narrow a batch down to the messages that need a closer look. Each part is checked in its turn, since an
        earlier message may have made a secret known."""
        session = lines[0][0]
        session.note_keys(None)
        replies = [text for line, text in zip(lines, compacts, strict=True) if line[1] == RESPONSE]
        if session.pipeline.is_plain(b",".join(compacts), b",".join(replies)):
            self._lay_out(lines, messages)
        elif len(lines) == 1:
            session.record(*lines[0][1:])
        else:
            step = -(-len(lines) // _PARTS)
            for start in range(0, len(lines), step):
                part = slice(start, start + step)
                self._sift(lines[part], messages[part], compacts[part])

    def _lay_out(self, lines: list[Line], messages: list[Any]) -> None:
        backlog, timestamp, stamped_ns = self._context.backlog, "", -1
        if not self._call:
            first = lines[0][0].new_event
            self._call = first(REQUEST, 0) | {"method": TOOL_CALL, "kind": "request"}
            self._result = first(RESPONSE, 0) | {"method": TOOL_CALL, "kind": "result", "outcome": "ok"}
        for (session, direction, data, size, time_ns, exchange), message in zip(lines, messages, strict=True):
            if (
                type(message) is not dict
                or type(message.get("id")) is not int
                or message.get("jsonrpc") != "2.0"
            ):
                parts = None
            elif direction == REQUEST:
                parts = self._plain_call(session, message, time_ns, exchange)
            else:
                parts = self._plain_result(session, message, time_ns)
            if parts is None:
                session.record(direction, data, size, time_ns, exchange)
                continue
            event, content = parts
            if time_ns != stamped_ns:  # the messages of one read share their time
                timestamp, stamped_ns = format_time(time_ns), time_ns
            event["timestamp"] = timestamp
            event["client_id"] = session.client_id or "unknown"
            event["session_id"] = session.id
            event["rpc_id"] = message["id"]
            event["bytes"] = size
            if self._has_offsets:
                event["offset"] = backlog.accounted[direction]
            backlog.add(JOINED % (orjson.dumps(event)[:-1], orjson.dumps(content)[1:]), direction, size)

    def _plain_call(
        self, session: Session, message: dict[str, Any], time_ns: int, exchange: int
    ) -> Parts | None:
        params = message.get("params")
        if len(message) != 4 or message.get("method") != TOOL_CALL or type(params) is not dict:
            return None
        name = params.pop("name", None)
        if type(name) is not str or len(name) > LONGEST_NAME or "arguments" not in params:
            return None
        event, rpc_id = self._call.copy(), message["id"]
        event["event_id"] = event_id = next(self._ids)
        event["tool_name"] = name
        content: Event = {"arguments": params.pop("arguments")}
        if params:
            content["params"] = params
        session.note_keys(params)
        session.keys.stamp(event)
        request = OpenRequest(event_id, TOOL_CALL, name, rpc_id, time_ns, exchange, None)
        session.links.open.add(REQUEST, rpc_id, request)
        return event, content

    def _plain_result(self, session: Session, message: dict[str, Any], time_ns: int) -> Parts | None:
        result = message.get("result")
        if len(message) != 3 or type(result) is not dict or not result.keys() <= _PLAIN_RESULT:
            return None
        if result.get("isError") or result.get("resultType", "complete") != "complete":
            return None
        call = session.links.open.answer_tool_call(message["id"])
        if call is None:
            return None
        event = self._result.copy()
        event["event_id"] = next(self._ids)
        event["tool_name"] = call.tool_name
        event["request_event_id"] = call.event_id
        event["duration_ms"] = call.milliseconds_until(time_ns)
        return event, {"result": result}
