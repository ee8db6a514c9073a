"""Making an event smaller, for a receiver that cannot take it whole. The log keeps the original."""

from collections.abc import Iterator
from typing import Any

from mcp_audit_sinks.entry import Entry, Event, as_text, dumps, entry_of

PAYLOADS = ("arguments", "params", "result", "error_data", "extra", "raw", "raw_base64", "text")
# Nothing that a server or client wrote: with these, a reader finds the original and follows the chain.
_BARE = ("timestamp", "event_id", "schema_version", "kind", "log_id", "n", "prev", "hash")
_SHORTEST = 48


def cut(entry: Entry, size: int) -> Entry:
    """The event in at most `size` bytes, or the bare event if it cannot be made that small.

    The longest members are shortened first; `truncated` names them.
    """
    sizes = {name: len(dumps(value)) for name, value in entry.event.items() if name not in _BARE}
    room = size
    while room >= _SHORTEST:
        long = [name for name, length in sizes.items() if length > room]
        shortened = {name: _shorten(name, entry.event[name], room) for name in long}
        smaller = _marked(entry, entry.event | shortened, long)
        if len(smaller.line) <= size:
            return smaller
        room = room * 3 // 4
    return bare(entry)


def bare(entry: Entry) -> Entry:
    return _without(entry, [name for name in entry.event if name not in _BARE])


def smaller_versions(entry: Entry) -> Iterator[Entry]:
    """What to offer, in turn, to a receiver that refuses the event and does not say what it would take."""
    for size in (256 * 1024, 32 * 1024, 2 * 1024):
        if size < len(entry.line):
            yield cut(entry, size)
    if content := [name for name in (*PAYLOADS, "error", "findings") if name in entry.event]:
        yield _without(entry, content)
    yield bare(entry)


def _without(entry: Entry, names: list[str]) -> Entry:
    return _marked(entry, {name: value for name, value in entry.event.items() if name not in names}, names)


def _marked(original: Entry, event: Event, names: list[str]) -> Entry:
    # The original may itself be a cut event, whose marks then count too.
    marks: Event = {"line_bytes": len(original.line), "truncated": []}
    if original.event.get("stub"):
        marks = original.event
    names = sorted({*names, *marks["truncated"]} - {"stub", "line_bytes", "truncated"})
    return entry_of(event | {"stub": True, "line_bytes": marks["line_bytes"], "truncated": names})


def _shorten(name: str, value: Any, room: int) -> Any:
    if name == "findings" and isinstance(value, list):
        kept = _leading(value, room)
        return kept or [_shorten("finding", value[0], room)]
    if isinstance(value, list) and name not in PAYLOADS:
        return _leading(value, room)
    if isinstance(value, dict) and name not in PAYLOADS:
        # Our own members keep their type, so that a receiver's schema still fits them.
        share = max(room // len(value), _SHORTEST)
        return {key: clip(item, share) if isinstance(item, str) else item for key, item in value.items()}
    return clip(as_text(value), room)


def _leading(items: list[Any], room: int) -> list[Any]:
    for count, item in enumerate(items):
        room -= len(dumps(item)) + 1
        if room < 0:
            return items[:count]
    return items


def clip(text: str, size: int) -> str:
    """`text` in at most `size` bytes of UTF-8."""
    head = text[: size + 1].encode(errors="replace")
    return text if len(head) <= size else head[: size - 3].decode(errors="ignore") + "..."
