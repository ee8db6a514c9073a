"""Folding lines into entries. Pure: what earlier batches left unfinished is passed in."""

from collections.abc import Iterable
from itertools import chain

from mcp_audit.index import endings, retries
from mcp_audit.index.entry import (
    CALL_KINDS,
    FAILURES,
    OUTCOMES,
    PREVIEW_BYTES,
    Entry,
    Origin,
    Series,
    digest_of,
    id_of,
    is_alarming,
    pace_of,
    rank_of,
)
from mcp_audit.index.envelope import Envelope, call_id_in
from mcp_audit.index.line_facts import REPLIES, error_text_of, is_refusal, kind_of, outcome_of, series_kind_of
from mcp_audit.index.usage import usage_preview
from mcp_audit.log import sources
from mcp_audit.wire.jsonrpc import CANCELLED, NEEDS_NO_REPLY

Line = tuple[int, int, Envelope]  # ref, size, envelope

FLOW = "flow"  # the kind of a line that adds a finding to a call, perhaps after its reply
_LOSSES = frozenset(("gap", "torn"))

# Marks the key of a reply whose request has not been seen.
_EARLY = "?"
# The Go tool records no ids, so its lines pair by name and order. A request that has waited longer than
# clients do is passed over for a fresh one; else one lost reply would shift every later pair.
_BY_ORDER = "order:"
_CLIENT_TIMEOUT = 60_000_000


class Pairing:
    """Turns one machine's batch of lines into entries."""

    def __init__(self, machine: str, earlier: Iterable[Entry] = (), series: dict[int, Series] | None = None):
        self.machine = machine
        self.entries: list[Entry] = []  # new ones; earlier ones are changed in place
        self.series = dict(series or {})
        self._known_series: dict[tuple[object, ...], tuple[int, int, int]] = {}
        self.origins: dict[int, Origin] = {}  # of the new entries
        self._origin_ids: dict[tuple[str, ...], int] = {}
        self._earlier = list(earlier)
        self._waiting: dict[str, list[Entry]] = {}
        self._tool_uses: dict[str, Entry] = {}  # by event id, since these wait under another key
        self._last_at = 0
        earlier = sorted(self._earlier, key=lambda entry: entry.ref)
        self._unanswered = endings.UnansweredRequests(earlier, self.entries)
        for entry in earlier:
            self._last_at = entry.at
            if entry.waits:
                self._waiting.setdefault(entry.waits, []).append(entry)
                self._tool_uses[entry.event_id] = entry
        self._has_asked_for_input = any(key.startswith(retries.KEY) for key in self._waiting)

    def add(self, lines: Iterable[Line]) -> None:
        waiting = self._waiting
        for ref, size, line in lines:
            kind = line.kind or kind_of(line)
            if kind == "request" and self._has_asked_for_input and self._add_retry(ref, size, line):
                continue
            is_special = (
                line.tool_use_id or line.policy_flags or line.findings or line.decision or line.content
            )
            if line.kind and not is_special:
                # Nearly every line is a plain request or its plain reply, so those skip the special cases below.
                if kind == "request" and line.event_id and _EARLY + line.event_id not in waiting:
                    entry = self._begin(ref, size, line, "")
                    entry.outcome, entry.waits = "unknown", line.event_id
                    entry.rpc_key = endings.rpc_key(line.direction, bytes(line.rpc_id))
                    waiting[line.event_id] = [entry]
                    continue
                is_plain = (
                    kind == "result" and line.outcome == "ok" and line.duration_ms >= 0 and not line.usage
                )
                queue = waiting.get(line.request_event_id) if is_plain and not line.poll_event_id else None
                if queue and (entry := queue[0]).last_ref == entry.ref and not entry.failed:
                    del waiting[entry.waits]
                    entry.waits, entry.outcome, entry.last_ref = "", "ok", ref
                    entry.reply_id, entry.reply_bytes = line.event_id, line.bytes or size
                    entry.duration_ms, entry.pace = line.duration_ms, pace_of(line.duration_ms)
                    continue
            if kind == "request":
                self._add_request(ref, size, line)
            elif kind in REPLIES:
                self._add_reply(ref, size, line)
            elif kind == "end":
                self._add_end(ref, size, line)
            elif line.kind == "notification" and line.method == CANCELLED:
                self._add_cancellation(ref, size, line)
            else:
                self._add_other(ref, size, line, kind)

    def _add_request(self, ref: int, size: int, line: Envelope) -> None:
        key = _key(line, line.event_id)
        if not line.kind and line.method == "initialize":
            self._forget_connection(line)
        entry = self._early_reply(key, line)
        if entry is None:
            entry = self._begin(ref, size, line, "")
            self._await_reply(entry, key, line)
            if line.tool_use_id:
                self._tool_uses[entry.event_id] = entry
        else:
            self._join_early_reply(entry, ref, size, line)
        _note_judgements(entry, line)
        if is_refusal(line) and (not line.kind or line.source == "hook"):
            self._release(entry)  # no reply to it is ever logged

    def _add_retry(self, ref: int, size: int, line: Envelope) -> bool:
        """Returns False, and changes nothing, unless the request repeats a call whose server asked for input."""
        waiting = self._waiting.get(retries.key_of_retry(line), ())
        entry = next((call for call in reversed(waiting) if retries.is_repeated_by(call, line)), None)
        if entry is None:
            return False
        self._release(entry)
        _extend(entry, ref)
        self._await_reply(entry, line.event_id, line)
        entry.request_bytes += line.bytes or size
        _note_judgements(entry, line)
        return True

    def _add_reply(self, ref: int, size: int, line: Envelope) -> None:
        key = _key(line, line.request_event_id)
        entry = (self._request_for(key, line) or self._tool_uses.get(line.request_event_id)) if key else None
        if entry is None:
            entry = self._begin(ref, 0, line, "")
            entry.request_bytes = 0
            if key:
                self._wait(entry, _EARLY + key)
        else:
            _extend(entry, ref)
            # An agent reports no more of a command that it leaves running, and may use the call's id again.
            if line.outcome != "pending" or line.source in sources.REPORTING_END_ONCE:
                self._release(entry)
            elif retry_key := retries.key_of_question(line):
                self._release(entry)
                self._wait(entry, retry_key)
                self._has_asked_for_input = True
        self._settle(entry, size, line)
        if line.poll_event_id and (poll := self._call_named(line.poll_event_id)):
            # A task's result belongs to the call that began it, and also answers the request that fetched it.
            _extend(poll, ref)
            self._release(poll)
            poll.outcome = "ok"

    def _add_other(self, ref: int, size: int, line: Envelope, kind: str) -> None:
        entry = self._call_named(line.request_event_id) if line.request_event_id else None
        if entry is None and kind == FLOW:
            calls = chain(reversed(self.entries), self._earlier)
            entry = next((call for call in calls if call.event_id == line.request_event_id), None)
        if entry is None:
            entry = self._begin(ref, size, line, kind)
            entry.error = line.error[:PREVIEW_BYTES]
            if kind == "usage":
                entry.preview = usage_preview(line)
        else:
            _extend(entry, ref)
        if line.outcome in OUTCOMES and kind != "approval":
            # A task's result may come in a notification.
            self._settle(entry, size, line)
            if entry.waits and line.outcome != "pending":
                self._release(entry)
        else:
            _note_judgements(entry, line)

    def _add_cancellation(self, ref: int, size: int, line: Envelope) -> None:
        """The request goes on waiting, since a reply may come all the same."""
        key, why = endings.cancellation_in(line)
        entry = self._call_named(line.request_event_id) or self._unanswered.named(line.session_id, key)
        if entry is None or not self._end_unanswered(entry, ref, line, "cancelled", why):
            entry = self._begin(ref, size, line, line.kind)
        _note_judgements(entry, line)

    def _add_end(self, ref: int, size: int, line: Envelope) -> None:
        self._begin(ref, size, line, "end").error = line.error[:PREVIEW_BYTES]
        left = [self._call_named(request.event_id) for request in line.unanswered]
        if line.unanswered_count > len(left):
            left += self._unanswered.in_session(line.session_id)
        for entry in left:
            if entry and entry.rpc_key.startswith(endings.FROM_CLIENT):
                self._end_unanswered(entry, ref, line, *endings.ending_in(line))
                if entry.outcome != "pending":
                    self._release(entry)

    def _end_unanswered(self, entry: Entry, ref: int, line: Envelope, outcome: str, why: str) -> bool:
        """Returns False, and changes nothing, if the request has an outcome already or needs no reply."""
        if entry.outcome != "unknown" or self.series[entry.series].method in NEEDS_NO_REPLY:
            return False
        _extend(entry, ref)
        entry.outcome, entry.failed, entry.error = outcome, 1, why[:PREVIEW_BYTES]
        _set_duration(entry, max(self._time_of(line) - entry.at, 0) / 1000)
        return True

    def _begin(self, ref: int, size: int, line: Envelope, kind: str) -> Entry:
        """Add an entry that begins with this line. `kind` is empty for a request or a reply."""
        key = line.source, line.client_id, line.server_name, line.method, line.tool_name, kind, line.mcp_call
        if (known := self._known_series.get(key)) is None:
            known = self._known_series[key] = self._new_series(line, kind)
        series, counted, listed = known
        keys = (line.source, line.session_id, line.agent_session, line.agent_process, line.cwd)
        arguments = line.arguments
        entry = Entry(
            ref,
            ref,
            self.machine,
            line.event_id or f"line-{ref:x}",
            self._time_of(line),
            series,
            line.session_id,
            self._origin_ids.get(keys) or self._new_origin(keys),
            str(memoryview(arguments)[:PREVIEW_BYTES], "utf-8", "ignore"),
            line.bytes or size,
            counted,
            listed,
        )
        if len(arguments) > PREVIEW_BYTES:
            entry.preview += "…"
            entry.digest = digest_of(arguments) if line.method == "tools/call" else 0
        if line.tool_use_id or line.params:
            entry.call_id = line.tool_use_id or call_id_in(line.params)
        entry.content = line.content
        self.entries.append(entry)
        return entry

    def _new_origin(self, keys: tuple[str, ...]) -> int:
        origin = Origin(self.machine, *keys)
        key = self._origin_ids[keys] = id_of(*origin)
        self.origins[key] = origin
        return key

    def _new_series(self, line: Envelope, kind: str) -> tuple[int, int, int]:
        """Returns its id, and whether its entries are counted and listed."""
        names = (line.source, line.client_id, line.server_name, line.method, line.tool_name)
        series = Series(self.machine, *names, kind or series_kind_of(line))
        self.series[key := id_of(*series)] = series
        counted = series.kind in CALL_KINDS
        return key, int(counted), int(counted or kind in _LOSSES)

    def _time_of(self, line: Envelope) -> int:
        """A line's time, or that of the line before if it has no usable one."""
        if (at := line.at) is not None:
            self._last_at = at
        return self._last_at

    def _settle(self, entry: Entry, size: int, line: Envelope) -> None:
        outcome = outcome_of(line)
        # A reply that comes after a cancellation is kept, but its client has stopped listening.
        is_late = entry.outcome == "cancelled"
        if entry.outcome != "denied" and not is_late:
            entry.outcome, entry.failed = outcome, int(outcome in FAILURES)
        entry.reply_id, entry.content = line.event_id, entry.content or line.content
        entry.reply_bytes += line.bytes or size
        duration = line.duration_ms
        is_of_retry = line.request_event_id not in ("", entry.event_id)
        if (duration < 0 or is_of_retry) and entry.request_bytes:
            duration = max(self._time_of(line) - entry.at, 0) / 1000
        _set_duration(entry, duration)
        if line.error and not is_late:
            entry.error = line.error[:PREVIEW_BYTES]
        elif entry.outcome == "tool_error":
            entry.error = error_text_of(bytes(line.result))
        if line.usage and sources.is_model_request(line.source, line.method):
            entry.preview = usage_preview(line)
        if line.tool_use_id or line.source in sources.REPORTING_END_ONCE:
            entry.ended = self._time_of(line)
        _note_judgements(entry, line)

    def _request_for(self, key: str, reply: Envelope) -> Entry | None:
        waiting = self._waiting.get(key)
        if not waiting or reply.kind:
            return waiting[0] if waiting else None
        now = self._time_of(reply)
        return next((entry for entry in waiting if now - entry.at < _CLIENT_TIMEOUT), waiting[-1])

    def _early_reply(self, key: str, request: Envelope) -> Entry | None:
        for entry in self._waiting.get(_EARLY + key, ()):
            # When pairing by order, a reply stamped well before this request answers another one.
            if request.kind or entry.at > self._time_of(request) - 1_000_000:
                return entry
        return None

    def _join_early_reply(self, entry: Entry, ref: int, size: int, line: Envelope) -> None:
        self._release(entry)
        request = self._begin(ref, size, line, "")
        self.entries.pop()
        if entry.duration_ms < 0:
            _set_duration(entry, max(entry.at - request.at, 0) / 1000)
        for name in ("event_id", "at", "series", "origin", "preview", "digest", "request_bytes", "counted"):
            setattr(entry, name, getattr(request, name))
        entry.listed |= request.listed
        entry.call_id, entry.content = request.call_id, request.content or entry.content
        _extend(entry, ref)
        if entry.outcome == "pending":
            self._wait(entry, _key(line, line.event_id))

    def _call_named(self, event_id: str) -> Entry | None:
        return self._waiting[event_id][0] if event_id in self._waiting else self._tool_uses.get(event_id)

    def _forget_connection(self, line: Envelope) -> None:
        prefix = _connection(line)
        for key in [key for key in self._waiting if key.startswith(prefix)]:
            for entry in self._waiting.pop(key):
                entry.waits = ""

    def _await_reply(self, entry: Entry, key: str, request: Envelope) -> None:
        entry.outcome, entry.rpc_key = "unknown", endings.rpc_key(request.direction, bytes(request.rpc_id))
        self._wait(entry, key)

    def _wait(self, entry: Entry, key: str) -> None:
        entry.waits = key
        self._waiting.setdefault(key, []).append(entry)

    def _release(self, entry: Entry) -> None:
        queue = self._waiting.get(entry.waits, [])
        if len(queue) > 1:
            queue.remove(entry)
        elif queue:
            del self._waiting[entry.waits]
        entry.waits = ""


def missing_keys(lines: list[Line]) -> set[str]:
    """The keys under which earlier entries would be waiting for these lines."""
    wanted = {line.request_event_id for _, _, line in lines} - {line.event_id for _, _, line in lines}
    wanted |= {_key(line, "") for _, _, line in lines if line.tool_use_id and line.kind in REPLIES}
    wanted |= {request.event_id for _, _, line in lines for request in line.unanswered}
    wanted |= {retries.key_of_retry(line) for _, _, line in lines if line.kind == "request"}
    return wanted - {""}


def _key(line: Envelope, event_id: str) -> str:
    if line.tool_use_id:
        # A hook's lines and an import's have the same ids, and each pairs only with its own.
        return f"{'imported' if line.source == 'import' else 'use'}:{line.session_id} {line.tool_use_id}"
    if line.kind or line.request_event_id:
        return event_id
    return f"{_connection(line)}{id_of(line.method, line.tool_name):x}"


def _connection(line: Envelope) -> str:
    return f"{_BY_ORDER}{id_of(line.client_id, line.server_name):x} "


def _note_judgements(entry: Entry, line: Envelope) -> None:
    """Add what the detectors and the rules made of a line to its entry."""
    if not (line.policy_flags or line.findings or line.decision):
        return
    entry.flags = " ".join(dict.fromkeys([*entry.flags.split(), *line.policy_flags]))
    entry.severity = max([entry.severity, *(rank_of(finding.severity) for finding in line.findings)])
    if is_refusal(line):
        entry.outcome, entry.failed = "denied", 1
        if line.decision and not entry.error:
            entry.error = line.decision.reason[:PREVIEW_BYTES]
    if is_alarming(entry):
        entry.flagged = entry.listed = 1


def _set_duration(entry: Entry, milliseconds: float) -> None:
    entry.duration_ms, entry.pace = milliseconds, pace_of(milliseconds)


def _extend(entry: Entry, ref: int) -> None:
    if entry.last_ref != entry.ref:
        entry.more_refs += f" {entry.last_ref}"
    entry.last_ref = ref


def role_of(line: Envelope) -> str:
    """`request`, `reply`, or the line's kind."""
    kind = kind_of(line)
    return "reply" if kind in REPLIES else kind
