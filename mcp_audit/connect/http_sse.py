"""The HTTP+SSE transport of revision 2024-11-05: one stream carries every reply."""

import asyncio

import httpx2

from mcp_audit.connect.inbox import AwaitedReplies, Inbox
from mcp_audit.connect.link import MAX_MESSAGE, RemoteHttp, body_of, events_of, is_event_stream
from mcp_audit.connect.message import Message, SessionLost, Undeliverable
from mcp_audit.wire.sse import SseReader


class HttpSse:
    def __init__(self, link: RemoteHttp, inbox: Inbox) -> None:
        self._link, self._inbox = link, inbox
        self._stream: asyncio.Task[Undeliverable] | None = None  # its result says why the stream ended
        self._endpoint = link.url
        self._ready = asyncio.Event()
        self._in_session = False

    async def open(self) -> "asyncio.Task[Undeliverable]":
        """The running stream, once it has named the endpoint. Raises Undeliverable."""
        if self._stream is None or self._stream.done():
            self._ready = asyncio.Event()
            self._stream = asyncio.create_task(self._read_stream())
        await _unless_ended(self._ready, stream := self._stream)
        return stream

    async def send(self, message: Message, replies: AwaitedReplies) -> None:
        """Returns once every request in `message` is answered. Raises Undeliverable."""
        if self._in_session and self._stream and self._stream.done() and message.method != "initialize":
            raise SessionLost(str(self._stream.result()))
        stream = await self.open()
        self._in_session |= message.method == "initialize"
        headers, interactive = {"content-type": "application/json"}, bool(replies.missing)
        async with self._link.request("POST", self._endpoint, headers, message.data, interactive) as response:
            if not response.is_success:
                raise await self._link.refusal(response)
            await body_of(response)
        await _unless_ended(replies.complete, stream)

    async def close(self) -> None:
        if self._stream:
            self._stream.cancel()

    async def _read_stream(self) -> Undeliverable:
        link = self._link
        try:
            async with link.request("GET", link.url, {"accept": "text/event-stream"}, None, True) as response:
                if not is_event_stream(response):
                    return await link.refusal(response)
                async for name, data in events_of(response, SseReader(MAX_MESSAGE)):
                    if name == "message":
                        self._inbox.deliver(data)
                    elif name == "endpoint":
                        endpoint = response.url.join(data.decode(errors="replace").strip())
                        if not link.is_same_server(endpoint):
                            return Undeliverable(f"{link.host} asks for messages to go to another server")
                        self._endpoint = endpoint
                        self._ready.set()
        except Undeliverable as failure:
            return failure
        except httpx2.InvalidURL:
            return Undeliverable(f"{link.host} names an endpoint that is not a URL")
        return Undeliverable(f"{link.host} closed its event stream")


async def _unless_ended(event: asyncio.Event, stream: "asyncio.Task[Undeliverable]") -> None:
    waiter = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([waiter, stream], return_when=asyncio.FIRST_COMPLETED)
    finally:
        waiter.cancel()
    if not event.is_set():
        raise stream.result()
