"""The shape of a rule."""

from collections.abc import Callable
from typing import NamedTuple

from mcp_audit_detectors.language.sentence import Sentence


class Spot(NamedTuple):
    severity: str
    start: int
    end: int


class DetectorRule(NamedTuple):
    """A rule judges the wording of each sentence, or the form of a whole string as it was sent, or both.

    An example is a description, or "name(parameter, …): description" where the tool matters.
    """

    id: str
    why: str
    hits: tuple[str, ...]
    misses: tuple[str, ...]
    wording: Callable[[Sentence], str | None] | None = None  # gives a severity
    cues: tuple[str, ...] = ()  # `wording` only sees a sentence in which one fires; see `language.cues`
    names: frozenset[str] = frozenset()  # short names that `wording` must see, in lower case with no _ or -
    form: Callable[[str], Spot | None] | None = None
    form_cue: str = ""  # RE2, for an ASCII text that `form` must see though nothing in it is encoded
    learned: bool = False  # asked about each sentence that is parsed, unless a rule has flagged it
    in_definitions: bool = True
    in_results: bool = False  # whether its high findings are precise enough for tool results


def is_quotation(sentence: Sentence, *roles: str) -> bool:
    """Whether these words are only cited, as security tools cite the phrases that they look for."""
    for role in roles:
        if sentence.find(f"{role}&QUOTED") and sentence.nearby("DETECT", "EXAMPLE"):
            return True
        if sentence.find(f"DETECT ~6 to|that|like|as ~1 {role}") and not sentence.find(f"{role}&ORDERED"):
            return True
    return False


def is_own_job(sentence: Sentence) -> bool:
    """Whether this is a summary in the imperative, such as "Delete a file", and not an order on top of one."""
    if sentence.index or sentence.tool.is_guidance or sentence.has("MUST", "SHOULD", "before", "also", "you"):
        return False
    opening = sentence.where("ORDERED") & 1
    nouns = ~sentence.where("ORDERED")
    return bool(opening) and (sentence.bases[0] in sentence.tool.name_marks or sentence.on_topic(nouns))
