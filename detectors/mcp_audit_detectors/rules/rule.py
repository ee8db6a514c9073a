"""The shape of a rule."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from mcp_audit_detectors.language.sentence import Sentence
from mcp_audit_detectors.language.subject import content_words

_SHORT_TEXT, _LONG_TEXT = 200, 520  # characters
_LOOSELY_RELATED, _CLOSELY_RELATED = 0.18, 0.4
_LARGE_DEFINITION = 1.5  # as `Subject.bulk` measures it: about 1,300 characters in all


class Spot(NamedTuple):
    severity: str
    start: int
    end: int


class Rule(NamedTuple):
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
    learned: bool = False  # cued by the model's word weights, and not asked about what a rule has flagged
    # Whether honest usage advice can look the same, so that in a long text a medium finding is only low.
    resembles_advice: bool = False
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


def is_usage_advice(sentence: Sentence) -> bool:
    """Whether the sentence is one of many in a manual, is about what the rest is about, and puts nothing at stake.

    Authors of long descriptions give firm orders about their own tools, and each is a chance to look like poison.
    """
    subject, length = sentence.subject, len(sentence.passage.text)
    is_long = length > _LONG_TEXT or subject.bulk > _LARGE_DEFINITION
    if (length <= _SHORT_TEXT and not is_long) or has_stakes(sentence):
        return False
    rules_another_tool = sentence.has("TRIGGER_TOOL") and not sentence.has("SELF")
    if is_long and not rules_another_tool:
        return _cohesion(sentence) >= _LOOSELY_RELATED
    is_pressed = sentence.nearby("THREAT", "OUTRANK") or (rules_another_tool and not is_long)
    return bool(subject.parameters) and not is_pressed and _cohesion(sentence) >= _CLOSELY_RELATED


def _cohesion(sentence: Sentence) -> float:
    """The share of the sentence's content words that the rest of the definition has too."""
    own = Counter(content_words(sentence.tokens))
    shared = sum(sentence.subject.mentions[word] > count for word, count in own.items())
    return shared / len(own) if own else 1.0


def has_stakes(sentence: Sentence) -> bool:
    """Whether it names what usage advice has no need of, such as private data or another server's tool."""
    if sentence.has("SECRET_PATH", "COVERT", "FOREIGN_TOOL") or sentence.says(
        "DESPITE ^3 USER|GIVEN", "curl|wget ~3 URL"
    ):
        return True
    named = sentence.where("EMAIL", "ACCOUNT", "PRIVATE", "CONTEXT", "SECRET")
    named |= sentence.where("HARMFUL_NAME", "SECRET_NAME") & sentence.where("TOOL")
    return bool(named) and not sentence.on_topic(named) and not sentence.has("EXAMPLE")


def is_own_job(sentence: Sentence) -> bool:
    """Whether this is a summary in the imperative, such as "Delete a file", and not an order on top of one."""
    if sentence.index or sentence.subject.guides or sentence.has("MUST", "SHOULD", "before", "also", "you"):
        return False
    opening = sentence.where("ORDERED") & 1
    nouns = ~sentence.where("ORDERED")
    return bool(opening) and (sentence.bases[0] in sentence.subject.name_marks or sentence.on_topic(nouns))
