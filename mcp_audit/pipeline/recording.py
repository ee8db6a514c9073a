"""The last steps of every event from outside: detect, redact, emit."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from mcp_audit.detection.triage import Arguments, Output, Subject, Triage, data_in
from mcp_audit.flows.progress import OwnTap, rules_read_session
from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.settings import Settings
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import TOOL_CALL

if TYPE_CHECKING:
    from mcp_audit.detection.flows import FlowWatch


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
    ) -> None:
        """A recorder names its `tap`."""
        self.keys = keys or SessionKeys()  # whose events these are; a source changes them as it learns more
        self._redactor = redactor or Redactor(settings)
        self._triage = Triage(settings, server_name, self._redactor)
        self._settings, self._tap, self._emit = settings, tap, emit
        self._follows_data = settings.poisoning or (
            tap.rules_read_session if tap else rules_read_session(settings)
        )

    def add(
        self, event: Event, subjects: Sequence[Subject] | None = None, compact: bytes | None = None
    ) -> None:
        """Add findings to the event, redact it in place, and emit it. A detector's fault sets `unscanned`.

        `subjects` are what the detectors read; by default a tool call's arguments, result or error.
        `compact` is the JSON of all that the event holds from outside, if the caller has that already.
        """
        for overdue in self._triage.overdue(event):
            self.add(overdue, [])
        subjects = _subjects_in(event) if subjects is None else subjects
        compact = compact or exact.dumps(event)
        data = [found for subject in subjects for found in data_in(event, subject) if self._follows_data]
        # This comes first, so that a secret which another recorder is about to learn is masked here too.
        is_settled = not data or self._flows.wait_for_recorders(event, self.keys)
        # `raw` may spell a secret in escapes that the quick look does not see through.
        may_hold_secret = "raw" in event or self._redactor.may_hold_secret(compact)
        self.detect(event, subjects)
        if "result" not in event:
            self._note_unstored(event, subjects)
        if data:
            # A hook's event may leave out the output, and then `compact` does not cover it.
            unstored = [one.compact for one in subjects if isinstance(one, Output) and "result" not in event]
            has_secret = may_hold_secret or any(map(self._redactor.may_hold_secret, unstored))
            self._flows.follow(
                event, self.keys, data, sum(map(len, [compact, *unstored])), has_secret, is_settled
            )
        elif self._follows_data and "head" in event and event.get("direction") == "response":
            self._flows.missed_result(event, self.keys)  # it was too large to read
        if may_hold_secret:
            self._redactor.event(event)
        self.keys.stamp(event)
        self._emit_and_announce(event)

    def _note_unstored(self, event: Event, subjects: Sequence[Subject]) -> None:
        """A hook leaves out the output of an agent's own tools, but the log still says which secrets it held."""
        for finding in event.get("findings", ()) if "receipt" in event else ():
            # Weak findings are common in ordinary text, so their excerpts would bring much of it back.
            if finding["severity"] in ("info", "low"):
                finding["excerpt"] = ""
        for subject in subjects:
            if isinstance(subject, Output) and self._redactor.may_hold_secret(subject.compact):
                self._redactor.note_unstored(event, subject.value, "error" if "error" in event else "result")

    def _emit_and_announce(self, event: Event) -> None:
        self._emit(event)
        if "findings" in event:
            from mcp_audit.detection.notifications import announce

            announce(self._settings, event)

    def detect(self, event: Event, subjects: Sequence[Subject]) -> None:
        """The first step of `add` alone, for a reading of a message that gets no line of its own."""
        for subject in subjects:
            self._triage.check(event, subject)

    def is_plain(self, everything: bytes, replies: bytes) -> bool:
        """Whether `add` would leave tool calls and results with this compact JSON as they are."""
        if self._follows_data and not self._flows.is_plain(self.keys, everything, replies):
            return False
        return not self._redactor.may_hold_secret(everything) and self._triage.is_plain(everything, replies)

    def close(self) -> None:
        for overdue in self._triage.overdue():
            self.add(overdue, [])
        self._triage.close()
        if "_flows" in self.__dict__:
            self._flows.close()

    @cached_property
    def _flows(self) -> "FlowWatch":
        """Imported on first use, since an idle recorder should stay small."""
        from mcp_audit.detection.flows import FlowWatch

        return FlowWatch(
            self._settings, self._redactor, self._emit_and_announce, self._triage.is_silenced, self._tap
        )


def _subjects_in(event: Event) -> list[Subject]:
    if event.get("method") != TOOL_CALL:
        return []
    if event["kind"] == "request":
        return [Arguments(event.get("arguments"))]
    outputs = (event.get("result"), event.get("error"))
    return [Output(output, exact.dumps(output)) for output in outputs if output is not None]
