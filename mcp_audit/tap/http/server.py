"""Starting an HTTP tap, and listening until it is told to stop."""

import asyncio
import socket
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mcp_audit import diagnostics
from mcp_audit.clients.tap_flags import TapOptions
from mcp_audit.errors import AuditError
from mcp_audit.listener import open_listener
from mcp_audit.system import event_loop, signals
from mcp_audit.tap.http.client import ClientConnection
from mcp_audit.tap.http.dial import Dialer
from mcp_audit.tap.http.guard import Guard
from mcp_audit.tap.http.proxy import Proxy
from mcp_audit.tap.http.target import Target
from mcp_audit.tap.link import RecorderPipe
from mcp_audit.tap.options import prepare
from mcp_audit.wire.address import is_loopback, join_address, parse_address

if TYPE_CHECKING:
    from mcp_audit.log.event import Source


class Listening(NamedTuple):
    address: str
    auth_token: str | None = None
    allow_remote: bool = False
    allow_hosts: Sequence[str] = ()
    allow_origins: Sequence[str] = ()


def serve(
    url: str,
    listening: Listening,
    options: TapOptions,
    *,
    source: "Source" = "http",
    recorder_module: str = "mcp_audit.recorder",
    target: Target | None = None,
) -> None:
    """Relay until told to stop. Access rules are about MCP, so only that `source` gets a gate."""
    target = target or Target(url)
    host, port = parse_address(listening.address)
    if not (is_loopback(host) or listening.auth_token or listening.allow_remote):
        raise AuditError(
            f"{listening.address} can be reached from other machines, which could then use the target as you; "
            "add --auth-token TOKEN, or --allow-remote to accept that"
        )
    settings, setup = prepare(options, source, target=url.strip())
    dialer = Dialer(target)
    guard = Guard(host, listening.auth_token, listening.allow_hosts, listening.allow_origins)
    with open_listener(host, port) as sock:
        link, gate = RecorderPipe(setup, recorder_module), None
        try:
            proxy = Proxy(target, dialer, guard, link)
            if source == "http" and settings.needs_gate:
                from mcp_audit.tap.gate.judging import Gate
                from mcp_audit.tap.http.gate import hold

                gate = Gate(settings, setup, options, link.is_recording)
                proxy.hold = partial(hold, gate)
            link.is_recording()
            event_loop.run(_listen(proxy, sock))
        finally:
            if gate:
                gate.close("the proxy was stopped")
            link.close({"reason": "stopped"})


async def _listen(proxy: Proxy, sock: socket.socket) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    signals.on_stop(lambda: loop.is_closed() or loop.call_soon_threadsafe(stop.set))
    server = await loop.create_server(lambda: ClientConnection(proxy), sock=sock, backlog=1024)
    diagnostics.say("info", f"listening on http://{join_address(*sock.getsockname()[:2])}")
    await stop.wait()
    server.close()
    for end_connection in list(proxy.on_stop):
        end_connection()
    await proxy.feed.drained()
