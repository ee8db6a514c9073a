"""What erasing needs, and the times that a machine cannot choose."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text, text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # Which lines an admin had the server write, and why an entry lacks its content.
    for table, name in ("lines", "author"), ("entries", "content"):
        op.add_column(table, Column(name, Text, nullable=False, server_default=""))
    is_admins = text("author <> ''")
    op.create_index(
        "lines_of_admins", "lines", ["machine", "ref"], sqlite_where=is_admins, postgresql_where=is_admins
    )
    key = BigInteger().with_variant(Integer, "sqlite")
    op.create_table("unfinished_erasures", Column("id", key, primary_key=True, autoincrement=False))
    if op.get_bind().dialect.name == "postgresql":
        op.execute("ALTER TABLE unfinished_erasures ENABLE ROW LEVEL SECURITY")
    for table, name in ("findings", "received_at"), ("sightings", "received_at"), ("chains", "clock"):
        op.add_column(table, Column(name, BigInteger, nullable=False, server_default="0"))
    for table in "findings", "sightings":
        of_line = f"SELECT received_at FROM lines WHERE lines.ref = {table}.ref"
        op.execute(f"UPDATE {table} SET received_at = coalesce(({of_line}), at)")
    # An earlier dismissal of a flow did not know its destination, so it covers nothing that was seen since.
    op.execute(
        "UPDATE findings SET accepted_at = 0 WHERE place = 'flow' AND accepted_at > 0 AND at > accepted_at"
    )
