"""The schema's history, as Alembic revisions in `versions/`. Whatever opens the database brings it up to date."""

import os

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import exc

from mcp_audit.errors import AuditError
from mcp_audit.team.db.database import Database, first_line

VERSION_TABLE = "mcp_audit_version"


def open_database(location: str | None) -> Database:
    database = Database(location)
    try:
        _upgrade(database)
    except BaseException:
        database.close()
        raise
    return database


def _upgrade(database: Database) -> None:
    config = Config()
    config.set_main_option("script_location", os.path.dirname(__file__).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    with database.altering() as connection:
        config.attributes["connection"] = connection
        found = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        try:
            if (revision := found.get_current_revision()) not in {None, *known}:
                raise AuditError(
                    f"a newer mcp-audit has changed {database} (to schema {revision}); upgrade this one"
                )
            command.upgrade(config, "head")
        except exc.DBAPIError as error:
            raise AuditError(
                f"cannot set up the tables in {database}: {first_line(error.orig)}; "
                "give the team server a database of its own, and connect as its owner"
            ) from None
