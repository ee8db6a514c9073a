"""The events for one model call: its request and reply, a prompt and an answer, and a pair for each tool call."""

import re
from collections import OrderedDict
from itertools import islice
from typing import Any, NamedTuple

from mcp_audit.detection.triage import ToolList
from mcp_audit.effects.call import Call
from mcp_audit.log.event import Event, new_event
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.modelproxy.api import Api, Json, ToolCall, ToolResult, object_in, objects_in, role_of, text_in
from mcp_audit.modelproxy.definitions import DEFINITIONS, tool_list, tool_lists_in, tool_lists_in_item
from mcp_audit.modelproxy.history import MessageList, SeenMessages
from mcp_audit.modelproxy.prompts import Prompts, is_side_request, texts_in
from mcp_audit.pipeline import command_outcomes
from mcp_audit.pipeline.conversation import SessionFacts, answer_event
from mcp_audit.pipeline.events import Caller, machine_fields, reply_event, request_event
from mcp_audit.pipeline.recording import Pipeline
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import DIRECTIONS, REQUEST, RESPONSE
from mcp_audit.units import format_time
from mcp_audit.wire.jsonrpc import TOOL_CALL

_INSTRUCTIONS = ("system", "instructions", "systemInstruction", "system_instruction")
_MAX_OPEN_CALLS = 10_000
_MICROSECOND = 1000
_DAY = 86400 * 10**9
_MOST_CALLS_SEARCHED = 256
_MOST_TYPES_NAMED = 20
# A reply of any API that we know has one of these members.
_ANSWERS = frozenset({"choices", "output", "content", "candidates", "steps", "outputs", "status"})
_OF_A_CHOICE = re.compile(
    r"(?i)index|message|text|content|tokenCount|(?>.*(?:finish|stop|logprobs|filter|safety|metadata)).*+"
)
_SHORT = 200  # characters; a pointer would be no shorter


class Turn(NamedTuple):
    """A request that waits for its reply."""

    api: Api | None
    request: Event  # without its body
    began: int
    messages: MessageList
    caller: Caller  # with the ids of the prompt that it serves


class Transcript:
    """One for a whole proxy, since a conversation moves from connection to connection."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._history = SeenMessages()
        self._preambles, self._preambles_day = SeenMessages(), 0
        self._open_calls: OrderedDict[str, Event] = OrderedDict()
        self._pipeline = Pipeline(
            context.settings, context.server_name, self._emit, context.redactor, tap=context.tap
        )
        setup = context.setup
        self._caller = Caller(setup.source, setup.session_id, setup.client_id, context.server_name)
        self._prompts = Prompts(self._caller)

    def continue_session(self, agent_session: str) -> None:
        """One proxy may serve several agents, so each request and each reply says whose it is."""
        self._pipeline.keys = SessionKeys(agent_session)

    def ask(
        self, api: Api | None, method: str, body: Json | None, fields: Event, size: int, time_ns: int
    ) -> Turn:
        """`fields` has the model's name as `tool_name` if that is only in the URL, and the `agent` if it is known."""
        # A system prompt outlasts its conversations, so retention would in time remove its only copy.
        if (day := time_ns // _DAY) != self._preambles_day:
            self._preambles, self._preambles_day = SeenMessages(), day
        model = text_in(body or {}, "model") or None
        asked: Event = {"method": method, "tool_name": model, "arguments": body}
        asked |= machine_fields()
        caller, prompt = self._caller, None
        if api and body and not is_side_request(api, body, fields.get("agent", "")):
            caller, prompt = self._prompts.served_by(api, body, self._pipeline.keys.agent_session)
        event = new_event("request", **caller.fields() | _placed(REQUEST, time_ns, size) | asked | fields)
        if prompt:
            facts = SessionFacts(model=None if caller.subagent_id else event.get("tool_name"))
            # Readers sort by time, and must meet a prompt before the request that carried it.
            self._pipeline.add(prompt | facts.fields() | {"timestamp": format_time(time_ns - _MICROSECOND)})
        messages = MessageList(self._history, api.history if api else "")
        offered: list[ToolList] = []
        if api and body:
            shortened, offered = self._shortened(api, body, messages, event, time_ns)
            event["arguments"] = body | shortened
        self._pipeline.add(event, offered)
        return Turn(api, _brief(event), time_ns, messages, caller)

    def answer(
        self, turn: Turn, body: Json | None, error: str | None, fields: Event, size: int, time_ns: int
    ) -> None:
        event = reply_event(turn.request, body, error or None, max(0, time_ns - turn.began) // 1000 / 1000)
        event |= _placed(RESPONSE, time_ns, size) | fields
        if usage := _usage_in(body or {}):
            event["usage"] = usage
        if agent := turn.request.get("agent", ""):
            event["agent"] = agent
        outputs, listed = [], []
        if turn.api and body:
            outputs = turn.api.outputs(body)
            # The Responses API repeats the request's instructions and tools in its reply.
            event["result"] = body | self._preamble(body, event["event_id"])[0]
            listed = list(tool_lists_in(body | dict.fromkeys(DEFINITIONS), "result", agent))
        _mark_unknown(event, turn.api, outputs)
        self._pipeline.add(event, listed)
        turn.messages.answered(outputs, event["event_id"])
        if turn.api:
            self._add_tool_use(turn.api, turn.caller, outputs, event["event_id"], time_ns)
        if turn.api and turn.caller.prompt_id and not error:
            self._add_answer(turn.api, turn.caller, outputs, time_ns)

    def _add_answer(self, api: Api, caller: Caller, outputs: list[Json], time_ns: int) -> None:
        """A reply that leaves the agent no tool to run has its last words."""
        calls = [call for item in outputs for call in api.tool_calls(item)]
        self._prompts.answered(caller, calls)
        ended = {result.call_id for item in outputs for result in api.tool_results(item)} - {""}
        messages = (item for item in outputs if item.get("type") != "reasoning")
        text = "\n".join(text for item in messages for text in texts_in(api, item))
        if text and all(call.server or call.id in ended for call in calls):
            self._pipeline.add(answer_event(caller, text) | {"timestamp": format_time(time_ns)})

    def _add_tool_use(
        self, api: Api, caller: Caller, outputs: list[Json], reply_id: str, time_ns: int
    ) -> None:
        """A reply holds results too, of the tools that the provider runs itself."""
        for item in outputs:
            for call in api.tool_calls(item):
                self._add_call(caller, call, reply_id, time_ns)
            for result in api.tool_results(item):
                self._add_result(result, RESPONSE, time_ns)

    def _shortened(
        self, api: Api, body: Json, messages: MessageList, request: Event, time_ns: int
    ) -> tuple[Json, list[ToolList]]:
        """The members of a request that repeat earlier ones, as they are to be recorded, and the tools to scan."""
        event_id, agent = request["event_id"], request.get("agent", "")
        members = {}
        offered: list[ToolList] = []
        is_opening = _opens_conversation(api, body)
        said = body.get(api.history)
        items = said if isinstance(said, list) else []
        if items:
            ends_in_result = isinstance(items[-1], dict) and any(api.tool_results(items[-1]))
            members[api.history], new = messages.shorten(items, event_id, keep_last=not ends_in_result)
            offering = (
                enumerate(items) if is_opening else ((place, members[api.history][place]) for place in new)
            )
            for place, item in offering:
                offered += tool_lists_in_item(item, f"arguments.{api.history}[{place}]", agent)
            for place in new:
                members[api.history][place] = self._without_results(api, members[api.history][place], time_ns)
        preamble, changed = self._preamble(body, event_id)
        offered += [
            tool_list(body[member], f"arguments.{member}", agent)
            for member in DEFINITIONS
            if member in changed or (member in preamble and is_opening)
        ]
        return members | preamble, offered

    def _preamble(self, body: Json, event_id: str) -> tuple[Json, set[str]]:
        """A body's system prompt and tools as they are to be recorded, and which of them hold something new."""
        members, changed = {}, set()
        for member in (*_INSTRUCTIONS, *DEFINITIONS):
            value = body.get(member)
            if isinstance(value, list | dict) or (isinstance(value, str) and len(value) > _SHORT):
                parts = value if isinstance(value, list) else [value]
                recorded, new = MessageList(self._preambles, member).shorten(parts, event_id, keep_last=False)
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
        return item | {api.blocks: [pointers.get(id(block), block) for block in item[api.blocks]]}

    def _add_call(self, caller: Caller, call: ToolCall, reply_id: str, time_ns: int) -> None:
        event = request_event(
            caller, Call(caller.client_id, caller.server_name, TOOL_CALL, call.name, call.arguments)
        )
        event |= _placed(RESPONSE, time_ns) | {"reply_event_id": reply_id}
        if call.id:
            event["tool_use_id"] = call.id
        if call.server:
            event["mcp_server"] = call.server
        self._pipeline.add(event)
        self._open_calls[call.id or event["event_id"]] = _brief(event)
        if len(self._open_calls) > _MAX_OPEN_CALLS:
            self._open_calls.popitem(last=False)

    def _add_result(self, result: ToolResult, direction: int, time_ns: int) -> str:
        seen = self._open_calls.pop(result.call_id, None) or self._take_call_without_id(result.name)
        request = seen or new_event("request", method=TOOL_CALL, tool_use_id=result.call_id or None)
        request |= self._caller.fields()
        event = reply_event(request, result.block, None, None, result.is_error) | _placed(direction, time_ns)
        outcome_of = command_outcomes.BY_MODEL_TOOL.get(request.get("tool_name") or "")
        if outcome_of and not result.is_error:
            event["outcome"] = outcome_of(result.output)
        if seen is None:  # the call was made before the proxy started
            del event["request_event_id"]
        self._pipeline.add(event)
        return event["event_id"]

    def _take_call_without_id(self, tool: str) -> Event | None:
        """The first open call to this tool in the latest reply that has one. Older ones were given up."""
        calls = [
            call
            for call in islice(reversed(self._open_calls.values()), _MOST_CALLS_SEARCHED)
            if "tool_use_id" not in call and tool in ("", call.get("tool_name"))
        ]
        latest = [call for call in calls if call["reply_event_id"] == calls[0]["reply_event_id"]]
        return self._open_calls.pop(latest[-1]["event_id"]) if latest else None

    def _emit(self, event: Event) -> None:
        """The proxy only watches, and its findings say so."""
        for finding in event.get("findings", ()):
            finding["enforced"] = event["enforced"] = False
        self._context.emit(event)


def _placed(direction: int, time_ns: int, size: int = 0) -> Event:
    """When and which way something went. A tool call travels in a reply, and its result in a request."""
    fields: Event = {"timestamp": format_time(time_ns), "direction": DIRECTIONS[direction]}
    return fields | {"bytes": size} if size else fields


def _brief(request: Event) -> Event:
    """A request that waits for its reply need not keep its arguments."""
    return request | {"arguments": None}


def _opens_conversation(api: Api, body: Json) -> bool:
    """Findings in unchanged tools are repeated once for each conversation, not for each of its turns."""
    roles = map(role_of, objects_in(body, api.history))
    is_answered = any(role not in ("system", "developer", "user") for role in roles)
    return not (is_answered or body.get("previous_response_id") or body.get("previous_interaction_id"))


def _mark_unknown(reply: Event, api: Api | None, outputs: list[Json]) -> None:
    """Name what was not understood. A reply that has nothing else is not known to have gone well."""
    kinds, is_empty = list(reply.get("not_understood", ())), True
    if api:
        kinds += [kind for item in outputs for kind in api.unknown_blocks(item)]
        is_empty = not any(texts_in(api, item) or any(api.tool_calls(item)) for item in outputs)
        result = reply.get("result") or {}
        if is_empty:  # beside an answer, such a member is only a vendor's remark on it
            choices = objects_in(result, "choices") + objects_in(result, "candidates")
            kinds += [key for one in choices for key in one if one[key] and not _OF_A_CHOICE.fullmatch(key)]
        if not (kinds or reply.get("error") or _ANSWERS & result.keys()):
            kinds.append("body")
    if kinds:
        names = dict.fromkeys(kind[:_SHORT] or "untyped" for kind in kinds)
        reply["not_understood"] = list(names)[:_MOST_TYPES_NAMED]
        if is_empty and reply.get("outcome") == "ok":
            reply["outcome"] = "unknown"


def _usage_in(reply: Json) -> dict[str, int] | None:
    """`input_tokens` counts the cached ones too, whichever API it is. Only Anthropic's leaves them out."""
    usage = object_in(reply, "usage") or object_in(reply, "usageMetadata")
    details = object_in(usage, "input_tokens_details") or object_in(usage, "prompt_tokens_details")
    read, written = "cache_read_input_tokens", "cache_creation_input_tokens"
    inputs = ["input_tokens", read, written, "promptTokenCount", "toolUsePromptTokenCount"]
    outputs = ["output_tokens", "candidatesTokenCount", "thoughtsTokenCount"]
    inputs += ["total_input_tokens", "total_tool_use_tokens"]
    outputs += ["total_output_tokens", "total_thought_tokens"]
    if "prompt_tokens" in usage:  # a gateway may give OpenAI's names beside another API's
        inputs, outputs = ["prompt_tokens"], ["completion_tokens"]
    counts = {
        "input_tokens": _sum_of(usage, *inputs),
        "output_tokens": _sum_of(usage, *outputs),
        "cache_read_tokens": _sum_of(details, "cached_tokens")
        or _sum_of(usage, read, "cachedContentTokenCount", "total_cached_tokens")
        or None,
        "cache_write_tokens": _sum_of(details, "cache_write_tokens") or _sum_of(usage, written) or None,
    }
    return {name: count for name, count in counts.items() if count is not None} or None


def _sum_of(usage: Json, *names: str) -> int | None:
    counts = [usage[name] for name in names if isinstance(usage.get(name), int)]
    return sum(counts) if counts else None
