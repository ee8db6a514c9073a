"""Reading another program's file however it was saved, and writing it back the same way."""

import codecs
import json
import os
import stat
from collections.abc import Mapping
from typing import Any, NamedTuple

from mcp_audit.clients import jsonc, toml
from mcp_audit.clients.catalog import is_toml
from mcp_audit.errors import AuditError
from mcp_audit.settings import MIB

MAX_SIZE = 64 * MIB

# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


class SavedFile(NamedTuple):
    path: str
    content: bytes | None  # None: there is no such file yet
    text: str
    data: dict[str, Any]

    def edited(self, changes: Mapping[jsonc.Keys, Any]) -> "SavedFile":
        """This file with new values at these paths, and all else as it was. Nothing is written."""
        if not changes:
            return self
        mark, encoding, errors = _encoding(self.content or b"")
        try:
            text = (toml if is_toml(self.path) else jsonc).update(self.text, changes)
            after = parse(self.path, mark + text.encode(encoding, errors))
        except (ValueError, AuditError):
            after = None
        expected = self.data
        for keys, value in changes.items():
            expected = _with(expected, keys, value)
        if after is None or after.data != expected:
            raise AuditError(f"{self.path}: its layout cannot be edited safely; make the change by hand")
        return after


def read(path: str, missing_ok: bool = False) -> SavedFile:
    if missing_ok and not os.path.exists(path):
        return SavedFile(path, None, "", {})
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise AuditError(f"{path}: this is not a file")
        if status.st_size > MAX_SIZE:
            raise AuditError(f"{path}: at over {MAX_SIZE // MIB} MiB, this is too large for a config file")
        with open(path, "rb") as file:
            return parse(path, file.read())
    except OSError as error:
        raise AuditError(f"{path}: {error.strerror}") from None


def parse(path: str, content: bytes) -> SavedFile:
    mark, encoding, errors = _encoding(content)
    try:
        text = content[len(mark) :].decode(encoding, errors)
        data = (toml if is_toml(path) else jsonc).loads(text)
    except json.JSONDecodeError as error:
        raise AuditError(f"{path}:{error.lineno}: {error.msg} (column {error.colno})") from None
    except ValueError as error:
        raise AuditError(f"{path}: {error}") from None
    if not isinstance(data, dict):
        raise AuditError(f"{path}:1: expected an object of settings")
    return SavedFile(path, content, text, data)


def _encoding(content: bytes) -> tuple[bytes, str, str]:
    """The byte order mark, the codec, and the error handler with which any bytes come back as they were."""
    marked = (pair for pair in _MARKS if content.startswith(pair[0]))
    mark, encoding = next(marked, (b"", json.detect_encoding(content)))
    return mark, encoding, "surrogateescape" if encoding == "utf-8" else "surrogatepass"


def _with(data: Any, keys: jsonc.Keys, value: Any) -> Any:
    return {**data, keys[0]: _with(data[keys[0]], keys[1:], value)} if keys else value
