"""Requests that end without a reply: cancelled by their sender, or left open when the connection ended."""

from collections import defaultdict
from collections.abc import Iterable

from mcp_audit.index.entry import Entry
from mcp_audit.index.envelope import Envelope, storable
from mcp_audit.log.event import decode_object
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import outcome_at_end

# Up to 0.2.0, the HTTP tap gave these the outcome `error`.
CUT_BY_CLIENT = ("the client disconnected", "the proxy was stopped")
FROM_CLIENT = ">"


def rpc_key(direction: str, rpc_id: bytes) -> str:
    """How the sender of a request names it. Each side numbers its own."""
    return (FROM_CLIENT if direction == "request" else "<") + rpc_id[:80].decode(errors="replace")


def cancellation_in(line: Envelope) -> tuple[str, str]:
    """The `rpc_key` of the request that a notification cancels, and why it does."""
    params = decode_object(bytes(line.arguments)) or {}
    who = "the client" if line.direction == "request" else "the server"
    reason = params.get("reason")
    why = f"cancelled by {who}" + (f": {storable(reason)}" if reason and isinstance(reason, str) else "")
    return rpc_key(line.direction, exact.dumps(params.get("requestId"))), why


def ending_in(line: Envelope) -> tuple[str, str]:
    """The outcome of the requests that an `end` line leaves open, and its cause."""
    if line.reason == "stopped":
        why = "the tap was stopped"
    elif line.reason == "client_left":
        why = "the client closed the connection"
    elif line.signal:
        why = f"the server was killed by {line.signal}"
    elif line.exit_code is not None:
        why = f"the server exited with code {line.exit_code}"
    else:
        why = line.error or f"the tap was {'killed' if line.reason == 'tap_killed' else 'stopped'}"
    return outcome_at_end(line.exit_code, line.signal, line.reason), why


class UnansweredRequests:
    """Finds requests by session and `rpc_key`. Few batches need that, so entries are filed only when one does."""

    def __init__(self, earlier: Iterable[Entry], new: list[Entry]) -> None:
        self._filed: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        self._new, self._seen = new, 0
        self._file(earlier)

    def named(self, session: str, key: str) -> Entry | None:
        same = self._of(session).get(key, ())
        return next((entry for entry in reversed(same) if entry.outcome == "unknown"), None)

    def in_session(self, session: str) -> list[Entry]:
        return [entry for same in self._of(session).values() for entry in same]

    def _of(self, session: str) -> dict[str, list[Entry]]:
        self._file(self._new[self._seen :])
        self._seen = len(self._new)
        return self._filed[session]

    def _file(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            if entry.waits and entry.rpc_key:
                self._filed[entry.session][entry.rpc_key].append(entry)
