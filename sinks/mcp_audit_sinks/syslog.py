"""RFC 5424 syslog over UDP, TCP or TLS. The message is the event as JSON in ASCII."""

import contextlib
import functools
import json
import re
import socket
import ssl
import time

import orjson

from mcp_audit_sinks import ocsf, selection
from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.entry import Entry, dumps, moment
from mcp_audit_sinks.sink import SendResult, Sink, SinkPaused, Unavailable
from mcp_audit_sinks.tls import tls_context

_LOG_AUDIT = 13
_SEVERITY_CODES = (6, 5, 4, 3, 2)  # informational, notice, warning, error, critical
# Seconds, on top of two round trips, for a peer that does not want us to hang up. rsyslog does so in good
# order, after the handshake, if it dislikes our certificate; so a first TLS connection gets longer.
_SETTLE, _FIRST_TLS_SETTLE = 0.02, 1.0
_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")


@functools.lru_cache(64)
def _header_field(text: str) -> bytes:
    return re.sub("[^!-~]", "_", text or "-").encode()


class Syslog(Sink):
    # rsyslog logs whatever lies past 8,096 bytes as a message of its own, which a server could forge.
    max_event_size = 8000
    batch_size = 5000
    batch_bytes = 2 * 1024 * 1024

    def __init__(self, destination: Destination) -> None:
        parts = destination.parts
        self._udp = parts.scheme == "udp"
        if self._udp:
            # What every receiver should take, in bursts that fit its socket's buffer.
            self.max_event_size, self.batch_size = 2048, 25
        super().__init__(destination)
        self._tls = tls_context(destination) if parts.scheme == "tls" else None
        self._settle = _FIRST_TLS_SETTLE if self._tls else _SETTLE
        self._address = (parts.hostname or "", parts.port or (6514 if self._tls else 514))
        self._host = _header_field(socket.gethostname()[:255])

    def encode(self, entry: Entry) -> bytes:
        event = entry.event
        message = dumps(ocsf.convert(event)) if self.destination.ocsf else entry.line
        if not message.isascii() or b"\x7f" in message:
            message = _NOT_ASCII.sub(lambda run: json.dumps(run[0])[1:-1], message.decode()).encode()
        priority = _LOG_AUDIT * 8 + _SEVERITY_CODES[selection.rank(event)]
        stamp = orjson.dumps(moment(event), option=orjson.OPT_UTC_Z)[1:-1]
        message_id = _header_field("finding" if event.get("findings") else str(event.get("kind", ""))[:32])
        return b"<%d>1 %s %s mcp-audit - %s - %s" % (priority, stamp, self._host, message_id, message)

    def send(self, records: list[bytes]) -> SendResult:
        try:
            if self._udp:
                self._send_datagrams(records)
                return SendResult("sent (UDP does not say whether it arrived)", {})
            self._send_stream(b"".join(b"%d %s" % (len(record), record) for record in records))
        except TimeoutError:
            raise Unavailable(f"no answer within {self.destination.timeout:g} s") from None
        except ssl.SSLCertVerificationError as error:
            cause = getattr(error, "verify_message", error)  # truststore's errors may not have one
            raise SinkPaused(f"its certificate is not trusted ({cause}); check ca_file") from None
        except OSError as error:
            if isinstance(error, ssl.SSLError) and "ALERT" in str(error.reason):
                raise SinkPaused(f"it refused the TLS connection ({error.reason}); check cert_file") from None
            raise Unavailable(f"cannot send: {error.strerror or error}") from None
        self._settle = _SETTLE
        return SendResult("read to the end by the receiver", {})

    def close(self) -> None:
        """No connection outlives its batch."""

    def _send_datagrams(self, records: list[bytes]) -> None:
        found = socket.getaddrinfo(*self._address, type=socket.SOCK_DGRAM)
        # UDP cannot try one address after another, and receivers mostly listen on IPv4.
        family, kind, _, _, address = min(found, key=lambda info: info[0] != socket.AF_INET)
        with socket.socket(family, kind) as sock:
            sock.connect(address)
            for record in records:
                sock.send(record)
            # A closed port answers by ICMP, which shows as an error here. The wait also paces the bursts.
            sock.settimeout(0.005 if self.destination.is_loopback else 0.05)
            with contextlib.suppress(TimeoutError):
                sock.recv(1)

    def _send_stream(self, frames: bytes) -> None:
        # Syslog has no acknowledgement, and a write to a dead peer succeeds. So each batch gets a connection,
        # and counts as delivered only if the peer keeps it open until we close it, then closes in good order.
        began = time.monotonic()
        with contextlib.ExitStack() as stack:
            sock = stack.enter_context(socket.create_connection(self._address, self.destination.timeout))
            if self._tls:
                sock = stack.enter_context(self._tls.wrap_socket(sock, server_hostname=self._address[0]))
            settle = self._settle + min(2 * (time.monotonic() - began), 1.0)
            sock.sendall(frames)
            sock.settimeout(settle)
            with contextlib.suppress(TimeoutError):
                if sock.recv(1):
                    raise SinkPaused(
                        "it answered, which no syslog receiver does; check the port and the scheme"
                    )
                hint = "; it may want a cert_file" if self._tls else ""
                raise Unavailable(f"it closed the connection before we had finished{hint}")
            sock.settimeout(self.destination.timeout)
            if isinstance(sock, ssl.SSLSocket):
                # Many receivers close without a close_notify of their own.
                with contextlib.suppress(ssl.SSLEOFError, ssl.SSLZeroReturnError):
                    sock.unwrap()
            with contextlib.suppress(OSError):
                socket.socket.shutdown(sock, socket.SHUT_WR)
            socket.socket.recv(sock, 1)  # a peer that closes with our data unread resets the connection
