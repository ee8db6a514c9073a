"""What the engine is asked, what it may consult, and what it answers."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

# The server name of an agent's own tools, which hooks map to `run_command`, `read_file`, `write_file`, `fetch`.
BUILTIN = "builtin"

STRICTNESS = {"allow": 0, "ask": 1, "deny": 2}
DEFAULT_RULE = "default"
RBAC_CODE = -32000
POLICY_CODE = -32001


class AgentName(NamedTuple):
    """The one name that an agent gives an MCP tool, and what is known about the server in it."""

    tool: str  # such as mcp__my_files__read
    server: str = ""  # its real name, if the agent says it
    configured: tuple[str, ...] = ()  # otherwise, the agent's servers that it could be


class SessionFacts(NamedTuple):
    """What the earlier results of the whole session mean for one call. Each is worked out only if a rule asks."""

    is_tainted: Callable[[int], bool | None]  # by text of at least this length; None if that is not known
    is_flow: Callable[[], bool]


class Call(NamedTuple):
    client: str
    server: str
    method: str
    name: str  # of the tool or prompt, or the resource's URI
    arguments: Any = None
    cwd: str | None = None  # what relative paths start from, if that is known
    project: str | None = None  # what `${project}` stands for; by default our own working directory
    search: bool = False  # the call reads everything under its paths
    is_builtin: bool = (
        False  # one of the agent's own tools; only the source can know, as any server may be so named
    )
    actions: tuple["Call", ...] = ()  # what such a tool does: `run_command`, `write_file` and so on
    agent_name: AgentName | None = None  # if `server` and `name` were worked out from it
    session: SessionFacts | None = None

    def names(self) -> tuple[str, str, str, str]:
        """The client, server, method and name as rules see them. A server cannot take the rules of `builtin`."""
        is_impostor = self.server == BUILTIN and not self.is_builtin
        return self.client, f"mcp:{BUILTIN}" if is_impostor else self.server, self.method, self.name


class Verdict(NamedTuple):
    verdict: str  # allow, ask or deny
    rule: str
    reason: str  # may quote a path from the call, always whole: redact it before it is shown
    policy_hash: str = ""
    code: int = POLICY_CODE
    checks: tuple[str, ...] = ()  # which of rbac, rules, args, path, url, command, memory, pin and taint ran
    skipped: tuple[str, ...] = ()  # those that a rule asked for, but that need a live connection
    read: tuple[str, ...] = ()  # the top-level arguments that were looked at
    risk: str = "medium"  # shown to whoever is asked


class History(Protocol):
    """What earlier replies on a connection have shown."""

    def pin_state(self, tool: str) -> str | None:
        """`changed` until a change from its pin is accepted, else `trusted`; None if it is not known here."""

    def is_tainted(self, text: str) -> bool:
        """Whether the text repeats part of an earlier result."""


class Disk(Protocol):
    """The little that path rules must know about the file system."""

    home: str
    cwd: str

    def resolve(self, path: str) -> str:
        """The absolute path with its symlinks followed, as far as it exists."""

    def walk(self, folder: str) -> Iterator[str]:
        """Every path below the folder."""


# A layer gives the verdict at once if names settle it, and otherwise a judge that looks at each call.
Judge = Callable[[Call, History | None], Verdict]


class Layer(Protocol):
    def prepare(self, client: str, server: str, method: str, name: str) -> Verdict | Judge | None:
        """None means that this layer has no say on such calls."""


def stricter(first: Verdict, second: Verdict) -> Verdict:
    """The stricter of two verdicts, with the checks of both. Of equals, one that a rule gave, else the first."""
    return max(first, second, key=_rank)._replace(
        checks=_union(first.checks, second.checks),
        skipped=_union(first.skipped, second.skipped),
        read=_union(first.read, second.read),
    )


def _rank(verdict: Verdict) -> tuple[int, bool]:
    # RBAC's refusal keeps its code and wording even when it comes from RBAC's default.
    rbac_refusal = verdict.code == RBAC_CODE and verdict.verdict == "deny"
    return STRICTNESS[verdict.verdict], rbac_refusal or verdict.rule != DEFAULT_RULE


def _union(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[str, ...]:
    return first + tuple(name for name in second if name not in first)
