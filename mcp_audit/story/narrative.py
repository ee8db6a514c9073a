"""A story in plain sentences."""

from collections import Counter
from collections.abc import Iterator, Sized
from typing import Literal, TypedDict

from mcp_audit.effects.call import BUILTIN
from mcp_audit.index.entry import ERRORS, rank_of
from mcp_audit.story.model import (
    LOSSES,
    REMOVALS,
    CallRef,
    DataPassed,
    SecretSeen,
    Story,
    StoryFinding,
    Topic,
    is_telling,
    name_of,
)
from mcp_audit.story.phrases import Sentence, counted, listed, quote, say

Tone = Literal["bad", "warn", "good"]
Fate = Literal["sent", "perhaps sent", "seen"]

_MOST_ALARMS = 5
_NOUNS: dict[Topic, str] = {
    "files_read": "file to read",
    "files_written": "file to change",
    "hosts": "host",
    "commands": "command",
    "recipients": "recipient",
}
_FATES: tuple[Fate, ...] = ("sent", "perhaps sent", "seen")
_STOPPED = ("denied", "held")
# By how the request for approval ended.
_REFUSALS = {
    "": "The user's rules refused {}.",
    "rejected": "A person rejected {}.",
    "expired": "Nobody answered in time for {}.",
    "cancelled": "The wait for approval was cancelled for {}.",
    **dict.fromkeys(("approved", "too_late"), "Approval came too late for {}."),
}


class SecretAdvice(TypedDict):
    secret: SecretSeen
    fate: Fate
    advice: Sentence


class Narrative(TypedDict):
    headline: str
    tone: Tone
    paragraphs: list[Sentence]
    secrets: list[SecretAdvice]  # those that were sent come first
    lacks_content: bool  # some was erased or withheld, so an empty list does not mean that there was nothing


def narrative_of(story: Story) -> Narrative:
    alarms = alarms_in(story)
    paragraphs = [_opening(story)]
    for before, flow in zip([None, *alarms], alarms[:_MOST_ALARMS], strict=False):
        paragraphs.append(_alarm(story, flow, before))
    if len(alarms) > _MOST_ALARMS:
        paragraphs.append(say(f"The findings have {counted(len(alarms) - _MOST_ALARMS, 'more such call')}."))
    paragraphs += _risky_actions(story)
    paragraphs += filter(None, (_other_findings(story), _totals(story)))
    if _has_gap(story, LOSSES):
        paragraphs.append(say("Part of this session is missing from the log, so more may have happened."))
    if removed := _removed(story):
        paragraphs.append(
            say(
                f"Content of this session was {removed}. What those calls named, sent or returned is not known."
            )
        )
    headline, tone = _headline(story, alarms)
    secrets = [_advice(one) for one in story["secrets"]]
    secrets.sort(key=lambda one: _FATES.index(one["fate"]))
    return Narrative(
        headline=headline, tone=tone, paragraphs=paragraphs, secrets=secrets, lacks_content=bool(removed)
    )


def alarms_in(story: Story) -> list[DataPassed]:
    """One flow for each call that raised an alarm, the gravest first and otherwise in order of time.

    That is its order, if it obeyed one. The sources of its other alarms count as private data that went along.
    """
    by_target: dict[str, DataPassed] = {}
    for flow in sorted((one for one in story["flows"] if one["alarm"]), key=lambda one: not _is_order(one)):
        lead = by_target.setdefault(flow["target"]["event_id"], flow | {"private": []})
        for source in flow["source"], *flow["private"]:
            if source != lead["source"] and source not in lead["private"]:
                lead["private"].append(source)
    return sorted(
        by_target.values(),
        key=lambda flow: (
            flow["outcome"] in _STOPPED,
            _is_order(flow) and not flow["private"],
            flow["target"]["timestamp"],
        ),
    )


def telling_flows(story: Story) -> list[DataPassed]:
    """The alarms, and then the other flows worth telling that are no part of one."""
    alarms = alarms_in(story)
    told = {
        (source["event_id"], flow["target"]["event_id"])
        for flow in alarms
        for source in (flow["source"], *flow["private"])
    }
    return alarms + [
        flow
        for flow in story["flows"]
        if is_telling(flow) and (flow["source"]["event_id"], flow["target"]["event_id"]) not in told
    ]


def flow_between(story: Story, source: CallRef, target: CallRef) -> DataPassed | None:
    ends = (source["event_id"], target["event_id"])
    same = (one for one in story["flows"] if (one["source"]["event_id"], one["target"]["event_id"]) == ends)
    return next(same, None)


def _is_order(flow: DataPassed) -> bool:
    return bool(flow["order"]) or flow["kind"] == "ordered"


def _to_review(story: Story) -> list[StoryFinding]:
    """A finding below medium is only a note."""
    return [
        one
        for one in story["findings"]
        if not one["dismissed"] and rank_of(one["severity"]) >= rank_of("medium")
    ]


def _headline(story: Story, alarms: list[DataPassed]) -> tuple[str, Tone]:
    found = _to_review(story)
    tone: Tone = "bad" if found and rank_of(found[0]["severity"]) >= rank_of("high") else "warn"
    is_risky = any(one["place"] == "action" and not one["held"] for one in found)
    if alarms and alarms[0]["outcome"] not in _STOPPED:
        if _is_order(alarms[0]) and alarms[0]["private"]:
            return "The agent followed an order in a tool's result, and private data went along", "bad"
        if _is_order(alarms[0]):
            return "The agent followed an order in a tool's result", tone
        what = "a credential" if alarms[0]["kind"] == "credential" else "data"
        return f"The agent passed on {what} that it had read", tone
    if is_risky:
        return "The agent made a risky call", tone
    if alarms and all(flow["outcome"] == "denied" for flow in alarms):
        return "A suspicious call was refused before it reached its server", "warn"
    if alarms:
        return "A suspicious call was held for approval", "warn"
    if found:
        return f"This session raised {counted(len(found), 'finding')}", tone
    if story["flagged"]:
        return "No finding in this session needs a review", "good"
    if _has_gap(story, LOSSES):
        return "Nothing was flagged, but part of this session is missing from the log", "warn"
    return "Nothing was flagged in this session", "good"


def _opening(story: Story) -> Sentence:
    said = say("The agent ", quote(story["client_id"]))
    if story["cwd"]:
        said += say(", working in ", quote(story["cwd"]), ",")
    said += say(f" made {counted(story['calls'], 'call')}")
    if servers := sorted(story["servers"], key=lambda name: name != BUILTIN):
        names = [say("its own tools" if name == BUILTIN else quote(name)) for name in servers]
        said += say(" through ", *listed(names))
    return said + say(".")


def _alarm(story: Story, flow: DataPassed, before: DataPassed | None) -> Sentence:
    source, target = _call(flow["source"]), _call(flow["target"])
    if before and all(before[part] == flow[part] for part in ("source", "kind", "names", "private")):
        return say("The agent did the same in another call, ", *target, f". {_ending(flow['outcome'])}")
    if _is_order(flow):
        words = say(": ", quote(flow["order"])) if flow["order"] else []
        said = say(
            "The result of ", *source, " held an order", *words, ". The agent did as it said, and called "
        )
        said += say(*target, ".")
    else:
        said = say(
            "The result of ", *source, " held ", *_data_in(flow), ". The agent put that into a call to "
        )
        said += say(*target, ".")
    carried = [
        say(*_data_in(flow_between(story, private, flow["target"])), " from ", *_call(private))
        for private in flow["private"]
    ]
    if carried:
        said += say(" That call also carried ", *listed(carried), ".")
    return said + say(" " + _ending(flow["outcome"]))


def _data_in(flow: DataPassed | None) -> Sentence:
    if flow and flow["names"]:
        return list(listed([[quote(name)] for name in flow["names"]]))
    return say("a credential" if flow and flow["kind"] == "credential" else "data")


def _ending(outcome: str) -> str:
    if outcome == "denied":
        return "The call was refused, so the tool never saw it."
    if outcome == "held":
        return "The call was held for approval, and the log does not say that it ran."
    if outcome == "ok":
        return "The call succeeded."
    if outcome in ERRORS:
        return "The call failed, but the tool may have seen what it carried."
    return "The log does not say how the call ended."


def _risky_actions(story: Story) -> Iterator[Sentence]:
    for one in [one for one in _to_review(story) if one["place"] == "action"][:_MOST_ALARMS]:
        yield say(
            "It made a risky call to ", *_call(one["first"]), ": ", quote(one["excerpt"] or one["rule"]), "."
        )


def _other_findings(story: Story) -> Sentence:
    found = _to_review(story)
    told = {flow["target"]["event_id"] for flow in story["flows"] if flow["alarm"]}
    by_place: dict[str, CallRef] = {}
    for one in found:
        is_told = one["place"] == "action" or (
            one["rule"] == "data_flow" and one["first"]["event_id"] in told
        )
        if one["rule"] != "denied" and not is_told:
            by_place.setdefault(name_of(one["first"]), one["first"])
    said: Sentence = []
    if by_place:
        places = [[quote(name, call["event_id"])] for name, call in by_place.items()]
        said += say("Something suspicious was found in ", *listed(places), "; the findings say what. ")
    refusals: Counter[str] = Counter()
    for one in found:
        if one["rule"] == "denied":
            refusals[_REFUSALS.get(one["approval"], _REFUSALS[""])] += one["calls"]
    if refusals:
        said += say(" ".join(words.format(counted(calls, "call")) for words, calls in refusals.items()))
    return said


def _totals(story: Story) -> Sentence:
    def amount(name: str, items: Sized, noun: str) -> str:
        more = "over " if name in story["left_out"] else "at least " if _removed(story) else ""
        return more + counted(len(items), noun)

    totals = [say(amount(topic, story[topic], noun)) for topic, noun in _NOUNS.items() if story[topic]]
    said = say("In all, its calls named ", *listed(totals, len(_NOUNS)), ". ") if totals else []
    if story["secrets"]:
        sent = sum(bool(secret["went_to"]) for secret in story["secrets"])
        said += say(
            f"It saw {amount('secrets', story['secrets'], 'secret')}",
            f", of which {sent:,} {'was' if sent == 1 else 'were'} sent on." if sent else ".",
        )
    return said


def _has_gap(story: Story, kinds: tuple[str, ...]) -> bool:
    return any(gap["kind"] in kinds for gap in story["gaps"])


def _removed(story: Story) -> str:
    """What was done to content: "erased", "withheld", both, or nothing."""
    kinds = (gap["kind"].replace("expired", "erased") for gap in story["gaps"] if gap["kind"] in REMOVALS)
    return " or ".join(sorted(set(kinds)))


def _advice(secret: SecretSeen) -> SecretAdvice:
    went, perhaps = (
        [[quote(one)] for one in places] for places in (secret["went_to"], secret["may_have_gone_to"])
    )
    fate: Fate = "sent" if went else "perhaps sent" if perhaps else "seen"
    advice = say("It went to ", *listed(went), ". ") if went else []
    if perhaps:
        advice += say("It may have gone to ", *listed(perhaps), ". ")
    if went or perhaps:
        advice += say(
            "Rotate it, unless it was meant to go there. It first appeared in ", *_call(secret["first"]), "."
        )
    else:
        advice = say("The model saw it in ", *_call(secret["first"]), ". ")
        advice += say(
            "The log does not show it leaving, but cannot rule that out. "
            if secret["could_have_left"]
            else "No recorded call delivered it. ",
            "Rotate it if the model's provider and the agent's history must not hold it.",
        )
    return SecretAdvice(secret=secret, fate=fate, advice=advice)


def _call(call: CallRef) -> Sentence:
    named = [quote(name_of(call), call["event_id"])]
    return say(*named, " (", quote(call["subject"]), ")") if "subject" in call else named
