"""A short cut for bursts of small tool calls, where the cost of a message is nearly all overhead.

A whole batch is checked for inexact values, secrets and injections at once, and if it is clean its plain calls
and results are laid out here. Everything else takes `Session.record`; a test holds the two to the same lines.
"""

from typing import Any

import orjson

from mcp_audit.log.event import Event
from mcp_audit.log.ids import many_ids
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import REQUEST, RESPONSE
from mcp_audit.recorder.session import Session
from mcp_audit.units import format_time
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import TOOL_CALL
from mcp_audit.wire.pairing import LONGEST_NAME, OpenRequest

LONGEST_LINE = 4096

Line = tuple[int, bytes, int]  # direction, the line without its newline, time

_PLAIN_RESULT = frozenset({"content", "structuredContent", "isError", "resultType", "_meta"})


class FastPath:
    def __init__(self, context: Context, session: Session) -> None:
        self._context, self._session = context, session
        self._open = session.links.open
        self._ids = many_ids()
        self._call: Event = {}
        self._result: Event = {}

    def record(self, lines: list[Line]) -> None:
        session, backlog = self._session, self._context.backlog
        messages = self._read_if_clean(lines) or [None] * len(lines)
        for (direction, line, time_ns), message in zip(lines, messages, strict=True):
            size, event = len(line) + 1, None
            if type(message) is dict and type(message.get("id")) is int and message.get("jsonrpc") == "2.0":
                event = (self._plain_call if direction == REQUEST else self._plain_result)(message, time_ns)
            if event is None:
                session.record(direction, line, size, time_ns)
                continue
            event["timestamp"] = format_time(time_ns)
            event["rpc_id"] = message["id"]
            event["bytes"] = size
            event["offset"] = backlog.accounted[direction]
            backlog.add(orjson.dumps(event), direction, size)

    def _read_if_clean(self, lines: list[Line]) -> list[Any] | None:
        context, session = self._context, self._session
        # Until the client has had its say, any request may be the one that names it.
        if context.counts_events or not session.client_is_known:
            return None
        parsed = exact.parse_all([line for _, line, _ in lines])
        if parsed is None:
            return None
        messages, compacts = parsed
        replies = [text for line, text in zip(lines, compacts, strict=True) if line[0] == RESPONSE]
        if not session.pipeline.is_plain(b",".join(compacts), b",".join(replies)):
            return None
        if not self._call:
            self._call = session.new_event(REQUEST, 0) | {"method": TOOL_CALL, "kind": "request"}
            self._result = session.new_event(RESPONSE, 0) | {
                "method": TOOL_CALL,
                "kind": "result",
                "outcome": "ok",
            }
        return messages

    def _plain_call(self, message: dict[str, Any], time_ns: int) -> Event | None:
        params = message.get("params")
        if len(message) != 4 or message.get("method") != TOOL_CALL or type(params) is not dict:
            return None
        name = params.pop("name", None)
        if type(name) is not str or len(name) > LONGEST_NAME or "arguments" not in params:
            return None
        event, rpc_id = self._call.copy(), message["id"]
        event["event_id"] = event_id = next(self._ids)
        event["tool_name"] = name
        event["arguments"] = params.pop("arguments")
        if params:
            event["params"] = params
        self._session.note_keys(params)
        self._session.pipeline.keys.stamp(event)
        self._open.add(REQUEST, rpc_id, OpenRequest(event_id, TOOL_CALL, name, rpc_id, time_ns, 0, None))
        return event

    def _plain_result(self, message: dict[str, Any], time_ns: int) -> Event | None:
        result = message.get("result")
        if len(message) != 3 or type(result) is not dict or not result.keys() <= _PLAIN_RESULT:
            return None
        if result.get("isError") or result.get("resultType", "complete") != "complete":
            return None
        call = self._open.answer_tool_call(message["id"])
        if call is None:
            return None
        event = self._result.copy()
        event["event_id"] = next(self._ids)
        event["tool_name"] = call.tool_name
        event["request_event_id"] = call.event_id
        event["duration_ms"] = call.milliseconds_until(time_ns)
        event["result"] = result
        return event
