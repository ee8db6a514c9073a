"""Copy first, then forward, on an event loop that must never wait for the recorder."""

import asyncio
from collections import deque
from collections.abc import Callable

from mcp_audit.recorder.frames import Frame
from mcp_audit.tap.link import RecorderPipe

Action = Callable[[], None]


class Side(asyncio.Protocol):
    """One of our two sockets, which several things may each want to stop reading from."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self._holds: set[str] = set()

    def hold(self, reason: str) -> None:
        if not self._holds and not self.transport.is_closing():
            self.transport.pause_reading()
        self._holds.add(reason)

    def release(self, reason: str) -> None:
        if reason in self._holds:
            self._holds.remove(reason)
            if not self._holds and not self.transport.is_closing():
                self.transport.resume_reading()


class RecorderFeed:
    def __init__(self, link: RecorderPipe) -> None:
        self._link = link
        self._waiting: deque[tuple[list[Frame], Action, Side]] = deque()
        self._drainer: asyncio.Task[None] | None = None

    def send(self, batch: list[Frame], then: Action, source: Side) -> None:
        """Run `then` once the frames are in the pipe. Until that can be, nothing more is read from `source`."""
        if not self._waiting:
            rest = self._link.offer(batch) if batch else None
            if rest is None:
                return then()
            self._drainer = asyncio.create_task(
                self._drain(asyncio.get_running_loop().run_in_executor(None, rest))
            )
            batch = []
        source.hold("recorder")
        self._waiting.append((batch, then, source))
        return None

    async def drained(self) -> None:
        while self._drainer and not self._drainer.done():
            await self._drainer

    async def _drain(self, first: "asyncio.Future[None]") -> None:
        await first
        sources = set()
        while self._waiting:
            batch, then, source = self._waiting[0]
            if batch and (rest := self._link.offer(batch)):
                await asyncio.to_thread(rest)
            sources.add(source)
            then()
            self._waiting.popleft()
        for source in sources:
            source.release("recorder")
