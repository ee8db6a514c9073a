"""The index of one machine's log: a SQLite file that is only a cache, and catches up whenever it is used."""

import os
import sqlite3
import threading
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, TypeVar

from mcp_audit import diagnostics
from mcp_audit.errors import AuditError
from mcp_audit.index import tables
from mcp_audit.index.checksums import CheckedLines, ChecksumRow, checksum_row, checksums, split_run
from mcp_audit.index.envelope import read_envelopes
from mcp_audit.index.finding_rows import forget_findings
from mcp_audit.index.ingest import forget, ingest
from mcp_audit.index.loglines import LogLines, ref_of
from mcp_audit.index.pairing import Line
from mcp_audit.index.sql import Sql
from mcp_audit.index.sqlite import SqliteStore
from mcp_audit.index.tables import KEY, NUMBER, TEXT, Table
from mcp_audit.index.view import View
from mcp_audit.index.vocabulary import LONG_ENTRIES, Vocabulary, vocabularies
from mcp_audit.log import reading, segments
from mcp_audit.log.event import decode
from mcp_audit.log.indexfile import index_path, remove_index
from mcp_audit.settings import Settings
from mcp_audit.system.files import locked, open_private

T = TypeVar("T")
Progress = Callable[[int, int], None]  # bytes done, bytes in all

# Raise this when the tables or what goes into them change: a file of another version is built anew.
VERSION = 8

_BATCH_BYTES = 4 << 20
_LONG_RUN = 16 << 20
_LOCK_WAIT = 3600.0
_TAIL = 96
_NOT_DAMAGE = (
    "SQLITE_BUSY",
    "SQLITE_LOCKED",
    "SQLITE_FULL",
    "SQLITE_IOERR",
    "SQLITE_CANTOPEN",
    "SQLITE_READONLY",
)

# How far each file of the log has been read. `tail` is a checksum of the bytes before `offset`.
files = Table(
    "files", ("number",), {"number": KEY, "segment": TEXT, "began": TEXT, "offset": NUMBER, "tail": NUMBER}
)


class _Stale(Exception):
    """The index does not describe this log."""


class _Unwritable(Exception):
    """The index's file or its lock cannot be made. Other errors of the system are the log's or the query's."""


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise _Unwritable(error.strerror or error) from None


class LocalIndex:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.log_path = settings.log_path
        self.path = index_path(settings)
        self._turn = threading.RLock()
        self._in_memory: SqliteStore | None = None  # in place of a file that cannot be written
        self._seen: object = None
        self._has_warned = False
        self._lines = LogLines(self.log_path, {}, {})

    def ask(self, query: Callable[[View], T], progress: Progress = lambda done, total: None) -> T:
        """Catch up with the log and run `query`, which is run again if the index turns out to be unusable."""
        with suppress(_Stale):
            return self._ask(query, progress)
        try:
            self.discard()
        except OSError as error:
            self._move_to_memory(error)
        try:
            return self._ask(query, progress)
        except _Stale as error:
            cause = error.__cause__ or "the log keeps being rewritten"
            raise AuditError(
                f"cannot update the index {self.path}: {cause}; check the disk, then try again"
            ) from None

    def discard(self) -> None:
        """Delete the index. The next query builds it anew."""
        with self._turn:
            self._seen = None
            if self._in_memory:
                self._in_memory.close()
                self._in_memory = _store_in_memory()
            else:
                with locked(self.path + ".lock", _LOCK_WAIT):
                    remove_index(self.path)

    def _ask(self, query: Callable[[View], T], progress: Progress) -> T:
        if not self._in_memory:
            try:
                with closing(self._updated_file(progress)) as store:
                    return self._answer(query, store)
            except sqlite3.Error as error:
                if _is_damage(error):
                    raise _Stale from error
                self._move_to_memory(error)
            except _Unwritable as error:
                self._move_to_memory(error)
        with self._turn:
            assert self._in_memory
            if (state := self._state_of_log()) != self._seen:
                self._catch_up(self._in_memory, progress)
                self._seen = state
            return self._answer(query, self._in_memory)

    def _updated_file(self, progress: Progress) -> SqliteStore:
        with self._turn:
            state = self._state_of_log()
            if self._in_memory:
                raise _Unwritable  # as another thread has just found
            if state != self._seen or not os.path.exists(self.path):
                with ExitStack() as held:
                    with _writing():
                        held.enter_context(locked(self.path + ".lock", _LOCK_WAIT))
                    self._catch_up(held.enter_context(closing(self._connect())), progress)
                self._seen = state
        return self._connect()

    def _move_to_memory(self, error: Exception) -> None:
        """A full or read-only home must not keep anyone from reading the log."""
        with self._turn:
            if self._in_memory:
                return
            if getattr(error, "sqlite_errorname", "") == "SQLITE_FULL":
                with suppress(OSError):
                    self.discard()  # the log needs the room more
            self._in_memory, self._seen = _store_in_memory(), None
        diagnostics.say(
            "warning", f"cannot write the index {self.path} ({error}); reading the whole log instead"
        )

    def _answer(self, query: Callable[[View], T], store: SqliteStore) -> T:
        lines = CheckedLines(self._lines, store)
        narrow = Vocabulary(store, self._lines).narrow
        answer = query(View(store, lines, self._silence_check(), lines.changed, narrow))
        if lines.changed and not self._has_warned:
            self._has_warned = True
            diagnostics.say(
                "warning",
                f"some lines of {self.log_path} are not what was indexed, and are left out. `mcp-audit verify` "
                f"says what was edited. To read the log as it is now, delete {self.path}",
            )
        return answer

    def _silence_check(self) -> Callable[[str, str, str, str], bool] | None:
        if not (self._settings.detectors or {}).get("silence"):
            return None
        from mcp_audit.detection.silences import silence_check

        return silence_check(self._settings)

    def _connect(self) -> SqliteStore:
        """A connection is never kept, since it would go on reading a file that has been deleted."""
        if not os.path.exists(self.path):
            with _writing():
                os.close(open_private(self.path, os.O_RDWR))
        return SqliteStore(self.path)

    def _state_of_log(self) -> object:
        try:
            status = os.stat(self.log_path)
            current = (status.st_ino, status.st_size, status.st_mtime_ns)
        except FileNotFoundError:
            current = None
        return current, segments.list_segments(self.log_path, with_spared=True)

    def _catch_up(self, store: SqliteStore, progress: Progress) -> None:
        _prepare(store)
        present = {found.start.segment: found.path for found in reading.open_files(self.log_path)}
        known = _drop_pruned(store, present)
        if [row.segment for row in known] != list(present)[: len(known)]:
            raise _Stale
        unread = list(present.values())[max(len(known) - 1, 0) :]
        backlog = sum(map(_size_of, unread)) - (known[-1].offset if known else 0)
        if backlog > max(sum(row.offset for row in known), _LONG_RUN):
            for index in tables.READ_INDEXES:
                store.run(f"DROP INDEX IF EXISTS {index.name}")
        self._read_on(store, known, lambda done: progress(done, max(backlog, done)))
        existing = store.column("SELECT name FROM sqlite_master")
        for index in tables.READ_INDEXES:
            if index.name not in existing:
                store.create_index(tables.entries, index)
        numbers = dict(store.rows("SELECT number, segment FROM files"))
        self._lines = LogLines(self.log_path, numbers, present)

    def _read_on(self, store: SqliteStore, known: list[Any], report: Callable[[int], None]) -> None:
        last = known[-1] if known else None
        after = reading.Cursor(last.segment, last.began, last.offset) if last else None
        numbers = {row.segment: row.number for row in known}
        # An index that is built anew after pruning must give the same refs, since `log --follow` holds one.
        # So the file of spared lines has a number of its own, whether it exists or not.
        oldest = min((one.number for one in segments.list_segments(self.log_path)), default=1)
        done = 0
        for found in reading.open_files(self.log_path, after):
            segment, began, offset = found.start
            following = max(numbers.values(), default=oldest) + 1
            number = numbers.setdefault(segment, oldest if segments.is_spared(found.path) else following)
            tail = _tail_before(found, offset)
            if last and number == last.number and zlib.crc32(tail) != last.tail:
                raise _Stale
            for lines, sums, end, block in _batches(found, number):
                if known and any(line.kind == "erase" for _, _, line in lines):
                    raise _Stale  # the index may quote what was erased
                if lines:
                    ingest(store, "", lines)
                    store.insert(checksums, sums)
                tail = (tail + block)[-_TAIL:]
                row = (number, segment, began, end, zlib.crc32(tail))
                store.run("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?)", *row)
                store.commit()
                report(done + end - offset)
            done += end - offset


def _store_in_memory() -> SqliteStore:
    store = SqliteStore(":memory:")
    store.run("PRAGMA temp_store = MEMORY")  # the folder for temporary files may be on the same full disk
    return store


def _prepare(store: SqliteStore) -> None:
    store.run("PRAGMA synchronous = NORMAL")
    version = store.number("PRAGMA user_version")
    if version == VERSION:
        return
    if version or store.number("SELECT count(*) FROM sqlite_master"):
        raise _Stale
    store.run("PRAGMA page_size = 16384")
    store.run("PRAGMA journal_mode = WAL")
    store.run("BEGIN")
    store.create(*tables.ALL, files, checksums, vocabularies)
    store.create_index(tables.entries, LONG_ENTRIES)
    store.run(f"PRAGMA user_version = {VERSION}")
    store.commit()


def _drop_pruned(store: SqliteStore, present: dict[str, str]) -> list[Any]:
    """Forget files that the log no longer has, and return the rest."""
    known = store.rows("SELECT * FROM files ORDER BY number")
    for row in known:
        if row.segment not in present:
            # Rows quote arguments, and what was pruned should not linger in free pages.
            store.run("PRAGMA secure_delete = ON")
            span = ref_of(row.number), ref_of(row.number + 1) - 1
            in_file = Sql("ref BETWEEN ? AND ?", *span)
            forget(store, in_file)
            forget_findings(store, in_file, in_file)
            for table in checksums, vocabularies:
                store.run(f"DELETE FROM {table.name} WHERE first_ref BETWEEN ? AND ?", *span)
            store.run("DELETE FROM files WHERE number = ?", row.number)
            store.commit()
    return [row for row in known if row.segment in present]


def _batches(
    found: reading.LogFile, number: int
) -> Iterator[tuple[list[Line], list[ChecksumRow], int, bytes]]:
    """Yield batches of lines, with their checksums, the offset after them and their last bytes. One may be empty."""
    lines: list[Line] = []
    sums: list[ChecksumRow] = []
    start = offset = found.start.offset
    tail = b""
    try:
        for block in reading.blocks_of(found.path, found.file, offset):
            if not block.endswith(b"\n") and decode(block) is None:
                break  # still being written
            some, row = _lines_in(block, ref_of(number, offset))
            lines += some
            sums.append(row)
            offset += len(block)
            tail = (tail + block[-_TAIL:])[-_TAIL:]
            if offset - start >= _BATCH_BYTES:
                yield lines, sums, offset, tail
                lines, sums, start, tail = [], [], offset, b""
    except reading.DamagedSegment as error:
        diagnostics.say("warning", f"{error}. Its remaining lines are left out")
    yield lines, sums, offset, tail


def _lines_in(block: bytes, first_ref: int) -> tuple[Iterable[Line], ChecksumRow]:
    texts, refs = split_run(block, first_ref)
    lines: Iterable[Line] = zip(refs, map(len, texts), read_envelopes(texts, block), strict=False)
    if any(map(bytes.isspace, texts)):
        lines = [line for line, text in zip(lines, texts, strict=True) if not text.isspace()]
    return lines, checksum_row(texts, refs)


def _tail_before(found: reading.LogFile, offset: int) -> bytes:
    try:
        start = found.file.seek(max(offset - _TAIL, 0))
        return found.file.read(offset - start)
    except (EOFError, zlib.error, OSError):
        return b""


def _size_of(path: str) -> int:
    """The size of a file's text. For a compressed file it is an estimate, used only by the progress bar."""
    for name, factor in ((path, 1), (path + ".gz", 4)):
        with suppress(OSError):
            return os.path.getsize(name) * factor
    return 0


def _is_damage(error: sqlite3.Error) -> bool:
    return not getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE)
