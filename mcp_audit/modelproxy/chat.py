"""OpenAI's chat completions, and the many servers that imitate them."""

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

# Some servers repeat these in every chunk; all other strings come in pieces.
_WHOLE = ("role", "id", "type", "name", "finish_reason")
_KNOWN_MEMBERS = (
    *("role", "name", "content", "refusal", "annotations", "audio", "tool_calls", "function_call"),
    *("reasoning", "reasoning_content", "reasoning_details"),
)


class ChatAssembler:
    def __init__(self) -> None:
        self._reply: Json = {}
        self._choices: dict[int, Json] = {}
        self._calls: dict[int, dict[int, Json]] = {}  # by choice, then by the call's index

    @property
    def finished(self) -> bool:
        return bool(self._choices) and all(choice.get("finish_reason") for choice in self._choices.values())

    def add(self, event: Json) -> bool:
        if event.keys().isdisjoint(("choices", "usage", "error")):
            return False
        self._reply |= {key: value for key, value in event.items() if value not in (None, "")}
        for part in objects_in(event, "choices"):
            index, delta = index_in(part, "index"), object_in(part, "delta")
            choice = self._choices.setdefault(index, {})
            _merge(choice, {key: value for key, value in part.items() if key not in ("delta", "message")})
            if "delta" in part:
                message = choice.setdefault("message", {"role": "assistant", "content": None})
                _merge(message, {key: value for key, value in delta.items() if key != "tool_calls"})
            for fragment in objects_in(delta, "tool_calls"):
                _merge(self._call_for(index, fragment), {k: v for k, v in fragment.items() if k != "index"})
        return True

    def reply(self) -> Json:
        choices = []
        for index in sorted(self._choices):
            choices.append(choice := joined(self._choices[index]))
            if index in self._calls:
                choice["message"]["tool_calls"] = joined(list(self._calls[index].values()))
        reply = {key: value for key, value in self._reply.items() if key != "obfuscation"}
        return reply | {"object": text_in(reply, "object").removesuffix(".chunk"), "choices": choices}

    def _call_for(self, choice: int, fragment: Json) -> Json:
        """Find a delta's tool call. Servers that omit `index`, or always send 0, begin each call with a new id."""
        calls = self._calls.setdefault(choice, {})
        index = index_in(fragment, "index", next(reversed(calls), 0))
        if (given := fragment.get("id")) and calls.get(index, {}).get("id") not in (None, "", given):
            calls |= {-len(calls): calls.pop(index)}
        return calls.setdefault(index, {})


def _merge(target: Json, delta: Json) -> None:
    for key, value in delta.items():
        known: Any = target.get(key)
        if isinstance(value, str) and key not in _WHOLE:
            extend(target, key, value)
        elif isinstance(value, dict):
            target[key] = known = known if isinstance(known, dict) else {}
            _merge(known, value)
        elif isinstance(value, list) and type(known) is list:
            known += value
        elif value not in (None, "") or key not in target:
            target[key] = value


def _outputs(reply: Json) -> list[Json]:
    return [object_in(choice, "message") for choice in objects_in(reply, "choices")]


def _tool_calls(message: Json) -> Iterator[ToolCall]:
    for call in objects_in(message, "tool_calls"):
        if custom := object_in(call, "custom"):
            yield ToolCall(text_in(call, "id"), text_in(custom, "name"), custom.get("input"))
        else:
            function = object_in(call, "function")
            yield ToolCall(text_in(call, "id"), text_in(function, "name"), parsed(function.get("arguments")))
    if function := object_in(message, "function_call"):  # the older form, whose result goes by name
        yield ToolCall(
            text_in(function, "name"), text_in(function, "name"), parsed(function.get("arguments"))
        )


def _tool_results(message: Json) -> Iterator[ToolResult]:
    if message.get("role") in ("tool", "function"):
        yield ToolResult(text_in(message, "tool_call_id") or text_in(message, "name"), message)


def _unknown_blocks(message: Json) -> Iterator[str]:
    yield from (key for key, value in message.items() if value and key not in _KNOWN_MEMBERS)
    yield from unknown_parts(message)


API = Api(
    "chat/completions", "messages", ChatAssembler, _outputs, _tool_calls, _tool_results, _unknown_blocks
)
# The older API, with text in place of messages.
COMPLETIONS = API._replace(method="completions", history="prompt")
