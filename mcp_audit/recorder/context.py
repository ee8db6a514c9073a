"""What all the connections of one recorder share."""

from collections import OrderedDict
from typing import TYPE_CHECKING, Unpack

from mcp_audit import diagnostics
from mcp_audit.errors import place_of
from mcp_audit.flows.progress import OwnTap, TapProgress
from mcp_audit.log.content import encode
from mcp_audit.log.event import Event, Kind
from mcp_audit.log.ids import new_id
from mcp_audit.log.redaction import Redactor
from mcp_audit.pipeline.recording import Pipeline
from mcp_audit.pipeline.withholding import mask_or_withhold
from mcp_audit.recorder.backlog import Backlog
from mcp_audit.recorder.frames import DIRECTIONS, RecorderSetup
from mcp_audit.settings import from_plain
from mcp_audit.wire.pairing import OpenRequest

if TYPE_CHECKING:
    from mcp_audit.recorder.metrics import Metrics


class Context:
    def __init__(self, setup: RecorderSetup) -> None:
        self.setup = setup
        self.settings = from_plain(setup.settings)
        self.redactor = Redactor(self.settings)
        self.server_name = setup.name_of_server()
        identity: Event = {
            "client_id": setup.client_id or None,
            "server_name": self.server_name,
            "session_id": setup.session_id,
            "source": setup.source,
        }
        self.backlog = Backlog(self.settings, identity)
        self.progress = TapProgress(self.settings.state_dir, setup.session_id)
        self.tap = OwnTap(setup.session_id, self.progress, setup.agent_process, setup.rules_read_session)
        self.tasks: OrderedDict[str, OpenRequest] = OrderedDict()  # by task id: the call that began it
        self.server = 0, ""  # the pid and the key of a stdio server
        self.metrics: Metrics | None = None
        if setup.metrics_listen:
            from mcp_audit.recorder import metrics

            self.metrics = metrics.serve(setup.metrics_listen, self.server_name)
        self._debug = setup.diagnostics["debug"]

    def new_pipeline(self) -> Pipeline:
        return Pipeline(self.settings, self.server_name, self.emit, self.redactor, tap=self.tap)

    def emit(self, event: Event) -> None:
        """Queue a message's event, already redacted."""
        size = event.get("bytes", 0)
        self.backlog.add(encode(event), DIRECTIONS.index(event.get("direction", "request")), size)
        decision = event.get("decision")
        if decision and decision["verdict"] == "deny" and not event.get("synthetic"):
            label = "would block" if decision.get("dry_run") else "blocked"
            diagnostics.say("error", f"{label}: {decision.get('reason', '')[:500]}")
        if self.metrics:
            self.metrics.count(event)
        if self._debug:
            words = event.get("direction"), event["kind"], event.get("method"), event.get("tool_name")
            diagnostics.say("debug", f"{' '.join(filter(None, words))[:300]}, {size} bytes")

    def lost(self, bug: Exception, direction: int, through: int) -> None:
        """A message that was to bring `backlog.accounted` to `through` met a fault outside the pipeline's stages."""
        cause = f"a message could not be recorded in full ({place_of(bug)})"
        diagnostics.say("alert", cause)
        self.backlog.add_gap(
            "recorder_fault", cause, {direction: max(0, through - self.backlog.accounted[direction])}
        )

    def emit_own(self, kind: Kind, /, **fields: Unpack[Event]) -> None:
        """Redact and queue a line of our own."""
        fields["event_id"] = new_id()
        mask_or_withhold(fields, self.redactor, self.settings)
        self.backlog.add_own(kind, **fields)
