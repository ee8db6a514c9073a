"""Finding the few rules that could match, so that a verdict costs the same under many rules as under few."""

from collections.abc import Iterable
from typing import Any

from mcp_audit.policy.arguments import values_at
from mcp_audit.policy.rule import AccessRule, Part

Entry = tuple[AccessRule, int]  # with how far it names the call


class Shortlist:
    """Each rule is filed under the keys of one of its conditions: a folder's name, a host, a program, a value."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._always: set[int] = set()
        self._by_target: dict[str, dict[str, list[int]]] = {}
        self._by_value: dict[str, dict[str, list[int]]] = {}
        for number, (rule, _) in enumerate(entries):
            choices = [(self._by_target, kind, condition.keys) for kind, condition in rule.conditions.items()]
            choices += [(self._by_value, value.name, value.keys) for value in rule.values]
            for files, name, keys in choices:
                if keys:
                    for key in keys:
                        files.setdefault(name, {}).setdefault(key, []).append(number)
                    break
            else:
                self._always.add(number)

    def for_part(self, part: Part, arguments: Any) -> list[Entry]:
        numbers = set(self._always)
        for kind, filed in self._by_target.items():
            if kind in part:
                keys = part[kind].target.keys
                numbers.update(_filed_under(filed, filed if keys is None else keys))
        for name, filed in self._by_value.items():
            numbers.update(_filed_under(filed, map(str.casefold, values_at(arguments, name)[0])))
        return [self._entries[number] for number in sorted(numbers)]


def _filed_under(filed: dict[str, list[int]], keys: Iterable[str]) -> list[int]:
    return [number for key in keys for number in filed.get(key, ())]
