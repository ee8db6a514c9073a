"""How far each recorder has got, so that a call is not judged before the results that came ahead of it are known.

Each tap shares a few bytes of memory, mapped from a file. The tap writes the time of the server's latest bytes,
before the client can have them. Its recorder writes the time up to which it has dealt with every frame.
"""

import mmap
import os
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from mcp_audit.settings import Settings
from mcp_audit.system.files import locked

_SENT_TIME, _DONE_TIME, _AGENT = range(3)  # their places in the file
_SIZE = 3 * 8
_FIRST_PAUSE, _LONGEST_PAUSE = 0.0002, 0.005


class TapProgress:
    """One tap's counters. If the file cannot be had, they count in private memory and nobody waits for this tap."""

    def __init__(self, state_dir: str, tap_id: str) -> None:
        self._path = os.path.join(_folder(state_dir), tap_id)
        self._held = ExitStack()
        self.before_done: list[Callable[[], None]] = []  # each writes what it has held back
        self._counters = _map(self._path) or memoryview(bytearray(_SIZE)).cast("Q")

    def create(self, agent_process: str) -> None:
        """For the tap. It holds the file's lock for life, which is how others tell that it still runs."""
        with suppress(OSError, ValueError):
            fd = self._held.enter_context(locked(self._path, 0))
            # Real zeros, since a write to a mapped hole on a full disk would kill the tap.
            os.lseek(fd, 0, os.SEEK_SET)
            os.write(fd, bytes(_SIZE))
            self._counters = memoryview(mmap.mmap(fd, _SIZE)).cast("Q")
            self._counters[_AGENT] = _number_of(agent_process)

    def sent(self, is_reply: bool, time_ns: int) -> None:
        if is_reply:
            if time_ns < self._counters[_DONE_TIME]:  # the clock went back
                self._counters[_DONE_TIME] = time_ns - 1
            self._counters[_SENT_TIME] = time_ns

    def done(self, time_ns: int) -> None:
        """For the recorder: every result that came up to this time is in the session's store."""
        for flush in self.before_done:
            flush()
        self._counters[_DONE_TIME] = time_ns

    def remove(self) -> None:
        with suppress(OSError):
            os.remove(self._path)


class OwnTap(NamedTuple):
    """The tap for which a recorder works."""

    id: str
    progress: TapProgress
    agent_process: str
    rules_read_session: bool  # a recorder is not given the rules themselves


class Recorders:
    """The recorders that may hold results of one agent. Where either side's agent is not known, they may."""

    def __init__(self, state_dir: str, agent_process: str, but_for: str = "") -> None:
        self._folder = _folder(state_dir)
        self._agent = _number_of(agent_process)
        self._but_for = but_for
        self._mapped: dict[str, memoryview] = {}

    def behind(self, time_ns: int) -> list[tuple[memoryview, int]]:
        """The counters of those that have yet to deal with a frame up to that time, and the time to wait for."""
        try:
            names = os.listdir(self._folder)
        except OSError:
            return []
        known, self._mapped = self._mapped, {}
        lagging = []
        for name in names:
            path = os.path.join(self._folder, name)
            if name == self._but_for or not (counters := known.get(name) or _map(path)):
                continue
            is_ours = not self._agent or counters[_AGENT] in (0, self._agent)
            goal = min(counters[_SENT_TIME], time_ns)
            lags = is_ours and counters[_DONE_TIME] < goal
            if (lags or name not in known) and _remove_if_ended(path):
                continue
            self._mapped[name] = counters
            if lags:
                lagging.append((counters, goal))
        return lagging

    def wait(self, time_ns: int, timeout: float) -> bool:
        """Whether they all got as far as that time."""
        lagging = self.behind(time_ns)
        deadline, pause = time.monotonic() + timeout, _FIRST_PAUSE
        while any(counters[_DONE_TIME] < goal for counters, goal in lagging):
            if time.monotonic() >= deadline:
                return False
            time.sleep(pause)
            pause = min(pause * 1.5, _LONGEST_PAUSE)
        return True


def rules_read_session(settings: Settings) -> bool:
    """Whether a verdict may depend on what the recorders have seen."""
    layers = settings.access["layers"] if settings.access else ()
    return any(layer.get("session_taint") or layer.get("data_flow") for layer in layers)


def _folder(state_dir: str) -> str:
    return os.path.join(state_dir, "flows", "taps-v2")


def _number_of(agent_process: str) -> int:
    from zlib import crc32

    return crc32(agent_process.encode(errors="replace"))


def _map(path: str) -> memoryview | None:
    try:
        with open(path, "r+b") as file:
            return memoryview(mmap.mmap(file.fileno(), _SIZE)).cast("Q")
    except (OSError, ValueError):
        return None


def _remove_if_ended(path: str) -> bool:
    try:
        with locked(path, 0):
            pass
    except OSError:
        return False
    with suppress(OSError):
        os.remove(path)
    return True
