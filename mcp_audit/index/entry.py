"""The rows of the index that log lines are turned into."""

import hashlib
import zlib
from typing import NamedTuple

import msgspec

from mcp_audit.log.event import SEVERITIES

OUTCOMES = ("ok", "tool_error", "error", "crashed", "cancelled", "denied", "pending", "unknown")
ERRORS = frozenset(("tool_error", "error", "crashed", "cancelled"))
FAILURES = ERRORS | {"denied"}
PREVIEW_BYTES = 160

# A series' kind is one of these, or else the `kind` of its lines: notification, start, gap and so on.
CALL = "call"  # an agent acting: a tool, a resource, a prompt or a model
HOOKED_CALL = "hooked_call"  # an MCP call reported by a hook, which a tap may have seen too
EXCHANGE = "exchange"  # any other request: initialize, lists, pings
CALL_KINDS = (CALL, HOOKED_CALL)
# These are about the agent, and about no server.
CONVERSATION_KINDS = ("prompt", "answer", "session", "usage")


class Series(NamedTuple):
    machine: str
    source: str
    client: str
    server: str
    method: str
    tool: str
    kind: str


class Origin(NamedTuple):
    """What a line says about whose it is. Sessions are made of these."""

    machine: str
    source: str
    connection: str  # the line's `session_id`
    conversation: str  # its `agent_session`
    process: str  # its `agent_process`
    cwd: str


class Entry(msgspec.Struct, gc=False):
    ref: int  # its first line
    last_ref: int
    machine: str
    event_id: str
    at: int
    series: int
    session: str
    origin: int
    preview: str  # how the arguments begin; or the tokens that were used, see `usage`
    request_bytes: int
    counted: int  # 1 for a call, unless it is a copy of the entry in `twin`
    listed: int  # 1 if `log` shows it by default
    waits: str = ""  # the key of the line that would complete it
    outcome: str = ""
    failed: int = 0
    reply_id: str = ""
    reply_bytes: int = 0
    duration_ms: float = -1.0
    pace: int = 0  # see `pace_of`
    error: str = ""
    flagged: int = 0  # 1 if it is counted, or is no call, and it or a copy of it `is_alarming`
    flags: str = ""  # separated by spaces
    severity: int = 0  # of its worst finding; see `rank_of`
    more_refs: str = ""  # the lines between its first and last, separated by spaces
    digest: int = 0  # of arguments that are too long for the preview
    ended: int = 0  # when a hook or the model proxy saw the end of the call
    twin: int = 0  # the entry that is counted in its place, if another source saw the same call
    owner: int = 0  # the origin whose session it is in, if several sources saw it and one knew the agent
    call_id: str = ""  # the agent's own id for the call
    rpc_key: str = ""  # by which a cancellation names the request; see `endings.rpc_key`
    content: str = ""  # why one of its lines has none: erased, expired or withheld


def id_of(*names: str) -> int:
    return int.from_bytes(hashlib.blake2b("\0".join(names).encode(), digest_size=8).digest(), signed=True)


def pace_of(duration_ms: float) -> int:
    """A duration's order of magnitude. Indexed with the time, it finds the latest slow calls without a sort."""
    return int(duration_ms + 1).bit_length()


def rank_of(severity: str) -> int:
    return SEVERITIES.index(severity) + 1 if severity in SEVERITIES else 0


def is_alarming(entry: Entry) -> bool:
    return bool(entry.flags) or entry.severity >= rank_of("medium") or entry.outcome == "denied"


def severity_of(rank: int) -> str | None:
    return SEVERITIES[rank - 1] if rank else None


def digest_of(arguments: bytes | msgspec.Raw) -> int:
    """The same for equal arguments, whatever the order of their keys."""
    try:
        return zlib.crc32(msgspec.json.encode(msgspec.json.decode(arguments or b"{}") or {}, order="sorted"))
    except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
        return zlib.crc32(arguments)


def refs_of(ref: int, more_refs: str, last_ref: int) -> list[int]:
    return [ref] if ref == last_ref else [ref, *map(int, more_refs.split()), last_ref]
