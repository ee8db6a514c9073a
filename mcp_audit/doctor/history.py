"""Pointing to the agents' transcripts, until they have been imported once."""

import os
from collections.abc import Iterator

from mcp_audit.doctor import Check
from mcp_audit.imports.ledger import ledger_path
from mcp_audit.imports.transcripts.catalog import kept_files
from mcp_audit.settings import Settings
from mcp_audit.text import count_of

_COMMAND = "mcp-audit import history"


def history_checks(settings: Settings) -> Iterator[Check]:
    if os.path.exists(ledger_path(settings.log_path)):
        return
    if files := sum(1 for _ in kept_files()):
        yield Check(
            "history", "note", f"your agents keep {count_of(files, 'file')} of earlier work", _COMMAND
        )
    elif not os.path.exists(settings.log_path):
        yield Check("history", "note", "no agent's transcripts are in the usual places", f"{_COMMAND} FOLDER")
