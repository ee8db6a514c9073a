"""Rules that load, but can never match or never decide."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from mcp_audit.config.policy_files import Policy
from mcp_audit.policy.agentfence_globs import glob_matches
from mcp_audit.policy.arguments import HOLDERS
from mcp_audit.policy.rule import CONDITIONS, SELECTORS
from mcp_audit.policy.subjects import Finder
from mcp_audit.policy.verdict import STRICTNESS
from mcp_audit.policy.wildcard import first_match, matches
from mcp_audit.system.disk import LocalDisk

Rule = dict[str, Any]
Remark = tuple[int, str]  # the number of the rule, and what is wrong with it


def lint(policy: Policy) -> list[str]:
    check = {"rbac": _rbac, "rules": _rules, "agentfence": _agentfence}[policy.layer["kind"]]
    return [
        *policy.remarks,
        *(policy.spots[number].describe(remark) for number, remark in check(policy.layer)),
    ]


def _covers(general: Iterable[str], particular: Iterable[str]) -> bool:
    return all(first_match(general, pattern) is not None for pattern in particular)


def _misspelt(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if name != name.strip(" "):
            yield f'"{name}" begins or ends with a blank, which a name is unlikely to do'
        elif "," in name or "|" in name:
            yield f'"{name}" is one pattern; for several, write a list such as [a, b]'


def _rbac(layer: Rule) -> Iterator[Remark]:
    for number, rule in enumerate(layer["rules"]):
        denied = [
            one
            for other in layer["rules"]
            if matches(other["client"], rule["client"])
            for one in other["deny"]
        ]
        yield from ((number, remark) for remark in _misspelt([rule["client"], *rule["allow"], *rule["deny"]]))
        for pattern in rule["allow"]:
            if (winner := first_match(denied, pattern)) is not None:
                yield number, f'allow "{pattern}" can never match, because deny "{winner}" wins'


def _rules(layer: Rule) -> Iterator[Remark]:
    finder, rules = Finder(layer["arguments"], [], LocalDisk()), layer["rules"]
    ids = [rule["id"] for rule in rules]
    for number, rule in enumerate(rules):
        names = [name for key in ("client", "server", "tool", "prompt") for name in rule.get(key, ())]
        yield from ((number, remark) for remark in _misspelt(names))
        for cause in _contradictions(rule, finder):
            yield number, f"can never match: {cause}"
        if winner := next((other for other in rules if _overrides(other, rule)), None):
            yield (
                number,
                f'can never match to any effect: the stricter rule "{winner["id"]}" always matches too',
            )
        if ids.index(rule["id"]) < number and not re.search(r":\d+$", rule["id"]):
            yield number, f'an earlier rule also has the id "{rule["id"]}", so the log cannot tell them apart'


def _contradictions(rule: Rule, finder: Finder) -> Iterator[str]:
    selectors = [rule[key] for key in SELECTORS.values() if key in rule]
    if selectors and not any(selectors):
        yield "it names no tool, prompt or resource"
    yield from (f"`{key}` is an empty list" for key in ("client", "server", "pin") if rule.get(key) == [])
    if "pin" in rule and selectors and "tool" not in rule:
        yield "only tools have a `pin` state"
    conditions = {kind: rule[kind] for kind in HOLDERS if kind in rule}
    for kind, condition in conditions.items():
        names = condition.get("argument", ())
        if names and not any("*" in name or finder.kind_of(name) == kind for name in names):
            yield f"{', '.join(names)} is not known to hold a {kind}; list it under `arguments.{kind}`"
    conditions |= {f"args.{name}": condition for name, condition in rule.get("args", {}).items()}
    for key, condition in conditions.items():
        excepted = condition.get("except", ())
        if "match" in condition and all(_excepts(key, excepted, pattern) for pattern in condition["match"]):
            yield f"`{key}` has no pattern that is not excepted"
        if condition.get("min", 0) > condition.get("max", float("inf")) and "min" in condition:
            yield f"`{key}` has a min above its max"


def _excepts(key: str, wider: Iterable[str], pattern: str) -> bool:
    """Whether one of the `wider` patterns surely matches all that this one does."""
    if key.startswith("args."):
        return _covers(wider, [pattern])
    separator = " " if key == "command" else "/"
    starts = (
        one.removesuffix("/**") for one in wider if "*" not in one.removesuffix("/**").rpartition("/")[2]
    )
    return pattern in wider or any((pattern + separator).startswith(start + separator) for start in starts)


def _overrides(stricter: Rule, rule: Rule) -> bool:
    if STRICTNESS[stricter["decision"]] <= STRICTNESS[rule["decision"]]:
        return False
    if not all(_covers(stricter.get(key, ["*"]), rule.get(key, ["*"])) for key in ("client", "server")):
        return False
    named = [{key: one[key] for key in SELECTORS.values() if key in one} for one in (stricter, rule)]
    everything = {key: ["*"] for key in SELECTORS.values()}
    wide, narrow = (names or everything for names in named)
    if not all(_covers(wide.get(key, ()), patterns) for key, patterns in narrow.items()):
        return False
    return all(_includes(key, stricter[key], rule.get(key)) for key in CONDITIONS if key in stricter)


def _includes(key: str, wide: Any, narrow: Any) -> bool:
    if key in HOLDERS and narrow and wide.keys() == {"match"} and "match" in narrow:
        return all(_excepts(key, wide["match"], pattern) for pattern in narrow["match"])
    return bool(wide == narrow)


def _agentfence(layer: Rule) -> Iterator[Remark]:
    tools, groups = layer["tools"], layer["groups"]
    globs = sorted(key for key in tools if key not in groups)
    members = [member for name in groups if name in tools for member in groups[name]]
    for number, (key, rule) in enumerate(tools.items()):
        if "*" in key and key not in groups:
            earlier = [*members, *globs[: globs.index(key)]]
            if winner := next((one for one in earlier if "?" not in one and glob_matches(one, key)), None):
                yield (
                    number,
                    f'can never match: "{winner}" comes first, since groups and then sorted order decide',
                )
        for pattern in rule.get("paths", {}).get("allow", ()):
            if re.match(r"/|~/|\.\./|[A-Za-z]:", pattern):
                yield (
                    number,
                    f'path "{pattern}" can never match: this format refuses every path outside the project',
                )
        for pattern in rule.get("urls", {}).get("allow", ()):
            if re.match(r"file:|\w+://(\d+\.\d+\.\d+\.\d+|\[[\da-f:]+\])([:/]|$)", pattern):
                yield (
                    number,
                    f'URL "{pattern}" can never match: this format refuses file URLs and bare addresses',
                )
        for name in rule.get("command", {}).get("allow_executables", ()):
            if name.split() != [name]:
                yield number, f'executable "{name}" can never match: it is compared with one word'
