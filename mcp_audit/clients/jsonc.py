"""JSON with comments and trailing commas, parsed with every value's position so that edits stay local."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

MAX_DEPTH = 200

Keys = tuple[str, ...]

# Every repeat is possessive, so matching takes linear time.
_COMMENT = r"//[^\r\n]*+|/\*(?:[^*]++|\*(?!/))*+\*/"
_STRING = r'"(?:[^"\\\r\n]++|\\.)*+"'
_BLANK = re.compile(rf"(?:\s++|{_COMMENT})*+")
_SCALAR = re.compile(rf"{_STRING}|[-+.\w]++")
_STRING_OR_COMMENT = re.compile(rf"{_STRING}|({_COMMENT})")
_TRAILING_COMMENT = re.compile(rf"[ \t]*+(?:{_COMMENT})")
_INDENT = re.compile(r"[ \t]*")


class Item(NamedTuple):
    """A member of an object or an element of an array."""

    start: int
    key: str | None
    node: "Node"
    comma: int | None


class Node(NamedTuple):
    start: int
    end: int
    value: Any
    items: list[Item]

    def member(self, key: str) -> "Node":
        # Of two members with one name, every client reads the last.
        node: Node = next(item.node for item in reversed(self.items) if item.key == key)
        return node


def loads(text: str) -> Any:
    """The value in `text`; a file with nothing but comments is an empty object. Raises ValueError."""
    return {} if _is_blank(text) else _parse(text).value


def update(text: str, changes: Mapping[Keys, Any]) -> str:
    """Give the values at these paths new contents, touching only what differs. Comments all stay."""
    newline = match[0] if (match := re.search(r"\r\n|\n|\r", text)) else "\n"
    if _is_blank(text):
        text += (newline if text.strip() and not text.endswith(newline) else "") + "{}" + newline
    root = _parse(text)
    step = _indent_at(text, root.items[0].start) if root.items else ""
    places = []
    for keys, value in changes.items():
        node = root
        for key in keys:
            node = node.member(key)
        places.append((node, value))
    for node, value in sorted(places, key=lambda place: -place[0].start):
        # The editor reparses after each step, so give it only this value: the file may be megabytes long.
        margin = _indent_at(text, node.start)
        editor = _Editor(margin + text[node.start : node.end], newline, step or "  ")
        text = text[: node.start] + editor.become(value)[len(margin) :] + text[node.end :]
    return text


def _is_blank(text: str) -> bool:
    return _skip(text, 0) == len(text)


def _skip(text: str, at: int) -> int:
    match = _BLANK.match(text, at)
    return match.end() if match else at


def _parse(text: str) -> Node:
    node = _value(text, _skip(text, 0), 0)
    if (rest := _skip(text, node.end)) < len(text):
        _fail(text, rest, "expected the end of the file")
    return node


def _value(text: str, start: int, depth: int) -> Node:
    closer = {"{": "}", "[": "]"}.get(text[start : start + 1])
    if closer is None:
        return _scalar(text, start)
    if depth == MAX_DEPTH:
        _fail(text, start, f"expected at most {MAX_DEPTH} levels of nesting")
    items = []
    at = _skip(text, start + 1)
    while not text.startswith(closer, at):
        begin, key = at, None
        if closer == "}":
            if not text.startswith('"', at):
                _fail(text, at, "expected a name in double quotes or '}'")
            name = _scalar(text, at)
            key, at = name.value, _skip(text, name.end)
            if not text.startswith(":", at):
                _fail(text, at, "expected ':'")
            at = _skip(text, at + 1)
        node = _value(text, at, depth + 1)
        at = _skip(text, node.end)
        comma = at if text.startswith(",", at) else None
        items.append(Item(begin, key, node, comma))
        if comma is not None:
            at = _skip(text, at + 1)
        elif not text.startswith(closer, at):
            _fail(text, at, f"expected ',' or '{closer}'")
    value = {i.key: i.node.value for i in items} if closer == "}" else [i.node.value for i in items]
    return Node(start, at + 1, value, items)


def _scalar(text: str, start: int) -> Node:
    match = _SCALAR.match(text, start)
    if not match or match[0].endswith(("NaN", "Infinity")):
        _fail(text, start, "this string is not closed" if text.startswith('"', start) else "expected a value")
    try:
        return Node(start, match.end(), json.loads(match[0], strict=False), [])
    except ValueError:
        bad_escape = "this string has a bad escape (write each backslash twice)"
        _fail(text, start, bad_escape if match[0][0] == '"' else "expected a value")


def _fail(text: str, at: int, cause: str) -> NoReturn:
    if cause.startswith("expected"):
        cause += f", found {text[at]!r}" if at < len(text) else ", but the file ends"
    raise json.JSONDecodeError(cause, text, at)


def _line_start(text: str, at: int) -> int:
    return max(text.rfind("\n", 0, at), text.rfind("\r", 0, at)) + 1


def _indent_at(text: str, at: int) -> str:
    match = _INDENT.match(text, _line_start(text, at))
    return match[0] if match else ""


def _same(left: Any, right: Any) -> bool:
    return type(left) is type(right) and left == right


class _Editor:
    """Turns the text of one value into that of another, by the smallest steps."""

    def __init__(self, text: str, newline: str, step: str) -> None:
        self.text, self.newline, self.step = text, newline, step

    def become(self, value: Any) -> str:
        while not _same((root := _parse(self.text)).value, value):
            self._step_towards(root, value)
        return self.text

    def _step_towards(self, node: Node, new: Any) -> None:
        old = node.value
        if isinstance(old, dict) and isinstance(new, dict):
            self._step_in_object(node, new)
        elif isinstance(old, list) and isinstance(new, list):
            self._step_in_array(node, new)
        else:
            kept = self._comments(node.start, node.end)
            self._splice(node.start, node.end, kept + json.dumps(new, ensure_ascii=False))

    def _step_in_object(self, node: Node, new: dict[str, Any]) -> None:
        position = 0
        names = [item.key for item in node.items]
        for key, value in new.items():
            if key not in node.value:
                return self._insert(node, position, key, value)
            if not _same(node.value[key], value):
                return self._step_towards(node.member(key), value)
            position = names.index(key) + 1
        return self._remove(node, next(i for i, name in enumerate(names) if name not in new))

    def _step_in_array(self, node: Node, new: list[Any]) -> None:
        old = node.value
        shortest = min(len(old), len(new))
        tail = next((n for n in range(shortest) if not _same(old[~n], new[~n])), shortest)
        head = next((n for n in range(shortest - tail) if not _same(old[n], new[n])), shortest - tail)
        if len(old) < len(new):
            self._insert(node, head, None, new[head])
        elif len(old) > len(new):
            self._remove(node, head)
        else:
            self._step_towards(node.items[head].node, new[head])

    def _insert(self, node: Node, position: int, key: str | None, value: Any) -> None:
        label = "" if key is None else json.dumps(key, ensure_ascii=False) + ": "
        margin = _indent_at(self.text, node.start)
        if not node.items:
            inside = self.text[node.start + 1 : node.end - 1].rstrip()
            if not inside and key is None and not _is_deep(value):
                return self._splice(node.start + 1, node.end - 1, self._render(value, None))
            indent = margin + self.step
            line = self.newline + indent + label + self._render(value, indent)
            return self._splice(node.start + 1, node.end - 1, inside + line + self.newline + margin)

        neighbour = node.items[max(position - 1, 0)]
        own_line = _line_start(self.text, neighbour.start) > node.start
        margin = _indent_at(self.text, neighbour.start)
        gap = self.newline + margin if own_line else " "
        added = label + self._render(value, margin if own_line else None)
        if position == 0:
            return self._splice(neighbour.start, neighbour.start, added + "," + gap)
        at = neighbour.node.end if neighbour.comma is None else neighbour.comma + 1
        # A comment at the end of the neighbour's line is about the neighbour.
        while own_line and (comment := _TRAILING_COMMENT.match(self.text, at)):
            at = comment.end()
        self._splice(at, at, gap + added + ("" if neighbour.comma is None else ","))
        if neighbour.comma is None:
            self._splice(neighbour.node.end, neighbour.node.end, ",")
        return None

    def _remove(self, node: Node, position: int) -> None:
        item = node.items[position]
        start, end = item.start, item.node.end if item.comma is None else item.comma + 1
        comments = self._comments(start, end)
        before, after = self.text[:start], self.text[end:]
        from_end = len(self.text) - (node.end - 1)
        if not comments:
            line = _line_start(before, start)
            if before[line:].strip() == "" and after.lstrip(" \t")[:1] in "\r\n":
                start = len(before[:line].removesuffix("\n").removesuffix("\r"))
            elif item.comma is None and before[line:].strip():
                start = len(before.rstrip(" "))
            else:
                end += len(after) - len(after.lstrip(" "))
        self._splice(start, end, comments)
        closer = len(self.text) - from_end
        if item.comma is None and position and (comma := node.items[position - 1].comma) is not None:
            self._splice(comma, comma + 1, "")
        elif len(node.items) == 1 and not self.text[node.start + 1 : closer].strip():
            self._splice(node.start + 1, closer, "")

    def _comments(self, start: int, end: int) -> str:
        """The comments in a range that is about to be removed, each on a line of its own."""
        gap = self.newline + _indent_at(self.text, start)
        return "".join(
            match[1] + gap for match in _STRING_OR_COMMENT.finditer(self.text, start, end) if match[1]
        )

    def _render(self, value: Any, margin: str | None) -> str:
        if margin is None or not _is_deep(value):
            return json.dumps(value, ensure_ascii=False)
        return json.dumps(value, ensure_ascii=False, indent=self.step).replace("\n", self.newline + margin)

    def _splice(self, start: int, end: int, new: str) -> None:
        self.text = self.text[:start] + new + self.text[end:]


def _is_deep(value: Any) -> bool:
    """Whether the value is or holds an object, and so is written over several lines."""
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_is_deep, value)))
