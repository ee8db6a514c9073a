"""Telling cheaply whether a log has only grown since it was verified, so that it need not be verified again.

Rotated files are judged by their size and times. The current file is judged by a checksum of what it held
before, and its new lines must continue the chain.
"""

import os
from contextlib import suppress
from zlib import crc32

from mcp_audit.errors import AuditError
from mcp_audit.log import chain, reading, segments
from mcp_audit.system.files import open_shared

_Stamp = tuple[int, int, int, int] | None
_BLOCK = 1 << 20


class LogWatch:
    def __init__(self, log_path: str) -> None:
        """Note the log as it is now. Make the watch before verifying, so that no change falls between the two."""
        self.head: chain.ChainLink | None = None  # of the current file's last chained line
        self._log_path = log_path
        self._rotated = self._rotated_stamps()
        self._current = _stamp_of(log_path)
        self._size = self._checksum = 0
        with suppress(AuditError, OSError), open_shared(log_path) as file:
            for block in reading.blocks_of(log_path, file):
                if block.endswith(b"\n"):
                    self._take(block)
                    links = filter(None, map(chain.link_of, reversed(block.split(b"\n"))))
                    self.head = next(links, self.head)

    def is_untouched(self) -> bool:
        return self._current == _stamp_of(self._log_path) and self._rotated == self._rotated_stamps()

    def has_only_grown(self) -> bool:
        """Check what has changed, and move on past the new lines. If false, only a full verification can tell."""
        self._current = _stamp_of(self._log_path)
        if self._rotated != self._rotated_stamps():
            return False
        with suppress(AuditError, OSError), open_shared(self._log_path) as file:
            checksum = 0
            for start in range(0, self._size, _BLOCK):
                checksum = crc32(file.read(min(_BLOCK, self._size - start)), checksum)
            blocks = reading.blocks_of(self._log_path, file, self._size)
            # A last line without its newline is still being written.
            whole = (block for block in blocks if block.endswith(b"\n"))
            return checksum == self._checksum and all(map(self._continues, whole))
        return False

    def _continues(self, block: bytes) -> bool:
        for line in block.split(b"\n")[:-1]:
            link, head = chain.link_of(line), self.head
            if link is None and head is None and self._size:
                continue  # the file has no chain, like the Go tool's
            # Whether content may be missing, only the `erase` lines can tell.
            if not (head and chain.link_after(head, line.removesuffix(b"\r"))) or chain.removal_of(line):
                return False
            self.head = link
        self._take(block)
        return True

    def _take(self, block: bytes) -> None:
        self._size += len(block)
        self._checksum = crc32(block, self._checksum)

    def _rotated_stamps(self) -> dict[str, _Stamp]:
        names = (
            old.path + ending
            for old in segments.list_segments(self._log_path, with_spared=True)
            for ending in ("", ".gz")
        )
        return {name: _stamp_of(name) for name in names}


def _stamp_of(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    # A program can set the modification time back, but on POSIX not the change time.
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
