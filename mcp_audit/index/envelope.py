"""The few members of a line that the index needs, with their types guaranteed."""

import contextlib
from datetime import datetime
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Raw

from mcp_audit.log.event import decode_object
from mcp_audit.text import shorten
from mcp_audit.units import parse_datetime
from mcp_audit.wire import exact

# PostgreSQL refuses an index key of some 2,700 bytes.
NAME_LIMIT = 256
UNREADABLE = "unreadable"
TEAM_SERVER = "team server"  # the `source` of the lines that it wrote for an admin

T = TypeVar("T")
Name = Annotated[str, Meta(max_length=NAME_LIMIT)]
_ABSENT = Raw()
_NUL = b"\\u0000"
_UNFIT = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)


class ChangedPin(msgspec.Struct, gc=False):
    kind: Name = ""
    name: Name = ""


class DismissalCopy(msgspec.Struct, gc=False):
    by: Name = ""
    reason: str = ""
    at: Name = ""


class Finding(msgspec.Struct, gc=False):
    rule: Name = ""
    severity: Name = ""
    tool: Name = ""
    excerpt: str = ""
    why: str = ""
    id: Name = ""
    evidence: Name = ""
    path: str = ""
    fingerprint: Name = ""
    source_server: Name = ""
    source_tool: Name = ""
    place: Name = ""
    held: bool = False
    changes: tuple[ChangedPin, ...] = ()
    dismissed: DismissalCopy | None = None


class Decision(msgspec.Struct, gc=False):
    verdict: Name = ""
    reason: str = ""
    dry_run: bool = False


class Unanswered(msgspec.Struct, gc=False):
    event_id: Name = ""


class Envelope(msgspec.Struct, gc=False):
    """The indexed members of a line. Payloads stay undecoded, which keeps indexing nearly as fast as reading."""

    timestamp: Annotated[datetime, Meta(tz=True)] | None = None
    event_id: Name = ""
    session_id: Name = ""
    agent_session: Name = ""
    agent_process: Name = ""
    cwd: Name = ""
    source: Name = ""
    kind: Name = ""
    client_id: Name = ""
    server_name: Name = ""
    method: Name = ""
    tool_name: Name = ""
    request_event_id: Name = ""
    poll_event_id: Name = ""
    tool_use_id: Name = ""
    outcome: Name = ""
    duration_ms: Annotated[float, Meta(ge=0, le=1e12)] = -1.0
    bytes: Annotated[int, Meta(ge=0, le=1 << 40)] = 0
    arguments: Raw = _ABSENT
    params: Raw = _ABSENT
    result: Raw = _ABSENT
    error: str = ""
    policy_flags: tuple[Name, ...] = ()
    findings: tuple[Finding, ...] = ()
    decision: Decision | None = None
    content: Name = ""  # why the line has none: erased, expired or withheld
    synthetic: bool = False
    mcp_call: bool = False
    direction: Name = ""
    rpc_id: Raw = _ABSENT
    # Of `usage` lines, and of the model proxy's replies.
    usage: Raw = _ABSENT
    model: Name = ""
    cost_usd: Annotated[float, Meta(ge=0, le=1e9)] | None = None
    # Of `end` lines.
    exit_code: int | None = None
    signal: Name = ""
    unanswered: tuple[Unanswered, ...] = ()
    unanswered_count: int = 0
    # Of `accept` and `review` lines.
    user: Name = ""
    reason: str = ""
    pin: Raw = _ABSENT
    review: Raw = _ABSENT
    event_ids: tuple[Name, ...] = ()
    # A team server sets these itself: the admin whose line it is, and when the line arrived.
    author: Name = ""
    received_at: int = 0

    @property
    def at(self) -> int | None:
        """The timestamp in microseconds since 1970."""
        return None if self.timestamp is None else round(self.timestamp.timestamp() * 1e6)


class _CallIds(msgspec.Struct, gc=False):
    claude_code: Name = msgspec.field(default="", name="claudecode/toolUseId")
    codex: Name = msgspec.field(default="", name="callId")


class _Params(msgspec.Struct, gc=False):
    meta: _CallIds | None = msgspec.field(default=None, name="_meta")


_decode = msgspec.json.Decoder(Envelope).decode
_TYPES = {field.name: field.type for field in msgspec.structs.fields(Envelope)}


def read_envelope(line: bytes) -> Envelope:
    """Never fails: a member of the wrong type counts as absent, and a line that is no event as `unreadable`."""
    if _NUL not in line:
        try:
            return _decode(line)
        except _UNFIT:
            pass
    return _salvage(line)


def read_envelopes(lines: list[bytes], block: bytes) -> list[Envelope]:
    """Read every line of `block` as `read_envelope` does. Python code runs per line only if one is malformed."""
    if _NUL not in block:
        with contextlib.suppress(*_UNFIT):
            return list(map(_decode, lines))
    return list(map(read_envelope, lines))


def read_member(member: Raw, shape: type[T]) -> T | None:
    """Decode one of the members that an envelope leaves raw. None if it is missing, damaged or foreign."""
    try:
        return msgspec.json.decode(member, type=shape) if member else None
    except _UNFIT:
        return None


def call_id_in(params: Raw) -> str:
    """The agent's own id for a call, from the `_meta` of its request; "" if it has none."""
    ids = (read_member(params, _Params) or _Params()).meta
    return storable(ids.claude_code or ids.codex) if ids else ""


def storable(text: str, limit: int = NAME_LIMIT) -> str:
    """`text` cut short, with what a database cannot hold (NUL, lone surrogates) spelled out."""
    spelled = text[: limit + 1].replace("\0", "\\u0000").encode(errors="backslashreplace").decode()
    return shorten(spelled, limit)


def _salvage(line: bytes) -> Envelope:
    event = decode_object(line)
    if event is None:
        return Envelope(kind=UNREADABLE, error=storable(line[:NAME_LIMIT].decode(errors="replace")))
    envelope = Envelope()
    for name in _TYPES.keys() & event.keys():
        with contextlib.suppress(
            ValueError, TypeError, OverflowError, RecursionError, msgspec.ValidationError
        ):
            setattr(envelope, name, _member(name, event[name]))
    return envelope


def _member(name: str, value: Any) -> Any:
    if _TYPES[name] is Raw:
        return Raw(exact.dumps(value))
    if name == "timestamp":
        return parse_datetime(value)
    if name == "error" and value and not isinstance(value, str):
        value = exact.dumps(value).decode()
    return msgspec.convert(_clean(value), _TYPES[name])


def _clean(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _clean(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_clean(item) for item in value]
    return storable(value) if isinstance(value, str) else value
