"""`collect` as a process, with the real tap and shipper."""

import datetime
import ipaddress
import json
import socket
import ssl
from contextlib import closing

import httpx
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from mcp_audit.approvals.opening import open_queue
from mcp_audit.config.load import load_settings
from mcp_audit.errors import AuditError
from mcp_audit.journal import record
from mcp_audit.team import server
from mcp_audit.team.db.migrations import open_database
from tests.support import mock_server
from tests.support.inprocess import audit, put
from tests.support.product import cli, wait_for, write_config
from tests.team.examples import Replica, Team, call, chained, stored


def certificate():
    """A self-signed one for 127.0.0.1, and its key."""
    key, today = Ed25519PrivateKey.generate(), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, today - datetime.timedelta(1), today + datetime.timedelta(1)
    )
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return put("cert.pem", builder.add_extension(address, False).sign(key, None).public_bytes(pem)), put(
        "key.pem", private
    )


def test_a_recorded_session_arrives_whole_and_a_later_rewrite_is_caught(home, tmp_path):
    log = home / "logs" / "events.jsonl"
    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"}) + "\n"

    def record_and_ship():
        assert cli("run", "--", *mock_server.COMMAND, input=ping).returncode == 0
        assert cli("ship", "--sink", sink, "--history").returncode == 0

    with Replica(tmp_path) as replica, closing(open_database(None)) as database:
        replica.wait_until_up()
        team = Team(replica.url, database)
        sink = f"hosted+http://:{team.token('laptop')}@127.0.0.1:{replica.port}"
        record_and_ship()
        first = log.read_bytes().splitlines()
        assert stored(database) == first
        machine = team.machine("laptop")
        assert machine["chain"] == "intact"
        assert audit("verify", "--head", machine["logs"][0]["head"])[0] == 0

        # Somebody covers their tracks, well enough that the log alone shows nothing.
        log.write_bytes(first[0] + b"\n")
        log.with_name("events.jsonl.lock").unlink()
        record_and_ship()
        assert audit("verify")[0] == 0
        assert audit("verify", "--head", machine["logs"][0]["head"])[0] == 1
        assert [found["rule"] for found in team.machine("laptop")["breaks"]] == ["chain_rewind"]
        assert stored(database)[: len(first)] == first
        wait_for(lambda: 'ALERT chain_rewind on machine "laptop"' in replica.said())
        assert team.token("laptop") not in replica.said()


def test_with_tls_it_serves_browsers_and_approvals_and_retention_runs(home, tmp_path):
    cert, key = certificate()
    flags = ["--tls-cert", cert, "--tls-key", key, "--retention", "1s"]
    with Replica(tmp_path, *flags) as replica, closing(open_database(None)) as database:
        replica.wait_until_up()
        team = Team(f"https://127.0.0.1:{replica.port}", database)
        team.http = httpx.Client(
            base_url=team.url, verify=ssl.create_default_context(cafile=cert), trust_env=False
        )
        with team.http:
            signed_in = team.http.post("/", data={"token": team.token("admin")}, headers={"Origin": team.url})
            assert "Secure" in signed_in.headers["Set-Cookie"]
            assert team.send("laptop", chained(call()))["stored"] == 2
        wait_for(lambda: "retention deleted 2 events" in replica.said())
        assert stored(database) == []

        config = f"approvals:\n  server: {team.url}\n  token_file: {put('token', team.token('laptop'))}\n"
        write_config(home, f"{config}  ca_file: {cert}\n")
        assert open_queue(load_settings(), record).pending() == []
        write_config(home, config)
        with pytest.raises(AuditError, match="CERTIFICATE_VERIFY_FAILED"):
            open_queue(load_settings(), record).pending()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--listen", "0.0.0.0:0"], "--behind-proxy"),
        (["--listen", ":0"], "--behind-proxy"),
        (["--listen", "nonsense"], "not an address"),
        (["--tls-key", "key.pem"], "needs --tls-cert"),
        (["--tls-cert", "missing.pem"], "cannot load --tls-cert"),
        (["--retention", "90"], "with its unit"),
        (["--retention", "soon"], "with its unit"),
    ],
)
def test_it_refuses_to_start_and_says_why(flags, cause, home):
    code, said = audit("collect", *flags)
    assert code == 2 and cause in said
    assert not home.exists()


def test_tls_or_a_proxy_lets_it_leave_loopback():
    options = server.Options("0.0.0.0:0", None, None, None, False, None, 0)
    cert, key = map(str, certificate())
    for allowed in (options._replace(behind_proxy=True), options._replace(tls_cert=cert, tls_key=key)):
        server.check_tls("0.0.0.0", allowed)
    with pytest.raises(AuditError, match="in the clear"):
        server.check_tls("0.0.0.0", options)


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, said = audit("collect", "--listen", taken.getsockname()[1])
    assert code == 2 and "choose another port" in said
