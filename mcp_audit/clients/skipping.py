"""Wrapping may change nothing but the recording. These are the entries for which it would change more."""

from collections import defaultdict
from collections.abc import Iterable

from mcp_audit.clients import catalog, entries, remote
from mcp_audit.clients.discovery import Server
from mcp_audit.clients.launching import holds_arguments
from mcp_audit.clients.restrictions import ServerLists, withheld_variable
from mcp_audit.errors import AuditError

# These clients merge the entries of one name from all their files, key by key. The others take one whole entry.
_MERGING_CLIENTS = ("codex", "opencode")


class SkipRules:
    def __init__(self, all_servers: Iterable[Server]) -> None:
        self._lists = ServerLists()
        self._by_name: dict[tuple[str, str], list[Server]] = defaultdict(list)
        for server in all_servers:
            self._by_name[server.client.id, server.name].append(server)

    def reason(self, server: Server) -> str | None:
        """Why the server should not be wrapped, whether or not it is."""
        of_transport = _remote_reason if server.url else _local_reason
        if reason := server.obstacle or of_transport(server) or self._merged_reason(server):
            return reason
        try:
            return self._lists.obstacle(server)
        except AuditError as error:
            # A doubt is enough to leave an entry as it is, but not to stop recording one.
            return None if server.tap else str(error)

    def _merged_reason(self, server: Server) -> str | None:
        if server.client.id not in _MERGING_CLIENTS:
            return None
        for other in self._by_name[server.client.id, server.name]:
            in_other_project = server.project and other.project and server.project != other.project
            if other.file != server.file and not in_other_project and _depend_on_each_other(server, other):
                return f"{server.client.title} merges it with the entry of the same name in {other.file}"
        return None


def _depend_on_each_other(server: Server, other: Server) -> bool:
    """Whether the merged entry would mix a wrapped half with one that was written for the server itself."""
    if not (other.url or other.command):
        return any(key not in ("enabled", "timeout", *server.client.kept_keys) for key in other.entry)
    if server.url or other.url:
        return server.original != other.original
    return bool(server.original.get("args")) != bool(other.original.get("args"))


def _remote_reason(server: Server) -> str | None:
    entry, client = server.original, server.client
    key = remote.unknown_key(entry, client)
    # Once the entry is local, only Codex is known to fail on a key that is left over. The others pass it over.
    if key and (not server.tap or client.id == "codex"):
        return f"we do not know how to carry its `{key}` over to a local entry"
    if client.url_key is None:
        return f"{client.title} starts no remote server from this file"
    if client.id == "claude-code" and "type" not in entry and not server.tap:
        return "Claude Code ignores an entry that has a `url` and no `type`"
    return withheld_variable(server)


def _local_reason(server: Server) -> str | None:
    entry, dev = server.original, server.original.get("dev")
    if remote.has_url(entry):
        return "it has both a command and a URL; remove the one that is not meant"
    if isinstance(dev, dict) and dev.get("debug"):
        return "its `dev.debug` works only if VS Code starts the server's own command"
    if entry.get("sandboxEnabled"):
        return "its `sandboxEnabled` would put the tap in the sandbox, where it cannot write the log"
    for key in ("environment_id", "experimental_environment"):
        if entry.get(key, "local") != "local":
            return f"its `{key}` starts it on another machine"
    if entry.get("remote") is True:
        return "its `remote` starts it on another machine"
    if server.client is catalog.OPENCODE and entries.argv_of(entry)[0] == "opencode":
        return "OpenCode starts the command `opencode` in a way of its own"
    return holds_arguments(server)
