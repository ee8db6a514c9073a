"""A line of the log as the pipeline first got it: the event without its findings, and the detectors' inputs. Pure."""

from base64 import b64decode
from collections.abc import Iterator
from typing import Any

from mcp_audit.detection.triage import Arguments, DetectorInput, Output, RpcMessage, Unparsed
from mcp_audit.log.event import Event, only
from mcp_audit.log.sources import TAPS, is_model_request
from mcp_audit.modelproxy.definitions import tool_lists_in
from mcp_audit.wire import exact, jsonrpc, lenient

_FOUND = frozenset({"findings", "policy_flags", "data_from", "unscanned"})
_MESSAGES = ("request", "notification", "result", "error")


def as_received(logged: Event) -> Event:
    # The Go tool's lines have no connection, source or kind.
    is_reply = "result" in logged or "error" in logged
    event: Event = {
        "session_id": f"{logged.get('client_id')} {logged.get('server_name')}",
        "source": "stdio",
        "kind": "result" if is_reply else "request",
        "method": "",
    }
    return event | only(logged, logged.keys() - _FOUND)


def inputs_in(event: Event, request_params: Any) -> Iterator[DetectorInput]:
    """For an event from `as_received`. `request_params` are those of the listing that it answers."""
    kind, method = event["kind"], event["method"]
    if event.get("synthetic"):
        return
    if kind == "unparsed":
        yield from _in_unparsed(event)
    elif kind not in _MESSAGES:
        return
    elif is_model_request(event["source"], method):
        for field in "arguments", "result":
            yield from tool_lists_in(event.get(field), field, str(event.get("agent")))
    elif kind == "request" and method == jsonrpc.TOOL_CALL:
        yield Arguments(event.get("arguments"))
    elif event["source"] in TAPS:
        yield _as_message(event, request_params)
    else:
        outputs = event.get("result"), event.get("error")
        yield from (Output(output, exact.dumps(output)) for output in outputs if output is not None)


def _as_message(event: Event, request_params: Any) -> RpcMessage:
    """The inverse of `recorder.layout`, as far as the detectors read a message."""
    error = {"message": event.get("error"), "data": event.get("error_data")} if "error" in event else None
    members = {"params": event.get("arguments"), "result": event.get("result"), "error": error}
    message = {name: value for name, value in members.items() if value is not None}
    return RpcMessage(message, exact.dumps(message), request_params)


def _in_unparsed(event: Event) -> Iterator[DetectorInput]:
    """A forgiving client may have read the line, so it is scanned as that client would see it."""
    data = b64decode(event["raw_base64"]) if "raw_base64" in event else event.get("raw", "").encode()
    messages = lenient.messages_in(lenient.read(data))
    yield from (RpcMessage(message, exact.dumps(message)) for message in messages)
    if not messages and event.get("direction") != "request":
        yield Unparsed(data)
