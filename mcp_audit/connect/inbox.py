"""What the server sends: passed to the client, and matched with the requests that wait for it."""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mcp_audit import diagnostics
from mcp_audit.connect.message import Message, Undeliverable, id_key, read

_INTERNAL_ERROR = -32603


class AwaitedReplies:
    """The replies that one message is waiting for."""

    def __init__(self, message: Message, private: bool) -> None:
        self.private = private  # whether they answer a request of ours, which the client must not see
        self.missing = set(message.request_ids)
        # Given a reply, it returns the one to pass on instead, or None to pass it on as it came.
        self.revise: Callable[[dict[str, Any]], dict[str, Any] | None] | None = None
        self.last: dict[str, Any] = {}
        self.complete = asyncio.Event()
        if not self.missing:
            self.complete.set()


class Inbox:
    def __init__(self, write: Callable[[bytes], None]) -> None:
        self._write = write
        self._waiting: dict[str, AwaitedReplies] = {}

    @contextmanager
    def expect(self, message: Message, private: bool = False) -> Iterator[AwaitedReplies]:
        replies = AwaitedReplies(message, private)
        self._waiting |= dict.fromkeys(replies.missing, replies)
        try:
            yield replies
        finally:
            for key in replies.missing:
                if self._waiting.get(key) is replies:
                    del self._waiting[key]

    def deliver(self, data: bytes) -> None:
        message = read(data)
        if not message.members:
            if data.strip():
                diagnostics.say("warning", f"dropped {len(data)} bytes from the server that are not JSON-RPC")
            return
        private = False
        for member in message.members:
            key = id_key(member.get("id"))
            if "method" not in member and (replies := self._waiting.pop(key, None)):
                private, replies.last = replies.private, member
                if replies.revise and message.body and (revised := replies.revise(member)):
                    data = json.dumps(revised).encode()
                replies.missing.discard(key)
                if not replies.missing:
                    replies.complete.set()
        if not private:
            # In JSON a raw line break can only be spacing, and on stdio it would end the message.
            self._write(data.strip().replace(b"\r", b" ").replace(b"\n", b" ") + b"\n")

    def fail(self, replies: AwaitedReplies, failure: Undeliverable) -> None:
        """Send the client an error on the server's behalf, so that it does not wait for ever."""
        error = failure.error or {"code": _INTERNAL_ERROR, "message": f"mcp-audit connect: {failure}"}
        for key in sorted(replies.missing):
            self.deliver(f'{{"jsonrpc":"2.0","id":{key},"error":{json.dumps(error)}}}'.encode())
