"""Choosing which messages the detectors must see, and keeping their faults away from the record."""

from typing import TYPE_CHECKING, Any

from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import Settings
from mcp_audit.wire import jsonrpc
from mcp_audit_detectors import may_inject

if TYPE_CHECKING:
    from mcp_audit.detection.inspection import Inspector

# A client may accept a reply that we could not pair, such as one with id "1" for 1. Its shape says what it is.
_METHOD_BY_MEMBER = {
    "tools": "tools/list",
    "prompts": "prompts/list",
    "resources": "resources/list",
    "resourceTemplates": "resources/templates/list",
    "instructions": "initialize",
    "content": jsonrpc.TOOL_CALL,
}


class Triage:
    def __init__(self, settings: Settings, server_name: str, redactor: Redactor) -> None:
        self._settings, self._server, self._redactor = settings, server_name, redactor
        self._on = settings.poisoning or settings.rug_pulls
        self._inspector: Inspector | None = None

    def check(
        self,
        event: Event,
        message: jsonrpc.Message,
        request_params: Any,
        compact: bytes,
        may_hold_secret: bool,
    ) -> None:
        """Adds `findings` and `policy_flags` to an event that is not redacted yet."""
        if not self._on:
            return
        kind = event["kind"]
        suspicious = kind != "request" and event["direction"] == "response" and may_inject(compact)
        if event["method"] == jsonrpc.TOOL_CALL and not (suspicious or may_hold_secret or "extra" in event):
            if kind == "request":
                if not self.holds_watched(compact):
                    return
            elif event.get("outcome") != "pending":
                return
        result = message.get("result")
        if type(result) is dict and (not event["method"] or kind != "result"):
            guess = next((method for member, method in _METHOD_BY_MEMBER.items() if member in result), "")
            self._inspect_as(event, {"kind": "result", "method": guess}, message, None, suspicious)
            if kind == "result":
                return
        self._inspect(event, message, request_params, suspicious)

    def holds_watched(self, compact: bytes) -> bool:
        """Whether a credential from an earlier result is in there."""
        return self._inspector is not None and any(secret in compact for secret in self._inspector.watched)

    def check_first_keys(self, event: Event, data: bytes, request_params: Any) -> None:
        from mcp_audit.wire import lenient

        for message in lenient.messages_in(lenient.read(data, first_key_wins=True)) if self._on else ():
            self._inspect_as(event, {}, message, request_params, True)

    def close(self) -> None:
        if self._inspector:
            self._inspector.close()

    def _inspect_as(
        self, event: Event, changes: Event, message: jsonrpc.Message, request_params: Any, suspicious: bool
    ) -> None:
        other = {
            name: value for name, value in event.items() if name not in ("findings", "policy_flags")
        } | changes
        self._inspect(other, message, request_params, suspicious)
        merge_findings(event, other)

    def _inspect(self, event: Event, message: jsonrpc.Message, request_params: Any, suspicious: bool) -> None:
        from mcp_audit.detection.inspection import Inspector, recorded_anyway

        with recorded_anyway(event):
            if self._inspector is None:
                self._inspector = Inspector(self._settings, self._server, self._redactor)
            self._inspector.inspect(event, message, request_params, suspicious)


def merge_findings(event: Event, other: Event) -> None:
    if "unscanned" in other:
        event["unscanned"] = other["unscanned"]
    for name in ("findings", "policy_flags"):
        if name in other:
            known = event.get(name, [])
            event[name] = known + [item for item in other[name] if item not in known]
