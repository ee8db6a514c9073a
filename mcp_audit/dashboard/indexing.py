"""Keeping the index up to date in the background, so that the page can show how far a long run has come."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypedDict, TypeVar

from mcp_audit.errors import AuditError
from mcp_audit.index.local import LocalIndex
from mcp_audit.index.view import View

T = TypeVar("T")

# A run is waited for, unless it takes this long or has this much to read.
_FIRST_RUN_SECONDS = 2.0
_LATER_RUN_SECONDS = 15.0  # by then the progress would replace a page that someone is using
_LONG_RUN_BYTES = 32 << 20


class IndexProgress(TypedDict):
    done: int  # bytes
    total: int  # 0 while it is not known, as when another program is doing the indexing


class Indexing:
    def __init__(self, index: LocalIndex) -> None:
        self._index = index
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._progress = IndexProgress(done=0, total=0)
        self._is_long = False
        self._patience = _FIRST_RUN_SECONDS

    def ask(self, query: Callable[[View], T]) -> T:
        return self._index.ask(query, self._note)

    def start(self) -> threading.Thread:
        with self._lock:
            if not (self._thread and self._thread.is_alive()):
                self._progress, self._is_long = IndexProgress(done=0, total=0), False
                self._thread = threading.Thread(target=self._catch_up, daemon=True)
                self._thread.start()
            return self._thread

    def progress(self) -> IndexProgress | None:
        """Catch up with the log. Returns None once that is done, and the progress if it takes long."""
        thread = self.start()
        thread.join(0 if self._is_long else self._patience)
        if not thread.is_alive():
            self._patience = _LATER_RUN_SECONDS
            return None
        self._is_long = True
        return self._progress

    def _catch_up(self) -> None:
        with suppress(AuditError, OSError):  # the next query meets the same error, and the page shows it
            self.ask(lambda view: None)

    def _note(self, done: int, total: int) -> None:
        self._progress = IndexProgress(done=done, total=total)
        self._is_long = self._is_long or total > _LONG_RUN_BYTES
