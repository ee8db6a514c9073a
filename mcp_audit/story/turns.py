"""The calls of a session under the prompts that they served, and under the subagents that made them."""

from typing import Any

from mcp_audit.index.filters import Members, format_moment
from mcp_audit.index.prompts import LONGEST_WORDS, Prompt, Prompts, lines_of_kind
from mcp_audit.index.summary import summary_of
from mcp_audit.index.view import View
from mcp_audit.log.event import Event
from mcp_audit.story.calls import SeenCall
from mcp_audit.story.model import AgentFacts, Step, Turn
from mcp_audit.text import text_of

# How many calls are listed for one turn, and for all. As many again are kept for those that were flagged.
_MOST_IN_A_TURN, _MOST_CALLS = 200, 10_000
_LONGEST_ARGUMENT = 60
_DEEPEST = 8  # subagents of subagents
_MOST_EARLIER = 10
_FACTS = ("model", "permission_mode", "started_by", "install_script", "agent_version")


class Turns:
    """Give it calls in order of time."""

    def __init__(self, view: View, members: Members) -> None:
        self._view, self._members = view, members
        self._prompts = Prompts(view, members)
        self._turns: dict[Prompt | None, Turn] = {prompt: _turn(prompt) for prompt in self._prompts.asked}
        self._turns[None] = _turn(None)  # for what came before any prompt
        # A subagent may be resumed for a later prompt, and then has a turn under each.
        self._subagents: dict[tuple[Prompt | None, str], Turn] = {}
        self._started_by: dict[str, str] = {}  # the id of the call, by that of the subagent
        self._makers = {task.parent_call_id: "" for task in self._prompts.tasks if task.parent_call_id}
        self._listed = 0
        self.facts = AgentFacts()
        for task in self._prompts.tasks:
            turn = self._turn_of(task.prompt_id, task.at, task.subagent_id, task.subagent_type)
            if not turn["event_id"]:
                turn.update(_turn(task))
            if task.parent_call_id:
                self._started_by[task.subagent_id] = task.parent_call_id
        turns = (*self._turns.values(), *self._subagents.values())
        self._by_line = {turn["event_id"]: turn for turn in turns if turn["event_id"]}

    def add(self, call: SeenCall) -> None:
        turn = self._turn_of(call.prompt_id, call.at, call.subagent_id, call.subagent_type)
        turn["call_count"] += 1
        turn["flagged"] += call.flagged
        if call.call_id in self._makers:
            self._makers[call.call_id] = call.subagent_id
        share = 2 if call.flagged else 1
        if len(turn["calls"]) < _MOST_IN_A_TURN * share and self._listed < _MOST_CALLS * share:
            self._listed += 1
            outcome = "held" if call.hold == "held" else call.outcome
            step = Step(**call.ref, summary=_summary(call.arguments), outcome=outcome, flagged=call.flagged)
            turn["calls"].append(step)

    def add_conversation(self, event: Event) -> None:
        """For a `session`, `prompt` or `answer` line."""
        # A report masks lines as they are read, and only now knows the secrets of the calls before this one.
        if turn := self._by_line.get(text_of(event.get("event_id"))):
            turn["text"] = text_of(event.get("text"), LONGEST_WORDS)
        if not event.get("subagent_id"):
            for name in _FACTS:
                if value := text_of(event.get(name)):
                    self._note_fact(name, value)
            if isinstance(headless := event.get("headless"), bool):
                self.facts["headless"] = headless

    def _note_fact(self, name: str, value: str) -> None:
        before = text_of(self.facts.get(name))
        self.facts[name] = value  # type: ignore[literal-required]
        if before not in ("", value):
            earlier = self.facts.setdefault("earlier", {})
            others = [one for one in (*earlier.get(name, ()), before) if one != value]
            earlier[name] = others[:_MOST_EARLIER]

    def finish(self) -> tuple[list[Turn], Turn | None]:
        """The prompts; and what served none, if there is any, and anything else to tell it from."""
        for at, event in lines_of_kind(self._view, self._members, ["answer"]):
            prompt_id, subagent = text_of(event.get("prompt_id")), text_of(event.get("subagent_id"))
            turn = self._turn_of(prompt_id, at, subagent, text_of(event.get("subagent_type")))
            turn["answer"] = text_of(event.get("text"), LONGEST_WORDS) or turn["answer"]
        for (prompt, subagent), turn in self._subagents.items():
            self._parent_of(prompt, subagent)["subagents"].append(turn)
        rest = self._turns.pop(None)
        is_telling = rest["subagents"] or rest["answer"] or (rest["call_count"] and self._turns)
        return list(self._turns.values()), rest if is_telling else None

    def _turn_of(self, prompt_id: str, at: int, subagent: str, subagent_type: str) -> Turn:
        prompt = self._prompts.served(prompt_id, at)
        if not subagent:
            return self._turns[prompt]
        if (turn := self._subagents.get((prompt, subagent))) is None:
            turn = _turn(None) | {"subagent_id": subagent, "timestamp": format_moment(at)}
            self._subagents[prompt, subagent] = turn
        turn["subagent_type"] = turn["subagent_type"] or subagent_type
        return turn

    def _parent_of(self, prompt: Prompt | None, subagent: str) -> Turn:
        """A line of descent that is too long, or is a circle, begins again at the prompt."""
        ancestors: list[str] = []
        while len(ancestors) < _DEEPEST:
            subagent = self._makers.get(self._started_by.get(subagent, ""), "")
            if (prompt, subagent) not in self._subagents:
                return self._subagents[prompt, ancestors[0]] if ancestors else self._turns[prompt]
            ancestors.append(subagent)
        return self._turns[prompt]


def _summary(arguments: Any) -> str:
    """For a call that names no command, path or address, its first texts stand in."""
    if summary := summary_of(arguments):
        return summary
    given = arguments.values() if isinstance(arguments, dict) else [arguments]
    return text_of(
        ", ".join(text_of(one, _LONGEST_ARGUMENT) for one in given if one and isinstance(one, str))
    )


def _turn(prompt: Prompt | None) -> Turn:
    known = prompt or Prompt("", 0, "", "", "", "", "", "", "")
    return Turn(
        event_id=known.event_id,
        prompt_id=known.prompt_id,
        timestamp=format_moment(known.at) if prompt else "",
        text=known.text,
        content=known.removal or None,
        prompted_by=known.prompted_by,
        subagent_id=known.subagent_id,
        subagent_type=known.subagent_type,
        answer="",
        call_count=0,
        flagged=0,
        calls=[],
        subagents=[],
    )
