"""Following one log's chain as its lines arrive. Pure.

A feed may begin anywhere, repeat itself, and later fill in what it skipped, so what has been seen is a list of
unbroken *spans*. After a break we follow the new branch: one act of tampering is one finding.
"""

from bisect import bisect_right
from typing import NamedTuple

import msgspec

from mcp_audit.log.chain import ChainLink

GAP, FORK, REWIND, EDIT = RULES = ("chain_gap", "chain_fork", "chain_rewind", "chain_edit")

_MAX_SPANS = 200


class Break(NamedTuple):
    rule: str
    log_id: str
    n: int  # 0 if every later line would break in the same way, so that they make one finding
    why: str


class Span(msgspec.Struct, array_like=True):
    first: int
    last: int
    prev: str  # the hash that its first line follows
    hash: str  # of its last line
    after_gap: bool  # the lines before it were skipped, rather than older than the feed


def read_spans(text: str) -> list[Span]:
    return msgspec.json.decode(text, type=list[Span])


class Chain:
    def __init__(self, log_id: str, spans: str = "[]", pruned: int = 0) -> None:
        self.log_id = log_id
        self.spans = read_spans(spans)
        self.pruned = pruned  # events up to this line may have been deleted, so a repeat cannot be recognised
        self.breaks: list[Break] = []
        self.filled: list[int] = []  # the `n` of each gap whose lines have now come

    def saved_spans(self) -> str:
        return msgspec.json.encode(self.spans[-_MAX_SPANS:]).decode()

    def follow(self, link: ChainLink, is_repeat: bool = False) -> None:
        """Add a line to the chain. A repeat is stored already, but is new to the chain if a filtered feed sent it."""
        spans, n = self.spans, link.n
        if spans and (span := spans[-1]).last + 1 == n and span.hash == link.prev:
            span.last, span.hash = n, link.hash
            return
        place = bisect_right(spans, n, key=lambda span: span.first)
        if not place or n > spans[place - 1].last:
            self._insert(place, link)
            return
        span = spans[place - 1]
        if is_repeat or (link.hash == span.hash if n == span.last else n <= self.pruned):
            return
        why = f"The log had reached line {spans[-1].last:,}, and then sent another line {n:,}."
        self.note(REWIND, n, f"{why} It was cut short or restored from an older copy.")
        del spans[place:]
        span.last, span.hash, self.pruned = n, link.hash, min(self.pruned, n - 1)

    def note(self, rule: str, n: int, why: str) -> None:
        self.breaks.append(Break(rule, self.log_id, n, why))

    def _insert(self, place: int, link: ChainLink) -> None:
        spans, n = self.spans, link.n
        skips = place > 0 and spans[place - 1].last + 1 < n
        after_gap = skips and (place == len(spans) or spans[place].after_gap)
        if after_gap:
            first = spans[place - 1].last + 1
            missing = f"Line {first:,}" if first == n - 1 else f"Lines {first:,} to {n - 1:,}"
            self.note(GAP, n, f"{missing} of the log never arrived.")
        spans.insert(place, Span(n, n, link.prev, link.hash, after_gap))
        for seam in (place + 1, place):
            if 0 < seam < len(spans) and spans[seam - 1].last + 1 == spans[seam].first:
                self._join(spans[seam - 1], spans.pop(seam))

    def _join(self, earlier: Span, later: Span) -> None:
        if later.after_gap:
            self.filled.append(later.first)
        if later.prev != earlier.hash:
            why = f"Line {later.first:,} does not follow the line {earlier.last:,} that we hold."
            self.note(FORK, later.first, f"{why} The log was rewritten on the machine.")
        earlier.last, earlier.hash = later.last, later.hash
