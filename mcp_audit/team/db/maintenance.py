"""The background work of every replica: indexing, retention, and the findings that time brings."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from mcp_audit import diagnostics
from mcp_audit.index.filters import now
from mcp_audit.team.db.database import Database, first_line
from mcp_audit.team.db.indexing import catch_up
from mcp_audit.team.db.periodic_findings import find_overdue
from mcp_audit.team.db.retention import prune_some

# While no page is open, a machine's batches gather for this many seconds and are then indexed together.
_INDEX_DELAY = 10.0
_PRUNE_INTERVAL = 600.0
_WATCH_INTERVAL = 5.0


def start(database: Database, retention: float, silence: float) -> None:
    threading.Thread(target=_keep_indexing, args=[database], daemon=True).start()
    threading.Thread(target=_keep_watching, args=[database, silence], daemon=True).start()
    if retention:
        threading.Thread(target=_keep_pruning, args=[database, retention], daemon=True).start()


@contextmanager
def survived(job: str) -> Iterator[None]:
    """Wrap work that will be tried again, so that its failure stops nothing else."""
    try:
        yield
    except Exception as error:
        diagnostics.say("error", f"{job} is put off: {first_line(error)}")


def _keep_indexing(database: Database) -> None:
    while True:
        with survived("indexing"):
            catch_up(database, now() - int(_INDEX_DELAY * 1e6), patience=math.inf)
        time.sleep(2)


def _keep_watching(database: Database, silence: float) -> None:
    while True:
        with survived("looking for silent machines"):
            find_overdue(database, silence)
        time.sleep(min(max(silence / 10, 0.5), _WATCH_INTERVAL) if silence else _WATCH_INTERVAL)


def _keep_pruning(database: Database, retention: float) -> None:
    while True:
        pruned = 0
        with survived("retention"):
            while count := prune_some(database, now() - int(retention * 1e6)):
                pruned += count
                time.sleep(0.05)  # let ingest write between slices
        if pruned:
            diagnostics.say("info", f"retention deleted {pruned:,} events")
        time.sleep(min(max(retention / 10, 1), _PRUNE_INTERVAL))
