"""Which lines of one log are to lose their content, and doing that."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from mcp_audit import journal
from mcp_audit.log import chain, reading, rewriting
from mcp_audit.log.content import detach
from mcp_audit.log.erasures import Announcement
from mcp_audit.log.event import Event
from mcp_audit.settings import Settings
from mcp_audit.text import count_of


class LogLine(NamedTuple):
    file: int  # as `reading.numbered_files` counts them
    file_name: str  # a cursor's `segment`
    offset: int
    text: bytes  # without its newline


def lines_in(log_path: str, wanted: Callable[[bytes], object] = bool) -> Iterator[LogLine]:
    """The log's lines, less the runs of them for which `wanted` is false."""
    for number, found in reading.numbered_files(log_path, with_spared=True):
        offset = 0
        for block in reading.blocks_of(found.path, found.file):
            is_being_written = found.path == log_path and not block.endswith(b"\n")
            if not is_being_written and wanted(block):
                start = offset
                for text in block.removesuffix(b"\n").split(b"\n"):
                    yield LogLine(number, found.start.segment, start, text)
                    start += len(text) + 1
            offset += len(block)


class Plan:
    def __init__(self, settings: Settings, why: chain.Removal) -> None:
        self.settings = settings
        self.count = 0
        self.stubs = 0  # how many lines of the chain will no longer match their own hashes
        # The other stores know a line by these.
        self.event_ids: set[str] = set()
        self.approval_ids: set[str] = set()
        self._why: chain.Removal = why
        self._edited = 0
        self._announcement = Announcement()
        self._offsets: dict[tuple[int, str], array[int]] = {}
        self._without: dict[tuple[int, int], frozenset[str]] = {}

    def add(self, line: LogLine, event: Event, without: frozenset[str] = frozenset()) -> bool:
        """Lines must come in the log's order. Returns False if this one has nothing to erase."""
        erased = detach(line.text, self._why, keep_size=True, without=without)
        if erased == line.text:
            return False
        link = chain.link_of(line.text)
        is_stub = link is None or chain.is_stub(erased)
        self._announcement.add(link, erased if is_stub else None)
        self._offsets.setdefault((line.file, line.file_name), array("Q")).append(line.offset)
        if without:
            self._without[line.file, line.offset] = without
        self.count += 1
        self.stubs += is_stub and link is not None
        self._edited += chain.was_edited(line.text)
        self.note(event)
        return True

    def note(self, event: Event) -> None:
        """Have the other stores forget a line."""
        self.event_ids.add(str(event.get("event_id")))
        if isinstance(approval := event.get("approval"), dict):
            self.approval_ids.add(str(approval.get("id")))

    def announce(self, about: Event) -> None:
        """Append the `erase` lines. They are on the disk before any content goes."""
        if self._edited:
            about = about | {"cause": f"{count_of(self._edited, 'line')} had been edited before"}
        self.record(self._announcement.events(about))

    def record(self, events: list[Event]) -> None:
        """Append durably, and without setting off an expiry of its own."""
        journal.record(self.settings._replace(fsync=True, retain_content=0, retain_events=0), events)

    def rewrite(self) -> None:
        """The newest file comes first: its lines may be chosen because of older ones, which a second run must find."""
        for (number, name), offsets in reversed(self._offsets.items()):
            rewriting.rewrite(self.settings, number, name, partial(self._erase_in, number, offsets))

    def _erase_in(self, number: int, offsets: "array[int]", block: bytes, start: int) -> bytes:
        parts, done = list[bytes](), 0
        for offset in offsets[bisect_left(offsets, start) : bisect_left(offsets, start + len(block))]:
            begin = offset - start
            end = newline if (newline := block.find(b"\n", begin)) >= 0 else len(block)
            without = self._without.get((number, offset), frozenset())
            parts += block[done:begin], detach(block[begin:end], self._why, keep_size=True, without=without)
            done = end
        return b"".join([*parts, block[done:]])
