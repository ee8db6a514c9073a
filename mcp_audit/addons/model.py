"""One skill, plugin, command, subagent, rules file or settings file, as it was read."""

import hashlib
import posixpath
from typing import NamedTuple

from mcp_audit_detectors.finding import Finding

KINDS = ("skill", "plugin", "command", "subagent", "rules", "settings")
PROMPT_KINDS = ("command", "subagent", "rules")  # each is one file of orders

PROSE = (".md", ".mdc", ".mdx", ".markdown", ".txt", ".rst", ".cursorrules", ".windsurfrules", ".clinerules")
SHELL = (".sh", ".bash", ".zsh", ".command")
WINDOWS_SHELL = (".ps1", ".psm1", ".bat", ".cmd")
CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php")
SCRIPTS = SHELL + WINDOWS_SHELL + CODE


class File(NamedTuple):
    path: str  # from the add-on's root, with forward slashes
    sha256: str
    text: str | None  # None for an image, an archive or a compiled program

    @classmethod
    def of(cls, path: str, data: bytes) -> "File":
        text = None if is_binary(path, data) else data.decode("utf-8-sig", "replace")
        return cls(path, hashlib.sha256(data).hexdigest(), text)

    @property
    def name(self) -> str:
        """Without its folder, in lower case."""
        return posixpath.basename(self.path).lower()

    @property
    def is_script(self) -> bool:
        return self.name.endswith(SCRIPTS) or (self.text or "").startswith("#!")


class Link(NamedTuple):
    """A symbolic link that leaves the folder, and so was not followed."""

    path: str
    target: str


class Addon(NamedTuple):
    kind: str
    name: str  # the folder's name for a skill or a plugin; for the rest, the file's path from `root`
    root: str  # a folder; empty if the files are not on disk
    files: tuple[File, ...]  # for a kind that is one file: that file, then those that it imports or runs
    links: tuple[Link, ...] = ()

    @property
    def is_one_file(self) -> bool:
        return bool(self.files) and self.files[0].path == self.name


class Concern(NamedTuple):
    """What a check gives, before it has a place."""

    rule: str
    severity: str
    why: str


class Located(NamedTuple):
    finding: Finding  # its `tool` is the add-on's name, and its `path` is `file:line`
    file: str  # from the add-on's root
    line: int
    fingerprint: str  # of the file; a silence names it


def is_binary(path: str, start: bytes) -> bool:
    """A NUL does not stop an agent or a shell, so it cannot keep their files from being read."""
    is_loaded = path.lower().endswith(PROSE + SCRIPTS) or start.startswith(b"#!")
    return not is_loaded and (b"\0" in start[:8192] or start.startswith(b"%PDF-"))


def line_at(text: str, offset: int) -> int:
    return text.count("\n", 0, max(offset, 0)) + 1
