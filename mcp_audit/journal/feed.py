"""One sink's files beside the log: a cursor, its state, and two locks.

The *watch* lock tells writers that a shipper is looking after the sink. The *send* lock is held only while
sending, and guards the cursor and the standing; so `ship` can get through while a shipper is backing off.
"""

import os
import time
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import orjson

from mcp_audit.journal import bookmark
from mcp_audit.journal.bookmark import Bookmark
from mcp_audit.log import cursors, reading
from mcp_audit.log.reading import Cursor
from mcp_audit.settings import ListedSink, Settings
from mcp_audit.system.files import locked, open_shared, write_atomic
from mcp_audit.units import format_time


class SinkState(NamedTuple):
    state: str = "ok"  # or retrying, paused, removed (from the config)
    sent: int = 0
    cut: int = 0
    skipped: int = 0
    last_sent: str | None = None
    last_error: str | None = None
    last_error_at: str | None = None
    failures: int = 0  # in a row
    retry_at: float = 0.0  # when a shipper tries again by itself
    held_until: float = 0.0  # the receiver asked us to wait until then; `ship` obeys it too
    fingerprint: str = ""  # of the settings that failed; other settings are tried at once
    check_sent: str = ""  # the time of the latest check of the log whose result the receiver has
    memory: dict[str, Any] | None = None  # what the sink itself keeps between batches
    got_no_content: bool = False  # it has had `content: false` from its start
    got_prompts: bool = False  # it has had `prompts: true` at some time

    @property
    def may_have_content(self) -> bool:
        return self.sent > 0 and not self.got_no_content

    @property
    def is_stopped(self) -> bool:
        return self.state in ("paused", "removed")


class SinkFiles:
    def __init__(self, settings: Settings, listing: ListedSink) -> None:
        self.listing = listing
        self.name = listing["name"]
        self.key = listing["key"]
        self.is_configured = "type" in listing
        self.log_path = os.path.realpath(settings.log_path)
        self._config_path = settings.config_path
        self._stem = os.path.join(cursors.cursors_dir(self.log_path), self.key)

    def watching(self, timeout: float) -> AbstractContextManager[int]:
        return locked(self._stem + ".watch", timeout)

    def sending(self, timeout: float) -> AbstractContextManager[int]:
        return locked(self._stem + ".send", timeout)

    def is_watched(self) -> bool:
        try:
            with self.watching(0):
                return False
        except TimeoutError:
            return True

    def cursor(self) -> Cursor | None:
        return cursors.load_cursor(self.log_path, self.key)

    def load_bookmark(self) -> Bookmark | None:
        return bookmark.load(self.log_path, self.key)

    def move_to(self, place: Bookmark) -> None:
        bookmark.save(self.log_path, self.key, place)

    def activity(self) -> tuple[Cursor, int]:
        """A value that changes when there is something new to send: a line, or the result of a check."""
        checked_at = 0
        with suppress(OSError):
            checked_at = os.stat(cursors.check_path(self.log_path)).st_mtime_ns
        return reading.end_cursor(self.log_path), checked_at

    def load_state(self) -> SinkState:
        try:
            with open_shared(self._stem + ".standing") as file:
                saved = orjson.loads(file.read())
            return SinkState(**{name: saved[name] for name in SinkState._fields if name in saved})
        except (FileNotFoundError, ValueError, TypeError):
            return SinkState()

    def save(self, sink_state: SinkState) -> None:
        write_atomic(self._stem + ".standing", orjson.dumps({"version": 1, **sink_state._asdict()}))

    def begin(self, since: int | None = None) -> None:
        """Give a new sink its cursor."""
        cursors.take_over(self.log_path, self.key)
        if self.cursor() is None:
            with self.sending(2):
                if self.cursor() is None:
                    self.move_to(self.first_bookmark(since))

    def first_bookmark(self, since: int | None = None) -> Bookmark:
        """The place before the first event since `since` (in ns), or by default since the sink was configured."""
        if self.listing["history"]:
            return Bookmark()
        stamp, cursor = format_time(time.time_ns()), reading.end_cursor(self.log_path)
        with suppress(FileNotFoundError):
            # Taps that were already running do not know of a new sink, but it should get what they wrote. That does
            # not apply to a config file named by flag, which may be old and only now used with this log.
            if since is None and self.listing.get("in_home_config") and self._config_path:
                since = os.stat(self._config_path).st_mtime_ns
            if since is not None and os.stat(self.log_path).st_mtime_ns >= since - bookmark.CLOCK_TICK:
                stamp = min(stamp, format_time(since))
                cursor = bookmark.first_since(self.log_path, format_time(since)) or cursor
        return bookmark.at(self.log_path, cursor, stamp)

    def forget(self) -> None:
        with self.sending(15):
            cursors.drop_cursor(self.log_path, self.key)
            with suppress(FileNotFoundError):
                os.unlink(self._stem + ".standing")


def feeds_of(settings: Settings) -> list[SinkFiles]:
    return [SinkFiles(settings, listing) for listing in settings.sinks["listed"]] if settings.sinks else []
