"""Matching replies with their requests, in bounded memory."""

from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, NamedTuple

MAX_OPEN = 10_000
_MAX_SAME_ID = 8
_LONGEST_NAME = 200


class OpenRequest(NamedTuple):
    event_id: str
    method: str
    tool_name: str | None
    rpc_id: Any
    time_ns: int
    exchange: int  # the HTTP exchange that carried it; 0 on stdio
    params: Any  # only the little that the reply needs: a list's cursor, a task's id

    def milliseconds_until(self, time_ns: int) -> float:
        return max(0, time_ns - self.time_ns) // 1000 / 1000


class OpenRequests:
    """One connection's unanswered requests. Each side numbers its own, and 1 is not "1"."""

    def __init__(self) -> None:
        self._open: OrderedDict[tuple[int, Any], list[OpenRequest]] = OrderedDict()
        self.forgotten = 0  # the oldest make room when there are too many

    def __iter__(self) -> Iterator[tuple[int, OpenRequest]]:
        return ((direction, request) for (direction, _), same in self._open.items() for request in same)

    def add(self, direction: int, rpc_id: Any, request: OpenRequest) -> None:
        same = self._open.setdefault((direction, rpc_id if type(rpc_id) is int else _key(rpc_id)), [])
        same.append(request)
        if len(same) > _MAX_SAME_ID:
            del same[0]
            self.forgotten += 1
        elif len(self._open) > MAX_OPEN:
            self.forgotten += len(self._open.popitem(last=False)[1])

    def answer(self, direction: int, rpc_id: Any, exchange: int) -> OpenRequest | None:
        """Take the request that a reply going in `direction` is for: the one of its exchange, else the oldest."""
        key = (1 - direction, _key(rpc_id))
        same = self._open.get(key)
        if not same:
            return None
        if len(same) == 1:
            return self._open.pop(key)[0]
        return same.pop(next((i for i, request in enumerate(same) if request.exchange == exchange), 0))

    def find(self, direction: int, rpc_id: Any) -> OpenRequest | None:
        """The latest open request with this id that went in `direction`. It stays open."""
        same = self._open.get((direction, _key(rpc_id)))
        return same[-1] if same else None


def brief(value: Any) -> Any:
    """What is worth holding on to of an id or a name, which a peer can make as long as it likes."""
    if value is None or type(value) is int:
        return value
    return value[:_LONGEST_NAME] if isinstance(value, str) else str(value)[:_LONGEST_NAME]


def _key(rpc_id: Any) -> Any:
    if (
        type(rpc_id) is int
        or isinstance(rpc_id, float)
        or (type(rpc_id) is str and len(rpc_id) <= _LONGEST_NAME)
    ):
        return rpc_id
    return type(rpc_id), hash(repr(rpc_id))
