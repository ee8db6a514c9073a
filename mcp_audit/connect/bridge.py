"""Sending the client's messages to the server in a safe order, over whichever transport the server uses."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from mcp_audit import diagnostics
from mcp_audit.connect.http_sse import HttpSse
from mcp_audit.connect.inbox import AwaitedReplies, Inbox
from mcp_audit.connect.link import RemoteHttp
from mcp_audit.connect.message import Message, SessionLost, Undeliverable, id_key, own_request, read
from mcp_audit.connect.streamable import Streamable

_INITIALIZED = read(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')
# Seconds to wait for replies after the client has closed its end, as a shell pipeline does.
_LAST_REPLIES = 30.0


class Bridge:
    def __init__(self, link: RemoteHttp, inbox: Inbox, transport: str) -> None:
        self._link, self._inbox = link, inbox
        self._transport: Streamable | HttpSse = (HttpSse if transport == "sse" else Streamable)(link, inbox)
        self._may_fall_back = transport == "auto"
        self._exchanges: dict[asyncio.Task[None], Message] = {}
        self._barrier: asyncio.Task[None] | None = None
        self._handshake: Message | None = None
        self._renewal: asyncio.Task[None] | None = None

    async def relay(self, lines: AsyncIterator[bytes]) -> None:
        async for line in lines:
            self._take(read(line))
        due = [task for task, message in self._exchanges.items() if message.method != "subscriptions/listen"]
        if due:
            await asyncio.wait(due, timeout=_LAST_REPLIES)

    async def close(self) -> None:
        for task in self._exchanges:
            task.cancel()
        with suppress(Undeliverable, TimeoutError):
            async with asyncio.timeout(1.5):
                await self._transport.close()
                await self._link.close()

    def _take(self, message: Message) -> None:
        if message.method == "notifications/cancelled" and not self._cancel(message):
            return
        # The server may need this reply to finish the handshake, so a reply is never held back.
        is_reply = bool(message.body) and message.method is None
        task = asyncio.create_task(self._exchange(message, None if is_reply else self._barrier))
        self._exchanges[task] = message
        task.add_done_callback(self._exchanges.pop)
        # Requests run side by side, but none may overtake the handshake or a notification.
        if message.method == "initialize" or not (is_reply or message.request_ids):
            self._barrier = task

    def _cancel(self, notice: Message) -> bool:
        """Stop waiting for a request. Returns whether the server is to get the notice too.

        Without a handshake it is not: there, closing the request's connection is the cancellation.
        """
        named = [id_key(notice.params.get("requestId"))]
        for task, request in self._exchanges.items():
            if request.request_ids == named and request.method != "initialize":
                task.cancel()
        return self._handshake is not None

    async def _exchange(self, message: Message, after: "asyncio.Task[None] | None") -> None:
        if message.method == "initialize":
            self._handshake = message
        if after:
            await asyncio.wait([after])
        with self._inbox.expect(message) as replies:
            try:
                await self._send(message, replies)
            except Undeliverable as failure:
                # A refused probe is how a client learns that the server is of an older revision.
                if failure.error is None and not (message.method == "server/discover" and failure.status):
                    diagnostics.say("error", str(failure))
                self._inbox.fail(replies, failure)
            except Exception as error:  # the error's text could quote a header
                diagnostics.say("error", cause := f"internal error: {type(error).__name__}")
                self._inbox.fail(replies, Undeliverable(cause))

    async def _send(self, message: Message, replies: AwaitedReplies) -> None:
        renewal = self._renewal
        if renewal and not renewal.done() and replies.missing:
            await asyncio.wait([renewal])
        try:
            await self._transport.send(message, replies)
        except SessionLost:
            if not (self._handshake and replies.missing):
                raise
            if self._renewal is renewal or self._renewal is None:
                self._renewal = asyncio.create_task(self._renew(self._handshake))
            await asyncio.shield(self._renewal)
            await self._transport.send(message, replies)
        except Undeliverable as refusal:
            if not (
                self._may_fall_back and message.method == "initialize" and refusal.status in (400, 404, 405)
            ):
                raise
            older = HttpSse(self._link, self._inbox)
            try:
                await older.open()
            except Undeliverable:
                raise refusal from None
            self._transport, self._may_fall_back = older, False
            await older.send(message, replies)

    async def _renew(self, handshake: Message) -> None:
        """Begin a new session, as an HTTP client would. A stdio client cannot know that the old one expired."""
        diagnostics.say("info", f"{self._link.host} ended the session; starting a new one")
        for message in (own_request("initialize", handshake.params), _INITIALIZED):
            with self._inbox.expect(message, private=True) as replies:
                await self._transport.send(message, replies)
