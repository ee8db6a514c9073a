"""One call of a tool, a prompt or a resource, whichever source saw it."""

from collections.abc import Callable
from typing import Any, NamedTuple

# The server name of an agent's own tools, which hooks map to `run_command`, `read_file`, `write_file`, `fetch`.
BUILTIN = "builtin"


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
    part_of: "Call | None" = (
        None  # for one of those actions, the tool's own call, which has all its arguments
    )
    agent_name: AgentName | None = None  # if `server` and `name` were worked out from it
    session: SessionFacts | None = None

    @property
    def given(self) -> Any:
        """What the caller chose to send: the arguments, or a resource's URI."""
        return self.name if self.method == "resources/read" else self.arguments

    def names(self) -> tuple[str, str, str, str]:
        """The client, server, method and name as rules see them. A server cannot take the rules of `builtin`."""
        is_impostor = self.server == BUILTIN and not self.is_builtin
        return self.client, f"mcp:{BUILTIN}" if is_impostor else self.server, self.method, self.name
