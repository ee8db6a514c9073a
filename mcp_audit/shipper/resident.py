"""The shipper that writers start: a thread for each sink, which stays while there is work for it."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from mcp_audit import diagnostics
from mcp_audit._version import installed_stamp
from mcp_audit.journal.feed import SinkFiles, feeds_of
from mcp_audit.journal.waking import START_GRACE, Waker
from mcp_audit.settings import Settings

if TYPE_CHECKING:
    from mcp_audit.shipper.follower import Follower

IDLE = 2 * START_GRACE
# After this long without success we leave; the next event starts a new shipper, which carries on.
_GIVE_UP = 15 * 60.0
_LOOK_AT_CHECK = 600.0
# Nobody restarts a shipper, and after an upgrade it would not know what a newer line keeps from a sink.
_INSTALLED = installed_stamp()


class DailyCheck:
    """Verifies the log when a day has passed, in a thread, so that no alert waits for it."""

    def __init__(self, settings: Settings, daemon: bool = False) -> None:
        self._settings, self._daemon = settings, daemon
        self._next_look = 0.0

    def poll(self) -> None:
        # The wall clock is used because the monotonic one may stand still while a laptop sleeps.
        if not 0 < self._next_look - time.time() <= _LOOK_AT_CHECK:
            self._next_look = time.time() + _LOOK_AT_CHECK
            threading.Thread(target=self._run, daemon=self._daemon).start()

    def _run(self) -> None:
        from mcp_audit.shipper import log_check

        check = log_check.run_if_due(self._settings)
        if check and check.failure:
            diagnostics.say("alert", log_check.alarm(check))
            Waker(self._settings).poke()  # on a long log, the shippers may have left by now


def serve(settings: Settings, keys: Sequence[str], since: int) -> None:
    """`since` is when the writer that started us began, for a sink whose cursor has been deleted since."""
    for feed in feeds_of(settings):
        if feed.key in keys and os.path.exists(feed.log_path):
            threading.Thread(target=attend, args=(settings, feed, since), name=feed.key).start()


def attend(settings: Settings, feed: SinkFiles, since: int) -> None:
    follower, checker = None, DailyCheck(settings)
    with suppress(TimeoutError):  # another shipper has this sink
        feed.begin(since)
        while True:
            with feed.watching(START_GRACE):
                # Imported only now: of the shippers that a dozen new taps start, only one gets here.
                from mcp_audit.shipper.follower import Follower

                follower = follower or Follower(settings, feed)
                seen = _until_idle(follower, feed, checker)
            # A writer that appended just before we let go of the lock has started nobody.
            if seen is None or feed.activity() == seen:
                break
    if follower and follower.wrote:
        _tell_other_sinks(settings, feed)


def _tell_other_sinks(settings: Settings, feed: SinkFiles) -> None:
    """We wrote to the log, perhaps that this sink is paused, and their shippers may be gone."""
    others = [other.listing for other in feeds_of(settings) if other.key != feed.key]
    Waker(settings._replace(sinks={"listed": others})).poke()


def _until_idle(follower: "Follower", feed: SinkFiles, checker: DailyCheck) -> object:
    """Returns the feed's activity as of the last look, or None if there is no point in looking again."""
    seen = None
    busy_at = well_at = time.monotonic()
    while feed.cursor() is not None and installed_stamp() == _INSTALLED:
        checker.poll()
        end = feed.activity()
        if not follower.has_news(seen, end):
            if time.monotonic() - busy_at >= IDLE:
                return seen
        else:
            sink_state = follower.step()
            seen, busy_at = end, time.monotonic()
            if sink_state is None or sink_state.failures <= 1:
                well_at = busy_at
            if (sink_state and sink_state.is_stopped) or busy_at - well_at > _GIVE_UP:
                break
        time.sleep(follower.rest)
    return None
