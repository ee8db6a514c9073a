"""The other files of the home that quote the log, and clearing them of what is erased."""

import gzip
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, suppress
from fnmatch import fnmatch
from typing import Any

from mcp_audit import journal
from mcp_audit.approvals.local import LocalQueue
from mcp_audit.approvals.request import ApprovalRequest
from mcp_audit.erasure.pins import clear_pins
from mcp_audit.erasure.plan import Plan
from mcp_audit.erasure.scrubbing import Holds, scrubbed
from mcp_audit.flows.erasing import erase_from_stores
from mcp_audit.hooks.state import forget_calls
from mcp_audit.judge.referrals import cache_folder
from mcp_audit.log import cursors, reading, segments
from mcp_audit.log.indexfile import index_path, remove_index
from mcp_audit.pins.files import PinFiles
from mcp_audit.settings import MIB, Settings
from mcp_audit.system.files import locked, open_shared, write_atomic
from mcp_audit.text import ERASED
from mcp_audit.wire import exact

_LOCK_WAIT = 60.0
_OVERLAP = MIB // 2  # more than the longest secret, however it is encoded
# Files that are deleted if they hold a secret: caches, drafts and copies, which nothing depends on.
_DISPOSABLE = (
    "state/index/*",
    "state/hooks/*",
    "state/addons/*",
    "state/judge/*",
    "cache/*",
    "backups/*",
    "*.????????.tmp",
    "*.json.damaged-*",
)
# The members of our JSON files that hold text from servers and people, and the names that they chose.
_QUOTING = ("definition", "server_version", "other_version", "reason", "evidence", "last_error", "memory")
_NAMING = ("server", "tool", "name")


def clear_stores(plan: Plan, holds: Holds | None = None, evidence: Collection[str] = ()) -> None:
    """Raises OSError and AuditError. Each step can be run again."""
    settings = plan.settings

    def holds_text(text: str) -> bool:
        return holds is not None and holds(text.encode(errors="surrogatepass"))

    def erased(request: ApprovalRequest) -> ApprovalRequest:
        is_chosen = request.id in plan.approval_ids or request.request_event_id in plan.event_ids
        # Whoever has yet to answer must see all that is not the secret itself.
        if is_chosen and not (holds and request.status == "pending"):
            request = request._replace(description=ERASED, context=None, note=request.note and ERASED)
        names = ("client_id", "server_name", "tool_name", "description", "context", "note")
        return request._replace(**{name: scrubbed(getattr(request, name), holds) for name in names if holds})

    LocalQueue(settings, journal.record).rewrite(erased)
    erase_from_stores(settings, holds_text, plan.event_ids)
    forget_calls(settings.home, plan.event_ids)
    _forget_evidence(settings, evidence)
    with suppress(FileNotFoundError):
        shutil.rmtree(cache_folder(settings, of_sessions=True))
    if holds:
        clear_pins(settings, holds)
    clear_index(settings)


def clear_index(settings: Settings) -> None:
    with locked(index_path(settings) + ".lock", _LOCK_WAIT):
        remove_index(index_path(settings))


def _forget_evidence(settings: Settings, digests: Collection[str]) -> None:
    def has_one(data: bytes) -> bool:
        return any(digest.encode() in data for digest in digests)

    for path in list(files_in(os.path.join(settings.state_dir, "findings"))) if digests else ():
        if has_one(os.fsencode(path)):
            os.unlink(path)
        elif _file_holds(path, has_one):
            clear_file(settings, path, has_one)


def other_logs(settings: Settings) -> list[str]:
    """The logs in the home besides that of the settings, such as a tap's `--log` makes."""
    paths = (path for path in files_in(settings.home) if path.endswith(".jsonl"))
    logs = (path for path in paths if os.path.exists(segments.lock_path(path)))
    return [path for path in logs if os.path.realpath(path) != os.path.realpath(settings.log_path)]


def files_holding(settings: Settings, logs: Collection[str], holds: Holds) -> list[str]:
    """The files of the home and of the pins that hold a secret, other than these logs and their indexes."""
    known = {
        index_path(settings._replace(log_path=log)) + end for log in logs for end in ("", "-wal", "-shm")
    }
    rotated = (old for log in logs for old in segments.list_segments(log, with_spared=True))
    known |= {old.path + end for old in rotated for end in ("", ".gz")}
    folders = settings.home, PinFiles(settings.pins_path).folder, *map(cursors.cursors_dir, logs)
    paths = {settings.pins_path, *(path for folder in folders for path in files_in(folder))}
    return sorted(path for path in paths - known - set(logs) if _file_holds(path, holds))


def is_disposable(settings: Settings, path: str) -> bool:
    within = path.removeprefix(settings.home + os.sep).replace(os.sep, "/")
    return any(fnmatch(within, pattern) for pattern in _DISPOSABLE)


def clear_file(settings: Settings, path: str, holds: Holds) -> None:
    """Take a secret out of a file, if it is one that we keep. A person's own file, such as the config, is left."""
    if is_disposable(settings, path):
        with suppress(FileNotFoundError):
            os.unlink(path)
    elif lock := _lock_of(settings, path):
        with suppress(FileNotFoundError, ValueError), lock:
            with open_shared(path) as file:
                document = exact.loads(file.read())
            write_atomic(path, exact.dumps(_without_quotes(document, holds)))


def _lock_of(settings: Settings, path: str) -> AbstractContextManager[int] | None:
    """The lock that the writers of one of our JSON files hold; None for any other file."""
    folder = os.path.dirname(path)
    if path == settings.pins_path or folder == PinFiles(settings.pins_path).folder:
        lock = settings.pins_path + ".lock"
    elif folder == os.path.join(settings.state_dir, "findings"):
        lock = os.path.join(folder, "reviews.lock")
    elif folder == cursors.cursors_dir(folder.removesuffix(".sinks")) and path.endswith(".standing"):
        lock = path.removesuffix(".standing") + ".send"
    else:
        return None
    return locked(lock, _LOCK_WAIT)


def _without_quotes(value: Any, holds: Holds) -> Any:
    """Our own members are spared, since a short secret may turn up in a hash or a time by chance."""
    if isinstance(value, dict):
        return {
            key: (scrubbed if key in _QUOTING + _NAMING else _without_quotes)(one, holds)
            for key, one in value.items()
        }
    return [_without_quotes(item, holds) for item in value] if isinstance(value, list) else value


def files_in(folder: str) -> Iterator[str]:
    for parent, _, names in os.walk(folder):
        yield from filter(os.path.isfile, (os.path.join(parent, name) for name in names))


def _file_holds(path: str, holds: Holds) -> bool:
    opener = gzip.open if path.endswith(".gz") else open_shared
    with suppress(*reading.READ_ERRORS), opener(path) as file:
        before = b""
        while data := file.read(8 * MIB):
            if holds(before + data):
                return True
            before = data[-_OVERLAP:]
    return False
