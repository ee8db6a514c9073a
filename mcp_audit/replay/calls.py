"""Reading calls from `{id, tool, arguments}` lines, or from our log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import urlencode

from mcp_audit import diagnostics
from mcp_audit.effects.call import BUILTIN, Call
from mcp_audit.hooks.actions import actions_of
from mcp_audit.hooks.dialects import NAMES, agent_named
from mcp_audit.hooks.dialects.agent import Agent, text_at
from mcp_audit.log.event import Event, decode
from mcp_audit.log.reading import read_lines
from mcp_audit.log.sources import FROM_AGENTS
from mcp_audit.pipeline.events import call_in
from mcp_audit.settings import MIB
from mcp_audit.teamclient import TeamServer
from mcp_audit.text import count_of
from mcp_audit.textfile import open_text
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import TOOL_CALL

_LONGEST_LINE = 256 * MIB


class Recorded(NamedTuple):
    id: str
    call: Call
    event: Event | None = None  # if it comes from a log
    agent: Agent | None = None  # if a hook or a transcript recorded it
    machine: str = ""  # if it comes from a team server


class BadLine(NamedTuple):
    number: int
    cause: str


Entry = Recorded | BadLine | Event  # an event that is not a call may still matter to later ones


def read_calls(path: str | None, log_path: str) -> Iterator[Entry]:
    """From the file, or stdin for `-`; without one, from the whole log."""
    lines = (line for line, _ in read_lines(log_path)) if path is None else _lines_of(path)
    return _with_content(_once(_entries(lines, is_log=path is None)))


def team_calls(server: TeamServer, machines: Sequence[str]) -> Iterator[Entry]:
    """From the lines that a team server holds, of these machines or of all."""
    return _with_content(_once(_team_entries(server, machines)))


def _once(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Leaves out a transcript's copy of a call that a hook recorded."""
    hooked: set[int] = set()
    for entry in entries:
        if isinstance(entry, Recorded) and entry.event and (call_id := entry.event.get("tool_use_id")):
            key = hash(f"{entry.machine} {entry.event.get('session_id')} {call_id}")
            if entry.event.get("source") == "hook":
                hooked.add(key)
            elif entry.event.get("source") == "import" and key in hooked:
                continue
        yield entry


def _with_content(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A verdict on a call whose arguments are gone would say nothing about that call."""
    left_out = 0
    for entry in entries:
        if isinstance(entry, Recorded) and entry.event and entry.event.get("content"):
            left_out += 1
        else:
            yield entry
    if left_out:
        diagnostics.say(
            "warning", f"left out {count_of(left_out, 'call')} whose content was erased or withheld"
        )


def _team_entries(server: TeamServer, machines: Sequence[str]) -> Iterator[Entry]:
    starts: dict[str, dict[str, Event]] = defaultdict(dict)
    page: dict[str, Any] = {"next": 0}
    while True:
        page = server.ask(
            "GET", "/v1/lines?" + urlencode({"after": page["next"], "machine": machines}, doseq=True)
        )
        if not page["lines"]:
            return
        for machine, line in page["lines"]:
            if (event := decode(line.encode())) and "event_id" in event:
                call = _in_log(event, starts[machine])
                yield call._replace(machine=machine) if call else event


def _entries(lines: Iterable[bytes], is_log: bool) -> Iterator[Entry]:
    starts: dict[str, Event] = {}
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith((b"#", b"//")):
            continue
        event = decode(line)
        if event and "event_id" in event and "tool" not in event:
            is_log = True
            yield _in_log(event, starts) or event
        elif is_log and event is None:
            diagnostics.say("warning", f"line {number} of the log is damaged, and was passed over")
        else:
            yield _in_line(line, number)


def _lines_of(path: str) -> Iterable[bytes]:
    with open_text(path) as text:
        read = iter(lambda: text.readline(_LONGEST_LINE), "")
        lines = (line.encode(errors="surrogateescape") for line in read)
        first = next(lines, b"")
        if first.lstrip().startswith(b"[") or first.strip() == b"{":
            yield from _as_lines(first + text.read(_LONGEST_LINE).encode(errors="surrogateescape"))
        else:
            yield first
            yield from lines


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
    call = Call(client or "", server or "", method, value["tool"], value.get("arguments"), cwd)
    return Recorded(str(value["id"]), call._replace(is_builtin=server == BUILTIN))


def tap_of(event: Event) -> str:
    """Which tap wrote a line. An HTTP tap has one start line and one history for all its clients."""
    return str(event.get("server_name") if event.get("source") == "http" else event.get("session_id"))


def _in_log(event: Event, starts: dict[str, Event]) -> Recorded | None:
    if event.get("kind") == "start":
        starts[tap_of(event)] = event
    call = call_in(event)
    if call is None or event.get("source") == "model":
        return None
    if event.get("source") in FROM_AGENTS:
        agent = next((one for one in map(agent_named, NAMES) if one.client_id == call.client), None)
        if agent and not call.actions:  # they are logged only under a policy
            with suppress(ValueError):
                call = call._replace(actions=actions_of(agent, call))
        return Recorded(str(event["event_id"]), call, event, agent)
    if start := starts.get(tap_of(event)):
        # Rules go by --client-id. A later line may show what the client calls itself instead.
        given = str(start.get("client_id") or "")
        call = call._replace(client="" if given == "unknown" else given, project=start.get("cwd"))
    return Recorded(str(event["event_id"]), call, event)
