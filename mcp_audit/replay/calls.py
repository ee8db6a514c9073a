"""Reading calls from `{id, tool, arguments}` lines, or from our log."""

import codecs
import gzip
import io
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any, NamedTuple

from mcp_audit import diagnostics
from mcp_audit.errors import AuditError
from mcp_audit.hooks.agent import Agent, ToolUse, text_at
from mcp_audit.hooks.dialects import NAMES, agent_named
from mcp_audit.log.event import Event, decode
from mcp_audit.log.reading import read_lines
from mcp_audit.policy.engine import call_of
from mcp_audit.policy.verdict import BUILTIN, NAMED_BY, TOOL_CALL, Call
from mcp_audit.settings import MIB
from mcp_audit.wire import exact

_LONGEST_LINE = 256 * MIB


class Recorded(NamedTuple):
    id: str
    call: Call
    event: Event | None = None  # if it comes from a log
    hook: tuple[Agent, ToolUse] | None = None


class BadLine(NamedTuple):
    number: int
    cause: str


Entry = Recorded | BadLine | Event  # an event that is not a call may still matter to later ones


def read_calls(path: str | None, log_path: str) -> Iterator[Entry]:
    """From the file, or stdin for `-`; without one, from the whole log."""
    lines = (line for line, _ in read_lines(log_path)) if path is None else _lines_of(path)
    is_log = path is None
    client_ids: dict[str, str] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith((b"#", b"//")):
            continue
        event = decode(line)
        if event and "event_id" in event and "tool" not in event:
            is_log = True
            yield _in_log(event, client_ids) or event
        elif is_log and event is None:
            diagnostics.say("warning", f"line {number} of the log is damaged, and was passed over")
        else:
            yield _in_line(line, number)


def _lines_of(path: str) -> Iterable[bytes]:
    with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        raw: Any = io.BufferedReader(file)
        try:
            raw = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            text = io.TextIOWrapper(raw, _encoding(raw.peek(2)[:2]), "surrogateescape")
            lines = (
                line.encode(errors="surrogateescape")
                for line in iter(lambda: text.readline(_LONGEST_LINE), "")
            )
            first = next(lines, b"")
            if first.lstrip().startswith(b"[") or first.strip() == b"{":
                yield from _as_lines(
                    b"".join([first, text.read(_LONGEST_LINE).encode(errors="surrogateescape")])
                )
            else:
                yield first
                yield from lines
        except (UnicodeError, EOFError, gzip.BadGzipFile) as error:
            raise AuditError(f"{path}: cannot be read as text ({error}); save it as UTF-8") from None


def _encoding(start: bytes) -> str:
    if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        return "utf-16"
    return "utf-16-be" if start[:1] == b"\0" else "utf-16-le" if start[1:] == b"\0" else "utf-8-sig"


def _as_lines(data: bytes) -> list[bytes]:
    """A JSON array of calls, or one call set out over many lines."""
    try:
        value, _, duplicates = exact.parse(data)
    except ValueError:
        return data.split(b"\n")
    return [data] if duplicates else list(map(exact.dumps, value if isinstance(value, list) else [value]))


def _in_line(line: bytes, number: int) -> Recorded | BadLine:
    try:
        value, _, duplicates = exact.parse(line)
    except ValueError:
        return BadLine(number, "it is not valid UTF-8 JSON")
    if duplicates:
        return BadLine(number, "it has the same key twice")
    if not isinstance(value, dict) or not text_at(value, "tool"):
        return BadLine(number, 'it is not an object with a "tool"')
    if type(value.get("id")) not in (str, int) or value["id"] == "":
        return BadLine(number, 'it has no "id"')
    if not isinstance(value.get("arguments", {}), dict | None):
        return BadLine(number, 'its "arguments" are not an object')
    method = text_at(value, "method") or TOOL_CALL
    client, server, cwd = (text_at(value, key) for key in ("client", "server", "cwd"))
    return Recorded(
        str(value["id"]), Call(client or "", server or "", method, value["tool"], value.get("arguments"), cwd)
    )


def _in_log(event: Event, client_ids: dict[str, str]) -> Recorded | None:
    kind, method, source = (text_at(event, key) for key in ("kind", "method", "source"))
    session, client = text_at(event, "session_id") or "", text_at(event, "client_id") or ""
    if kind == "start":
        # Rules go by --client-id. A later line may show what the client calls itself instead.
        client_ids[session] = "" if client == "unknown" else client
    is_request = event.get("direction") == "request" and kind in (None, "request", "notification")
    if not is_request or method not in NAMED_BY or source in ("model", "import"):
        return None
    arguments = event.get("arguments")
    params = {"name": event.get("tool_name"), "arguments": arguments} if method == TOOL_CALL else arguments
    try:
        call = call_of(
            client_ids.get(session, client), text_at(event, "server_name") or "", method or "", params
        )
    except ValueError:
        return None
    assert call
    cwd = text_at(event, "cwd")
    agent = (
        next((one for one in map(agent_named, NAMES) if one.client_id == client), None)
        if source == "hook"
        else None
    )
    if agent is None:
        return Recorded(str(event["event_id"]), call._replace(cwd=cwd), event)
    actions = [action for action in event.get("actions") or () if isinstance(action, dict)]
    project = next((text_at(action, "project") for action in actions), None) or cwd
    server = None if call.server == BUILTIN else call.server
    use = ToolUse("pre", session, None, call.name, arguments, cwd, project, server)
    return Recorded(str(event["event_id"]), call, event, (agent, use))
