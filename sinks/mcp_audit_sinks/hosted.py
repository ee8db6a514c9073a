"""The batch protocol of `mcp-audit collect` and of the Go tool's hosted sink.

Log lines are spliced in byte for byte, each on a line of its own, so that the receiver can check the chain.
"""

import gzip

from mcp_audit_sinks import selection
from mcp_audit_sinks.entry import Entry, Event
from mcp_audit_sinks.http import HttpSink


class Hosted(HttpSink):
    batch_size = 50
    batch_bytes = max_event_size = 4 * 1024 * 1024 - 32 * 1024  # the protocol's cap, less the envelope
    default_path = "/v1/events"

    def wants(self, event: Event) -> bool:
        # Whatever the filter, the team server must learn that a finding was closed.
        return event.get("kind") in ("review", "accept") or super().wants(event)

    def own_headers(self) -> dict[str, str]:
        # A filtered feed has holes in its chain that are no sign of tampering.
        feed = "filtered" if selection.is_filtered(self.destination) else "whole"
        return {"Content-Encoding": "gzip", "X-MCP-Audit-Feed": feed}

    def encode(self, entry: Entry) -> bytes:
        return entry.line

    def body(self, records: list[bytes]) -> bytes:
        return gzip.compress(b'{"events":[\n' + b",\n".join(records) + b"\n]}", compresslevel=1, mtime=0)
