"""Lines of the local log, by ref. A ref is a file's number in the index, then an offset in its text."""

import os
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import lru_cache, partial
from itertools import groupby
from typing import BinaryIO

from mcp_audit.log import reading, seekable, segments
from mcp_audit.log.seekable import PIECE
from mcp_audit.system.files import open_shared

Found = Iterator[tuple[int, bytes]]  # a ref, and the text there
ReadPiece = Callable[[int], bytes]

_OFFSET_BITS = 44
_OFFSET_MASK = (1 << _OFFSET_BITS) - 1


def ref_of(number: int, offset: int = 0) -> int:
    return number << _OFFSET_BITS | offset


def file_of(ref: int) -> int:
    return ref >> _OFFSET_BITS


class LogLines:
    def __init__(self, log_path: str, segment_of: dict[int, str], path_of: dict[str, str]) -> None:
        self._log_path = log_path
        self._segment_of = segment_of
        self._path_of = path_of  # where each segment was last seen

    def read(self, refs: Iterable[int], wanted: Callable[[bytes], object] | None = None) -> Found:
        return self._from_each_file(refs, partial(_lines_at, wanted=wanted))

    def read_runs(self, ends: dict[int, int]) -> Found:
        """The text from each key up to its value."""
        return self._from_each_file(ends, partial(_runs_at, ends=ends))

    def _from_each_file(
        self, refs: Iterable[int], read: Callable[[ReadPiece, Iterable[int]], Found]
    ) -> Found:
        for number, some in groupby(sorted(set(refs)), file_of):
            with ExitStack() as stack:
                if pieces := self._open(self._segment_of.get(number, ""), stack):
                    try:
                        yield from read(pieces, some)
                    except (EOFError, zlib.error, OSError):
                        continue  # `verify` reports damage; here the lines are simply missing

    def _open(self, segment: str, stack: ExitStack) -> ReadPiece | None:
        path = self._path_of.get(segment)
        start = reading.start_of(path) if path else None
        if not path or not start or start.segment != segment:  # rotated since
            files = reading.open_files(self._log_path)
            path = next((found.path for found in files if found.start.segment == segment), None)
        if path is None:
            return None
        if not os.path.exists(path) and os.path.exists(path + ".gz"):
            packed = stack.enter_context(open_shared(path + ".gz"))
            if seekable.is_seekable(packed):
                return seekable.Pieces(packed).read
        file = segments.open_file(path)
        return _pieces_of(stack.enter_context(file)) if file else None


def _pieces_of(file: BinaryIO) -> ReadPiece:
    def read(number: int) -> bytes:
        file.seek(number * PIECE)
        return file.read(PIECE)

    return read


def _runs_at(read_piece: ReadPiece, refs: Iterable[int], ends: dict[int, int]) -> Found:
    read_piece = lru_cache(1)(read_piece)  # a run ends in the piece where the next one begins
    for ref in refs:
        first, skipped = divmod(ref & _OFFSET_MASK, PIECE)
        end = skipped + ends[ref] - ref
        yield ref, b"".join(map(read_piece, range(first, first + (end - 1) // PIECE + 1)))[skipped:end]


def _lines_at(read_piece: ReadPiece, refs: Iterable[int], wanted: Callable[[bytes], object] | None) -> Found:
    # Keep the last piece read, so that a plain gzip file never has to seek backwards.
    kept_number, kept = -1, b""
    for number, group in groupby(refs, lambda ref: (ref & _OFFSET_MASK) // PIECE):
        some = list(group)
        if kept_number != number:
            kept_number, kept = number, read_piece(number)
        parts = [kept]
        if kept.find(b"\n", some[-1] % PIECE) < 0:
            while len(kept) == PIECE and (len(parts) == 1 or b"\n" not in kept):
                kept_number += 1
                kept = read_piece(kept_number)
                parts.append(kept[: kept.find(b"\n") + 1] or kept)
        text = b"".join(parts)
        if wanted is None or wanted(text):
            for ref in some:
                end = text.find(b"\n", ref % PIECE)
                yield ref, text[ref % PIECE : end if end >= 0 else None]
