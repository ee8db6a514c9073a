import hashlib
import json

import pytest

from mcp_audit.team.db import tables, tokens
from tests.support.inprocess import audit
from tests.support.product import cli


def test_create_prints_the_token_alone_and_keeps_only_its_hash(location, database):
    made = cli("tokens", "create", "laptop", "--role", "agent", "--database", location)
    (token,) = made.stdout.split("\n")[:-1]
    assert (made.returncode, made.stderr) == (0, "")
    assert tokens.owner_of(database, token) == ("laptop", "agent")
    with database.reading() as connection:
        row = connection.execute(tables.tokens.select()).one()
    assert row.digest == hashlib.sha256(token.encode()).hexdigest() and token[5:] not in str(row)


def test_a_name_has_one_token_in_use_and_may_get_another(location, database, monkeypatch):
    monkeypatch.setenv("MCP_AUDIT_DATABASE", location)
    old = audit("tokens", "create", "ana@example.com", "--role", "ADMIN")[1].strip()
    code, said = audit("tokens", "create", "ana@example.com", "--role", "agent")
    assert code == 2 and "tokens revoke ana@example.com" in said
    assert tokens.owner_of(database, old).role == "admin"
    assert [audit("tokens", "revoke", "ana@example.com")[0] for _ in range(2)] == [0, 2]
    new = audit("tokens", "create", "ana@example.com", "--role", "admin")[1].strip()
    listed = json.loads(audit("tokens", "list", "--json")[1])["tokens"]
    assert [(bool(one["last_used_at"]), bool(one["revoked_at"])) for one in listed] == [
        (True, True),
        (False, False),
    ]
    table = audit("tokens", "list")[1]
    assert table.count("ana@example.com") == 2 and "mcpa_" not in table
    assert tokens.owner_of(database, old) is None and tokens.owner_of(database, new)


@pytest.mark.parametrize("name", ["", "two words", "a\x1b[2J", "x" * 101, "../up", "\udcff"])
def test_a_name_is_plain(name):
    for words in (["create", name, "--role", "agent"], ["revoke", name]):
        code, said = audit("tokens", *words)
        assert code == 2 and "\x1b" not in said and repr(name) in said
