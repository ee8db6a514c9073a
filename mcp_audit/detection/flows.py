"""One connection's part in following data through a session: its results are kept, and its calls are traced."""

import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from mcp_audit import diagnostics
from mcp_audit.detection.triage import Triage
from mcp_audit.flows import orders, scripts, values
from mcp_audit.flows.harm import is_private_file
from mcp_audit.flows.history import SessionHistory
from mcp_audit.flows.loops import Loop
from mcp_audit.flows.memory import STORE_FAULTS, SessionMemory, pool_keys
from mcp_audit.flows.notes import Note, NoteHeader
from mcp_audit.flows.orders import DetectorReport
from mcp_audit.flows.progress import OwnTap, Recorders
from mcp_audit.flows.sources import ResultSource, Step, source_of, stays_here, unknown_source
from mcp_audit.flows.store import TraceStore
from mcp_audit.log.event import Event, new_event, only
from mcp_audit.log.ids import new_id
from mcp_audit.log.redaction import Redactor, Scan, Secret
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.settings import Settings
from mcp_audit.units import parse_time
from mcp_audit.wire import exact

if TYPE_CHECKING:
    from mcp_audit.flows.conduct import Conduct

_MOST_OPEN_CALLS = 256
_MOST_SESSIONS = 4

_CALL_FIELDS = frozenset(
    {"source", "session_id", "client_id", "server_name", "method", "tool_name", "decision"}
)


class FlowWatch:
    def __init__(
        self,
        settings: Settings,
        redactor: Redactor,
        emit: Callable[[Event], None],
        triage: Triage,
        tap: OwnTap | None,
        in_memory: dict[str, TraceStore] | None = None,
    ) -> None:
        """`emit` takes a line about another recorder's call, whose flow only came to light here.

        A replay may keep its stores `in_memory`, where no recorder shares them.
        """
        self._in_memory = in_memory
        self._settings, self._redactor, self._emit, self._tap = settings, redactor, emit, tap
        self._triage = triage
        self._writer = tap.id if tap else ""
        self._connection = ""
        self._has_warned = False
        self._is_anyone_behind = False  # at the time of the event in hand
        self._memories: dict[SessionKeys, SessionMemory] = {}
        self._recorders: dict[str, Recorders] = {}
        self._sources: dict[str, ResultSource] = {}  # of calls that have no result yet, by event id
        self._loop = Loop()  # its messages are read only for secrets, and for orders that could count
        self._masked_name = lru_cache(256)(redactor.name)
        if tap:
            tap.progress.before_done.append(self._flush)

    def follow(
        self,
        event: Event,
        keys: SessionKeys,
        data: list[tuple[str, Any, str]],
        step: Step | None,
        scan: Scan,
    ) -> None:
        """Trace a call or keep a result, given as `data_in` gives it.

        A result has a `step` only if its event repeats the call. `scan` has the event's secrets.
        """
        (place, _, root), secrets = data[0], scan.under("arguments")
        if place == "arguments":
            if step and not (self._loop.goes_on_with(step) and not secrets):
                self._sources[event["event_id"]] = self._source_of(step, secrets)
                if len(self._sources) > _MOST_OPEN_CALLS:
                    del self._sources[next(iter(self._sources))]
                self._guarded(
                    event, keys, lambda memory, at: self._call(memory, event, at, step, root, secrets)
                )
        elif held := [value for _, value, _ in data if value is not None]:
            self._result(event, keys, held[0] if len(held) == 1 else held, step, scan)

    def hear_prompt(self, event: Event, keys: SessionKeys) -> None:
        self._guarded(event, keys, lambda memory, at: memory.remember_prompt(at, self._writer, event))

    def missed_result(self, event: Event, keys: SessionKeys) -> None:
        for its_keys in [keys, *self._pool()]:
            self._guarded(
                event, its_keys, lambda memory, _: memory.assume_tainted() if memory.taint_length else None
            )

    def close(self) -> None:
        self._flush()
        for memory in self._memories.values():
            memory.close()
        if self._tap:
            self._tap.progress.before_done.remove(self._flush)

    def _flush(self) -> None:
        for memory in self._memories.values():
            memory.complete_until = 0
            try:
                memory.flush()
            except STORE_FAULTS:
                memory.close()  # The next event opens the stores again, and its line reports the fault.

    def _needs_all_text(self, event: Event, keys: SessionKeys) -> bool:
        """Whether a rule reads the session's results. If so, none is skipped, even in a loop."""
        if self._tap and self._tap.rules_read_session:
            return True
        memory = self._memory(keys)
        memory.guarded(lambda: self._catch_up(memory, keys, parse_time(event["timestamp"])))
        return bool(memory.taint_length)

    def _call(
        self,
        memory: SessionMemory,
        event: Event,
        time_ns: int,
        step: Step,
        root: str,
        secrets: Sequence[Secret],
    ) -> None:
        # To read a file is to obey only if an order has pressed for it, or if the file holds the user's keys.
        is_local_reading = step.effects.only_reads and not secrets and stays_here(step.effects)
        if is_local_reading and not (
            memory.history.has_pressing_orders or any(map(is_private_file, step.effects.reads))
        ):
            return
        is_deferred = not is_local_reading and self._is_anyone_behind
        if is_deferred or _may_trace(memory.history, step):
            conduct = memory.conduct(time_ns, step, root, secrets, for_later=is_deferred)
            if is_deferred:
                self._defer(memory, event, conduct, _digest(memory, step), bool(secrets))
            self._judge(memory, event, conduct, lambda: _digest(memory, step))
            memory.note_copies(conduct, bool(secrets))
        if self._settings.detects and (step.effects.writes or step.effects.commands):
            self._follow_scripts(memory, event, time_ns, step, bool(secrets))
        is_flagged = "data_flow" in (event.get("policy_flags") or ())
        if not (is_local_reading or is_flagged) and memory.has_lost_results:
            event.setdefault("unscanned", "flow_state_lost")

    def _judge(
        self, memory: SessionMemory, event: Event, conduct: "Conduct", digest: Callable[[], str]
    ) -> None:
        """Add `data_from` and the findings for flows to the event."""
        from mcp_audit.detection.flow_findings import data_sources, report_flows

        traces, flows = memory.trace(conduct, self._came_before(conduct.time))
        if traces:
            event["data_from"] = data_sources(traces)
        if flows and self._settings.detects:
            report_flows(event, flows, self._triage, memory, conduct.time, digest())

    def _follow_scripts(
        self, memory: SessionMemory, event: Event, time_ns: int, step: Step, is_private: bool
    ) -> None:
        effects = step.effects
        if effects.commands and (written := memory.history.scripts):
            from mcp_audit.detection.risky_actions import report_risks

            report_risks(event, effects, scripts.risks_of_running(effects, written), self._triage.alarms)
        for path, risks in scripts.risky_scripts(effects) if effects.writes else ():
            memory.note_script(NoteHeader(time_ns, self._writer, event["event_id"]), path, risks, is_private)

    def _result(self, event: Event, keys: SessionKeys, result: Any, step: Step | None, scan: Scan) -> None:
        secrets = scan.under("result", "error")
        findings = [found for found in event.get("findings", ()) if found["rule"] != "oversized_text"]
        server, tool = event.get("server_name") or "", event.get("tool_name") or event.get("method", "")
        source = self._sources.pop(event.get("request_event_id") or "", None)
        is_in_loop = source is None and self._loop.is_calling(tool) and not (secrets or findings)
        if is_in_loop and not (self._needs_all_text(event, keys) or orders.may_order(exact.dumps(result))):
            event.setdefault("unscanned", "loop")
            return
        source = source or (
            self._source_of(step, scan.under("arguments")) if step else unknown_source(server)
        )
        alarms = [found["excerpt"] for found in findings if found["severity"] not in ("info", "low")]
        detected = DetectorReport(alarms, is_clean=self._settings.detects and not findings)

        def mark_unread() -> None:
            event.setdefault("unscanned", "too_many_orders")

        def keep(memory: SessionMemory, time_ns: int) -> None:
            header = NoteHeader(
                time_ns, self._writer, event["event_id"], server[:200], self._masked_name(tool)[:200]
            )
            if memory.remember(header, source, result, secrets, detected, mark_unread) and self._tap:
                memory.catch_up(None)
                for packed in [call for store in memory.stores() for call in store.deferred_since(time_ns)]:
                    self._judge_deferred(memory, packed)

        for its_keys in [keys, *self._pool()]:
            self._guarded(event, its_keys, keep)

    def _source_of(self, step: Step, secrets: Sequence[Secret]) -> ResultSource:
        """`secrets` are those in the arguments. A path may also have one from the folder that it starts in."""
        source = source_of(step)
        if not (secrets or (source.files and step.call.cwd)):
            return source
        name, shown, *files = self._redactor.value([source.place.name, source.shown, *source.files])
        if secrets:
            # A mask may go by an argument's name, or by a letter case that a host's name has lost.
            logged = str(self._redactor.value(step.call.given)).lower()
            parts = [name] if source.place.kind == "host" else [file.rpartition("/")[2] for file in files]
            shown = shown if all(part.lower() in logged for part in parts) else "a place that is masked"
        place = source.place._replace(name=name)
        return source._replace(place=place, shown=shown, files=tuple(files), is_private=bool(secrets))

    def _came_before(self, time_ns: int) -> Callable[[Note], bool]:
        """A test of whether a note's result came before the call with this time.

        Only a recorder, which may lag, meets later results, and only those of other processes. A note that is dated
        in the future was made before the clock was set back, so it counts as earlier.
        """
        if not self._tap:
            return lambda note: True
        return lambda note: note.time <= time_ns or note.writer == self._writer or note.time > time.time_ns()

    def _defer(
        self, memory: SessionMemory, event: Event, conduct: "Conduct", digest: str, is_private: bool
    ) -> None:
        """Store the call for a recorder that is behind, which judges it once it has stored an order or a secret.

        The store is then read again, so a result is either seen here or stored after the call, and none is missed.
        """
        names = self._redactor.masked(only(event, _CALL_FIELDS)) | {"request_event_id": event["event_id"]}
        stored = self._redactor.value(conduct) if is_private or "cwd" in event else conduct
        packed = memory.marks.pack([names, memory.session, digest, stored], is_private)
        memory.stores(create=True)[0].defer(conduct.time, packed)
        memory.catch_up(conduct.time)

    def _judge_deferred(self, memory: SessionMemory, packed: bytes) -> None:
        from mcp_audit.flows.conduct import Conduct

        names, session, digest, stored = memory.marks.unpack(packed)
        if session and memory.session and session != memory.session:
            return
        line = new_event("flow", **names)
        self._judge(memory, line, Conduct.from_json(stored), lambda: digest)
        if "findings" in line:
            self._emit(line)

    def _guarded(self, event: Event, keys: SessionKeys, work: Callable[[SessionMemory, int], None]) -> None:
        self._connection = self._connection or event.get("session_id") or new_id()
        memory, time_ns = self._memory(keys), parse_time(event["timestamp"])

        def caught_up() -> None:
            self._is_anyone_behind = self._catch_up(memory, keys, time_ns)
            work(memory, time_ns)

        try:
            memory.guarded(caught_up)
        except STORE_FAULTS as error:
            event["unscanned"] = type(error).__name__
            if not self._has_warned:
                self._has_warned = True
                diagnostics.say(
                    "warning", f"cannot keep track of flows in {self._settings.state_dir}: {error}"
                )

    def _catch_up(self, memory: SessionMemory, keys: SessionKeys, time_ns: int) -> bool:
        """Read what other processes have stored. Returns whether one has yet to store a result from before then."""
        if time_ns <= memory.complete_until:
            return False  # a recorder that works through a queue need not look again for each event in it
        others, now = self._others(keys), time.time_ns() if self._tap else time_ns
        is_complete = self._in_memory is not None or not others.behind(now)
        is_anyone_behind = not is_complete and bool(others.behind(time_ns))
        memory.catch_up(time_ns)
        memory.complete_until = now if is_complete and self._tap else 0
        return is_anyone_behind

    def _memory(self, keys: SessionKeys) -> SessionMemory:
        if keys not in self._memories:
            if len(self._memories) >= _MOST_SESSIONS:
                self._flush()
                self._memories.pop(next(iter(self._memories))).close()
            self._memories[keys] = SessionMemory(
                self._settings, self._redactor, keys, self._connection, self._in_memory
            )
            self._memories[keys].is_batching = self._tap is not None
        return self._memories[keys]

    def _pool(self) -> list[SessionKeys]:
        """A gate that does not know the agent's process, as over HTTP, reads one store for all its clients."""
        if self._tap and not self._tap.agent_process and self._tap.rules_read_session:
            return [pool_keys(self._tap.id)]
        return []

    def _others(self, keys: SessionKeys) -> Recorders:
        if keys.agent_process not in self._recorders:
            self._recorders[keys.agent_process] = Recorders(
                self._settings.state_dir, keys.agent_process, self._writer
            )
        return self._recorders[keys.agent_process]


def _may_trace(history: SessionHistory, step: Step) -> bool:
    """A command that sends nothing away can only have obeyed an order, or handled a secret."""
    if step.effects.commands and not step.effects.sent_away:
        return history.has_secrets or history.wanted is not None
    return bool(history)


def _digest(memory: SessionMemory, step: Step) -> str:
    """The same for every source that sees a call, though each has its own name for the tool."""
    return memory.marks.fingerprint(
        exact.dumps(sorted(text for text, _ in values.texts_in(step.call.arguments)))
    )
