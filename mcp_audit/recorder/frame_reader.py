"""The recorder's end of the pipe: its bytes, cut into frames."""

import time
from collections.abc import Iterator

from mcp_audit.recorder.frames import HEADER, REQUEST
from mcp_audit.system import pipes

_READ_SIZE = 256 * 1024
_READ_AHEAD_SIZE = 4 * 1024 * 1024
_READ_AHEAD_TIME = 0.03
_QUIET = 0.002
_LARGE_READ = 8192
_MOST_SMALL_READS = 4  # a large message may end in a small piece; more of them are ordinary traffic

Unpacked = tuple[int, int, int, int, int, bytes]


class FrameReader:
    def __init__(self) -> None:
        self.read = 0
        # The buffer is reused, since faulting in fresh pages for each large message would keep the tap waiting.
        self._buffer = bytearray()
        self._start = self._end = 0  # of what has not been handed out

    @property
    def is_midframe(self) -> bool:
        return self._start < self._end

    def fill(self) -> int:
        """Wait for more of the pipe; returns how much came, 0 at its end."""
        if self._start:
            rest = self._buffer[self._start : self._end]
            self._start, self._end = 0, len(rest)
            del self._buffer[_READ_AHEAD_SIZE:]
            self._buffer[: len(rest)] = rest
        data = pipes.read_some(0, _READ_SIZE)
        self._buffer[self._end : self._end + len(data)] = data
        self._end += len(data)
        self.read += len(data)
        return len(data)

    def read_ahead(self) -> None:
        """Read the rest of a large exchange before parsing, or the pipe could fill and delay the tap."""
        deadline, small_reads = time.monotonic() + _READ_AHEAD_TIME, 0
        while self._end < _READ_AHEAD_SIZE and (left := deadline - time.monotonic()) > 0:
            has_more = pipes.wait_readable(0, _QUIET)
            if not has_more and not (self._awaits_reply() and pipes.wait_readable(0, left)):
                return
            small_reads += self.fill() < _LARGE_READ
            if small_reads > _MOST_SMALL_READS:
                return

    def frames(self) -> Iterator[Unpacked]:
        buffer, unpack, header = self._buffer, HEADER.unpack_from, HEADER.size
        while (body := self._start + header) <= self._end:
            kind, direction, exchange, size, time_ns, length = unpack(buffer, self._start)
            if body + length > self._end:
                return
            self._start = body + length
            yield kind, direction, exchange, size, time_ns, bytes(buffer[body : self._start])

    def _awaits_reply(self) -> bool:
        """Whether all that waits here is the client's, so that the server's answer may come at any moment."""
        offset = self._start
        while offset + HEADER.size <= self._end:
            _, direction, *_, length = HEADER.unpack_from(self._buffer, offset)
            if direction != REQUEST:
                return False
            offset += HEADER.size + length
        return True
