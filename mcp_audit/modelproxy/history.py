"""Every request resends the conversation; this finds the new items, so each is recorded once. No I/O.

Repeated items give way to `{"recorded_in": EVENT_ID, "start": I, "count": N}`: items I to I+N-1 of the same
list in that request as it was sent, or of that reply's output. Each request becomes the home of all that it
holds, so a conversation of any length shrinks to a pointer or two.
"""

import hashlib
from collections import Counter, OrderedDict
from collections.abc import Sequence
from typing import Any

from mcp_audit.modelproxy.api import Json
from mcp_audit.pins.fingerprint import canonical

MAX_ITEMS = 50_000

# Clients add, drop and move these as they send an item back; they tell the model nothing.
_BOOKKEEPING = frozenset(
    {"cache_control", "index", "parsed", "parsed_arguments", "parsed_output", "status", "thoughtSignature"}
)
_NESTED = ("content", "tool_calls", "function", "parts")

Key = tuple[bytes, int]  # an item's content, and how many times it has occurred in the list so far


class SeenMessages:
    def __init__(self) -> None:
        self._homes: OrderedDict[Key, tuple[str, int]] = OrderedDict()

    def home_of(self, key: Key) -> tuple[str, int] | None:
        return self._homes.get(key)

    def settle(self, keys: Sequence[Key], event_id: str) -> None:
        for index, key in enumerate(keys):
            self._homes[key] = (event_id, index)
            self._homes.move_to_end(key)
        while len(self._homes) > MAX_ITEMS:
            self._homes.popitem(last=False)


class MessageList:
    """One list of one request: its conversation, its tools or its system prompt."""

    def __init__(self, history: SeenMessages, member: str) -> None:
        self._history = history
        self._member = member
        self._said: Counter[bytes] = Counter()

    def shorten(self, items: Sequence[Any], event_id: str, keep_last: bool) -> tuple[list[Any], list[int]]:
        """The list to record, and the places in it of the items that are new.

        `keep_last` is for a conversation, whose last item is being said now even if it was said before.
        """
        keys = list(map(self._key, items))
        recorded: list[Any] = []
        new = []
        run: Json | None = None
        for index, (item, key) in enumerate(zip(items, keys, strict=True)):
            home = None if keep_last and index == len(items) - 1 else self._history.home_of(key)
            if home is None:
                new.append(len(recorded))
                recorded.append(item)
                run = None
            elif run and home == (run["recorded_in"], run["start"] + run["count"]):
                run["count"] += 1
            else:
                recorded.append(run := {"recorded_in": home[0], "start": home[1], "count": 1})
        self._history.settle(keys, event_id)
        return recorded, new

    def answered(self, outputs: Sequence[Json], event_id: str) -> None:
        self._history.settle(list(map(self._key, outputs)), event_id)

    def _key(self, item: Any) -> Key:
        digest = hashlib.sha256(canonical([self._member, _gist(item)]).encode()).digest()[:16]
        self._said[digest] += 1
        return digest, self._said[digest]


def _gist(item: Any) -> Any:
    """An item without its bookkeeping. A tool's input is left as it is, since any difference there matters."""
    if isinstance(item, list):
        return list(map(_gist, item))
    if not isinstance(item, dict):
        return item
    gist = {
        key: value for key, value in item.items() if key not in _BOOKKEEPING and value not in (None, "", [])
    }
    if isinstance(gist.get("content"), str):
        gist["content"] = [{"type": "text", "text": gist["content"]}]
    if isinstance(call := gist.get("functionCall"), dict):
        # Gemini gives a call no id, so the client makes one up.
        gist["functionCall"] = {key: value for key, value in call.items() if key != "id"}
    return {key: _gist(value) if key in _NESTED else value for key, value in gist.items()}
