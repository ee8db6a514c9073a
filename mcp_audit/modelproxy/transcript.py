"""The events for one model call: its request and reply, and a pair for each tool call in between."""

from collections import OrderedDict
from typing import Any, NamedTuple

from mcp_audit.detection.inspection import Inspector, recorded_anyway
from mcp_audit.log.event import Event, format_time, new_event
from mcp_audit.modelproxy.api import Api, Json, ToolCall, ToolResult, object_in, objects_in, text_in
from mcp_audit.modelproxy.definitions import as_mcp, path_as_sent
from mcp_audit.modelproxy.history import MessageList, SeenMessages
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import DIRECTIONS, REQUEST, RESPONSE
from mcp_audit.wire import exact

_MAX_OPEN_CALLS = 10_000
_INSTRUCTIONS = ("system", "instructions")
_DEFINITIONS = ("tools", "functions")
_SHORT = 200  # characters; a pointer would be no shorter


class Turn(NamedTuple):
    """A request that waits for its reply."""

    api: Api | None
    request: Event  # the fields that its reply repeats
    began: int
    thread: MessageList


class Transcript:
    """One for a whole proxy, since a conversation moves from connection to connection."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._history = SeenMessages()
        self._open_calls: OrderedDict[str, Event] = OrderedDict()
        # An agent's tools come from many servers and change as it works, so they are scanned but not pinned.
        self._inspector = Inspector(
            context.settings._replace(rug_pulls=False), context.server_name, context.redactor
        )

    def ask(
        self, api: Api | None, method: str, body: Json | None, fields: Json, size: int, time_ns: int
    ) -> Turn:
        model = text_in(body or {}, "model") or None
        event = self._event(
            "request", REQUEST, time_ns, method=method, tool_name=model, arguments=body, **fields
        )
        thread = MessageList(self._history, api.history if api else "")
        if api and body:
            event["arguments"] = body | self._shortened(api, body, thread, event, time_ns)
        self._emit(event, size)
        return Turn(api, _names_in(event), time_ns, thread)

    def answer(
        self, turn: Turn, body: Json | None, error: str | None, fields: Json, size: int, time_ns: int
    ) -> None:
        event = self._event(
            "error" if error else "result",
            RESPONSE,
            time_ns,
            **turn.request,
            outcome="error" if error else "ok",
            duration_ms=max(0, time_ns - turn.began) // 1000 / 1000,
            result=body,
            error=error,
            usage=_usage_in(body or {}),
            **fields,
        )
        outputs = []
        if turn.api and body:
            outputs = turn.api.outputs(body)
            # The Responses API repeats the request's instructions and tools in its reply.
            event["result"] = body | self._preamble(body, event["event_id"])[0]
        for index, item in enumerate(outputs):
            if item.get("type") == "mcp_list_tools":
                self._scan_tools(event, item.get("tools"), f"result.output[{index}].tools")
        self._emit(event, size)
        turn.thread.answered(outputs, event["event_id"])
        if turn.api:
            self._add_tool_use(turn.api, outputs, event["event_id"], time_ns)

    def _add_tool_use(self, api: Api, outputs: list[Json], reply_id: str, time_ns: int) -> None:
        """A reply holds results too, of the tools that the provider runs itself."""
        for item in outputs:
            for call in api.tool_calls(item):
                self._add_call(call, reply_id, time_ns)
            for result in api.tool_results(item):
                self._add_result(result, RESPONSE, time_ns)

    def _shortened(self, api: Api, body: Json, thread: MessageList, event: Event, time_ns: int) -> Json:
        """The members of a request that repeat earlier ones, as they are to be recorded."""
        event_id, members = event["event_id"], {}
        said = body.get(api.history)
        items = said if isinstance(said, list) else []
        if items:
            ends_in_result = isinstance(items[-1], dict) and any(api.tool_results(items[-1]))
            members[api.history], new = thread.shorten(items, event_id, keep_last=not ends_in_result)
            for place in new:
                members[api.history][place] = self._without_results(api, members[api.history][place], time_ns)
        preamble, changed = self._preamble(body, event_id)
        for member in _DEFINITIONS:
            if member in changed or (member in preamble and _opens_conversation(api, body)):
                self._scan_tools(event, body[member], f"arguments.{member}")
        return members | preamble

    def _preamble(self, body: Json, event_id: str) -> tuple[Json, set[str]]:
        """A body's system prompt and tools as they are to be recorded, and which of them hold something new."""
        members, changed = {}, set()
        for member in (*_INSTRUCTIONS, *_DEFINITIONS):
            value = body.get(member)
            if isinstance(value, list) or (isinstance(value, str) and len(value) > _SHORT):
                parts = value if isinstance(value, list) else [value]
                recorded, new = MessageList(self._history, member).shorten(parts, event_id, keep_last=False)
                members[member] = recorded if isinstance(value, list) else recorded[0]
                if new:
                    changed.add(member)
        return members, changed

    def _without_results(self, api: Api, item: Any, time_ns: int) -> Any:
        """Tool results get events of their own, which the item then points to."""
        if not isinstance(item, dict):
            return item
        pointers = {
            id(result.block): {"recorded_in": self._add_result(result, REQUEST, time_ns)}
            for result in api.tool_results(item)
        }
        if not pointers or id(item) in pointers:
            return pointers.get(id(item), item)
        return item | {"content": [pointers.get(id(block), block) for block in item["content"]]}

    def _add_call(self, call: ToolCall, reply_id: str, time_ns: int) -> None:
        event = self._event(
            "request",
            RESPONSE,
            time_ns,
            method="tools/call",
            tool_name=call.name,
            tool_use_id=call.id or None,
            mcp_server=call.server or None,
            reply_event_id=reply_id,
            arguments=call.arguments,
        )
        with recorded_anyway(event):
            self._inspector.check_arguments(event, call.arguments, "arguments")
        self._emit(event, 0)
        self._open_calls[call.id] = _names_in(event)
        if len(self._open_calls) > _MAX_OPEN_CALLS:
            self._open_calls.popitem(last=False)

    def _add_result(self, result: ToolResult, direction: int, time_ns: int) -> str:
        event = self._event(
            "result",
            direction,
            time_ns,
            **self._open_calls.pop(result.call_id, {"method": "tools/call"}),
            tool_use_id=result.call_id or None,
            outcome="tool_error" if result.is_error else "ok",
            result=result.block,
        )
        with recorded_anyway(event):
            self._inspector.check_output(event, result.block, "result")
        self._emit(event, 0)
        return str(event["event_id"])

    def _scan_tools(self, event: Event, tools: Any, path: str) -> None:
        tools = tools if isinstance(tools, list) else []
        scanned: Event = {"event_id": event["event_id"]}
        listing = {"tools": list(map(as_mcp, tools))}
        with recorded_anyway(scanned):
            self._inspector.check_definitions(scanned, "tools/list", listing, "list")
        for finding in scanned.pop("findings", ()):
            event.setdefault("findings", []).append(
                finding | {"path": path_as_sent(finding["path"], tools, path)}
            )
        event |= scanned

    def _event(self, kind: str, direction: int, time_ns: int, **fields: Any) -> Event:
        hello = self._context.hello
        return new_event(
            kind,
            timestamp=format_time(time_ns),
            client_id=hello.client_id,
            server_name=self._context.server_name,
            direction=DIRECTIONS[direction],
            session_id=hello.session_id,
            source=hello.source,
            **fields,
        )

    def _emit(self, event: Event, size: int) -> None:
        if size:
            event["bytes"] = size
        if "findings" in event:
            event |= {
                "findings": [found | {"enforced": False} for found in event["findings"]],
                "enforced": False,
            }
        if self._context.redactor.may_hold_secret(exact.dumps(event)):
            self._context.redactor.event(event)
        self._context.emit(event, DIRECTIONS.index(event["direction"]), size)


def _names_in(request: Event) -> Event:
    return {
        "method": request["method"],
        "tool_name": request.get("tool_name"),
        "request_event_id": request["event_id"],
    }


def _opens_conversation(api: Api, body: Json) -> bool:
    """Findings in unchanged tools are repeated once for each conversation, not for each of its turns."""
    is_answered = any(
        item.get("role") not in ("system", "developer", "user") for item in objects_in(body, api.history)
    )
    return not (is_answered or body.get("previous_response_id"))


def _usage_in(reply: Json) -> Json | None:
    usage = object_in(reply, "usage")
    counts = {
        "input_tokens": usage.get("input_tokens", usage.get("prompt_tokens")),
        "output_tokens": usage.get("output_tokens", usage.get("completion_tokens")),
    }
    return {name: count for name, count in counts.items() if isinstance(count, int)} or None
