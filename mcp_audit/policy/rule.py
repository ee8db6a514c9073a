"""One rule of our format: which calls it names, and its conditions on what is in them."""

import posixpath
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import unquote

from mcp_audit.effects.vocabulary import HOLDERS
from mcp_audit.policy.arguments import ValueCondition
from mcp_audit.policy.match_level import NO, UNKNOWN, YES, negate, of_all, of_text
from mcp_audit.policy.paths import WORKTREES, PathPattern, WorktreePattern
from mcp_audit.policy.targets import FoundTarget
from mcp_audit.policy.verdict import Disk

SELECTORS = {"tools/call": "tool", "prompts/get": "prompt", "resources/read": "resource"}
CONDITIONS = (*HOLDERS, "args", "pin", "tainted", "session_taint", "data_flow", "risky_action", "act")

Part = dict[str, FoundTarget]  # at most one path, one URL and one command of a call


class Facts(NamedTuple):
    """What is the same for every part of a call."""

    arguments: Any
    pin: str | None = None  # None: not known here
    tainted: bool | None = None
    session_taint: bool | None = None
    data_flow: bool | None = None
    risks: frozenset[str] = frozenset()  # the ids of the call's risky actions
    acts: frozenset[str] = frozenset()
    is_too_large: bool = False  # so it may have more risky actions and acts than these


def names(rule: dict[str, Any], client: str, server: str, method: str, name: str) -> int:
    """How far the rule is about such calls. One that names no tool, prompt or resource is about all."""
    truth = YES
    if any(key in rule for key in SELECTORS.values()):
        patterns = rule.get(SELECTORS.get(method, ""), ())
        readings = _uri_readings(name) if method == "resources/read" else {name}
        truth = of_all(of_text(patterns, reading) for reading in readings)
    for key, value in (("client", client), ("server", server)):
        if truth and key in rule:
            truth = min(truth, of_text(rule[key], value))
    return truth


def _uri_readings(uri: str) -> set[str]:
    """As written, and with `..` worked out: by a server that sees a host in it, and by one that sees only a path."""
    scheme, separator, rest = unquote(uri.strip()).replace("\\", "/").partition("://")
    if not separator:
        scheme, rest = "", scheme
    if not {".", ".."} & set(rest.split("/")):
        return {uri, scheme + separator + rest}
    host, _, path = rest.partition("/")
    tidy = (host + posixpath.normpath("/" + path.lstrip("/")), posixpath.normpath(rest))
    return {uri, *(scheme + separator + one for one in tidy)}


class Condition:
    """Patterns for a path, a URL or a command."""

    def __init__(self, compiled: dict[str, Any], read: Callable[[str], Any]) -> None:
        self._match = [read(text) for text in compiled.get("match", ())]
        self._if_no_pattern = NO if "match" in compiled else YES
        self._except = [read(text) for text in compiled.get("except", ())]
        self._arguments = compiled.get("argument")

    @property
    def keys(self) -> set[str] | None:
        each = [pattern.keys for pattern in self._match]
        return set().union(*each) if each and None not in each else None

    def test(self, found: FoundTarget | None) -> int:
        if found is None or (self._arguments and not of_text(self._arguments, found.argument)):
            return NO
        truth = max((pattern.test(found.target) for pattern in self._match), default=self._if_no_pattern)
        if truth and self._except:
            truth = min(truth, negate(max(pattern.test(found.target) for pattern in self._except)))
        return int(truth)


class AccessRule:
    def __init__(self, compiled: dict[str, Any], project: str, disk: Disk) -> None:
        self.id: str = compiled["id"]
        self.decision: str = compiled["decision"]
        self.reason: str = compiled.get("reason", "")
        self.unclear: str | None = compiled.get("unclear")
        self.risk: str = compiled.get("risk", "medium")
        self.values = [ValueCondition(name, one) for name, one in compiled.get("args", {}).items()]
        self._pin, self._tainted = compiled.get("pin"), compiled.get("tainted")
        self._session_taint, self._data_flow = compiled.get("session_taint"), compiled.get("data_flow")
        self._risks: bool | list[str] | None = compiled.get("risky_action")
        self._acts: list[str] | None = compiled.get("act")
        self.names_files = "match" in compiled.get("path", ())
        self.conditions: dict[str, Condition] = {}
        if path := compiled.get("path"):
            searches = path.get("searches", True)

            def read(text: str) -> PathPattern | WorktreePattern:
                kind = WorktreePattern if text.startswith(WORKTREES) else PathPattern
                return kind(text, project, disk, searches)

            self.conditions["path"] = Condition(path, read)
        if "url" in compiled:
            from mcp_audit.policy.urls import UrlPattern

            self.conditions["url"] = Condition(compiled["url"], UrlPattern)
        if "command" in compiled:
            from mcp_audit.policy.commands import CommandPattern

            self.conditions["command"] = Condition(compiled["command"], CommandPattern)

    def risks_among(self, facts: Facts) -> frozenset[str]:
        """The call's risky actions that the rule asks about."""
        if isinstance(self._risks, list):
            return facts.risks.intersection(self._risks)
        return frozenset() if self._risks is None else facts.risks

    def test(self, part: Part, facts: Facts) -> int:
        if (self._pin and facts.pin not in self._pin) or self._tainted not in (None, facts.tainted):
            return NO
        if self._session_taint and not facts.session_taint:
            return NO
        if self._data_flow not in (None, facts.data_flow):
            return NO
        truth = YES
        if self._risks is not None:
            is_risky = bool(self.risks_among(facts))
            if facts.is_too_large and not is_risky:
                truth = UNKNOWN
            elif is_risky != (self._risks is not False):
                return NO
        if self._acts is not None and facts.acts.isdisjoint(self._acts):
            truth = UNKNOWN if facts.is_too_large else NO
        for kind, condition in self.conditions.items():
            truth = truth and min(truth, condition.test(part.get(kind)))
        for value in self.values:
            truth = truth and min(truth, value.test(facts.arguments))
        return truth
