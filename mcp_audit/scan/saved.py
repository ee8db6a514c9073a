"""What is on disk: add-ons, and listings saved as a reply, its result, a bare array, lines or an event stream."""

import json
import sys
from contextlib import suppress
from typing import Any

from mcp_audit.addons import folders
from mcp_audit.clients import jsonc
from mcp_audit.errors import AuditError
from mcp_audit.scan.listing import MEMBERS, Listing, Reply
from mcp_audit.settings import MIB
from mcp_audit.textfile import NotUtf8, decode_utf8
from mcp_audit.wire import exact, lenient
from mcp_audit.wire.sse import SseReader

_FORMS = 'save a tools/list reply, its {"tools": [...]}, or the bare array'


def read_file(path: str, limit: int) -> Listing:
    """The listing saved at `path`; `-` is standard input."""
    try:
        return Listing(_replies(_values(path, read_bytes(path, limit))))
    except OSError as error:
        return Listing([], f"cannot be read ({error.strerror}); a command to start goes after --")
    except AuditError as error:
        return Listing([], str(error))


def read_addons(path: str) -> Listing:
    """The add-ons at or under `path`. One that is refused does not keep the others from being read."""
    addons, problems = [], []
    try:
        outlines = folders.outlines(path)
    except AuditError as error:
        return Listing([], str(error), ())
    for outline in outlines:
        try:
            addons.append(folders.read(outline))
        except AuditError as error:
            problems.append(str(error))
    return Listing([], "; ".join(problems) or None, tuple(addons))


def readings(data: bytes) -> list[Any]:
    """Every value that some client could parse this text as. Raises ValueError if there is none."""
    try:
        parsed = exact.parse(data)
    except ValueError:
        if (value := lenient.read(data)) is None:
            raise
        return [value]
    return [parsed.value, lenient.read(data, first_key_wins=True)] if parsed.duplicates else [parsed.value]


def read_bytes(path: str, limit: int) -> bytes:
    with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise AuditError(f"larger than max_message_size ({limit:,} bytes)")
    return data


def _values(path: str, data: bytes) -> list[Any]:
    try:
        text = decode_utf8(path, data).encode()
    except NotUtf8:
        try:
            return [json.loads(data)]  # plain JSON may also be UTF-16, as PowerShell's `>` saves it
        except (ValueError, RecursionError):
            raise AuditError("not UTF-8; save it as UTF-8") from None
    if not text.strip():
        raise AuditError(f"it is empty; {_FORMS}")
    try:
        return readings(text)
    except ValueError as error:
        problem = f"not JSON ({error}); {_FORMS}"
    if len(text) <= MIB:  # It may have comments. The parser for those is too slow for larger files.
        with suppress(ValueError):
            return [jsonc.loads(text.decode())]
    events = SseReader(len(text)).feed(text + b"\n\n")
    parts = [event.data for event in events if isinstance(event.data, bytes)] or text.splitlines()
    values: list[Any] = []
    for number, part in enumerate(parts, 1):
        try:
            values += readings(part) if part.strip() else []
        except ValueError as error:
            where = f"{'event' if events else 'line'} {number}"
            raise AuditError(f"{where} is not JSON ({error})" if values else problem) from None
    return values


def _replies(values: list[Any]) -> list[Reply]:
    replies: list[Reply] = []
    cursors: dict[str, Any] = {}
    for value in [values] if any(map(_is_tool, values)) else values:
        is_batch = isinstance(value, list) and value and all(map(_is_message, value))
        for member in value if is_batch else [value]:
            result, omits = _result_of(member)
            for method in _methods_of(result):
                replies.append(Reply(method, result, cursors.get(method), omits))
                cursors[method] = result.get("nextCursor")
    if not replies:
        raise AuditError(f"no list of tools in it; {_FORMS}")
    return replies


def _result_of(value: Any) -> tuple[dict[str, Any], str]:
    if isinstance(value, list):
        has_tools = not value or any(isinstance(entry, dict) for entry in value)
        return {"tools": value} if has_tools else {}, "result.tools"
    if not isinstance(value, dict):
        return {}, ""
    return (value["result"], "") if isinstance(value.get("result"), dict) else (value, "result.")


def _methods_of(result: dict[str, Any]) -> list[str]:
    lists = [method for method, member in MEMBERS.items() if isinstance(result.get(member), list)]
    return ["initialize", *lists] if "instructions" in result or "protocolVersion" in result else lists


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and "jsonrpc" in value and "name" not in value


def _is_tool(value: Any) -> bool:
    return isinstance(value, dict) and "name" in value and "inputSchema" in value and "tools" not in value
