"""The index gains sessions and reviews of findings. It is emptied, and built again from the stored lines."""

from hashlib import sha256
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text, text

revision = "0002"
down_revision = "0001"

_KEY = BigInteger().with_variant(Integer, "sqlite")
_ID = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    _fold_findings()
    _add_columns("entries", Text, "''", "rpc_key")
    _queue_all_lines()
    _add_sessions()
    _add_log_checks()
    _add_fleet_reviews()


def _fold_findings() -> None:
    """Findings gain ids, counts and reviews. Those that came from lines are deleted here, and indexed again."""
    op.execute("DELETE FROM findings WHERE NOT (server = '' AND rule LIKE 'chain%')")
    _add_columns("findings", Text, "''", "public_id", "place", "state")
    _add_columns("findings", BigInteger, "1", "times")
    _add_columns("findings", BigInteger, "0", "first_at")
    connection = op.get_bind()
    for key in connection.scalars(text("SELECT id FROM findings")).all():
        names = {"key": key, "public_id": sha256(str(key).encode()).hexdigest()[:12]}
        connection.execute(text("UPDATE findings SET public_id = :public_id WHERE id = :key"), names)
    op.create_table(
        "sightings",
        Column("id", _KEY, primary_key=True, autoincrement=False),
        *(Column(name, Text, nullable=False) for name in ("machine", "evidence")),
        *(Column(name, BigInteger, nullable=False) for name in ("finding", "times", "first_at", "ref", "at")),
    )
    op.create_index("sightings_by_finding", "sightings", ["finding"])
    if connection.dialect.name == "postgresql":
        op.execute("ALTER TABLE sightings ENABLE ROW LEVEL SECURITY")


def _add_sessions() -> None:
    _add_columns("entries", BigInteger, "0", "origin", "owner")
    _add_columns("entries", Text, "''", "call_id")
    op.drop_index("entries_by_session", "entries")
    op.create_index("entries_by_origin", "entries", ["origin", "at"])
    for name, columns, where in (
        ("entries_by_owner", ["owner", "origin"], "owner <> 0"),
        ("entries_by_twin", ["twin"], "twin <> 0"),
        ("entries_by_call", ["call_id"], "call_id <> ''"),
    ):
        op.create_index(name, "entries", columns, sqlite_where=text(where), postgresql_where=text(where))
    keys = ("connection", "conversation", "process")
    op.create_table(
        "origins",
        Column("id", _KEY, primary_key=True, autoincrement=False),
        *(Column(name, Text, nullable=False) for name in ("machine", "source", "cwd")),
        *(Column(name, _ID, nullable=False) for name in keys),
    )
    for name in keys:
        op.create_index(f"origins_by_{name}", "origins", [name])
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE origins ENABLE ROW LEVEL SECURITY")


def _add_log_checks() -> None:
    _add_columns("chains", BigInteger, "0", "signed", "unsigned_since")
    for table, key, texts, numbers in (
        ("signing_keys", ("machine", Text), ("enrolled", "offered"), ("enrolled_at", "verified_at")),
        ("members", ("machine", Text), ("policy", "problem"), ("at", "has_left")),
        ("log_checks", ("machine", Text), ("report",), ("received_at",)),
        ("announcements", ("id", _KEY), (), ("claimed_until", "sent_at")),
    ):
        op.create_table(
            table,
            Column(*key, primary_key=True, autoincrement=False),
            *(Column(name, Text, nullable=False) for name in texts),
            *(Column(name, BigInteger, nullable=False) for name in numbers),
        )
        if op.get_bind().dialect.name == "postgresql":
            op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")


def _add_fleet_reviews() -> None:
    for table, keys, texts, numbers in (
        ("explanations", ("server", "kind", "name"), ("sides", "made_by", "reason"), ("at",)),
        ("retirements", ("machine",), ("made_by", "reason"), ("at", "events")),
    ):
        op.create_table(
            table,
            *(Column(name, Text, primary_key=True) for name in keys),
            *(Column(name, Text, nullable=False) for name in texts),
            *(Column(name, BigInteger, nullable=False) for name in numbers),
        )
        if op.get_bind().dialect.name == "postgresql":
            op.execute(f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
    # Nothing says whether the stored listings came in pages, so each may have.
    op.execute(
        """
        INSERT INTO definitions (machine, server, kind, name, fingerprint, event_id, at, received_at, body)
        SELECT machine, server, 'paged', kind, '', '', max(at), max(received_at), ''
        FROM definitions WHERE kind IN ('tool', 'prompt') GROUP BY machine, server, kind
        """
    )
    # Nor does anything say that an earlier approval came too late.
    op.execute("UPDATE approvals SET held_until = 0 WHERE status = 'approved'")
    op.create_index("approvals_by_lease", "approvals", ["status", "held_until"])


def _queue_all_lines() -> None:
    """Empty the index, and put every stored line back in the backlog, in batches of consecutive refs.

    `findings` stays: what is left in it are breaks in chains, which no line records.
    """
    for table in ("entries", "series", "hours", "backlog"):
        op.execute(f"DELETE FROM {table}")
    op.execute(
        """
        INSERT INTO backlog (ref, machine, events, bytes, received_at)
        SELECT min(ref), machine, count(*), sum(size), min(received_at)
        FROM (
            SELECT ref, machine, received_at, length(body) AS size,
                   ref - row_number() OVER (PARTITION BY machine, received_at ORDER BY ref) AS run
            FROM lines
        ) AS numbered
        GROUP BY machine, received_at, run
        """
    )


def _add_columns(table: str, kind: Any, default: str, *names: str) -> None:
    for name in names:
        op.add_column(table, Column(name, kind, nullable=False, server_default=text(default)))
