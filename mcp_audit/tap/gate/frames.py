"""Telling the recorder what the gate saw and did."""

from mcp_audit.log.event import Event
from mcp_audit.pipeline.events import verdict_fields
from mcp_audit.recorder.frames import JUDGED, OWN, REQUEST, RESPONSE, Frame
from mcp_audit.tap.gate.rulings import GateResult
from mcp_audit.wire import exact
from mcp_audit.wire.framing import Oversize


def judged(exchange: int, message: bytes | Oversize, size: int, ruling: GateResult) -> Frame:
    """A client's message, which took `size` bytes on the wire."""
    note = ruling.note
    if isinstance(message, Oversize):
        note = exact.dumps({**exact.loads(note), "oversize": message[:2]})
        message = message.head
    return JUDGED, REQUEST, exchange, size, b"%b\n%b" % (note, message)


def own_reply(exchange: int, reply: bytes, ruling: GateResult, held: bool = False) -> Frame:
    """The line of a call that was `held` says only that it waits, so the flag goes on our reply."""
    note = verdict_fields(ruling.refusal) if ruling.refusal else Event()
    if not held:
        note.pop("policy_flags", None)
    return OWN, RESPONSE, exchange, 0, b"%b\n%b" % (exact.dumps(note), reply)
