"""The recorder's end of the pipe. A thread drains it into memory, so that no call waits for analysis."""

import io
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from mcp_audit.recorder.frames import END, HEADER, SERVER
from mcp_audit.system import pipes

# When this much waits for analysis the pipe is left to fill, which holds traffic back.
MOST_QUEUED = 64 * 1024 * 1024
# After a short read, sleep this long. A write to the pipe then wakes no reader, which is most of its cost to the tap.
_NAP = 0.004
# Analysis holds the interpreter's lock, and must hand it to the draining thread before the pipe can fill.
_SWITCH_INTERVAL = 0.0005

# Type, direction, exchange, bytes of traffic, time in ns, payload.
Unpacked = tuple[int, int, int, int, int, bytes]


class Batch(NamedTuple):
    frames: list[Unpacked]
    read: int  # bytes of the pipe up to the end of the last frame


NO_FRAMES = Batch([], 0)


class FrameQueue:
    def __init__(self, on_tap_killed: Callable[[bytes], None]) -> None:
        """If the pipe ends without an END frame, `on_tap_killed` gets the last SERVER frame's payload at once."""
        self._on_tap_killed = on_tap_killed
        self._changed = threading.Condition()
        # Each holds whole frames, uncut: an object for every frame would take twice the memory, and scatter it.
        self._blocks: deque[bytes] = deque()
        self._queued = self._taken = 0  # bytes
        self._has_ended = False
        self._is_midframe = False
        self._server = b""
        sys.setswitchinterval(_SWITCH_INTERVAL)
        threading.Thread(target=self._run, name="drain", daemon=True).start()

    @property
    def has_more(self) -> bool:
        """Whether some of what the tap has sent is yet to be taken."""
        return bool(self._blocks) or self._is_midframe

    def take(self, timeout: float | None = None) -> Batch | None:
        """The oldest frames, none if the time ran out, or None once there will be no more."""
        with self._changed:
            self._changed.wait_for(lambda: self._blocks or self._has_ended, timeout)
            if not self._blocks:
                return None if self._has_ended else NO_FRAMES
            block = self._blocks.popleft()
            self._queued -= len(block)
            self._changed.notify()
        self._taken += len(block)
        return Batch(_cut(block), self._taken)

    def _run(self) -> None:
        try:
            self._drain()
        finally:
            with self._changed:
                self._has_ended = True
                self._changed.notify()

    def _drain(self) -> None:
        # One buffer serves every read, since faulting in fresh pages for each would keep the tap waiting.
        pipe, buffer = io.FileIO(0, closefd=False), bytearray(pipes.WIDE)
        held = 0
        while arrived := pipe.readinto(memoryview(buffer)[held:]):
            whole, is_last = self._skim(buffer, held + arrived)
            held += arrived - whole
            self._is_midframe = held > 0
            if whole:
                self._put(bytes(memoryview(buffer)[:whole]))
                buffer[:held] = buffer[whole : whole + held]
                del buffer[max(held + pipes.CHUNK, pipes.WIDE) :]
            if is_last:
                return
            if held == len(buffer):
                buffer += bytes(len(buffer))  # a frame that the gate sends holds a whole message
            if arrived < pipes.CHUNK and not held:
                time.sleep(_NAP)
        self._on_tap_killed(self._server)

    def _skim(self, buffer: bytearray, filled: int) -> tuple[int, bool]:
        """The length of the whole frames at the buffer's start, and whether END is among them. Notes the server."""
        start, has_end, unpack, header = 0, False, HEADER.unpack_from, HEADER.size
        while (body := start + header) <= filled:
            kind, _, _, _, _, length = unpack(buffer, start)
            if body + length > filled:
                break
            start = body + length
            if kind == SERVER:
                self._server = bytes(buffer[body:start])
            has_end = has_end or kind == END
        return start, has_end

    def _put(self, block: bytes) -> None:
        with self._changed:
            self._blocks.append(block)
            self._queued += len(block)
            self._changed.notify()
            self._changed.wait_for(lambda: self._queued < MOST_QUEUED)


def _cut(block: bytes) -> list[Unpacked]:
    frames, start, unpack, header = [], 0, HEADER.unpack_from, HEADER.size
    while start < len(block):
        kind, direction, exchange, size, time_ns, length = unpack(block, start)
        start += header + length
        frames.append((kind, direction, exchange, size, time_ns, block[start - length : start]))
    return frames
