"""The course of the work as indented rows, for the terminal, a report and the dashboard alike."""

import sys
from collections.abc import Iterator
from typing import Literal, TypedDict

from mcp_audit.effects.call import BUILTIN
from mcp_audit.index.prompts import without_preamble
from mcp_audit.index.usage import ModelUsage, output_of
from mcp_audit.story.model import REMOVALS, Changes, Step, Story, Turn, name_of, within
from mcp_audit.story.phrases import Sentence, counted, dollars, listed, quote, say

RowKind = Literal["prompt", "subagent", "call", "answer", "more"]

_FACT_WORDS = {
    "model": "model ",
    "permission_mode": "permission mode ",
    "started_by": "started by ",
    "install_script": "from the install script of ",
}


class CourseRow(TypedDict):
    depth: int
    kind: RowKind
    event_id: str  # "" if no one line stands for it
    label: str  # our own words, but for a call, where it is the tool's name
    text: str  # as the user or the agent wrote it
    outcome: str  # of a call, unless it is ok
    flagged: bool


def course_of(
    story: Story, most_prompts: int = sys.maxsize, most_calls: int = sys.maxsize
) -> list[list[CourseRow]]:
    """The rows of each prompt. What was flagged is the last to be left out; of other prompts, the middle goes first."""
    turns = turns_in(story)
    by_need = sorted(range(len(turns)), key=lambda at: (not _is_flagged(turns[at]), min(at, len(turns) - at)))
    return [list(_rows(turns[at], 0, most_calls, story["cwd"])) for at in sorted(by_need[:most_prompts])]


def turns_in(story: Story) -> list[Turn]:
    return [*filter(None, [story["unprompted"]]), *story["prompts"]]


def about_agent(story: Story) -> list[Sentence]:
    """How the agent ran, and what it used of each model."""
    facts, said = story["agent"], list[Sentence]()
    parts = []
    for name, words in _FACT_WORDS.items():
        if value := facts.get(name):
            earlier = [[quote(one)] for one in facts.get("earlier", {}).get(name, ())]
            remark = say(" (earlier ", *listed(earlier), ")") if earlier else []
            parts.append(say(words, quote(str(value)), *remark))
    if facts.get("headless"):
        parts.append(say("headless"))
    if parts:
        said.append(say("Agent: ", *[phrase for part in parts for phrase in (*part, *say(", "))][:-1], "."))
    return said + list(map(_used, story["usage"]))


def about_changes(changes: Changes | None) -> list[str]:
    """What the diffs leave out."""
    if not changes:
        return []
    remarks = {
        "Left out, since they failed or were refused: {}.": (changes["failed"], "edit"),
        "Left out for length: {}. `mcp-audit sessions ID --diff` prints them.": (
            changes["left_out"],
            "later call",
        ),
        "{} ran programs that may have changed files without naming them.": (
            changes["other_commands"],
            "command",
        ),
    }
    return [remark.format(counted(count, noun)) for remark, (count, noun) in remarks.items() if count]


def outcome_in_words(server: str, outcome: str) -> str:
    """An agent reports no end of what its own tools leave running, so such a call is not waiting for one."""
    return "background" if (server, outcome) == (BUILTIN, "pending") else outcome


def _used(used: ModelUsage) -> Sentence:
    parts = []
    if used["input_tokens"] or used["output_tokens"]:
        cached = f" ({used['cache_read_tokens']:,} cached)" if used["cache_read_tokens"] else ""
        parts.append(f"{used['input_tokens']:,} tokens in{cached}, {output_of(used)} out")
    if used["cost_usd"] is not None:
        parts.append(f"{dollars(used['cost_usd'])} as the agent reports it")
    model = say(" of ", quote(used["model"])) if used["model"] else []
    return say("Use", *model, f": {', '.join(parts)}.")


def _rows(turn: Turn, depth: int, most: int, folder: str | None) -> Iterator[CourseRow]:
    kind: RowKind = "subagent" if turn["subagent_id"] else "prompt"
    yield _row(depth, kind, _title(turn), _words(turn), turn["event_id"])
    calls = sorted(turn["calls"], key=lambda step: not step["flagged"])[:most]
    subagents = sorted(turn["subagents"], key=lambda one: not _is_flagged(one))[:most]
    parts: list[Step | Turn] = [*calls, *subagents]
    for part in sorted(parts, key=lambda one: one["timestamp"]):
        if "subagents" in part:
            yield from _rows(part, depth + 1, most, folder)  # type: ignore[arg-type]
        else:
            yield _call_row(part, depth + 1, folder)
    left_out = {
        "more call": turn["call_count"] - len(calls),
        "more subagent": len(turn["subagents"]) - len(subagents),
    }
    if more := [counted(count, noun) for noun, count in left_out.items() if count]:
        yield _row(depth + 1, "more", "and " + " and ".join(more))
    if turn["answer"]:
        yield _row(depth + 1, "answer", "Answer", turn["answer"])


def _call_row(step: Step, depth: int, folder: str | None) -> CourseRow:
    name = name_of(step).removeprefix(f"{BUILTIN}/")
    row = _row(depth, "call", name, within(folder, step["summary"]), step["event_id"])
    outcome = outcome_in_words(step["server_name"], step["outcome"])
    return row | {"outcome": "" if outcome == "ok" else outcome, "flagged": step["flagged"]}


def _title(turn: Turn) -> str:
    if turn["subagent_id"]:
        return "Subagent"
    if not turn["event_id"]:
        return "No prompt recorded"
    title = "Automatic prompt" if turn["prompted_by"] else "Prompt"
    removal = turn["content"] if turn["content"] in REMOVALS else None
    return f"{title}, {removal}" if removal else title


def _words(turn: Turn) -> str:
    name = turn["subagent_type"] or turn["subagent_id"]
    return f"({name}) {turn['text']}".rstrip() if turn["subagent_id"] else without_preamble(turn["text"])


def _row(depth: int, kind: RowKind, label: str, text: str = "", event_id: str = "") -> CourseRow:
    return CourseRow(
        depth=depth, kind=kind, event_id=event_id, label=label, text=text, outcome="", flagged=False
    )


def _is_flagged(turn: Turn) -> bool:
    return bool(turn["flagged"]) or any(map(_is_flagged, turn["subagents"]))
