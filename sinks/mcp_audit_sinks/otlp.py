"""OTLP/HTTP logs in JSON, with the attribute names of OpenTelemetry's conventions for MCP."""

import functools
import json
import re
import socket
from typing import Any

from mcp_audit_sinks import ocsf, selection
from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.entry import Entry, Event, as_text, dumps, epoch_micros, member
from mcp_audit_sinks.http import HttpSink, Reply
from mcp_audit_sinks.sink import Failure, Refused, SendResult

_SEVERITY_NUMBERS = (9, 10, 13, 17, 21)  # INFO, INFO2, WARN, ERROR, FATAL
_TRANSPORTS = {"stdio": "pipe", "http": "tcp"}
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-([0-9a-f]{2})")
_OURS = ("kind", "direction", "server_name", "client_id", "outcome", "policy_flags")
# What an event shares with many others, so that the attributes made of it can be cached.
_RECURRING = ("method", "tool_name", "session_id", "source", "error_code", *_OURS)


def log_record(event: Event, body: str) -> dict[str, Any]:
    rank, meta = selection.rank(event), _meta(event)
    recurring = dumps(list(map(event.get, _RECURRING)))
    make = _recurring_attributes if len(recurring) < 1000 else _recurring_attributes.__wrapped__
    record = {
        "timeUnixNano": f"{max(epoch_micros(event), 0)}000",
        "severityNumber": _SEVERITY_NUMBERS[rank],
        "severityText": selection.SEVERITIES[rank],
        "body": {"stringValue": body},
        "attributes": make(recurring) + _key_values(_own_attributes(event, meta)),
    }
    if meta and (trace := _TRACEPARENT.match(str(meta.get("traceparent")))):
        record |= {"traceId": trace[1], "spanId": trace[2], "flags": int(trace[3], 16)}
    return record


def _meta(event: Event) -> dict[str, Any]:
    # `arguments` holds all of `params`, except in a tool call, where it is the tool's own input.
    params = "params" if event.get("method") == "tools/call" else "arguments"
    meta = member(event.get("result") or event.get(params), "_meta")
    return meta if isinstance(meta, dict) else {}


@functools.lru_cache(1024)
def _recurring_attributes(values: bytes) -> list[dict[str, Any]]:
    event = dict(zip(_RECURRING, json.loads(values), strict=True))
    code = None if event["error_code"] is None else as_text(event["error_code"])
    error_type = event["outcome"] if event["outcome"] in ("tool_error", "crashed", "cancelled") else None
    if code and event["outcome"] != "ok":
        error_type = code
    attributes = {
        "mcp.method.name": event["method"],
        "mcp.session.id": event["session_id"],
        "network.transport": _TRANSPORTS.get(str(event["source"])),
        "gen_ai.tool.name": event["tool_name"],
        "gen_ai.operation.name": "execute_tool" if event["method"] == "tools/call" else None,
        "rpc.response.status_code": code,
        "error.type": error_type,
    }
    return _key_values(attributes | {f"mcp_audit.{name}": event[name] for name in _OURS})


def _own_attributes(event: Event, meta: dict[str, Any]) -> dict[str, Any]:
    attributes = {"log.record.uid": event["event_id"]}
    if event.get("rpc_id") is not None:
        attributes["jsonrpc.request.id"] = as_text(event["rpc_id"])
    if "duration_ms" in event:
        attributes["mcp_audit.duration_ms"] = event["duration_ms"]
    if "findings" in event:
        attributes["mcp_audit.rules"] = sorted(
            {str(found.get("rule")) for found in selection.findings(event)}
        )
    if meta:
        attributes["mcp.protocol.version"] = meta.get("io.modelcontextprotocol/protocolVersion")
    method = str(event.get("method"))
    if method == "prompts/get":
        attributes["gen_ai.prompt.name"] = member(event, "arguments", "name")
    elif method == "initialize":
        attributes["mcp.protocol.version"] = member(event, "result", "protocolVersion")
    elif "resources/" in method:
        attributes["mcp.resource.uri"] = member(event, "arguments", "uri")
    return attributes


def _key_values(attributes: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {"key": key, "value": {"stringValue": value} if isinstance(value, str) else _any_value(value)}
        for key, value in attributes.items()
        if value or value == 0
    ]


def _any_value(value: Any) -> dict[str, Any]:
    if isinstance(value, list):
        return {"arrayValue": {"values": [{"stringValue": as_text(item)} for item in value]}}
    return {"doubleValue": value} if type(value) in (int, float) else {"stringValue": as_text(value)}


class Otlp(HttpSink):
    default_path = "/v1/logs"

    def __init__(self, destination: Destination) -> None:
        super().__init__(destination)
        resource = {
            "attributes": _key_values({"service.name": "mcp-audit", "host.name": socket.gethostname()})
        }
        self._head = (
            b'{"resourceLogs":[{"resource":%s,"scopeLogs":[{"scope":{"name":"mcp-audit"},"logRecords":['
            % dumps(resource)
        )

    def encode(self, entry: Entry) -> bytes:
        body = dumps(ocsf.convert(entry.event)) if self.destination.ocsf else entry.line
        return dumps(log_record(entry.event, body.decode()))

    def body(self, records: list[bytes]) -> bytes:
        return self._head + b",".join(records) + b"]}]}]}"

    def read_reply(self, reply: Reply, count: int) -> SendResult:
        # The protocol forbids sending a partly accepted request again.
        rejected = str(member(reply.json(), "partialSuccess", "rejectedLogRecords"))
        lost = min(int(rejected), count) if re.fullmatch("[0-9]{1,18}", rejected) else 0
        return SendResult(self.describe(reply), {}, lost)

    def failure(self, reply: Reply) -> Failure:
        if reply.status >= 500 and reply.status not in (502, 503, 504):
            return Refused(self.describe(reply))  # not retryable, by the protocol
        return super().failure(reply)
