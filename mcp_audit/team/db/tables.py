"""A team's tables, as SQLAlchemy's: those of the index, and its own. A change to either needs a migration."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, SmallInteger, Text, TextClause, text

from mcp_audit.index import sql
from mcp_audit.index import tables as index_tables
from mcp_audit.index.tables import BYTES, DOUBLE, ID, KEY, NUMBER, SMALL, TEXT, Index, Table, of_kind

metadata = sqlalchemy.MetaData()

_TYPES: dict[str, Any] = {
    KEY: BigInteger().with_variant(Integer, "sqlite"),
    ID: Text().with_variant(Text(collation="C"), "postgresql"),
    NUMBER: BigInteger,
    SMALL: SmallInteger,
    DOUBLE: Double,
    TEXT: Text,
    BYTES: LargeBinary,
}


def _table(
    name: str, key: tuple[str, ...], columns: dict[str, str], indexes: tuple[Index, ...] = ()
) -> sqlalchemy.Table:
    """Only the migrations create tables, so an index's condition is not passed on."""
    return sqlalchemy.Table(
        name,
        metadata,
        *(
            Column(column, _TYPES[kind], primary_key=column in key, nullable=False, autoincrement=False)
            for column, kind in columns.items()
        ),
        *(sqlalchemy.Index(index.name, *index.columns, unique=index.unique) for index in indexes),
        info={"plain": Table(name, key, columns, indexes)},
    )


def plain(table: sqlalchemy.Table) -> Table:
    """The table as `index.sql` takes it."""
    described: Table = table.info["plain"]
    return described


def upsert(
    table: sqlalchemy.Table, replaced: Sequence[str], summed: Sequence[str] = (), where: str = "true"
) -> TextClause:
    """SQLAlchemy's own upsert is slow to build, and differs by dialect."""
    return text(sql.upsert(plain(table), replaced, summed, where=where))


_OF_INDEX = {table.name: _table(*table) for table in index_tables.ALL}
entries, series, origins = _OF_INDEX["entries"], _OF_INDEX["series"], _OF_INDEX["origins"]
findings, sightings = _OF_INDEX["findings"], _OF_INDEX["sightings"]

# `body` is bytes, not text or JSON: PostgreSQL refuses a NUL in either, and the chain covers the exact bytes.
lines = _table(
    "lines",
    ("ref",),
    {
        "ref": KEY,
        **of_kind(ID, "machine", "event_id"),
        **of_kind(NUMBER, "received_at", "chain", "n"),  # `chain` and `n` are 0 for an unchained line
        "body": BYTES,
        "author": TEXT,  # the admin for whom the server wrote the line; empty if the machine sent it
    },
    (
        Index("lines_once", ("event_id", "machine"), unique=True),
        Index("lines_of_admins", ("machine", "ref"), "author <> ''"),
    ),
)

# The batches that the index has yet to take in. The lines of one have consecutive refs.
backlog = _table(
    "backlog", ("ref",), {"ref": KEY, "machine": TEXT, **of_kind(NUMBER, "events", "bytes", "received_at")}
)

# A row is added with each erasure, and deleted once the database's files have been rewritten.
unfinished_erasures = _table("unfinished_erasures", ("id",), {"id": KEY})

# Counts are of all that was ever stored; retention does not lower them.
machines = _table(
    "machines",
    ("name",),
    {"name": TEXT, **of_kind(NUMBER, "first_at", "last_at", "events", "unchained", "stubs")},
)

# One for each log of each machine; see `continuity.Chain`.
chains = _table(
    "chains",
    ("id",),
    {
        "id": KEY,
        **of_kind(TEXT, "machine", "log_id", "spans"),
        **of_kind(NUMBER, "pruned", "last_at"),
        # The last line that the enrolled key signed, and when the first line after it arrived; 0 for none.
        **of_kind(NUMBER, "signed", "unsigned_since"),
        "clock": NUMBER,  # the latest time that its live traffic has had
    },
)

# The public key that a machine enrolled with, and another that waits for an admin, if it has offered one. Both are PEM.
signing_keys = _table(
    "signing_keys",
    ("machine",),
    {
        "machine": TEXT,
        **of_kind(TEXT, "enrolled", "offered"),
        **of_kind(NUMBER, "enrolled_at", "verified_at"),
    },
)

# What each machine last reported about verifying its own log. `report` is a `log.verify.LogCheck` as JSON.
log_checks = _table("log_checks", ("machine",), {"machine": TEXT, "report": TEXT, "received_at": NUMBER})

# The server's own findings that a replica has sent to a sink, or is sending until `claimed_until`.
announcements = _table("announcements", ("id",), {"id": KEY, **of_kind(NUMBER, "claimed_until", "sent_at")})

# What each joined machine last said: the version of the team's policy that it runs, or that it has left.
members = _table(
    "members",
    ("machine",),
    {"machine": TEXT, **of_kind(TEXT, "policy", "problem"), **of_kind(NUMBER, "at", "has_left")},
)

definitions = _table(
    "definitions",
    ("machine", "server", "kind", "name"),
    {
        "machine": TEXT,
        "server": TEXT,
        "kind": TEXT,
        "name": TEXT,
        **of_kind(TEXT, "fingerprint", "event_id"),
        **of_kind(NUMBER, "at", "received_at"),
        "body": BYTES,
    },
)

# An admin's reason for a difference in the fleet. `sides` is JSON: the fingerprint that each machine had then.
explanations = _table(
    "explanations",
    ("server", "kind", "name"),
    {**of_kind(TEXT, "server", "kind", "name"), **of_kind(TEXT, "sides", "made_by", "reason"), "at": NUMBER},
)

# A machine is retired for as long as it has sent no more than `events`.
retirements = _table(
    "retirements",
    ("machine",),
    {"machine": TEXT, **of_kind(TEXT, "made_by", "reason"), **of_kind(NUMBER, "at", "events")},
)

tokens = _table(
    "tokens",
    ("digest",),
    {
        "digest": TEXT,
        **of_kind(TEXT, "name", "role"),
        **of_kind(NUMBER, "created_at", "used_at", "revoked_at"),
    },
    (Index("tokens_in_use", ("name",), "revoked_at = 0", unique=True),),
)

# A browser's cookie, which stands for a token so that the token itself is not kept there.
sessions = _table("sessions", ("digest",), {"digest": TEXT, "token": TEXT, "expires_at": NUMBER})

approvals = _table(
    "approvals",
    ("id",),
    {
        "id": ID,
        **of_kind(TEXT, "machine", "status", "decided_by", "note"),
        # `held_until` is when a waiting call counts as gone, unless it asks again; 0 means never, as for `expires_at`.
        # Once it is approved, that is when its machine must have fetched the answer, and 0 when it has.
        **of_kind(NUMBER, "requested_at", "expires_at", "held_until", "decided_at"),
        "question": BYTES,
    },
    (
        Index("approvals_by_status", ("status", "machine")),
        Index("approvals_by_lease", ("status", "held_until")),
        Index("approvals_by_decision", ("decided_at",)),
    ),
)
