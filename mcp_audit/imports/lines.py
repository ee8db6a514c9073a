"""One session's records as lines of the log: those that its hooks would have written, had they been there."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from hashlib import blake2b
from typing import NamedTuple

from mcp_audit.clients.discovery import server_names
from mcp_audit.detection.triage import DetectorInput
from mcp_audit.effects.call import BUILTIN
from mcp_audit.hooks.actions import call_of
from mcp_audit.hooks.dialects.agent import Agent, ToolUse, text_at
from mcp_audit.hooks.events import after_call, before_call
from mcp_audit.imports.ledger import Ledger
from mcp_audit.imports.transcripts.records import Actor, Cost, Prompt, Record, Result, Said, Usage
from mcp_audit.log.event import Event
from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.ids import id_from
from mcp_audit.pipeline.conversation import (
    SessionFacts,
    answer_event,
    prompt_event,
    session_event,
    usage_event,
)
from mcp_audit.pipeline.events import Caller
from mcp_audit.settings import Settings
from mcp_audit.units import format_time

_MOST_OPEN_CALLS = 500
# The arguments in which agents give a subagent its task, and say what kind it is.
_TASK_KEYS, _TYPE_KEYS = ("prompt", "message"), ("subagent_type", "agent_type", "agent_name")


class Line(NamedTuple):
    """An event that is not masked yet."""

    event: Event
    at: int
    inputs: list[DetectorInput] | None = None


class _Subagent(NamedTuple):
    prompt_id: str | None
    type: str | None = None


def event_id_of(agent: Agent, record: Record) -> str:
    name = f"{agent.id} {record.key}".encode(errors="surrogatepass")
    return id_from(blake2b(name, digest_size=16).digest())


class SessionLines:
    """Last words and tokens wait for their prompt's end, so that they take one line and not one for each reply."""

    def __init__(self, settings: Settings, agent: Agent, ledger: Ledger, keep_content: bool) -> None:
        self._settings, self._agent, self._ledger, self._keep_content = settings, agent, ledger, keep_content
        self._fingerprint = Fingerprinter(settings).of
        self._project: str | None = None
        self._prompt_id: str | None = None
        self._subagents: dict[str, _Subagent] = {}
        # By the hash of a subagent's task: the id of the call that gave it, and the subagent's type.
        self._tasks: dict[int, tuple[str | None, str | None]] = {}
        self._open_calls: dict[tuple[str | None, str | None], tuple[ToolUse, Event, int]] = {}
        self._answers: dict[str | None, Line] = {}  # by subagent
        self._usage: dict[tuple[str | None, str], Line] = {}  # by subagent and model

    def add(self, record: Record, event_id: str, is_wanted: Callable[[], bool]) -> Iterator[Line]:
        """`is_wanted` says whether the record is new to the log."""
        _, at, actor, body = record
        self._project = self._project or actor.cwd
        stamp: Event = {"timestamp": format_time(at), "event_id": event_id, "source": "import"}
        if isinstance(body, Prompt):
            yield from self._prompt(actor, body, stamp, at)
            return
        caller = self._caller(actor)
        if isinstance(body, ToolUse):
            self._answers.pop(actor.subagent_id, None)
            yield Line(self._call(caller, body, stamp, at), at)
        elif isinstance(body, Result):
            yield from self._result(actor, body, stamp, at)
        elif isinstance(body, Said) and body.text.strip():
            self._answers[actor.subagent_id] = Line(answer_event(caller, body.text) | stamp, at)
        elif isinstance(body, SessionFacts):
            yield Line(session_event(caller._replace(prompt_id=None), body) | stamp, at)
        elif isinstance(body, Usage):
            # A line of tokens has the id of the last record in it, so a known one ends what was counted before.
            earlier = self._usage.pop((actor.subagent_id, body.model), None)
            if is_wanted():
                counted = earlier.event if earlier else {}
                tokens = dict(Counter(body.tokens) + Counter(counted.get("usage")))
                cost = body.cost_usd + (counted.get("cost_usd") or 0)
                event = usage_event(caller, body.model, tokens, cost or None) | stamp
                self._usage[actor.subagent_id, body.model] = Line(event, at)
        elif isinstance(body, Cost) and (is_wanted() or self._ledger.has(event_id)):
            more = self._ledger.raise_cost(body.account, body.total_usd)
            yield from [Line(usage_event(caller, body.model, None, more) | stamp, at)] if more else ()

    def finish(self) -> Iterator[Line]:
        """The lines that were waiting for a prompt's end."""
        usage = [line for line in self._usage.values() if line.event.keys() & {"usage", "cost_usd"}]
        waiting, self._answers, self._usage = [*self._answers.values(), *usage], {}, {}
        yield from sorted(waiting, key=lambda line: line.at)

    def _caller(self, actor: Actor) -> Caller:
        prompt_id, kind = self._prompt_id, None
        if actor.subagent_id:
            prompt_id, kind = self._subagents.setdefault(actor.subagent_id, _Subagent(prompt_id))
        ids = prompt_id or actor.prompt_id, actor.subagent_id, actor.subagent_type or kind
        return Caller("import", actor.session, self._agent.client_id, BUILTIN, actor.cwd, *ids)

    def _prompt(self, actor: Actor, prompt: Prompt, stamp: Event, at: int) -> Iterator[Line]:
        if actor.subagent_id:
            call_id, kind = self._tasks.pop(hash(prompt.task or prompt.text), (None, None))
            self._subagents.setdefault(actor.subagent_id, _Subagent(actor.prompt_id or self._prompt_id, kind))
            event = prompt_event(self._caller(actor), prompt.text, "agent")
            if call_id:
                event["parent_call_id"] = call_id
        else:
            yield from self.finish()
            self._prompt_id = actor.prompt_id or stamp["event_id"]
            event = prompt_event(self._caller(actor), prompt.text, prompt.prompted_by)
        yield Line(event | stamp, at)

    def _call(self, caller: Caller, use: ToolUse, stamp: Event, at: int) -> Event:
        use = use._replace(
            session=caller.session_id,
            cwd=caller.cwd,
            project=self._project,
            prompt_id=caller.prompt_id,
            subagent_id=caller.subagent_id,
            subagent_type=caller.subagent_type,
        )
        if use.agent_name and not use.agent_name.configured:
            known = _servers(self._agent.client_id, self._project, self._agent.server_files)
            use = use._replace(agent_name=use.agent_name._replace(configured=known))
        # Actions repeat the arguments, and only explain a verdict.
        event = before_call(self._agent, use, call_of(self._agent, use)._replace(actions=())) | stamp
        # The pipeline masks the event in place, so its result is made from a copy.
        self._open_calls[use.subagent_id, use.id] = use, event.copy(), at
        if isinstance(use.arguments, dict) and (task := _first_text(use.arguments, _TASK_KEYS)):
            self._tasks[hash(task)] = use.id, _first_text(use.arguments, _TYPE_KEYS)
        if len(self._open_calls) > _MOST_OPEN_CALLS:
            del self._open_calls[next(iter(self._open_calls))]
        return event

    def _result(self, actor: Actor, result: Result, stamp: Event, at: int) -> Iterator[Line]:
        if opened := self._open_calls.pop((actor.subagent_id, result.call_id), None):
            use, request, began = opened
            output = result.change if result.change and self._keep_content else result.output
            use = use._replace(output=output, error=result.error, duration_ms=max(at - began, 0) / 1e6)
            event, outputs = after_call(
                self._agent,
                request,
                use,
                self._settings,
                self._keep_content,
                request["event_id"],
                self._fingerprint,
            )
            event.pop("arguments", None)  # a hook repeats them only since another process logged the call
            yield Line(event | stamp, at, list(outputs))


def _first_text(arguments: dict[str, object], keys: tuple[str, ...]) -> str | None:
    return next(filter(None, (text_at(arguments, key) for key in keys)), None)


@lru_cache(64)
def _servers(client_id: str, project: str | None, more_files: tuple[str, ...]) -> tuple[str, ...]:
    """Today's servers are the best guide to those of that time."""
    return tuple(server_names(client_id, [project] if project else [], more_files))
