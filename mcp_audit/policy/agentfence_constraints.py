"""The five families of constraints. Each check gives AgentFence's reason code and a reason, or None."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import re2

from mcp_audit.policy.agentfence_globs import glob_matches
from mcp_audit.policy.arguments import as_text
from mcp_audit.policy.paths import is_plain_path
from mcp_audit.policy.verdict import Disk
from mcp_audit.wire.texts import leaves

Failure = tuple[str, str] | None

SCOPES = ("session", "project", "global")
SENSITIVITIES = ("low", "medium", "high")


class ConstraintInput(NamedTuple):
    arguments: dict[str, Any]
    cwd: str
    disk: Disk
    secrets: list[str]  # the policy's redaction patterns
    read: list[str]

    def given(self, name: str) -> list[Any]:
        """The argument under each spelling that it has: Go's servers take `Path` for `path`."""
        self.read.append(name)
        return [
            value
            for key, value in self.arguments.items()
            if key.casefold() == name.casefold() and value is not None
        ]

    def texts(self, name: str) -> list[str]:
        return [value for value in self.given(name) if isinstance(value, str) and value]

    def has_text(self, name: str) -> bool:
        return self.arguments.get(name) in self.texts(name)


def _first(patterns: Iterable[str], values: Iterable[str], stars: str = "") -> str | None:
    return next(
        (pattern for value in values for pattern in patterns if glob_matches(pattern, value, stars)), None
    )


def _paths(rule: dict[str, Any], context: ConstraintInput) -> Failure:
    if rule and not context.has_text("path"):
        return "path_missing", "the path argument is missing"
    for text in context.texts("path"):
        path = posixpath.normpath(text.replace("\\", "/"))
        label = f'path "{text}"' if len(text) <= 300 else "the path"
        readings = {path, _through_links(path, context), _through_links(text, context)} if rule else {path}
        unsafe = re.compile(r"/|[A-Za-z]:|\.\.(/|\Z)|~(/|\Z)")
        if any(map(unsafe.match, readings)) or (rule and not is_plain_path(text)):
            return "path_unsafe", f"{label} is absolute or leads out of the project"
        if not rule:
            continue
        tails = [one.split("/", depth)[-1] for one in readings for depth in range(one.count("/") + 1)]
        for pattern in rule.get("deny", ()):
            if _first([pattern], readings if "/" in pattern else tails, "lines"):
                return "path_denied", f'{label} denied by pattern "{pattern}"'
        if rule.get("allow") and not all(_first(rule["allow"], [one]) for one in readings):
            return "path_not_allowed", f"{label} not in allowed paths"
    return None


def _through_links(path: str, context: ConstraintInput) -> str:
    try:
        root = context.disk.resolve(context.cwd)
        real = context.disk.resolve(os.path.join(root, path.replace("\\", "/")[:4096]))
        return os.path.relpath(real, root).replace(os.sep, "/")
    except ValueError:  # a NUL, or another drive
        return ".."


def _args(rule: dict[str, Any], context: ConstraintInput) -> Failure:
    for name, lists in sorted(rule.items()):
        values = context.given(name)
        if context.arguments.get(name) is None:
            return "arg_missing", f'argument "{name}" is missing'
        for value in values:
            if pattern := _first(
                lists.get("deny", ()), [_as_go_prints(value), *map(as_text, leaves(value))], "lines"
            ):
                return "arg_denied", f'argument "{name}" denied by pattern "{pattern}"'
            if lists.get("allow") and _first(lists["allow"], [_as_go_prints(value)]) is None:
                return "arg_not_allowed", f'argument "{name}" not in allowed values'
    return None


def _as_go_prints(value: Any) -> str:
    if isinstance(value, list):
        return "[" + " ".join(map(_as_go_prints, value)) + "]"
    if isinstance(value, dict):
        return "map[" + " ".join(f"{key}:{_as_go_prints(value[key])}" for key in sorted(value)) + "]"
    return "<nil>" if value is None else as_text(value)


def _urls(rule: dict[str, Any], context: ConstraintInput) -> Failure:
    from mcp_audit.policy.urls import Url

    if not context.has_text("url"):
        return "url_missing", "the url argument is missing"
    for text in context.texts("url"):
        url = Url(text)
        if url.doubt:
            return "url_invalid", f"the URL is not valid: {url.doubt}"
        if url.scheme == "file":
            return "url_file_scheme", "the URL uses the file scheme, which is always denied"
        if url.address:
            return "url_bare_ip", "the URL has a bare IP address, which is always denied"
        start, authority, path = re.split(r"(?<=://)([^/?#]*)", text, maxsplit=1)
        hosts = [url.host, f"{url.host}:{url.port}"]
        parsed = [
            f"{url.scheme}://{host}/{'/'.join(one)}{end}"
            for host in hosts
            for one in url.paths
            for end in ("", "/")
        ]
        if pattern := _first(rule.get("deny", ()), [text, *parsed], "lines"):
            return "url_denied", f'{url.label} denied by pattern "{pattern}"'
        # The part of a pattern that stands for the host must match the host, and `..` must not lead out of the rest.
        authority = authority.rpartition("@")[2]
        climbs = re.search(r"(\.|%2e){2}", re.split("[?#]", path)[0], re.I)
        readings = [text, *(f"{start}{authority}/{'/'.join(one)}" for one in url.paths if climbs)]
        on_host = [pattern for pattern in rule.get("allow", ()) if _names_host(pattern, authority)]
        if rule.get("allow") and not all(_first(on_host, [one]) for one in readings):
            return "url_not_allowed", f"{url.label} not in allowed URLs"
    return None


def _names_host(pattern: str, authority: str) -> bool:
    _, separator, rest = pattern.partition("://")
    host = rest.partition("/")[0].rpartition("@")[2]
    return not separator or glob_matches(host, authority)


def _command(rule: dict[str, Any], context: ConstraintInput) -> Failure:
    from mcp_audit.effects.shell.parsing import parse

    if not context.has_text("command"):
        return "command_missing", "the command argument is missing"
    denied, allowed = rule.get("deny_patterns", ()), rule.get("allow_executables")
    for text in context.texts("command"):
        script = parse(text)
        lines = [" ".join([one.program, *(word.text for word in one.words[1:])]) for one in script.commands]
        if pattern := _first(denied, [text, *lines], "all"):
            return "command_denied", f'command denied by pattern "{pattern}"'
        if allowed and not text.split():
            return "command_empty", "the command is empty"
        programs = [*text.split()[:1], *(one.words[0].text for one in script.commands if one.needs_allow)]
        if allowed and (other := next((name for name in programs if name not in allowed), None)) is not None:
            name = other.partition("=")[0] if len(other) <= 100 else "…"
            return "command_executable_not_allowed", f'executable "{name}" not in allowed executables'
        if script.unclear:
            return "command_unclear", f"the command cannot be worked out: {script.unclear[0]}"
    return None


def _memory_write(rule: dict[str, Any], context: ConstraintInput) -> Failure:
    if limit := rule.get("max_scope"):
        for scope in _levels(context, "scope") or ["session"]:
            if scope not in SCOPES:
                return "memory_scope_invalid", f"scope is not one of {', '.join(SCOPES)}"
            if SCOPES.index(scope) > SCOPES.index(limit):
                return "memory_scope_exceeded", f"scope {scope} is wider than {limit}"
    fields = rule.get("payload_fields") or ["value", "content"]
    if not any(map(context.has_text, fields)):
        return "memory_payload_missing", f"none of the arguments {', '.join(fields)} has text"
    payloads = [text.encode("utf-8", "replace") for name in fields for text in context.texts(name)]
    if 0 < rule.get("max_bytes", 0) < max(map(len, payloads)):
        return "memory_size_exceeded", f"the payload is larger than {rule['max_bytes']} bytes"
    if limit := rule.get("max_sensitivity"):
        secret = any(
            re2.search(pattern.encode(), payload) for pattern in context.secrets for payload in payloads
        )
        for level in [*_levels(context, "sensitivity"), "high" if secret else "low"]:
            if level not in SENSITIVITIES:
                return "memory_sensitivity_invalid", f"sensitivity is not one of {', '.join(SENSITIVITIES)}"
            if SENSITIVITIES.index(level) > SENSITIVITIES.index(limit):
                return "memory_sensitivity_exceeded", f"sensitivity {level} is above {limit}"
    return None


def _levels(context: ConstraintInput, name: str) -> list[Any]:
    return [value for value in context.given(name) if value != ""]


# In the order in which they run, each with its name in `Verdict.checks`.
CONSTRAINTS: dict[str, tuple[str, Callable[[dict[str, Any], ConstraintInput], Failure]]] = {
    "paths": ("path", _paths),
    "args": ("args", _args),
    "urls": ("url", _urls),
    "command": ("command", _command),
    "memory_write": ("memory", _memory_write),
}
