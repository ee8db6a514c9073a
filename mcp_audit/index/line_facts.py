"""What a line says by itself: its kind and its outcome. The Go tool states neither, so there they are inferred."""

from contextlib import suppress

from mcp_audit.index.endings import CUT_BY_CLIENT
from mcp_audit.index.entry import CALL, EXCHANGE, HOOKED_CALL, OUTCOMES, PREVIEW_BYTES
from mcp_audit.index.envelope import Envelope, storable
from mcp_audit.log import sources
from mcp_audit.log.event import decode
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import METHOD_NOT_FOUND, NEEDS_NO_REPLY, PROBE

CALL_METHODS = frozenset(("tools/call", "resources/read", "prompts/get"))
REPLIES = frozenset(("result", "error"))


def series_kind_of(line: Envelope) -> str:
    """For a request or a reply."""
    if line.mcp_call and line.source in sources.FROM_AGENTS:
        return HOOKED_CALL
    is_call = line.method in CALL_METHODS or sources.is_model_request(line.source, line.method)
    return CALL if is_call else EXCHANGE


def kind_of(line: Envelope) -> str:
    if line.kind:
        return line.kind
    # `direction` cannot decide this: a server's own request travels as a "response".
    if line.result or line.error or (line.content and line.outcome):
        return "result"
    if line.method.startswith("notifications/"):
        return "notification"
    return "request" if line.method else "unparsed"


def outcome_of(line: Envelope) -> str:
    """A line's outcome as today's recorder would give it."""
    if line.error:
        if line.method == PROBE and line.error.endswith(f"(code {METHOD_NOT_FOUND})"):
            return "ok"
        if line.kind == "http" and line.error in CUT_BY_CLIENT:
            return "ok" if line.method in NEEDS_NO_REPLY else "cancelled"
    return line.outcome if line.outcome in OUTCOMES else _infer_outcome(line)


def _infer_outcome(line: Envelope) -> str:
    if line.error or line.kind == "error":
        return "error"
    result = bytes(line.result)
    failed = b'"isError"' in result and (decode(result) or {}).get("isError") is True
    return "tool_error" if failed else "ok"


def error_text_of(result: bytes) -> str:
    """How the text in a tool's result begins, on one line; "" if it has none."""
    content = None
    with suppress(ValueError):
        content = exact.loads(result)
    if isinstance(content, dict):
        content = content.get("content") or content.get("error") or content.get("stderr")
    blocks = content if isinstance(content, list) else [content]
    texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
    text = " ".join(text for text in texts if isinstance(text, str)).lstrip()
    return storable(" ".join(text[: 8 * PREVIEW_BYTES].split()), PREVIEW_BYTES)


def is_refusal(line: Envelope) -> bool:
    if line.decision is None:
        return not line.kind and "rbac_denied" in line.policy_flags
    return line.synthetic or (line.decision.verdict == "deny" and not line.decision.dry_run)
