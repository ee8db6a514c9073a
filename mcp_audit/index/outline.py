"""A JSON value as indented rows that a person can read, with numbers exact and a bound on the size."""

import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

from mcp_audit.text import shorten
from mcp_audit.wire import exact

# Base64 that begins with the signature of a PNG, JPEG, GIF or WebP file. A server's own word for the type is not used.
_RASTER = re.compile(
    r"(?:data:[\w/+.-]{1,40};base64,)?(?=iVBORw0KGg|/9j/|R0lGOD|UklGR.{6}XRUJQ)[A-Za-z0-9+/\r\n]{32,}+={0,2}\s?"
)


class Field(NamedTuple):
    depth: int
    key: str | None  # None for the value itself
    path: str  # as findings spell it
    type: str  # string, literal, image (in base64), group (whose members follow) or omitted
    text: str


def outline(
    value: Any, path: str = "", most_fields: int = 1500, most_text: int = 100_000, most_image_text: int = 0
) -> list[Field]:
    """Raster images are kept whole while they fit in `most_image_text`; after that they count as strings."""
    fields: list[Field] = []
    is_group = isinstance(value, dict | list) and value
    stack: list[Iterator[tuple[str | None, str, Any]]] = [
        _members(value, path) if is_group else iter([(None, path, value)])
    ]
    while stack:
        member = next(stack[-1], None)
        if member is None:
            stack.pop()
            continue
        key, path, value = member
        depth = len(stack) - 1
        if len(fields) == most_fields:
            return [*fields, Field(0, None, "", "omitted", "more fields")]
        if isinstance(value, dict | list) and value:
            fields.append(Field(depth, key, path, "group", ""))
            stack.append(_members(value, path))
        elif isinstance(value, str) and len(value) <= most_image_text and _RASTER.fullmatch(value):
            most_image_text -= len(value)
            fields.append(Field(depth, key, path, "image", value))
        elif isinstance(value, str):
            # Even when earlier text has used up the limit, each string shows its beginning.
            shown = value[: max(most_text // 2, 200)]
            most_text -= len(shown)
            fields.append(Field(depth, key, path, "string", shown))
            if left := len(value) - len(shown):
                fields.append(Field(depth + 1, None, "", "omitted", f"{left:,} more characters"))
        else:
            fields.append(Field(depth, key, path, "literal", exact.dumps(value).decode()))
    return fields


def whole_outline(value: Any, path: str = "", most_image_text: int = 0) -> list[Field]:
    return outline(value, path, sys.maxsize, sys.maxsize, most_image_text)


def _members(group: Any, path: str) -> Iterator[tuple[str | None, str, Any]]:
    if isinstance(group, list):
        return ((f"[{index}]", f"{path}[{index}]", item) for index, item in enumerate(group))
    return ((shorten(key, 200), _path_to(path, shorten(key, 200)), item) for key, item in group.items())


def _path_to(path: str, key: str) -> str:
    return f"{path}.{key}".removeprefix(".") if key.isidentifier() else f"{path}[{exact.dumps_ascii(key)}]"
