"""Which prompt a request to a model serves, among all that an agent sends in the user's role."""

import hashlib
import re
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from typing import TypeVar

from mcp_audit.log.event import Event
from mcp_audit.modelproxy.api import Api, Json, ToolCall, objects_in, role_of, text_in
from mcp_audit.pipeline.conversation import prompt_event
from mcp_audit.pipeline.events import Caller

Value = TypeVar("Value")

_MOST_REMEMBERED = 1000
# Agents put these elements of their own before a prompt, or in a message beside it.
_AGENTS_ELEMENT = re.compile(
    r"\s*(?:# AGENTS\.md instructions.*\s*)?<(system[-_]reminder|system_notification|reminder|current_datetime"
    r"|session_context|environment_context|user_instructions|INSTRUCTIONS|turn_aborted|subagent_notification)>"
)
# The arguments in which a call hands a subagent its task.
_TASK_KEYS = ("prompt", "message", "task")


class Prompts:
    """A prompt is known by its session, its text and its place in the conversation, which each request repeats."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        # By prompt, and by session for its latest prompt.
        self._serving: OrderedDict[Hashable, Caller] = OrderedDict()
        self._unanswered: OrderedDict[Hashable, bool] = OrderedDict()  # by caller
        self._tasks: OrderedDict[Hashable, tuple[Caller, ToolCall]] = OrderedDict()  # by digest

    def served_by(self, api: Api, body: Json, session: str) -> tuple[Caller, Event | None]:
        """The caller with the ids of the prompt that a request serves, and that prompt's line if it is new."""
        items = _conversation_in(api, body)
        place, text = _last_prompt(api, items)
        if not text:  # the provider keeps the conversation
            return self._serving.get(session, self._caller), None
        key = session, _digest(text), place
        is_opening = all(item.get("role") in ("system", "developer") for item in items[place + 1 :])
        # To send an unanswered prompt again is to retry. A prompt from before the proxy started is logged late.
        if (known := self._serving.get(key)) and (not is_opening or known in self._unanswered):
            return known, None
        caller, event = self._new_prompt(text)
        _remember(self._serving, key, caller)
        _remember(self._serving, session, caller)
        _remember(self._unanswered, caller, True)
        return caller, event

    def answered(self, caller: Caller, calls: Sequence[ToolCall]) -> None:
        """Note a reply that came whole, and the tasks that its calls may hand to subagents."""
        self._unanswered.pop(caller, None)
        for call in calls:
            for key in _TASK_KEYS if isinstance(call.arguments, dict) else ():
                if task := text_in(call.arguments, key).strip():
                    _remember(self._tasks, _digest(task), (caller, call._replace(arguments=None)))

    def _new_prompt(self, text: str) -> tuple[Caller, Event]:
        if delegated := self._tasks.pop(_digest(text), None):
            parent, call = delegated
            caller = parent._replace(subagent_id=call.id or call.name)
            event = prompt_event(caller, text, "agent")
            return caller, event | {"parent_call_id": call.id} if call.id else event
        event = prompt_event(self._caller, text)
        return self._caller._replace(prompt_id=event["prompt_id"]), event


def is_side_request(api: Api, body: Json, agent: str) -> bool:
    """Whether an agent asks for its own purposes, such as a title or a page's summary. It then offers no tools."""
    offers_tools = body.get("tools") or any("tools" in item for item in _conversation_in(api, body))
    return bool(agent) and not offers_tools


def _conversation_in(api: Api, body: Json) -> list[Json]:
    said = body.get(api.history)
    if isinstance(said, str):
        return [{"content": said, "role": "user"}]
    return [said] if isinstance(said, dict) else objects_in(body, api.history)


def texts_in(api: Api, item: Json) -> list[str]:
    """What a message says, without a model's thoughts."""
    if text := text_in(item, "text" if item.get("type") == "text" else api.blocks):
        return [text]
    return [
        text
        for block in objects_in(item, api.blocks)
        if (text := text_in(block, "text")) and not block.get("thought")
    ]


def _last_prompt(api: Api, items: list[Json]) -> tuple[int, str]:
    for place in reversed(range(len(items))):
        item = items[place]
        texts = texts_in(api, item) if role_of(item) == "user" and not any(api.tool_results(item)) else []
        if text := "\n".join(filter(None, map(_without_agents_elements, texts))):
            return place, text
    return 0, ""


def _without_agents_elements(text: str) -> str:
    start = 0
    while (opening := _AGENTS_ELEMENT.match(text, start)) and (
        end := text.find(f"</{opening[1]}>", start)
    ) >= 0:
        start = end + len(f"</{opening[1]}>")
    return text[start:].strip()


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="surrogatepass")).digest()


def _remember(table: OrderedDict[Hashable, Value], key: Hashable, value: Value) -> None:
    table[key] = value
    table.move_to_end(key)
    if len(table) > _MOST_REMEMBERED:
        table.popitem(last=False)
