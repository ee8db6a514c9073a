"""What a writer of the log calls, so that a shipper runs whenever there is something to ship.

No wake-up is lost. A writer appends and then looks at the watch lock; a shipper lets go of that lock and
then looks at the log once more. So either the writer finds the lock free or the shipper finds the event.
For `START_GRACE` after starting a shipper a writer starts no second one; that is safe because the first
waits at least as long for the lock, and stays at least as long once it has it.
"""

import time
from typing import TYPE_CHECKING

from mcp_audit import diagnostics
from mcp_audit.errors import AuditError
from mcp_audit.journal.feed import SinkFiles, SinkState, feeds_of
from mcp_audit.settings import Settings

if TYPE_CHECKING:
    from subprocess import Popen

START_GRACE = 5.0
# A shipper leaves a paused sink at once. This often we start one to see whether its settings were fixed.
_LOOK_AT_PAUSED = 60.0


def pause_alarm(name: str, sink_state: SinkState) -> str:
    return (
        f"sink {name} is paused: {sink_state.last_error}. "
        "Its events wait in the log; once that is fixed, `mcp-audit ship` sends them"
    )


class Waker:
    """Never raises and never waits for a sink."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._feeds = feeds_of(settings)
        self._started: dict[str, tuple[float, Popen[bytes] | None]] = {}
        self._said: set[str] = set()
        self._since = time.time_ns()

    def prepare(self) -> None:
        """Call before the first append, so that a new sink gets that event."""
        for feed in self._feeds:
            try:
                feed.begin()
            except (OSError, AuditError) as error:
                self._say_once("warning", f"sink {feed.name} cannot be set up: {error}")

    def poke(self) -> None:
        """Call after each append."""
        self._wake(_LOOK_AT_PAUSED)

    def close(self) -> None:
        """Call after the last append, in place of `poke` or after it. The shipper carries on without us."""
        self._wake(START_GRACE)

    def _wake(self, rest_if_paused: float) -> None:
        try:
            if due := [feed for feed in self._feeds if self._needs_shipper(feed, rest_if_paused)]:
                self._start(due)
        except OSError as error:
            self._say_once("warning", f"no shipper could be started ({error}); `mcp-audit ship` catches up")

    def _needs_shipper(self, feed: SinkFiles, rest_if_paused: float) -> bool:
        if feed.is_watched():
            return False
        sink_state = feed.load_state()
        if sink_state.state == "paused":
            self._say_once("alert", pause_alarm(feed.name, sink_state))
        if feed.key not in self._started:
            return True
        when, shipper = self._started[feed.key]
        killed = shipper is not None and (shipper.returncode or 0) < 0
        return killed or time.monotonic() - when >= (rest_if_paused if sink_state.is_stopped else START_GRACE)

    def _start(self, feeds: list[SinkFiles]) -> None:
        from mcp_audit import background

        keys, now, shipper = [feed.key for feed in feeds], time.monotonic(), None
        try:
            settings = self._settings._replace(detectors=None)
            shipper = background.start("mcp_audit.shipper", settings, keys=keys, since=self._since)
        finally:
            self._started |= dict.fromkeys(keys, (now, shipper))

    def _say_once(self, level: str, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            diagnostics.say(level, message)
