"""Reading a log from any point on, across rotations, while others write to it. Readers take no lock."""

import os
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing, suppress
from functools import lru_cache
from hashlib import sha256
from typing import BinaryIO, NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.log import segments
from mcp_audit.log.event import Event, decode

READ_ERRORS = (EOFError, zlib.error, OSError)
# A file is known by this many bytes of its first line.
NAMING_BYTES = 200

_BLOCK = 256 * 1024
_TIMESTAMP = re.compile(rb'"timestamp":"([0-9T:-]{19})\.?([0-9]*)')


class Cursor(NamedTuple):
    """A place between two lines. `Cursor()` is the place before all of them."""

    segment: str = ""  # a digest of the file's first bytes, which survives renaming and compression
    began: str = ""  # the time of its first line, which tells what came later if the file is gone
    offset: int = 0


class DamagedSegment(AuditError):
    pass


class LogFile(NamedTuple):
    path: str
    file: BinaryIO
    start: Cursor


def read_events(log_path: str) -> Iterator[Event]:
    for line, _ in read_lines(log_path):
        if (event := decode(line)) is not None:
            yield event


def read_lines(log_path: str, after: Cursor | None = None) -> Iterator[tuple[bytes, Cursor]]:
    """Each whole line, without its newline, and the cursor just past it."""
    for block, (segment, began, end) in read_blocks(log_path, after):
        offset = end - len(block)
        for line in block.split(b"\n")[:-1]:
            offset += len(line) + 1
            yield line, Cursor(segment, began, offset)


def read_blocks(log_path: str, after: Cursor | None = None) -> Iterator[tuple[bytes, Cursor]]:
    """Many whole lines of one file at a time, and the cursor just past them."""
    for path, file, (segment, began, offset) in open_files(log_path, after):
        for block in blocks_of(path, file, offset):
            if block.endswith(b"\n"):
                offset += len(block)
                yield block, Cursor(segment, began, offset)


def blocks_of(path: str, file: BinaryIO, offset: int = 0) -> Iterator[bytes]:
    """Runs of whole lines; the last may be a line with no newline, still being written or torn."""
    try:
        file.seek(offset)
        while block := file.read(_BLOCK):
            if not block.endswith(b"\n"):
                block += file.readline()
            end = block.rfind(b"\n") + 1
            if end:
                yield block[:end]
            if end < len(block):
                yield block[end:]
                return
    except READ_ERRORS as error:
        raise damaged(path, error) from None


def damaged(path: str, error: Exception) -> DamagedSegment:
    return DamagedSegment(f"{path} is damaged ({error}); restore it from a backup or move it away")


def open_files(log_path: str, after: Cursor | None = None) -> Iterator[LogFile]:
    """The log's files from the one that holds `after` on, each with the place to start in it."""
    log_path = os.fspath(log_path)
    # The current file is opened first: if it is rotated meanwhile, it shows up among the segments too.
    with ExitStack() as stack:
        current = _open(log_path, stack)
        if current and after and current.start.segment == after.segment:
            yield current._replace(start=after)
            return
        paths = [old.path for old in segments.list_segments(log_path, with_spared=True)]
        for path in _not_before(paths, after) if after and after.segment else paths:
            with ExitStack() as inner:
                if old := _open(path, inner):
                    if current and old.start == current.start:
                        break
                    yield old._replace(start=after) if after and old.start.segment == after.segment else old
        if current:
            yield current


def numbered_files(
    log_path: str, first: int = 0, newest_first: bool = False, with_spared: bool = False
) -> Generator[tuple[int, LogFile], None, None]:
    """The files from the number `first` on. The current one has the number that rotation will give it.

    Unlike `open_files`, this tells apart two files that begin alike, as after a backup was copied over the log.
    """
    with ExitStack() as stack:
        listed, rotated, current = segments.list_segments(log_path, with_spared), None, None
        while listed != rotated:  # the log was rotated while its current file was being opened
            rotated, current = listed, _open(log_path, stack)
            listed = segments.list_segments(log_path, with_spared)
        files = [*listed, segments.Segment(listed[-1].number + 1 if listed else 1, log_path)]
        for number, path in reversed(files) if newest_first else files:
            with ExitStack() as inner:
                if number >= first and (found := current if path == log_path else _open(path, inner)):
                    yield number, found


def end_cursor(log_path: str) -> Cursor:
    """The place after the last whole line."""
    with ExitStack() as stack:
        if current := _open(os.fspath(log_path), stack):
            end = current.file.seek(0, os.SEEK_END)
            while end:
                start = current.file.seek(max(0, end - _BLOCK))
                if newline := current.file.read(end - start).rfind(b"\n") + 1:
                    return current.start._replace(offset=start + newline)
                end = start
            return current.start
    cursor = Cursor()
    for old in segments.list_segments(os.fspath(log_path))[-1:]:
        for _, cursor in read_blocks(old.path):  # noqa: B007
            pass
    return cursor


def segment_ids(log_path: str) -> list[str]:
    """The `segment` of a cursor into each file that still exists, oldest first."""
    return [found.start.segment for found in open_files(log_path)]


def start_of(path: str) -> Cursor | None:
    """The place before the first line of one file; None if it is gone or empty."""
    with ExitStack() as stack:
        found = _open(path, stack)
        return found.start if found else None


def cursor_into(head: bytes, offset: int) -> Cursor | None:
    """A cursor into the file that begins with `head`; None until enough is written to name the file."""
    first, newline, _ = head[:NAMING_BYTES].partition(b"\n")
    if not newline and len(first) < NAMING_BYTES:
        return None
    return Cursor(*_name_and_time(first), offset)


@lru_cache(maxsize=1)  # a writer asks after each batch
def _name_and_time(first: bytes) -> tuple[str, str]:
    stamp = _TIMESTAMP.search(first)
    began = (stamp[1] + b"." + stamp[2].ljust(9, b"0")).decode() if stamp else ""
    return sha256(first).hexdigest()[:16], began


def _open(path: str, stack: ExitStack) -> LogFile | None:
    file = segments.open_file(path)
    if file is None:
        return None
    stack.enter_context(closing(file))
    try:
        start = cursor_into(file.read(NAMING_BYTES), 0)
    except READ_ERRORS:
        start = Cursor(sha256(os.fsencode(path)).hexdigest()[:16])  # reading it will say what is wrong
    if start and segments.is_spared(path):
        # Its first line may have been another file's first, and no cursor into that one fits here.
        start = Cursor(f"spared-{os.fstat(file.fileno()).st_size}")
    return LogFile(path, file, start) if start else None


def _not_before(paths: list[str], after: Cursor) -> list[str]:
    later = []
    for index in reversed(range(len(paths))):
        start = start_of(paths[index])
        if start and start.segment == after.segment:
            return paths[index:]
        if segments.is_spared(paths[index]):
            break
        if start and (start.began >= after.began or _begins_with_import(paths[index])):
            later.append(paths[index])
    return later[::-1]


def _begins_with_import(path: str) -> bool:
    """An imported line keeps its own time, so such a file may be much younger than its first line says."""
    with ExitStack() as stack, suppress(*READ_ERRORS):
        if found := _open(path, stack):
            found.file.seek(0)
            return (decode(found.file.readline()) or {}).get("source") == "import"
    return False
