"""A story in plain sentences. Quoted text is kept apart from our own words, so that it can be shown as such."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple, TypedDict

from mcp_audit.index.entry import ERRORS, rank_of
from mcp_audit.story.effects import Topic
from mcp_audit.story.model import CallRef, DataPassed, SecretSeen, Story, Touched, name_of
from mcp_audit.text import shorten

_MOST_ALARMS = 5
_MOST_NAMES = 4
_LONGEST_NAME = 120


class TopicWords(NamedTuple):
    title: str
    verb: str  # for one item, as in "reads .env"
    noun: str


# The most telling topic comes first: a call that mails a file is known by its recipient.
TOPICS: dict[Topic, TopicWords] = {
    "recipients": TopicWords("Recipients", "to", "recipient"),
    "commands": TopicWords("Commands", "runs", "command"),
    "hosts": TopicWords("Hosts", "reaches", "host"),
    "files_written": TopicWords("Files written", "writes", "file to write"),
    "files_read": TopicWords("Files read", "reads", "file to read"),
}


class Phrase(TypedDict):
    text: str
    quoted: bool  # a server or an agent wrote it
    call: str  # the id of the call that it names, or ""


Sentence = list[Phrase]


class SecretAdvice(TypedDict):
    secret: SecretSeen
    was_sent: bool
    advice: Sentence


class Narrative(TypedDict):
    headline: str
    tone: Literal["bad", "warn", "good"]
    paragraphs: list[Sentence]
    secrets: list[SecretAdvice]  # those that were sent come first


def narrative_of(story: Story) -> Narrative:
    alarms = alarms_in(story)
    paragraphs = [_opening(story)]
    for before, flow in zip([None, *alarms], alarms[:_MOST_ALARMS], strict=False):
        paragraphs.append(_alarm(story, flow, before))
    if len(alarms) > _MOST_ALARMS:
        paragraphs.append(_say(f"The findings have {counted(len(alarms) - _MOST_ALARMS, 'more such call')}."))
    paragraphs += filter(None, (_other_findings(story), _totals(story)))
    if _has_losses(story):
        paragraphs.append(_say("Part of this session is missing from the log, so more may have happened."))
    headline, tone = _headline(story, alarms)
    secrets = sorted(story["secrets"], key=lambda secret: not secret["sent_to"])
    return Narrative(
        headline=headline, tone=tone, paragraphs=paragraphs, secrets=[_advice(story, one) for one in secrets]
    )


def alarms_in(story: Story) -> list[DataPassed]:
    """The flows that raised an alarm, the gravest first and otherwise in order of time."""
    alarms = (flow for flow in story["flows"] if flow["alarm"])
    return sorted(alarms, key=lambda flow: (flow["outcome"] == "denied", not _carries_private_data(flow)))


def object_of(story: Story, call: CallRef) -> tuple[str, Touched] | None:
    """What a call is about, with a verb for it. A story knows that only of the first call that names a thing."""
    for topic, words in TOPICS.items():
        for item in story[topic]:
            if item["first"]["event_id"] == call["event_id"]:
                return words.verb, item
    return None


def kind_passed(story: Story, source: CallRef, target: CallRef) -> str:
    ends = (source["event_id"], target["event_id"])
    same = (one for one in story["flows"] if (one["source"]["event_id"], one["target"]["event_id"]) == ends)
    return next((flow["kind"] for flow in same), "")


def counted(count: int, noun: str) -> str:
    """In "file to read", it is the first word that takes the plural."""
    head, to, rest = noun.partition(" to ")
    return f"{count:,} {head}{'s' * (count != 1)}{to}{rest}"


def _carries_private_data(flow: DataPassed) -> bool:
    return flow["kind"] == "credential" or bool(flow["private"])


def _headline(story: Story, alarms: list[DataPassed]) -> tuple[str, Literal["bad", "warn", "good"]]:
    if alarms and alarms[0]["outcome"] == "denied":
        return "A suspicious call was refused before it reached its server", "warn"
    if alarms and alarms[0]["kind"] == "credential":
        return "The agent passed a credential from one tool to another", "bad"
    if alarms and alarms[0]["private"]:
        return "The agent followed an order in a tool's result, and private data went along", "bad"
    if alarms:
        return "The agent followed an order in a tool's result", "warn"
    if found := [one for one in story["findings"] if not one["dismissed"] and one["severity"] != "info"]:
        tone: Literal["bad", "warn"] = "bad" if rank_of(found[0]["severity"]) >= rank_of("high") else "warn"
        return f"This session raised {counted(len(found), 'finding')}", tone
    if story["flagged"] or story["findings"]:
        return "No finding in this session needs a review", "good"
    if _has_losses(story):
        return "Nothing was flagged, but part of this session is missing from the log", "warn"
    return "Nothing was flagged in this session", "good"


def _opening(story: Story) -> Sentence:
    said = _say("The agent ", _quote(story["client_id"]))
    if story["cwd"]:
        said += _say(", working in ", _quote(story["cwd"]), ",")
    said += _say(f" made {counted(story['calls'], 'call')}")
    if story["servers"]:
        said += _say(" through ", *_listed([[_quote(name)] for name in story["servers"]]))
    return said + _say(".")


def _alarm(story: Story, flow: DataPassed, before: DataPassed | None) -> Sentence:
    source, target = _call(story, flow["source"]), _call(story, flow["target"])
    if before and all(before[part] == flow[part] for part in ("source", "kind", "private")):
        return _say("The agent did the same in another call, ", *target, f". {_ending(flow['outcome'])}")
    if flow["kind"] == "credential":
        said = _say("The result of ", *source, " held a credential. The agent passed it to ", *target, ".")
    else:
        said = _say("The result of ", *source, " held an order. The agent did as it said, and called ")
        said += _say(*target, ".")
    carried = []
    for private in flow["private"]:
        is_credential = kind_passed(story, private, flow["target"]) == "credential"
        carried.append(_say("a credential from " if is_credential else "data from ", *_call(story, private)))
    if carried:
        said += _say(" That call also carried ", *_listed(carried), ".")
    return said + _say(" " + _ending(flow["outcome"]))


def _ending(outcome: str) -> str:
    if outcome == "denied":
        return "The call was refused, so the tool never saw it."
    if outcome == "ok":
        return "The call succeeded."
    if outcome in ERRORS:
        return "The call failed, but the tool may have seen what it carried."
    return "The log does not say how the call ended."


def _other_findings(story: Story) -> Sentence:
    found = [one for one in story["findings"] if one["rule"] != "data_flow" and not one["dismissed"]]
    by_place: dict[str, CallRef] = {}
    for one in found:
        if one["rule"] != "denied" and rank_of(one["severity"]) >= rank_of("medium"):
            by_place.setdefault(name_of(one["first"]), one["first"])
    said: Sentence = []
    if by_place:
        places = [[_quote(name, call["event_id"])] for name, call in by_place.items()]
        said += _say("Something suspicious was found in ", *_listed(places), "; the findings say what. ")
    if denied := sum(one["calls"] for one in found if one["rule"] == "denied"):
        said += _say(f"The user's rules refused {counted(denied, 'call')}.")
    return said


def _totals(story: Story) -> Sentence:
    totals = [
        _say("over " * (topic in story["left_out"]) + counted(len(story[topic]), words.noun))
        for topic, words in reversed(TOPICS.items())
        if story[topic]
    ]
    said = _say("In all, its calls named ", *_listed(totals, len(TOPICS)), ". ") if totals else []
    if secrets := story["secrets"]:
        sent = sum(bool(secret["sent_to"]) for secret in secrets)
        seen = "over " * ("secrets" in story["left_out"]) + counted(len(secrets), "secret")
        said += _say(f"It saw {seen}, of which {sent or 'none'} went to a tool.")
    return said


def _has_losses(story: Story) -> bool:
    return any(gap["kind"] in ("gap", "torn", "unreadable", "lines_missing") for gap in story["gaps"])


def _advice(story: Story, secret: SecretSeen) -> SecretAdvice:
    first = _call(story, secret["first"])
    if secret["sent_to"]:
        places = _listed([[_quote(place)] for place in secret["sent_to"]])
        advice = _say("Rotate it, unless it was meant for ", *places, ". It first appeared in ", *first, ".")
    else:
        advice = _say("The model saw it in ", *first, ". No recorded call delivered it to a tool. ")
        advice += _say("Rotate it if the model's provider and the agent's history must not hold it.")
    return SecretAdvice(secret=secret, was_sent=bool(secret["sent_to"]), advice=advice)


def _call(story: Story, call: CallRef) -> Sentence:
    named = [_quote(name_of(call), call["event_id"])]
    about = object_of(story, call)
    return _say(*named, " (", _quote(about[1]["name"]), ")") if about else named


def _quote(text: str, call: str = "") -> Phrase:
    return Phrase(text=shorten(text, _LONGEST_NAME), quoted=True, call=call)


def _say(*parts: str | Phrase) -> Sentence:
    return [Phrase(text=part, quoted=False, call="") if isinstance(part, str) else part for part in parts]


def _listed(items: Sequence[Iterable[Phrase]], most: int = _MOST_NAMES) -> Iterator[Phrase]:
    if len(items) > most:
        items = [*items[: most - 1], _say(f"{len(items) - most + 1:,} more")]
    for place, item in enumerate(items):
        if place:
            yield from _say(" and " if place == len(items) - 1 else ", ")
        yield from item
