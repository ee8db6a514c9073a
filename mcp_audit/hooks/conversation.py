"""A hook's lines for what is not a call: a session's start, a prompt, and the agent's answer.

The agents mostly agree on these payloads' names, so one reader serves them all.
"""

import os
from collections import Counter, defaultdict
from contextlib import suppress

from mcp_audit.effects.call import BUILTIN
from mcp_audit.hooks import state
from mcp_audit.hooks.dialects.agent import Agent, Payload, text_at
from mcp_audit.hooks.launch import launch_facts
from mcp_audit.log.event import Event, only
from mcp_audit.log.session_keys import usable_id
from mcp_audit.pipeline.conversation import (
    SessionFacts,
    answer_event,
    prompt_event,
    session_event,
    usage_event,
)
from mcp_audit.pipeline.events import Caller
from mcp_audit.settings import Settings

_ANSWER_KEYS = ("last_assistant_message", "prompt_response", "response", "text")
_TOKEN_KEYS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
# Claude Code tells itself in a prompt that a background task has ended, and does not always give that a `source`.
_NOTIFICATION = "<task-notification>"


def events_of(agent: Agent, kind: str, payload: Payload, settings: Settings, with_text: bool) -> list[Event]:
    """The lines for one payload; none if another hook of ours has written them."""
    actor = agent.actor(payload)
    session, subagent = actor.get("session", ""), actor.get("subagent_id")
    is_new_prompt = kind == "prompt" and not subagent
    prompt_id = None if kind == "session" else actor.get("prompt_id")
    if not (prompt_id or is_new_prompt or kind == "session"):
        prompt_id = state.current_prompt(settings.home, settings.log_path, session)
    ids = prompt_id, subagent, actor.get("subagent_type")
    caller = Caller("hook", session, agent.client_id, BUILTIN, actor.get("cwd"), *ids)
    if kind == "session":
        events = [_start(agent, caller, payload)]
    elif kind == "prompt":
        events = [_prompt(caller, payload)] if with_text else []
    else:
        events = _answer(caller, payload, with_text) + _usage(caller, payload)
    if events and (is_new_prompt or actor.get("reported_ms")):
        report = actor.get("reported_ms") and [kind, subagent, actor["reported_ms"]]
        begun = usable_id(events[0]["prompt_id"]) if is_new_prompt else None
        # Without its notes the hook still records, though perhaps twice.
        with suppress(OSError):
            if state.note_conversation(settings.home, settings.log_path, session, report, begun):
                return []
    return events


def start_addon_check(settings: Settings, start: Event) -> None:
    """Leave a process behind that scans and pins what the session loads, so that the agent waits for none of it."""
    if not (settings.detects or settings.rug_pulls or settings.judge):
        return
    from mcp_audit import background

    cwd = os.path.abspath(start.get("cwd") or os.curdir)
    session = only(start, ("source", "session_id", "client_id"))
    background.start("mcp_audit.scan.session_start", settings, cwd=cwd, session=session)


def _start(agent: Agent, caller: Caller, payload: Payload) -> Event:
    said = _facts_in(payload)._replace(
        start_cause=text_at(payload, "source"),
        agent_version=text_at(payload, "version") or text_at(payload, "cursor_version"),
        headless=payload.get("is_background_agent") is True or None,
    )
    return session_event(caller, launch_facts(agent)) | said.fields()


def _prompt(caller: Caller, payload: Payload) -> Event:
    text, source = text_at(payload, "prompt") or "", text_at(payload, "source")
    if caller.subagent_id:
        return prompt_event(caller, text, "agent")
    source = "system" if text.startswith(_NOTIFICATION) else source or "user"
    return prompt_event(caller, text, "" if source == "user" else source) | _facts_in(payload).fields()


def _answer(caller: Caller, payload: Payload, with_text: bool) -> list[Event]:
    # A subagent's model is not the session's.
    facts = SessionFacts() if caller.subagent_id else _facts_in(payload)
    if with_text and (text := next(filter(None, (text_at(payload, key) for key in _ANSWER_KEYS)), None)):
        return [answer_event(caller, text) | facts.fields()]
    return [session_event(caller, facts)] if any(facts) else []


def _facts_in(payload: Payload) -> SessionFacts:
    mode = text_at(payload, "permission_mode") or text_at(payload, "composer_mode")
    return SessionFacts(text_at(payload, "model"), mode)


def _usage(caller: Caller, payload: Payload) -> list[Event]:
    """OpenCode's plugin lists what each of the model's replies used. They become a line for each model."""
    tokens: dict[str, Counter[str]] = defaultdict(Counter)
    costs: dict[str, float] = defaultdict(float)
    replies = payload.get("usage")
    for reply in replies if isinstance(replies, list) else ():
        model = text_at(reply, "model") or ""
        tokens[model].update({key: reply[key] for key in _TOKEN_KEYS if type(reply.get(key)) is int})
        costs[model] += reply.get("cost_usd") or 0
    return [
        usage_event(caller, model, dict(+used), costs[model] or None)
        for model, used in tokens.items()
        if +used
    ]
