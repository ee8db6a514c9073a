"""The findings that nobody has closed."""

import os
import re
from collections.abc import Iterator
from contextlib import closing

from mcp_audit.detection.silences import silence_check
from mcp_audit.doctor import Check
from mcp_audit.index import tables
from mcp_audit.index.envelope import read_envelope
from mcp_audit.index.findings import count_open
from mcp_audit.index.folding import note_findings
from mcp_audit.index.loglines import LogLines
from mcp_audit.index.sqlite import SqliteStore
from mcp_audit.index.view import View
from mcp_audit.log.reading import read_blocks
from mcp_audit.settings import Settings
from mcp_audit.text import count_of

_SERIOUS = ("critical", "high", "medium")
_MAY_MATTER = re.compile(rb'"(?:findings|policy_flags|review|accept)"')


def finding_checks(settings: Settings) -> Iterator[Check]:
    counts = {} if os.path.isdir(settings.log_path) else _open_by_severity(settings)
    if not (total := sum(counts.values())):
        yield Check("findings", "ok", "none is open")
        return
    graded = ", ".join(f"{number:,} {severity}" for severity, number in reversed(counts.items()) if number)
    status = "problem" if any(counts[severity] for severity in _SERIOUS) else "note"
    fix = "mcp-audit findings, then mcp-audit findings show ID"
    yield Check("findings", status, f"{count_of(total, 'open finding')} ({graded})", fix)


def _open_by_severity(settings: Settings) -> dict[str, int]:
    """`doctor` writes nothing, so it folds the few lines that matter into an index in memory."""
    with closing(SqliteStore(":memory:")) as store:
        store.create(tables.findings, tables.sightings)
        for block, _ in read_blocks(settings.log_path):
            if _MAY_MATTER.search(block):
                lines = filter(_MAY_MATTER.search, block.split(b"\n"))
                note_findings(store, "", [(1, len(line), read_envelope(line)) for line in lines])
        return count_open(View(store, LogLines(settings.log_path, {}, {}), silence_check(settings)))
