"""The servers that clients start from files that `wrap` does not edit by itself, such as those of plugins."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcp_audit.clients import catalog, savedfile
from mcp_audit.errors import AuditError
from mcp_audit.system.folders import managed_dir

_MANIFESTS = (".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "plugin.json")
_PLUGIN_FOLDERS = {
    "Copilot CLI": "<COPILOT_HOME|~/.copilot>/installed-plugins/*/*",
    "Codex": "<CODEX_HOME|~/.codex>/plugins/cache/*/*/*",
}
_FROM_PLUGIN = "a plugin provides it"
_FROM_EXTENSION = "an extension provides it"


class OutsideServer(NamedTuple):
    name: str
    client: str  # its title
    file: str
    origin: str
    enabled: bool = True


class OutsideServers:
    def __init__(self) -> None:
        self.problems: list[str] = []  # one for each file that could not be read
        self.servers = [*self._of_claude_plugins(), *self._of_extensions(), *self._of_other_files()]
        for client, pattern in _PLUGIN_FOLDERS.items():
            for folder in catalog.user_paths(pattern):
                self.servers += [
                    OutsideServer(n, client, f, _FROM_PLUGIN) for n, f in self._in_plugin(folder)
                ]

    def _of_claude_plugins(self) -> Iterator[OutsideServer]:
        home = os.path.dirname(catalog.user_path("<CLAUDE_CONFIG_DIR|~/.claude>/plugins"))
        installed = self._read(os.path.join(home, "plugins", "installed_plugins.json"))
        settings = [
            os.path.join(home, "settings.json"),
            ".claude/settings.json",
            ".claude/settings.local.json",
            os.path.join(managed_dir("claude-code"), "managed-settings.json"),
        ]
        switches: dict[str, object] = {}
        for path in settings if installed else ():
            switches |= _object(self._read(path).get("enabledPlugins"))
        for plugin, installs in _object(installed.get("plugins")).items():
            folders = [_object(install).get("installPath") for install in _list(installs)]
            for folder in dict.fromkeys(folder for folder in folders if isinstance(folder, str)):
                for name, file in self._in_plugin(folder):
                    full_name = f"plugin:{plugin.partition('@')[0]}:{name}"
                    enabled = switches.get(plugin) is not False
                    yield OutsideServer(full_name, "Claude Code", file, _FROM_PLUGIN, enabled)

    def _in_plugin(self, folder: str) -> Iterator[tuple[str, str]]:
        """Each server's name and file. A manifest holds servers, or names files or bundles that do."""
        files = [".mcp.json"]
        for manifest in (os.path.join(folder, name) for name in _MANIFESTS):
            for source in _list(self._read(manifest).get("mcpServers")):
                if isinstance(source, str) and source.endswith(".json"):
                    files.append(source.removeprefix("${CLAUDE_PLUGIN_ROOT}/"))
                else:
                    names = [os.path.basename(source)] if isinstance(source, str) else _names(source)
                    yield from ((name, manifest) for name in names)
        for file in dict.fromkeys(os.path.normpath(os.path.join(folder, name)) for name in files):
            data = self._read(file)
            yield from ((name, file) for name in _names(data.get("mcpServers", data)))

    def _of_extensions(self) -> Iterator[OutsideServer]:
        for folder in catalog.user_paths("~/.gemini/extensions/*"):
            install = self._read(os.path.join(folder, ".gemini-extension-install.json"))
            source = str(install.get("source")) if install.get("type") == "link" else folder
            file = os.path.join(source, "gemini-extension.json")
            for name in _names(self._read(file).get("mcpServers")):
                yield OutsideServer(name, "Gemini CLI", file, _FROM_EXTENSION)
        for pattern in catalog.CLAUDE_DESKTOP.user_files:
            for file in catalog.user_paths(pattern.rpartition("/")[0] + "/Claude Extensions/*/manifest.json"):
                name = str(self._read(file).get("name") or Path(file).parent.name)
                yield OutsideServer(name, catalog.CLAUDE_DESKTOP.title, file, _FROM_EXTENSION)

    def _of_other_files(self) -> Iterator[OutsideServer]:
        """An administrator's servers, and the project's when we are in one of its subfolders."""
        origin = "`mcp-audit wrap FILE` takes this file"
        for client, file in (
            ("Claude Code", os.path.join(managed_dir("claude-code"), "managed-mcp.json")),
            ("Gemini CLI", os.path.join(managed_dir("gemini"), "settings.json")),
        ):
            yield from (
                OutsideServer(n, client, file, origin) for n in _names(self._read(file).get("mcpServers"))
            )
        for place in catalog.files_above():
            for table in place.client.tables:
                value: object = self._read(place.path)
                for key in table:
                    value = _object(value).get(key)
                yield from (OutsideServer(n, place.client.title, place.path, origin) for n in _names(value))

    def _read(self, path: str) -> dict[str, Any]:
        try:
            return savedfile.read(path, missing_ok=True).data
        except AuditError as error:
            if str(error) not in self.problems:
                self.problems.append(str(error))
            return {}


def _object(value: object) -> dict[str, object]:
    return value if isinstance(value, dict) else {}


def _list(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _names(table: object) -> list[str]:
    return [name for name, entry in _object(table).items() if isinstance(entry, dict)]
