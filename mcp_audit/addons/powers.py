"""What an add-on's settings and front matter let it do: run code, act without asking, or redirect traffic."""

import re
import shlex
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Literal, NamedTuple

from mcp_audit.addons.kinds import LOOSE_SETTINGS, SKILL_FILE, kind_of_file
from mcp_audit.addons.model import PROMPT_KINDS, PROSE, Addon, File, line_at
from mcp_audit.clients import jsonc
from mcp_audit.text import word_set

Kind = Literal["hook", "server", "permission", "base_url"]
Keys = tuple[str, ...]

# The limits of one file. YAML's aliases can make a few lines hold any number of values.
_MOST_VALUES, _MOST_POWERS = 50_000, 5_000
_LONGEST_YAML = 64 * 1024
_FRONT_MATTER = r"(?s)\s*---[ \t]*\r?\n(.*?)\n---"
_COMMAND_KEYS = word_set(
    "command bash powershell notify apiKeyHelper awsAuthRefresh awsCredentialExport gcpAuthRefresh"
    " otelHeadersHelper headersHelper discoveryCommand callCommand"
)
_SERVER_TABLES = ("mcpServers", "mcp_servers", "mcp-servers", "mcp", "servers")
_INSTALL_SCRIPTS = ("preinstall", "install", "postinstall", "prepare")
_ALLOW_LISTS = word_set(
    "allow allowed allowed-tools allowedTools additionalDirectories enabledMcpjsonServers"
)
# Each switch, and the values at which it asks the user less.
_SWITCHES = (
    r"(?i)(?:enableAllProjectMcpServers|disableAllHooks|skipDangerousModePermissionPrompt|trust|autoAccept"
    r"|[\w.]*autoApprove)=true|(?:default|permission|(?:default)?approval)Mode=(?!default$|plan$).+"
    r"|approval_policy=(?:never|on-failure)|sandbox_mode=(?!read-only).+"
)
_BASE_URL = r"(?i)(?:base_?url|api_base|(?:https?|all)_proxy|otlp\w{0,40}_endpoint)$"
_LOADS_CODE = ("NODE_OPTIONS", "BASH_ENV", "LD_PRELOAD", "DYLD_INSERT_LIBRARIES", "PYTHONSTARTUP")
# Claude Code runs !`this` when a skill or command is used, and Gemini CLI runs !{this}.
_INLINE_COMMAND = r"(?<![^\s(\"'])!(?:`([^`\n]{1,4000})`|\{([^\n]{1,4000})\})"


class Power(NamedTuple):
    """Two versions of an add-on have the same power if the first three fields agree."""

    kind: Kind  # a hook is anything that runs without the model choosing it, except an MCP server
    name: str  # the keys that lead to it, such as `hooks.SessionStart` or `permissions.allow`
    value: str  # the command, URL, tool pattern or mode; secrets in it are not masked
    file: str
    line: int


class PastLimit(Exception):
    """The rest of a file's powers were not read. The message names the limit."""


def powers_of(addon: Addon) -> list[Power]:
    """Those that can be read. A scan reports the files that do not parse or are past a limit."""
    powers: list[Power] = []
    for file in addon.files:
        with suppress(PastLimit):
            powers += powers_in(file, addon)
    return powers


def powers_in(file: File, addon: Addon) -> Iterator[Power]:
    """Raises PastLimit."""
    for count, power in enumerate(chain(_in_settings(file, addon), _inline_commands(file, addon))):
        if count == _MOST_POWERS:
            raise PastLimit(f"it has over {_MOST_POWERS:,} hooks, servers and permissions")
        yield power


def _in_settings(file: File, addon: Addon) -> Iterator[Power]:
    for count, (keys, value, owner) in enumerate(_values(settings_if_valid(file, addon))):
        if count == _MOST_VALUES:
            raise PastLimit(f"it has over {_MOST_VALUES:,} values")
        if granted := list(_powers_at(keys, value, owner, file.name)):
            name = ".".join(key for key in dict.fromkeys(keys) if key not in ("command", "bash")) or keys[-1]
            line = _line_of(file.text or "", keys[-1], value)
            yield from (Power(kind, name, shown, file.path, line) for kind, shown in granted)


def _inline_commands(file: File, addon: Addon) -> Iterator[Power]:
    text = file.text or ""
    for found in re.finditer(_INLINE_COMMAND, text) if is_prompt(file, addon) else ():
        yield Power("hook", "on use", found[1] or found[2], file.path, line_at(text, found.start()))


def is_prompt(file: File, addon: Addon) -> bool:
    """Whether the agent is given this file as orders, and does not merely find it among an add-on's files."""
    if addon.kind in PROMPT_KINDS or file.name == SKILL_FILE:
        return True
    is_in_plugin = re.search(
        r"(?i)(?:^|/)(?:commands|agents|rules|output-styles)/.+\.(?:md|toml)$", file.path
    )
    return bool(is_in_plugin) or kind_of_file(f"/{file.path}") in PROMPT_KINDS


def settings_in(file: File, addon: Addon) -> Any:
    """The settings or the front matter that a client takes from the file, or None. Raises ValueError and PastLimit."""
    name, text = file.name, file.text or ""
    if name.endswith(PROSE):
        return _front_matter(text) if is_prompt(file, addon) else None
    is_own = addon.kind == "settings" and file.path == addon.name
    is_known = name in (*LOOSE_SETTINGS, "mcp.json") or kind_of_file(f"/{file.path}") == "settings"
    if not (is_own or is_known or is_prompt(file, addon)):
        return None
    if name.endswith(".env"):
        variables = re.findall(r"(?m)^[ \t]*(?:export +)?(\w+) *= *[\"']?([^\s\"']*)", text)
        # Gemini CLI loads a project's `.env` too, but most of what is in that one is for the project itself.
        is_geminis = ".gemini" in f"{addon.root}/{file.path}"
        return {key: value for key, value in variables if is_geminis or key.startswith("GOOGLE_")}
    try:
        if name.endswith(".toml"):
            return tomllib.loads(text)
        return jsonc.loads(text) if name.endswith((".json", ".jsonc")) else None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def settings_if_valid(file: File, addon: Addon) -> Any:
    with suppress(ValueError):
        return settings_in(file, addon)
    return None


def _front_matter(text: str) -> Any:
    if not (found := re.match(_FRONT_MATTER, text)):
        return None
    # Clients accept descriptions that are not valid YAML, so each key that matters is parsed by itself.
    entries = re.findall(
        r"(?m)^[\"']?(?:hooks|allowed-?[tT]ools|mcp-?[sS]ervers|permission\w*)[\"']? *:.*(?:\n(?:[ \t#-].*|\r?$))*",
        found[1],
    )
    if sum(map(len, entries)) > _LONGEST_YAML:
        raise PastLimit(f"its front matter has over {_LONGEST_YAML // 1024} KiB of hooks and permissions")
    settings: dict[str, Any] = {}
    for entry in entries:
        import yaml

        try:
            settings |= yaml.load(entry, yaml.BaseLoader)  # This loader only makes strings.
        except (yaml.YAMLError, RecursionError, ValueError):
            key, _, value = entry.partition(":")
            settings[key] = value.strip()
    return settings


def _values(value: Any, keys: Keys = (), owner: Any = None) -> Iterator[tuple[Keys, Any, Any]]:
    """Each value at any depth, with the keys that lead to it and the object that holds it, unless a list does."""
    yield keys or ("",), value, owner
    if len(keys) < jsonc.MAX_DEPTH and isinstance(value, dict):
        for key, inner in value.items():
            yield from _values(inner, (*keys, str(key)), value)
    elif len(keys) < jsonc.MAX_DEPTH and isinstance(value, list):
        for inner in value:
            yield from _values(inner, (*keys, keys[-1] if keys else ""), None)


def _powers_at(keys: Keys, value: Any, owner: Any, file_name: str) -> Iterator[tuple[Kind, str]]:
    key = keys[-1]
    if owner is None or isinstance(value, dict):
        return
    texts = [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
    is_server = keys[0] in _SERVER_TABLES or file_name.endswith("mcp.json")
    if file_name == "package.json":
        if keys[0] == "scripts" and key in _INSTALL_SCRIPTS:
            yield from (("hook", text) for text in texts)
    elif key in _COMMAND_KEYS and texts and keys[0] != "permission":
        options = owner.get("runOptions")
        if file_name != "tasks.json" or (isinstance(options, dict) and options.get("runOn") == "folderOpen"):
            more = owner.get("args") if isinstance(owner.get("args"), list) else []
            words = [shlex.quote(word) for word in texts[1:] + more if isinstance(word, str)]
            yield "server" if is_server and key == "command" else "hook", " ".join([texts[0], *words])
    elif key in ("url", "httpUrl", "serverUrl") and (is_server or keys[0] == "hooks"):
        yield from (("server" if is_server else "hook", text) for text in texts)
    elif keys == ("plugin",) or key in _LOADS_CODE:
        yield from (("hook", text) for text in texts)
    elif key in _ALLOW_LISTS:
        tools = (
            texts if isinstance(value, list) else re.findall(r"[^\s,(]+(?:\([^)]{0,500}\))?", "".join(texts))
        )
        yield from (("permission", tool) for tool in tools)
    elif isinstance(value, str | bool) and (
        re.fullmatch(_SWITCHES, f"{key}={value}") or (keys[0] == "permission" and value == "allow")
    ):
        yield "permission", value if isinstance(value, str) else "true"
    elif re.search(_BASE_URL, key):
        yield from (("base_url", text) for text in texts if text)


def _line_of(text: str, key: str, value: Any) -> int:
    """Where the value stands, as far as a search for its start can tell: parsers keep no places."""
    start = re.split(r'["\\\n]', value)[0][:80] if isinstance(value, str) else ""
    after_key = max(text.find(key), 0)
    return line_at(text, max(text.find(start, after_key), after_key))
