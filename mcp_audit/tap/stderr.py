"""The server's stderr: all of it is passed on, and as much as a rate limit allows is copied to the recorder."""

import threading
import time
from contextlib import suppress

from mcp_audit.rates import TokenBucket
from mcp_audit.recorder.frames import RESPONSE, STDERR
from mcp_audit.system import pipes, processes
from mcp_audit.tap.link import RecorderPipe

BURST = 128 * 1024
RATE = 4 * 1024  # bytes a second
TAIL = 8 * 1024  # the end of a flood is kept, since that is where a crash explains itself

_PIECE = 4096  # written at a time, so that a slow reader can be told from none
_PIPE_SIZE = 64 * 1024
_TICK = 0.002
# Once our stderr's reader has taken nothing for this long, the tap exits without waiting for it.
_STALLED_READER_SECONDS = 0.5


class StderrRelay:
    """A reader that stops holds the server up, as it would without us, but never the tap."""

    def __init__(self, source: int, link: RecorderPipe) -> None:
        self._source, self._link = source, link
        self._lock = threading.Lock()
        self._allowance = TokenBucket(RATE, BURST)
        self._held = b""
        self._dropped = 0
        self._passed = 0
        self._is_waiting = False
        self._thread = threading.Thread(target=self._run, name="server-stderr", daemon=True)
        self._thread.start()

    def drain(self) -> None:
        """Pass on and record what the server wrote before it exited, but not what its children go on writing."""
        enough = self._passed + pipes.CHUNK + _PIPE_SIZE
        passed, deadline, idle_ticks = -1, 0.0, 0
        while self._thread.is_alive() and self._passed < enough and idle_ticks < 3:
            if passed != self._passed:
                passed, deadline = self._passed, time.monotonic() + _STALLED_READER_SECONDS
            elif time.monotonic() > deadline:
                if not self._is_waiting and pipes.wait_readable(self._source, 0):
                    self._copy(pipes.reader(self._source)())
                break
            self._thread.join(_TICK)
            is_idle = self._is_waiting and not pipes.wait_readable(self._source, 0)
            idle_ticks = idle_ticks + 1 if is_idle else 0
        self._copy(b"", is_last=True)

    def hand_over(self) -> None:
        """A process that the server left running would die of SIGPIPE if its stderr ended with us."""
        if self._thread.is_alive() and pipes.has_writer(self._source):
            processes.keep_copying(self._source, 2)

    def _run(self) -> None:
        read = pipes.reader(self._source)
        while True:
            self._is_waiting = True
            if self._held and not pipes.wait_readable(self._source, len(self._held) / RATE):
                self._copy(b"")
                continue
            chunk = read()
            self._is_waiting = False
            if not chunk:
                return
            self._copy(chunk)
            for start in range(0, len(chunk), _PIECE):
                piece = chunk[start : start + _PIECE]
                with suppress(OSError):
                    pipes.write_all(2, piece)
                self._passed += len(piece)

    def _copy(self, chunk: bytes, is_last: bool = False) -> None:
        with self._lock:
            data = self._held + chunk
            if len(data) > self._allowance.available() and not is_last:
                self._held = data[-TAIL:]
                self._dropped += len(data) - len(self._held)
            elif data:
                self._link.send([(STDERR, RESPONSE, self._dropped, 0, data)])
                self._allowance.take(len(data))
                self._held, self._dropped = b"", 0
