"""Pipes and the standard streams."""

import io
import os
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress

CHUNK = 64 * 1024
WIDE = 1024 * 1024

if sys.platform == "win32":
    import _winapi
    import msvcrt

    def widen(fd: int) -> None:
        pass

    def wide_pipe() -> tuple[int, int]:
        """Windows sizes a pipe when it is made, and the 4 KiB of `os.pipe` would hold up the first large message."""
        reading, writing = _winapi.CreatePipe(None, WIDE)
        return (
            msvcrt.open_osfhandle(reading, os.O_RDONLY | os.O_NOINHERIT),
            msvcrt.open_osfhandle(writing, os.O_WRONLY | os.O_NOINHERIT),
        )

    def make_nonblocking(fd: int) -> bool:
        return False

    def wait_readable(fd: int, timeout: float | None) -> bool:
        deadline = None if timeout is None else time.monotonic() + timeout
        with suppress(OSError):  # a closed pipe reads as the end at once
            while not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(fd))[0]:
                if deadline is not None and time.monotonic() >= deadline:
                    return False
                time.sleep(0.005)
        return True

    def _wait_writable(fd: int) -> None:
        time.sleep(0.005)

    def has_writer(fd: int) -> bool:
        """Whether anyone still holds the other end of the pipe that `fd` reads."""
        return True  # peeking would wait for the thread that is reading

    def prepare_stdio() -> None:
        for fd in (0, 1):
            msvcrt.setmode(fd, os.O_BINARY)

else:
    import fcntl

    def widen(fd: int) -> None:
        if sys.platform == "linux":
            with suppress(OSError):
                fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, WIDE)

    def wide_pipe() -> tuple[int, int]:
        reading, writing = os.pipe()
        widen(writing)
        return reading, writing

    def make_nonblocking(fd: int) -> bool:
        os.set_blocking(fd, False)
        return True

    def wait_readable(fd: int, timeout: float | None) -> bool:
        return bool(select.select([fd], [], [], timeout)[0])

    def _wait_writable(fd: int) -> None:
        select.select([], [fd], [])

    def has_writer(fd: int) -> bool:
        """Whether anyone still holds the other end of the pipe that `fd` reads."""
        poll = select.poll()
        poll.register(fd, select.POLLIN)
        return not any(events & (select.POLLHUP | select.POLLNVAL) for _, events in poll.poll(0))

    def prepare_stdio() -> None:
        """Fill any closed standard stream, or one of our own pipes would take its number."""
        while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
            os.set_inheritable(fd, True)
        os.close(fd)


def prepare_text_output() -> None:
    """Let `print` take any character. Windows would write to a pipe or file in a legacy code page, not UTF-8."""
    encoding = "utf-8" if sys.platform == "win32" and not os.environ.get("PYTHONIOENCODING") else None
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=encoding, errors="backslashreplace")


def reader(fd: int) -> Callable[[], bytes]:
    """A function that waits for bytes, even on a non-blocking stream, and returns none at the end or on an error.

    It reads into one buffer. `os.read` would allocate a whole chunk each time and shrink it, which fragments the heap.
    """
    read_into, buffer = io.FileIO(fd, closefd=False).readinto, memoryview(bytearray(CHUNK))

    def read_some() -> bytes:
        try:
            while (size := read_into(buffer)) is None:
                wait_readable(fd, None)
        except OSError:
            return b""
        return buffer[:size].tobytes()

    return read_some


def write_all(fd: int, data: bytes | memoryview) -> None:
    while True:
        try:
            done = os.write(fd, data)
        except BlockingIOError:
            done = 0
            _wait_writable(fd)
        if done == len(data):
            return
        data = memoryview(data)[done:]


def hang_up(fd: int) -> None:
    """Let the other end see that we are gone, while the number stays taken."""
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, fd, inheritable=False)
    os.close(null)
