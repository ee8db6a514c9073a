"""Finding what an earlier recorder left undone. It reads the log, since the last report may be stale."""

from contextlib import suppress

from mcp_audit.errors import AuditError
from mcp_audit.log.event import decode
from mcp_audit.log.reading import Cursor, read_lines
from mcp_audit.recorder.frames import DIRECTIONS, Progress

# All the session ids of one tap are the same from this position on.
SHARED_FROM = 13


def catch_up(log_path: str, session_id: str, report: Progress | None) -> tuple[list[int], bool]:
    """The bytes of traffic per direction that the log accounts for, and whether it has our `start` line."""
    if report is None:
        return [0, 0], False
    settled, started, ours = list(report.settled), report.started, session_id[SHARED_FROM:]
    with suppress(OSError, AuditError):
        for line, _ in read_lines(log_path, Cursor(*report.cursor)):
            event = decode(line) if ours.encode() in line else None
            if event and str(event.get("session_id")).endswith(ours):
                started = started or event["kind"] == "start"
                for part in [event] if "direction" in event else event.get("missing") or ():
                    settled[DIRECTIONS.index(part["direction"])] += part.get("bytes", 0)
    return settled, started
