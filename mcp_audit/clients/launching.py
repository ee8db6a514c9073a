"""Starting a configured server ourselves, as its client would."""

import io
import os
import re
import shutil
from contextlib import suppress
from typing import NamedTuple

from dotenv import dotenv_values

from mcp_audit.clients import catalog, entries, remote, savedfile
from mcp_audit.clients.discovery import Server
from mcp_audit.clients.launcher import launcher
from mcp_audit.clients.restrictions import ServerLists, withheld_variable
from mcp_audit.errors import AuditError
from mcp_audit.textfile import decode_utf8

_BRACED = r"\$\{([^{}]*+)\}"


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]  # what the entry adds to the environment
    cwd: str | None


def launch_of(server: Server) -> Launch:
    """A stdio command for the server, without the tap; for a remote one, `connect`."""
    if obstacle := server.obstacle or holds_arguments(server) or withheld_variable(server):
        raise AuditError(obstacle)
    if path := ServerLists().denied_in(server):
        raise AuditError(f"`deniedMcpServers` in {path} names it")
    entry = remote.add_bridge(server.original, server.client, launcher()) if server.url else server.original
    passed = [*(entry.get("env_vars") or ()), *([entries.HOME_VARIABLE] if server.url else ())]
    env = {name: os.environ[name] for name in passed if isinstance(name, str) and name in os.environ}
    if isinstance(env_file := entry.get("envFile"), str):
        env |= _read_env_file(os.path.join(server.project or "", _expand(env_file, server)))
    env |= {name: _expand(str(value), server) for name, value in entries.env_of(entry).items()}
    return Launch([_expand(word, server) for word in entries.argv_of(entry)], env, _folder(server))


def holds_arguments(server: Server) -> str | None:
    """A reason, if the entry's program is a whole command line. Some clients split one, and `run` does not."""
    program = server.command[0] if server.command else ""
    if not re.search(r"\s", re.sub(r"\{[^{}]*+\}", "", program)):
        return None
    with suppress(AuditError):
        program = os.path.expanduser(_expand(program, server))
        if os.path.isfile(os.path.join(_folder(server) or "", program)) or shutil.which(program):
            return None
    if server.client is catalog.OPENCODE:
        return "the first word of its `command` holds arguments too; make each a word of the list"
    return "its `command` holds arguments too; move them into `args`"


def _folder(server: Server) -> str | None:
    return os.path.join(server.project or "", _expand(server.cwd, server)) if server.cwd else server.project


def _expand(text: str, server: Server) -> str:
    if server.client is catalog.OPENCODE:
        return _expand_for_opencode(text, os.path.dirname(server.file))
    if server.client.id in ("claude-desktop", "codex", "zed"):
        return text
    folder = server.project or os.getcwd()
    known = {
        "workspaceFolder": folder,
        "workspaceFolderBasename": os.path.basename(folder),
        "userHome": os.path.expanduser("~"),
        "pathSeparator": os.sep,
        "/": os.sep,
    }

    def value(match: re.Match[str]) -> str:
        name, has_default, default = match[match.lastindex or 0].partition(":-")
        if name.startswith("env:"):
            return os.environ.get(name[4:], default)
        if ":" in name:
            raise AuditError(f"only its client can fill in {match[0]}")
        return known.get(name) or os.environ.get(name, default if has_default else match[0])

    return re.sub(_BRACED + (r"|\$(\w++)" if server.client.id == "gemini" else ""), value, text)


def _expand_for_opencode(text: str, config_folder: str) -> str:
    def content(match: re.Match[str]) -> str:
        path = os.path.join(config_folder, os.path.expanduser(match[1]))
        return decode_utf8(path, savedfile.content_of(path) or b"").strip()

    text = re.sub(r"\{env:([^{}]++)\}", lambda match: os.environ.get(match[1], ""), text)
    return re.sub(r"\{file:([^{}]++)\}", content, text)


def _read_env_file(path: str) -> dict[str, str]:
    try:
        with open(path, "rb") as file:
            text = decode_utf8(path, file.read())
    except OSError as error:
        raise AuditError(f"its envFile {path}: {error.strerror}") from None
    values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    return {name: value for name, value in values.items() if value is not None}
