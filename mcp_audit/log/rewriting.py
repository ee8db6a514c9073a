"""Replacing one file of a log while others append to it, rotate it and read it.

The new file is written beside the old one and renamed over it, so a crash or a full disk leaves one or the other,
whole. Writers open the log anew for each batch, under its lock; so we take that lock only at the end, to copy what
they have added meanwhile.
"""

import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from gzip import GzipFile
from typing import BinaryIO

from mcp_audit.errors import AuditError
from mcp_audit.log import reading, seekable, segments, tail
from mcp_audit.log.indexfile import index_path, remove_index
from mcp_audit.settings import Settings
from mcp_audit.system.files import locked, open_private

# Takes a run of whole lines and its offset, and returns what is to stand in its place.
Edit = Callable[[bytes, int], bytes]

_LOCK_WAIT = 600.0


@contextmanager
def exclusively(log_path: str, timeout: float = _LOCK_WAIT) -> Iterator[None]:
    """Be the only process that rewrites this log. What a killed one, or a killed compression, left is removed."""
    with locked(log_path + ".erase.lock", timeout):
        with locked(segments.compression_lock_path(log_path), _LOCK_WAIT):
            leftovers = [_draft_path(log_path)]
            for old in segments.list_segments(log_path, with_spared=True):
                leftovers.append(old.path + ".tmp")
                if os.path.exists(old.path):
                    leftovers.append(old.path + ".gz")
            for path in leftovers:
                with suppress(FileNotFoundError):
                    os.unlink(path)
        yield


def rewrite(settings: Settings, number: int, name: str, edit: Edit) -> None:
    """Rewrite the file that `reading.numbered_files` gave this number, and whose cursors have this `segment`.

    Call it within `exclusively`. A file that has been pruned since is passed over. Raises OSError.
    """
    log_path = settings.log_path
    with locked(segments.compression_lock_path(log_path), _LOCK_WAIT):
        files = reading.numbered_files(log_path, number, with_spared=True)
        # A writer takes back a line that it could not finish, so only what is there between two writes is certain.
        with locked(segments.lock_path(log_path), _LOCK_WAIT):
            found_number, found = next(files, (None, None))
            if not found or found_number != number:
                return
            status = os.fstat(found.file.fileno())
        if found.start.segment != name:
            raise AuditError(f"{found.path} was replaced meanwhile; try again")
        index, is_current = index_path(settings), found.path == log_path
        try:
            with open(open_private(_draft_path(log_path), os.O_WRONLY | os.O_TRUNC), "wb") as draft:
                _write_edited(found, status.st_size if is_current else sys.maxsize, edit, draft)
                with locked(index + ".lock", _LOCK_WAIT), locked(segments.lock_path(log_path), _LOCK_WAIT):
                    if is_current:
                        _copy_rest(found.file.fileno(), status.st_size, draft)
                    # Windows cannot replace a file that is open.
                    draft.close()
                    files.close()
                    if target := _path_now(log_path, number, status):
                        remove_index(index)
                        os.chmod(_draft_path(log_path), status.st_mode & 0o777)
                        os.replace(_draft_path(log_path), target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(_draft_path(log_path))


def replace_spared(log_path: str, lines: Iterable[bytes]) -> None:
    """Make these the spared lines. They may be read from the old ones. Call it within `exclusively`."""
    spared = segments.segment(log_path, segments.SPARED)
    with open(open_private(spared.path + ".tmp", os.O_WRONLY | os.O_TRUNC), "wb") as draft:
        draft.writelines(line + b"\n" for line in lines)
        _sync(draft)
    if os.path.getsize(spared.path + ".tmp"):
        os.replace(spared.path + ".tmp", spared.path)
    else:
        segments.remove(spared)


def _write_edited(found: reading.LogFile, end: int, edit: Edit, draft: BinaryIO) -> None:
    offset, pending, is_packed = 0, bytearray(), isinstance(found.file, GzipFile)
    for block in reading.blocks_of(found.path, found.file):
        if offset >= end:
            break
        pending += edit(block[: end - offset], offset)
        offset += len(block)
        whole = len(pending) - len(pending) % seekable.PIECE
        _write(draft, pending[:whole], is_packed)
        del pending[:whole]
    _write(draft, pending, is_packed)
    _sync(draft)


def _copy_rest(fd: int, offset: int, draft: BinaryIO) -> None:
    while data := tail.read_at(fd, offset, seekable.PIECE):
        offset += draft.write(data)
    _sync(draft)


def _write(draft: BinaryIO, data: bytearray, is_packed: bool) -> None:
    if is_packed:
        seekable.compress(io.BytesIO(data), draft)
    else:
        draft.write(data)


def _sync(draft: BinaryIO) -> None:
    draft.flush()
    os.fsync(draft.fileno())


def _path_now(log_path: str, number: int, status: os.stat_result) -> str | None:
    """Where the file is, now that it may have been rotated; None if it was pruned."""
    rotated = segments.segment(log_path, number).path
    for path in log_path, rotated, rotated + ".gz":
        with suppress(FileNotFoundError):
            if os.path.samestat(os.stat(path), status):
                return _followed(path)
    return None


def _draft_path(log_path: str) -> str:
    return _followed(log_path) + ".draft"


def _followed(path: str) -> str:
    """Replacing a symbolic link would leave the old file as it was."""
    return os.path.realpath(path) if os.path.islink(path) else path
