"""Secrets that were masked earlier, so that every process recognises a copy with no telling name.

The shared files hold no secret. They have each one's fingerprint, its length, and its layout: which of its first
characters are small letters, capitals, digits or symbols. One pass finds the places in a text that have such a
layout, and only those are fingerprinted. The home's file has the latest secrets of all sessions. Each session also
has a file of its own, from which no other session can push a secret out.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.redaction import names, shell
from mcp_audit.log.redaction.budget import Step
from mcp_audit.log.redaction.rule import Places, Span, local, pattern_set
from mcp_audit.settings import Settings
from mcp_audit.system.files import locked, open_private, open_shared, write_atomic

# Every known secret has this in its layout, and ordinary words do not.
HINT = r"[A-Za-z]\d|\d[A-Za-z]|[a-z][!-/:-@_]\d|[A-Z][a-z][A-Z]|[a-z][A-Z][A-Z][a-z]"

_MOST_OF_THE_HOME = 256
_MOST_OF_A_SESSION = 4096
_MOST_IN_MEMORY = 12_000
_DAY = 24 * 3600
_IDLE_SESSION = 30 * _DAY
_LARGEST_HOME_FILE, _LARGEST_SESSION_FILE = 128 * 1024, 768 * 1024
_SHORTEST, _LONGEST = 8, 4096
_LAYOUT_LENGTH = 24
_MOST_LENGTHS = 16  # of one layout, since each place that has the layout is fingerprinted at every length
# A table from each byte to its place in a layout, in the order of ASCII: blanks, symbols, digits and so on.
_CLASSES = b" " * 33 + b"_" * 15 + b"0" * 10 + b"_" * 7 + b"A" * 26 + b"_" * 6 + b"a" * 26 + b"_" * 133
_LINE = r"(?m)^(\d{1,12}) ([0-9a-f]{16}) (\d{1,4}) ([aA0_]{8,24}) ([\w.-]{1,100})$"
# Costs, in the time that it takes to look for one layout in one byte.
_COST_OF_A_SEARCH, _COST_OF_COMPILING_A_LAYOUT = 100, 10_000


class _Layouts:
    """Says which layouts a text has. New ones are looked for singly until that has cost as much as compiling all."""

    def __init__(self) -> None:
        self.lengths: dict[bytes, set[int]] = {}  # of the secrets with each layout
        self._compiled: tuple[Callable[[bytes], list[int] | None], list[bytes]] = (lambda classes: None), []
        self._new: list[bytes] = []
        self._spent = 0

    def add(self, layout: bytes, length: int) -> None:
        if layout not in self.lengths:
            self._new.append(layout)
        if len(lengths := self.lengths.setdefault(layout, set())) < _MOST_LENGTHS:
            lengths.add(length)

    def present_in(self, classes: bytes) -> list[bytes]:
        self._spent += len(self._new) * (len(classes) + _COST_OF_A_SEARCH)
        if self._spent > len(self.lengths) * _COST_OF_COMPILING_A_LAYOUT:
            layouts = list(self.lengths)
            self._compiled, self._new, self._spent = (pattern_set(layouts), layouts), [], 0
        match, layouts = self._compiled
        found = [layouts[index] for index in match(classes) or ()]
        return found + [layout for layout in self._new if classes.find(layout) >= 0]


class KnownSecrets:
    def __init__(self, settings: Settings, fingerprinter: Fingerprinter) -> None:
        self._path = os.path.join(settings.state_dir, "known-secrets")
        self._sessions_folder = os.path.join(settings.state_dir, "session-secrets")
        self._fingerprinter = fingerprinter
        self._session: tuple[str, ...] = ()
        self._is_stale = True
        self._forget()

    def __bool__(self) -> bool:
        self._refresh()
        return bool(self._names)

    def begin(self, session: tuple[str, ...] | None = None) -> None:
        """Say that a new message has come, and the keys of its session. The files are read only if it needs them."""
        self._is_stale = True
        if session is not None:
            self._session = session

    def add(self, secrets: Iterable[tuple[bytes, str]]) -> bool:
        """Remember secrets, each with its name, and say whether any was new. Never raises."""
        self._refresh()
        now, count, lines = int(time.time()), len(self._names), []
        for secret, name in secrets:
            fingerprint = self._fingerprinter.of(secret)
            if now - self._saved.get((fingerprint, self._session), 0) > _DAY / 2 and (
                layout := _layout_of(secret)
            ):
                self._saved[fingerprint, self._session] = now
                self._names[fingerprint] = name = names.fold(name)[:100] or "secret"
                self._layouts.add(layout, len(secret))
                lines.append(f"{now} {fingerprint} {len(secret)} {layout.decode()} {name}\n")
        if lines:
            with suppress(OSError):
                self._save("".join(lines).encode())
        return len(self._names) > count

    def may_be_in(self, data: bytes) -> bool:
        return bool(self and self._layouts.present_in(data.translate(_CLASSES)))

    def find(self, data: bytes, places: Places, step: Step) -> Iterator[Span]:
        for first, last in places if self else ():
            classes = data[first:last].translate(_CLASSES)
            for layout in self._layouts.present_in(classes):
                offset = classes.find(layout)
                while offset >= 0:
                    step(first + offset)
                    yield from self._copies_at(data, first + offset, self._layouts.lengths[layout])
                    offset = classes.find(layout, offset + 1)

    def _copies_at(self, data: bytes, start: int, lengths: set[int]) -> Iterator[Span]:
        for end in [start + length for length in lengths if start + length <= len(data)]:
            name = self._names.get(self._fingerprinter.of(data[start:end]))
            if name and not shell.is_in_command_position(data, start, end):
                yield Span(start, end, name)

    def _forget(self) -> None:
        self._names: dict[str, str] = {}  # by fingerprint
        self._layouts = _Layouts()
        self._saved: dict[tuple[str, tuple[str, ...]], int] = {}  # when a secret was last saved for a session
        self._session_files: dict[tuple[str, ...], list[str]] = {}  # of the sessions whose files were read
        self._version: tuple[int, int] | None = None
        self._read_up_to, self._last_bytes = 0, b""

    def _refresh(self) -> None:
        """Take in what other processes have added. This costs one `stat` if they have added nothing."""
        if not self._is_stale:
            return
        self._is_stale = False
        if max(len(self._names), len(self._saved), len(self._session_files)) > _MOST_IN_MEMORY:
            self._forget()
        # Most homes have no such file, and asking is quicker than failing.
        if self._version or os.access(self._path, os.F_OK):
            with suppress(OSError):
                status = os.stat(self._path)
                if (version := (status.st_mtime_ns, status.st_size)) != self._version:
                    self._read_home()
                    self._version = version
        if self._session not in self._session_files:
            paths = [
                os.path.join(self._sessions_folder, self._fingerprinter.of(key)) for key in self._session
            ]
            self._session_files[self._session] = paths
            for path in paths:
                with suppress(OSError):
                    self._take(_lines_of(path), 0)
                    os.utime(path)  # the session is still alive

    def _read_home(self) -> None:
        """Whatever a session's file gains is added to the home's too, so only that one needs watching."""
        with open_shared(self._path) as file:
            file.seek(self._read_up_to - len(self._last_bytes))
            if self._last_bytes and file.read(len(self._last_bytes)) == self._last_bytes:
                new, most = file.read(8 * _LARGEST_HOME_FILE), _MOST_IN_MEMORY
            else:  # it is new or was shortened, and may have lost lines that a session's file still has
                self._session_files.clear()
                self._read_up_to, self._last_bytes = file.seek(0), b""
                new, most = file.read(8 * _LARGEST_HOME_FILE), _MOST_OF_THE_HOME
        if new := new[: new.rfind(b"\n") + 1]:
            self._read_up_to, self._last_bytes = self._read_up_to + len(new), new[-100:]
            self._take(new.splitlines(keepends=True)[-most:], time.time() - _DAY)

    def _take(self, lines: list[bytes], since: float) -> None:
        for seen, fingerprint, length, layout, name in local(_LINE).findall(b"".join(lines)):
            if int(seen) >= since:
                self._names[fingerprint.decode()] = name.decode()
                self._layouts.add(layout, int(length))

    def _save(self, lines: bytes) -> None:
        with locked(f"{self._path}.lock", timeout=0.2):
            for path in self._session_files.get(self._session, ()):
                size = _append(path, lines)
                if size == len(lines):
                    self._delete_idle_sessions()
                elif size > _LARGEST_SESSION_FILE:
                    # The first ones stay, so that a flood of made-up tokens cannot push them out.
                    kept, half = _lines_of(path), _MOST_OF_A_SESSION // 2
                    write_atomic(path, kept[:half] + kept[half:][-half:])
            size = _append(self._path, lines)
            if size > _LARGEST_HOME_FILE:
                write_atomic(self._path, _lines_of(self._path)[-_MOST_OF_THE_HOME:])
            elif size == self._read_up_to + len(lines):
                # Nobody else has added any, so there is nothing to read.
                status = os.stat(self._path)
                self._version = status.st_mtime_ns, status.st_size
                self._read_up_to, self._last_bytes = size, lines[-100:]

    def _delete_idle_sessions(self) -> None:
        with os.scandir(self._sessions_folder) as entries:
            for entry in entries:
                with suppress(OSError):
                    if time.time() - entry.stat().st_mtime > _IDLE_SESSION:
                        os.unlink(entry.path)


def _append(path: str, lines: bytes) -> int:
    """Returns the file's new size."""
    with open(open_private(path, os.O_WRONLY | os.O_APPEND), "ab", buffering=0) as file:
        file.write(lines)
        return file.tell()


def _lines_of(path: str) -> list[bytes]:
    """A file's lines, with only the latest of each secret."""
    with open_shared(path) as file:
        lines = file.read(2 * _LARGEST_SESSION_FILE).splitlines(keepends=True)
    return list({line.partition(b" ")[2]: line for line in lines}.values())


def _layout_of(secret: bytes) -> bytes | None:
    """None for a value that must not be masked wherever it occurs.

    Those are words, numbers, paths, hosts and programs: an agent could hide one by first calling it a password.
    """
    # The layout ends before any character that JSON may escape, so that it is found in JSON too.
    head = local(rf"[!#-\[\]-~]{{{_SHORTEST},{_LAYOUT_LENGTH}}}").match(secret)
    if not head or len(secret) > _LONGEST or local(r"\s").search(secret) or shell.holds_command(secret):
        return None
    is_place = local(
        r"[.~]*/[a-z0-9_.-]+/|\.+/|\w+://|[\w.@:-]+\.[a-z]{2,10}(?:[:/]|$)|[a-z_-]+/[a-z_/-]+\d*$"
    ).match(secret)
    is_distinct = local(HINT).search(secret[:300]) and (len(secret) >= 16 or names.looks_generated(secret))
    if (
        is_place
        or not is_distinct
        or names.is_stand_in(secret)
        or (len(secret) <= shell.LONGEST_PROGRAM and shell.is_program(secret))
    ):
        return None
    return head.group().translate(_CLASSES)
