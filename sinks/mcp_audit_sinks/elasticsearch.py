"""The bulk API of Elasticsearch and OpenSearch."""

from typing import Any
from urllib.parse import quote

from mcp_audit_sinks import ocsf, selection
from mcp_audit_sinks.cutting import PAYLOADS
from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.entry import Entry, Event, as_text, dumps, member, moment
from mcp_audit_sinks.http import HttpSink, Reply
from mcp_audit_sinks.sink import Failure, Refused, SendResult, SinkPaused, Unavailable

# A field keeps the type that it was first seen with, and an index has room for 1,000 fields.
# So whatever a server or client gave its shape goes as JSON text.
_AS_TEXT = frozenset((*PAYLOADS, "rpc_id"))
_OUR_OBJECTS = ("findings", "decision", "approval")
# Left to guess, an index makes a date field of one whose first value looks like a date, such as a server's
# banner, and then rejects every event with other text there.
_MAPPINGS = {"date_detection": False, "properties": {"@timestamp": {"type": "date"}}}


def document(event: Event) -> Event:
    flat = event | {
        name: as_text(value)
        for name, value in event.items()
        if name in _AS_TEXT or (type(value) in (dict, list) and not _keeps_shape(name, value))
    }
    if isinstance(flat.get("duration_ms"), int):
        flat["duration_ms"] = float(flat["duration_ms"])  # else later fractions would be dropped
    flat["severity"] = selection.SEVERITIES[selection.rank(event)]
    return flat


def _keeps_shape(name: str, value: Any) -> bool:
    return name in _OUR_OBJECTS or (isinstance(value, list) and all(isinstance(item, str) for item in value))


class Elasticsearch(HttpSink):
    token_scheme = "ApiKey"
    batch_bytes = max_event_size = 4 * 1024 * 1024

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        self._index = destination.index or "mcp-audit"
        self._index_offered = False

    def url(self, name: str = "_bulk") -> str:
        parts = self.destination.parts
        return parts._replace(path=f"{parts.path.rstrip('/').removesuffix('/_bulk')}/{name}").geturl()

    def send(self, records: list[bytes]) -> SendResult:
        if not self._index_offered:
            # The index may exist, or not be ours to make. Either way the bulk request says what matters.
            reply = self.request("PUT", self.url(quote(self._index, safe="")), dumps({"mappings": _MAPPINGS}))
            self._index_offered = reply.status not in (429, 502, 503, 504)
        return super().send(records)

    def own_headers(self) -> dict[str, str]:
        return {"Content-Type": "application/x-ndjson"}

    def encode(self, entry: Entry) -> bytes:
        # `create` with our id stores an event once, however often it is sent.
        action = {"create": {"_index": self._index, "_id": entry.id}}
        source = ocsf.convert(entry.event) if self.destination.ocsf else document(entry.event)
        source["@timestamp"] = moment(entry.event)
        return b"%s\n%s\n" % (dumps(action), dumps(source))

    def body(self, records: list[bytes]) -> bytes:
        return b"".join(records)

    def read_reply(self, reply: Reply, count: int) -> SendResult:
        answer = reply.json()
        items = member(answer, "items")
        if not isinstance(items, list) or len(items) != count:
            raise SinkPaused(f"this is no answer of a bulk API ({self.describe(reply)}); check the URL")
        if answer.get("errors") is False:
            return SendResult(f"HTTP {reply.status}: {count} stored", {})
        outcomes = (self._item_failure(member(item, "create")) for item in items)
        failures = {position: failure for position, failure in enumerate(outcomes) if failure}
        return SendResult(f"HTTP {reply.status}: {count - len(failures)} stored", failures)

    def _item_failure(self, item: Any) -> Failure | None:
        status = member(item, "status")
        if status in (200, 201, 409):
            return None
        cause = member(item, "error", "type")
        reason = self.quote(f"item status {status}: {cause}: {member(item, 'error', 'reason')}")
        if status in (401, 403, 404) or cause in ("invalid_index_name_exception", "index_closed_exception"):
            return SinkPaused(f"{reason}; check the index and the right to write to it")
        return Refused(reason) if status in (400, 413) else Unavailable(reason)
