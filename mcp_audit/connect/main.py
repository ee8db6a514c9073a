"""The `connect` process: its standard streams, its signals, and where its tokens are stored."""

import asyncio
import hashlib
import os
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import suppress

from mcp_audit.connect.bridge import Bridge
from mcp_audit.connect.inbox import Inbox
from mcp_audit.connect.link import RemoteHttp
from mcp_audit.connect.message import Undeliverable
from mcp_audit.connect.target import RemoteServer
from mcp_audit.errors import AuditError
from mcp_audit.settings import defaults


def serve(target: RemoteServer) -> None:
    # A browser that we start inherits the standard streams, and must not read or write the protocol.
    source, sink = os.dup(0), os.dup(1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    with suppress(asyncio.CancelledError):
        asyncio.run(_serve(target, source, sink))


def log_in(target: RemoteServer) -> None:
    from mcp_audit.connect.login import Login

    try:
        asyncio.run(Login(target, _token_dir(target)).log_in())
    except Undeliverable as failure:
        raise AuditError(str(failure)) from None


def log_out(target: RemoteServer) -> str:
    """Forget the server's tokens, and return a message that says what happened."""
    if not os.path.isdir(_token_dir(target)):
        return "There is no login for this URL."
    from mcp_audit.connect.login import Login

    revoked = False
    with suppress(Undeliverable):
        revoked = asyncio.run(Login(target, _token_dir(target)).log_out())
    return (
        f"Deleted the tokens for {target.host}; the server {'revoked' if revoked else 'did not revoke'} them."
    )


def _token_dir(target: RemoteServer) -> str:
    return os.path.join(
        defaults().state_dir, "oauth", hashlib.sha256(os.fsencode(target.url)).hexdigest()[:32]
    )


async def _serve(target: RemoteServer, source: int, sink: int) -> None:
    loop = asyncio.get_running_loop()

    def write(line: bytes) -> None:
        # Blocking is the backpressure: while the client does not read, neither do we.
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[os.write(sink, rest) :]
        except OSError:
            relay.cancel()

    bridge = Bridge(RemoteHttp(target, _token_dir(target)), Inbox(write), target.transport)
    relay = asyncio.create_task(bridge.relay(_lines(source)))
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: loop.is_closed() or loop.call_soon_threadsafe(relay.cancel))
    try:
        await relay
    finally:
        await bridge.close()


async def _lines(source: int) -> AsyncIterator[bytes]:
    """Yield the input's lines. A thread reads them, which works for pipes, files and consoles on every system."""
    loop = asyncio.get_running_loop()
    queue: asyncio.Queue[bytes] = asyncio.Queue()

    def read() -> None:
        with suppress(RuntimeError):
            with suppress(OSError), open(source, "rb") as file:
                for line in file:
                    loop.call_soon_threadsafe(queue.put_nowait, line)
            loop.call_soon_threadsafe(queue.put_nowait, b"")

    threading.Thread(target=read, name="stdin", daemon=True).start()
    while line := await queue.get():
        if line.strip():
            yield line.rstrip(b"\r\n")
