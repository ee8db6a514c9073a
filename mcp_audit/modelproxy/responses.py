"""OpenAI's Responses API."""

import re
from collections.abc import Iterator
from typing import Any

from mcp_audit.modelproxy.api import (
    Api,
    Json,
    ToolCall,
    ToolResult,
    extend,
    index_in,
    joined,
    object_in,
    objects_in,
    parsed,
    text_in,
    unknown_parts,
)

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_DELTAS = {
    "response.function_call_arguments.delta": "arguments",
    "response.mcp_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
    "response.code_interpreter_call_code.delta": "code",
}
# These events tell of progress, and the finished item repeats what they hold.
_PROGRESS = re.compile(
    r"keepalive|response\.(?:content_part|output_text|refusal|reasoning\w*|mcp_list_tools|\w+_call\w*)\..*"
)
_ARGUMENTS = ("input", "action", "actions", "operation", "code", "queries")
_WITHOUT_CALLS = (
    "message",
    "reasoning",
    "compaction",
    "mcp_list_tools",
    "additional_tools",
    "tool_search_output",
)
_BOOKKEEPING = ("type", "id", "call_id", "status", "name", "namespace", "server_label")
_OUTCOME = ("output", "outputs", "result", "results", "error")


class ResponsesAssembler:
    """Assembles a Responses stream. Finished items repeat the deltas, which are used only if the stream breaks."""

    def __init__(self) -> None:
        self.finished = False
        self._reply: Json = {}
        self._items: dict[int, Json] = {}
        self._texts: dict[int, Json] = {}  # of unfinished messages

    def add(self, event: Json) -> bool:
        kind, index = text_in(event, "type"), index_in(event, "output_index")
        if response := object_in(event, "response"):
            self._reply = response
            self.finished = kind in _ENDS
        elif kind in ("response.output_item.added", "response.output_item.done"):
            self._items[index] = object_in(event, "item")
            self._texts.pop(index, None)
        elif kind in _DELTAS:
            extend(self._items.setdefault(index, {}), _DELTAS[kind], text_in(event, "delta"))
        elif kind == "response.output_text.delta":
            part = self._texts.setdefault(index, {"type": "output_text"})
            extend(part, "text", text_in(event, "delta"))
            self._items.setdefault(index, {"type": "message"})["content"] = [part]
        elif kind == "error":
            self._reply["error"] = event.get("error") or event
        else:
            return bool(_PROGRESS.fullmatch(kind))
        return True

    def reply(self) -> Json:
        if self.finished and self._reply.get("output"):
            return self._reply
        return self._reply | {"output": [joined(self._items[index]) for index in sorted(self._items)]}


def _tool_calls(item: Json) -> Iterator[ToolCall]:
    kind = text_in(item, "type")
    if kind.endswith("_call"):
        name = ".".join(filter(None, [text_in(item, "namespace"), text_in(item, "name")]))
        yield ToolCall(
            _call_id(item),
            name or kind.removesuffix("_call"),
            _arguments_of(item),
            text_in(item, "server_label"),
        )


def _arguments_of(call: Json) -> Any:
    """Each kind of call has its own name for them. Where we know none, all that may be one is kept."""
    if "arguments" in call:
        return parsed(call["arguments"])
    others = {key: value for key, value in call.items() if key not in _BOOKKEEPING + _OUTCOME}
    return next((call[key] for key in _ARGUMENTS if call.get(key) is not None), others or None)


def _tool_results(item: Json) -> Iterator[ToolResult]:
    kind = text_in(item, "type")
    # A call without a `call_id` is one that OpenAI made itself, and holds its own outcome.
    is_hosted = kind.endswith("_call") and "call_id" not in item and item.get("status") != "in_progress"
    if kind.endswith("_call_output") or kind == "tool_search_output" or is_hosted:
        yield ToolResult(_call_id(item), item, bool(item.get("error")) or item.get("status") == "failed")


def _unknown_blocks(item: Json) -> Iterator[str]:
    if (kind := text_in(item, "type")) not in _WITHOUT_CALLS and not kind.endswith(("_call", "_call_output")):
        yield kind
    yield from unknown_parts(item)


def _call_id(item: Json) -> str:
    return text_in(item, "call_id") or text_in(item, "id")


def _outputs(reply: Json) -> list[Json]:
    return objects_in(reply, "output")


API = Api("responses", "input", ResponsesAssembler, _outputs, _tool_calls, _tool_results, _unknown_blocks)
