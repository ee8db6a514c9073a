"""The tables, which are the same in SQLite and PostgreSQL. Times are microseconds since 1970."""

from typing import Any

from sqlalchemy import BigInteger, Column, Double, Index, Integer, MetaData, SmallInteger, Table, Text, text

metadata = MetaData()

HOUR = 3600 * 1_000_000

# In SQLite only an INTEGER key is the rowid, which every index includes as its last column.
KEY = BigInteger().with_variant(Integer, "sqlite")
# Prefixes are looked up as ranges, which needs byte order.
ID = Text().with_variant(Text(collation="C"), "postgresql")


def _column(name: str, kind: Any) -> Column[Any]:
    # Absent values are 0 or "": sqlite3 binds None several times slower than anything else.
    return Column(name, kind, nullable=False)


def _partial(name: str, *columns: str, where: str) -> Index:
    # The team's migrations make these in PostgreSQL. Naming that dialect here would have every command import it.
    return Index(name, *columns, sqlite_where=text(where))


# Columns are those of `entry.Entry`, which explains them, in the same order.
entries = Table(
    "entries",
    metadata,
    Column("ref", KEY, primary_key=True, autoincrement=False),
    _column("last_ref", BigInteger),
    _column("machine", Text),
    _column("event_id", ID),
    _column("at", BigInteger),
    _column("series", BigInteger),
    _column("session", ID),
    _column("origin", BigInteger),
    _column("preview", Text),
    _column("request_bytes", BigInteger),
    _column("counted", SmallInteger),
    _column("listed", SmallInteger),
    _column("waits", Text),
    _column("outcome", Text),
    _column("failed", SmallInteger),
    _column("reply_id", ID),
    _column("reply_bytes", BigInteger),
    _column("duration_ms", Double),
    _column("pace", SmallInteger),
    _column("error", Text),
    _column("flagged", SmallInteger),
    _column("flags", Text),
    _column("severity", SmallInteger),
    _column("more_refs", Text),
    _column("digest", BigInteger),
    _column("ended", BigInteger),
    _column("twin", BigInteger),
    _column("owner", BigInteger),
    _column("call_id", Text),
    _column("rpc_key", Text),
    Index("entries_by_time", "at"),
    _partial("entries_waiting_by_key", "waits", where="waits <> ''"),
    _partial("entries_waiting_by_time", "machine", "at", where="waits <> ''"),
    Index("entries_by_id", "event_id"),
    Index("entries_by_reply", "reply_id"),
    Index("entries_by_last_line", "last_ref"),
    Index("entries_by_series", "series", "at"),
    Index("entries_by_origin", "origin", "at"),
    _partial("entries_by_owner", "owner", "origin", where="owner <> 0"),
    _partial("entries_by_twin", "twin", where="twin <> 0"),
    _partial("entries_by_call", "call_id", where="call_id <> ''"),
    Index("entries_by_pace", "pace", "at"),
    _partial("entries_listed", "at", where="listed = 1"),
    _partial("entries_flagged", "at", where="flagged = 1"),
    _partial("entries_failed", "at", where="failed = 1"),
)

# Only queries use these indexes, so after a long ingest it is cheaper to build them once at the end.
READ_INDEXES = [
    index for index in entries.indexes if not str(index.name).endswith(("_key", "_time", "_twin", "_call"))
]

# Ids here and in `findings` are hashes of the names, so that writers need not agree on numbers.
series = Table(
    "series",
    metadata,
    Column("id", KEY, primary_key=True, autoincrement=False),
    *(_column(name, Text) for name in ("machine", "source", "client", "server", "method", "tool", "kind")),
    *(_column(name, BigInteger) for name in ("entries", "calls", "errors", "denied", "flagged", "last_at")),
)

# Columns after the id are those of `entry.Origin`.
origins = Table(
    "origins",
    metadata,
    Column("id", KEY, primary_key=True, autoincrement=False),
    *(_column(name, Text) for name in ("machine", "source")),
    *(_column(name, ID) for name in ("connection", "conversation", "process")),
    _column("cwd", Text),
    *(Index(f"origins_by_{name}", name) for name in ("connection", "conversation", "process")),
)

hours = Table(
    "hours",
    metadata,
    Column("hour", BigInteger, primary_key=True, autoincrement=False),
    Column("machine", Text, primary_key=True),
    Column("server", Text, primary_key=True),
    *(_column(name, BigInteger) for name in ("calls", "errors", "denied", "flagged")),
    sqlite_with_rowid=False,
)

# A finding with its repeats folded. The text, severity, `ref` and `at` are those of the latest.
findings = Table(
    "findings",
    metadata,
    Column("id", KEY, primary_key=True, autoincrement=False),
    *(_column(name, Text) for name in ("machine", "server", "tool", "rule", "excerpt", "why", "event_id")),
    _column("severity", SmallInteger),
    _column("in_call", SmallInteger),
    _column("ref", BigInteger),
    _column("at", BigInteger),
    _column("accepted_at", BigInteger),  # when it was closed, in whatever way; 0 while it is open
    _column("public_id", Text),
    _column("place", Text),
    _column("times", BigInteger),
    _column("first_at", BigInteger),
    _column("state", Text),  # see `finding_rows.FindingState`
)

# When and how often a finding was seen with one piece of evidence. `ref` and `at` are of the latest line.
sightings = Table(
    "sightings",
    metadata,
    Column("id", KEY, primary_key=True, autoincrement=False),
    *(_column(name, Text) for name in ("machine", "evidence")),
    *(_column(name, BigInteger) for name in ("finding", "times", "first_at", "ref", "at")),
    Index("sightings_by_finding", "finding"),
)
