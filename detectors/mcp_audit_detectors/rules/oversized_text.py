"""Scanning takes time, so it stops at a limit, and says that it did."""

from itertools import accumulate

from mcp_audit_detectors.finding import UNREAD, WHY_UNREAD
from mcp_audit_detectors.rules.rule import DetectorRule

MOST_CHARACTERS = 1_000_000  # in one definition
MOST_SECONDS = 10  # of processor time on one list, which the traffic behind it may be waiting for
MOST_RESULT_SECONDS = 2  # of processor time on one result


def split_at_limit(texts: list[str]) -> tuple[list[str], list[str]]:
    """The texts that fit and those that do not. Short ones go first, so padding cannot crowd them out."""
    if sum(map(len, texts)) <= MOST_CHARACTERS:
        return texts, []
    ordered = sorted(texts, key=lambda text: (len(text), text))
    fitting = sum(total <= MOST_CHARACTERS for total in accumulate(map(len, ordered)))
    return ordered[:fitting], ordered[fitting:]


RULE = DetectorRule(
    id=UNREAD,
    why=WHY_UNREAD,
    hits=(),  # too big to keep in memory; see tests/detectors/test_hostile.py
    misses=(),
)
