"""TOML, with the same two functions as `jsonc`."""

import tomllib
from collections.abc import Iterator, Mapping
from typing import Any, cast

import tomlkit
from tomlkit.items import Array, Comment, InlineTable, Item, Null, Table, Trivia, Whitespace

from mcp_audit.clients.jsonc import Keys


def loads(text: str) -> Any:
    """Raises ValueError, whose message has the line."""
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def update(text: str, changes: Mapping[Keys, Any]) -> str:
    # tomlkit keeps the line endings that it finds, but ends the lines that it adds with LF.
    crlf = text.count("\r\n") == text.count("\n") > 0
    document = tomlkit.parse(text.replace("\r\n", "\n") if crlf else text)
    for keys, value in changes.items():
        table: Any = document
        for key in keys:
            table = table[key]
        _update_table(table, value)
    edited = document.as_string()
    return edited.replace("\n", "\r\n") if crlf else edited


def _update_table(table: Any, new: dict[str, Any]) -> None:
    comments: list[str] = []
    for key in [key for key in table if key not in new]:
        comments += _comments(table[key])
        del table[key]
    for key, value in new.items():
        old = table.get(key)
        if old == value:
            continue
        if isinstance(old, dict) and isinstance(value, dict):
            _update_table(old, value)
        elif isinstance(old, Array) and isinstance(value, list) and "\n" in old.as_string():
            _update_array(old, value)
        elif isinstance(value, dict):
            inline = tomlkit.inline_table()
            inline.update(value)
            table[key] = inline
        else:
            table[key] = value
        if old is None and comments and isinstance(table, Table):
            cast(Item, table.item(key)).comment(comments.pop(0))
    if isinstance(table, Table):
        for comment in comments:
            table.add(Comment(Trivia(comment=comment)))


def _update_array(array: list[Any], new: list[Any]) -> None:
    """Replace only the leading elements that differ, so that the rest keep their lines and comments."""
    shortest = min(len(array), len(new))
    tail = next((n for n in range(shortest) if array[~n] != new[~n]), shortest)
    for _ in range(len(array) - tail):
        del array[0]
    for position, value in enumerate(new[: len(new) - tail]):
        array.insert(position, value)


def _comments(item: Any) -> Iterator[str]:
    """The comments that deleting `item` would lose. tomlkit gives a table those above the next table."""
    if isinstance(item, Whitespace | Null):
        return
    if comment := getattr(getattr(item, "trivia", None), "comment", ""):
        yield comment
    if isinstance(item, Table | InlineTable):
        for _, child in item.value.body:
            yield from _comments(child)
