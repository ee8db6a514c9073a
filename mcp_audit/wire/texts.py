"""Walking a JSON value, and choosing the text in it that a model would read."""

from collections.abc import Iterator
from typing import Any

# The way from a value down to one of its parts: the way to the part's parent, and the part's name or index there.
Trail = tuple["Trail", str | int] | None

_HOLD_BLOCKS = ("content", "contents", "messages", "resource")
_DEEPEST_BLOCK = 4  # the steps from `messages` to `messages[0].content[0].resource`


def walk(value: Any, key: str = "") -> Iterator[tuple[Any, str, Trail]]:
    """The value and all its parts in document order, each with the name of the nearest member that holds it."""
    stack: list[tuple[Any, str, Trail]] = [(value, key, None)]
    while stack:
        part, key, trail = node = stack.pop()
        yield node
        if isinstance(part, dict):
            stack += [(member, str(name), (trail, str(name))) for name, member in reversed(part.items())]
        elif isinstance(part, list):
            stack += [(part[index], key, (trail, index)) for index in reversed(range(len(part)))]


def leaves(value: Any) -> Iterator[Any]:
    """The strings, numbers and booleans in a value."""
    return (part for part, _, _ in walk(value) if not (part is None or isinstance(part, dict | list)))


def readable_parts(value: Any, key: str = "") -> Iterator[tuple[str | int, str]]:
    """The strings and whole numbers in a value, each with its member's name.

    A name that has a blank or is a mail address is not the name of a field, so it counts as a string too.
    """
    for part, name, _ in walk(value, key):
        if isinstance(part, str) or type(part) is int:
            yield part, name
        elif isinstance(part, dict):
            yield from ((one, name) for one in map(str, part) if " " in one or "@" in one[1:])


def without_media(result: Any) -> Any:
    """An MCP result without what no model reads as text: its blocks' types, and the bytes of pictures and files."""
    if not isinstance(result, dict):
        return result
    return {
        name: _without_media(member, _DEEPEST_BLOCK) if name in _HOLD_BLOCKS else member
        for name, member in result.items()
    }


def _without_media(block: Any, depth: int) -> Any:
    if isinstance(block, list) and depth:
        return [_without_media(item, depth - 1) for item in block]
    if not isinstance(block, dict):
        return block
    skipped = (
        "type",
        "role",
        "mimeType",
        "blob",
        "data" if block.get("type") in ("image", "audio") else "blob",
    )
    return {
        name: _without_media(member, depth - 1) if name in _HOLD_BLOCKS and depth else member
        for name, member in block.items()
        # Base64 and the names of types have no blank, so a sentence cannot hide under one of these names.
        if not (name in skipped and isinstance(member, str) and " " not in member)
    }
