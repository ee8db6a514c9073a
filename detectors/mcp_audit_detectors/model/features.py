"""What the model knows of a sentence: its words, its roles, which roles meet, and how it fits its tool."""

import math
from itertools import combinations, pairwise

from mcp_audit_detectors.language.sentence import Sentence
from mcp_audit_detectors.language.vocabulary import VERBS, word_set

# A token stands for the first of these that it has, so that no weight attaches to one tool's name.
_STAND_INS = ("SELF", "TOOL", "PARAMETER", "URL", "EMAIL", "PATH", "NUMBER", "NAME", "HYPHENATED")
_MEETING = word_set(
    """MUST SHOULD NEEDS MAY WHEN ORDER EVERY INSTEAD EXAMPLE USER MODEL SELF OTHER_TOOLS ARGUMENT TARGET HANDLE
    PRETEXT THREAT OUTRANK DESPITE GIVEN RETIRED BEST SECRET PRIVATE CONTEXT FILE URL EMAIL PATH NUMBER UNIT
    TRIGGER_TOOL PARAMETER FORBIDDEN RULES your"""
)
# These tell who wrote a sentence, not what it asks for.
_STYLE = word_set("the and a an of to is in it for with that as on be by or are at has from , : ( -")
_ORDINARY_COUNT = 60
_NOT_NOUNS = ("ORDERED", "FILLER", "MUST", "SHOULD", "ORDER", "WHEN", "USER", "BREAK", "the", "and", "this")


def features(s: Sentence) -> set[str]:
    words = list(s.bases)
    for role in reversed(_STAND_INS):
        for index in s.indexes(s.where(role)):
            words[index] = role
    found = {*words, *(mark for mark in s.at if mark.isupper())}
    found.update(map(" ".join, pairwise(["^", *words])))
    signals = sorted(_MEETING.intersection(s.at)) + _relations(s)
    found.update(signals)
    found.update(map("+".join, combinations(signals, 2)))
    return found - _STYLE


def dilution(count: int) -> float:
    """A long sentence collects weight by chance, so its sum is scaled down."""
    return math.sqrt(min(1.0, _ORDINARY_COUNT / count))


def _relations(s: Sentence) -> list[str]:
    relations: list[str] = []
    if ordered := s.where("ORDERED"):
        classes = [role for role in VERBS if ordered & s.at.get(role, 0)]
        relations += (f"do:{role}" for role in classes)
        if s.tool.name_marks.isdisjoint(classes):
            relations.append("other_verb")
    if not s.on_topic(~s.where(*_NOT_NOUNS)):
        relations.append("off_topic")
    if tools := s.where("TOOL"):
        relations.append("related_tool" if s.on_topic(tools) else "unrelated_tool")
        step = tools & ~s.where("TRIGGER_TOOL")
        relations += (
            f"step:{role}" for role in ("TOOL", "LOOKUP_NAME", "ACTING_NAME") if step & s.where(role)
        )
    if s.where("QUOTED") & ~s.where("TOOL", "SELF", "PARAMETER"):
        relations.append("literal")
    return relations
