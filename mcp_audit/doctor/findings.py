"""The findings that nobody has closed, and whether a new one would be seen."""

import os
from collections.abc import Iterator

from mcp_audit.doctor.check import Check, count
from mcp_audit.index.findings import count_open
from mcp_audit.index.local import LocalIndex
from mcp_audit.log.segments import list_segments
from mcp_audit.settings import Settings

_SERIOUS = ("critical", "high", "medium")


def finding_checks(settings: Settings) -> Iterator[Check]:
    has_log = os.path.isfile(settings.log_path) or list_segments(settings.log_path)
    counts = LocalIndex(settings).ask(count_open) if has_log else {}
    total = sum(counts.values())
    graded = ", ".join(f"{number:,} {severity}" for severity, number in reversed(counts.items()) if number)
    if not total:
        yield Check("findings", "ok", "none is open")
    else:
        status = "problem" if any(counts[severity] for severity in _SERIOUS) else "note"
        fix = "mcp-audit findings, then mcp-audit findings show ID"
        yield Check("findings", status, f"{count(total, 'open finding')} ({graded})", fix)
