"""JSON in and out with every value kept exactly.

orjson does the work where it is exact. It turns huge integers into floats, rounds long decimals, drops
duplicate keys and refuses lone surrogates, so a text that may hold one of those takes a slower path.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

MAX_DEPTH = 250
# A parsed value takes up to a hundred bytes of memory, however few it took on the wire.
MAX_VALUES = 2_000_000

# orjson reserves twelve times a text's size to parse it.
_FAST_SIZE = 8 * 1024 * 1024
_LARGE = 16 * 1024
_NUMERALS = bytes.maketrans(b"123456789.E", b"0000000000e")
_LONG_NUMBER = b"0" * 17
_TINY_NUMBER = b"0e-000"
_MINUS_ZERO = re.compile(rb"-0(?:[\s,\]}]|\Z)")


class Number(float):
    """A number that a float cannot hold; `text` is how it was written."""

    __slots__ = ("text",)
    text: str


class TooComplex(ValueError):
    """The text may be valid, but it is past a limit on nesting or on the number of values."""


class Parsed(NamedTuple):
    value: Any
    compact: bytes  # the value again, without spaces or needless escapes
    duplicates: bool  # an object had the same key twice; `value` has the last


def parse(data: bytes) -> Parsed:
    """Read strict, UTF-8 JSON from a peer. Raises ValueError."""
    if len(data) <= _FAST_SIZE:
        try:
            value = orjson.loads(data)
            compact = orjson.dumps(value)
        except (ValueError, TypeError):
            pass
        else:
            if _lost_nothing(data, compact, value):
                return Parsed(value, compact, False)
    value, duplicates = _parse_slowly(data, MAX_DEPTH)
    return Parsed(value, dumps(value), duplicates)


def loads(data: bytes) -> Any:
    """Read JSON in which duplicate keys do not matter, such as a line of the log. Raises ValueError."""
    if len(data) <= _FAST_SIZE and _floats_do(data):
        try:
            value = orjson.loads(data)
            # orjson reads four times as deep as it writes, and as code that walks a value can recurse.
            if len(data) > 2 * MAX_DEPTH and data.count(b"[") + data.count(b"{") > MAX_DEPTH:
                orjson.dumps(value)
            return value
        except (ValueError, TypeError):
            pass
    elif len(data) > _FAST_SIZE:
        with suppress(ValueError, RecursionError):
            return _parse_large(data)
    return _parse_slowly(data, MAX_DEPTH + 10, 2 * MAX_VALUES)[0]


def dumps(value: Any) -> bytes:
    """Compact UTF-8 JSON."""
    try:
        return orjson.dumps(value, default=_as_written)
    except TypeError:
        return _dump_slowly(value, None, 0).encode()


def dumps_ascii(value: Any, indent: int | None = None) -> str:
    """JSON that is safe to print: nothing in it can steer a terminal."""
    return _dump_slowly(value, indent, 0, ascii_only=True).replace("\x7f", "\\u007f")


def check_size(data: bytes, most: int = MAX_VALUES) -> None:
    """Raise TooComplex if parsing `data` would make more than `most` values."""

    def marks(text: bytes) -> int:
        return text.count(b",") + text.count(b"[") + text.count(b"{")

    if len(data) <= most or marks(data) <= most:
        return
    bare = _without_escapes(data)
    # Splitting is bounded too: more quotes than this are more values than allowed.
    if bare.count(b'"') > 4 * most or marks(b"".join(bare.split(b'"')[::2])) > most:
        raise TooComplex(f"more than {most:,} values")


def _without_escapes(data: bytes) -> bytes:
    """In what is left, each quote begins or ends a string."""
    return data.replace(b"\\\\", b"").replace(b'\\"', b"")


def _lost_nothing(data: bytes, compact: bytes, value: Any) -> bool:
    if compact == data:
        return True
    # A dropped key takes its quotes with it; only an escaped quote could make up for them.
    if _quotes(compact) != _quotes(data) or (b"\\" in data and b"\\u0022" in data):
        return False
    return (len(data) > _LARGE and _is_mostly_text(value)) or _floats_do(data)


def _quotes(data: bytes) -> int:
    # `count` looks at every byte; `find` skips, which wins by far in a long text with few quotes.
    count, position = 0, 0
    while len(data) - position > _LARGE and count < 64:
        position = data.find(b'"', position) + 1
        if not position:
            return count
        count += 1
    return count + data.count(b'"', position)


def _is_mostly_text(value: Any) -> bool:
    """Whether a value has few parts, none of them a number that may have been rounded or was -0."""
    parts = [value]
    for part in parts:
        if type(part) is dict or type(part) is list:
            if len(parts) + len(part) > 64:
                return False
            parts += part.values() if type(part) is dict else part
        elif type(part) is float or (type(part) is int and not part):
            return False
    return True


def _floats_do(data: bytes) -> bool:
    numerals = data.translate(_NUMERALS)
    if _LONG_NUMBER in numerals or _TINY_NUMBER in numerals:
        return False
    return b"-0" not in data or not _MINUS_ZERO.search(data)


def _parse_large(data: bytes) -> Any:
    """Python's own parser needs the whole text as a string first, which one emoji makes four times as large."""
    import msgspec

    check_size(data, 2 * MAX_VALUES)
    if _MINUS_ZERO.search(data) and _MINUS_ZERO.search(b"".join(_without_escapes(data).split(b'"')[::2])):
        raise ValueError("msgspec would read -0 as 0")
    value = msgspec.json.Decoder(float_hook=_decimal).decode(data)
    _check_depth(value, MAX_DEPTH + 10)
    return value


def _parse_slowly(data: bytes, max_depth: int, max_values: int = MAX_VALUES) -> tuple[Any, bool]:
    import json

    check_size(data, max_values)
    duplicates = False

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal duplicates
        members = dict(pairs)
        duplicates = duplicates or len(members) < len(pairs)
        return members

    try:
        value = json.loads(
            data.decode(),
            object_pairs_hook=build,
            parse_float=_decimal,
            parse_int=_integer,
            parse_constant=_refuse_constant,
        )
    except RecursionError:
        raise TooComplex(f"nested more than {max_depth} deep") from None
    _check_depth(value, max_depth)
    return value, duplicates


def _check_depth(value: Any, max_depth: int) -> None:
    level = [value]
    for _ in range(max_depth + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]
    raise TooComplex(f"nested more than {max_depth} deep")


def _decimal(text: str) -> float:
    if repr(value := float(text)) == text:
        return value
    number = Number(text)
    number.text = text
    return number


def _integer(text: str) -> int | float:
    # Python converts digits in quadratic time, and refuses a few thousand.
    return int(text) if len(text) < 500 and text != "-0" else _decimal(text)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _as_written(value: Any) -> orjson.Fragment:
    if isinstance(value, Number):
        return orjson.Fragment(value.text)
    raise TypeError


def _dump_slowly(value: Any, indent: int | None, level: int, ascii_only: bool = False) -> str:
    if isinstance(value, str):
        try:
            if not ascii_only or value.isascii():
                return orjson.dumps(value).decode()
        except TypeError:
            pass
        import json

        return json.dumps(value)
    if isinstance(value, Number):
        return value.text
    if type(value) is int:
        return str(value)
    if isinstance(value, dict):
        colon = ": " if indent else ":"
        brackets = "{}"
        parts = [
            _dump_slowly(str(key), None, 0, ascii_only)
            + colon
            + _dump_slowly(item, indent, level + 1, ascii_only)
            for key, item in value.items()
        ]
    elif isinstance(value, list | tuple):
        brackets = "[]"
        parts = [_dump_slowly(item, indent, level + 1, ascii_only) for item in value]
    else:
        return orjson.dumps(value).decode()
    if not indent or not parts:
        return brackets[0] + ",".join(parts) + brackets[1]
    inner, outer = "\n" + " " * indent * (level + 1), "\n" + " " * indent * level
    return brackets[0] + inner + ("," + inner).join(parts) + outer + brackets[1]
