"""Tests that take `database` or `team` run on SQLite and again on PostgreSQL."""

from contextlib import closing

import pytest

from mcp_audit.team.db.migrations import open_database
from mcp_audit.team.routes import dashboard
from tests.team import postgres as postgresql
from tests.team.examples import serving


@pytest.fixture(scope="session")
def postgres():
    if not postgresql.INITDB:
        pytest.skip("PostgreSQL is not installed; see .ci/install.d/team.sh")
    with postgresql.running("fsync=off", "shared_buffers=32MB") as server:
        yield server


@pytest.fixture(scope="session")
def reused_database(postgres):
    """Emptying a database is much quicker than making one."""
    return postgres.new_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Where a database may be made."""
    if request.param == "sqlite":
        return str(tmp_path / "team.db")
    url = request.getfixturevalue("reused_database")
    emptying = f"DROP SCHEMA public CASCADE; CREATE SCHEMA public AUTHORIZATION {postgresql.OWNER}"
    request.getfixturevalue("postgres").run(emptying, url.rpartition("/")[2])
    return url


@pytest.fixture
def database(location):
    with closing(open_database(location)) as opened:
        yield opened


@pytest.fixture
def team(database, monkeypatch):
    monkeypatch.setattr(
        dashboard, "INDEX_WAIT_SECONDS", 60
    )  # on a loaded machine too, reads see all that was sent
    with serving(database) as served:
        yield served
