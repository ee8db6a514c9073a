"""A session as text for the judge: its prompts, the agent's calls, and the results that came from outside."""

from typing import NamedTuple

from mcp_audit.effects.reading import effects_of
from mcp_audit.flows.sources import Step, source_of
from mcp_audit.index.entry import refs_of
from mcp_audit.index.listing import copies_of
from mcp_audit.index.membership import condition, find_session, members_of
from mcp_audit.index.view import View
from mcp_audit.judge.items import LONGEST_CONTEXT, Item, as_text
from mcp_audit.log.event import Event, only
from mcp_audit.pipeline.events import call_in
from mcp_audit.story.calls import SeenCall, calls_where, event_on
from mcp_audit.text import shorten

_OF_THE_LINE = ("event_id", "source", "session_id", "agent_session", "client_id", "server_name", "tool_name")
_OTHER_READS = ("resources/read", "prompts/get")


class Passage(NamedTuple):
    line: Event  # which line it is from, and whose
    text: str


class Transcript(NamedTuple):
    session_id: str
    passages: list[Passage]
    prompts: list[str]
    unseen: int  # the prompts, calls and results from outside whose content is not in the log

    def as_item(self) -> Item:
        """Each part of a long session is judged knowing how the prompts begin."""
        share = max(LONGEST_CONTEXT // max(len(self.prompts), 1), 100)
        asked = " | ".join(shorten(prompt, share) for prompt in self.prompts)
        text = "\n\n".join(passage.text for passage in self.passages)
        return Item("session", "", text, "result", context=asked and f"The user's prompts: {asked}")


def transcript_of(view: View, prefix: str) -> Transcript:
    session = find_session(view, prefix)
    passages: list[Passage] = []
    prompts: list[str] = []
    unseen = 0
    for calls in calls_where(view, condition(members_of([session]))):
        for call in calls:
            is_told = call.kind in ("call", "prompt") or call.names.method in _OTHER_READS
            if not is_told or (call.twin and call.owner):
                continue
            events = _lines_of(view, call)
            if call.kind != "prompt":
                told = _call_and_result(call, events)
            elif prompt := next((event for event in events if "text" in event), None):
                who = "A SUBAGENT WAS TOLD" if prompt.get("subagent_id") else "THE USER ASKED"
                prompts += [] if prompt.get("subagent_id") else [str(prompt["text"])]
                told = [_passage(prompt, who, prompt["text"])]
            else:
                told = [None]
            passages += filter(None, told)
            unseen += told.count(None)
    return Transcript(session.id, passages, prompts, unseen)


def _lines_of(view: View, call: SeenCall) -> list[Event]:
    """Its own lines, then those of its copies: a tap keeps the result that a hook only hashes."""
    copies = copies_of(view, [call.refs[0]]) if call.owner else ()
    others = [ref for copy in copies for ref in refs_of(copy.ref, copy.more_refs, copy.last_ref)]
    return [event_on(line) for refs in (call.refs, others) for _, line in view.lines.read(refs)]


def _call_and_result(call: SeenCall, events: list[Event]) -> list[Passage | None]:
    """None stands for what the log does not have."""
    request = next((event for event in events if not event.get("content")), None)
    if request is None:
        return [None]
    request = next((event for event in events if "arguments" in event), request)
    name = f"{call.names.server}/{call.ref['tool_name']}"
    given = request.get("arguments", request.get("params", ""))
    told: list[Passage | None] = [_passage(request, f"THE AGENT CALLED {name} ({call.outcome})", given)]
    made = call_in(request | {"kind": "request", "direction": "request", "actions": []})
    is_own = made is not None and source_of(Step(made, effects_of(made))).author in ("code", "program")
    if is_own or call.hold:
        return told
    reply = next((event for event in events if "result" in event or "error" in event), None)
    if reply is None:
        return [*told, None]
    return [*told, _passage(reply, f"{name} RETURNED", reply.get("result", reply.get("error")))]


def _passage(event: Event, heading: str, content: object) -> Passage:
    """The content is indented, so that it cannot pass for a heading."""
    lines = as_text(content).splitlines()
    return Passage(only(event, _OF_THE_LINE), "\n  ".join([f"{heading}:", *lines]))
