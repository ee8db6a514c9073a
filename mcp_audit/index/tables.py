"""The tables, which are the same in SQLite and PostgreSQL. Times are microseconds since 1970.

No column holds NULL. Absent values are 0 or "": sqlite3 binds None several times slower than anything else.
"""

from typing import NamedTuple

HOUR = 3600 * 1_000_000

# The kinds of column, as SQLite spells them.
# Only a key of this kind is the rowid, which has 64 bits, and which every index includes as its last column.
KEY = "INTEGER"
ID = "TEXT COLLATE BINARY"  # prefixes are looked up as ranges, which needs byte order
NUMBER, SMALL, DOUBLE, TEXT, BYTES = "BIGINT", "SMALLINT", "DOUBLE", "TEXT", "BLOB"


class Index(NamedTuple):
    name: str
    columns: tuple[str, ...]
    where: str = ""  # SQLite uses a partial index only if the query has this same text
    unique: bool = False


class Table(NamedTuple):
    name: str
    key: tuple[str, ...]
    columns: dict[str, str]  # the kind of each
    indexes: tuple[Index, ...] = ()

    @property
    def names(self) -> str:
        """For a SELECT. `*` will not do, since migrations leave a team's columns in another order."""
        return ", ".join(self.columns)


def of_kind(kind: str, *names: str) -> dict[str, str]:
    return dict.fromkeys(names, kind)


# Only queries use these indexes, so after a long ingest it is cheaper to build them once at the end.
READ_INDEXES = (
    Index("entries_by_id", ("event_id",)),
    Index("entries_by_reply", ("reply_id",)),
    Index("entries_by_last_line", ("last_ref",)),
    Index("entries_by_series", ("series", "at")),
    Index("entries_by_origin", ("origin", "at")),
    Index("entries_by_owner", ("owner", "origin"), "owner <> 0"),
    Index("entries_by_pace", ("pace", "at")),
    Index("entries_listed", ("at",), "listed = 1"),
    Index("entries_flagged", ("at",), "flagged = 1"),
    Index("entries_failed", ("at",), "failed = 1"),
)

# Columns are those of `entry.Entry`, which explains them, in the same order.
entries = Table(
    "entries",
    ("ref",),
    {
        "ref": KEY,
        "last_ref": NUMBER,
        "machine": TEXT,
        "event_id": ID,
        "at": NUMBER,
        "series": NUMBER,
        "session": ID,
        "origin": NUMBER,
        "preview": TEXT,
        "request_bytes": NUMBER,
        "counted": SMALL,
        "listed": SMALL,
        "waits": TEXT,
        "outcome": TEXT,
        "failed": SMALL,
        "reply_id": ID,
        "reply_bytes": NUMBER,
        "duration_ms": DOUBLE,
        "pace": SMALL,
        "error": TEXT,
        "flagged": SMALL,
        "flags": TEXT,
        "severity": SMALL,
        "more_refs": TEXT,
        **of_kind(NUMBER, "digest", "ended", "twin", "owner"),
        **of_kind(TEXT, "call_id", "rpc_key", "content"),
    },
    (
        Index("entries_by_time", ("at",)),
        Index("entries_waiting_by_key", ("waits",), "waits <> ''"),
        Index("entries_waiting_by_time", ("machine", "at"), "waits <> ''"),
        Index("entries_by_twin", ("twin",), "twin <> 0"),
        Index("entries_by_call", ("call_id",), "call_id <> ''"),
        *READ_INDEXES,
    ),
)

# Ids here and in `findings` are hashes of the names, so that writers need not agree on numbers.
series = Table(
    "series",
    ("id",),
    {
        "id": KEY,
        **of_kind(TEXT, "machine", "source", "client", "server", "method", "tool", "kind"),
        **of_kind(NUMBER, "entries", "calls", "errors", "denied", "flagged", "last_at"),
    },
)

# Columns after the id are those of `entry.Origin`.
origins = Table(
    "origins",
    ("id",),
    {
        "id": KEY,
        **of_kind(TEXT, "machine", "source"),
        **of_kind(ID, "connection", "conversation", "process"),
        "cwd": TEXT,
    },
    tuple(Index(f"origins_by_{name}", (name,)) for name in ("connection", "conversation", "process")),
)

hours = Table(
    "hours",
    ("hour", "machine", "server"),
    {
        "hour": NUMBER,
        **of_kind(TEXT, "machine", "server"),
        **of_kind(NUMBER, "calls", "errors", "denied", "flagged"),
    },
)

# A finding with its repeats folded. `ref` and `at` are those of the latest; the text and the severity are
# those of the worst that nobody has reviewed.
findings = Table(
    "findings",
    ("id",),
    {
        "id": KEY,
        **of_kind(TEXT, "machine", "server", "tool", "rule", "excerpt", "why", "event_id"),
        **of_kind(SMALL, "severity", "in_call"),
        **of_kind(NUMBER, "ref", "at"),
        "accepted_at": NUMBER,  # when it was closed, in whatever way; 0 while it is open
        **of_kind(TEXT, "public_id", "place"),
        **of_kind(NUMBER, "times", "first_at"),
        "state": TEXT,  # see `finding_rows.FindingState`
        # When the latest line reached a team server, or else 0. Unlike `at`, a machine cannot choose it.
        "received_at": NUMBER,
    },
)

# When and how often a finding was seen with one piece of evidence. `ref` and `at` are of the latest line.
# A flow or a risky action has a row for each line.
sightings = Table(
    "sightings",
    ("id",),
    {
        "id": KEY,
        **of_kind(TEXT, "machine", "evidence"),
        **of_kind(NUMBER, "finding", "times", "first_at", "ref", "at"),
        "received_at": NUMBER,  # as in `findings`, but of the first line
    },
    (Index("sightings_by_finding", ("finding",)),),
)

ALL = (entries, series, origins, hours, findings, sightings)
