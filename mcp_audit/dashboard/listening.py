"""The uvicorn settings that the local dashboard and the team server share."""

import socket
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.types import ASGIApp


def run_app(app: ASGIApp, listener: socket.socket, **options: Any) -> None:
    """Serve until interrupted. `options` are passed to `uvicorn.Config`."""
    config = uvicorn.Config(
        app, access_log=False, lifespan="off", ws="none", proxy_headers=False, server_header=False, **options
    )
    with suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])
