"""What differs between agents, and the form into which their payloads are read."""

from collections.abc import Callable
from typing import Any, NamedTuple

Payload = dict[str, Any]

UNKNOWN_SERVER = "unknown"
# A hook answers by its own deadline, because an agent that tires of waiting lets the call run.
DEADLINE = 10
AGENT_TIMEOUT = 20
# For a team's answer, under an entry whose timeout was not made longer for it.
DEFAULT_WAIT = 5


class ToolUse(NamedTuple):
    phase: str  # pre or post
    session: str
    id: str | None
    tool: str
    arguments: Any
    cwd: str | None
    project: str | None
    server: str | None = None  # of an MCP tool
    can_ask: bool = False
    is_echo: bool = False  # a second look at a call that the agent may have reported already
    output: Any = None
    error: str | None = None
    duration_ms: Any = None


class Tool(NamedTuple):
    """What one of an agent's own tools does, and which of its arguments say to what."""

    does: str  # run, run_powershell, type, read, search, write, patch or fetch
    keys: tuple[str, ...]  # whichever of these are present
    cwd: str = ""
    pattern: str = ""  # a search's glob, which can lead out of the folder


class Agent(NamedTuple):
    id: str  # as in `--agent`
    client_id: str  # as in the log and in rules, the same as for its taps
    title: str
    tools: dict[str, Tool]
    # Gets the payload and `--event`. None for an event that is not about a tool; ValueError if malformed.
    read: Callable[[Payload, str], ToolUse | None]
    # Gets deny, ask, approve or pass (no objection), and the reason.
    answer: Callable[[str, str], Payload | None]
    # Gets a folder, and gives the payload before a harmless call there.
    example: Callable[[str], Payload]
    project_file: str
    user_file: str
    shared_file: str | None = None  # if the project's file is not the one that is committed
    events: tuple[str, ...] = ("PreToolUse", "PostToolUse")  # the first can block
    policy_events: tuple[str, ...] = ()  # needed only for judging
    table: str = "hooks"  # the member of the settings that holds the events
    matcher: str | None = "*"  # for all tools; None if entries are not grouped under one
    preamble: Payload = {}  # what its settings need besides  # noqa: RUF012
    after_call: Payload | None = None  # the answer to a post event
    blocks_on_exit: bool = False  # any exit status but 0 blocks, so no status can be used to say anything
    has_call_ids: bool = True  # False if ids are our own guess, good for pairing but not for refusing
    note: str = ""  # what the user must know after installing


def text_at(payload: Payload, key: str) -> str | None:
    value = payload.get(key)
    return value if isinstance(value, str) and value else None


def required(payload: Payload, key: str) -> str:
    if (value := text_at(payload, key)) is None:
        raise ValueError(f"it has no `{key}`")
    return value


def first_path(payload: Payload, key: str) -> str | None:
    paths = payload.get(key)
    return paths[0] if isinstance(paths, list) and paths and isinstance(paths[0], str) else None
