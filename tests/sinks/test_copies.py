"""The sinks and detectors may not import mcp_audit, so they keep copies of a few things. These must agree."""

import ssl
import time

import pytest
import truststore

from mcp_audit.cli.views.cells import local_time
from mcp_audit.index.filters import format_moment
from mcp_audit.log.event import SEVERITIES
from mcp_audit.system.tls import client_context
from mcp_audit.units import format_time, parse_time
from mcp_audit.wire.address import is_loopback, join_address
from mcp_audit_detectors import finding
from mcp_audit_sinks import entry, selection
from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.tls import tls_context


def destination(url="https://example.com", **settings):
    return Destination(type="webhook", url=url, **settings)


@pytest.fixture
def in_tokyo():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def test_severities_are_the_same_everywhere():
    assert SEVERITIES == finding.SEVERITIES == selection.SEVERITIES


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-01-31T12:00:00Z",
        "2026-01-31T12:00:00",
        "2026-01-31T12:00:00.000000999Z",
        "2026-01-31T07:00:00-05:00",
    ],
)
def test_a_timestamp_is_one_moment_to_every_reader(in_tokyo, stamp):
    assert format_time(parse_time(stamp)) == "2026-01-31T12:00:00.000000Z"
    assert entry.epoch_micros({"timestamp": stamp}) * 1000 == parse_time(stamp)
    assert local_time(stamp) == "2026-01-31 21:00:00"


@pytest.mark.parametrize(
    "stamp",
    [
        "0001-01-01T00:00:00.000000Z",
        "1969-12-31T23:59:59.500000Z",
        "9999-12-31T23:59:59.999999Z",
        pytest.param(entry.sample().event["timestamp"], id="sample"),
    ],
)
def test_every_writer_spells_a_timestamp_alike(stamp):
    assert format_time(parse_time(stamp)) == format_moment(parse_time(stamp) // 1000) == stamp


@pytest.mark.parametrize(
    ("host", "expected"),
    [(host, True) for host in ("localhost", "LocalHost.", "127.0.0.1", "127.8.9.1", "::1")]
    + [(host, False) for host in ("localhost.example.com", "127.0.0.1.example.com", "0.0.0.0", "::")],
)
def test_the_same_hosts_are_loopback(host, expected):
    assert is_loopback(host) == destination(f"http://{join_address(host, 80)}").is_loopback == expected


@pytest.mark.parametrize("named_by", [None, "ca_file", "SSL_CERT_FILE"])
def test_the_same_authorities_are_trusted(monkeypatch, certificate, named_by):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    monkeypatch.delenv("SSL_CERT_DIR", raising=False)
    if named_by == "SSL_CERT_FILE":
        monkeypatch.setenv(named_by, str(certificate[0]))
    ca_file = certificate[0] if named_by == "ca_file" else None
    for context in client_context(ca_file), tls_context(destination(ca_file=ca_file)):
        assert context.check_hostname and context.verify_mode == ssl.CERT_REQUIRED
        assert isinstance(context, truststore.SSLContext) == (named_by is None)
        assert named_by is None or context.cert_store_stats()["x509"] == 1
