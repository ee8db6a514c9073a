"""Comparing one connection's listings with the pins on disk. Disk errors never reach the caller."""

import contextlib
import time

from mcp_audit import diagnostics
from mcp_audit.pins.files import DamagedPins, Index, PinFiles
from mcp_audit.pins.pin import MAX_PINS, Change, ListingPage, ServerPins
from mcp_audit.units import format_time

LOCK_WAIT = 1.0
_LAST_LOCK_WAIT = 3.0
# Some clients open a session and list tools for every call. An unchanged page is saved only this often, to update
# `last_seen`.
_REFRESH = 60.0
_saved_at: dict[tuple[str, ...], float] = {}  # by the file, the server, and a page's kind and first name


class PinWatch:
    def __init__(self, path: str, server: str) -> None:
        self._files = PinFiles(path)
        self._server = server
        self._unsaved: ServerPins | None = None
        self._warned: set[str] = set()

    def index(self) -> Index:
        """The pin index. It is not cached here, because an HTTP tap has a watch for each of hundreds of sessions."""
        try:
            return self._files.index()
        except (DamagedPins, OSError):
            return {}

    def observe(self, page: ListingPage) -> list[Change]:
        now = format_time(time.time_ns())
        state, is_sound = self._load()
        before = _gist(state)
        changes = state.observe(page, now)
        if state.room_for(page.kind) <= 0:
            self._warn(f'server "{self._server}" has reached the limit of its pins; no {page.kind} is added')

        page_key = (self._files.path, self._server, page.kind, next(iter(page.versions), ""))
        is_due = time.monotonic() >= _saved_at.get(page_key, -_REFRESH) + _REFRESH
        if is_sound and not is_due and self._unsaved is None and _gist(state) == before:
            return changes
        try:
            # Wait for the lock only if the last write worked, so that repeated failures do not delay recording.
            with self._files.editing(self._server, 0 if self._unsaved else LOCK_WAIT) as saved:
                saved.merge(self._unsaved or ServerPins())
                saved_changes = saved.observe(page, now)
        except OSError as error:
            cause = error.strerror or "another process keeps it locked"
            self._warn(f"cannot save pins in {self._files.path} ({cause}); checking goes on from memory")
            self._unsaved = state
            return changes
        self._unsaved = None
        if len(_saved_at) < MAX_PINS:
            _saved_at[page_key] = time.monotonic()
        return saved_changes

    def close(self) -> None:
        if self._unsaved:
            with contextlib.suppress(OSError), self._files.editing(self._server, _LAST_LOCK_WAIT) as saved:
                saved.merge(self._unsaved)
            self._unsaved = None

    def _load(self) -> tuple[ServerPins, bool]:
        try:
            state, is_sound = self._files.read(self._server), True
        except (DamagedPins, OSError):
            state, is_sound = ServerPins(), False
        state.merge(self._unsaved or ServerPins())
        return state, is_sound

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            diagnostics.say("warning", message)


def _gist(state: ServerPins) -> object:
    """All that is worth saving at once if it changes. `last_seen` is not."""
    pins = {
        key: (
            pin.status,
            pin.trusted.fingerprint,
            pin.latest.fingerprint,
            pin.version_now,
            pin.latest.is_poisoned,
        )
        for key, pin in state.pins.items()
    }
    return pins, set(state.listed)
