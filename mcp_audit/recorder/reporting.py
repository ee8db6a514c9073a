"""Reporting progress to the tap. A thread does it, so that a large message is not mistaken for a stall."""

import threading
import time
from contextlib import suppress

from mcp_audit.recorder.frames import Progress
from mcp_audit.system.pipes import write_all
from mcp_audit.wire import exact

# After this many stall timeouts on one batch, stop reporting progress, so that the tap replaces the recorder.
_MAX_STALL_TIMEOUTS = 12


class Reporter:
    def __init__(self, first: Progress, stall_timeout: float) -> None:
        self._report = first
        self._stall_timeout = stall_timeout
        self._busy_since: float | None = None
        self._appending_since: float | None = None
        self._has_news = threading.Event()
        self._sending = threading.Lock()
        self._sent: Progress | None = None
        self.send()
        threading.Thread(target=self._run, name="reporter", daemon=True).start()

    def busy(self) -> None:
        self._busy_since = time.monotonic()
        if not self._has_news.is_set():
            self._has_news.set()

    def appending(self) -> None:
        """Mark an append as progress: waiting for the log's lock uses no CPU time, and has its own timeout."""
        self._appending_since = time.monotonic()

    def done(self, report: Progress) -> None:
        urgent = report.healthy != self._report.healthy
        self._report, self._busy_since, self._appending_since = report, None, None
        if urgent:
            self.send()

    def send(self) -> None:
        with self._sending, suppress(OSError):
            self._sent = self._report
            write_all(1, exact.dumps(list(self._sent)) + b"\n")

    def _run(self) -> None:
        # Report seldom, because each report wakes a thread in the tap.
        interval = min(0.25, self._stall_timeout / 5)
        used = 0.0
        while True:
            self._has_news.wait()
            time.sleep(interval)
            self._has_news.clear()
            now, before, used = time.monotonic(), used, time.process_time() - time.thread_time()
            busy, appending = self._busy_since, self._appending_since
            working = (
                busy
                and used - before > interval / 100
                and now - busy < _MAX_STALL_TIMEOUTS * self._stall_timeout
            )
            waiting = appending and now - appending < self._stall_timeout + interval
            if self._report != self._sent or working or waiting:
                self.send()
            if busy:
                self._has_news.set()
