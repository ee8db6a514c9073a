"""Google's Gemini API. It accepts a request's members in camel case and in snake case."""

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
    text_in,
)


class GeminiAssembler:
    """Each event is a reply with the next parts. Only text comes in pieces."""

    def __init__(self) -> None:
        self._reply: Json = {}
        self._candidates: dict[int, Json] = {}
        self._parts: dict[int, list[Json]] = {}

    @property
    def finished(self) -> bool:
        if not self._candidates:
            return "blockReason" in object_in(self._reply, "promptFeedback")
        return all(candidate.get("finishReason") for candidate in self._candidates.values())

    def add(self, event: Json) -> None:
        self._reply |= {key: value for key, value in event.items() if key != "candidates"}
        for candidate in objects_in(event, "candidates"):
            index = index_in(candidate, "index")
            self._candidates.setdefault(index, {}).update(candidate)
            for part in objects_in(object_in(candidate, "content"), "parts"):
                _add_part(self._parts.setdefault(index, []), part)

    def reply(self) -> Json:
        candidates = [
            candidate | {"content": {"role": "model", "parts": joined(self._parts.get(index, []))}}
            for index, candidate in sorted(self._candidates.items())
        ]
        return self._reply | {"candidates": candidates} if candidates else self._reply


def _add_part(parts: list[Json], part: Json) -> None:
    last, text = parts[-1] if parts else {}, part.get("text")
    if isinstance(text, str) and "text" in last and last.get("thought") == part.get("thought"):
        extend(last, "text", text)
        last.update({key: value for key, value in part.items() if key != "text"})
    else:
        parts.append(dict(part))


def _outputs(reply: Json) -> list[Json]:
    return [object_in(candidate, "content") for candidate in objects_in(reply, "candidates")]


def _tool_calls(content: Json) -> Iterator[ToolCall]:
    for part in objects_in(content, "parts"):
        if call := object_in(part, "functionCall"):
            yield ToolCall(text_in(call, "id"), text_in(call, "name"), call.get("args"))


def _tool_results(content: Json) -> Iterator[ToolResult]:
    for part in objects_in(content, "parts"):
        if result := object_in(part, "functionResponse") or object_in(part, "function_response"):
            is_error = bool(object_in(result, "response").get("error"))
            yield ToolResult(text_in(result, "id"), part, is_error, text_in(result, "name"))


API = Api("generateContent", "contents", GeminiAssembler, _outputs, _tool_calls, _tool_results, "parts")
STREAMING = API._replace(method="streamGenerateContent")
