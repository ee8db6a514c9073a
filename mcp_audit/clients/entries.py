"""Adding the tap to a stdio server's entry, and removing it. Entries are plain data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from mcp_audit.clients.launcher import launcher_length
from mcp_audit.clients.tap_flags import TAP_FLAGS

Entry = dict[str, Any]

HOME_VARIABLE = "MCP_AUDIT_HOME"


class Tap(NamedTuple):
    """What `wrap` adds to an entry."""

    launcher: tuple[str, ...]
    flags: tuple[str, ...]
    home: str | None = None

    @property
    def server_name(self) -> str | None:
        return self.flag("server-name")

    @property
    def is_from_wrap(self) -> bool:
        """Whether `wrap` wrote this command line, rather than a person."""
        return self.flags[:1] == ("--server-name",) and self.launcher[0] not in ("mcp-audit", "uvx", "pipx")

    def flag(self, name: str) -> str | None:
        for word, following in zip(self.flags, (*self.flags[1:], None), strict=False):
            given, equals, value = word.lstrip("-").partition("=")
            if word.startswith("-") and given == name:
                return value if equals else following
        return None

    def with_flag(self, name: str, value: str) -> "Tap":
        flags = [word for word in self.flags if not word.startswith(f"--{name}=")]
        if f"--{name}" in flags[:-1]:
            flags[flags.index(f"--{name}") + 1] = value
        else:
            flags += [f"--{name}", value]
        return self._replace(flags=tuple(flags))


def argv_of(entry: Entry) -> list[str]:
    """The entry's command line; empty if it has none that a client could start."""
    holder, key = _holder(entry)
    args = holder.get("args") or []
    argv: list[Any] = [holder.get(key), *args] if isinstance(args, list) else []
    if has_command_list(entry):
        argv = list(entry["command"])
    return argv if argv and argv[0] and all(isinstance(word, str) for word in argv) else []


def has_command_list(entry: Entry) -> bool:
    """Whether the entry has OpenCode's form, in which `command` holds the arguments too."""
    return entry.get("type") == "local" and isinstance(entry.get("command"), list)


def env_key(entry: Entry) -> str:
    return "environment" if has_command_list(entry) else "env"


def env_of(entry: Entry) -> dict[str, Any]:
    env = _holder(entry)[0].get(env_key(entry))
    return env if isinstance(env, dict) else {}


def with_command(entry: Entry, argv: Sequence[str], env: dict[str, Any]) -> Entry:
    holder, key = _holder(entry)
    changed = {}
    for name, value in holder.items():
        changed[name] = value
        if name == key and "args" not in holder and not has_command_list(entry):
            changed["args"] = []
    changed |= {key: list(argv)} if has_command_list(entry) else {key: argv[0], "args": list(argv[1:])}
    if env != env_of(entry):
        changed[env_key(entry)] = env
        if not env:
            del changed[env_key(entry)]
    return changed if holder is entry else {**entry, "command": changed}


def tap_of(entry: Entry) -> Tap | None:
    argv = argv_of(entry)
    length = launcher_length(argv, "run")
    if not length:
        return None
    words = argv[length + 1 :]
    end = words.index("--") if "--" in words[:-1] else _count_flags(words)
    if end >= len(words):
        return None
    return Tap(tuple(argv[:length]), tuple(words[:end]), env_of(entry).get(HOME_VARIABLE))


def add_tap(entry: Entry, tap: Tap) -> Entry:
    env = env_of(entry) | ({HOME_VARIABLE: tap.home} if tap.home else {})
    return with_command(entry, [*tap.launcher, "run", *tap.flags, "--", *argv_of(entry)], env)


def remove_tap(entry: Entry, tap: Tap) -> Entry:
    argv = argv_of(entry)[len(tap.launcher) + 1 + len(tap.flags) :]
    env = {name: value for name, value in env_of(entry).items() if name != HOME_VARIABLE}
    return with_command(entry, argv[1:] if argv[0] == "--" else argv, env)


def _count_flags(words: list[str]) -> int:
    """Where the server's command begins when no `--` says so."""
    switches = {flag.name for flag in TAP_FLAGS if flag.value is None}
    at = 0
    while at < len(words) and words[at].startswith("-"):
        at += 1 if "=" in words[at] or words[at].lstrip("-") in switches else 2
    return at


def _holder(entry: Entry) -> tuple[Entry, str]:
    """The object that holds the command, and the program's key in it. Older Zed entries nest it."""
    command = entry.get("command")
    return (command, "path") if isinstance(command, dict) else (entry, "command")
