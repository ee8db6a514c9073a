"""Pruning old segments, which must leave a record of what went."""

import os

from mcp_audit.log import chain, cursors, reading, segments
from mcp_audit.log.event import Event, new_event


def plan(log_path: str, keep: int) -> tuple[list[segments.Segment], Event] | None:
    """The segments past the retention count, and the `prune` line to write before they go."""
    found = segments.list_segments(log_path)
    if not keep or len(found) <= keep:
        return None
    doomed, oldest_kept = found[:-keep], found[-keep]
    first = _first_link(oldest_kept)
    return doomed, new_event(
        "prune",
        segments=[os.path.basename(old.path) for old in doomed],
        through={"log_id": first.log_id, "n": first.n - 1, "hash": first.prev} if first else None,
        unshipped=_sinks_behind(log_path, doomed) or None,
    )


def _first_link(old: segments.Segment) -> chain.ChainLink | None:
    try:
        return next(filter(None, (chain.link_of(line) for line, _ in reading.read_lines(old.path))), None)
    except reading.DamagedSegment:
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
