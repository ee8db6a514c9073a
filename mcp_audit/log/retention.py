"""Pruning, which must leave a record of what went; and seeing to it that expiry runs when it is due."""

import os
import threading
import time
from contextlib import suppress

from mcp_audit.log import chain, cursors, reading, segments
from mcp_audit.log.event import Event, new_event
from mcp_audit.settings import Settings
from mcp_audit.system.files import open_private

_DAY = 86400.0
_LONGEST_SLEEP = 600.0  # a laptop's sleep may not count towards a longer one


def plan(log_path: str, keep: int) -> tuple[list[segments.Segment], Event] | None:
    """The segments past the retention count, and the `prune` line to write before they go."""
    found = segments.list_segments(log_path)
    if not keep or len(found) <= keep:
        return None
    doomed = segments.list_segments(log_path, with_spared=True)[:-keep]
    event = prune_event(doomed, link_before(log_path, found[-keep].number))
    if unshipped := _sinks_behind(log_path, doomed):
        event["unshipped"] = unshipped
    return doomed, event


def prune_event(doomed: list[segments.Segment], last: chain.ChainLink | None, spared: str = "") -> Event:
    """`last` is of the last line that goes, and `spared` is the `SparedDigest` of those before it that stay."""
    through = {"log_id": last.log_id, "n": last.n, "hash": last.hash} if last else {}
    through |= {"spared": spared} if spared else {}
    return new_event(
        "prune", segments=[os.path.basename(old.path) for old in doomed], through=through or None
    )


def report_path(log_path: str) -> str:
    """Where the result of the latest expiry is kept."""
    return log_path + ".retention.json"


def claim_expiry(settings: Settings) -> bool:
    """Whether expiry is due. If so, it is the caller's to run, and is not due again for a while."""
    if not (interval := _interval(settings)):
        return False
    stamp = settings.log_path + ".retention.due"
    try:
        with suppress(FileNotFoundError):
            # A stamp that lies in the future was made before the clock was set back.
            if 0 <= time.time() - os.stat(stamp).st_mtime < interval:
                return False
        if not os.path.exists(settings.log_path):
            return False
        os.close(open_private(stamp, os.O_WRONLY))
        os.utime(stamp)
    except OSError:
        return False
    return True


def start_expiry_if_due(settings: Settings) -> None:
    """Never raises and never waits. The process reads the config for itself, since ours may be out of date."""
    if claim_expiry(settings):
        from mcp_audit import background

        with suppress(OSError):
            background.start("mcp_audit.erasure", settings._replace(detectors=None))


def keep_expiring(settings: Settings) -> None:
    """For a process that stays, so that expiry does not depend on traffic."""

    def watch() -> None:
        while True:
            start_expiry_if_due(settings)
            time.sleep(min(_interval(settings), _LONGEST_SLEEP))

    if _interval(settings):
        threading.Thread(target=watch, name="retention", daemon=True).start()


def _interval(settings: Settings) -> float:
    """A tenth of the shorter period, between a second and a day; 0 if everything is kept."""
    periods = [period for period in (settings.retain_content, settings.retain_events) if period]
    return min(max(min(periods) / 10, 1.0), _DAY) if periods else 0.0


def link_before(log_path: str, number: int) -> chain.ChainLink | None:
    """Of the line that comes before the first chained line of the files from this number on."""
    with suppress(reading.DamagedSegment):
        for _, found in reading.numbered_files(log_path, number):
            for block in reading.blocks_of(found.path, found.file):
                if first := next(filter(None, map(chain.link_of, block.split(b"\n"))), None):
                    return first._replace(n=first.n - 1, hash=first.prev)
    return None


def _sinks_behind(log_path: str, doomed: list[segments.Segment]) -> list[str]:
    going = {start.segment for old in doomed if (start := reading.start_of(old.path))}
    behind = []
    for name, cursor in cursors.list_cursors(log_path).items():
        try:
            unread = next(reading.read_blocks(log_path, cursor), None)
        except reading.DamagedSegment:
            behind.append(name)
        else:
            if unread and unread[1].segment in going:
                behind.append(name)
    return behind
