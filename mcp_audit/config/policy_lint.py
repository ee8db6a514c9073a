"""Rules that load, but can never match or never decide."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from mcp_audit.config.policy_files import Policy
from mcp_audit.effects.vocabulary import HOLDERS
from mcp_audit.policy.agentfence_globs import glob_matches
from mcp_audit.policy.rule import CONDITIONS, SELECTORS
from mcp_audit.policy.targets import TargetFinder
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


class _PatternIndex:
    """Finds the few patterns that could cover a text, so that no rule is compared with every other.

    A pattern can cover only a text that holds its longest piece without a wildcard.
    """

    def __init__(self, numbered: Iterable[tuple[int, str]] = ()) -> None:
        self._by_length: dict[int, dict[str, list[int]]] = {}
        for number, pattern in numbered:
            self.add(number, pattern)

    def add(self, number: int, pattern: str) -> None:
        piece = _longest_piece(pattern)
        self._by_length.setdefault(len(piece), {}).setdefault(piece, []).append(number)

    def could_cover(self, text: str) -> list[int]:
        return sorted(
            {
                number
                for length, filed in self._by_length.items()
                for piece in {text[start : start + length] for start in range(len(text) - length + 1)}
                for number in filed.get(piece, ())
            }
        )


def _longest_piece(pattern: str) -> str:
    return max(pattern.removesuffix("/**").replace("**/", "*").split("*"), key=len)


def _covers(general: Iterable[str], particular: Iterable[str]) -> bool:
    return all(first_match(general, pattern) is not None for pattern in particular)


def _misspelt(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if name != name.strip(" "):
            yield f'"{name}" begins or ends with a blank, which a name is unlikely to do'
        elif "," in name or "|" in name:
            yield f'"{name}" is one pattern; for several, write a list such as [a, b]'


def _rbac(layer: Rule) -> Iterator[Remark]:
    denials = [(rule["client"], pattern) for rule in layer["rules"] for pattern in rule["deny"]]
    index = _PatternIndex(enumerate(pattern for _, pattern in denials))
    for number, rule in enumerate(layer["rules"]):
        yield from ((number, remark) for remark in _misspelt([rule["client"], *rule["allow"], *rule["deny"]]))
        for pattern in rule["allow"]:
            candidates = (denials[one] for one in index.could_cover(pattern))
            denied = (denial for client, denial in candidates if matches(client, rule["client"]))
            if (winner := first_match(denied, pattern)) is not None:
                yield number, f'allow "{pattern}" can never match, because deny "{winner}" wins'


def _rules(layer: Rule) -> Iterator[Remark]:
    finder, rules = TargetFinder(layer["arguments"], [], LocalDisk()), layer["rules"]
    ids: set[str] = set()
    for number, (rule, rivals) in enumerate(zip(rules, _rivals(rules), strict=True)):
        names = [name for key in ("client", "server", "tool", "prompt") for name in rule.get(key, ())]
        yield from ((number, remark) for remark in _misspelt(names))
        for cause in _contradictions(rule, finder):
            yield number, f"can never match: {cause}"
        if winner := next((other["id"] for other in rivals if _overrides(other, rule)), None):
            yield number, f'can never match to any effect: the stricter rule "{winner}" always matches too'
        if rule["id"] in ids and not re.search(r":\d+$", rule["id"]):
            yield number, f'an earlier rule also has the id "{rule["id"]}", so the log cannot tell them apart'
        ids.add(rule["id"])


def _rivals(rules: list[Rule]) -> Iterator[list[Rule]]:
    """For each rule, those that might override it. A rule is filed under the key that it shares with the fewest."""
    keyed = list(map(_patterns_by_key, rules))
    uses = Counter((key, _longest_piece(one)) for rule in keyed for key in rule for one in rule[key])
    indexes: dict[str, _PatternIndex] = defaultdict(_PatternIndex)
    for number, patterns in enumerate(keyed):
        if rules[number]["decision"] != "allow":
            shared = {key: sum(uses[key, _longest_piece(one)] for one in patterns[key]) for key in patterns}
            rarest = min(shared, key=shared.__getitem__)
            for pattern in patterns[rarest]:
                indexes[rarest].add(number, pattern)
    for patterns in keyed:
        numbers = {
            one for key in patterns if patterns[key] for one in indexes[key].could_cover(patterns[key][0])
        }
        yield [rules[number] for number in sorted(numbers)]


def _patterns_by_key(rule: Rule) -> dict[str, list[str]]:
    names = [name for key in SELECTORS.values() for name in rule.get(key, ())]
    patterns = {
        "name": names or ["*"],
        "client": rule.get("client", ["*"]),
        "server": rule.get("server", ["*"]),
    }
    for key in CONDITIONS:
        if key in rule:
            # Conditions of other kinds override only when they are equal.
            given = rule[key].get("match") if key in HOLDERS else None
            patterns[key] = given or [json.dumps(rule[key], sort_keys=True)]
    return patterns


def _contradictions(rule: Rule, finder: TargetFinder) -> Iterator[str]:
    selectors = [rule[key] for key in SELECTORS.values() if key in rule]
    if selectors and not any(selectors):
        yield "it names no tool, prompt or resource"
    yield from (
        f"`{key}` is an empty list"
        for key in ("client", "server", "pin", "risky_action", "act")
        if rule.get(key) == []
    )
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
    in_order = [*members, *globs]
    places = {key: place for place, key in enumerate(in_order)}
    index = _PatternIndex((place, re.sub(r"[\[\\].*", "*", key)) for place, key in enumerate(in_order))
    for number, (key, rule) in enumerate(tools.items()):
        if "*" in key and key not in groups:
            earlier = (in_order[place] for place in index.could_cover(key) if place < places[key])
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
