"""Turning a user's file into text. Files are UTF-8, and any other is refused with its name and the fix."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, TextIO

from mcp_audit.errors import AuditError


class NotUtf8(AuditError):
    def __init__(self, path: str, data: bytes, offset: int) -> None:
        """`offset` is that of the first bad byte in `data`."""
        line = data.count(b"\n", 0, offset) + 1
        super().__init__(f"{path}:{line}: not UTF-8; save it as UTF-8")
        self.data = data


def decode_utf8(path: str, data: bytes) -> str:
    """The text of the file at `path`, without its byte order mark."""
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise NotUtf8(path, data, len(data) - len(error.object) + error.start) from None
    if "\0" in text:  # UTF-16 without a byte order mark is often valid UTF-8, but full of NULs.
        raise NotUtf8(path, data, data.index(0))
    return text


@contextmanager
def open_text(path: str) -> Iterator[TextIO]:
    """Open a file of lines that may be gzipped; `-` is standard input.

    A stray byte spoils only its own line: `line.encode(errors="surrogateescape")` gives the bytes back.
    """
    import gzip
    import zlib

    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        raw: Any = io.BufferedReader(file)
        try:
            raw = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            yield io.TextIOWrapper(raw, "utf-8-sig", "surrogateescape")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise AuditError(f"{path} is a damaged gzip file ({error}); copy it again") from None
