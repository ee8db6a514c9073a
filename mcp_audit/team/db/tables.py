"""The tables that a team has besides those of the index. A change here or there needs a migration."""

from typing import Any

from sqlalchemy import BigInteger, Column, Index, LargeBinary, MetaData, Table, Text, text

from mcp_audit.index.tables import ID, KEY

metadata = MetaData()


def _columns(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


# `body` is bytes, not text or JSON: PostgreSQL refuses a NUL in either, and the chain covers the exact bytes.
lines = Table(
    "lines",
    metadata,
    Column("ref", KEY, primary_key=True, autoincrement=False),
    *_columns(ID, "machine", "event_id"),
    *_columns(BigInteger, "received_at", "chain", "n"),  # `chain` and `n` are 0 for an unchained line
    *_columns(LargeBinary, "body"),
    Index("lines_once", "event_id", "machine", unique=True),
)

# The batches that the index has yet to take in. The lines of one have consecutive refs.
backlog = Table(
    "backlog",
    metadata,
    Column("ref", KEY, primary_key=True, autoincrement=False),
    *_columns(Text, "machine"),
    *_columns(BigInteger, "events", "bytes", "received_at"),
)

# Counts are of all that was ever stored; retention does not lower them.
machines = Table(
    "machines",
    metadata,
    Column("name", Text, primary_key=True),
    *_columns(BigInteger, "first_at", "last_at", "events", "unchained", "stubs"),
)

# One for each log of each machine; see `continuity.Chain`.
chains = Table(
    "chains",
    metadata,
    Column("id", KEY, primary_key=True, autoincrement=False),
    *_columns(Text, "machine", "log_id", "spans"),
    *_columns(BigInteger, "pruned", "last_at"),
    # The last line that the enrolled key signed, and when the first line after it arrived; 0 for none.
    *_columns(BigInteger, "signed", "unsigned_since"),
)

# The public key that a machine enrolled with, and another that waits for an admin, if it has offered one. Both are PEM.
signing_keys = Table(
    "signing_keys",
    metadata,
    Column("machine", Text, primary_key=True),
    *_columns(Text, "enrolled", "offered"),
    *_columns(BigInteger, "enrolled_at", "verified_at"),
)

# What each machine last reported about verifying its own log. `report` is a `log.verify.LogCheck` as JSON.
log_checks = Table(
    "log_checks",
    metadata,
    Column("machine", Text, primary_key=True),
    *_columns(Text, "report"),
    *_columns(BigInteger, "received_at"),
)

# The server's own findings that a replica has sent to a sink, or is sending until `claimed_until`.
announcements = Table(
    "announcements",
    metadata,
    Column("id", KEY, primary_key=True, autoincrement=False),
    *_columns(BigInteger, "claimed_until", "sent_at"),
)

# What each joined machine last said: the version of the team's policy that it runs, or that it has left.
members = Table(
    "members",
    metadata,
    Column("machine", Text, primary_key=True),
    *_columns(Text, "policy", "problem"),
    *_columns(BigInteger, "at", "has_left"),
)

definitions = Table(
    "definitions",
    metadata,
    Column("machine", Text, primary_key=True),
    Column("server", Text, primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    *_columns(Text, "fingerprint", "event_id"),
    *_columns(BigInteger, "at", "received_at"),
    *_columns(LargeBinary, "body"),
)

# An admin's reason for a difference in the fleet. `sides` is JSON: the fingerprint that each machine had then.
explanations = Table(
    "explanations",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("server", "kind", "name")),
    *_columns(Text, "sides", "made_by", "reason"),
    *_columns(BigInteger, "at"),
)

# A machine is retired for as long as it has sent no more than `events`.
retirements = Table(
    "retirements",
    metadata,
    Column("machine", Text, primary_key=True),
    *_columns(Text, "made_by", "reason"),
    *_columns(BigInteger, "at", "events"),
)

tokens = Table(
    "tokens",
    metadata,
    Column("digest", Text, primary_key=True),
    *_columns(Text, "name", "role"),
    *_columns(BigInteger, "created_at", "used_at", "revoked_at"),
    Index(
        "tokens_in_use",
        "name",
        unique=True,
        sqlite_where=text("revoked_at = 0"),
        postgresql_where=text("revoked_at = 0"),
    ),
)

# A browser's cookie, which stands for a token so that the token itself is not kept there.
sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    *_columns(Text, "token"),
    *_columns(BigInteger, "expires_at"),
)

approvals = Table(
    "approvals",
    metadata,
    Column("id", ID, primary_key=True),
    *_columns(Text, "machine", "status", "decided_by", "note"),
    # `held_until` is when a waiting call counts as gone, unless it asks again; 0 means never, as for `expires_at`.
    # Once it is approved, that is when its machine must have fetched the answer, and 0 when it has.
    *_columns(BigInteger, "requested_at", "expires_at", "held_until", "decided_at"),
    *_columns(LargeBinary, "question"),
    Index("approvals_by_status", "status", "machine"),
    Index("approvals_by_lease", "status", "held_until"),
    Index("approvals_by_decision", "decided_at"),
)
