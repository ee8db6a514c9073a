"""Google's Gemini API. It accepts a request's members in camel case and in snake case."""

import re
from collections.abc import Iterator
from typing import Any

from mcp_audit.modelproxy.api import (
    Api,
    Fragments,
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

_KNOWN_PARTS = ("text", "functionCall", "functionResponse", "inlineData", "fileData")
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\['([^']*)'\]|\["([^"]*)"\]|\[(\d{1,9})\]""")
_DEEPEST_PATH = 64


class GeminiAssembler:
    """Each event is a reply with the next parts. Text and a call's arguments may come in pieces."""

    def __init__(self) -> None:
        self._reply: Json = {}
        self._candidates: dict[int, Json] = {}
        self._parts: dict[int, list[Json]] = {}

    @property
    def finished(self) -> bool:
        if not self._candidates:
            return "blockReason" in object_in(self._reply, "promptFeedback")
        return all(candidate.get("finishReason") for candidate in self._candidates.values())

    def add(self, event: Json) -> bool:
        event = unwrapped(event, "response")
        if event.keys().isdisjoint(("candidates", "usageMetadata", "promptFeedback", "error")):
            return False
        self._reply |= {key: value for key, value in event.items() if key != "candidates"}
        for candidate in objects_in(event, "candidates"):
            index = index_in(candidate, "index")
            self._candidates.setdefault(index, {}).update(candidate)
            for part in objects_in(object_in(candidate, "content"), "parts"):
                _add_part(self._parts.setdefault(index, []), part)
        return True

    def reply(self) -> Json:
        candidates = [
            candidate | {"content": {"role": "model", "parts": joined(self._parts.get(index, []))}}
            for index, candidate in sorted(self._candidates.items())
        ]
        return self._reply | {"candidates": candidates} if candidates else self._reply


def unwrapped(body: Json, member: str) -> Json:
    """Code Assist, which Gemini CLI uses after a Google login, puts each body into a member of another."""
    inner = object_in(body, member)
    return {key: value for key, value in body.items() if key != member} | inner if inner else body


def refusal_in(reply: Json) -> str | None:
    """Gemini answers a blocked prompt, or a reply that it could not make, with status 200."""
    if reason := text_in(object_in(reply, "promptFeedback"), "blockReason"):
        return f"the prompt was blocked ({reason})"
    reasons = [text_in(candidate, "finishReason") for candidate in objects_in(reply, "candidates")]
    is_empty = not any(content.get("parts") for content in _outputs(reply))
    failures = [reason for reason in reasons if is_empty and reason not in ("", "STOP", "MAX_TOKENS")]
    return f"the model gave no reply ({failures[0]})" if failures else None


def _add_part(parts: list[Json], part: Json) -> None:
    last, text = parts[-1] if parts else {}, part.get("text")
    if isinstance(text, str) and "text" in last and last.get("thought") == part.get("thought"):
        extend(last, "text", text)
        last.update({key: value for key, value in part.items() if key != "text"})
    elif isinstance(piece := part.get("functionCall"), dict):
        call = object_in(last, "functionCall")
        if not call.pop("willContinue", False) or piece.get("name") not in (None, call.get("name")):
            parts.append(last := {"functionCall": (call := {})})
        last |= {key: value for key, value in part.items() if key != "functionCall"}
        call |= {key: value for key, value in piece.items() if key != "partialArgs"}
        for argument in objects_in(piece, "partialArgs"):
            try:
                _add_argument(call.setdefault("args", {}), argument)
            except (LookupError, TypeError):
                call.setdefault("partialArgs", []).append(argument)
    else:
        parts.append(dict(part))


def _add_argument(holder: Any, argument: Json) -> None:
    """Put a piece at its path, such as `$.files[0].name`. Raises if the path does not fit the earlier ones."""
    steps: list[Any] = [
        int(index) if index else "".join(names)
        for *names, index in _PATH_STEP.findall(text_in(argument, "jsonPath"))
    ]
    if not 0 < len(steps) <= _DEEPEST_PATH:
        raise LookupError
    for step, following in zip(steps, [*steps[1:], None], strict=True):
        if (type(holder), type(step)) not in ((list, int), (dict, str)):
            raise TypeError
        if step == len(holder):
            holder.append(None)
        elif isinstance(step, str):
            holder.setdefault(step, None)
        if following is not None:
            if holder[step] is None:
                holder[step] = [] if isinstance(following, int) else {}
            holder = holder[step]
        elif isinstance(text := argument.get("stringValue"), str):
            if not isinstance(holder[step], Fragments):
                holder[step] = Fragments()
            holder[step].append(text)
        elif holder[step] is None:
            holder[step] = argument.get("numberValue", argument.get("boolValue"))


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


def _unknown_blocks(content: Json) -> Iterator[str]:
    for part in objects_in(content, "parts"):
        if part.keys().isdisjoint(_KNOWN_PARTS):
            yield from (key for key in part if key not in ("thought", "thoughtSignature"))
        elif "partialArgs" in object_in(part, "functionCall"):
            yield "partialArgs"


API = Api(
    "generateContent",
    "contents",
    GeminiAssembler,
    _outputs,
    _tool_calls,
    _tool_results,
    _unknown_blocks,
    "parts",
)
STREAMING = API._replace(method="streamGenerateContent")
