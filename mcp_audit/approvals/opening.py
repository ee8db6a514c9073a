"""Choosing between this machine's queue and the team's. Only the one that is used is loaded."""

from mcp_audit.approvals.queue import Queue, Record
from mcp_audit.settings import Settings


def open_queue(settings: Settings, record: Record) -> Queue:
    """Open the configured queue. `record` is the function that writes to the log."""
    if "server" in (settings.approvals or {}):
        from mcp_audit.approvals.remote import RemoteQueue

        return RemoteQueue(settings, record)
    from mcp_audit.approvals.local import LocalQueue

    return LocalQueue(settings, record)
