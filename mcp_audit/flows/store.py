"""The SQLite file in which one session's processes share what its results have held.

It has only marks and packed notes (see `marks`), and may be deleted at any time. A result is one row at the end of
a table, which costs a page or two to write, and each process reads the rows that it has not seen yet.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256

from mcp_audit.flows.marks import DamagedStore
from mcp_audit.system.files import locked, open_private
from mcp_audit.wire import exact

# The names in the table `numbers`.
ACTIVE = "active"  # the time of the session's latest event
TAINT_LENGTH = "taint_length"  # a rule needs all text of this length and more
TAINT_OVERFLOWED = "taint_overflowed"  # some of that text could not be kept
LOST = "lost"  # the file took the place of a damaged one
REWRITES = "rewrites"  # how often rows were removed or changed, so that readers know to start again
_TAINT_COUNT = "taint_count"

SUFFIX = "-v3.db"

# Results with an order or a secret have a limit of their own, so that ordinary ones cannot push them out.
_MOST_RESULTS = {False: 2000, True: 4000}
_TRIM_EVERY = 2000
_MOST_TAINT = 2_000_000
_MOST_CALLS = 1000
_KEPT_SECONDS = 7 * 86400
_MOST_FILES = 500
_BUSY_SECONDS = 1.0

_SCHEMA = """
PRAGMA page_size = 1024;
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE results (id INTEGER PRIMARY KEY AUTOINCREMENT, session, is_alarming, note, content);
CREATE TABLE taint (mark INTEGER, session, PRIMARY KEY (mark, session)) WITHOUT ROWID;
CREATE TABLE alarms (id INTEGER PRIMARY KEY, flow, source, time);
CREATE TABLE deferred (id INTEGER PRIMARY KEY, time, call);
CREATE TABLE numbers (name PRIMARY KEY, value) WITHOUT ROWID;
PRAGMA user_version = 3;
COMMIT;
"""


def store_folder(state_dir: str) -> str:
    return os.path.join(state_dir, "flows")


def store_path(state_dir: str, key: str) -> str:
    name = sha256(key.encode(errors="replace")).hexdigest()[:32]
    return os.path.join(store_folder(state_dir), name + SUFFIX)


def is_damage(error: Exception) -> bool:
    # A plain error in our own SQL means that a table is missing.
    names = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_IOERR_SHORT_READ")
    return isinstance(error, DamagedStore) or getattr(error, "sqlite_errorname", "").startswith(names)


class TraceStore:
    """Its methods raise `sqlite3.Error` and `OSError`.

    A `session` is a fingerprint of the agent's own id for the session, or "". One process may hold several
    conversations, and each sees its own rows and those that have no id.
    """

    def __init__(self, path: str | None) -> None:
        """With no path, the store is in memory."""
        self._path = path
        self._db = self._connect()

    def add_results(self, session: str, rows: Sequence[tuple[bool, bytes, bytes]]) -> bool:
        """A row says whether it is alarming, and has a note and marks. Returns whether old ones were dropped."""
        with self._writing():
            self._db.executemany(
                "INSERT INTO results VALUES (NULL, ?, ?, ?, ?)", [(session, *row) for row in rows]
            )
            (count,) = self._db.execute("SELECT last_insert_rowid()").fetchone()
        if is_full := bool(count % _TRIM_EVERY < len(rows) and count > _MOST_RESULTS[False]):
            with self._rewriting():
                self._db.executemany(
                    "DELETE FROM results WHERE id IN"
                    " (SELECT id FROM results WHERE is_alarming = ? ORDER BY id DESC LIMIT -1 OFFSET ?)",
                    _MOST_RESULTS.items(),
                )
        return is_full

    def results_after(self, row: int, session: str) -> list[tuple[int, bool, bytes, bytes]]:
        query = "SELECT id, is_alarming, note, content FROM results WHERE id > ?1"
        return self._db.execute(f"{query} AND (?2 = '' OR session IN ('', ?2))", (row, session)).fetchall()

    def add_taint(self, session: str, marks: Collection[int]) -> None:
        with self._writing():
            count = self.numbers().get(_TAINT_COUNT, 0)
            if count + len(marks) > _MOST_TAINT:
                self.set_number(TAINT_OVERFLOWED, 1)
                return
            query = "INSERT OR IGNORE INTO taint SELECT value, ? FROM json_each(?)"
            self.set_number(
                _TAINT_COUNT, count + self._db.execute(query, (session, _as_json(marks))).rowcount
            )

    def taint_among(self, session: str, marks: Collection[int]) -> set[int]:
        rows = self._db.execute(
            "SELECT mark FROM json_each(?1) AS wanted CROSS JOIN taint ON mark = wanted.value"
            " WHERE ?2 = '' OR session IN ('', ?2)",
            (_as_json(marks), session),
        )
        return {mark for (mark,) in rows}

    def version(self) -> int:
        """It changes when another process has written. A store in memory is shared by way of this object."""
        if self._path is None:
            return self._db.total_changes
        return int(self._db.execute("PRAGMA data_version").fetchone()[0])

    def numbers(self) -> dict[str, int]:
        return dict(self._db.execute("SELECT name, value FROM numbers"))

    def set_number(self, name: str, value: int) -> None:
        self._db.execute("REPLACE INTO numbers VALUES (?, ?)", (name, value))

    def forget_unnamed_session(self) -> None:
        """Forget the results of an agent that gave no id for its session."""
        with self._rewriting():
            self._db.execute("DELETE FROM results WHERE session = ''")
            self._db.execute("DELETE FROM taint WHERE session = ''")
            if not self._db.execute("SELECT 1 FROM results UNION ALL SELECT 1 FROM taint").fetchone():
                self._db.execute("DELETE FROM numbers WHERE name NOT IN (?, ?)", (TAINT_LENGTH, REWRITES))

    def claim_alarm(self, flow: str, source: str, time_ns: int, since: int) -> bool:
        """Count a flow for this source. False if another has seen it more often, and so has reported this one."""
        with self._writing():
            query = "SELECT source, count(*) FROM alarms WHERE flow = ? AND time >= ? GROUP BY source"
            counts = dict(self._db.execute(query, (flow, since)))
            self._append("alarms", flow, source, time_ns)
        return all(count <= counts.get(source, 0) for count in counts.values())

    def defer(self, time_ns: int, call: bytes) -> None:
        """Keep a call that was recorded while another recorder was behind, for that one to look at."""
        with self._writing():
            self._append("deferred", time_ns, call)

    def deferred_since(self, time_ns: int) -> list[bytes]:
        return [row[0] for row in self._db.execute("SELECT call FROM deferred WHERE time >= ?", (time_ns,))]

    def rewrite_notes(self, rewrite: Callable[[bytes], bytes]) -> int:
        """Returns how many notes changed. Deferred calls go too, and neither stays in the file or its journal."""
        self._db.execute("PRAGMA secure_delete = ON")
        with self._rewriting():
            rows = self._db.execute("SELECT id, note FROM results").fetchall()
            changed = [(new, row) for row, note in rows if (new := rewrite(note)) != note]
            self._db.executemany("UPDATE results SET note = ? WHERE id = ?", changed)
            self._db.execute("DELETE FROM deferred")
        self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")
        return len(changed)

    def check(self) -> None:
        """Raises if the file is damaged."""
        self.numbers()
        if self._db.execute("PRAGMA quick_check").fetchone()[0] != "ok":
            raise DamagedStore

    def close(self) -> None:
        self._db.close()

    def _connect(self) -> sqlite3.Connection:
        if self._path is None:
            return _with_schema(_open(":memory:"))
        if os.path.exists(self._path):
            if _has_schema(db := _open(self._path)):
                return db
            db.close()
        folder = os.path.dirname(self._path)
        # Under the lock, a file with no schema is not one that another process is still making.
        with locked(os.path.join(folder, "lock"), _BUSY_SECONDS):
            if os.path.exists(self._path):
                if _has_schema(db := _open(self._path)):
                    return db
                db.close()
                raise DamagedStore
            os.close(open_private(self._path, os.O_RDWR | os.O_EXCL))
            try:
                db = _with_schema(_open(self._path))
            except sqlite3.Error:
                remove_store(self._path)
                raise
        _remove_old_stores(folder)
        return db

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    @contextmanager
    def _rewriting(self) -> Iterator[None]:
        with self._writing():
            yield
            self.set_number(REWRITES, self.numbers().get(REWRITES, 0) + 1)

    def _append(self, table: str, *values: object) -> None:
        query = f"INSERT INTO {table} VALUES (NULL{', ?' * len(values)})"
        row = self._db.execute(query, values).lastrowid or 0
        self._db.execute(f"DELETE FROM {table} WHERE id <= ?", (row - _MOST_CALLS,))


def remove_store(path: str) -> None:
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            os.remove(path + suffix)


def _open(path: str) -> sqlite3.Connection:
    db = sqlite3.connect(path, _BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        db.executescript("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 100")
    except sqlite3.Error:
        db.close()
        raise
    return db


def _has_schema(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0])


def _with_schema(db: sqlite3.Connection) -> sqlite3.Connection:
    db.executescript(_SCHEMA)
    return db


def _as_json(marks: Collection[int]) -> str:
    return exact.dumps(sorted(marks)).decode()


def _remove_old_stores(folder: str) -> None:
    with suppress(OSError), os.scandir(folder) as entries:
        changed: dict[str, float] = {}
        for entry in entries:
            path, is_store, _ = entry.path.rpartition(".db")
            if is_store and ".db" in entry.name:
                changed[path + is_store] = max(changed.get(path + is_store, 0), entry.stat().st_mtime)
        for place, path in enumerate(sorted(changed, key=changed.__getitem__, reverse=True)):
            if place >= _MOST_FILES or changed[path] < time.time() - _KEPT_SECONDS:
                remove_store(path)
