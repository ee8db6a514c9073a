"""Changing another program's file in a way that can be undone.

Each file has a folder under `backups/` in our home, where a copy cannot be committed or synced along with the
secrets in it. The folder holds the file as it was before each of our last writes, and `undo.json`: the
file without our entries, and the hash of what we wrote.
"""

import base64
import difflib
import glob
import hashlib
import json
import os
import stat
from datetime import UTC, datetime
from typing import NamedTuple

from mcp_audit.clients import savedfile
from mcp_audit.clients.savedfile import SavedFile
from mcp_audit.errors import AuditError
from mcp_audit.system.files import private_dir, write_atomic
from mcp_audit.textfile import NotUtf8

KEPT_COPIES = 10
_VERSION = 1


class Undo(NamedTuple):
    path: str
    purpose: str  # "wrap" or "hook"
    original: bytes | None  # None if we created the file
    written_sha256: str

    def fits(self, file: SavedFile) -> bool:
        """Whether nobody has changed the file since we wrote it."""
        return _sha256(file.content or b"") == self.written_sha256

    def original_file(self) -> SavedFile:
        if self.original is None:
            return SavedFile(self.path, None, "", {})
        try:
            return savedfile.parse(self.path, self.original)
        except NotUtf8:
            return _unparsed(self.path, self.original)


class FileChange(NamedTuple):
    before: SavedFile
    after: SavedFile
    purpose: str  # "wrap" or "hook"
    original: SavedFile | None = None  # the file without our entries; None when the change removes them

    @property
    def is_needed(self) -> bool:
        return self.before.content != self.after.content

    def diff(self) -> list[str]:
        path = self.before.path
        old, new = self.before.text.splitlines(), self.after.text.splitlines()
        return list(difflib.unified_diff(old, new, path, path, n=2, lineterm=""))


def apply(change: FileChange, home: str) -> str | None:
    """Write the change, through any symlink and with the file's mode. Returns the backup's path."""
    path, content = change.before.path, change.after.content
    if savedfile.content_of(path, missing_ok=True) != change.before.content:
        raise AuditError(f"{path}: another program changed it just now, so it is left alone; try again")
    folder, target = _folder(home, path, change.purpose), os.path.realpath(path)
    private_dir(folder)
    backup, mode = None, 0o600
    if change.before.content is not None:
        mode = stat.S_IMODE(os.stat(target).st_mode)
        backup = os.path.join(folder, datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ.bak"))
        write_atomic(backup, change.before.content)
    try:
        if content is None:
            os.remove(target)
        else:
            os.makedirs(os.path.dirname(target), mode=0o700, exist_ok=True)
            write_atomic(target, content, mode)
    except OSError as error:
        raise AuditError(f"{path}: cannot write it: {error.strerror}") from None
    _save_undo(change, os.path.join(folder, "undo.json"))
    for old in sorted(glob.glob("*.bak", root_dir=folder))[:-KEPT_COPIES]:
        os.remove(os.path.join(folder, old))
    return backup


def undo_for(home: str, path: str, purpose: str = "wrap") -> Undo | None:
    undo = _load_undo(os.path.join(_folder(home, path, purpose), "undo.json"))
    return undo._replace(path=path) if undo else None


def read_for_undo(home: str, path: str, missing_ok: bool = False, purpose: str = "wrap") -> SavedFile:
    """Like `savedfile.read`, but a file that an older version edited in another encoding can be restored."""
    try:
        return savedfile.read(path, missing_ok)
    except NotUtf8 as error:
        file, undo = _unparsed(path, error.data), undo_for(home, path, purpose)
        if undo and undo.fits(file):
            return file
        raise


def _save_undo(change: FileChange, record: str) -> None:
    original = change.original
    if original is None:
        if os.path.exists(record):
            os.remove(record)
        return
    plain = {
        "version": _VERSION,
        "path": change.before.path,
        "purpose": change.purpose,
        "original": None if original.content is None else base64.b64encode(original.content).decode(),
        "written_sha256": _sha256(change.after.content or b""),
    }
    write_atomic(record, json.dumps(plain, indent=2).encode())


def _load_undo(record: str) -> Undo | None:
    """None if the record is missing or damaged. Our entries can then still be removed one by one."""
    try:
        with open(record, "rb") as file:
            plain = json.load(file)
        original = None if plain["original"] is None else base64.b64decode(plain["original"])
        undo = Undo(plain["path"], plain["purpose"], original, plain["written_sha256"])
        return undo if plain["version"] == _VERSION else None
    except (OSError, ValueError, LookupError, TypeError):
        return None


def _unparsed(path: str, content: bytes) -> SavedFile:
    """A file that is not UTF-8. Its text is only a label for the diff."""
    return SavedFile(path, content, f"({len(content):,} bytes, not UTF-8)", {})


def _folder(home: str, path: str, purpose: str) -> str:
    """Gemini CLI keeps servers and hooks in one file. Whichever purpose changes it second gets its own folder."""
    target = os.path.realpath(path)
    name = f"{os.path.basename(target).lstrip('.')}-{_sha256(os.fsencode(target))[:12]}"
    first, second = (os.path.join(home, "backups", folder) for folder in (name, f"{name}-{purpose}"))
    undo = _load_undo(os.path.join(first, "undo.json"))
    is_taken = undo is not None and undo.purpose != purpose
    return second if is_taken or os.path.exists(os.path.join(second, "undo.json")) else first


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
