"""Opening and migrating."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from sqlalchemy import inspect

from mcp_audit.log import chain
from mcp_audit.team.db import migrations, tables
from mcp_audit.team.db.batch import MAX_EVENTS
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.migrations import VERSION_TABLE, open_database
from tests.support.inprocess import audit, put
from tests.support.product import free_port
from tests.team.examples import body_of, call, chained, serving, stored
from tests.team.postgres import PASSWORD

SAMPLES = Path(__file__).parents[1] / "samples"
ON_YOUR_MARKS = """
import sys, psycopg
from mcp_audit.team.db.migrations import open_database
input("ready\\n")
open_database(sys.argv[1])
"""


def refusal(location):
    code, said = audit("tokens", "list", "--database", location)
    assert code == 2
    return said


def test_the_migrations_make_the_tables_that_the_code_uses(database):
    with database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []


def test_processes_that_start_together_on_an_empty_database_all_succeed(location):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    starters = [subprocess.Popen([sys.executable, "-c", ON_YOUR_MARKS, location], **pipes) for _ in range(3)]
    for starter in starters:
        starter.stdout.readline()
    for starter in starters:
        os.write(starter.stdin.fileno(), b"\n")
    assert [(starter.communicate()[1], starter.returncode) for starter in starters] == [(b"", 0)] * 3


def test_a_newer_schema_is_left_alone(database, location):
    with database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    assert "a newer mcp-audit" in refusal(location)


def test_somebody_elses_table_stops_the_start_and_nothing_is_half_made(location):
    with closing(Database(location)) as foreign:
        with foreign.writing() as connection:
            connection.exec_driver_sql("CREATE TABLE tokens (theirs text)")
        assert "a database of its own" in refusal(location)
        assert inspect(foreign.engine).get_table_names() == ["tokens"]


def restore(location, sample):
    """Load a sample, which is a dump of SQLite. For PostgreSQL, its rows go into the tables of its version."""
    with closing(sqlite3.connect(":memory:" if "://" in location else location)) as dump:
        dump.executescript((SAMPLES / sample).read_text(encoding="utf-8"))
        if "://" not in location:
            return
        with closing(Database(location)) as database, database.altering() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", os.path.dirname(migrations.__file__))
            command.upgrade(config, dump.execute(f"SELECT * FROM {VERSION_TABLE}").fetchone()[0])
            for table in set(inspect(connection).get_table_names()) - {VERSION_TABLE}:
                rows = dump.execute(f"SELECT * FROM {table}")
                names = [column[0] for column in rows.description]
                for row in rows:
                    statement = (
                        f"INSERT INTO {table} ({', '.join(names)}) VALUES ({', '.join(['%s'] * len(row))})"
                    )
                    connection.exec_driver_sql(statement, row)
            connection.exec_driver_sql("SELECT setval('line_refs', 1000)")


def test_a_version_3_database_opens_whole(location):
    restore(location, "team-v3/team.sql")
    with closing(open_database(location)) as database, serving(database) as team:
        found = {
            one["rule"]: one
            for one in team.read("/api/findings", everything=1, since="2026-12-01")["findings"]
        }
        statuses = {"clock_set_back": "open", "machine_left": "open", "instruction_override": "dismissed"}
        assert {rule: one["status"] for rule, one in found.items()} == statuses
        late = found["instruction_override"]
        assert (late["last_seen"][:4], late["arrived_at"][:4], late["owner_note"]["status"]) == (
            "2019",
            "2026",
            "resolved",
        )
        assert team.read("/api/fleet/server", name="files")["explained"] == 1
        assert team.machine("spare")["retired"]["reason"] == "sold"
        assert [one["status"] for one in team.read("/v1/approvals", history=5)["history"]] == ["approved"]
        headers = {"Authorization": f"Bearer mcpa_{'0' * 64}"}
        assert [one["by"] for one in team.http.get("/v1/reviews", headers=headers).json()["reviews"]] == [
            "admin"
        ]
        head = next(filter(chain.link_of, reversed(stored(database, "laptop"))))
        assert team.http.post(
            "/v1/events", content=body_of(chained(call(), after=head)), headers=headers
        ).is_success
        report = team.read("/v1/verify")["machines"]["laptop"]
        assert (report["ok"], report["lines"], report["erased_lines"]) == (True, 8, 1)


def test_a_version_2_database_opens_and_keeps_its_reviews(location):
    restore(location, "team-v2/team.sql")
    with closing(open_database(location)) as database, serving(database) as team:
        found = {one["rule"]: one for one in team.read("/api/findings", everything=1)["findings"]}
        # The flow was seen again after a dismissal that did not know its destination.
        statuses = {"chain_gap": "open", "data_flow": "open", "instruction_override": "dismissed"}
        assert {rule: one["status"] for rule, one in found.items()} == statuses
        assert found["instruction_override"]["review"]["by"] == "admin"
        assert [one["arrived_at"] for one in found.values()] == [None] * 3
        headers = {"Authorization": f"Bearer mcpa_{'0' * 64}"}
        body = body_of(chained(call(), after=stored(database, "laptop")[-1]))
        assert team.http.post("/v1/events", content=body, headers=headers).json()["stored"] == 2
        assert len(team.read("/api/calls", machine="laptop", tool="read")["rows"]) == 2
        erasure = {"secret": "correct-horse-battery", "reason": "a password"}
        assert team.request("admin", "POST", "/v1/erase", json=erasure).json()["stubs"] == 1
        reports = team.read("/v1/verify")["machines"]
        assert (reports["laptop"]["ok"], reports["laptop"]["lines"], reports["desktop"]["ok"]) == (
            True,
            11,
            False,
        )


def test_a_version_1_database_opens_and_its_chain_goes_on(location):
    restore(location, "v1/team/team.sql")
    with closing(open_database(location)) as database, serving(database) as team:
        assert [row["tool_name"] for row in team.read("/api/calls")["rows"]] == ["read"]
        assert team.read("/api/fleet")["servers"][0]["tools"] == 1
        assert [one["status"] for one in team.read("/v1/approvals", history=5)["history"]] == ["approved"]
        headers = {"Authorization": f"Bearer mcpa_{'0' * 64}"}
        body = body_of(chained(call(), after=stored(database)[-1]))
        assert team.http.post("/v1/events", content=body, headers=headers).json()["stored"] == 2
        assert [(log["first"], log["last"], log["missing"]) for log in team.machine("laptop")["logs"]] == [
            (1, 5, [])
        ]


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_by_default_it_is_a_private_file_in_the_home(home):
    with closing(open_database(None)):
        modes = {path.name: path.stat().st_mode & 0o777 for path in (home / "team").iterdir()}
    assert modes["team.db"] == 0o600 == max(modes.values())
    assert (home / "team").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("mysql://u:SECRET@127.0.0.1/x", "--database takes"),
        ("postgresql://u:SECRET@x@127.0.0.1/x", "percent-encode"),
        ("postgresql://u:SECRET@127.0.0.1:port/x", "--database takes"),
        ("host=127.0.0.1 password=SECRET", "--database takes"),
        ("postgresql:/u:SECRET@127.0.0.1/x", "--database takes"),
        ("sqlite://", "--database takes"),
        ("postgres://u:SECRET@127.0.0.1:{port}/x?password=SECRET", "cannot use the database"),
        ("notes.txt", "not a database"),
    ],
)
def test_a_wrong_location_is_explained_without_its_password(location, cause):
    put("notes.txt", "Not a database. " * 20)
    said = refusal(location.format(port=free_port()))
    assert cause in said and "SECRET" not in said
    assert not any("SECRET" in str(path) for path in Path().rglob("*"))


def test_without_psycopg_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    assert "`postgres` extra" in refusal("postgresql://127.0.0.1/x")


def test_postgresql_must_be_utf8(postgres):
    said = refusal(postgres.new_database("ENCODING 'LATIN1' TEMPLATE template0"))
    assert "UTF8" in said and PASSWORD not in said


def test_postgresql_shows_other_roles_nothing_and_reserves_refs_for_a_whole_batch(postgres):
    location = postgres.new_database()
    open_database(location).close()
    name = location.rpartition("/")[2]
    assert postgres.run("SELECT DISTINCT rowsecurity FROM pg_tables WHERE schemaname = 'public'", name) == [
        (True,)
    ]
    assert postgres.run("SELECT increment_by FROM pg_sequences", name)[0][0] >= MAX_EVENTS
