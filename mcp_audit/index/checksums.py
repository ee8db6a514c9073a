"""Checksums of the lines as they were indexed. After an edit, a ref may point at another line or into one."""

import io
from array import array
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from zlib import crc32

from mcp_audit.index.sql import Store
from mcp_audit.index.tables import BYTES, KEY, NUMBER, Table
from mcp_audit.index.view import Lines

# A row for each run of lines. Each line's CRC-32 is seeded with its ref, so a line that has moved does not pass.
checksums = Table("checksums", ("first_ref",), {"first_ref": KEY, "end_ref": NUMBER, "sums": BYTES})

ChecksumRow = tuple[int, int, bytes]


def split_run(text: bytes, first_ref: int) -> tuple[list[bytes], list[int]]:
    """The lines with their newlines; and the ref of each, and then the ref after the last."""
    texts = io.BytesIO(text).readlines()  # several times quicker than split
    return texts, list(accumulate(map(len, texts), initial=first_ref))


def checksum_row(texts: list[bytes], refs: list[int]) -> ChecksumRow:
    return refs[0], refs[-1], array("I", map(crc32, texts, refs)).tobytes()


class CheckedLines:
    """Reads lines, and leaves out any that is not what was indexed. `changed` collects the refs of those."""

    def __init__(self, lines: Lines, store: Store) -> None:
        self.changed: set[int] = set()
        self._lines, self._store = lines, store
        self._refs = range(0)
        self._sums: set[int] = set()

    def read(
        self, refs: Iterable[int], wanted: Callable[[bytes], object] | None = None
    ) -> Iterator[tuple[int, bytes]]:
        for ref, line in self._lines.read(refs, wanted):
            if ref not in self._refs:
                self._load_run_at(ref)
            # The last line of a file may have been indexed before its line ending was written.
            if crc32(b"\n", crc32(line, ref)) in self._sums or crc32(line.rstrip(b"\r"), ref) in self._sums:
                yield ref, line
            else:
                self.changed.add(ref)

    def _load_run_at(self, ref: int) -> None:
        query = "SELECT first_ref, end_ref, sums FROM checksums WHERE first_ref <= ? ORDER BY first_ref DESC"
        first_ref, end_ref, sums = self._store.first(query, ref) or (0, 0, b"")
        self._refs, self._sums = range(first_ref, end_ref), set(array("I", sums))
