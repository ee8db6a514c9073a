"""The way into the log for whatever is not a tap: hooks, the SDK, approvals, accepted pins."""

from collections.abc import Iterable

from mcp_audit.log.append import LogWriter
from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import Settings
from mcp_audit.wire import exact


def record(settings: Settings, events: Iterable[Event]) -> None:
    """Redact events in place, append and sign them, and wake the shipper.

    Raises OSError if the log cannot be written, and AuditError if the signing key does not load.
    """
    redactor = Redactor(settings)
    lines = []
    for event in events:
        line = exact.dumps(event)
        if redactor.may_hold_secret(line):
            redactor.event(event)
            line = exact.dumps(event)
        lines.append(line)
    writer = LogWriter(settings)
    waker = None
    if settings.sinks is not None:
        from mcp_audit.shipper.wake import Waker

        waker = Waker(settings)
        waker.prepare()
    try:
        writer.append(lines)
        writer.close()
    finally:
        if waker:
            waker.close()
