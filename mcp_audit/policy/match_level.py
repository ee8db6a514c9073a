"""How far a condition holds.

A rule allows only what surely matches it, and denies or asks about whatever matches it under any reading.
The values are ordered, so `min` is "and" and `max` is "or".
"""

from collections.abc import Iterable

from mcp_audit.policy.wildcard import matches

NO = 0
UNKNOWN = 1  # it cannot be worked out
PARTLY = 2  # under some readings: by its name but not where its symlink leads, say, or in other letter case
YES = 3


def negate(truth: int) -> int:
    return {YES: NO, NO: YES}.get(truth, truth)


def of_all(truths: Iterable[int]) -> int:
    """For several values, or readings of one: YES if every one matches, PARTLY if only some do."""
    seen = set(truths) or {NO}
    return max(seen) if len(seen) == 1 else min(max(seen), PARTLY)


def of_text(patterns: Iterable[str], text: str) -> int:
    truth, folded = NO, text.casefold()
    for pattern in patterns:
        if matches(pattern, text):
            return YES
        if matches(pattern.casefold(), folded):
            truth = PARTLY
    return truth
