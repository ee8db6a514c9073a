"""Events as OCSF: a Detection Finding for what a detector flagged, an API Activity for all else."""

import functools
import socket
from typing import Any

from mcp_audit_sinks import selection
from mcp_audit_sinks.cutting import PAYLOADS
from mcp_audit_sinks.entry import Event, as_text, epoch_micros, member

VERSION = "1.8.0"
_API_ACTIVITY, _DETECTION_FINDING = 6003, 2004
_CREATE, _READ, _OTHER = 1, 2, 99
_STATUS = {"ok": 1, "error": 2, "tool_error": 2, "crashed": 2, "cancelled": 2}
_MAPPED = ("timestamp", "event_id", "session_id")

_hostname = functools.cache(socket.gethostname)


def convert(event: Event) -> dict[str, Any]:
    denied = selection.is_denial(event)
    detected = selection.findings(event) or (
        selection.flags(event) and "decision" not in event and not denied
    )
    record = _detection_finding(event) if detected else _api_activity(event)
    metadata: dict[str, Any] = {
        "version": VERSION,
        "product": {"name": "mcp-audit", "vendor_name": "mcp-audit"},
        "uid": str(event["event_id"]),
    }
    if "session_id" in event:
        metadata["correlation_uid"] = str(event["session_id"])
    if denied or member(event, "decision", "verdict") == "allow":
        metadata["profiles"] = ["security_control"]
        record["action_id"] = 2 if denied and not selection.is_dry_run(event) else 1
    return record | {
        "category_uid": record["class_uid"] // 1000,
        "type_uid": record["class_uid"] * 100 + record["activity_id"],
        "time": epoch_micros(event) // 1000,
        "severity_id": selection.rank(event) + 1,
        "metadata": metadata,
        # As text, so that the shapes that servers choose never become fields of a SIEM's index.
        "unmapped": {
            name: as_text(value) if name in PAYLOADS or name == "rpc_id" else value
            for name, value in event.items()
            if name not in _MAPPED
        },
    }


def _api_activity(event: Event) -> dict[str, Any]:
    operation = str(event.get("method") or event.get("kind") or "unknown")
    api: dict[str, Any] = {"operation": operation}
    record = {
        "class_uid": _API_ACTIVITY,
        "activity_id": _READ,
        "api": api,
        "actor": {"app_name": str(event.get("client_id") or "unknown")},
        "src_endpoint": {"name": _hostname()},
    }
    if not operation.endswith(("/list", "/read", "/get")):
        record |= {"activity_id": _OTHER, "activity_name": operation}
    if event.get("server_name"):
        api["service"] = {"name": str(event["server_name"])}
    if event.get("tool_name"):
        record["resources"] = [{"name": str(event["tool_name"]), "type": "tool"}]
    if status := _STATUS.get(str(event.get("outcome"))):
        record["status_id"] = status
    if "error" in event:
        record["status_detail"] = as_text(event["error"])
    return record


def _detection_finding(event: Event) -> dict[str, Any]:
    found = selection.findings(event)
    rules = list(dict.fromkeys(str(finding.get("rule")) for finding in found)) or selection.flags(event)
    tools = dict.fromkeys(str(finding["tool"]) for finding in found if finding.get("tool"))
    server = str(event.get("server_name") or "unknown")
    info = {"uid": str(event["event_id"]), "title": f"{', '.join(rules)} on server {server}", "types": rules}
    if found and found[0].get("excerpt"):
        info["desc"] = str(found[0]["excerpt"])
    return {
        "class_uid": _DETECTION_FINDING,
        "activity_id": _CREATE,
        "status_id": 1,
        "finding_info": info,
        "resources": [
            {"name": server, "type": "server"},
            *({"name": tool, "type": "tool"} for tool in tools),
        ],
    }
