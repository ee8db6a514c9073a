"""Against a real rsyslog."""

import glob
import json
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager

import pytest

from mcp_audit_sinks.sink import SinkPaused, Unavailable
from tests.sinks.examples import append, call, configure, deliver, every_kind, poisoned, prose, reply, ship
from tests.support.product import events as logged
from tests.support.product import free_port, listening, wait_for

RSYSLOGD = shutil.which("rsyslogd") or shutil.which("rsyslogd", path="/usr/sbin")
needs_rsyslog = pytest.mark.skipif(
    not (
        RSYSLOGD
        and glob.glob("/usr/lib*/**/rsyslog/lmnsd_ossl.so") + glob.glob("/usr/lib*/rsyslog/lmnsd_ossl.so")
    ),
    reason="rsyslog with its OpenSSL driver is not installed",
)

CONFIG = """
global(workDirectory="{folder}" defaultNetstreamDriverCAFile="{cert}"
       defaultNetstreamDriverCertFile="{cert}" defaultNetstreamDriverKeyFile="{key}")
module(load="imudp")
module(load="imtcp")
template(name="fields" type="string"
         string="%syslogfacility% %syslogseverity% %timereported:::date-rfc3339% %app-name% %msgid% %msg%\\n")
ruleset(name="ours") {{ action(type="omfile" file="{folder}/received" template="fields") }}
input(type="imudp" address="127.0.0.1" port="{udp}" ruleset="ours")
input(type="imtcp" address="127.0.0.1" port="{tcp}" ruleset="ours")
input(type="imtcp" address="127.0.0.1" port="{tls}" ruleset="ours"
      streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="anon")
input(type="imtcp" address="127.0.0.1" port="{mutual}" ruleset="ours"
      streamDriver.name="ossl" streamDriver.mode="1" streamDriver.authMode="x509/certvalid")
"""


class Rsyslog:
    def __init__(self, folder, certificate):
        self.folder = folder
        self.ports = {name: free_port() for name in ("udp", "tcp", "tls", "mutual")}
        cert, key = certificate
        (folder / "conf").write_text(CONFIG.format(folder=folder, cert=cert, key=key, **self.ports))
        (folder / "received").touch()

    def url(self, name):
        return f"{name.replace('mutual', 'tls')}://127.0.0.1:{self.ports[name]}"

    @contextmanager
    def running(self):
        command = [RSYSLOGD, "-n", "-f", self.folder / "conf", "-i", self.folder / "pid"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as daemon:
            try:
                wait_for(lambda: all(listening(self.ports[name]) for name in ("tcp", "tls", "mutual")))
                yield
            finally:
                daemon.terminate()

    def messages(self, count):
        """Facility, severity, time, app, message id and text, as rsyslog parsed them."""
        wait_for(lambda: (self.folder / "received").read_bytes().count(b"\n") >= count)
        return [line.split(" ", 5) for line in (self.folder / "received").read_text("ascii").splitlines()]

    def events(self, count):
        return [json.loads(message[5]) for message in self.messages(count)]


@pytest.fixture
def rsyslog(tmp_path, certificate):
    return Rsyslog(tmp_path, certificate)


@needs_rsyslog
@pytest.mark.parametrize("transport", ["udp", "tcp", "tls"])
def test_events_arrive_whole_and_once_each_after_an_outage(home, rsyslog, certificate, transport):
    settings = configure(home, {"url": rsyslog.url(transport), "ca_file": certificate[0], "history": True})
    append(settings, [*every_kind(), *(call() for _ in range(30 if transport == "udp" else 600))])
    assert ship(settings)["syslog"].status.state == "retrying"
    with rsyslog.running():
        assert ship(settings)["syslog"].ok
        append(settings, [call()])
        assert ship(settings)["syslog"].sent_now == 1
        assert rsyslog.events(len(logged(home))) == logged(home)


@needs_rsyslog
def test_the_header_is_understood(rsyslog):
    event = poisoned()
    with rsyslog.running():
        deliver(rsyslog.url("tcp"), [event, call(kind="a b\n")])
        finding, odd = rsyslog.messages(2)
    assert finding[:5] == ["13", "3", event["timestamp"], "mcp-audit", "finding"]
    assert (odd[1], odd[4]) == ("6", "a_b_")


@needs_rsyslog
@pytest.mark.parametrize("transport", ["udp", "tcp"])
def test_long_server_text_cannot_pose_as_a_record(rsyslog, transport):
    forged = '\n<108>1 2026-01-02T03:04:05Z host mcp-audit - finding - {"forged":1}' * 500
    events = [reply(result={"text": forged}), reply(result=prose(100_000)), call()]
    with rsyslog.running():
        deliver(rsyslog.url(transport), events)
        received = rsyslog.events(3)
    assert [event["event_id"] for event in received] == [event["event_id"] for event in events]
    assert [event.get("truncated") for event in received] == [["result"], ["result"], None]


@needs_rsyslog
def test_both_certificates_are_checked(rsyslog, certificate):
    cert, key = certificate
    with rsyslog.running():
        with pytest.raises(SinkPaused, match="not trusted"):
            deliver(rsyslog.url("tls"), [call()])
        with pytest.raises((SinkPaused, Unavailable)):
            deliver(rsyslog.url("mutual"), [call()], ca_file=cert)
        event = call()
        deliver(rsyslog.url("mutual"), [event], ca_file=cert, cert_file=cert, key_file=key)
        assert rsyslog.events(1) == [event]


@pytest.mark.parametrize("reads", [0, 1])
def test_a_receiver_that_hangs_up_before_reading_has_not_got_the_events(reads):
    def accept_and_die():
        with listener.accept()[0] as connection:
            connection.recv(reads)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept_and_die).start()
        with pytest.raises(Unavailable):
            deliver(f"tcp://127.0.0.1:{listener.getsockname()[1]}", [call()])
