"""Keeping up with the team's policy while calls flow. Nothing here touches the network or raises."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from mcp_audit import diagnostics
from mcp_audit.errors import AuditError
from mcp_audit.settings import Settings

REFRESH_INTERVAL = 60.0
_POLL = 1.0


def stamp_path(policy_path: str) -> str:
    """An empty file whose time says when a process last set out to fetch the policy."""
    return policy_path + ".checked"


def refresh_if_due(settings: Settings) -> None:
    """Start a fetch in the background, unless some process on this machine has done so lately."""
    if not settings.team_policy_path:
        return
    stamp = stamp_path(settings.team_policy_path)
    with suppress(OSError):
        if abs(time.time() - os.stat(stamp).st_mtime) < REFRESH_INTERVAL:
            return
    from mcp_audit import background
    from mcp_audit.system.files import write_atomic

    with suppress(OSError):
        write_atomic(stamp, b"")
        background.start("mcp_audit.join", settings._replace(detectors=None))


def follow(settings: Settings, load: Callable[[], Settings], apply: Callable[[Settings], None]) -> None:
    """For a tap: whenever the copy of the policy changes, call `apply` with what `load` gives, on another thread."""
    path = settings.team_policy_path
    assert path

    def watch(settings: Settings) -> None:
        # The copy may have changed since the tap read it, in which case the first look loads it again.
        seen = None if _changed_lately(path) else _identity(path)
        while settings.team_policy_path:
            refresh_if_due(settings)
            time.sleep(_POLL)
            if (current := _identity(path)) != seen:
                seen = current
                try:
                    apply(settings := load())
                except (AuditError, OSError) as error:
                    diagnostics.say(
                        "alert", f"the team's policy has changed, but the old rules stay on: {error}"
                    )

    threading.Thread(target=watch, args=(settings,), name="team policy", daemon=True).start()


def _identity(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_ino, status.st_mtime_ns, status.st_size


def _changed_lately(path: str) -> bool:
    with suppress(OSError):
        return time.time() - os.stat(path).st_mtime < 10
    return True
