"""The part of `verify` that holds the lines which lack their content against the `erase` lines. Pure."""

from bisect import bisect_right
from itertools import islice

from mcp_audit.log.chain import ChainLink
from mcp_audit.log.erasures import LineNumbers, stub_digest
from mcp_audit.log.event import Event
from mcp_audit.log.verification import MAX_NOTES, LineLocation, Verification, span
from mcp_audit.text import count_of

_SHOWN_RANGES = 5


class ErasureCheck:
    def __init__(self, report: Verification) -> None:
        self._report = report
        self._emptied, self._named = LineNumbers(), LineNumbers()
        # The `log_id`, `n` and place of the first line of each run of emptied ones.
        self._runs: list[tuple[str, int, LineLocation]] = []
        self._last_place = LineLocation("", 0)
        self._waiting: dict[str, int] = {}  # stubs that no `erase` line has named yet: each digest and `n`
        self._unchained_places: dict[str, LineLocation] = {}
        self._stub_log = ""
        # For each `erase` line that names stubs: the `n` of the first and of the last, and its own link.
        self._stubs: list[tuple[int, int, ChainLink]] = []
        self._unsigned: LineLocation | None = None
        self._expired, self._last_expiry = 0, ""

    def emptied(self, link: ChainLink, place: LineLocation) -> None:
        """A line of the chain lacks its content."""
        self._report.erased_lines += 1
        self._emptied.add(link)
        if place != (self._last_place.file, self._last_place.line + 1):
            self._runs.append((link.log_id, link.n, place))
        self._last_place = place

    def stub(self, line: bytes, link: ChainLink | None, place: LineLocation) -> None:
        """A line lacks its content, and cannot be checked against a hash of its own."""
        digest = stub_digest(line)
        self._report.stubs += 1
        self._waiting[digest] = link.n if link else 0
        if link:
            self._stub_log = link.log_id
            self.emptied(link, place)
        else:
            self._report.erased_lines += 1
            if len(self._unchained_places) < MAX_NOTES:
                self._unchained_places[digest] = place

    def erase_line(self, event: Event, link: ChainLink, place: LineLocation) -> None:
        named, stubs = LineNumbers(), event.get("stubs")
        for numbers in named, self._named:
            numbers.add_logged(event.get("lines"), link)
        digests = map(str, stubs) if isinstance(stubs, list) else ()
        if chained := [n for digest in digests if (n := self._waiting.pop(digest, 0))]:
            self._stubs.append((min(chained), max(chained), link))
        self._unsigned = self._unsigned or place
        count = event["count"] if isinstance(event.get("count"), int) else 0
        when = f"on {event.get('timestamp')}, at {place}"
        # Retention adds such a line every day, so those are summed up in one note.
        if event.get("state") == "expired":
            self._expired, self._last_expiry = self._expired + count, when
            return
        which = _listed([pair for ranges in named.ranges.values() for pair in ranges])
        what = f"{event.get('user')} erased the content of {count_of(count, 'line')}{which}"
        cause = f" ({event['cause']})" if "cause" in event else ""
        self._report.add_note("erased", f"{what} {when}: {event.get('reason')}{cause}", place)

    def signed(self) -> None:
        """A checkpoint vouches for every `erase` line so far."""
        self._unsigned = None

    def finish(self, first: ChainLink | None, head: ChainLink | None, has_key: bool) -> None:
        """`first` is the log's first line, and `head` the line that has the head that was given."""
        report = self._report
        self._runs.sort()
        for log_id, start, end in islice(self._emptied.without(self._named), MAX_NOTES):
            place = self._place_of(log_id, start)
            message = (
                f"the content of {span(start, end)} is missing, at {place}; no erase line accounts for it"
            )
            report.add_problem("content_missing", message, place)
        for digest, n in islice(self._waiting.items(), MAX_NOTES):
            where = self._place_of(self._stub_log, n) if n else self._unchained_places.get(digest)
            if not any(where == (note.file, note.line) for note in report.problems):
                report.add_problem(
                    "edited", f"{where} was edited: no erase line has this stub's digest", where
                )
        if self._last_expiry:
            lines = count_of(self._expired, "line")
            report.add_note("expired", f"retention erased the content of {lines}, last {self._last_expiry}")
        self._note_unfinished(first)
        if has_key and self._unsigned:
            report.add_note("unsigned_erasure", f"no signature covers the erase line at {self._unsigned}")
        self._note_stubs(head)

    def _note_unfinished(self, first: ChainLink | None) -> None:
        left = [
            [max(start, first.n), end]
            for log_id, start, end in self._named.without(self._emptied)
            if first and log_id == first.log_id and end >= first.n
        ]
        if left:
            message = (
                f"an erasure is under way or was interrupted: lines{_listed(left)} still have their content"
            )
            self._report.add_note("unfinished_erasure", f"{message}. Run the same `mcp-audit erase` again")

    def _note_stubs(self, head: ChainLink | None) -> None:
        if not self._stubs:
            return
        first, last = min(one[0] for one in self._stubs), max(one[1] for one in self._stubs)
        erase_line = self._stubs[-1][2]
        self._report.add_note(
            "stubs",
            f"stubs stand for erased lines (within {span(first, last)}), whose hashes covered what was erased, as in "
            "releases up to 0.3.0. That weakens two things. A head or signature from between a stub and line "
            f"n={erase_line.n} no longer vouches for that stub or the lines before it; a later one does. And a "
            "stub keeps its old hash, which can confirm a guess at all of the old line",
        )
        # A stub breaks the chain back from a head, unless its `erase` line is part of that chain too.
        broken = [
            min(last, head.n)
            for first, last, link in self._stubs
            if head and link.log_id == head.log_id and first <= head.n < link.n
        ]
        if broken:
            message = (
                f"the given head is older than a stub, so it does not vouch for lines up to n={max(broken)}"
            )
            self._report.add_note("weakened_head", f"{message}; save the new head")

    def _place_of(self, log_id: str, n: int) -> LineLocation:
        at = bisect_right(self._runs, (log_id, n), key=lambda run: run[:2]) - 1
        if at < 0 or self._runs[at][0] != log_id:
            return self._last_place
        _, start, (file, line) = self._runs[at]
        return LineLocation(file, line + n - start)


def _listed(ranges: list[list[int]]) -> str:
    """Such as ` (n=4, 7-9)`."""
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in ranges[:_SHOWN_RANGES]]
    return f" (n={', '.join(shown)}{', …' * (len(ranges) > _SHOWN_RANGES)})" if shown else ""
