"""What kind a JSON-RPC message is, and how a reply turned out."""

from typing import Any, Literal

Message = dict[str, Any]
MessageKind = Literal["request", "notification", "result", "error"]
Outcome = Literal["ok", "tool_error", "error", "pending", "crashed", "cancelled", "unknown"]

TOOL_CALL = "tools/call"
# The methods that ask for something by name, and the member of `params` that holds the name.
NAMED_BY = {TOOL_CALL: "name", "prompts/get": "name", "resources/read": "uri"}
# These show what is at a URI too, so rules judge them as they do a `resources/read` of it.
LIKE_A_READ = ("resources/directory/read", "skills/get")
CANCELLED = "notifications/cancelled"
# A client sends this to learn whether a server speaks a newer revision; "method not found" is a proper answer.
PROBE = "server/discover"
METHOD_NOT_FOUND = -32601
HEADER_MISMATCH = -32020  # goes with HTTP status 400
# Requests that are no failure if they end unanswered: a subscription stays open, and a probe may be ignored.
NEEDS_NO_REPLY = ("subscriptions/listen", PROBE)


def kind_of(message: Any) -> MessageKind | None:
    """None for JSON that is no message."""
    if type(message) is not dict:
        return None
    if "method" in message:
        return (
            None if type(message["method"]) is not str else "request" if "id" in message else "notification"
        )
    if message.get("error") is not None:
        return "error"
    return "result" if "result" in message else None


def outcome_of(message: Message) -> Outcome:
    """`pending` is a task that has begun, or a request for input."""
    if message.get("error") is not None:
        return "error"
    result = message.get("result")
    if type(result) is not dict:
        return "ok"
    if result.get("isError") is True:
        return "tool_error"
    return "pending" if result.get("resultType") == "input_required" or task_begun(result) else "ok"


def outcome_at_end(exit_code: object, signal: object, reason: object) -> Outcome:
    """What becomes of open requests when a connection ends: the server is blamed only if it exited unasked."""
    was_asked = reason in ("stopped", "client_left")
    return "cancelled" if was_asked or (exit_code is None and not signal) else "crashed"


def task_begun(result: Message) -> str | None:
    """The id of the task that a result stands in for, in either revision's shape."""
    task = result if result.get("resultType") == "task" else result.get("task")
    task_id = task.get("taskId") if type(task) is dict and "content" not in result else None
    return task_id if isinstance(task_id, str) else None
