"""The detectors for a tool's output that no tap saw."""

from typing import Any

from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import Settings


def inspect_output(settings: Settings, event: Event, output: Any, compact: bytes) -> None:
    """Add findings and flags to the event. `compact` is the output as `exact.dumps` writes it."""
    from mcp_audit_detectors.prefilter import may_inject

    if settings.poisoning and may_inject(compact):
        from mcp_audit.detection.inspection import Inspector

        Inspector(settings, event["server_name"], Redactor(settings)).check_output(event, output, "result")
