"""The keys by which one agent's lines are joined into a session, and where each agent gives them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from mcp_audit.log.event import Event

# Seconds without a call, after which the work of an agent that gives no id counts as a new session.
LONG_PAUSE = 30 * 60

# The variable in which an agent tells its servers its session id, by a word in the agent's name.
_VARIABLES = {"claude-code": "CLAUDE_CODE_SESSION_ID", "copilot": "COPILOT_AGENT_SESSION_ID"}
# Clients that set no such variable. They pass on those of an agent in whose shell they were started.
_OTHER_CLIENTS = ("codex", "gemini", "opencode", "cursor", "visual studio", "claude-ai")
_META_KEYS = ("sessionId", "threadId")
_HEADERS = (b"x-claude-code-session-id", b"session-id", b"x-opencode-session-id", b"thread-id")
_LONGEST_ID = 200


class SessionKeys(NamedTuple):
    """Either key is "" where it is not known."""

    agent_session: str = ""  # the agent's own id for the conversation
    agent_process: str = ""  # names the agent's process; see `system.ancestry`

    def stamp(self, event: "Event") -> None:
        """Write the keys into an event. A line that names its request does not repeat them."""
        if "request_event_id" not in event:
            if self.agent_session:
                event["agent_session"] = self.agent_session
            if self.agent_process:
                event["agent_process"] = self.agent_process


def session_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[name] for name in _VARIABLES.values() if usable_id(environment.get(name))}


def id_in_variables(variables: Mapping[str, str], *client_names: str) -> str:
    """Variables are inherited, so only that of the client itself is believed. The first known name decides."""
    for name in client_names:
        for word in (*_VARIABLES, *_OTHER_CLIENTS):
            if word in name.lower():
                return variables.get(_VARIABLES.get(word, ""), "")
    return ""


def id_in_params(params: object) -> str:
    """The id in a request's `_meta`, where Codex puts it."""
    meta = params.get("_meta") if isinstance(params, dict) else None
    if isinstance(meta, dict):
        for key in _META_KEYS:
            if key in meta:
                return usable_id(meta[key])
    return ""


def id_in_headers(headers: Mapping[bytes, bytes]) -> str:
    """The id in the head of a request to a model, whose names are in lower case."""
    return next((usable_id(headers[name].decode("latin-1")) for name in _HEADERS if name in headers), "")


def program_in(headers: Mapping[bytes, bytes]) -> str:
    """A request's User-Agent. Copilot CLI leaves that to its HTTP library, and is known by a header of its own."""
    return (
        "copilot" if b"x-interaction-type" in headers else headers.get(b"user-agent", b"").decode("latin-1")
    )


def usable_id(value: object) -> str:
    return value if isinstance(value, str) and len(value) <= _LONGEST_ID and value.isprintable() else ""
