"""The index gains sessions. It is derived from the stored lines, so it is emptied and built again from them."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text, text

revision = "0002"
down_revision = "0001"

_KEY = BigInteger().with_variant(Integer, "sqlite")
_ID = Text().with_variant(Text(collation="C"), "postgresql")


def upgrade() -> None:
    _queue_all_lines()


def _queue_all_lines() -> None:
    """Empty the index, and put every stored line back in the backlog, in batches of consecutive refs.

    `findings` stays: it also holds breaks in chains, which no line records, and indexing replaces the rest.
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
