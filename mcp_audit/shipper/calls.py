"""Turning the log's lines into one event for each finished call, for a sink that sends spans.

The index knows which lines make a call, which calls are copies of one another, and whose session each is in. So all
that a sink keeps is the ids of the calls that were still open at its place in the log. Of a call that several sources
saw, only the copy that was logged first is sent, with what the others add.
"""

import socket
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from mcp_audit.index.entry import CALL_KINDS, refs_of
from mcp_audit.index.envelope import read_envelope
from mcp_audit.index.filters import format_moment, now
from mcp_audit.index.local import LocalIndex
from mcp_audit.index.membership import sessions_around
from mcp_audit.index.sql import Sql, chunks
from mcp_audit.index.tables import entries
from mcp_audit.index.view import View
from mcp_audit.journal.bookmark import Position
from mcp_audit.log.content import envelope_of
from mcp_audit.log.gaps import SHARED_FROM
from mcp_audit.log.sources import LOGGING_AFTERWARDS
from mcp_audit.settings import Settings
from mcp_audit.shipper.disclosure import gets_content
from mcp_audit.wire import jsonrpc
from mcp_audit_sinks import otel, selection
from mcp_audit_sinks.destination import Destination
from mcp_audit_sinks.entry import Event, dumps, member, own_user, parse

# In microseconds: how long a call waits for its reply, and then for what other sources have to say about it.
LONGEST_CALL = 3600 * 1_000_000
_GRACE = 1_000_000
_LINES_AT_ONCE = 1000

_FIELDS_IN_SPANS = (
    *("source", "mcp_call", "session_id", "client_id", "server_name", "method", "tool_name", "rpc_id"),
    *("host", "user", "error_code", "usage", "decision", "policy_flags", "findings"),
    *("arguments", "result", "error"),
)

_ENTRIES = (
    f"SELECT {entries.names}, (SELECT source FROM series WHERE id = entries.series) AS source FROM entries"
)
# `+ 0` makes SQLite look entries up by their ids, and not by their series.
_IS_CALL = "series + 0 IN (SELECT id FROM series WHERE kind IN ?)"


class _Call(NamedTuple):
    """Rows of `entries`, one for each source that saw the call."""

    first: Any  # the copy that was logged first
    counted: Any  # the copy that was seen nearest to the server
    copies: list[Any]  # all of them, beginning with `counted`


class FinishedCalls:
    """One pass over the log. With `is_urgent`, a call that has only just ended is sent too."""

    def __init__(self, settings: Settings, destination: Destination, is_urgent: bool) -> None:
        self._index = LocalIndex(settings)
        self._destination = destination
        self._grace = 0 if is_urgent else _GRACE
        self._sessions: dict[int, Event] = {}  # by the ref of an entry
        self._connections: dict[str, Event] = {}

    def among(
        self, lines: Iterator[tuple[bytes, Position]], reached: Position
    ) -> Iterator[tuple[bytes, Position]]:
        """Each call as JSON, with a position from which it would be sent again. An empty line moves the position on."""
        labelled = ((read_envelope(line).event_id, position) for line, position in lines)
        while True:
            some = list(islice(labelled, _LINES_AT_ONCE))
            if ids := [*reached.open_calls, *(event_id for event_id, _ in some)]:
                finished, still_open = self._index.ask(partial(self._sort_out, ids))
                yield from ((dumps(call), reached) for call in finished)
                reached = (some[-1][1] if some else reached)._replace(open_calls=still_open)
                yield b"", reached
            if len(some) < _LINES_AT_ONCE:
                return

    def _sort_out(self, ids: list[str], view: View) -> tuple[list[Event], tuple[str, ...]]:
        """The finished calls that these lines begin, and the ids of the open ones."""
        finished, still_open = [], []
        for call in _calls_begun_by(view, ids):
            if self._is_over(view, call.counted):
                finished.append(call)
            else:
                still_open.append(call.first.event_id)
        refs = [ref for call in finished for copy in call.copies for ref in _refs(copy)]
        lines = {ref: self._summary(event) for ref, event in _read(view, refs)}
        self._find_sessions(view, [call.counted for call in finished])
        return [self._event(view, call, lines) for call in finished], tuple(still_open)

    def _is_over(self, view: View, entry: Any) -> bool:
        # A call is pending either as a task, which goes on, or with a reply that asks for input, which ends it.
        is_open = (entry.outcome == "unknown" and entry.source not in LOGGING_AFTERWARDS) or (
            entry.outcome == "pending" and any(_begins_task(event) for _, event in _read(view, _refs(entry)))
        )
        if is_open:
            return bool(abs(now() - entry.at) >= LONGEST_CALL)
        return abs(now() - _start_of(entry) - _duration_of(entry)) >= self._grace

    def _summary(self, event: Event) -> Event:
        """The little of a line that a span can use."""
        meta = otel.request_meta(event)
        named = {"prompt_name": otel.prompt_name(event), "protocol_version": otel.protocol_version(event)}
        named |= {name: meta.get(name) for name in ("traceparent", "tracestate")}
        shown = event if gets_content(self._destination, event) else envelope_of(event)
        return {name: value for name, value in named.items() if value} | {
            name: shown[name] for name in _FIELDS_IN_SPANS if name in shown
        }

    def _event(self, view: View, call: _Call, lines: dict[int, Event]) -> Event:
        counted = call.counted
        own = [lines.get(ref, {}) for ref in _refs(counted)]
        all_lines = [lines.get(ref, {}) for copy in call.copies for ref in _refs(copy)]
        event = self._connection(view, counted.session).copy()
        for line in own:
            event |= line
        # A later line may be about something else, such as a cancellation or a task's status.
        event |= {name: value for name, value in own[0].items() if name != "result"}
        if counted.error and gets_content(self._destination, event):
            event.setdefault("error", counted.error)
        event |= self._sessions.get(counted.ref, {}) | _judgements_in(all_lines)
        return event | {
            "timestamp": format_moment(_start_of(counted)),
            "event_id": call.first.event_id,
            "outcome": counted.outcome,
            "duration_ms": _duration_of(counted) / 1000,
            "tool_use_id": next((copy.call_id for copy in call.copies if copy.call_id), None),
            "seen_by": [copy.source for copy in call.copies if copy.source],
        }

    def _find_sessions(self, view: View, wanted: list[Any]) -> None:
        origins = {entry.origin for entry in wanted if entry.ref not in self._sessions}
        for session in sessions_around(view, origins) if origins else ():
            named = {"session": session.id, "agent_session": session.id if session.has_agents_id else None}
            self._sessions.update((ref, named) for refs in session.refs.values() for ref in refs)

    def _connection(self, view: View, session_id: str) -> Event:
        """What the first lines of a tap's connection say about all its calls. Other sources run as we do."""
        if session_id not in self._connections:
            known: Event = {"host": socket.gethostname(), "user": own_user()}
            for _, event in _read(view, _openings(view, session_id)):
                known |= {name: event[name] for name in ("host", "user") if name in event}
                known |= _address_in(event.get("target"))
                if version := otel.protocol_version(event):
                    known["protocol_version"] = version
            self._connections[session_id] = known
        return self._connections[session_id]


def _calls_begun_by(view: View, ids: list[str]) -> list[_Call]:
    begun = [
        entry
        for some in chunks(list(dict.fromkeys(ids)))
        for entry in view.store.rows(f"{_ENTRIES} WHERE event_id IN ? AND {_IS_CALL}", some, CALL_KINDS)
    ]
    counted = {entry.twin or entry.ref for entry in begun}
    copies = defaultdict(list)
    for entry in view.store.rows(f"{_ENTRIES} WHERE ref IN ?", counted):
        copies[entry.ref].append(entry)
    for entry in view.store.rows(f"{_ENTRIES} WHERE twin <> 0 AND twin IN ? ORDER BY at DESC", counted):
        copies[entry.twin].append(entry)
    calls = [_Call(min(same, key=attrgetter("ref")), same[0], same) for same in copies.values()]
    refs = {entry.ref for entry in begun}
    return sorted((call for call in calls if call.first.ref in refs), key=lambda call: call.first.ref)


def _judgements_in(lines: list[Event]) -> Event:
    """What the rules and the detectors of every source made of a call. A verdict that stopped it comes first."""
    decisions = [line["decision"] for line in lines if "decision" in line]
    return {
        "decision": min(decisions, key=lambda one: member(one, "verdict") == "allow", default=None),
        "findings": [found for line in lines for found in selection.findings(line)],
        "policy_flags": list(dict.fromkeys(flag for line in lines for flag in selection.flags(line))),
    }


def _openings(view: View, session_id: str) -> list[int]:
    """The refs of a connection's `start` line, and of the reply to its `initialize`."""
    query = "SELECT last_ref FROM entries WHERE series IN (SELECT id FROM series WHERE ?) AND ?"
    is_own = Sql("origin IN (SELECT id FROM origins WHERE connection = ? AND connection <> '')", session_id)
    refs = view.store.column(query, Sql("kind = 'start' OR method = 'initialize'"), is_own)
    if view.store.first("SELECT id FROM origins WHERE connection = ? AND source = 'http'", session_id):
        # An HTTP tap has one `start` line for all its connections, whose ids end alike.
        ends_alike = Sql("substr(session, ?) = ?", SHARED_FROM + 1, session_id[SHARED_FROM:])
        refs += view.store.column(query, Sql("kind = 'start' AND source = 'http'"), ends_alike)
    return refs


def _refs(entry: Any) -> list[int]:
    return refs_of(entry.ref, entry.more_refs, entry.last_ref)


def _read(view: View, refs: list[int]) -> Iterator[tuple[int, Event]]:
    return ((ref, entry.event) for ref, line in view.lines.read(refs) if (entry := parse(line)))


def _begins_task(event: Event) -> bool:
    result = event.get("result")
    return isinstance(result, dict) and jsonrpc.task_begun(result) is not None


def _duration_of(entry: Any) -> int:
    return int(max(round(entry.duration_ms * 1000), 0))


def _start_of(entry: Any) -> int:
    """Only a tap sees a call begin. A hook fires before the user is asked, and the SDK after the call."""
    if entry.ended or not entry.request_bytes or entry.source in LOGGING_AFTERWARDS:
        return int((entry.ended or entry.at) - _duration_of(entry))
    return int(entry.at)


def _address_in(target: object) -> Event:
    try:
        url = urlsplit(target if isinstance(target, str) else "")
        port = url.port or (443 if url.scheme == "https" else 80)
    except ValueError:
        return {}
    return {"server_address": url.hostname, "server_port": port} if url.hostname else {}
