"""Where each MCP client keeps its servers, and how it spells a remote one.

A hook under a policy loads this on every call, so it imports little.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mcp_audit.system.folders import app_config_dir
from mcp_audit.wire import exact


class Client(NamedTuple):
    id: str  # also the `--client-id` of its taps
    title: str
    # `<app>` is the system's folder for programs' settings; `<VAR|dir>` is $VAR, or else `dir`.
    user_files: tuple[str, ...] = ()
    project_files: tuple[str, ...] = ()
    tables: tuple[tuple[str, ...], ...] = (("mcpServers",),)  # `*` stands for a project's path
    url_key: str | None = "url"  # None: this file holds no remote servers
    headers_key: str = "headers"
    # The client's own keys that mean the same for a remote and a local server, and so stay when one is bridged.
    kept_keys: tuple[str, ...] = ()


CLAUDE_DESKTOP = Client(
    "claude-desktop",
    "Claude Desktop",
    (
        "<app>/Claude/claude_desktop_config.json",
        # Installed as an MSIX package, the app has a private copy of %APPDATA%.
        "<LOCALAPPDATA|~/AppData/Local>/Packages/Claude_*/LocalCache/Roaming/Claude/claude_desktop_config.json",
    ),
    url_key=None,
)

OPENCODE = Client(
    "opencode",
    "OpenCode",
    (
        "<XDG_CONFIG_HOME|~/.config>/opencode/config.json",
        "<XDG_CONFIG_HOME|~/.config>/opencode/opencode.json",
        "<XDG_CONFIG_HOME|~/.config>/opencode/opencode.jsonc",
        "~/.opencode/opencode.json",
        "~/.opencode/opencode.jsonc",
    ),
    (".opencode/opencode.json", ".opencode/opencode.jsonc", "opencode.json", "opencode.jsonc"),
    tables=(("mcp",), ("mcp", "servers")),
)

CLIENTS = (
    CLAUDE_DESKTOP,
    Client(
        "claude-code",
        "Claude Code",
        ("<CLAUDE_CONFIG_DIR|~>/.claude.json",),
        (".mcp.json",),
        tables=(("mcpServers",), ("projects", "*", "mcpServers")),
        kept_keys=("alwaysLoad", "tools"),
    ),
    Client("cursor", "Cursor", ("~/.cursor/mcp.json",), (".cursor/mcp.json",)),
    Client(
        "vscode",
        "VS Code",
        (
            "<app>/Code/User/mcp.json",
            "<app>/Code/User/profiles/*/mcp.json",
            "<app>/Code - Insiders/User/mcp.json",
            "<app>/Code - Insiders/User/profiles/*/mcp.json",
        ),
        (".vscode/mcp.json",),
        tables=(("servers",), ("mcpServers",)),
        kept_keys=("gallery", "version"),
    ),
    Client(
        "copilot",
        "Copilot CLI",
        ("<COPILOT_HOME|~/.copilot>/mcp-config.json",),
        (".github/mcp.json",),
        kept_keys=("tools", "deferTools", "filterMapping"),
    ),
    Client(
        "windsurf",
        "Windsurf",
        ("~/.codeium/windsurf/mcp_config.json", "~/.config/devin/mcp_config.json"),
        url_key="serverUrl",
    ),
    Client(
        "gemini",
        "Gemini CLI",
        ("~/.gemini/settings.json",),
        (".gemini/settings.json",),
        kept_keys=("trust", "includeTools", "excludeTools"),
    ),
    Client(
        "codex",
        "Codex",
        ("<CODEX_HOME|~/.codex>/config.toml",),
        (".codex/config.toml",),
        tables=(("mcp_servers",),),
        headers_key="http_headers",
        kept_keys=(
            "default_tools_approval_mode",
            "disabled_tools",
            "enabled_tools",
            "omit_tools_from",
            "required",
            "startup_readiness",
            "startup_timeout_ms",
            "startup_timeout_sec",
            "supports_parallel_tool_calls",
            "tool_input_schema_max_bytes",
            "tool_timeout_sec",
            "tools",
        ),
    ),
    Client(
        "zed",
        "Zed",
        ("~/.config/zed/settings.json", "<app>/zed/settings.json", "<app>/Zed/settings.json"),
        (".zed/settings.json",),
        tables=(("context_servers",),),
    ),
    OPENCODE,
)

# For a named file that belongs to none of them.
OTHER = Client(
    "",
    "MCP client",
    tables=tuple(dict.fromkeys(keys for client in CLIENTS for keys in client.tables)),
    kept_keys=tuple(key for client in CLIENTS for key in client.kept_keys),
)


class ConfigFile(NamedTuple):
    path: str
    client: Client
    project: str | None = None


def user_path(pattern: str) -> str:
    """Fill in the folder that a pattern of `Client.user_files` begins with."""
    if pattern.startswith("<"):
        base, rest = pattern[1:].split(">/")
        variable, _, default = base.partition("|")
        pattern = os.path.join(
            app_config_dir() if base == "app" else os.environ.get(variable) or default, rest
        )
    return os.path.abspath(os.path.expanduser(pattern))


def user_paths(pattern: str) -> list[str]:
    """The existing paths that such a pattern names. Only `*` is a wildcard."""
    import glob

    return sorted(glob.glob(glob.escape(user_path(pattern)).replace("[*]", "*")))


def standard_files() -> Iterator[ConfigFile]:
    """The user's own config files and those of the project in the working directory, where they exist."""
    for client in CLIENTS:
        for pattern in client.user_files:
            for path in user_paths(pattern):
                yield ConfigFile(path, client)
        for name in client.project_files:
            if os.path.lexists(name):
                yield ConfigFile(os.path.abspath(name), client, os.getcwd())


def files_above() -> Iterator[ConfigFile]:
    """The project files between the working directory and the top of its Git repository."""
    from pathlib import Path

    folders = [Path.cwd(), *Path.cwd().parents]
    top = next((depth for depth, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    for folder in folders[1 : top + 1]:
        for client in CLIENTS:
            paths = (folder / name for name in client.project_files)
            yield from (ConfigFile(str(path), client, str(folder)) for path in paths if path.exists())


def changed_files(home: str, purpose: str | None = None) -> Iterator[str]:
    """The files that we changed and have not restored, wherever they lie. `backups` writes these records."""
    folder = os.path.join(home, "backups")
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        with suppress(OSError, ValueError, LookupError, TypeError):
            with open(os.path.join(folder, name, "undo.json"), "rb") as file:
                record = exact.loads(file.read())
            if purpose in (None, record["purpose"]) and os.path.exists(record["path"]):
                yield record["path"]


def identify(path: str) -> ConfigFile:
    """Whose file this is, going by its place and name."""
    path = os.path.abspath(os.path.expanduser(path))
    for known in standard_files():
        if os.path.realpath(known.path) == os.path.realpath(path):
            return known._replace(path=path)
    for client in CLIENTS:
        for name in client.project_files:
            if path.endswith(ending := os.sep + os.path.normpath(name)):
                return ConfigFile(path, client, path.removesuffix(ending))
    if os.path.basename(path) == "claude_desktop_config.json":
        return ConfigFile(path, CLAUDE_DESKTOP)
    return ConfigFile(path, OTHER._replace(headers_key="http_headers") if is_toml(path) else OTHER)


def is_toml(path: str) -> bool:
    return path.lower().endswith(".toml")
