"""Laying a JSON-RPC message out as the log's fields, with nothing left over."""

from mcp_audit.log.event import Event
from mcp_audit.wire.jsonrpc import TOOL_CALL, Message

_CALL_MEMBERS = frozenset({"jsonrpc", "id", "method", "params"})
_REPLY_MEMBERS = frozenset({"jsonrpc", "id", "result", "error"})


def add_call(event: Event, message: Message) -> None:
    """The fields of a request or a notification."""
    event["method"] = method = message["method"]
    if "params" in message:
        params = message["params"]
        if method == TOOL_CALL and type(params) is dict:
            rest = params.copy()
            if type(rest.get("name")) is str:
                event["tool_name"] = rest.pop("name")
            if "arguments" in rest:
                event["arguments"] = rest.pop("arguments")
            if rest:
                event["params"] = rest
        else:
            event["arguments"] = params
    _add_envelope(event, message, _CALL_MEMBERS)


def add_reply(event: Event, message: Message) -> None:
    if "result" in message:
        event["result"] = message["result"]
    _add_envelope(event, message, _REPLY_MEMBERS)
    if "error" not in message:
        return
    error = message["error"]
    regular = type(error) is dict and type(error.get("code")) is int and type(error.get("message")) is str
    if regular:
        event["error"] = f"{error['message']} (code {error['code']})"
        event["error_code"] = error["code"]
        if "data" in error:
            event["error_data"] = error["data"]
        if rest := {key: value for key, value in error.items() if key not in ("code", "message", "data")}:
            event.setdefault("extra", {})["error"] = rest
        return
    if error is not None:
        event["error"] = error if isinstance(error, str) else "a malformed error; see extra.error"
    event.setdefault("extra", {})["error"] = error


def _add_envelope(event: Event, message: Message, known: frozenset[str]) -> None:
    if "id" in message:
        event["rpc_id"] = message["id"]
    if not message.keys() <= known:
        event["extra"] = {key: value for key, value in message.items() if key not in known}
    if message.get("jsonrpc", "2.0") != "2.0":
        event.setdefault("extra", {})["jsonrpc"] = message["jsonrpc"]
