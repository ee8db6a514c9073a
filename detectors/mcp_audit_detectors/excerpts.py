"""Showing the evidence for a finding in one line, without cutting through a secret."""

import re
from collections.abc import Callable

from mcp_audit_detectors.hiding.display import reveal
from mcp_audit_detectors.judging import Evidence

LONGEST = 240
LONGEST_PATH = 1000
_LEAD = 40  # shown before a spot that is not a whole sentence
_REACH = 4000  # how far past a spot's start the text may be needed: hidden text shrinks when it is revealed
_BLANKS = re.compile(r"\s++")
_MANY_BLANKS = 40


def excerpt(evidence: Evidence, mask: Callable[[str], str]) -> str:
    _, start, end = evidence.spot
    # What was decoded can hold a secret that was not visible before, and half a secret matches no pattern.
    text = mask(evidence.text)
    if text != evidence.text:
        found = text.find(evidence.text[start : start + _LEAD // 2])
        moved = max(0, found if found >= 0 else min(start, len(text) - LONGEST))
        start, end = moved, moved + end - start
    if not evidence.is_sentence:
        lead = max(0, start - _LEAD)
        word_start = text.find(" ", lead, start) + 1 if lead else 0
        start, end = word_start or lead, start + _REACH
    shown = mask(reveal(text[start:end]))
    return shorten(_BLANKS.sub(_one_blank, shown.strip()), LONGEST)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _one_blank(run: re.Match[str]) -> str:
    return " " if len(run[0]) < _MANY_BLANKS else f" <{len(run[0])} blanks> "
