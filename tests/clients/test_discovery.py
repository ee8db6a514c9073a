import json
import os

import pytest

from mcp_audit.clients.discovery import discover
from mcp_audit.clients.launching import launch_of
from mcp_audit.errors import AuditError
from tests.support.inprocess import audit, put
from tests.support.product import MCP_AUDIT

SERVERS = {
    "local": {
        "command": "srv",
        "args": ["${workspaceFolder}", "${MISSING:-x}"],
        "env": {"A": "${env:SOURCE}"},
        "envFile": "dev.env",
    },
    "remote": {"type": "http", "url": "https://h/mcp", "headers": {"K": "${env:SOURCE}"}},
    "asks": {"command": "srv", "env": {"KEY": "${input:key}"}, "disabled": True},
}


@pytest.fixture(params=["unwrapped", "wrapped"])
def found(request, home, monkeypatch):
    monkeypatch.setenv("SOURCE", "value")
    put("dev.env", '# note\nexport B="two words"\n')
    put(".vscode/mcp.json", json.dumps({"servers": SERVERS}))
    if request.param == "wrapped":
        audit("wrap", "--yes")
    servers = {server.name: server for server in discover(str(home)).servers}
    assert bool(servers["local"].tap) == (request.param == "wrapped")
    return servers


def test_a_server_is_described_as_it_would_be_without_us(found):
    assert {name: server.original for name, server in found.items()}["remote"] == SERVERS["remote"]
    assert found["local"].command == ("srv", "${workspaceFolder}", "${MISSING:-x}")
    assert [server.enabled for server in found.values()] == [True, True, False]


def test_launching_fills_in_what_the_client_would(found):
    assert launch_of(found["local"]) == (
        ["srv", os.getcwd(), "x"],
        {"A": "value", "B": "two words"},
        os.getcwd(),
    )
    argv, env, _ = launch_of(found["remote"])
    assert argv[:3] == [MCP_AUDIT, "connect", "https://h/mcp"]
    assert env["MCP_AUDIT_HEADER_K"] == "value"
    with pytest.raises(AuditError, match=r"only its client can fill in \$\{input:key\}"):
        launch_of(found["asks"])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_env_file_is_read_as_dotenv_without_interpolation(found, newline):
    text = 'B=plain # note\nC="two\nlines"\nD=${SOURCE}\nE="it\'s\'"\nF=C:\\new\nUNSET\n'
    put("dev.env", text.replace("\n", newline).encode("utf-8-sig"))
    expected = {"A": "value", "B": "plain", "C": "two\nlines", "D": "${SOURCE}", "E": "it's'", "F": "C:\\new"}
    assert launch_of(found["local"]).env == expected


@pytest.mark.parametrize(
    ("encoding", "value", "line"), [("utf-16", "e", 1), ("utf-16-le", "e", 1), ("cp1252", "é", 2)]
)
def test_scan_names_an_env_file_that_is_not_utf_8(found, encoding, value, line):
    put("dev.env", f"A=1\nB={value}\n".encode(encoding))
    code, output = audit("scan", "--yes", "--server-name", "local", "--json")
    assert (code, f"dev.env:{line}: not UTF-8; save it as UTF-8" in output) == (2, True)
