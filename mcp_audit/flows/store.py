"""What one session's results have held, as keyed fingerprints in a SQLite file that its processes share.

The file holds no text from a result or an argument, and may be deleted at any time.
"""

import os
import sqlite3
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import NamedTuple

from mcp_audit.system.files import open_private
from mcp_audit.wire import exact

# How many fingerprints of each rank are kept. Each rank has its own limit, so that a flood of ordinary text
# does not push out an order or a credential.
ORDINARY, ALARMING, TAINT = range(3)
_LIMITS = {ORDINARY: 200_000, ALARMING: 100_000, TAINT: 2_000_000}
_MOST_CALLS = 1000
_KEPT_SECONDS = 7 * 86400
_MOST_FILES = 500
_BUSY_SECONDS = 1.0

_SCHEMA = """
PRAGMA journal_mode = WAL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS results (id INTEGER PRIMARY KEY AUTOINCREMENT, time, event_id, server, tool, session, file);
CREATE TABLE IF NOT EXISTS traces (fingerprint INTEGER PRIMARY KEY, rank, result, time);
CREATE TABLE IF NOT EXISTS alarms (id INTEGER PRIMARY KEY, call, source, time);
CREATE TABLE IF NOT EXISTS unsettled (id INTEGER PRIMARY KEY, time, event_id, call);
CREATE TABLE IF NOT EXISTS numbers (name PRIMARY KEY, value) WITHOUT ROWID;
PRAGMA user_version = 1;
COMMIT;
"""


class Origin(NamedTuple):
    """The result in which a value was first seen."""

    time: int
    event_id: str
    server: str
    tool: str
    session: str  # a fingerprint of the agent's own id for the session, or ""
    file: str  # a fingerprint of the path that the call read, or ""


def store_path(state_dir: str, key: str) -> str:
    name = sha256(key.encode(errors="replace")).hexdigest()[:32]
    return os.path.join(state_dir, "flows", f"{name}-v1.db")


class TraceStore:
    """Its methods raise `sqlite3.Error` and `OSError`."""

    def __init__(self, path: str | None) -> None:
        """With no path, the store is in memory. A damaged file is replaced."""
        self._path = path
        try:
            self._db = self._connect()
        except sqlite3.DatabaseError as error:
            if not self.discard_if_damaged(error):
                raise
            self._db = self._connect()

    def add(self, origin: Origin, fingerprints: dict[int, Collection[int]]) -> None:
        """Keep a result's fingerprints, which are given by rank. Of two results with one value, the earlier counts."""
        with self._writing():
            result = self._db.execute("INSERT INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?)", origin).lastrowid
            for rank, some in fingerprints.items():
                added = self._db.execute(
                    "INSERT INTO traces SELECT value, ?, ?, ? FROM json_each(?) WHERE true ON CONFLICT (fingerprint)"
                    " DO UPDATE SET result = excluded.result, time = excluded.time WHERE excluded.time < time",
                    (rank, result, origin.time, _as_json(some)),
                ).rowcount
                self._count(rank, added)
            if result and result % 10_000 == 0:
                self._db.execute("DELETE FROM results WHERE id NOT IN (SELECT result FROM traces)")

    def find(self, fingerprints: Collection[int], before: int) -> dict[int, Origin]:
        rows = self._db.execute(
            "SELECT fingerprint, results.time, event_id, server, tool, session, file FROM json_each(?) AS wanted"
            " CROSS JOIN traces ON fingerprint = wanted.value JOIN results ON results.id = result"
            " WHERE traces.time <= ?",
            (_as_json(fingerprints), before),
        )
        return {row[0]: Origin(*row[1:]) for row in rows}

    def numbers(self) -> dict[str, int]:
        """Counters and settings: `countN` and `overflowedN` by rank, `active`, `taint_length`."""
        return dict(self._db.execute("SELECT name, value FROM numbers"))

    def set_number(self, name: str, value: int) -> None:
        self._db.execute("REPLACE INTO numbers VALUES (?, ?)", (name, value))

    def forget_unnamed_session(self) -> None:
        """Forget the results of an agent that gave no id for its session."""
        with self._writing():
            self._db.execute("DELETE FROM results WHERE session = ''")
            self._db.execute("DELETE FROM traces WHERE result NOT IN (SELECT id FROM results)")
            if not self._db.execute("SELECT 1 FROM results LIMIT 1").fetchone():
                self._db.execute("DELETE FROM numbers WHERE name != 'taint_length'")

    def claim_alarm(self, call: str, source: str, time_ns: int, since: int) -> bool:
        """False if another source has already raised the alarm for this making of the call."""
        with self._writing():
            query = "SELECT source, count(*) FROM alarms WHERE call = ? AND time >= ? GROUP BY source"
            counts = dict(self._db.execute(query, (call, since)))
            self._append("alarms", call, source, time_ns)
        return all(count <= counts.get(source, 0) for count in counts.values())

    def add_unsettled(self, time_ns: int, event_id: str, call: bytes) -> None:
        """Keep a call that was recorded while another recorder was behind, for that one to look at."""
        with self._writing():
            self._append("unsettled", time_ns, event_id, call)

    def unsettled_after(self, time_ns: int) -> list[bytes]:
        return [row[0] for row in self._db.execute("SELECT call FROM unsettled WHERE time >= ?", (time_ns,))]

    def take_unsettled(self, event_id: str) -> bool:
        return self._db.execute("DELETE FROM unsettled WHERE event_id = ?", (event_id,)).rowcount > 0

    def discard_if_damaged(self, error: Exception) -> bool:
        if self._path and getattr(error, "sqlite_errorname", "").startswith(
            ("SQLITE_CORRUPT", "SQLITE_NOTADB")
        ):
            _remove(self._path)
            return True
        return False

    def close(self) -> None:
        self._db.close()

    def _connect(self) -> sqlite3.Connection:
        # Closing any descriptor of a file drops this process's SQLite locks on it, so only a new one is opened.
        if self._path and not os.path.exists(self._path):
            with suppress(FileExistsError):
                os.close(open_private(self._path, os.O_RDWR | os.O_EXCL))
            _remove_old_stores(os.path.dirname(self._path))
        db = sqlite3.connect(
            self._path or ":memory:", _BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                db.execute("PRAGMA synchronous = OFF")
                if not db.execute("PRAGMA user_version").fetchone()[0]:
                    db.executescript(_SCHEMA)
                return db
            except sqlite3.Error as error:
                # SQLite does not wait by itself when two processes switch a new file to WAL at once.
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    db.close()
                    raise
                time.sleep(0.002)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        self._db.execute("BEGIN IMMEDIATE")
        with self._db:
            yield

    def _append(self, table: str, *values: object) -> None:
        row = self._db.execute(f"INSERT INTO {table} VALUES (NULL, ?, ?, ?)", values).lastrowid or 0
        self._db.execute(f"DELETE FROM {table} WHERE id <= ?", (row - _MOST_CALLS,))

    def _count(self, rank: int, added: int) -> None:
        """Past the rank's limit, forget its oldest fingerprints until half the limit is left."""
        count = self.numbers().get(f"count{rank}", 0) + added
        if count > _LIMITS[rank]:
            self._db.execute(
                "DELETE FROM traces WHERE fingerprint IN"
                " (SELECT fingerprint FROM traces WHERE rank = ? ORDER BY time DESC LIMIT -1 OFFSET ?)",
                (rank, _LIMITS[rank] // 2),
            )
            count = _LIMITS[rank] // 2
            if rank != ORDINARY:
                self.set_number(f"overflowed{rank}", 1)
        self.set_number(f"count{rank}", count)


def _as_json(fingerprints: Collection[int]) -> str:
    return exact.dumps(sorted(fingerprints)).decode()


def _remove_old_stores(folder: str) -> None:
    with suppress(OSError), os.scandir(folder) as entries:
        changed: dict[str, float] = {}
        for entry in entries:
            path, is_store, _ = entry.path.rpartition("-v1.db")
            if is_store:
                changed[path + is_store] = max(changed.get(path + is_store, 0), entry.stat().st_mtime)
        for place, path in enumerate(sorted(changed, key=changed.__getitem__, reverse=True)):
            if place >= _MOST_FILES or changed[path] < time.time() - _KEPT_SECONDS:
                _remove(path)


def _remove(path: str) -> None:
    for suffix in ("", "-wal", "-shm"):
        with suppress(OSError):
            os.remove(path + suffix)
