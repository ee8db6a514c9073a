"""What a client enforces by looking at an entry's command, URL or transport, all of which wrapping changes."""

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mcp_audit.clients import catalog, entries, savedfile
from mcp_audit.clients.discovery import Server
from mcp_audit.errors import AuditError
from mcp_audit.system.folders import managed_dir

# Claude Code reads these as empty in a remote server's URL and headers, but fills them in for a local server.
# Its list is long and grows, so each vendor's whole family counts here.
_WITHHELD = re.compile(
    r"""(?:INPUT_)?(?:
        (?:ANTHROPIC|CLAUDE|CCR|AGENT_PROXY|SELF_HOSTED_RUNNER|ENVIRONMENT_SERVICE|MCP_XAA|(?:ANT_)?OTEL
          |AWS|AZURE|MSI|IDENTITY|CLOUDSDK|GOOGLE_(?:APPLICATION|OAUTH|GHA)|VAULT|CONSUL|NOMAD
          |ACTIONS|CI|GIT_CONFIG|SSH|SONARQUBE_SCANNER|FASTLANE|MATCH
          |NPM|YARN|NODE_AUTH|PIP|PYPI|UV|TWINE|POETRY|FLIT|HATCH|MATURIN|ANACONDA|BINSTAR|CARGO|GEM|BUNDLE
          |COMPOSER|CONAN|NUGET|VSS_NUGET|ARTIFACTS|CODEARTIFACT|JF)_\w+
        |\w+_WEBHOOK(?:_UR[LI])?|(?:HTTPS?|ALL)_PROXY|GOPROXY|GOAUTH
        |MCP_CLIENT_SECRET|(?:SONAR|DEFAULT_WORKFLOW|OVERRIDE_GITHUB)_TOKEN
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\$\{([^{}]*+)\}")
_DEFAULT_PORTS = {"http": 80, "https": 443}


def withheld_variable(server: Server) -> str | None:
    """A reason, if the server would get a variable that its client keeps from it."""
    if server.client.id not in ("claude-code", "") or not server.url:
        return None
    for text in (server.url, *server.headers.values()):
        for name in re.findall(r"\$\{(\w+)", str(text)):
            if _WITHHELD.fullmatch(name) and not name.endswith("_REGION"):
                return f"Claude Code may withhold ${name} from a remote server, and we would send it"
    return None


class ServerLists:
    """The lists of allowed and denied servers in clients' settings. Each file is read once."""

    def __init__(self) -> None:
        self._files: dict[str, dict[str, Any]] = {}
        self._paths: dict[tuple[str, str, str | None], list[str]] = {}

    def obstacle(self, server: Server) -> str | None:
        """Why a list would treat the server differently once wrapped. Raises AuditError if one cannot be read."""
        for path, settings in self._settings(server):
            if server.client.id == "codex":
                if "mcp_servers" in settings:
                    return f"{path} allows servers by their command or URL, which wrapping changes"
            elif _is_denied(server, settings):
                return (
                    f"`deniedMcpServers` in {path} names its command or URL, and wrapping would lift the ban"
                )
            elif _changes_permission(server, settings):
                return f"`allowedMcpServers` in {path} goes by command or URL, which wrapping changes"
        return None

    def denied_in(self, server: Server) -> str | None:
        """The file that denies the server, by any kind of rule."""
        for path, settings in self._settings(server):
            if _is_denied(server, settings) or server.name in _rules(
                settings, "deniedMcpServers", "serverName", str
            ):
                return path
        return None

    def _settings(self, server: Server) -> Iterator[tuple[str, dict[str, Any]]]:
        key = (server.client.id, server.file, server.project)
        if key not in self._paths:
            self._paths[key] = [path for path in self._places(server) if os.path.exists(path)]
        return ((path, self._read(path)) for path in self._paths[key])

    def _places(self, server: Server) -> Iterator[str]:
        client, name = server.client.id, os.path.basename(server.file)
        if client == "codex":
            yield os.path.join(managed_dir("codex"), "requirements.toml")
        if client in ("copilot", "vscode") or name == ".mcp.json":
            yield os.path.join(managed_dir("copilot"), "managed-settings.json")
            yield catalog.user_path("<COPILOT_HOME|~/.copilot>/settings.json")
        # A file that the user names may be one for `claude --mcp-config`.
        if client in ("claude-code", ""):
            managed = Path(managed_dir("claude-code"))
            yield str(managed / "managed-settings.json")
            yield from map(str, sorted(managed.glob("managed-settings.d/*.json")))
            yield catalog.user_path("<CLAUDE_CONFIG_DIR|~/.claude>/settings.json")
            yield catalog.user_path("<CLAUDE_CONFIG_DIR|~/.claude>/remote-settings.json")
            for project in map(Path, self._projects(server)):
                for folder in (project, *project.parents):
                    yield str(folder / ".claude" / "settings.json")
                    yield str(folder / ".claude" / "settings.local.json")

    def _projects(self, server: Server) -> list[str]:
        """A server of the user's is started in every project, so the lists of all known projects count."""
        if server.project:
            return [server.project]
        known = self._read(server.file).get("projects")
        return [os.getcwd(), *(known if isinstance(known, dict) else ())]

    def _read(self, path: str) -> dict[str, Any]:
        if path not in self._files:
            try:
                self._files[path] = savedfile.read(path).data
            except AuditError as error:
                raise AuditError(f"settings that may restrict it cannot be read: {error}") from None
        return self._files[path]


def _rules(settings: dict[str, Any], list_name: str, key: str, kind: type[Any]) -> list[Any]:
    rules = settings.get(list_name)
    if not isinstance(rules, list):
        return []
    return [rule[key] for rule in rules if isinstance(rule, dict) and isinstance(rule.get(key), kind)]


def _is_denied(server: Server, settings: dict[str, Any]) -> bool:
    """A placeholder may have another value when the client runs, so it is taken to match."""
    if url := server.url:
        return any(
            _may_match_url(rule, url) for rule in _rules(settings, "deniedMcpServers", "serverUrl", str)
        )
    commands = _rules(settings, "deniedMcpServers", "serverCommand", list)
    return any(_may_match_command(rule, server.command) for rule in commands)


def _changes_permission(server: Server, settings: dict[str, Any]) -> bool:
    """A list goes by name only for a transport for which it has no command or URL. A wrapped server is local."""
    if commands := _rules(settings, "allowedMcpServers", "serverCommand", list):
        return not (server.tap and entries.argv_of(server.entry) in commands)
    urls = _rules(settings, "allowedMcpServers", "serverUrl", str)
    if not (server.url and urls):
        return False
    is_named = server.name in _rules(settings, "allowedMcpServers", "serverName", str)
    return not (is_named and any(_surely_matches_url(rule, server.url) for rule in urls))


def _may_match_command(rule: Sequence[object], command: Sequence[str]) -> bool:
    return len(rule) == len(command) and all(map(_may_be_equal, map(str, rule), command))


def _may_be_equal(one: str, other: str) -> bool:
    if _PLACEHOLDER.search(one) and _PLACEHOLDER.search(other):
        return True
    return _matches(_PLACEHOLDER.sub("*", one), other) or _matches(_PLACEHOLDER.sub("*", other), one)


def _may_match_url(rule: str, url: str) -> bool:
    """Leaves out the scheme, letter case and whatever else a client might normalise."""
    rule = _PLACEHOLDER.sub("*", rule).lower()
    authority, _, rule_path = rule.split("://", 1)[-1].partition("/")
    rule_host, rule_port = re.sub(r":[\d*]+$", "", authority), authority.rpartition(":")[2]
    try:
        parts = urlsplit(url.lower())
        host, port = (parts.hostname or "").rstrip("."), parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:
        return True
    if not host or "${" in parts.netloc or _matches(rule, url.lower()):
        return True
    if not _matches(rule_host.rpartition("@")[2].strip("[]."), host):
        return False
    if rule_port.isdecimal() and rule_port != str(port):
        return False
    path, rule_path = parts.path.strip("/"), rule_path.partition("?")[0].rstrip("/")
    is_uncertain = not rule_path or re.search(r"[$%]|\./", path) is not None
    return is_uncertain or _matches(rule_path, path) or _matches(rule_path, path + "/")


def _surely_matches_url(rule: str, url: str) -> bool:
    """Compares the scheme, host and path one by one, so that a `*` in the host cannot reach into the path."""
    rule_parts, parts = rule.split("/", 3), url.split("/", 3)
    return "${" not in url and len(rule_parts) == len(parts) and all(map(_matches, rule_parts, parts))


def _matches(pattern: str, text: str) -> bool:
    """Only `*` is a wildcard."""
    return fnmatchcase(text, re.sub(r"[\[?]", r"[\g<0>]", pattern))
