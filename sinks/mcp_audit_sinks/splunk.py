"""Splunk's HTTP Event Collector."""

import socket
import uuid

from mcp_audit_sinks import ocsf
from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.entry import Entry, dumps, epoch_micros, member
from mcp_audit_sinks.http import HttpSink, Reply
from mcp_audit_sinks.sink import Failure, SinkPaused

# Codes that come with a 400 and yet are about the set-up, not about an event.
_FIXES = {7: "index", 10: "channel", 11: "channel", 21: "token", 22: "token"}


class Splunk(HttpSink):
    token_scheme = "Splunk"
    default_path = "/services/collector/event"

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        envelope = {
            "host": socket.gethostname(),
            "source": "mcp-audit",
            "sourcetype": "mcp-audit:ocsf" if destination.ocsf else "mcp-audit",
        }
        if destination.index:
            envelope["index"] = destination.index
        self._envelope = dumps(envelope)[1:-1]

    def own_headers(self) -> dict[str, str]:
        # Required by a token with indexer acknowledgement, and harmless otherwise.
        return {"X-Splunk-Request-Channel": str(uuid.uuid4())}

    def encode(self, entry: Entry) -> bytes:
        event = dumps(ocsf.convert(entry.event)) if self.destination.ocsf else entry.line
        seconds, micros = divmod(epoch_micros(entry.event), 1_000_000)
        return b'{"time":%d.%03d,%s,"event":%s}' % (seconds, micros // 1000, self._envelope, event)

    def failure(self, reply: Reply) -> Failure:
        # `invalid-event-number` is not used: Splunk does not document what it counts from, and sending an
        # event twice is better than never.
        code = member(reply.json(), "code")
        if reply.status == 400 and isinstance(code, int) and code in _FIXES:
            return SinkPaused(f"{self.describe(reply)}; check the {_FIXES[code]}")
        return super().failure(reply)
