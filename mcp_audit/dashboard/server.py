"""Serving the local dashboard on a loopback socket."""

import socket
import threading
import webbrowser
from collections.abc import Callable

from starlette.applications import Starlette
from starlette.types import ASGIApp

from mcp_audit.approvals.queue import local_user
from mcp_audit.dashboard import api, replies
from mcp_audit.dashboard.guard import SIGN_IN, DashboardGuard, Keys
from mcp_audit.dashboard.listening import run_app
from mcp_audit.dashboard.local import LocalBackend
from mcp_audit.errors import AuditError
from mcp_audit.listener import open_listener
from mcp_audit.wire.address import is_loopback, join_address, parse_address

DEFAULT_ADDRESS = "127.0.0.1:7878"


def application(backend: LocalBackend, keys: Keys) -> ASGIApp:
    routes = [*api.routes(backend), *backend.routes(), replies.post(SIGN_IN, keys.sign_in), *replies.files()]
    return DashboardGuard(Starlette(routes=routes), keys, local_user("dashboard"))


def listen(address: str | None) -> socket.socket:
    """Listen on loopback. If no address is given and the default port is taken, a free port is used."""
    host, port = parse_address(address or DEFAULT_ADDRESS)
    if not is_loopback(host):
        raise AuditError(
            f"the dashboard listens on loopback only, not on {host}; reach it through "
            "`ssh -L`, or run `mcp-audit collect` for a team"
        )
    return open_listener(host, port, or_any_port=address is None)


def serve(
    backend: LocalBackend, listener: socket.socket, announce: Callable[[str], None], browse: bool
) -> None:
    keys = Keys()
    url = f"http://{join_address(*listener.getsockname()[:2])}/?token="
    announce(url + keys.token)
    backend.indexing.start()
    backend.chain.start()
    if browse:
        threading.Thread(target=webbrowser.open, args=[url + keys.ticket], daemon=True).start()
    try:
        run_app(application(backend, keys), listener, log_level="warning", timeout_graceful_shutdown=1)
    finally:
        backend.chain.stop()
