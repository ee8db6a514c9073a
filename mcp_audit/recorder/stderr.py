"""The server's stderr as lines of the log. Only whole lines are masked, so a secret is never cut in two."""

import re
import time

from mcp_audit.recorder.context import Context
from mcp_audit.units import format_time
from mcp_audit.wire.framing import LineReader, Oversize

_INTERVAL = 0.2  # seconds between two events, at least
_LONGEST_LINE = 64 * 1024
_LOOK_BACK = 8 * 1024  # enough for a private key
_BASE64_LINE = re.compile(rb"[A-Za-z0-9+/=]{16,}\r?|[A-Za-z0-9+/]+=+\r?")


class StderrLines:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._reader = LineReader(_LONGEST_LINE)
        self._lines: list[bytes] = []
        self._earlier = b""  # the last lines that were logged, not masked
        self._dropped = 0
        self._time_ns = 0
        self._due = 0.0
        # After bytes were lost, what comes next may be the rest of a secret, which nothing would recognise.
        takeover = context.setup.takeover
        self._in_cut_line = self._after_cut = bool(takeover and takeover.report)

    def feed(self, data: bytes, dropped_before: int, time_ns: int) -> None:
        if dropped_before:
            self.flush()
            self._dropped += dropped_before + self._reader.held
            self._reader.finish()
            self._in_cut_line = self._after_cut = True
        self._time_ns = time_ns
        for line in self._reader.feed(data):
            self._add(line, b"\n")

    def due_in(self) -> float | None:
        return max(0.0, self._due - time.monotonic()) if self._lines or self._dropped else None

    def flush(self) -> None:
        if not (self._lines or self._dropped):
            return
        data, self._lines, self._due = b"".join(self._lines), [], time.monotonic() + _INTERVAL
        text = self._masked(data).decode(errors="backslashreplace")
        if not self._context.backlog.has_room_for(data):
            self._dropped += len(data)
            return
        self._context.backlog.add_own(
            "stderr",
            timestamp=format_time(self._time_ns),
            text=text,
            dropped=self._dropped or None,
        )
        self._dropped = 0

    def finish(self) -> None:
        if (line := self._reader.finish()) is not None:
            self._add(line, b"")
        self.flush()

    def _add(self, line: bytes | Oversize, newline: bytes) -> None:
        if isinstance(line, Oversize):
            self._dropped += line.size + len(newline)
        elif self._in_cut_line or (self._after_cut and _BASE64_LINE.fullmatch(line)):
            self._dropped += len(line + newline)
        else:
            self._lines.append(line + newline)
            self._after_cut = False
        self._in_cut_line = False

    def _masked(self, new: bytes) -> bytes:
        """A secret, or its name and value, may span lines, so the new ones are masked with those before them."""
        mask, earlier = self._context.redactor.data, self._earlier
        whole = earlier + new
        self._earlier = whole[-_LOOK_BACK:]
        masked = mask(whole)
        if masked == whole:
            return new
        lines, logged = masked.splitlines(keepends=True), mask(earlier).splitlines(keepends=True)
        same = 0
        while same < min(len(lines), len(logged)) and lines[same] == logged[same]:
            same += 1
        return b"".join(lines[same:])
