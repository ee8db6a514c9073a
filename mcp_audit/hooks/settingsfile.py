"""Our entries in an agent's settings, as plain data. Whatever else is there stays as it is."""

import re
from collections.abc import Iterator
from typing import Any

from mcp_audit.hooks.dialects.agent import AGENT_TIMEOUT, Agent

_OURS = re.compile(r"\bhook run\b.*--agent[ =]")
_GONE = object()


def with_hooks(data: dict[str, Any], agent: Agent, commands: dict[str, str]) -> dict[str, Any]:
    """`data` with these commands for these events, and no other entry of ours. Raises ValueError."""
    table = data.get(agent.table) or {}
    if not isinstance(table, dict):
        raise ValueError(f"`{agent.table}` is not an object")
    changed = dict(table)
    for event in {**table, **commands}:
        entries = table.get(event) or []
        if not isinstance(entries, list):
            if event in commands:
                raise ValueError(f"`{agent.table}.{event}` is not a list")
            continue
        others = list(map(_without_ours, entries))
        # An older entry's place is kept, so that installing twice changes nothing.
        place = next((n for n, other in enumerate(others) if other is _GONE), len(others))
        others[place:place] = [_entry(agent, commands[event])] if event in commands else []
        if kept := [other for other in others if other is not _GONE]:
            changed[event] = kept
        elif entries:
            del changed[event]
    if changed == table:
        return data
    if not changed:
        return {key: value for key, value in data.items() if key != agent.table}
    return (agent.preamble if commands else {}) | data | {agent.table: changed}


def our_commands(data: dict[str, Any], agent: Agent) -> dict[str, str]:
    table = data.get(agent.table)
    events = table.items() if isinstance(table, dict) else ()
    return {event: hook["command"] for event, entries in events for hook in _hooks(entries) if _is_ours(hook)}


def _entry(agent: Agent, command: str) -> dict[str, Any]:
    wait = re.search(r" --wait (\d+)", command)
    hook = {"command": command, "timeout": AGENT_TIMEOUT + (int(wait[1]) if wait else 0)}
    return {"matcher": agent.matcher, "hooks": [{"type": "command"} | hook]} if agent.matcher else hook


def _without_ours(entry: Any) -> Any:
    if _is_ours(entry):
        return _GONE
    if not any(map(_is_ours, _hooks([entry]))):
        return entry
    others = [hook for hook in entry["hooks"] if not _is_ours(hook)]
    return entry | {"hooks": others} if others else _GONE


def _hooks(entries: Any) -> Iterator[Any]:
    for entry in entries if isinstance(entries, list) else ():
        grouped = entry.get("hooks") if isinstance(entry, dict) else None
        yield from grouped if isinstance(grouped, list) else [entry]


def _is_ours(hook: Any) -> bool:
    return (
        isinstance(hook, dict)
        and isinstance(hook.get("command"), str)
        and bool(_OURS.search(hook["command"]))
    )
