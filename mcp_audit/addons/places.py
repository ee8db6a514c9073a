"""Where each client loads add-ons from, for the user and in a project, and finding those that are there."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mcp_audit.addons.folders import MAX_DEPTH, Outline, imports_from_outside, outlines
from mcp_audit.addons.kinds import MANIFESTS, SKILL_FILE
from mcp_audit.addons.model import PROSE
from mcp_audit.clients import catalog, savedfile
from mcp_audit.errors import AuditError
from mcp_audit.system.folders import managed_dir
from mcp_audit.text import word_set

_CLAUDE, _CODEX = "<CLAUDE_CONFIG_DIR|~/.claude>", "<CODEX_HOME|~/.codex>"
_GEMINI, _COPILOT = "<GEMINI_CLI_HOME|~>/.gemini", "<COPILOT_HOME|~/.copilot>"
_OPENCODE = "<XDG_CONFIG_HOME|~/.config>/opencode"
# The variables that move those folders.
VARIABLES = ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "COPILOT_HOME", "XDG_CONFIG_HOME", "HOME")


def _in(folders: str, names: str) -> str:
    return " ".join(f"{folder}/{name}" for folder in folders.split() for name in names.split())


# For each client and kind, the patterns. One that begins with `~`, `<` or `/` is the user's, and any other a
# project's. `**` stands for any folders. A skill's pattern names the folder that holds skills, at any depth.
PLACES = {
    "claude-code": {
        "skill": _in(f".claude {_CLAUDE}", "skills"),
        "plugin": f"{_CLAUDE}/plugins/cache/*/*",
        "command": _in(f".claude {_CLAUDE}", "commands/**/*.md"),
        "subagent": _in(f".claude {_CLAUDE}", "agents/**/*.md"),
        "rules": "CLAUDE.md CLAUDE.local.md "
        + _in(f".claude {_CLAUDE}", "CLAUDE.md rules/**/*.md output-styles/*.md"),
        "settings": ".mcp.json " + _in(f".claude {_CLAUDE}", "settings.json settings.local.json"),
    },
    "codex": {
        "skill": _in(f".agents .codex ~/.agents {_CODEX} /etc/codex", "skills"),
        "plugin": f"{_CODEX}/plugins/cache/*/*",
        "command": f"{_CODEX}/prompts/*.md",
        "subagent": _in(f".codex {_CODEX}", "agents/*.toml"),
        "rules": _in(f". {_CODEX}", "AGENTS.md AGENTS.override.md"),
        "settings": _in(f".codex {_CODEX}", "config.toml hooks.json"),
    },
    "gemini": {
        "skill": _in(f".gemini .agents {_GEMINI} ~/.agents", "skills"),
        "plugin": f"{_GEMINI}/extensions/*",
        "command": _in(f".gemini {_GEMINI}", "commands/**/*.toml"),
        "subagent": _in(f".gemini {_GEMINI}", "agents/*.md"),
        "rules": _in(f". {_GEMINI}", "GEMINI.md"),
        "settings": ".env .gemini/sandbox.Dockerfile " + _in(f".gemini {_GEMINI}", "settings.json .env"),
    },
    "copilot": {
        "skill": _in(f".github .claude .agents {_COPILOT} ~/.claude ~/.agents", "skills"),
        "plugin": f"{_COPILOT}/installed-plugins/*/*",
        "command": ".github/prompts/**/*.prompt.md",
        "subagent": _in(f".github {_COPILOT}", "agents/*.md"),
        "rules": "AGENTS.md " + _in(f".github {_COPILOT}", "copilot-instructions.md instructions/**/*.md"),
        "settings": f".mcp.json .github/mcp.json {_COPILOT}/mcp-config.json "
        + _in(f".github {_COPILOT}", "hooks/*.json")
        + " "
        + _in(".vscode", "tasks.json mcp.json settings.json"),
    },
    "cursor": {
        "skill": _in(".cursor .agents .claude .codex ~/.cursor ~/.agents ~/.claude ~/.codex", "skills"),
        "plugin": "~/.cursor/plugins/cache/*/* ~/.cursor/plugins/local/* ~/.cursor/plugins/*",
        "command": _in(".cursor ~/.cursor", "commands/**/*.md"),
        "subagent": _in(".cursor ~/.cursor", "agents/*.md"),
        "rules": ".cursorrules AGENTS.md .cursor/rules/**/*.mdc .cursor/rules/**/*.md",
        "settings": ".vscode/tasks.json .cursor/cli.json " + _in(".cursor ~/.cursor", "hooks.json mcp.json"),
    },
    "opencode": {
        "skill": _in(f".opencode {_OPENCODE}", "skill skills")
        + " "
        + _in(".claude .agents ~/.claude ~/.agents", "skills"),
        "plugin": _in(f".opencode {_OPENCODE}", "plugin/*.[jt]s plugins/*.[jt]s tool/*.[jt]s tools/*.[jt]s"),
        "command": _in(f".opencode {_OPENCODE}", "command/**/*.md commands/**/*.md"),
        "subagent": _in(f".opencode {_OPENCODE}", "agent/**/*.md agents/**/*.md"),
        "rules": _in(f". {_OPENCODE}", "AGENTS.md"),
        "settings": _in(f". .opencode {_OPENCODE}", "opencode.json opencode.jsonc"),
    },
}
# Where the installer of `npx skills add` notes what it put there.
_SKILL_LOCKS = ("skills-lock.json", ".agents/.skill-lock.json")
_MOST_STAMPS = 100_000
_MOST_FOLDERS = 50_000
_LOADED_LATER = word_set("CLAUDE.md CLAUDE.local.md AGENTS.md AGENTS.override.md GEMINI.md .claude .cursor")
_UNWATCHED = (".git", "node_modules", "__pycache__", ".venv")


class Installed(NamedTuple):
    """An add-on that some client would load."""

    name: str  # its path from the folder; for a plugin, without the last folder, which is its version
    outline: Outline
    clients: frozenset[str]
    version: str = ""  # as its installer noted it
    is_third_party: bool = False


def user_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def folders_for(cwd: str) -> list[str]:
    """The folders whose add-ons an agent loads as it starts in `cwd`: that one, each above it, and the user's."""
    here = Path(os.path.realpath(cwd))
    return list(dict.fromkeys([user_folder(), *map(str, (*reversed(here.parents), here))]))


def folders_below(cwd: str) -> tuple[list[str], bool]:
    """The folders whose rules and skills an agent in `cwd` loads once it works there, and whether that is all.

    Below the user's home, or a folder above it, lies everything, so nothing is sought there.
    """
    top = os.path.realpath(cwd)
    found, waiting = [], [] if Path(user_folder()).is_relative_to(top) else [top]
    for folder in islice(waiting, _MOST_FOLDERS):  # the nearest come first
        with suppress(OSError), os.scandir(folder) as entries:
            names = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
            if folder != top and not names.keys().isdisjoint(_LOADED_LATER):
                found.append(folder)
            inner = (name for name, is_dir in names.items() if is_dir and name not in _UNWATCHED)
            waiting += [os.path.join(folder, name) for name in sorted(inner) if not name.startswith(".")]
    return found, len(waiting) <= _MOST_FOLDERS


def all_folders(cwd: str) -> list[str]:
    return folders_for(cwd) + folders_below(cwd)[0]


def stamp_of(path: str) -> list[int] | None:
    """A value that differs after any change to a file, or to a folder's list of names."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


class Search:
    """The add-ons of one folder. A later search finds the same for as long as `stamps` stay as they are."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._is_users = folder == user_folder()
        self.stamps: dict[str, list[int] | None] = {}
        self.unreadable: dict[tuple[str, str], str] = {}  # by kind and name, the cause
        self._found: dict[tuple[str, str], Installed] = {}  # by kind and real path
        for client, kinds in PLACES.items():
            for kind, patterns in kinds.items():
                for pattern in patterns.split():
                    self._look(client, kind, pattern)
        if self._is_users:
            self._add(
                "claude-code", "settings", os.path.join(managed_dir("claude-code"), "managed-settings.json")
            )
        self._add_claude_plugins()
        self._add_opencode_instructions()
        self._add_imports()

    def installed(self) -> list[Installed]:
        locks = [self._json(os.path.join(self._folder, name)).get("skills") for name in _SKILL_LOCKS]
        noted = {name: entry for lock in locks if isinstance(lock, dict) for name, entry in lock.items()}
        found = []
        for one in self._found.values():
            if one.outline.kind == "skill" and isinstance(entry := noted.get(one.outline.name), dict):
                version = str(entry.get("skillFolderHash") or entry.get("computedHash") or "")[:12]
                one = one._replace(version=version, is_third_party=True)
            found.append(one)
        return sorted(found, key=lambda one: one.name)

    def watch(self, path: str) -> bool:
        """Note a path's stamp, before it is read. Returns whether it exists."""
        if path not in self.stamps:
            self.stamps[path] = stamp_of(path)
        return self.stamps[path] is not None

    def _watch_folders(self, top: str) -> None:
        for folder, inner, _ in os.walk(top):
            self.watch(folder)
            inner[:] = [name for name in inner if name not in _UNWATCHED and len(self.stamps) < _MOST_STAMPS]

    def _look(self, client: str, kind: str, pattern: str) -> None:
        is_users = pattern.startswith(("~", "<", "/"))
        if is_users and not self._is_users:
            return
        start, star, rest = pattern.partition("*")
        base = catalog.user_path(start) if is_users else os.path.normpath(os.path.join(self._folder, start))
        if kind == "skill":
            paths = self._skills_in(base)
        else:
            paths = self._matches(base, (star + rest).split("/")) if star else iter([base])
        for path in filter(self.watch, paths):
            if kind == "plugin" and client != "opencode":
                if os.path.isdir(path):
                    self._add_plugin(client, path, has_versions="/cache/" in pattern)
            elif kind == "skill" or os.path.isfile(path):
                self._add(client, kind, path)

    def _matches(self, top: str, parts: list[str]) -> Iterator[str]:
        """The paths that fit a pattern's parts. Every folder that is looked into is watched."""
        parts = [*parts, "*"] if parts[-1] == "**" else parts
        # A folder, the index of the part that its names must fit, and the real folders that led to it.
        waiting: list[tuple[str, int, tuple[str, ...]]] = [(top, 0, ())]
        seen: set[tuple[str, int]] = set()  # several `**` reach a folder in very many ways
        while waiting:
            folder, index, above = waiting.pop()
            if (folder, index) in seen:
                continue
            seen.add((folder, index))
            children, inner = self._children(folder, above), (*above, os.path.realpath(folder))
            if parts[index] == "**":
                waiting += [(path, index, inner) for path in reversed(children) if os.path.isdir(path)]
                waiting.append((folder, index + 1, above))
                continue
            fitting = [path for path in children if fnmatch(os.path.basename(path), parts[index])]
            if index == len(parts) - 1:
                yield from fitting
            else:
                waiting += [(path, index + 1, inner) for path in reversed(fitting)]

    def _skills_in(self, folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        children = self._children(folder, above)
        if any(os.path.basename(path).lower() == SKILL_FILE for path in children) and above:
            yield folder
        else:
            for path in filter(os.path.isdir, children):
                yield from self._skills_in(path, (*above, os.path.realpath(folder)))

    def _children(self, folder: str, above: tuple[str, ...] = ()) -> list[str]:
        """`above` has the real folders that led here. A link may lead in a circle, or to the whole disk."""
        if not (self.watch(folder) and os.path.isdir(folder)) or os.path.realpath(folder) in above:
            return []
        if len(above) > MAX_DEPTH or (above and len(self.stamps) > _MOST_STAMPS):
            self.unreadable["skill", "."] = (
                f"{self._folder} has too many folders where agents look for add-ons"
            )
            return []
        try:
            names = sorted(os.listdir(folder))
        except OSError:
            return []  # an agent cannot read it either
        return [os.path.join(folder, name) for name in names if name not in _UNWATCHED]

    def _add_plugin(self, client: str, folder: str, has_versions: bool) -> None:
        if has_versions:
            # Earlier versions stay in the cache for a while.
            versions = [path for path in self._children(folder) if os.path.isdir(path)]
            if versions and not (client == "claude-code" and self._claude_installs()):
                newest = max(versions, key=os.path.getmtime)
                self._add(client, "plugin", newest, named_as=folder)
        elif client != "cursor" or any(self.watch(os.path.join(folder, name)) for name in MANIFESTS):
            link = self._json(os.path.join(folder, ".gemini-extension-install.json"))
            if link.get("type") == "link":  # the user's own, in development
                self._add(client, "plugin", str(link.get("source")), named_as=folder, is_own=True)
            else:
                self._add(client, "plugin", folder)

    def _claude_installs(self) -> list[dict[str, Any]]:
        plugins = self._json(catalog.user_path(f"{_CLAUDE}/plugins/installed_plugins.json")).get("plugins")
        lists = plugins.values() if isinstance(plugins, dict) else ()
        installs = (one for each in lists for one in (each if isinstance(each, list) else [each]))
        return [one for one in installs if isinstance(one, dict) and isinstance(one.get("installPath"), str)]

    def _add_claude_plugins(self) -> None:
        for install in self._claude_installs():
            path, project = os.path.normpath(install["installPath"]), install.get("projectPath", "")
            if (os.path.realpath(project) if _is_path(project) else user_folder()) == self._folder:
                is_cached = Path(path).parts[-4:-3] == ("cache",)
                self._add(
                    "claude-code", "plugin", path, named_as=os.path.dirname(path) if is_cached else path
                )

    def _add_opencode_instructions(self) -> None:
        for one in list(self._found.values()):
            if one.outline.kind == "settings" and "opencode" in one.clients:
                config = os.path.join(one.outline.root, one.outline.name)
                patterns = self._json(config).get("instructions")
                start = os.path.dirname(config) if self._is_users else self._folder
                for pattern in filter(_is_path, patterns if isinstance(patterns, list) else ()):
                    parts = Path(start, os.path.expanduser(pattern)).parts
                    fixed = next((n for n, part in enumerate(parts) if glob.has_magic(part)), len(parts) - 1)
                    for path in self._matches(os.path.join(*parts[:fixed] or parts), list(parts[fixed:])):
                        if path.lower().endswith(PROSE):
                            self._add("opencode", "rules", path)

    def _add_imports(self) -> None:
        """A file that rules import from outside their own folder, as with `@~/notes.md`, is an add-on of its own."""
        followed: set[tuple[str, str]] = set()
        while waiting := [key for key in self._found if key[0] == "rules" and key not in followed]:
            followed.update(waiting)
            for one in [self._found[key] for key in waiting]:
                with suppress(AuditError):  # The check that reads it next reports the cause.
                    for path in filter(self.watch, imports_from_outside(one.outline)):
                        for client in one.clients if os.path.isfile(path) else ():
                            self._add(client, "rules", path)

    def _add(self, client: str, kind: str, path: str, named_as: str = "", is_own: bool = False) -> None:
        if not self.watch(path) or not self._may_follow(path):
            return
        key = kind, os.path.realpath(path)
        if known := self._found.get(key):
            self._found[key] = known._replace(clients=known.clients | {client})
            return
        name = self._name_of(named_as or path)
        self._watch_folders(path)
        try:
            (outline,) = outlines(path, kind)
        except AuditError as error:
            self.unreadable[kind, name] = str(error)
            return
        if outline.is_folder:
            outline = outline._replace(name=os.path.basename(named_as or path))
        for file in outline.paths:
            self.watch(os.path.join(outline.root, file))
        version = os.path.basename(path) if os.path.dirname(path) == named_as else ""
        is_third_party = kind == "plugin" and outline.is_folder and not is_own
        self._found[key] = Installed(name, outline, frozenset({client}), version, is_third_party)

    def _may_follow(self, path: str) -> bool:
        """An agent follows links, and so do we, unless a project's file leads to something private such as a key."""
        target = os.path.realpath(path)
        is_alike = os.path.splitext(target)[1] == os.path.splitext(path)[1] != ""
        return (
            self._is_users or os.path.isdir(target) or is_alike or Path(target).is_relative_to(self._folder)
        )

    def _name_of(self, path: str) -> str:
        for folder, start in ((self._folder, ""), (os.path.expanduser("~"), "" if self._is_users else "~/")):
            if Path(path).is_relative_to(folder):
                return start + Path(path).relative_to(folder).as_posix()
        return Path(path).as_posix()

    def _json(self, path: str) -> dict[str, Any]:
        """Empty for a file that is missing or does not parse, of which a client makes nothing either."""
        try:
            return savedfile.read(path).data if self.watch(path) else {}
        except AuditError:
            return {}


def _is_path(value: Any) -> bool:
    """For a value in a client's file. The system refuses a path with a NUL or a lone surrogate in it."""
    return isinstance(value, str) and re.fullmatch("[^\0\ud800-\udfff]+", value) is not None
