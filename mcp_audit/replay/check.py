"""The verdict that each recorded call would get."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from mcp_audit.effects.call import BUILTIN, Call, SessionFacts
from mcp_audit.effects.reading import effects_of
from mcp_audit.flows.facts import is_flow_call, is_tainted_call
from mcp_audit.flows.memory import SessionMemory
from mcp_audit.flows.notes import NoteHeader
from mcp_audit.flows.progress import rules_read_session
from mcp_audit.flows.sources import ResultSource, Step, source_of, unknown_source
from mcp_audit.flows.store import TraceStore
from mcp_audit.hooks.judging import judge
from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.session_keys import SessionKeys, usable_id
from mcp_audit.log.sources import FROM_AGENTS, TAPS
from mcp_audit.pipeline.verdicts import decide, engine_for
from mcp_audit.policy.taint import Taint
from mcp_audit.policy.verdict import Verdict
from mcp_audit.replay.calls import BadLine, Entry, Recorded, tap_of
from mcp_audit.settings import Settings
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import NAMED_BY

_MASK = b"[REDACTED:"
_HOME = re.compile(r"/(?:home|Users)/[^/]+|/root(?![^/])")


class Checked(NamedTuple):
    id: str
    tool: str
    decision: str
    reason: str
    masked: tuple[str, ...] = ()  # arguments that the rules look at, but that the log no longer has whole
    is_call: bool = True
    machine: str = ""

    def as_json(self) -> dict[str, Any]:
        item = {"id": self.id, "tool": self.tool, "decision": self.decision, "reason": self.reason}
        item |= {"machine": self.machine} if self.machine else {}
        return item | ({"open": True, "masked": list(self.masked)} if self.masked else {})


class LoggedReplies(Taint):
    """The engine's `History`, as far as a log can tell it."""

    def pin_state(self, tool: str) -> None:
        return None


class LoggedSessions:
    """What a log can tell of each session's results. It has no secrets, and for hooks often no output."""

    def __init__(self, settings: Settings, redactor: Redactor) -> None:
        self._settings, self._redactor = settings, redactor
        self._stores: dict[str, TraceStore] = {}
        self._keys: dict[str, SessionKeys] = {}
        self._memories: dict[tuple[SessionKeys, str], SessionMemory] = {}
        self._sources: dict[str, ResultSource] = {}  # of calls that have no result yet, by event id

    def saw(self, event: Event) -> None:
        if (
            event.get("kind") in ("result", "error")
            and event.get("method") in NAMED_BY
            and not event.get("synthetic")
        ):
            memory = self._memory(event)
            server = str(event.get("server_name"))
            source = self._sources.pop(str(event.get("request_event_id")), None) or unknown_source(server)
            header = NoteHeader(0, "", str(event.get("event_id")), server, str(event.get("tool_name")))
            memory.catch_up(None)
            memory.remember(header, source, event.get("result") or event.get("error"))
        elif event.get("kind") == "prompt":
            memory = self._memory(event)
            memory.catch_up(None)
            memory.remember_prompt(0, "", event)

    def facts(self, event: Event, call: Call) -> SessionFacts:
        memory, flags = self._memory(event), event.get("policy_flags")
        self._sources[str(event.get("event_id"))] = source_of(Step(call, effects_of(call)))

        def is_tainted(min_length: int) -> bool | None:
            return is_tainted_call(memory, call, min_length, 0) or (
                None if event.get("source") in FROM_AGENTS else False
            )

        def is_flow() -> bool:
            return (isinstance(flags, list) and "data_flow" in flags) or is_flow_call(memory, call, (), 0)

        return SessionFacts(is_tainted, is_flow)

    def _memory(self, event: Event) -> SessionMemory:
        connection = str(event.get("session_id"))
        if "request_event_id" not in event:
            self._keys[connection] = SessionKeys(
                usable_id(event.get("agent_session")), usable_id(event.get("agent_process"))
            )
        keys = self._keys.get(connection, SessionKeys())
        if (keys, connection) not in self._memories:
            memory = SessionMemory(self._settings, self._redactor, keys, connection, self._stores)
            self._memories[keys, connection] = memory
        return self._memories[keys, connection]


def check(
    entries: Iterable[Entry], settings: Settings, client: str | None, server: str | None
) -> Iterator[Checked]:
    """`client` and `server`, if given, take the place of those that the calls name."""
    engine_of = cache(partial(engine_for, settings))
    taint_length, redactor = engine_of(None).taint_length, Redactor(settings)
    histories: dict[str, LoggedReplies] = defaultdict(lambda: LoggedReplies(taint_length))

    def history_of(event: Event | None) -> LoggedReplies | None:
        if not (event and taint_length and event.get("source") in TAPS):
            return None
        return histories[tap_of(event)]

    sessions = LoggedSessions(settings, redactor) if rules_read_session(settings) else None
    homes: dict[str, str] = {}  # of a team's machines, as the folders of their calls show
    for entry in entries:
        if sessions and isinstance(entry, dict):
            sessions.saw(entry)
        if isinstance(entry, BadLine):
            yield Checked(f"line-{entry.number}", "", "deny", f"{entry.cause} (parse_error)", is_call=False)
        elif isinstance(entry, Recorded):
            call = _renamed(entry.call, client, server)
            if sessions and entry.event:
                call = call._replace(session=sessions.facts(entry.event, call))
            if entry.machine and (found := _HOME.match(call.cwd or call.project or "")):
                homes[entry.machine] = found[0]
            home = homes.get(entry.machine, "")
            if entry.agent:
                verdict = judge(engine_of("hook", home), entry.agent, call)
            else:
                source = entry.event.get("source") if entry.event else None
                verdict = decide(
                    engine_of(source if isinstance(source, str) else None, home),
                    call,
                    history_of(entry.event),
                )
            yield _checked(entry, verdict, call.actions or [call], redactor)
        elif entry.get("kind") in ("start", "end"):
            histories.pop(tap_of(entry), None)
        elif (
            entry.get("direction") == "response"
            and not entry.get("synthetic")
            and (history := history_of(entry))
        ):
            history.remember(
                {"result": entry.get("result"), "params": entry.get("arguments"), "error": entry.get("error")}
            )


def _renamed(call: Call, client: str | None, server: str | None) -> Call:
    if client is not None:
        call = call._replace(client=client)
    if server is not None:
        call = call._replace(server=server, is_builtin=server == BUILTIN)
    return call._replace(actions=tuple(_renamed(action, client, server) for action in call.actions))


def _checked(entry: Recorded, verdict: Verdict, calls: Sequence[Call], redactor: Redactor) -> Checked:
    read = {name.casefold() for name in verdict.read}
    read |= {name.partition(".")[0] for name in read}
    masked = {
        name: None
        for call in calls
        for name, value in (call.arguments.items() if isinstance(call.arguments, dict) else ())
        if read & {"*", name.casefold()} and _MASK in exact.dumps(value)
    }
    if _MASK.decode() in entry.call.name:
        masked["name"] = None
    reason = redactor.text(verdict.reason)
    if masked:
        reason += f" [open: the verdict may differ, because the log has masked {', '.join(masked)}]"
    if verdict.skipped:
        reason += f" [not checked here: {', '.join(verdict.skipped)}]"
    return Checked(
        entry.id,
        redactor.text(entry.call.name),
        verdict.verdict,
        reason,
        tuple(masked),
        machine=entry.machine,
    )
