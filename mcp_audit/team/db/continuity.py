"""Following one log's chain as its lines arrive. Pure.

A feed may begin anywhere, repeat itself, and later fill in what it skipped, so what has been seen is a list of
unbroken *spans*. After a break we follow the new branch: one act of tampering is one finding.
"""

from bisect import bisect_right
from typing import NamedTuple

import msgspec

from mcp_audit.index.filters import format_moment
from mcp_audit.index.tables import HOUR
from mcp_audit.log.chain import ChainLink
from mcp_audit.team.db.own_findings import BACKDATED, FORK, GAP, REWIND

_MAX_SPANS = 200
_CLOCK_SLACK = 24 * HOUR  # more than a wrong time zone, or a recorder that is behind, explains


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
    # A gap is named by the number of the line after it. This is the open gap that the span follows or lies in,
    # or 0 if the lines before it are only older than the feed. Release 0.2.0 stored a boolean.
    gap: int | bool


def read_spans(text: str) -> list[Span]:
    spans = msgspec.json.decode(text, type=list[Span])
    for span in spans:
        span.gap = span.first if span.gap is True else int(span.gap)
    return spans


class Chain:
    def __init__(
        self,
        log_id: str,
        spans: str = "[]",
        pruned: int = 0,
        signed: int = 0,
        unsigned_since: int = 0,
        clock: int = 0,
    ) -> None:
        self.log_id = log_id
        self.spans = read_spans(spans)
        self.pruned = pruned  # events up to this line may have been deleted, so a repeat cannot be recognised
        self.signed = signed  # the last line that the enrolled key signed
        self.unsigned_since = unsigned_since  # when the first line after that one arrived
        self.clock = clock  # the latest time that its live traffic has had
        self.breaks: list[Break] = []
        self.filled: list[int] = []  # each gap whose lines have now come

    def saved_spans(self) -> str:
        return msgspec.json.encode(self.spans[-_MAX_SPANS:]).decode()

    def ends_with(self, link: ChainLink) -> bool:
        return bool(self.spans) and self.spans[-1].hash == link.hash

    def follow(self, link: ChainLink, is_repeat: bool = False, is_edited: bool = False) -> None:
        """Add a line to the chain. A repeat is stored already, but is new to the chain if a filtered feed sent it."""
        spans, n = self.spans, link.n
        if spans and (span := spans[-1]).last + 1 == n and span.hash == link.prev:
            span.last, span.hash = n, link.hash
            return
        place = bisect_right(spans, n, key=lambda span: span.first)
        if not place or n > spans[place - 1].last:
            if not (0 < place < len(spans) and spans[place].gap):
                self._insert(place, link)
            elif not is_edited:
                self._fill(place, link)
            return
        span = spans[place - 1]
        if span.last < span.gap and place < len(spans) and not (is_repeat or is_edited):
            # Nothing has proved the lines that came for this gap so far, and this one may be the real one.
            self._forget_unproved(span.gap)
            self.follow(link)
            return
        if is_repeat or (link.hash == span.hash if n == span.last else n <= self.pruned):
            return
        why = f"The log had reached line {spans[-1].last:,}, and then sent another line {n:,}."
        self.note(REWIND, n, f"{why} It was cut short or restored from an older copy.")
        del spans[place:]
        span.last, span.hash, self.pruned = n, link.hash, min(self.pruned, n - 1)

    def follow_clock(self, n: int, at: int) -> None:
        """Take the time of a new line at the head. One that is dated far back would drop out of every recent list."""
        if at < self.clock - _CLOCK_SLACK:
            dated, earlier = format_moment(at)[:19], format_moment(self.clock)[:19]
            why = f"Line {n:,} is dated {dated}Z, but was written after a line of {earlier}Z."
            self.note(BACKDATED, 0, f"{why} The machine's calls are listed under the dates that it gave.")
            self.clock = at
        self.clock = max(self.clock, at)

    def note(self, rule: str, n: int, why: str) -> None:
        self.breaks.append(Break(rule, self.log_id, n, why))

    def _insert(self, place: int, link: ChainLink) -> None:
        """Add a line that is past the head, or older than the feed."""
        spans, n, gap = self.spans, link.n, 0
        if 0 < place == len(spans) and (first := spans[-1].last + 1) < n:
            missing = f"Line {first:,}" if first == n - 1 else f"Lines {first:,} to {n - 1:,}"
            self.note(GAP, n, f"{missing} of the log never arrived.")
            gap = n
        spans.insert(place, Span(n, n, link.prev, link.hash, gap))
        for seam in (place + 1, place):
            if self._touch(seam):
                self._check_seam(spans[seam - 1], spans[seam])
                self._merge(seam)

    def _fill(self, place: int, link: ChainLink) -> None:
        """Add a line that lies in a gap. The gap closes once such lines join its two ends."""
        spans, gap = self.spans, self.spans[place].gap
        spans.insert(place, Span(link.n, link.n, link.prev, link.hash, gap))
        later = spans[place + 1]
        if later.last < gap and self._touch(place + 1) and not self._check_seam(spans[place], later):
            del spans[place + 1]  # it is no better proved than this line, and history comes in order
        seams = [seam for seam in (place + 1, place) if self._touch(seam)]
        if not all(self._check_seam(spans[seam - 1], spans[seam]) for seam in seams):
            # What has come so far is another version of the log, so the real lines are still missing.
            self._forget_unproved(gap)
            return
        for seam in seams:
            if spans[seam - 1].gap == gap:
                self._merge(seam)
                place = min(place, seam - 1)
        if spans[place].last >= gap and self._touch(place):
            self._merge(place)
            self.filled.append(gap)

    def _forget_unproved(self, gap: int) -> None:
        """Drop the spans within a gap that do not lead to its end."""
        self.spans[:] = [span for span in self.spans if span.gap != gap or span.last >= gap]

    def _touch(self, seam: int) -> bool:
        """Whether no line is missing between the span at `seam` and the one before it."""
        return 0 < seam < len(self.spans) and self.spans[seam - 1].last + 1 == self.spans[seam].first

    def _check_seam(self, earlier: Span, later: Span) -> bool:
        if later.prev != earlier.hash:
            why = f"Line {later.first:,} does not follow the line {earlier.last:,} that we hold."
            self.note(FORK, later.first, f"{why} The log was rewritten on the machine.")
        return later.prev == earlier.hash

    def _merge(self, seam: int) -> None:
        earlier, later = self.spans[seam - 1], self.spans.pop(seam)
        earlier.last, earlier.hash = later.last, later.hash
