"""OpenAI's Responses API."""

from collections.abc import Iterator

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
)

_ENDS = ("response.completed", "response.incomplete", "response.failed")
_DELTAS = {
    "response.function_call_arguments.delta": "arguments",
    "response.mcp_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
}


class ResponsesAssembler:
    """Assembles a Responses stream. Finished items repeat the deltas, which are used only if the stream breaks."""

    def __init__(self) -> None:
        self.finished = False
        self._reply: Json = {}
        self._items: dict[int, Json] = {}
        self._texts: dict[int, Json] = {}  # of unfinished messages

    def add(self, event: Json) -> None:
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

    def reply(self) -> Json:
        if self.finished and self._reply.get("output"):
            return self._reply
        return self._reply | {"output": [joined(self._items[index]) for index in sorted(self._items)]}


def _tool_calls(item: Json) -> Iterator[ToolCall]:
    kind = text_in(item, "type")
    if kind.endswith("_call"):
        arguments = parsed(item["arguments"]) if "arguments" in item else None
        arguments = next((item[key] for key in ("input", "action", "operation") if key in item), arguments)
        name = ".".join(filter(None, [text_in(item, "namespace"), text_in(item, "name")]))
        yield ToolCall(
            _call_id(item), name or kind.removesuffix("_call"), arguments, text_in(item, "server_label")
        )


def _tool_results(item: Json) -> Iterator[ToolResult]:
    kind = text_in(item, "type")
    # A call without a `call_id` is one that OpenAI made itself, and holds its own outcome.
    is_hosted = kind.endswith("_call") and "call_id" not in item and item.get("status") != "in_progress"
    if kind.endswith("_call_output") or kind == "tool_search_output" or is_hosted:
        yield ToolResult(_call_id(item), item, bool(item.get("error")) or item.get("status") == "failed")


def _call_id(item: Json) -> str:
    return text_in(item, "call_id") or text_in(item, "id")


def _outputs(reply: Json) -> list[Json]:
    return objects_in(reply, "output")


API = Api("responses", "input", ResponsesAssembler, _outputs, _tool_calls, _tool_results)
