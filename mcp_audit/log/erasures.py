"""`erase` lines: making them, and holding them against the lines that lack their content. Pure.

An `erase` line names lines of the chain in `lines`. A stub cannot be checked against its own hash, so it also has the
digest of each stub, in `stubs`.
"""

from bisect import bisect_right
from collections.abc import Iterator
from hashlib import sha256
from typing import Any

from mcp_audit.log.chain import ChainLink
from mcp_audit.log.event import Event, new_event

_MOST_IN_A_LINE = 2000  # ranges and stubs; this keeps an `erase` line small enough for any sink


class LineNumbers:
    """A set of lines of the chain, as ranges of `n` for each `log_id`."""

    def __init__(self) -> None:
        self.ranges: dict[str, list[list[int]]] = {}

    def add(self, link: ChainLink) -> None:
        ranges = self.ranges.setdefault(link.log_id, [])
        if ranges and ranges[-1][1] == link.n - 1:
            ranges[-1][1] = link.n
        else:
            ranges.append([link.n, link.n])

    def add_logged(self, lines: Any, link: ChainLink) -> None:
        """Add the `lines` of the `erase` line at `link`, which may be damaged. It cannot speak for later lines."""
        for log_id, ranges in lines.items() if isinstance(lines, dict) else ():
            for pair in ranges if isinstance(ranges, list) else ():
                if isinstance(pair, list) and list(map(type, pair)) == [int, int]:
                    last = min(pair[1], link.n - 1) if log_id == link.log_id else pair[1]
                    self.ranges.setdefault(log_id, []).append([pair[0], last])

    def without(self, others: "LineNumbers") -> Iterator[tuple[str, int, int]]:
        """The ranges that `others` lacks: each a `log_id`, and the first and last `n`."""
        for log_id, ranges in self.ranges.items():
            holes = _merged(others.ranges.get(log_id, []))
            for first, last in _merged(ranges):
                at = bisect_right(holes, first - 1, key=lambda hole: hole[1])
                while at < len(holes) and holes[at][0] <= last:
                    if holes[at][0] > first:
                        yield log_id, first, holes[at][0] - 1
                    first, at = holes[at][1] + 1, at + 1
                if first <= last:
                    yield log_id, first, last


class _Batch:
    """What one `erase` line names."""

    def __init__(self) -> None:
        self.count = 0
        self.lines = LineNumbers()
        self.stubs: list[str] = []

    def is_full(self) -> bool:
        return len(self.stubs) + sum(map(len, self.lines.ranges.values())) >= _MOST_IN_A_LINE


class Announcement:
    """Collects what is about to be erased, for the `erase` lines that must precede that."""

    def __init__(self) -> None:
        self._batches: list[_Batch] = []

    def add(self, link: ChainLink | None, stub: bytes | None) -> None:
        if not self._batches or self._batches[-1].is_full():
            self._batches.append(_Batch())
        batch = self._batches[-1]
        batch.count += 1
        if link:
            batch.lines.add(link)
        if stub is not None:
            batch.stubs.append(stub_digest(stub))

    def events(self, about: Event) -> list[Event]:
        """`about` says who and why. If only other files held a secret, there is one line that names no others."""
        return [
            new_event(
                "erase", **about | {"count": one.count, "lines": one.lines.ranges, "stubs": one.stubs or None}
            )
            for one in self._batches
        ] or [new_event("erase", **about | {"count": 0})]


class SparedDigest:
    """Stands in a `prune` line for the lines that it spares. It is of their hashes, which an erasure leaves alone."""

    def __init__(self) -> None:
        self.count = 0
        self._digest = sha256()

    def add(self, link: ChainLink | None) -> None:
        self.count += 1
        self._digest.update(f"{link.hash if link else ''}\n".encode())

    def value(self) -> str:
        return self._digest.hexdigest() if self.count else ""


def stub_digest(line: bytes) -> str:
    return sha256(line.removesuffix(b"\r")).hexdigest()[:32]


def _merged(ranges: list[list[int]]) -> list[list[int]]:
    merged: list[list[int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1][1] = max(merged[-1][1], last)
        elif first <= last:
            merged.append([first, last])
    return merged
