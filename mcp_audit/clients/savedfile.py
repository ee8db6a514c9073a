"""Reading another program's config file, and editing it without changing its layout."""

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
from mcp_audit.textfile import decode_utf8

MAX_SIZE = 64 * MIB


class SavedFile(NamedTuple):
    path: str
    content: bytes | None  # None: there is no such file yet
    text: str
    data: dict[str, Any]

    def edited(self, changes: Mapping[jsonc.Keys, Any]) -> "SavedFile":
        """A copy of this file with new values at these paths and no other change. Nothing is written."""
        if not changes:
            return self
        mark = codecs.BOM_UTF8 if (self.content or b"").startswith(codecs.BOM_UTF8) else b""
        try:
            text = (toml if is_toml(self.path) else jsonc).update(self.text, changes)
            after = parse(self.path, mark + text.encode())
        except (ValueError, AuditError):
            after = None
        expected = self.data
        for keys, value in changes.items():
            expected = _with(expected, keys, value)
        if after is None or after.data != expected:
            raise AuditError(f"{self.path}: its layout cannot be edited safely; make the change by hand")
        return after


def read(path: str, missing_ok: bool = False) -> SavedFile:
    content = content_of(path, missing_ok)
    return SavedFile(path, None, "", {}) if content is None else parse(path, content)


def content_of(path: str, missing_ok: bool = False) -> bytes | None:
    if missing_ok and not os.path.exists(path):
        return None
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise AuditError(f"{path}: this is not a file")
        if status.st_size > MAX_SIZE:
            raise AuditError(f"{path}: at over {MAX_SIZE // MIB} MiB, this is too large for a config file")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise AuditError(f"{path}: {error.strerror}") from None


def parse(path: str, content: bytes) -> SavedFile:
    text = decode_utf8(path, content)
    try:
        data = (toml if is_toml(path) else jsonc).loads(text)
    except json.JSONDecodeError as error:
        raise AuditError(f"{path}:{error.lineno}: {error.msg} (column {error.colno})") from None
    except ValueError as error:
        raise AuditError(f"{path}: {error}") from None
    if not isinstance(data, dict):
        raise AuditError(f"{path}:1: expected an object of settings")
    return SavedFile(path, content, text, data)


def _with(data: Any, keys: jsonc.Keys, value: Any) -> Any:
    return {**data, keys[0]: _with(data[keys[0]], keys[1:], value)} if keys else value
