"""A policy that allows what the log shows was used, and little else."""

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import yaml

from mcp_audit.effects.call import Call
from mcp_audit.effects.vocabulary import HOLDERS
from mcp_audit.errors import AuditError
from mcp_audit.policy.arguments import as_text
from mcp_audit.policy.commands import Invocation
from mcp_audit.policy.paths import PROJECT, PathCandidates
from mcp_audit.policy.rule import SELECTORS
from mcp_audit.policy.targets import FoundTarget, TargetFinder, Targets, TooManyTargets
from mcp_audit.policy.urls import Url
from mcp_audit.replay.selection import Chosen
from mcp_audit.system.disk import LocalDisk
from mcp_audit.wire.jsonrpc import TOOL_CALL
from mcp_audit.wire.texts import leaves

_HEADER = """\
# Drafted by `mcp-audit policy init` from {count} recorded calls. It allows what was used, good or bad, so read
# it before you rely on it. Try it with `mcp-audit check --policy FILE`.
"""
_LONGEST_EXACT_VALUE = 2000

Name = tuple[str, str, str]  # server, method, name
Shape = tuple[
    Name, tuple[str, ...], tuple[str, ...]
]  # with the kinds and the exact arguments that it is held to


class Draft:
    def __init__(self) -> None:
        self._disk = LocalDisk()
        self._finder = TargetFinder({}, [], self._disk)
        self._patterns: dict[Shape, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._located: dict[Name, set[str]] = defaultdict(
            set
        )  # arguments in which a path, URL or command was seen

    def add(self, call: Call) -> None:
        name = call.names()[1:]
        if call.method == "resources/read":
            self._patterns[name, (), ()] |= {}
            return
        found = self._finder.find(call, frozenset(HOLDERS))
        self._located[name].update(found.read)
        patterns = self._patterns_for(found, call)
        if patterns is not None:
            for kind, texts in patterns.items():
                self._patterns[name, tuple(patterns), ()][kind].update(texts)
            self._patterns[name, tuple(patterns), ()] |= {}
            for action, file in found.files:
                if file.needs_allow and (folder := self._pattern(file, call)):
                    self._patterns[(name[0], TOOL_CALL, action), ("path",), ()]["path"].add(folder)
            return
        # What cannot be put as a pattern, such as a relative path, is allowed letter for letter.
        exact = {key: set(map(as_text, leaves(call.arguments[key]))) for key in sorted(found.read)}
        exact = {key: texts for key, texts in exact.items() if texts}
        if exact and all(
            len(text) <= _LONGEST_EXACT_VALUE and "*" not in text
            for texts in exact.values()
            for text in texts
        ):
            for key, values in exact.items():
                self._patterns[name, (), tuple(exact)][key].update(values)

    def rules(self) -> list[dict[str, Any]]:
        rules: dict[str, dict[str, Any]] = {}
        for ((server, method, name), kinds, exact), patterns in sorted(self._patterns.items()):
            absent = sorted(self._located[server, method, name] - set(exact)) if not kinds else []
            args = {key: sorted(patterns[key]) for key in exact} | {key: {"present": False} for key in absent}
            conditions: dict[str, Any] = {kind: _fewest(kind, patterns[kind]) for kind in kinds}
            conditions |= {"args": args} if args else {}
            selector = SELECTORS[method]
            where = {"server": server} if server else {}
            rule: dict[str, Any] = {"decision": "allow", **where, selector: [], **conditions}
            rules.setdefault(repr(rule), rule)[selector].append(re.sub("^@", "*", name))
        return list(rules.values())

    def _patterns_for(self, found: Targets, call: Call) -> dict[str, list[str]] | None:
        patterns = {
            kind: [self._pattern(one, call) for one in targets if one.needs_allow]
            for kind, targets in found.by_kind.items()
            if targets
        }
        redirects = [self._pattern(file, call) for _, file in found.files if file.needs_allow]
        return (
            patterns if all(texts and all(texts) for texts in patterns.values()) and all(redirects) else None
        )

    def _pattern(self, found: FoundTarget, call: Call) -> str:
        target = found.target
        if target.doubt:
            return ""
        if isinstance(target, Url):
            host = f"[{target.host}]" if ":" in target.host else target.host
            port = "" if target.has_usual_port else f":{target.port}"
            return "" if "*" in host else f"{target.scheme}://{host}{port}"
        if isinstance(target, Invocation) and target.command:
            first, *rest = target.command.words
            subcommand = [word.text for word in rest[:1] if re.fullmatch("[a-z][a-z-]+", word.text)]
            return shlex.join([first.text, *subcommand]) if first.literal and "*" not in first.text else ""
        assert isinstance(target, PathCandidates)
        return self._folder("/".join(min(target.real)) or "/", call) if len(target.real) == 1 else ""

    def _folder(self, path: str, call: Call) -> str:
        """The folder that a file is in, unless that would be the home or the root."""
        if call.project and (path + "/").startswith(
            self._disk.resolve(call.project).replace(os.sep, "/") + "/"
        ):
            return PROJECT
        folder = path if os.path.isdir(path) else os.path.dirname(path)
        home = self._disk.resolve(self._disk.home).replace(os.sep, "/")
        if (home + "/").startswith(folder.rstrip("/") + "/") or os.path.dirname(folder) == folder:
            folder = "" if folder == path else path
        if "*" in folder or "${" in folder:
            return ""
        return "~" + folder.removeprefix(home) if folder.startswith(home + "/") else folder


def draft_policy(chosen: Iterable[Chosen], leave_out: Callable[[Chosen], None]) -> str:
    """`leave_out` is told of each flagged call. Raises AuditError if there are no calls to go by."""
    draft, count, flagged = Draft(), 0, 0
    for one in chosen:
        if one.flags:
            flagged += 1
            leave_out(one)
            continue
        count += 1
        with suppress(TooManyTargets, ValueError):
            for call in one.entry.call.actions or [one.entry.call]:
                draft.add(call)
    if flagged and not count:
        raise AuditError("every call was flagged, so there is nothing to allow; see `mcp-audit findings`")
    if not count:
        raise AuditError(
            "no calls are recorded yet, or none that the flags choose; "
            "use your servers through mcp-audit for a while, then try again"
        )
    header = _HEADER.format(count=count)
    if flagged:
        header += f"# It leaves out {flagged} flagged call(s), which `mcp-audit log --flagged` shows.\n"
    policy = {"version": 1, "default": "deny", "rules": draft.rules()}
    return header + yaml.safe_dump(policy, sort_keys=False, default_flow_style=None, width=110)


def _fewest(kind: str, patterns: set[str]) -> list[str]:
    """Without those that another already covers."""
    separator = {"path": "/", "command": " "}.get(kind, "\n")
    return [
        pattern
        for pattern in sorted(patterns)
        if not any(pattern[:n] in patterns for n, char in enumerate(pattern) if char == separator)
    ]
