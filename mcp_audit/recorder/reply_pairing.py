"""Linking events: a reply to its request, and a task's later result to the call that began it."""

from collections import OrderedDict
from typing import Any

from mcp_audit.log.event import Event, Outcome
from mcp_audit.recorder.frames import DIRECTIONS, REQUEST, RESPONSE
from mcp_audit.wire import jsonrpc
from mcp_audit.wire.jsonrpc import Message
from mcp_audit.wire.pairing import MAX_OPEN, OpenRequest, OpenRequests, brief

_NAMED_AT_END = 100
_TASK_ENDINGS: dict[str, Outcome] = {"failed": "error", "cancelled": "cancelled"}


class ReplyPairing:
    def __init__(self, tasks: "OrderedDict[str, OpenRequest]") -> None:
        self.open = OpenRequests()
        self._tasks = tasks
        self._cancelled: OrderedDict[str, None] = OrderedDict()  # event ids of requests

    def opened(self, event: Event, message: Message, direction: int, time_ns: int, exchange: int) -> None:
        """Remember a request. `event` is redacted by now, so its names can be repeated on the reply."""
        method, kept = event["method"], None
        if method != jsonrpc.TOOL_CALL:
            params = message.get("params")
            params = params if isinstance(params, dict) else {}
            kept = {key: params[key] for key in ("cursor", "taskId") if _is_small(params.get(key))}
        names = brief(method), brief(event.get("tool_name")), brief(event["rpc_id"])
        self.open.add(
            direction, message["id"], OpenRequest(event["event_id"], *names, time_ns, exchange, kept)
        )

    def answered(self, event: Event, message: Message, direction: int, time_ns: int, exchange: int) -> Any:
        """Add what links a reply; returns what was kept of its request's params."""
        event["outcome"] = outcome = jsonrpc.outcome_of(message)
        request = self.open.answer(direction, message.get("id"), exchange)
        if request is None:
            return None
        link_to_request(event, request, time_ns)
        if request.method == jsonrpc.PROBE and _is_method_not_found(message):
            event["outcome"] = "ok"
        elif outcome == "pending" and (task_id := jsonrpc.task_begun(message["result"])):
            self._tasks[brief(task_id)] = request
            if len(self._tasks) > MAX_OPEN:
                self._tasks.popitem(last=False)
        elif request.method == "tasks/result":
            self._task_ended(event, request.params.get("taskId"), outcome, time_ns)
        elif request.method in ("tasks/get", "tasks/cancel"):
            self._task_status(event, message.get("result"), time_ns)
        return request.params

    def notified(self, event: Event, message: Message, time_ns: int) -> None:
        if event["method"] == jsonrpc.CANCELLED:
            self._cancel(event, message.get("params"), time_ns)
        elif event["method"] in ("notifications/tasks", "notifications/tasks/status"):
            self._task_status(event, message.get("params"), time_ns)

    def waiting_in(self, exchange: int, give_up: bool) -> list[OpenRequest]:
        """The client's unanswered requests in one HTTP exchange."""
        mine = [request for side, request in self.open if side == REQUEST and request.exchange == exchange]
        for request in mine if give_up else ():
            self.open.answer(RESPONSE, request.rpc_id, exchange)
        return mine

    def unanswered(self) -> dict[str, Any]:
        """The fields of an `end` line that name the requests still open."""
        waiting = list(self.open)
        named = [
            {"direction": DIRECTIONS[direction], "event_id": request.event_id, "rpc_id": request.rpc_id}
            | {"method": request.method}
            | ({"tool_name": request.tool_name} if request.tool_name else {})
            | ({"cancelled": True} if request.event_id in self._cancelled else {})
            for direction, request in waiting[-_NAMED_AT_END:]
        ]
        return {"unanswered": named or None, "unanswered_count": len(waiting) + self.open.forgotten or None}

    def _cancel(self, event: Event, params: Any, time_ns: int) -> None:
        """The request stays open, since the other side may answer it all the same."""
        rpc_id = params.get("requestId") if isinstance(params, dict) else None
        request = self.open.find(DIRECTIONS.index(event["direction"]), rpc_id)
        if request and request.method not in jsonrpc.NEEDS_NO_REPLY:
            link_to_request(event, request, time_ns)
            event |= {"method": jsonrpc.CANCELLED, "outcome": "cancelled"}
            self._cancelled[request.event_id] = None
            if len(self._cancelled) > MAX_OPEN:
                self._cancelled.popitem(last=False)

    def _task_status(self, event: Event, task: Any, time_ns: int) -> None:
        if not isinstance(task, dict):
            return
        if "result" in task or "error" in task:
            self._task_ended(event, task.get("taskId"), jsonrpc.outcome_of(task), time_ns)
        elif outcome := _TASK_ENDINGS.get(str(task.get("status"))):
            self._task_ended(event, task.get("taskId"), outcome, time_ns)

    def _task_ended(self, event: Event, task_id: Any, outcome: Outcome, time_ns: int) -> None:
        if call := self._tasks.get(brief(task_id)):
            if "request_event_id" in event:
                event["poll_event_id"] = event["request_event_id"]
            method = event["method"]
            link_to_request(event, call, time_ns)
            event |= {"method": method, "outcome": outcome}


def link_to_request(event: Event, request: OpenRequest, time_ns: int) -> None:
    event["method"] = request.method
    if request.tool_name is not None:
        event["tool_name"] = request.tool_name
    event["request_event_id"] = request.event_id
    event["duration_ms"] = request.milliseconds_until(time_ns)


def _is_method_not_found(message: Message) -> bool:
    error = message.get("error")
    return isinstance(error, dict) and error.get("code") == jsonrpc.METHOD_NOT_FOUND


def _is_small(value: Any) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and len(value) <= 16384)
