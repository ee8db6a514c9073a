"""A sink's place in the log, kept so that it can be found again if the log is cut, rewritten or restored.

An offset alone would skip the new lines that take the place of old ones. So a bookmark also has digests of lines that
were read: each of the latest, and ever fewer of the older ones. If the last of them no longer stands before the
offset, reading resumes after the latest one that the log still has. Lines may then be sent twice, but none is skipped.
"""

import os
import re
from collections.abc import Iterator
from hashlib import sha256
from io import BufferedReader
from typing import NamedTuple

import orjson

from mcp_audit.log import cursors, reading
from mcp_audit.log.chain import LINK_SIZE, ChainLink, link_of
from mcp_audit.log.reading import Cursor, LogFile
from mcp_audit.log.tail import read_at
from mcp_audit.system.files import open_shared
from mcp_audit.units import format_time

# This many of the latest lines all have a mark. Of the older ones, at most an eighth of what was cut is sent again.
_DENSE_MARKS = 16
CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time may trail the clock
_ENDING = LINK_SIZE + len(b"\r\n")
# Erasing a line of format 1 changes its mark, though not its size. Such a line then ends like this.
_STUB_ENDING = re.compile(rb'(?:"content":"(?:erased|expired)"| )(?:,"log_id":"[^{\n]*|\}?\r?)\n\Z')
_OUR_TIMESTAMP = re.compile(
    rb'^\{"timestamp":"([^"]{20,30})"(?=[^\n]{0,1000}"schema_version":)', re.MULTILINE
)


class Position(NamedTuple):
    cursor: Cursor = Cursor()
    file: int = 0  # the number that the cursor's file has, or will have once it is rotated; 0 if unknown
    lines: int = 0  # how many the sink has read
    # For a sink of spans, the event ids of the calls that had not ended by here.
    open_calls: tuple[str, ...] = ()


class Bookmark(NamedTuple):
    position: Position = Position()
    # Each is a value of `lines`, and the digest of the line that was read last by then.
    marks: tuple[tuple[int, str], ...] = ()
    since: str = ""  # the sink is not owed lines older than this


def load(log_path: str, name: str) -> Bookmark | None:
    """None if the sink has none yet. A damaged one starts over, since sending twice beats not sending."""
    if (cursor := cursors.load_cursor(log_path, name)) is None:
        return None
    try:
        with open_shared(cursors.cursor_path(log_path, name)) as file:
            saved, saved_at = orjson.loads(file.read()), os.fstat(file.fileno()).st_mtime_ns
        if "marks" not in saved:
            return _from_bare_cursor(log_path, cursor, saved_at)
        marks = tuple((int(lines), str(mark)) for lines, mark in saved["marks"])
        open_calls = tuple(map(str, saved.get("open_calls", ())))
        return Bookmark(
            Position(cursor, int(saved["file"]), int(saved["lines"]), open_calls), marks, str(saved["since"])
        )
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return Bookmark()


def save(log_path: str, name: str, bookmark: Bookmark) -> None:
    (cursor, file, lines, open_calls), marks, since = bookmark
    cursors.save_cursor(
        log_path, name, cursor, file=file, lines=lines, open_calls=open_calls, marks=marks, since=since
    )


def at(log_path: str, cursor: Cursor, since: str = "") -> Bookmark:
    """A bookmark for a cursor that fits the log as it is now."""
    for number, found in reading.numbered_files(log_path, newest_first=True) if cursor.segment else ():
        if found.start.segment == cursor.segment:
            if mark := _last_mark(_ending_before(found, cursor.offset)):
                return Bookmark(Position(cursor, number), ((0, mark),), since)
            return Bookmark(Position(found.start, number), (), since)
    return Bookmark(since=since)


def last_link(log_path: str, position: Position) -> ChainLink | None:
    """Of the line that was read last, at a position that fits the log as it is now."""
    for _, found in reading.numbered_files(log_path, position.file):
        return link_of(_ending_before(found, position.cursor.offset).removesuffix(b"\n"))
    return None


def first_since(log_path: str, stamp: str) -> Cursor | None:
    """The place before the first of our lines that is not older than `stamp`.

    The Go tool's lines, which have no `schema_version`, do not count: it has sent them itself.
    """
    earlier = [found.start for found in reading.open_files(log_path) if found.start.began <= stamp]
    since = stamp.encode()
    for block, past in reading.read_blocks(log_path, earlier[-1] if earlier else None):
        for match in _OUR_TIMESTAMP.finditer(block):
            if match[1] >= since:
                return past._replace(offset=past.offset - len(block) + match.start())
    return None


class UnreadLines:
    """What follows a bookmark in the log as it is now."""

    def __init__(self, log_path: str, bookmark: Bookmark) -> None:
        self._log_path = log_path
        self._bookmark = _relocated(log_path, bookmark)
        self.start = self._bookmark.position._replace(open_calls=bookmark.position.open_calls)
        self._endings: list[bytes] = []  # of the lines that were read after the bookmark
        read, kept = bookmark.position.lines, self._bookmark.position.lines
        # Whether the last line that the sink read is gone for another reason than retention.
        self.went_back = kept < read and not (
            _was_pruned(log_path, bookmark.position) or _has_expired(log_path, bookmark.position)
        )
        self.was_interrupted = False  # the log changed while it was read, so the caller should start again

    def blocks(self) -> Iterator[tuple[bytes, Cursor, int]]:
        """Runs of whole lines, each with the cursor before it and the number of its file."""
        (cursor, first, *_), marks, _ = self._bookmark
        for number, found in reading.numbered_files(self._log_path, first):
            start = cursor if number == first else found.start
            offset, mark = start.offset, marks[-1][1] if start.offset else None
            if start.segment != found.start.segment:
                self.was_interrupted = True
                return
            is_plain = isinstance(found.file, BufferedReader)
            for block in reading.blocks_of(found.path, found.file, offset):
                # A slow sink leaves time for the file to be cut and to grow again between two reads.
                if mark and is_plain and _mark_on_disk(found, offset) != mark:
                    self.was_interrupted = True
                    return
                if block.endswith(b"\n"):
                    yield block, start._replace(offset=offset), number
                    offset, mark = offset + len(block), _last_mark(block[-_ENDING:])

    def lines(self) -> Iterator[tuple[bytes, Position]]:
        """Each line, without its newline, and the position just past it."""
        for line, position in _lines_of(self.blocks(), self._bookmark.position.lines):
            self._endings.append(line[-_ENDING:])
            yield line, position

    def bookmark(self, position: Position | None) -> Bookmark:
        """The bookmark for a position that `lines` gave, or for None the one that they start from."""
        if position is not None:
            before, total = self._bookmark.position.lines, position.lines
            passed, self._endings = self._endings[: total - before], self._endings[total - before :]
            marks = [(count, mark) for count, mark in self._bookmark.marks if _is_kept(count, total)]
            marks += [
                (count, _mark(end)) for count, end in enumerate(passed, before + 1) if _is_kept(count, total)
            ]
            self._bookmark = self._bookmark._replace(position=position, marks=tuple(marks))
        return self._bookmark


def _lines_of(blocks: Iterator[tuple[bytes, Cursor, int]], count: int) -> Iterator[tuple[bytes, Position]]:
    for block, (segment, began, offset), number in blocks:
        for line in block.split(b"\n")[:-1]:
            offset, count = offset + len(line) + 1, count + 1
            yield line, Position(Cursor(segment, began, offset), number, count)


def _relocated(log_path: str, bookmark: Bookmark) -> Bookmark:
    (cursor, file, *_), marks, since = bookmark
    if not cursor.segment:
        return Bookmark(since=since)
    for number, found in reading.numbered_files(log_path, file):
        # Erasing a file's first line may change the name that cursors have for the file, but not when it began.
        if number == file and (
            found.start.segment == cursor.segment or found.start.began == cursor.began != ""
        ):
            here = bookmark.position._replace(cursor=found.start._replace(offset=cursor.offset))
            if not cursor.offset:
                return Bookmark(here, marks, since)
            ending = _ending_before(found, cursor.offset)
            mark = _last_mark(ending)
            if marks and mark and (mark == marks[-1][1] or _STUB_ENDING.search(ending)):
                return Bookmark(here, (*marks[:-1], (marks[-1][0], mark)), since)
        break
    if _was_pruned(log_path, bookmark.position):
        return Bookmark(since=since)
    if position := _latest_marked(log_path, marks):
        return Bookmark(position, tuple(one for one in marks if one[0] <= position.lines), since)
    if not since:
        return Bookmark()
    end = reading.end_cursor(log_path)
    return at(log_path, first_since(log_path, since) or end, since)


def _was_pruned(log_path: str, position: Position) -> bool:
    """Whether all that is left of the log came after the position's file."""
    for number, oldest in reading.numbered_files(log_path):
        return number > position.file and oldest.start.began >= position.cursor.began
    return False


def _has_expired(log_path: str, position: Position) -> bool:
    """Whether retention by age has cut lines off the position's file. A log that was begun anew counts from 1."""
    for _, oldest in reading.numbered_files(log_path):
        first = link_of(oldest.file.readline().removesuffix(b"\n"))
        return oldest.start.began > position.cursor.began and first is not None and first.n > 1
    return False


def _latest_marked(log_path: str, marks: tuple[tuple[int, str], ...]) -> Position | None:
    """The place after the latest line that has a mark. Of two lines that end alike, the first counts."""
    counts, best = {mark: count for count, mark in marks}, None
    for line, position in _lines_of(UnreadLines(log_path, Bookmark()).blocks(), 0) if marks else ():
        count = counts.get(_mark(line))
        if count is not None and (best is None or count > best.lines):
            best = position._replace(lines=count)
    return best


def _from_bare_cursor(log_path: str, cursor: Cursor, saved_at: int) -> Bookmark:
    """Release 0.2.0 kept no marks. A line that is newer than its cursor's file cannot have been sent."""
    newer = first_since(log_path, format_time(saved_at + CLOCK_TICK)) if cursor.offset else None
    if newer and newer.segment == cursor.segment and newer.offset < cursor.offset:
        cursor = newer
    return at(log_path, cursor)


def _is_kept(count: int, total: int) -> bool:
    """Marks thin out with age, so a bookmark stays small: every line at first, then every second, every fourth."""
    spacing = count & -count  # the highest power of two that divides the count
    return not count or total - count < _DENSE_MARKS * spacing


def _mark(line: bytes) -> str:
    """A digest of a line's end. That holds its hash, which stands for every line before it too."""
    return sha256(line.removesuffix(b"\r")[-LINK_SIZE:]).hexdigest()[:16]


def _last_mark(ending: bytes) -> str | None:
    return _mark(ending[:-1].rpartition(b"\n")[2]) if ending.endswith(b"\n") else None


def _ending_before(found: LogFile, offset: int) -> bytes:
    """Empty if the file is shorter than the offset."""
    size = min(offset, _ENDING)
    try:
        found.file.seek(offset - size)
        ending = found.file.read(size)
    except reading.READ_ERRORS as error:
        raise reading.damaged(found.path, error) from None
    return ending if len(ending) == size else b""


def _mark_on_disk(found: LogFile, offset: int) -> str | None:
    """The mark before an offset in an uncompressed file that is being read. It does not disturb the buffer."""
    fd, size = found.file.fileno(), min(offset, _ENDING)
    reached = os.lseek(fd, 0, os.SEEK_CUR)
    ending = read_at(fd, offset - size, size)
    os.lseek(fd, reached, os.SEEK_SET)
    return _last_mark(ending)
