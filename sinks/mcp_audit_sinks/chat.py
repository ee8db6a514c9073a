"""What Slack, Discord and Teams share: one message for each event that is news."""

from abc import abstractmethod
from typing import Any

from mcp_audit_sinks import selection
from mcp_audit_sinks.alert import Alert, compose
from mcp_audit_sinks.entry import Entry, Event, dumps
from mcp_audit_sinks.folding import Folds
from mcp_audit_sinks.http import HttpSink

_BOOKKEEPING = ("start", "end", "checkpoint", "torn")


class Chat(HttpSink):
    batch_size = 1

    @abstractmethod
    def message(self, alert: Alert) -> dict[str, Any]:
        """The request's body, within the service's limits."""

    def wants(self, event: Event) -> bool:
        if selection.awaits_approval(event):
            return True  # someone is waiting, whatever the filter says
        event = selection.without_dismissed(event)
        return (
            event.get("kind") not in _BOOKKEEPING and super().wants(event) and not self._folds.absorb(event)
        )

    def taken(self, event: Event) -> None:
        self._folds.said(selection.without_dismissed(event))

    def encode(self, entry: Entry) -> bytes:
        event = selection.without_dismissed(entry.event)
        return dumps(self.message(compose(event, self._folds.repeats(event))))

    @property
    def _folds(self) -> Folds:
        return Folds(self.memory, self.destination.fold)
