"""Every string in a JSON value, keys included, and the path to it.

This package must import nothing from `mcp_audit`, so it cannot use the walker in `wire`.
"""

import json
from collections.abc import Callable, Iterator
from typing import Any

# A chain of (parent, key or index). Few strings are ever reported, so a path is spelled only on demand.
Trail = tuple["Trail", str | int] | None


def walk(value: Any) -> Iterator[tuple[str, Trail]]:
    """Yield each string with its trail in document order, at any depth."""
    if isinstance(value, str):
        yield value, None
    pending: list[tuple[Iterator[tuple[Any, Any]], Trail]] = [(_members(value), None)]
    while pending:
        members, trail = pending[-1]
        for step, member in members:
            if isinstance(step, str):
                yield step, (trail, step)
            if isinstance(member, str):
                yield member, (trail, step)
            elif isinstance(member, (dict, list)):
                pending.append((_members(member), (trail, step)))
                break
        else:
            pending.pop()


def _members(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        return iter(value.items())
    return enumerate(value if isinstance(value, list) else ())


def spell(root: str, trail: Trail, mask: Callable[[str], str] = str) -> str:
    """A path such as `result.tools[0].inputSchema.properties["a b"]`."""
    steps = []
    while trail:
        trail, step = trail
        if not isinstance(step, str):
            steps.append(f"[{step}]")
        elif (step := mask(step)).isascii() and step.replace("-", "_").replace("$", "_").isidentifier():
            steps.append(f".{step}")
        else:
            steps.append(f"[{json.dumps(step)}]")
    path = "".join(reversed(steps))
    return root + path if root else path.removeprefix(".")


def distinct_strings(value: Any) -> set[str]:
    """The same strings as `walk` gives, several times faster for having no order and no paths."""
    found: set[str] = set()
    pending = [value]
    for member in pending:
        if isinstance(member, str):
            found.add(member)
        elif isinstance(member, dict):
            found.update(member)
            pending += member.values()
        elif isinstance(member, list):
            pending += member
    return found
