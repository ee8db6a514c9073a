"""The first tables. Like every revision, it must not import today's: they move on, and it does not."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, SmallInteger, Text, text

revision = "0001"
down_revision = None

_KEY = BigInteger().with_variant(Integer, "sqlite")
_ID = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    _index_tables()
    _team_tables()
    if op.get_bind().dialect.name == "postgresql":
        # Each step reserves the refs for a whole batch.
        op.execute("CREATE SEQUENCE line_refs INCREMENT 10000")
        # Supabase serves every table in `public` to anonymous web clients unless this is on. The owner is exempt.
        index = ("entries", "series", "hours", "findings")
        team = ("lines", "backlog", "machines", "chains", "definitions", "tokens", "sessions", "approvals")
        for table in (*index, *team, "mcp_audit_version"):
            op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")


def _index_tables() -> None:
    op.create_table(
        "entries",
        *_keys(_KEY, "ref"),
        *_columns(
            BigInteger, "last_ref", "at", "series", "request_bytes", "reply_bytes", "digest", "ended", "twin"
        ),
        *_columns(Double, "duration_ms"),
        *_columns(SmallInteger, "counted", "listed", "failed", "pace", "flagged", "severity"),
        *_columns(_ID, "event_id", "session", "reply_id"),
        *_columns(Text, "machine", "preview", "waits", "outcome", "error", "flags", "more_refs"),
    )
    _index("entries_by_time", "entries", "at")
    _index("entries_waiting_by_key", "entries", "waits", where="waits <> ''")
    _index("entries_waiting_by_time", "entries", "machine", "at", where="waits <> ''")
    _index("entries_by_id", "entries", "event_id")
    _index("entries_by_reply", "entries", "reply_id")
    _index("entries_by_last_line", "entries", "last_ref")
    _index("entries_by_series", "entries", "series", "at")
    _index("entries_by_session", "entries", "session", "at")
    _index("entries_by_pace", "entries", "pace", "at")
    _index("entries_listed", "entries", "at", where="listed = 1")
    _index("entries_flagged", "entries", "at", where="flagged = 1")
    _index("entries_failed", "entries", "at", where="failed = 1")
    op.create_table(
        "series",
        *_keys(_KEY, "id"),
        *_columns(Text, "machine", "source", "client", "server", "method", "tool", "kind"),
        *_columns(BigInteger, "entries", "calls", "errors", "denied", "flagged", "last_at"),
    )
    op.create_table(
        "hours",
        *_keys(BigInteger, "hour"),
        *_keys(Text, "machine", "server"),
        *_columns(BigInteger, "calls", "errors", "denied", "flagged"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "findings",
        *_keys(_KEY, "id"),
        *_columns(Text, "machine", "server", "tool", "rule", "excerpt", "why", "event_id"),
        *_columns(SmallInteger, "severity", "in_call"),
        *_columns(BigInteger, "ref", "at", "accepted_at"),
    )


def _team_tables() -> None:
    op.create_table(
        "lines",
        *_keys(_KEY, "ref"),
        *_columns(_ID, "machine", "event_id"),
        *_columns(BigInteger, "received_at", "chain", "n"),
        *_columns(LargeBinary, "body"),
    )
    _index("lines_once", "lines", "event_id", "machine", unique=True)
    op.create_table(
        "backlog",
        *_keys(_KEY, "ref"),
        *_columns(Text, "machine"),
        *_columns(BigInteger, "events", "bytes", "received_at"),
    )
    op.create_table(
        "machines",
        *_keys(Text, "name"),
        *_columns(BigInteger, "first_at", "last_at", "events", "unchained", "stubs"),
    )
    op.create_table(
        "chains",
        *_keys(_KEY, "id"),
        *_columns(Text, "machine", "log_id", "spans"),
        *_columns(BigInteger, "pruned", "last_at"),
    )
    op.create_table(
        "definitions",
        *_keys(Text, "machine", "server", "kind", "name"),
        *_columns(Text, "fingerprint", "event_id"),
        *_columns(BigInteger, "at", "received_at"),
        *_columns(LargeBinary, "body"),
    )
    op.create_table(
        "tokens",
        *_keys(Text, "digest"),
        *_columns(Text, "name", "role"),
        *_columns(BigInteger, "created_at", "used_at", "revoked_at"),
    )
    _index("tokens_in_use", "tokens", "name", unique=True, where="revoked_at = 0")
    op.create_table(
        "sessions", *_keys(Text, "digest"), *_columns(Text, "token"), *_columns(BigInteger, "expires_at")
    )
    op.create_table(
        "approvals",
        *_keys(_ID, "id"),
        *_columns(Text, "machine", "status", "decided_by", "note"),
        *_columns(BigInteger, "requested_at", "expires_at", "held_until", "decided_at"),
        *_columns(LargeBinary, "question"),
    )
    _index("approvals_by_status", "approvals", "status", "machine")
    _index("approvals_by_decision", "approvals", "decided_at")


def _keys(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, primary_key=True, autoincrement=False) for name in names]


def _columns(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def _index(name: str, table: str, *columns: str, unique: bool = False, where: str = "") -> None:
    partial: dict[str, Any] = {"sqlite_where": text(where), "postgresql_where": text(where)} if where else {}
    op.create_index(name, table, list(columns), unique=unique, **partial)
