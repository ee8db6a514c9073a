"""The last steps of every event from outside: detect, follow, mask, emit.

Each stage has one guard. A fault in detecting or following sets `unscanned`, and a fault in masking withholds the
content of that one message. Neither costs the line.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from mcp_audit import diagnostics
from mcp_audit.detection.triage import Arguments, DetectorInput, Output, Triage, data_in, note_fault
from mcp_audit.flows.progress import OwnTap, rules_read_session
from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor, Scan
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.pipeline.withholding import withhold
from mcp_audit.settings import Settings
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import NAMED_BY, TOOL_CALL

if TYPE_CHECKING:
    from mcp_audit.detection.flows import FlowWatch
    from mcp_audit.flows.sources import Step
    from mcp_audit.flows.store import TraceStore
    from mcp_audit.pipeline.steps import Steps


class Pipeline:
    """One for each connection, hook run or SDK call, since the detectors remember what they have seen."""

    def __init__(
        self,
        settings: Settings,
        server_name: str,
        emit: Callable[[Event], None],
        redactor: Redactor | None = None,
        keys: SessionKeys | None = None,
        tap: OwnTap | None = None,
        stores: "dict[str, TraceStore] | None" = None,
    ) -> None:
        """A recorder names its `tap`. A replay may have its `stores` in memory."""
        self._stores = stores
        self.keys = keys or SessionKeys()  # whose events these are; a source changes them as it learns more
        self._redactor = redactor or Redactor(settings)
        self._triage = Triage(settings, server_name, self._redactor)
        self._settings, self._tap, self._emit = settings, tap, emit
        self._follows_data = settings.detects or (
            tap.rules_read_session if tap else rules_read_session(settings)
        )

    def add(
        self, event: Event, inputs: Sequence[DetectorInput] | None = None, compact: bytes | None = None
    ) -> None:
        """Add findings to the event, mask it in place, and emit it, whatever fails on the way.

        `inputs` are what the detectors read; by default a tool call's arguments, result or error.
        `compact` is the JSON of all that the event holds from outside, if the caller has that already.
        """
        message = _Message(
            event, _inputs_in(event) if inputs is None else inputs, compact, self._redactor, self.keys
        )
        for stage in (self._finish_listings, self._detect, self._read_call, self._flag_risks, self._follow):
            try:
                stage(message)
            except Exception as error:
                note_fault(event, error)
        try:
            self._mask(message)
        except Exception as error:
            withhold(event, error, self._redactor, self._settings)
        self.keys.stamp(event)
        self._emit_and_announce(event)

    def _finish_listings(self, message: "_Message") -> None:
        for overdue in self._triage.overdue(message.event):
            self.add(overdue, [])

    def _detect(self, message: "_Message") -> None:
        self.detect(message.event, message.inputs)

    def _read_call(self, message: "_Message") -> None:
        event = message.event
        if self._follows_data and event.get("method") in NAMED_BY:
            message.step = self._steps.step_of(event)
        elif self._follows_data and event.get("method") == "tools/list":
            self._steps.note_listing(event.get("result"))

    def _flag_risks(self, message: "_Message") -> None:
        if "install_script" in message.event and self._settings.detects:
            from mcp_audit.detection.risky_actions import report_install_script

            report_install_script(message.event, self._triage.alarms)
        # A hook's result repeats its call, which has been flagged already.
        if message.step and self._settings.detects and message.event["kind"] in ("request", "notification"):
            from mcp_audit.effects.risks import risks_in

            if message.step.effects.is_too_large:
                message.event.setdefault("unscanned", "oversized_command")
            if risks := risks_in(message.step.effects):
                from mcp_audit.detection.risky_actions import report_risks

                report_risks(message.event, message.step.effects, risks, self._triage.alarms)

    def _follow(self, message: "_Message") -> None:
        if not self._follows_data:
            return
        event = message.event
        if data := [found for given in message.inputs for found in data_in(event, given)]:
            self._flows.follow(event, self.keys, data, message.step, message.scan)
        elif event["kind"] == "prompt":
            self._flows.hear_prompt(event, self.keys)
        elif "head" in event and event.get("direction") == "response":
            self._flows.missed_result(event, self.keys)  # it was too large to read

    def _mask(self, message: "_Message") -> None:
        event = message.event
        for finding in event.get("findings", ()) if "receipt" in event and "result" not in event else ():
            # The output is not kept, and weak findings are so common that their excerpts would bring much of it back.
            if finding["severity"] in ("info", "low"):
                finding["excerpt"] = ""
        if self._redactor.enabled:
            self._redactor.mask(event, message.scan)

    def _emit_and_announce(self, event: Event) -> None:
        self._emit(event)
        if "findings" in event:
            from mcp_audit.detection.notifications import announce

            try:
                announce(self._settings, event)
            except Exception as error:
                diagnostics.say("warning", f"cannot send a desktop notification: {type(error).__name__}")

    def detect(self, event: Event, inputs: Sequence[DetectorInput]) -> None:
        """The detectors alone, for a reading of a message that gets no line of its own."""
        for given in inputs:
            self._triage.check(event, given)

    def close(self) -> None:
        for overdue in self._triage.overdue():
            self.add(overdue, [])
        self._triage.close()
        if "_flows" in self.__dict__:
            self._flows.close()

    @cached_property
    def _steps(self) -> "Steps":
        from mcp_audit.pipeline.steps import Steps

        return Steps()

    @cached_property
    def _flows(self) -> "FlowWatch":
        """Imported on first use, since an idle recorder should stay small."""
        from mcp_audit.detection.flows import FlowWatch

        return FlowWatch(
            self._settings, self._redactor, self._emit_and_announce, self._triage, self._tap, self._stores
        )


class _Message:
    """An event on its way through the stages, and what more than one of them asks about it."""

    def __init__(
        self,
        event: Event,
        inputs: Sequence[DetectorInput],
        compact: bytes | None,
        redactor: Redactor,
        keys: SessionKeys,
    ) -> None:
        self.event, self.inputs, self._redactor, self._keys = event, inputs, redactor, keys
        self.step: Step | None = None  # the call that it is about
        self._compact = compact
        # A hook leaves out the output of an agent's own tools, but the log still says which secrets it held.
        self._unstored = [] if "result" in event else [one for one in inputs if isinstance(one, Output)]

    @cached_property
    def scan(self) -> Scan:
        """Its secrets, found once for both following and masking."""
        field = "error" if "error" in self.event else "result"
        unstored = {field: self._unstored[-1].value} if self._unstored else {}
        return self._redactor.scan(self.event, self._compact, unstored, self._keys)


def _inputs_in(event: Event) -> list[DetectorInput]:
    if event.get("method") != TOOL_CALL:
        return []
    if event["kind"] == "request":
        return [Arguments(event.get("arguments"))]
    outputs = (event.get("result"), event.get("error"))
    return [Output(output, exact.dumps(output)) for output in outputs if output is not None]
