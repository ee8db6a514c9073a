"""What the detectors and the pins make of one connection's messages: findings, flags and alarms."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mcp_audit.detection.alarms import Alarms
from mcp_audit.log.event import Event, LoggedFinding, add_flag, new_event, only
from mcp_audit.settings import Settings
from mcp_audit.units import seconds_of
from mcp_audit_detectors.finding import Finding, unread

if TYPE_CHECKING:
    from mcp_audit.detection.listings import Listings, Notice
    from mcp_audit.detection.poisoning import PoisonCheck
    from mcp_audit.pins.watch import PinWatch

DEFINING_RESULTS = frozenset(
    {"initialize", "server/discover", "tools/list", "prompts/list", "prompts/get"}
    | {"skills/list", "skills/get", "resources/list", "resources/templates/list"}
)
DEFINING_REQUESTS = frozenset({"sampling/createMessage", "elicitation/create"})

_MAX_TOOLS = 20_000
_CONNECTION_FIELDS = ("source", "session_id", "client_id", "server_name")

_TOOL_PATH = re.compile(r"\w+\.\w+\[\d+\]\.?")


def defines(method: str, result: Any) -> bool:
    """Whether a result holds definitions. A resource is only data, unless it is a skill's file or an app's page."""
    if not isinstance(result, dict) or method != "resources/read":
        return isinstance(result, dict) and method in DEFINING_RESULTS
    from mcp_audit.pins.definitions import entries_in

    return any(entries_in("resource", result))


class Inspector:
    """Sees each message before it is redacted. It only ever adds to the event."""

    def __init__(self, settings: Settings, server_name: str, alarms: Alarms) -> None:
        self._settings = settings
        self._server = server_name
        self._alarms, self._redactor = alarms, alarms.redactor
        self._pins: PinWatch | None = None
        self.has_unfinished_listing = False
        self.poisoned: dict[str, bool] = {}  # for each tool that this connection listed

    def inspect(
        self, event: Event, kind: str, method: str, message: Any, request: Any, suspicious: bool
    ) -> None:
        """Look at a JSON-RPC message as one of this kind and method, which may be a guess."""
        if not isinstance(message, dict) or event.get("direction") != "response":
            return
        result = message.get("result")
        if defines(method, result):
            self.check_definitions(event, method, result, "result", request)
        elif method in DEFINING_REQUESTS and "params" in message:
            self.check_definitions(event, method, message["params"], "params")
        else:
            for member in ("result", "error", "params"):
                if member in message:
                    self.check_output(event, message[member], member, suspicious)

    def check_offered_tools(
        self,
        event: Event,
        tools: list[Any],
        path_as_sent: Callable[[str], str],
        is_usual: Callable[[Finding], bool] | None,
    ) -> None:
        known = len(event.get("findings", ()))
        self.check_definitions(
            event, "tools/list", {"tools": tools}, "list", is_pinned=False, is_usual=is_usual
        )
        for finding in event.get("findings", [])[known:]:
            finding["path"] = path_as_sent(finding["path"])

    def check_definitions(
        self,
        event: Event,
        method: str,
        payload: Any,
        path: str,
        request: Any = None,
        is_pinned: bool = True,
        is_usual: Callable[[Finding], bool] | None = None,
    ) -> None:
        from mcp_audit.detection.poisoning import silence_fingerprints
        from mcp_audit.pins.definitions import KIND_OF_METHOD

        poison = self._poison.definitions(method, payload, path)
        poison = [finding for finding in poison if not (is_usual and is_usual(finding))]
        alarms: dict[Finding, str] = {}
        if is_pinned and self._settings.rug_pulls and method in KIND_OF_METHOD:
            page = self._listings.check(method, payload, request, poison, seconds_of(event.get("timestamp")))
            if page.holds_rug_pull:
                add_flag(event, "rug_pull")
            for notice in page.notices:
                if notice.seen is not None:
                    self._report_changes(event, notice)
                else:
                    alarms[notice.finding] = notice.alarm
        for finding in poison:
            field = _TOOL_PATH.sub("", finding.path, 1) if finding.tool else finding.path
            noun = (
                method.partition("s/")[0]
                if method.startswith(("prompts/", "resources/", "skills/"))
                else "tool"
            )
            where = f'{noun} "{finding.tool}" {field}' if finding.tool else f"{method} {field}"
            alarms[finding] = (
                f'possible tool poisoning on server "{self._server}": {where} {_matched(finding)}'
            )
        for finding, fingerprint in silence_fingerprints(method, payload, list(alarms)).items():
            fields: LoggedFinding = {"fingerprint": fingerprint} if fingerprint else {}
            self._alarms.report(event, finding, "poisoning_suspect", alarms[finding], fields=fields)
        if is_pinned and method == "tools/list":
            self._note_poisoned(event, payload.get("tools"))
        self.has_unfinished_listing = "_listings" in self.__dict__ and self._listings.is_unfinished
        if self._settings.judge and self._settings.raises_alarms and method in KIND_OF_METHOD:
            self._refer_to_judge(event, method, KIND_OF_METHOD[method], payload)

    def finish_listings(self, like: Event) -> Iterator[Event]:
        """A line for the changes of each listing whose last page has not come. `like` names the connection."""
        self.has_unfinished_listing = False
        for method, notice in self._listings.finish():
            event = new_event("changes", **only(like, _CONNECTION_FIELDS))
            event |= {"direction": "response", "method": method}
            self._report_changes(event, notice)
            yield event

    def check_output(self, event: Event, payload: Any, path: str, suspicious: bool = True) -> None:
        if not self._settings.detects:
            return
        tool, source = self._tool_and_source(event)
        if suspicious or (isinstance(payload, dict) and "inputRequests" in payload):
            for finding in self._poison.result(payload, path, tool):
                alarm = f'possible prompt injection on server "{self._server}": {source} {path}'
                self._alarms.report(event, finding, "injection_suspect", f"{alarm} {_matched(finding)}")

    def check_unparsed(self, event: Event, data: bytes, limit: str) -> None:
        """Read the bytes as text. A message past our `limit` raises an alarm, since a client may still read it."""
        self.check_output(event, data.decode(errors="replace"), "raw")
        if limit and self._settings.detects:
            finding = unread(self._tool_and_source(event)[0], "", limit)
            is_defining = event.get("method") in DEFINING_RESULTS | DEFINING_REQUESTS
            alarm = f'a message of server "{self._server}" could not be scanned: {limit}'
            self._alarms.report(
                event, finding, "poisoning_suspect" if is_defining else "injection_suspect", alarm
            )

    def is_silenced(self, finding: Finding) -> bool:
        return not self._poison.unsilenced([finding])

    def check_custom(self, event: Event, place: str, value: Any, path: str) -> None:
        """Apply the user's rules for "results" or "arguments"."""
        tool, source = self._tool_and_source(event)
        for finding in self._poison.custom(place, value, path, tool):
            alarm = f'a rule of yours on server "{self._server}": {source} {finding.path} {_matched(finding)}'
            self._alarms.report(event, finding, "injection_suspect", alarm)

    def close(self) -> None:
        """Saves the pins that a busy lock held up."""
        if self._pins:
            self._pins.close()

    def _tool_and_source(self, event: Event) -> tuple[str, str]:
        """The tool's masked name, and how an alarm names the tool, or else the method."""
        tool = self._redactor.text(str(event.get("tool_name", "")))
        return tool, f'tool "{tool}"' if tool else str(event.get("method"))

    def _refer_to_judge(self, event: Event, method: str, kind: str, result: dict[str, Any]) -> None:
        from mcp_audit.judge.items import listed_items
        from mcp_audit.judge.referrals import refer

        changed = self._listings.changed if self._pins else {}
        line = only(event, _CONNECTION_FIELDS) | {"server_name": self._server, "method": method}
        refer(self._settings, line, ([item] for item in listed_items(kind, result, changed, self._redactor)))

    def _report_changes(self, event: Event, notice: "Notice") -> None:
        finding, alarm, fields, seen, instance = notice
        self._alarms.report(event, finding, "rug_pull", alarm, seen=seen, instance=instance, fields=fields)

    def _note_poisoned(self, event: Event, tools: Any) -> None:
        from mcp_audit.pins.fingerprint import by_name

        suspect = {
            found["tool"]
            for found in event.get("findings", ())
            if found["severity"] not in ("info", "low") and not ("changes" in found or "dismissed" in found)
        }
        if len(self.poisoned) > _MAX_TOOLS:
            self.poisoned.clear()
        self.poisoned |= {name: name in suspect for name in by_name(tools)}

    # Both are imported on first use: a connection that lists nothing does not pay for them.
    @cached_property
    def _poison(self) -> "PoisonCheck":
        from mcp_audit.detection.poisoning import PoisonCheck

        return PoisonCheck(self._settings, self._server, self._redactor)

    @cached_property
    def _listings(self) -> "Listings":
        from mcp_audit.detection.listings import Listings
        from mcp_audit.pins.watch import PinWatch

        self._pins = PinWatch(self._settings.pins_path, self._server)
        return Listings(self._server, self._pins, self._redactor, self._poison)


def _matched(finding: Finding) -> str:
    return f'matched {finding.rule}: "{finding.excerpt}"'
