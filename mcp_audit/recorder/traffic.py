"""What the recorder asks of a transport, and the part that all transports share."""

from abc import ABC, abstractmethod
from typing import Any

from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import JUDGED, REQUEST, RESPONSE
from mcp_audit.recorder.session import Session
from mcp_audit.wire import exact
from mcp_audit.wire.framing import Oversize


class Traffic(ABC):
    """Turns a tap's frames into events."""

    def __init__(self, context: Context) -> None:
        self.context = context

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The fields of the `start` line that say what is tapped, without secrets."""

    @abstractmethod
    def frame(
        self, kind: int, direction: int, exchange: int, size: int, time_ns: int, payload: bytes
    ) -> None: ...

    def log_due(self) -> None:  # noqa: B027
        """Log whatever was held back and has waited long enough."""

    def due_in(self) -> float | None:
        """Seconds until `log_due` has work even if no frame comes; None if it never will."""
        return None

    @abstractmethod
    def resume(self, unfinished: list[list[int]]) -> None:
        """An earlier recorder saw the start of a message in each of these (direction, exchange)."""

    @abstractmethod
    def finish(self, time_ns: int) -> dict[str, Any]:
        """Log what is unfinished; returns fields for the `end` line."""


def record_gated(session: Session, kind: int, exchange: int, size: int, time_ns: int, payload: bytes) -> None:
    """Log a JUDGED or OWN frame."""
    head, _, body = payload.partition(b"\n")
    note = exact.loads(head)
    if kind == JUDGED:
        message = Oversize(*note["oversize"], body) if "oversize" in note else body  # type: ignore[call-arg]
        session.record(REQUEST, message, size, time_ns, exchange, note)
    else:
        session.record(RESPONSE, body, 0, time_ns, exchange, {"fields": {"synthetic": True, **note}})
