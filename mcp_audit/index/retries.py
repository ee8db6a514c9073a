"""A call in several round trips: the server answers `input_required`, and the client repeats the request with a new id.

Only the `requestState` that the client hands back links the two, and a server need not give one.
"""

import msgspec
from msgspec import Raw

from mcp_audit.index.entry import PREVIEW_BYTES, Entry, digest_of, id_of
from mcp_audit.index.envelope import Envelope, read_member
from mcp_audit.wire.jsonrpc import NAMED_BY, TOOL_CALL

# Begins the key under which a call waits for its retry.
KEY = "retry:"


class _RoundTrip(msgspec.Struct, rename="camel", gc=False):
    """The members of a result or of a request's params that matter here."""

    result_type: str = ""
    request_state: str | None = None
    input_responses: Raw = Raw()


def key_of_question(reply: Envelope) -> str:
    """The key of the retry that a reply asks for; "" if it asks for none."""
    result = _read(reply.result)
    return _key(reply, result.request_state) if result.result_type == "input_required" else ""


def key_of_retry(request: Envelope) -> str:
    """The key under which the call that a request repeats would wait; "" if it is no retry."""
    if request.method not in NAMED_BY:
        return ""
    params = _read(request.params if request.method == TOOL_CALL else request.arguments)
    is_retry = params.request_state is not None or params.input_responses
    return _key(request, params.request_state) if is_retry else ""


def is_repeated_by(call: Entry, retry: Envelope) -> bool:
    """A retry with other arguments stays a call of its own, since the first one's row would misreport it."""
    if retry.method != TOOL_CALL:
        return True
    is_long = len(retry.arguments) > PREVIEW_BYTES
    return (call.digest if is_long else digest_of(call.preview.encode())) == digest_of(retry.arguments)


def _key(line: Envelope, state: str | None) -> str:
    names = line.session_id, line.method, line.tool_name, ascii(state or "")
    return f"{KEY}{id_of(*names):x}"


def _read(members: Raw) -> _RoundTrip:
    return read_member(members, _RoundTrip) or _RoundTrip()
