"""The prompts of a session, each counted once however many sources saw it, and which of them a line served."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from mcp_audit.index import membership
from mcp_audit.index.filters import Members
from mcp_audit.index.sql import Sql, chunks
from mcp_audit.index.view import View
from mcp_audit.log.event import Event, decode
from mcp_audit.text import text_of

LONGEST_WORDS = 4000  # of a prompt or an answer; `show` has them all
_LINES_AT_ONCE = 50
_RECENT_REPEATS = 3  # of the prompts with one text, how many of the latest another source may be reporting
_OPENING_TAG = re.compile(r"\s*<([\w-]{1,40})>")


@dataclass(eq=False)
class Prompt:
    """A user's prompt; or, with `subagent_id`, the task of a subagent."""

    event_id: str
    at: int
    prompt_id: str
    text: str
    removal: str  # why it has no text: erased, expired or withheld
    prompted_by: str
    subagent_id: str
    subagent_type: str
    parent_call_id: str
    sources: set[str] = field(default_factory=set)


class Prompts:
    def __init__(self, view: View, members: Members) -> None:
        self.asked: list[Prompt] = []  # in order of time
        self.tasks: list[Prompt] = []
        self._by_id: dict[tuple[str, str], list[Prompt]] = defaultdict(list)
        self._by_text: dict[tuple[str, str], list[Prompt]] = defaultdict(list)
        for at, event in lines_of_kind(view, members, ["prompt"]):
            self._add(_prompt_on(event, at), text_of(event.get("source")))

    def served(self, prompt_id: str, at: int) -> Prompt | None:
        """The prompt with that id, or else the latest before that time. One typed during a turn may share its id."""
        named = self._by_id.get(("", prompt_id))
        candidates = named or self.asked
        place = bisect_right(candidates, at, key=lambda prompt: prompt.at)
        return candidates[place - 1] if place else named[0] if named else None

    def _add(self, new: Prompt, source: str) -> None:
        same_id = self._by_id[new.subagent_id, new.prompt_id]
        same_text = self._by_text[new.subagent_id, new.text.strip()] if new.text else []
        # It may be a prompt that only other sources have reported so far. Its text counts for more than its id,
        # since two texts under one id are more often two prompts than two wordings of one.
        by_id = [one for one in same_id if source not in one.sources]
        by_text = [one for one in same_text[-_RECENT_REPEATS:] if source not in one.sources]
        by_both = [one for one in by_id if one.text.strip() == new.text.strip()]
        prompt = (by_both or by_text[-1:] or by_id or [new])[0]
        if prompt is new:
            (self.tasks if new.subagent_id else self.asked).append(new)
            same_text.append(new)
        elif new.text and not prompt.text:
            prompt.text, prompt.removal, prompt.event_id = new.text, "", new.event_id
        prompt.sources.add(source)
        prompt.parent_call_id = prompt.parent_call_id or new.parent_call_id
        if prompt not in same_id:
            same_id.append(prompt)


def without_preamble(text: str) -> str:
    """Some programs put a block such as `<system_instruction>` before what the user typed. `…` marks its place.

    Claude Code's notice that a background task has ended is all such a block, and its summary stands for it.
    """
    if text.startswith("<task-notification>"):
        return text.partition("<summary>")[2].partition("</summary>")[0] or text
    rest = text
    while opening := _OPENING_TAG.match(rest):
        inside, _, after = rest[opening.end() :].partition(f"</{opening[1]}>")
        if not after.strip():
            # The user typed nothing, so the last block, which names what they attached, says most.
            rest = rest if rest is text else inside.strip()
            break
        rest = after.strip()
    return text if rest is text else f"… {rest}"


def first_prompt(view: View, members: Members) -> str | None:
    """The first words that a person wrote, or else that a program did. None if the log has none."""
    by_program = None
    for at, event in lines_of_kind(view, members, ["prompt"], most=_LINES_AT_ONCE, at_once=1):
        prompt = _prompt_on(event, at)
        if prompt.text and not prompt.subagent_id:
            if not prompt.prompted_by:
                return without_preamble(prompt.text)
            by_program = by_program or prompt.text
    return by_program


def lines_of_kind(
    view: View, members: Members, kinds: Collection[str], most: int = 0, at_once: int = _LINES_AT_ONCE
) -> Iterator[tuple[int, Event]]:
    """The events of a session that are of these kinds, each with its time, oldest first."""
    series = view.store.column("SELECT id FROM series WHERE kind IN ?", kinds)
    query = "SELECT at, ref FROM entries WHERE (?) AND series + 0 IN ? ORDER BY at, ref ?"
    limit = Sql("LIMIT ?", most) if most else Sql("")
    found = view.store.rows(query, membership.condition(members), series, limit) if series else []
    for some in chunks(found, at_once):
        lines = dict(view.lines.read([ref for _, ref in some]))
        yield from ((at, event) for at, ref in some if ref in lines and (event := decode(lines[ref])))


def _prompt_on(event: Event, at: int) -> Prompt:
    return Prompt(
        text_of(event.get("event_id")),
        at,
        text_of(event.get("prompt_id") or event.get("event_id")),
        text_of(event.get("text"), LONGEST_WORDS),
        text_of(event.get("content")),
        text_of(event.get("prompted_by")),
        text_of(event.get("subagent_id")),
        text_of(event.get("subagent_type")),
        text_of(event.get("parent_call_id")),
    )
