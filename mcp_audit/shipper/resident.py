"""The shipper that writers start: a thread for each sink, which stays while there is work for it."""

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from mcp_audit.log.reading import Cursor, end_cursor
from mcp_audit.settings import Settings
from mcp_audit.shipper.feed import SinkFiles, feeds_of
from mcp_audit.shipper.wake import START_GRACE, Waker

if TYPE_CHECKING:
    from mcp_audit.shipper.follower import Follower

POLL = 0.2
IDLE = 2 * START_GRACE
# After this long without success we leave; the next event starts a new shipper, which carries on.
_GIVE_UP = 15 * 60.0


def serve(settings: Settings, keys: Sequence[str], since: int) -> None:
    """`since` is when the writer that started us began, for a sink whose cursor has been deleted since."""
    for feed in feeds_of(settings):
        if feed.key in keys and os.path.exists(feed.log_path):
            threading.Thread(target=attend, args=(settings, feed, since), name=feed.key).start()


def attend(settings: Settings, feed: SinkFiles, since: int) -> None:
    follower = None
    with suppress(TimeoutError):  # another shipper has this sink
        feed.begin(since)
        while True:
            with feed.watching(START_GRACE):
                # Imported only now: of the shippers that a dozen new taps start, only one gets here.
                from mcp_audit.shipper.follower import Follower

                follower = follower or Follower(settings, feed)
                seen = _until_idle(follower, feed)
            # A writer that appended just before we let go of the lock has started nobody.
            if seen is None or end_cursor(feed.log_path) == seen:
                break
    if follower and follower.wrote:
        _tell_other_sinks(settings, feed)


def _tell_other_sinks(settings: Settings, feed: SinkFiles) -> None:
    """We wrote to the log, perhaps that this sink is paused, and their shippers may be gone."""
    others = [other.listing for other in feeds_of(settings) if other.key != feed.key]
    Waker(settings._replace(sinks={"listed": others})).poke()


def _until_idle(follower: "Follower", feed: SinkFiles) -> Cursor | None:
    """Returns the end of the log as of the last look, or None if there is no point in looking again."""
    seen = None
    busy_at = well_at = time.monotonic()
    while feed.cursor() is not None:
        end = end_cursor(feed.log_path)
        if end == seen and follower.caught_up:
            if time.monotonic() - busy_at >= IDLE:
                return seen
        else:
            sink_state = follower.step()
            seen, busy_at = end, time.monotonic()
            if sink_state is None or sink_state.failures <= 1:
                well_at = busy_at
            if (sink_state and sink_state.is_stopped) or busy_at - well_at > _GIVE_UP:
                break
        time.sleep(POLL)
    return None
