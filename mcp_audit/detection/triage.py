"""Choosing what the detectors must see, and keeping their faults away from the record."""

import os
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from mcp_audit import diagnostics
from mcp_audit.log.event import Event, add_flag
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import Settings
from mcp_audit.wire import exact, jsonrpc

if TYPE_CHECKING:
    from mcp_audit.detection.alarms import Alarms
    from mcp_audit.detection.inspection import Inspector
    from mcp_audit_detectors import Finding

# A client may accept a reply that we could not pair, such as one with id "1" for 1. Its shape says what it is.
_METHOD_BY_MEMBER = {
    "tools": "tools/list",
    "prompts": "prompts/list",
    "resources": "resources/list",
    "resourceTemplates": "resources/templates/list",
    "skills": "skills/list",
    "skill": "skills/get",
    "contents": "resources/read",
    "instructions": "initialize",
    "content": jsonrpc.TOOL_CALL,
}


class RpcMessage(NamedTuple):
    """A JSON-RPC message, as a tap sees it."""

    message: jsonrpc.Message
    compact: bytes  # its JSON, as `exact.dumps` writes it
    request_params: Any = None  # for a reply, what was kept of its request's params


class Arguments(NamedTuple):
    """What a tool was given, seen without a tap."""

    value: Any


class Output(NamedTuple):
    """What a tool gave back, seen without a tap."""

    value: Any
    compact: bytes


class ToolList(NamedTuple):
    """Tools that a model is offered, in MCP's shape. They come from many servers, so they are not pinned."""

    tools: list[Any]
    path_as_sent: Callable[[str], str]  # turns a finding's path into the place in the event
    # Picks the findings to drop. It sees their paths before `path_as_sent` has changed them.
    is_usual: "Callable[[Finding], bool] | None" = None


class Unparsed(NamedTuple):
    """Bytes from a server or a tool in which no whole message could be found."""

    data: bytes
    limit: str = ""  # the limit that the message is past, if that is the cause


DetectorInput = RpcMessage | Arguments | Output | ToolList | Unparsed


class Triage:
    """The detectors for one connection. Most messages get only a quick look, and `Inspector` reads the rest."""

    def __init__(self, settings: Settings, server_name: str, redactor: Redactor) -> None:
        self._settings, self._server, self._redactor = settings, server_name, redactor
        self._is_on = settings.detects or settings.rug_pulls
        self._poisoned: set[str] | None = None  # see `_poisoned_tools`
        # The latest page of a listing whose changes are not reported yet.
        self._unfinished: Event | None = None
        rules = (settings.detectors or {}).get("rules", ()) if settings.detects else ()
        # No prefilter knows the user's patterns, so every call or result that they apply to is read.
        self._custom_places = {place for rule in rules for place in rule.get("applies_to", ())} - {
            "definitions"
        }

    def check(self, event: Event, given: DetectorInput) -> None:
        """Add `findings` and `policy_flags` to an event that is not redacted yet. Never raises."""
        if not self._is_on:
            return
        try:
            if isinstance(given, RpcMessage):
                self._check_message(event, given)
            elif isinstance(given, Output):
                if _may_inject(given.compact):
                    self._inspector.check_output(event, given.value, "result")
            elif isinstance(given, ToolList):
                self._inspector.check_offered_tools(event, *given)
            elif isinstance(given, Unparsed) and (given.limit or _may_inject(given.data)):
                self._inspector.check_unparsed(event, given.data, given.limit)
            for place, value, path in data_in(event, given) if self._custom_places else ():
                if place in self._custom_places:
                    self._inspector.check_custom(event, place, value, path)
        except Exception as error:
            note_fault(event, error)
        if "findings" in event:
            # A message that is read in two ways may give the same finding twice.
            event["findings"] = list({exact.dumps(found): found for found in event["findings"]}.values())
            if any(found["rule"] == "oversized_text" for found in event["findings"]):
                event.setdefault("unscanned", "oversized_text")

    def overdue(self, before: Event | None = None) -> list[Event]:
        """Lines for changes that waited for a listing's last page. The wait ends at a call, or with no event."""
        if self._unfinished is None or (before and before.get("method") not in jsonrpc.NAMED_BY):
            return []
        page, self._unfinished = self._unfinished, None
        return list(self._inspector.finish_listings(page))

    def is_silenced(self, finding: "Finding") -> bool:
        return bool((self._settings.detectors or {}).get("silence")) and self._inspector.is_silenced(finding)

    def close(self) -> None:
        if "_inspector" in self.__dict__:
            self._inspector.close()

    def _check_message(self, event: Event, given: RpcMessage) -> None:
        message, compact, _ = given
        kind, method = event["kind"], event["method"]
        is_call = method == jsonrpc.TOOL_CALL and self._settings.detects
        if is_call and event.get("tool_name") in self._poisoned_tools():
            add_flag(event, "poisoned_tool")  # no finding and no alarm, since the listing had them
        suspicious = kind != "request" and event["direction"] == "response" and _may_inject(compact)
        is_ordinary = not (suspicious or "extra" in event or event.get("outcome") == "pending")
        if method == jsonrpc.TOOL_CALL and is_ordinary:
            return
        result = message.get("result")
        if type(result) is dict and (not method or kind != "result"):
            self._inspect(
                event, "result", guess_method(result), given._replace(request_params=None), suspicious
            )
            if kind == "result":
                return
        self._inspect(event, kind, method, given, suspicious)

    def _inspect(self, event: Event, kind: str, method: str, given: RpcMessage, suspicious: bool) -> None:
        inspector = self._inspector
        inspector.inspect(event, kind, method, given.message, given.request_params, suspicious)
        if kind == "result" and method in ("tools/list", "prompts/list"):
            self._unfinished = event if inspector.has_unfinished_listing else None
            if method == "tools/list":
                self._poisoned = None

    def _poisoned_tools(self) -> set[str]:
        """The tools whose definition is poisoned: as this connection listed them, or else as the pins say."""
        if self._poisoned is None:
            listed = self._inspector.poisoned if "_inspector" in self.__dict__ else {}
            self._poisoned = {name for name, is_poisoned in listed.items() if is_poisoned}
            if not listed and self._settings.rug_pulls and os.path.exists(self._settings.pins_path):
                from mcp_audit.pins.files import poisoned_tools

                self._poisoned.update(poisoned_tools(self._settings.pins_path, self._server))
        return self._poisoned

    # Both are imported on first use, so a hook that sees nothing suspicious pays for neither.
    @cached_property
    def alarms(self) -> "Alarms":
        """For every finding of the connection, including its flows and risky actions."""
        from mcp_audit.detection.alarms import Alarms

        return Alarms(self._settings, self._server, self._redactor)

    @cached_property
    def _inspector(self) -> "Inspector":
        from mcp_audit.detection.inspection import Inspector

        return Inspector(self._settings, self._server, self.alarms)


def guess_method(result: dict[str, Any]) -> str:
    return next((name for member, name in _METHOD_BY_MEMBER.items() if member in result), "")


def note_fault(event: Event, error: Exception) -> None:
    """Whatever a message does to a detector, it must still be recorded."""
    event["unscanned"] = name = type(error).__name__
    diagnostics.say("warning", f"the detectors failed on event {event['event_id']}: {name}")


def data_in(event: Event, given: DetectorInput) -> Iterator[tuple[str, Any, str]]:
    """The arguments or results in an input: which of the two, the value, and its path."""
    if isinstance(given, Arguments):
        yield "arguments", given.value, "arguments"
    elif isinstance(given, Output):
        yield "results", given.value, "result"
    elif isinstance(given, RpcMessage):
        method, params = event["method"], given.message.get("params")
        if event["direction"] == "request":
            if method in jsonrpc.NAMED_BY and isinstance(params, dict):
                name = "uri" if method == "resources/read" else "arguments"
                yield "arguments", params.get(name), f"params.{name}"
        elif not method or method in jsonrpc.NAMED_BY:
            for member in ("result", "error"):
                yield "results", given.message.get(member), member


def _may_inject(compact: bytes) -> bool:
    import mcp_audit_detectors.prefilter

    return mcp_audit_detectors.prefilter.may_inject(compact)
