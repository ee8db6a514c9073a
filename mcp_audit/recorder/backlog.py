"""Events on their way to the log, and what happens to them while it cannot be written.

They wait in memory, up to a limit. Past it they are counted instead, and when the log works again a `gap`
line says what is missing.
"""

import os
import time
from contextlib import suppress
from hashlib import sha256
from typing import Any, Unpack

from mcp_audit import diagnostics
from mcp_audit.log.append import LogWriter
from mcp_audit.log.event import Event, Kind, new_event
from mcp_audit.log.ids import new_id
from mcp_audit.recorder.frames import DIRECTIONS
from mcp_audit.settings import MIB, Settings
from mcp_audit.system.files import write_atomic
from mcp_audit.units import format_time
from mcp_audit.wire import exact

HELD_LIMIT = 16 * MIB
RETRY_INTERVAL = 0.25
_LONG = 512


class Backlog:
    def __init__(self, settings: Settings, identity: Event) -> None:
        """`identity` has the fields that say whose lines these are."""
        self._settings = settings
        self._identity = identity
        self.writer = LogWriter(settings)
        self._lines: list[bytes] = []
        self.accounted = [0, 0]  # bytes of traffic that have a line, or a place in a gap
        self._failure: tuple[str, int] | None = None  # the cause, and since when
        self._held = 0
        self._retry_at = 0.0
        self._dropped: dict[int, dict[str, Any]] = {}

    @property
    def healthy(self) -> bool:
        return self._failure is None

    @property
    def is_long(self) -> bool:
        return len(self._lines) >= _LONG

    def add(self, line: bytes, direction: int, size: int) -> None:
        """Queue a line that accounts for `size` bytes of traffic."""
        if self._failure and not self._hold(line):
            lost = self._dropped.setdefault(direction, self.missing(direction, 0) | {"messages": 0})
            lost["bytes"] += size
            lost["messages"] += 1
        else:
            # orjson over-allocates kilobytes even for a short line; copying the line frees them.
            self._lines.append(line if len(line) > 4096 else bytes(memoryview(line)))
        self.accounted[direction] += size

    def add_own(self, kind: Kind, /, **fields: Unpack[Event]) -> None:
        self._lines.append(exact.dumps(new_event(kind, **self._identity | fields)))

    def missing(self, direction: int, size: int) -> dict[str, Any]:
        """The next `size` bytes of traffic, as a `gap` line lists them. Only stdio is one stream with offsets."""
        offset = {"offset": self.accounted[direction]} if self._identity["source"] == "stdio" else {}
        return {"direction": DIRECTIONS[direction], **offset, "bytes": size}

    def add_gap(self, reason: str, cause: str, sizes: dict[int, int]) -> None:
        """Say that the next bytes of traffic, per direction, have no line."""
        missing = [self.missing(direction, size) for direction, size in sizes.items() if size]
        for direction, size in sizes.items():
            self.accounted[direction] += size
        self.add_own("gap", reason=reason, cause=cause, bytes=sum(sizes.values()), missing=missing or None)

    def due_in(self) -> float | None:
        """Seconds until `flush` has work even if nothing is added; None if it never will."""
        return (
            max(0.0, self._retry_at - time.monotonic()) if self._failure else self.writer.checkpoint_due_in()
        )

    def flush(self) -> bool:
        """Write the waiting lines. Returns True if something was written and nothing is left."""
        if self._failure and self.due_in():
            return False
        if not self._lines and self.due_in() != 0:
            return False
        try:
            self._append(RETRY_INTERVAL / 10 if self._failure else None)
            if self._failure:
                self._close_outage()
                self._append(None)
                diagnostics.say("warning", "the log can be written again")
        except OSError as error:
            self._fail(error)
            return False
        return True

    def close(self) -> None:
        """If the log is still failing, leave what can be saved for the next recorder to append."""
        self._retry_at = 0.0
        self.flush()
        with suppress(OSError):
            self.writer.close()
        if self._failure:
            self._close_outage()
            path = os.path.join(_owed_dir(self._settings), f"{time.time_ns()}-{new_id()}.jsonl")
            try:
                self._leave(path)
                diagnostics.say(
                    "alert", f"the log still cannot be written; the next run will add {path} to it"
                )
            except OSError:
                diagnostics.say(
                    "alert", f"the log still cannot be written; {len(self._lines)} lines are lost"
                )

    def adopt_owed(self) -> None:
        """Append the lines that an earlier recorder could not write."""
        folder = _owed_dir(self._settings)
        with suppress(OSError):
            for name in sorted(name for name in os.listdir(folder) if name.endswith(".jsonl")):
                path, claimed = os.path.join(folder, name), os.path.join(folder, name + ".claimed")
                os.rename(path, claimed)
                with open(claimed, "rb") as file:
                    self._lines += file.read().split(b"\n")[:-1]
                if self.flush():
                    os.unlink(claimed)
                    continue
                # The lines are safer on disk than in our memory.
                self._leave(path)
                os.unlink(claimed)
                return

    def _leave(self, path: str) -> None:
        write_atomic(path, b"".join(line + b"\n" for line in self._lines))
        self._lines, self._held = [], 0

    def _append(self, lock_timeout: float | None) -> None:
        try:
            self.writer.append(self._lines, lock_timeout)
        finally:
            del self._lines[: self.writer.written]

    def _hold(self, line: bytes) -> bool:
        self._held += len(line) + 100
        return self._held <= HELD_LIMIT

    def _fail(self, error: OSError) -> None:
        self._retry_at = time.monotonic() + RETRY_INTERVAL
        if self._failure:
            return
        cause = f"cannot write {self._settings.log_path}: {error.strerror or error}"
        self._failure, self._held = (cause, time.time_ns()), sum(map(len, self._lines))
        then = "refusing calls" if self._settings.on_log_failure == "block" else "traffic flows on"
        diagnostics.say("alert", f"{cause}; {then} while we retry")

    def _close_outage(self) -> None:
        assert self._failure
        (cause, since), missing = self._failure, list(self._dropped.values())
        self._failure, self._dropped = None, {}
        size = sum(lost["bytes"] for lost in missing)
        self.add_own(
            "gap",
            reason="log_unwritable",
            cause=cause,
            since=format_time(since),
            bytes=size,
            missing=missing or None,
        )


def _owed_dir(settings: Settings) -> str:
    return os.path.join(settings.state_dir, "owed", sha256(os.fsencode(settings.log_path)).hexdigest()[:16])
