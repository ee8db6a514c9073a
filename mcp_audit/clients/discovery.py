"""Finding the servers in the config files of the user's clients."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcp_audit.clients import catalog, entries, remote, savedfile
from mcp_audit.clients.catalog import Client, ConfigFile
from mcp_audit.clients.entries import Entry, Tap
from mcp_audit.clients.jsonc import Keys
from mcp_audit.clients.savedfile import SavedFile
from mcp_audit.errors import AuditError


class Server(NamedTuple):
    """One entry. The properties describe the server without the tap, and leave placeholders unexpanded."""

    client: Client
    file: str
    keys: Keys
    project: str | None
    entry: Entry  # as it is in the file
    tap: Tap | None
    original: Entry  # as it would be without the tap

    @property
    def name(self) -> str:
        return self.keys[-1]

    @property
    def command(self) -> tuple[str, ...]:
        return tuple(entries.argv_of(self.original))

    @property
    def env(self) -> dict[str, Any]:
        return entries.env_of(self.original)

    @property
    def cwd(self) -> str | None:
        cwd = self.original.get("cwd")
        return cwd if isinstance(cwd, str) else None

    @property
    def url(self) -> str | None:
        return remote.url_of(self.original)

    @property
    def headers(self) -> dict[str, Any]:
        return remote.headers_of(self.original, self.client)

    @property
    def enabled(self) -> bool:
        if self.client.id in ("claude-code", "gemini"):
            return True  # they start a server whatever these keys say
        return self.entry.get("enabled") is not False and self.entry.get("disabled") is not True

    @property
    def obstacle(self) -> str | None:
        """Why we cannot start or reach this server at all. `skipping` has the other reasons not to wrap one."""
        env_key = entries.env_key(self.original)
        if not isinstance(self.original.get(env_key) or {}, dict):
            return f"its `{env_key}` must be an object"
        if self.url:
            return remote.obstacle(self.original, self.client)
        if not self.original.get("command"):
            return "it has no command or URL (an extension provides it, or the entry is incomplete)"
        is_list = entries.has_command_list(self.original)
        if self.client is catalog.OPENCODE:
            is_valid = self.command and is_list
            return None if is_valid else "its `type` must be `local` and its `command` a list of strings"
        if is_list or not self.command:
            return "its `command` must be a string and its `args` a list of strings"
        return None


class ClientConfig(NamedTuple):
    place: ConfigFile
    file: SavedFile
    servers: list[Server]


class Found(NamedTuple):
    configs: list[ClientConfig]
    problems: list[str]  # one for each file that could not be read

    @property
    def servers(self) -> list[Server]:
        return [server for config in self.configs for server in config.servers]


def discover(
    home: str, files: Sequence[str] = (), read: Callable[[str], SavedFile] = savedfile.read
) -> Found:
    """Read `files`, or else the standard places and whatever was wrapped from other folders."""
    places: Iterable[ConfigFile] = map(catalog.identify, files)
    if not files:
        places = [*catalog.standard_files(), *map(catalog.identify, catalog.changed_files(home, "wrap"))]
    found = Found([], [])
    seen = set()
    for place in places:
        try:
            status = os.stat(place.path)
            identity: object = (status.st_dev, status.st_ino)
        except OSError:
            identity = place.path
        if identity in seen:
            continue
        seen.add(identity)
        try:
            found.configs.append(config_of(place, read(place.path)))
        except AuditError as error:
            found.problems.append(str(error))
    return found


def server_names(client_id: str, folders: Iterable[str], more_files: Sequence[str] = ()) -> list[str]:
    """The names in one client's files, for the user and for work in these folders. Unreadable files are left out."""
    client = next((client for client in catalog.CLIENTS if client.id == client_id), catalog.OTHER)
    paths = [catalog.user_path(pattern) for pattern in client.user_files]
    project_files = [*client.project_files, *more_files]
    for folder in map(Path, folders):
        paths += [str(above / name) for above in (folder, *folder.parents) for name in project_files]
    names = []
    for path in dict.fromkeys(paths):
        with suppress(AuditError):
            data = savedfile.read(path, missing_ok=True).data
            names += [keys[-1] for table in client.tables for keys, _ in _walk(data, (*table, "*"))]
    return list(dict.fromkeys(names))


def config_of(place: ConfigFile, file: SavedFile) -> ClientConfig:
    servers = []
    for table in place.client.tables:
        for keys, entry in _walk(file.data, (*table, "*")):
            client = place.client
            if table[0] == "mcp" and entry.get("type") in ("local", "remote"):
                client = catalog.OPENCODE  # whatever the file is called
            elif table == ("mcp",) and (client is not catalog.OPENCODE or keys[1] in ("servers", "timeout")):
                continue  # a group of settings, and not a server
            project = keys[1] if table[0] == "projects" else place.project
            tap = entries.tap_of(entry)
            original = entry
            if tap:
                original = entries.remove_tap(entry, tap)
                original = remote.remove_bridge(original, client) or original
            servers.append(Server(client, place.path, keys, project, entry, tap, original))
    return ClientConfig(place, file, servers)


def _walk(value: Any, pattern: Keys, keys: Keys = ()) -> Iterator[tuple[Keys, Entry]]:
    if not isinstance(value, dict):
        return
    if not pattern:
        yield keys, value
        return
    for key in value if pattern[0] == "*" else pattern[:1]:
        yield from _walk(value.get(key), pattern[1:], (*keys, key))
