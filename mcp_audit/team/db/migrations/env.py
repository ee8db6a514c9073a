"""Alembic runs this file. The connection is already in a transaction that holds the schema's lock."""

from alembic import context

from mcp_audit.team.db.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
