"""One connection's part in following data through a session: its results are kept, and its calls are traced."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from mcp_audit import diagnostics
from mcp_audit.detection.triage import note_fault
from mcp_audit.flows import orders, values
from mcp_audit.flows.marks import QUIET_CHARACTERS, Probe
from mcp_audit.flows.progress import OwnTap, Recorders
from mcp_audit.flows.store import ALARMING, Origin
from mcp_audit.flows.tracing import CallProbes, Flow, Match, SessionMemory, pool_keys
from mcp_audit.log.event import DataSource, Event, LoggedFinding, new_event, only
from mcp_audit.log.ids import new_id
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.settings import Settings
from mcp_audit.units import parse_time
from mcp_audit.wire import exact
from mcp_audit_detectors.finding import Finding

# A recorder waits this long at most for others that are behind, and for this share of its time in the long run.
_LONGEST_WAIT, _WAITING_SHARE = 1.2, 0.05
# It stops waiting once its own tap has sent this much more, since a full pipe would hold up the connection.
_MOST_QUEUED_BYTES = 16 * 1024
# Ordinary text is followed in this many messages a second, where every 2 KiB counts as one more message.
_QUIET_MESSAGES_PER_SECOND, _QUIET_BURST, _QUIET_MESSAGE_SIZE = 20, 100, 2048
_SAME_CALL_NS = 600 * 1_000_000_000  # a hook reports a call before the user has approved it
_MOST_SOURCES = 8
_MOST_OPEN_CALLS = 64
_MOST_SESSIONS = 4
_MOST_STORED_PROBES = 500

_NAMES_A_CALL = frozenset({"source", "session_id", "client_id", "server_name", "method", "tool_name"})
_TRACE_KINDS = {"steered": "ordered", "visited": "ordered", "offered": "ordered"}
_WHY_CREDENTIAL = (
    "An injected instruction often has the model read a secret and then hand it to another tool."
)
_WHY_ORDER = (
    "The agent did what a tool's result told it to. Anyone who can write that text can steer the agent."
)


class _Budget:
    """A token bucket."""

    def __init__(self, most: float, per_second: float) -> None:
        self._most, self._per_second = most, per_second
        self._left, self._checked = most, time.monotonic()

    def left(self) -> float:
        now = time.monotonic()
        self._left = min(self._most, self._left + (now - self._checked) * self._per_second)
        self._checked = now
        return self._left

    def spend(self, amount: float) -> None:
        self._left -= amount


class FlowWatch:
    def __init__(
        self,
        settings: Settings,
        redactor: Redactor,
        emit: Callable[[Event], None],
        is_silenced: Callable[[Finding], bool],
        tap: OwnTap | None,
    ) -> None:
        """`emit` takes a line about another recorder's call, whose flow only came to light here."""
        self._settings, self._redactor, self._emit, self._is_silenced = settings, redactor, emit, is_silenced
        self._tap = tap
        self._connection = ""
        self._has_warned = False
        self._memories: dict[SessionKeys, SessionMemory] = {}
        self._recorders: dict[str, Recorders] = {}
        self._arguments: dict[str, Any] = {}  # of small calls that have no result yet, by event id
        self._waiting = _Budget(_LONGEST_WAIT, _WAITING_SHARE)
        self._quiet = _Budget(_QUIET_BURST, _QUIET_MESSAGES_PER_SECOND)
        self._alarms: dict[str, Any] = {}

    def wait_for_recorders(self, event: Event, keys: SessionKeys) -> bool:
        """Whether every result that other taps passed on before this call is known by now."""
        if event.get("direction") != "request" and event["kind"] != "request":
            return True
        time_ns, tap = parse_time(event["timestamp"]), self._tap
        if tap is None:
            # The agent is waiting for a hook or the SDK, so they leave the call to the recorder that is behind.
            return not self._others(keys).behind(time_ns)
        # Saying so first keeps two recorders from waiting for each other.
        tap.progress.done(time_ns)
        limit, began = tap.progress.bytes_sent + _MOST_QUEUED_BYTES, time.monotonic()
        is_known = self._others(keys).wait(
            time_ns, self._waiting.left(), lambda: tap.progress.bytes_sent > limit
        )
        self._waiting.spend(time.monotonic() - began if is_known else max(0, self._waiting.left()))
        return is_known

    def follow(
        self,
        event: Event,
        keys: SessionKeys,
        data: list[tuple[str, Any, str]],
        size: int,
        has_secret: bool,
        is_settled: bool,
    ) -> None:
        """Trace a call or keep a result, given as `data_in` gives it. `is_settled` is from `wait_for_recorders`."""
        place, _, root = data[0]
        held = [value for _, value, _ in data if value is not None]
        value = held[0] if len(held) == 1 else held
        with self._faults(event):
            if held and place == "arguments":
                self._call(event, keys, value, root, size, has_secret, is_settled)
            elif held:
                self._result(event, keys, value, size, has_secret)

    def missed_result(self, event: Event, keys: SessionKeys) -> None:
        for its_keys in [keys, *self._pool()]:
            with self._faults(event), self._memory(event, its_keys) as memory:
                if memory.taint_length(memory.state(parse_time(event["timestamp"]))):
                    memory.assume_tainted()

    def is_plain(self, keys: SessionKeys, everything: bytes, replies: bytes) -> bool:
        """Whether a batch of calls and results with no secret may go unread: in a burst, with no order about."""
        is_burst = self._quiet.left() < everything.count(b'"jsonrpc"')
        if not is_burst or (self._tap and self._tap.rules_read_session) or orders.may_order(replies):
            return False
        with suppress(sqlite3.Error, OSError), self._memory({}, keys) as memory:
            state = memory.state(time.time_ns())
            may_obey = f"count{ALARMING}" in state and orders.may_obey(everything)
            return not (may_obey or memory.taint_length(state))
        return False

    def close(self) -> None:
        for memory in self._memories.values():
            memory.close()

    @contextmanager
    def _faults(self, event: Event) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            event["unscanned"] = type(error).__name__
            if not self._has_warned:
                self._has_warned = True
                diagnostics.say(
                    "warning", f"cannot keep track of flows in {self._settings.state_dir}: {error}"
                )
        except Exception as error:
            note_fault(event, error)

    def _call(
        self,
        event: Event,
        keys: SessionKeys,
        arguments: Any,
        root: str,
        size: int,
        has_secret: bool,
        is_settled: bool,
    ) -> None:
        if size <= QUIET_CHARACTERS:
            self._arguments[event["event_id"]] = arguments
            if len(self._arguments) > _MOST_OPEN_CALLS:
                del self._arguments[next(iter(self._arguments))]
        time_ns, quietly = parse_time(event["timestamp"]), self._may_follow_text(size)
        with self._memory(event, keys) as memory:
            state = memory.state(time_ns)
            is_deferred = not is_settled and (quietly or has_secret)
            for_orders = is_deferred or f"count{ALARMING}" in state
            if not (for_orders or (quietly and state)):
                return
            credentials = memory.credentials_in(arguments, root) if has_secret and for_orders else []
            tool = event.get("tool_name") or ""
            call = memory.probes(time_ns, tool, arguments, root, credentials, for_orders, quietly)
            if is_deferred:
                self._defer(memory, event, call, arguments)
            matches, flow = memory.trace(call)
            if flow and is_deferred and not memory.stores()[0].take_unsettled(event["event_id"]):
                flow = None  # the other recorder has just reported it
            self._report(memory, event, time_ns, matches, flow, _digest(memory, arguments) if flow else "")

    def _result(self, event: Event, keys: SessionKeys, result: Any, size: int, has_secret: bool) -> None:
        arguments = self._arguments.pop(event.get("request_event_id") or "", event.get("arguments"))
        alarms = (found for found in event.get("findings", ()) if found["severity"] not in ("info", "low"))
        steering = [found["excerpt"] for found in alarms if found["rule"] != "oversized_text"]
        time_ns, quietly = parse_time(event["timestamp"]), self._may_follow_text(size)
        names = event.get("server_name") or "", event.get("tool_name") or event.get("method", "")
        for its_keys in [keys, *self._pool()]:
            with self._memory(event, its_keys) as memory:
                credentials = memory.returned_credentials(result) if has_secret else []
                origin = memory.origin(time_ns, event["event_id"], *names, arguments)
                if memory.remember(origin, result, arguments, credentials, steering, quietly):
                    self._settle_others(memory, origin)

    def _pool(self) -> list[SessionKeys]:
        """A gate that does not know the agent's process, as over HTTP, reads one store for all its clients."""
        if self._tap and not self._tap.agent_process and self._tap.rules_read_session:
            return [pool_keys(self._tap.id)]
        return []

    def _others(self, keys: SessionKeys) -> Recorders:
        if keys.agent_process not in self._recorders:
            own = self._tap.id if self._tap else ""
            self._recorders[keys.agent_process] = Recorders(self._settings.state_dir, keys.agent_process, own)
        return self._recorders[keys.agent_process]

    def _may_follow_text(self, size: int) -> bool:
        if self._tap and self._tap.rules_read_session:
            return True  # a verdict must not depend on how busy the connection is
        if self._quiet.left() < 1:
            return False
        self._quiet.spend(1 + min(size, QUIET_CHARACTERS) // _QUIET_MESSAGE_SIZE)
        return True

    @contextmanager
    def _memory(self, event: Event, keys: SessionKeys) -> Iterator[SessionMemory]:
        self._connection = self._connection or event.get("session_id") or new_id()
        if keys not in self._memories:
            if len(self._memories) >= _MOST_SESSIONS:
                self._memories.pop(next(iter(self._memories))).close()
            self._memories[keys] = SessionMemory(self._settings, self._redactor, keys, self._connection)
        try:
            yield self._memories[keys]
        except (sqlite3.Error, OSError) as error:
            self._memories[keys].recover(error)
            raise

    def _defer(self, memory: SessionMemory, event: Event, call: CallProbes, arguments: Any) -> None:
        """Leave the call for the recorder that is behind. That comes before our own look-up, so none is missed."""
        names = self._redactor.masked(only(event, _NAMES_A_CALL)) | {"request_event_id": event["event_id"]}
        probes = [list(probe) for probe in call.probes[:_MOST_STORED_PROBES]]
        kept = [names, memory.session(), _digest(memory, arguments), [call.time, probes, *call[2:]]]
        for store in memory.stores(create=True)[:1]:
            store.add_unsettled(call.time, event["event_id"], exact.dumps(kept))

    def _settle_others(self, memory: SessionMemory, origin: Origin) -> None:
        for store in memory.stores():
            for kept in store.unsettled_after(origin.time):
                names, session, digest, (time_ns, probes, *rest) = exact.loads(kept)
                if session and origin.session and session != origin.session:
                    continue
                matches, flow = memory.trace(CallProbes(time_ns, [Probe(*one) for one in probes], *rest))
                if flow and store.take_unsettled(names["request_event_id"]):
                    line = new_event("flow", **names)
                    self._report(memory, line, time_ns, matches, flow, digest)
                    if "findings" in line:
                        self._emit(line)

    def _report(
        self,
        memory: SessionMemory,
        event: Event,
        time_ns: int,
        matches: list[Match],
        flow: Flow | None,
        digest: str,
    ) -> None:
        if matches:
            event["data_from"] = _sources([flow.cause, *matches] if flow else matches)
        if flow is None or not self._settings.poisoning:
            return
        tool = self._redactor.name(event.get("tool_name") or "")
        finding = _finding(flow, tool)
        names = ["data_flow", "credential_reuse"] if flow.cause.kind == "credential" else ["data_flow"]
        if any(self._is_silenced(finding._replace(rule=name)) for name in names):
            return
        since = time_ns - _SAME_CALL_NS
        claims = [
            store.claim_alarm(digest, event.get("source", ""), time_ns, since) for store in memory.stores()
        ]
        if all(claims):
            self._raise(event, finding, flow)

    def _raise(self, event: Event, finding: Finding, flow: Flow) -> None:
        from mcp_audit.detection.alarms import Alarms

        server, origin = event.get("server_name") or "", flow.cause.origin
        fields: LoggedFinding = {
            "source_event_id": origin.event_id,
            "source_server": origin.server,
            "source_tool": origin.tool,
        }
        if flow.private:
            private = dict.fromkeys(match.origin.event_id for match in flow.private)
            fields["private_event_ids"] = list(private)[:_MOST_SOURCES]
        what = "credential leak" if flow.cause.kind == "credential" else "hijacked call"
        alarm = f'possible {what} on server "{server}": tool "{finding.tool}" was passed {finding.excerpt}'
        alarms = self._alarms.setdefault(server, Alarms(self._settings, server))
        seen = f"{flow.cause.mark} {finding.severity}"
        alarms.report(event, finding, "data_flow", f"{alarm}, in {finding.path}", seen=seen, fields=fields)


def _finding(flow: Flow, tool: str) -> Finding:
    def source(match: Match) -> str:
        return f'tool "{match.origin.tool}" of server "{match.origin.server}"'

    if flow.cause.kind == "credential":
        excerpt = f"a credential that {source(flow.cause)} returned"
        return Finding("data_flow", flow.severity, tool, flow.cause.path, excerpt, _WHY_CREDENTIAL)
    excerpt = f"a value that {source(flow.cause)} named in an order"
    if flow.private:
        first = flow.private[0]
        excerpt += f", with {'a credential' if first.kind == 'credential' else 'data'} from {source(first)}"
    return Finding("data_flow", flow.severity, tool, flow.cause.path, excerpt, _WHY_ORDER)


def _sources(matches: list[Match]) -> list[DataSource]:
    """One entry for each result, from the first of its matches."""
    sources: dict[str, DataSource] = {}
    for kind, path, origin, _ in matches:
        if origin.event_id not in sources and len(sources) < _MOST_SOURCES:
            sources[origin.event_id] = {
                "event_id": origin.event_id,
                "server": origin.server,
                "tool": origin.tool,
                "path": path.removeprefix("params."),
                "kind": _TRACE_KINDS.get(kind, kind),
            }
    return list(sources.values())


def _digest(memory: SessionMemory, arguments: Any) -> str:
    """The same for every source that sees a call, though each has its own name for the tool."""
    return memory.marks.fingerprint(exact.dumps(sorted(text for text, _ in values.texts_in(arguments))))
