"""What a process leaves behind when it cannot record, for the next writer of the log to append.

Lines go into a file, if there is room for one. A `Shortfall` needs no room: it is all in the name of an empty file,
which a full disk and a file-size limit still allow, and it is kept up to date by renaming. Its owner holds a lock
on it, so it is taken up only when the owner has ended or been killed.

A tap imports this module when its recorder fails, so it needs nothing beyond the standard library.
"""

import json
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple, TypedDict

from mcp_audit.log.ids import new_id
from mcp_audit.settings import Settings
from mcp_audit.system.files import HeldFile, private_dir, write_atomic
from mcp_audit.system.folders import spare_dir

HOOK_FAILED = "hook_failed"
LINES = ".jsonl"
SHORTFALL = ".gap"
_LONGEST_NAME = 48  # bytes of a server's name; a file's whole name may have 255


class Shortfall(NamedTuple):
    """Traffic of one connection, or one run of a hook, that is not in the log."""

    reason: str
    source: str
    session_id: str
    server_name: str
    since: int  # in ns
    logged: Sequence[int] = (0, 0)  # bytes per direction that the log accounts for
    forwarded: Sequence[int] = (0, 0)
    is_final: bool = False  # if not, its owner may have forwarded more

    def file_name(self) -> str:
        server = self.server_name.encode(errors="replace")[:_LONGEST_NAME].hex()
        numbers = self.since, *self.logged, *self.forwarded, int(self.is_final)
        return ",".join([self.session_id, self.reason, self.source, server, *map(str, numbers)]) + SHORTFALL


class Details(TypedDict, total=False):
    """The content of a shortfall's file, which is empty if there was no room."""

    cause: str
    cursor: list[Any]  # the place in the log up to which `logged` was counted, if more may have followed


class ShortfallFile:
    """A shortfall of this process's own."""

    def __init__(self, settings: Settings, details: Details) -> None:
        self._settings = settings
        self._content = json.dumps(details).encode()
        self._file: HeldFile | None = None
        self._is_removed = False
        self._changing = threading.Lock()

    def update(self, shortfall: Shortfall) -> bool:
        """Returns False if it could be kept nowhere."""
        with self._changing:
            return self._is_removed or self._keep(shortfall.file_name())

    def remove(self) -> None:
        """Remove it for good; a later `update` does nothing."""
        with self._changing:
            self._is_removed = True
            if self._file:
                self._file.remove()

    def descriptors_to_share(self) -> tuple[int, ...]:
        return self._file.descriptors_to_share() if self._file else ()

    def _keep(self, name: str) -> bool:
        if self._file:
            with suppress(OSError):
                self._file.rename(name)
                return True
        for folder in _folders(self._settings, create_spare=True):
            with suppress(OSError):
                file = HeldFile.create(folder, name, self._content)
                if self._file:
                    self._file.remove()
                self._file = file
                return True
        return False


def leave_lines(settings: Settings, lines: Sequence[bytes]) -> str:
    """Returns the path of their file. Raises OSError."""
    path = os.path.join(_home_folder(settings), f"{time.time_ns()}-{new_id()}{LINES}")
    write_atomic(path, b"".join(line + b"\n" for line in lines))
    return path


def leave_hook_run(settings: Settings, cause: str) -> None:
    shortfall = Shortfall(HOOK_FAILED, "hook", new_id(), "", time.time_ns(), is_final=True)
    ShortfallFile(settings, {"cause": cause}).update(shortfall)


def prepare(settings: Settings) -> None:
    """Make the folder while there is room for it, since a folder takes space and an empty file does not."""
    with suppress(OSError):
        private_dir(_home_folder(settings))


def waiting(settings: Settings, ending: str | tuple[str, ...] = (LINES, SHORTFALL)) -> list[str]:
    """The paths of what is owed to the log."""
    paths = []
    for folder in _folders(settings):
        with suppress(OSError):
            paths += [os.path.join(folder, name) for name in sorted(os.listdir(folder))]
    return [path for path in paths if path.endswith(ending)]


def read_shortfall(path: str) -> tuple[Shortfall, Details] | None:
    """None if the file is not one of ours."""
    try:
        session_id, reason, source, server, *rest = os.path.basename(path).removesuffix(SHORTFALL).split(",")
        since, logged_in, logged_out, forwarded_in, forwarded_out, is_final = map(int, rest)
        server_name = bytes.fromhex(server).decode(errors="ignore")
    except ValueError:
        return None
    details: Details = {}
    with suppress(OSError, ValueError, TypeError), open(path, "rb") as file:
        details.update(json.load(file))
    totals = (logged_in, logged_out), (forwarded_in, forwarded_out)
    return Shortfall(reason, source, session_id, server_name, since, *totals, bool(is_final)), details


def remove_superseded(settings: Settings, session_id: str, reason_prefix: str) -> None:
    """Remove shortfalls of a connection, for a caller that now answers for that traffic.

    Their locks are not waited for: writers take them again and again while the disk is full.
    """
    for path in waiting(settings, SHORTFALL):
        if os.path.basename(path).startswith(f"{session_id},{reason_prefix}"):
            with suppress(OSError):
                os.unlink(path)


def _home_folder(settings: Settings) -> str:
    return os.path.join(settings.state_dir, "owed", _key(settings))


def _folders(settings: Settings, create_spare: bool = False) -> Iterator[str]:
    """The second is for when the home takes not even an empty file: it is read-only, or out of inodes."""
    yield _home_folder(settings)
    if spare := spare_dir(f"mcp-audit-owed-{_key(settings)}", create_spare):
        yield spare


def _key(settings: Settings) -> str:
    return sha256(os.fsencode(settings.log_path)).hexdigest()[:16]
