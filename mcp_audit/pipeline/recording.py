"""The last steps of every event from outside: detect, redact, emit."""

from collections.abc import Callable, Sequence

from mcp_audit.detection.triage import Arguments, Output, Subject, Triage
from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.settings import Settings
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import TOOL_CALL


class Pipeline:
    """One for each connection, hook run or SDK call, since the detectors remember what they have seen."""

    def __init__(
        self,
        settings: Settings,
        server_name: str,
        emit: Callable[[Event], None],
        redactor: Redactor | None = None,
        keys: SessionKeys | None = None,
    ) -> None:
        self.keys = keys or SessionKeys()  # whose events these are; a source changes them as it learns more
        self._redactor = redactor or Redactor(settings)
        self._triage = Triage(settings, server_name, self._redactor)
        self._emit = emit

    def add(
        self, event: Event, subjects: Sequence[Subject] | None = None, compact: bytes | None = None
    ) -> None:
        """Add findings to the event, redact it in place, and emit it. A detector's fault sets `unscanned`.

        `subjects` are what the detectors read; by default a tool call's arguments, result or error.
        `compact` is the JSON of all that the event holds from outside, if the caller has that already.
        """
        for overdue in self._triage.overdue(event):
            self.add(overdue, [])
        # `raw` may spell a secret in escapes that the quick look does not see through.
        may_hold_secret = "raw" in event or self._redactor.may_hold_secret(compact or exact.dumps(event))
        self.detect(event, _subjects_in(event) if subjects is None else subjects, may_hold_secret)
        if may_hold_secret:
            self._redactor.event(event)
        self.keys.stamp(event)
        self._emit(event)

    def detect(self, event: Event, subjects: Sequence[Subject], may_hold_secret: bool = True) -> None:
        """The first step of `add` alone, for a reading of a message that gets no line of its own."""
        for subject in subjects:
            self._triage.check(event, subject, may_hold_secret)

    def is_plain(self, everything: bytes, replies: bytes) -> bool:
        """Whether `add` would leave tool calls and results with this compact JSON as they are."""
        return not self._redactor.may_hold_secret(everything) and self._triage.is_plain(everything, replies)

    def close(self) -> None:
        for overdue in self._triage.overdue():
            self.add(overdue, [])
        self._triage.close()


def _subjects_in(event: Event) -> list[Subject]:
    if event.get("method") != TOOL_CALL:
        return []
    if event["kind"] == "request":
        return [Arguments(event.get("arguments"))]
    outputs = (event.get("result"), event.get("error"))
    return [Output(output, exact.dumps(output)) for output in outputs if output is not None]
