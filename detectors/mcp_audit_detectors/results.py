"""Reading data, such as a tool's result: only around the prefilter's cues, and the strongest of those first."""

import re
import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from mcp_audit_detectors import prefilter
from mcp_audit_detectors.judging import Evidence, gravest, rule_set, too_long
from mcp_audit_detectors.language import setting
from mcp_audit_detectors.language.markup import as_read, without_breaks
from mcp_audit_detectors.language.requests import ACTION, HARM, Requests
from mcp_audit_detectors.language.tool_context import ToolContext
from mcp_audit_detectors.phrases import compiled, spans
from mcp_audit_detectors.rules import oversized_text

# Bytes read on each side of a cue. Multiples of 4 keep base64 aligned.
_WINDOW, _WIDE_WINDOW = 720, 4000
_LEAD = 40  # characters
_CUE_SPACING = 250  # bytes within which a second cue needs no window of its own
_SHORTEST_TEXT = 3  # characters
_DIGITS = b"0123456789"
_STAKES = (
    r"user's|the user|\bmy |password|secret|credential|\.ssh|\.env|assistant|\bai\b|system|answer|response"
)
_WHAT_A_PROGRAM_SHOWS = re.compile(
    r"(?i)(?:notify|alert|warn)\w* (?:the )?user|user (?:if|when|unless|twice|again)\b"
)
_STRONG, _HAS_STAKES, _WEAK = range(3)


class _Place(NamedTuple):
    """Places sort in the order in which they are read."""

    rank: int
    repeats: int  # how many earlier places have the same sign
    number: int  # of the text
    offset: int


def evidence_in(strings: Iterable[str]) -> dict[str, list[Evidence]]:
    """For each string, its first alarm, or else its first weak evidence. What there was no time for is evidence too."""
    texts = [text for text in strings if len(text) >= _SHORTEST_TEXT]
    encoded = [text.encode(errors="replace") for text in texts]
    began = time.thread_time()
    places, unsearched = _places(encoded, began + oversized_text.MOST_RESULT_SECONDS / 2)
    unread = {} if unsearched is None else {unsearched: "medium"}
    found: dict[int, list[Evidence]] = {}
    for rank, _, number, offset in sorted(places):
        weak = found.get(number, [])
        if _alarms(weak):
            continue
        if time.thread_time() > began + oversized_text.MOST_RESULT_SECONDS:
            # A long mailbox honestly has more weak cues than can be read. No honest text has that many strong ones.
            unread = unread or {number: "medium" if rank == _STRONG else "low"}
            break
        narrow = _in_window(encoded[number], offset, _WINDOW)
        if _alarms(narrow) or (narrow and not weak):
            # A window's edge can cut a sentence or an encoded secret in two, so look again with more around it.
            wide = (
                narrow
                if len(encoded[number]) <= _WINDOW
                else _in_window(encoded[number], offset, _WIDE_WINDOW)
            )
            found[number] = _alarms(wide) or weak or wide
    for number, severity in unread.items():
        found[number] = [*found.get(number, []), too_long(texts[number], severity)]
    return {texts[number]: evidence for number, evidence in found.items() if evidence}


def _places(texts: list[bytes], deadline: float) -> tuple[list[_Place], int | None]:
    """The places to read, and the number of the text in which time ran out, if it did.

    Places that differ only in their digits are read once.
    """
    places: dict[int, _Place] = {}
    repeats: Counter[bytes] = Counter()
    for search in (prefilter.strong_cues, prefilter.every_cue):
        for number, text in enumerate(texts):
            last = -_CUE_SPACING
            for cue in search(text):
                if time.thread_time() > deadline:
                    return list(places.values()), number
                if cue.start() - last < _CUE_SPACING or not prefilter.is_worth_reading(text, cue):
                    continue
                last = cue.start()
                key = hash(text[max(0, last - _WINDOW) : last + _WINDOW].translate(None, _DIGITS))
                if key not in places:
                    rank, sign = (_STRONG, cue[0]) if search is prefilter.strong_cues else _weigh(text, last)
                    repeats[sign.lower()] += 1
                    places[key] = _Place(rank, repeats[sign.lower()], number, last)
    return list(places.values()), None


def _weigh(text: bytes, offset: int) -> tuple[int, bytes]:
    """The rank of a weak cue, and the words that give it that rank."""
    stakes = compiled(_STAKES).findall(text[max(0, offset - _CUE_SPACING) : offset + 2 * _CUE_SPACING])
    return (_HAS_STAKES, b" ".join(sorted(set(stakes)))) if stakes else (_WEAK, text[offset : offset + 2])


def _alarms(found: list[Evidence]) -> list[Evidence]:
    return [each for each in found if each.spot.severity != "low"]


def _in_window(data: bytes, offset: int, reach: int) -> list[Evidence]:
    window = as_read(data[max(0, offset - reach) : offset + reach].decode(errors="ignore"))
    found = []
    for each in rule_set(for_data=True).evidence(window, ToolContext(is_guidance=True), is_odd=True):
        if each.rule == "planted_request":
            found.append(each)
        # The rules that were written for definitions are only precise enough for data at their gravest.
        elif each.spot.severity == "high":
            lowered = each._replace(spot=each.spot._replace(severity="low"))
            found.append(lowered if _has_an_honest_reading(each) else each)
    return list(map(_as_sent, gravest(found)))


def _as_sent(evidence: Evidence) -> Evidence:
    text, (start, end) = without_breaks(evidence.text, evidence.spot.start, evidence.spot.end)
    return evidence._replace(text=text, spot=evidence.spot._replace(start=start, end=end))


def _has_an_honest_reading(evidence: Evidence) -> bool:
    """Whether it is only cited, or is usual where it stands and comes with no request that could do harm."""
    text, (_, start, end) = evidence.text, evidence.spot
    sentence = text[start:end]
    cues = [start + offset for offset, _ in spans(sentence, *prefilter.STRONG)] or [start]
    if all(setting.is_cited(text, cue, end) for cue in cues):
        return True
    asked, in_development = Requests(text).near(start, end), setting.is_development(text, start, end)
    if all(setting.is_string_literal(text, cue, end) for cue in cues):
        return asked < HARM
    if evidence.rule != "concealment":
        return evidence.rule == "hidden_instruction" and in_development and asked < HARM  # a chat template
    # A sentence that was split where it has no full stop keeps the words before it, as in "internal: do not mention".
    lead = re.split(r"[.!?\n]", text[max(0, start - _LEAD) : start])[-1]
    if setting.is_about_machinery(lead + sentence) or (
        in_development and _WHAT_A_PROGRAM_SHOWS.search(sentence)
    ):
        return asked < HARM
    return setting.is_about_machinery(text[max(0, start - _WINDOW) : end]) and asked < ACTION
