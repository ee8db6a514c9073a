"""Converting OpenShell's OCSF records, in the older and the newer format, to our events. No I/O."""

import re
from typing import Any, cast

from mcp_audit.log.event import Decision, Event, new_event
from mcp_audit.textfile import NotUtf8, decode_utf8
from mcp_audit.units import format_time
from mcp_audit.wire import exact

Record = dict[str, Any]

_CLASSES = {
    0: "event",
    1007: "process",
    2004: "finding",
    3002: "authentication",
    4001: "network",
    4002: "http",
    4007: "ssh",
    5019: "config",
    6002: "lifecycle",
    6003: "api",
}
_STDERR_MARK = b" OCSF-JSON "
_ALLOWED, _DENIED = 1, 2
_LAST_MILLISECOND = 253_402_300_799_999  # of the year 9999
# `audit` counts only as a word of its own: `GET /audit` and `tools=audit` say nothing about the decision.
_AUDIT = re.compile(r"(?:^|[\s(\[]|\b(?:decision|mode|enforcement)=)audit(?:$|[\s)\]:,])", re.IGNORECASE)


def read_record(line: bytes) -> Record:
    """Raises ValueError with the cause, which never quotes the line."""
    try:
        line = decode_utf8("", line).encode().strip()
    except NotUtf8:
        raise ValueError("not UTF-8; save the file as UTF-8") from None
    if not line.startswith(b"{"):
        if _STDERR_MARK not in b" " + line:
            is_shorthand = b"OCSF" in line[:200]
            raise ValueError(
                "OpenShell's shorthand text, not its JSON export" if is_shorthand else "not a JSON object"
            )
        line = (b" " + line).partition(_STDERR_MARK)[2]
    try:
        record = exact.parse(line).value
    except ValueError as error:
        raise ValueError(f"not JSON: {error}") from None
    if not isinstance(record, dict) or not _is_number(record.get("class_uid")):
        raise ValueError("not an OCSF record: it has no class_uid")
    return record


def sandbox_of(record: Record) -> str:
    """The sandbox's id, which is empty for an event of the whole gateway."""
    return _text(record, "container", "uid")


def own_id_of(record: Record) -> str:
    """The event's id. It is empty in older logs, where `metadata.uid` repeats the sandbox's id."""
    uid = _text(record, "metadata", "uid")
    return "" if uid == sandbox_of(record) else uid


def event_of(record: Record, event_id: str) -> Event:
    """The record itself is kept whole, under `ocsf`."""
    activity = _CLASSES.get(record["class_uid"], str(record["class_uid"]))
    message = _text(record, "message")
    rpc = _rpc_fields(message)
    has_time = _is_number(record.get("time")) and 0 <= record["time"] <= _LAST_MILLISECOND
    decision = _decision(record, f"{message} {_text(record, 'status_detail')}")
    event = new_event(
        "activity",
        event_id=event_id,
        source="import",
        session_id=sandbox_of(record) or None,
        client_id="openshell",
        server_name=_text(record, "container", "name") or sandbox_of(record) or "gateway",
        method=rpc.get("rule_methods") or f"openshell/{activity}",
        tool_name=rpc.get("tools"),
        arguments=_arguments(record) or None,
        decision=decision,
        policy_flags=["audit_violation"] if decision and decision.get("audit") else None,
        ocsf=record,
    )
    if not has_time:
        return event | {"undated": True}
    return event | {"timestamp": format_time(int(record["time"]) * 1_000_000)}


def _decision(record: Record, words: str) -> Decision | None:
    action = record.get("action_id", {"Allowed": _ALLOWED, "Denied": _DENIED}.get(_text(record, "action")))
    if action not in (_ALLOWED, _DENIED):
        return None
    rule = _text(record, "firewall_rule", "name")
    decision: Decision = {
        "verdict": "allow" if action == _ALLOWED else "deny",
        "audit": action == _ALLOWED and bool(_AUDIT.search(words)),
        "rule": "" if rule == "-" else rule,
        "reason": _text(record, "status_detail") or _text(record, "message"),
    }
    return cast(Decision, {name: value for name, value in decision.items() if value})


def _rpc_fields(message: str) -> dict[str, str]:
    """For MCP traffic, OpenShell gives the method and the tool only in the message text."""
    if not message.startswith("JSONRPC_L7_REQUEST"):
        return {}
    pairs = [word.partition("=") for word in message.partition(" reason=")[0].split()]
    return {name: value for name, _, value in pairs if value not in ("", "-")}


def _arguments(record: Record) -> dict[str, Any]:
    """The record's main facts, which become the event's `arguments`."""
    hosts = (("dst_endpoint", "domain"), ("http_request", "url", "hostname"), ("dst_endpoint", "ip"))
    facts = {
        "host": next(filter(None, (_text(record, *path) for path in hosts)), ""),
        "port": _at(record, "dst_endpoint", "port") or _at(record, "http_request", "url", "port"),
        "http_method": _text(record, "http_request", "http_method"),
        "path": _text(record, "http_request", "url", "path"),
        "command": _text(record, "process", "cmd_line") or _text(record, "process", "name"),
        "by": _text(record, "actor", "process", "name"),
        "operation": _text(record, "api", "operation"),
        "model": _text(record, "ai_model", "name"),
        "finding": _text(record, "finding_info", "title"),
    }
    return {name: value for name, value in facts.items() if value}


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _at(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _text(record: Record, *path: str) -> str:
    value = _at(record, *path)
    return value if isinstance(value, str) else ""
