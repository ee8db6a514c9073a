"""The files of one log: `events.jsonl`, and before it `events.000001.jsonl.gz` and so on.

Before those may come `events.000000.jsonl`, with the lines that pruning spared for an open finding. They are copies
of lines from anywhere in the pruned part of the chain. They are read like any others, but no sink gets them again.
"""

import os
import re
from contextlib import suppress
from typing import BinaryIO, NamedTuple, cast

from mcp_audit.errors import AuditError
from mcp_audit.system.files import locked, open_private, open_shared

SPARED = 0  # the number of the file of spared lines


class Segment(NamedTuple):
    number: int
    path: str  # before compression, which adds `.gz`


def lock_path(log_path: str) -> str:
    return log_path + ".lock"


def compression_lock_path(log_path: str) -> str:
    return log_path + ".gzip.lock"


def segment(log_path: str, number: int) -> Segment:
    stem, ending = os.path.splitext(log_path)
    return Segment(number, f"{stem}.{number:06d}{ending}")


def number_of(log_path: str, name: str) -> int | None:
    """The number in the name of one of the log's rotated files; None for any other name."""
    match = _name_pattern(log_path).fullmatch(name)
    return int(match[1]) if match else None


def is_spared(path: str) -> bool:
    return re.search(r"\.000000(?:\.[^./\\]*)?$", path) is not None


def list_segments(log_path: str, with_spared: bool = False) -> list[Segment]:
    """The rotated files, oldest first."""
    try:
        names = os.listdir(os.path.dirname(log_path) or ".")
    except (FileNotFoundError, NotADirectoryError):
        return []
    numbers = {int(match[1]) for match in map(_name_pattern(log_path).fullmatch, names) if match}
    return [segment(log_path, number) for number in sorted(numbers) if with_spared or number != SPARED]


def _name_pattern(log_path: str) -> re.Pattern[str]:
    stem, ending = os.path.splitext(os.path.basename(log_path))
    return re.compile(rf"{re.escape(stem)}\.([0-9]{{6}}){re.escape(ending)}(?:\.gz)?")


def open_file(path: str) -> BinaryIO | None:
    """Open one file of the log, compressed by now or not; None if it is gone."""
    for name in (path, path + ".gz"):
        if os.path.exists(name) and not os.path.isfile(name):
            raise AuditError(f"{name} is not a regular file; name the log itself, such as logs/events.jsonl")
        try:
            file = open_shared(name)
        except (FileNotFoundError, NotADirectoryError):
            continue
        if not name.endswith(".gz"):
            return file
        import gzip

        unpacked = gzip.GzipFile(name, "rb", fileobj=file)
        unpacked.myfileobj = file  # type: ignore[assignment]  # so that closing one closes both
        return cast(BinaryIO, unpacked)
    return None


def remove(old: Segment) -> None:
    for name in (old.path, old.path + ".gz", old.path + ".tmp"):
        with suppress(FileNotFoundError):
            os.unlink(name)


def compress_all(log_path: str, lock_timeout: float) -> None:
    """Compress what rotation has left. After any failure the plain file stays, for the next rotation."""
    with suppress(OSError), locked(compression_lock_path(log_path), 0):
        while plain := [old for old in list_segments(log_path) if os.path.exists(old.path)]:
            _compress(log_path, plain[0].path, lock_timeout)


def _compress(log_path: str, path: str, lock_timeout: float) -> None:
    from mcp_audit.log import seekable

    draft = path + ".tmp"
    try:
        with open_shared(path) as source, open(open_private(draft, os.O_WRONLY | os.O_TRUNC), "wb") as target:
            seekable.compress(source, target)
            target.flush()
            os.fsync(target.fileno())
        with locked(lock_path(log_path), lock_timeout):
            if os.path.exists(path):  # else it was pruned meanwhile
                os.replace(draft, path + ".gz")
                os.unlink(path)
    except FileNotFoundError:
        pass
    finally:
        with suppress(OSError):
            os.unlink(draft)
