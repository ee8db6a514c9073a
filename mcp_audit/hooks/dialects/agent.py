"""What differs between agents, and the form into which their payloads are read."""

import re
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any, Literal, NamedTuple, TypedDict

from mcp_audit.effects.call import AgentName
from mcp_audit.pipeline.command_outcomes import of_exit_code_member
from mcp_audit.policy.wildcard import first_match
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import Outcome

Payload = dict[str, Any]

UNKNOWN_SERVER = "unknown"
# A hook answers by its own deadline, because an agent that tires of waiting lets the call run.
DEADLINE = 10
AGENT_TIMEOUT = 20
# For a team's answer, under an entry whose timeout was not made longer for it.
DEFAULT_WAIT = 5
# The kinds of line that a hook writes about the conversation. Each is a value of `--event` too.
CONVERSATION_KINDS = ("session", "prompt", "answer")


class Actor(TypedDict, total=False):
    """Who acts and where, as any of an agent's payloads says it. These are fields of `ToolUse`."""

    session: str
    cwd: str | None
    project: str | None
    prompt_id: str | None
    subagent_id: str | None
    subagent_type: str | None
    reported_ms: int | None


class ToolUse(NamedTuple):
    phase: str  # pre or post
    session: str
    id: str | None
    tool: str
    arguments: Any
    cwd: str | None
    project: str | None
    server: str | None = None  # of an MCP tool
    agent_name: AgentName | None = (
        None  # in place of `server`, if the agent joins server and tool in one name
    )
    can_ask: bool = False
    is_echo: bool = False  # a second look at a call that the agent may have reported already
    skill: Payload | None = None  # says which skill's text holds this command, and who invoked that skill
    output: Any = None
    error: str | None = None
    duration_ms: Any = None
    reported_ms: int | None = None  # the agent's own time of the report, which is the same for all its hooks
    prompt_id: str | None = None
    subagent_id: str | None = None  # a subagent's `session` is its parent's
    subagent_type: str | None = None


class Tool(NamedTuple):
    """What one of an agent's own tools does, and which of its arguments say to what."""

    # run, run_powershell, type, watch, read, read_globs, search, write, patch, fetch, fetch_all or resource
    does: str = ""
    keys: tuple[str, ...] = ()  # whichever of these are present
    cwd: str = ""
    pattern: str = ""  # a search's glob, which can lead out of the folder
    # In place of the above, for a tool whose arguments decide what it does: gives each action's name and arguments.
    actions: Callable[[Payload], list[tuple[str, Payload]]] | None = None


class Spelling(NamedTuple):
    """How an agent makes one name of an MCP server's and its tool's."""

    prefix: str
    separator: str
    replacement: str  # for a character that the agent does not allow
    rewrite: Callable[[str], str]  # gets a name, or a pattern whose `*` it must keep
    trims: bool = False  # it drops underscores beside the separator
    suffix: str = ""  # a regular expression for what it adds to a name that would equal another
    cut_at: Container[int] = ()  # a joined name of such a length may have lost its end
    marks_cuts: bool = False  # it adds the suffix to every name that it cuts
    encoded: str = ""  # marks the start of text that a pattern cannot be compared with
    is_like_own_tools: bool = False  # only the list of servers tells such a name from one of the agent's own

    def of_server(self, name: str) -> str:
        return self.rewrite(name).rstrip("_" * self.trims)

    def of_tool(self, name: str) -> str:
        return self.rewrite(name).lstrip("_" * self.trims)

    def may_be_cut(self, joined: str) -> bool:
        has_suffix = re.search(f"{self.suffix}$", joined) is not None
        return len(joined) in self.cut_at and (has_suffix or not self.marks_cuts)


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
    # Patterns for its tools that touch no file and run nothing, or start a helper whose calls we see too.
    harmless: str = ""
    command_outcome: Callable[[Any], Outcome] = of_exit_code_member  # gets the output of its shell
    other_names: dict[str, str] = {}  # by which hooks know its tools too  # noqa: RUF012
    spelling: Spelling | None = None  # None if it gives the real names of MCP tools
    server_files: tuple[str, ...] = ()  # in a project, beyond those that `wrap` knows as this client's
    plugin: str = ""  # the template, if the hook's file is a plugin of ours and not the agent's settings
    shared_file: str | None = None  # if the project's file is not the one that is committed
    events: tuple[str, ...] = ("PreToolUse", "PostToolUse")  # the first can block
    other_pre_events: tuple[str, ...] = ()  # for calls that do not come through the first
    policy_events: tuple[str, ...] = ()  # needed only for judging
    # For an event, the first version that reads a settings file which names it.
    safe_since: dict[str, str] = {}  # noqa: RUF012
    transcripts: str = ""  # a pattern for files that name the version which wrote them
    # The events that are not about a call, each with one of `CONVERSATION_KINDS`. `actor` reads their payloads.
    conversation_events: dict[str, str] = {}  # noqa: RUF012
    actor: Callable[[Payload], Actor] = lambda _: {}
    after_prompt: Payload | None = None  # the answer that lets a prompt pass, if that is not `after_call`
    headless_words: tuple[str, ...] = ()  # any of these on its command line means that nobody attends it
    mode_flags: dict[str, str] = {}  # the permission mode that each sets, if no payload says  # noqa: RUF012
    model_variable: str = ""  # names the model, if no payload does
    table: str = "hooks"  # the member of the settings that holds the events
    matcher: str | None = "*"  # for all tools; None if entries are not grouped under one
    entry_keys: tuple[str, str] = ("command", "timeout")  # the members of an entry
    timeout_unit: int = 1  # how many make a second
    uses_powershell: bool = False  # on Windows
    preamble: Payload = {}  # what its settings need besides  # noqa: RUF012
    after_call: Payload | None = None  # the answer to a post event
    blocks_on_exit: bool = False  # any exit status but 0 blocks, so no status can be used to say anything
    # `reused` ids are good for pairing a call with its result, but not for refusing one that comes twice.
    call_ids: Literal["unique", "reused", "none"] = "unique"
    note: str = ""  # what the user must know after installing

    def needed_events(self, enforces: bool) -> tuple[str, ...]:
        return self.events + self.other_pre_events + self.policy_events * enforces

    def neutral_answer(self, phase: str) -> Payload | None:
        """For an event that the hook only records."""
        return self.after_prompt if phase == "prompt" and self.after_prompt else self.after_call

    def is_harmless(self, tool: str) -> bool:
        return first_match(self.harmless.split(), tool) is not None

    def knows(self, tool: str) -> bool:
        return tool in self.tools or self.is_harmless(tool)


def text_at(payload: Payload, key: str) -> str | None:
    value = payload.get(key)
    return value if isinstance(value, str) and value else None


def object_at(payload: Payload, key: str) -> Payload:
    value = payload.get(key)
    return value if isinstance(value, dict) else {}


def decoded(value: Any) -> Any:
    """Some agents give JSON as a string."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError):
            return exact.loads(value.encode(errors="replace"))
    return value


def required(payload: Payload, key: str) -> str:
    if (value := text_at(payload, key)) is None:
        raise ValueError(f"it has no `{key}`")
    return value


def first_path(payload: Payload, key: str) -> str | None:
    paths = payload.get(key)
    return paths[0] if isinstance(paths, list) and paths and isinstance(paths[0], str) else None
