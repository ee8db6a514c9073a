"""One sink's files beside the log: a cursor, its state, and two locks.

The *watch* lock tells writers that a shipper is looking after the sink. The *send* lock is held only while
sending, and guards the cursor and the standing; so `ship` can get through while a shipper is backing off.
"""

import os
import re
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import orjson

from mcp_audit.log import cursors, reading
from mcp_audit.log.reading import Cursor
from mcp_audit.settings import ListedSink, Settings
from mcp_audit.system.files import locked, open_shared, write_atomic
from mcp_audit.units import format_time

_CLOCK_TICK = 20_000_000  # nanoseconds by which a file's time may trail the clock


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
    memory: dict[str, Any] | None = None  # what the sink itself keeps between batches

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

    def move_to(self, cursor: Cursor) -> None:
        cursors.save_cursor(self.log_path, self.key, cursor)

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
        if self.cursor() is None:
            with self.sending(2):
                if self.cursor() is None:
                    self.move_to(self.first_cursor(since))

    def first_cursor(self, since: int | None = None) -> Cursor:
        """A cursor before the first event since `since` (in ns), or by default since the sink was configured."""
        if self.listing["history"]:
            return Cursor()
        end = reading.end_cursor(self.log_path)
        with suppress(FileNotFoundError):
            # Taps that were already running do not know of a new sink, but it should get what they wrote. That does
            # not apply to a config file named by flag, which may be old and only now used with this log.
            if since is None and self.listing.get("in_home_config") and self._config_path:
                since = os.stat(self._config_path).st_mtime_ns
            if since is not None and os.stat(self.log_path).st_mtime_ns >= since - _CLOCK_TICK:
                return _first_since(self.log_path, format_time(since)) or end
        return end

    def forget(self) -> None:
        with self.sending(15):
            cursors.drop_cursor(self.log_path, self.key)
            with suppress(FileNotFoundError):
                os.unlink(self._stem + ".standing")


def feeds_of(settings: Settings) -> list[SinkFiles]:
    return [SinkFiles(settings, listing) for listing in settings.sinks["listed"]] if settings.sinks else []


def _first_since(log_path: str, stamp: str) -> Cursor | None:
    """The place before the first of our lines that is not older than `stamp`.

    The Go tool's lines, which have no `schema_version`, do not count: it has sent them itself.
    """
    timestamps = re.compile(
        rb'^\{"timestamp":"([^"]{20,30})"(?=[^\n]{0,1000}"schema_version":)', re.MULTILINE
    )
    earlier = [found.start for found in reading.open_files(log_path) if found.start.began <= stamp]
    since = stamp.encode()
    for block, past in reading.read_blocks(log_path, earlier[-1] if earlier else None):
        for match in timestamps.finditer(block):
            if match[1] >= since:
                return past._replace(offset=past.offset - len(block) + match.start())
    return None
