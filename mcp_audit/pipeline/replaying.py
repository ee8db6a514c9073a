"""Putting stored events through the pipeline: an agent's transcript, or an old log.

They keep their own times, their data is followed in stores of their own, and they raise no alarm or notification.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from mcp_audit.detection.triage import DetectorInput
from mcp_audit.flows.store import TraceStore
from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.pipeline.recording import Pipeline
from mcp_audit.settings import Settings

# Each holds a database open. What its session has seen stays in that when it is closed.
_MOST_OPEN = 32


class Replay:
    def __init__(self, settings: Settings, emit: Callable[[Event], None], has_own_home: bool = False) -> None:
        """`emit` gets each event with its findings, masked. Secrets and pins are those of the home in `settings`.

        The stores are in memory until `close`. A replay of many sessions at once needs the disk, and so `has_own_home`.
        """
        self.redactor = Redactor(settings)
        self._settings = settings._replace(raises_alarms=False)
        self._stores: dict[str, TraceStore] | None = None if has_own_home else {}
        self._emit = emit
        self._pipelines: OrderedDict[tuple[str, str], Pipeline] = OrderedDict()

    def add(
        self, event: Event, keys: SessionKeys | None, inputs: Sequence[DetectorInput] | None = None
    ) -> None:
        """As `Pipeline.add`. Without `keys`, those of the connection's latest event still hold."""
        server = event.get("server_name") or ""
        name = event.get("session_id") or "", server
        if name not in self._pipelines:
            if len(self._pipelines) >= _MOST_OPEN:
                self._pipelines.popitem(last=False)[1].close()
            self._pipelines[name] = Pipeline(
                self._settings, server, self._emit, self.redactor, stores=self._stores
            )
        self._pipelines.move_to_end(name)
        pipeline = self._pipelines[name]
        pipeline.keys = keys or pipeline.keys
        pipeline.add(event, inputs)

    def close(self) -> None:
        """End the connections so far, and free their memory. Other sessions may be replayed afterwards."""
        while self._pipelines:
            self._pipelines.popitem(last=False)[1].close()
        while self._stores:
            self._stores.popitem()[1].close()
