"""The listening socket of the HTTP tap, the dashboard and the team server."""

import errno
import os
import socket

from mcp_audit.errors import AuditError
from mcp_audit.wire.address import join_address


def open_listener(host: str, port: int, or_any_port: bool = False) -> socket.socket:
    """Listen on an address. With `or_any_port`, a free port is used if `port` is taken."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        if or_any_port and error.errno == errno.EADDRINUSE:
            return open_listener(host, 0)
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise AuditError(
            f"cannot listen on {join_address(host, port)}: {cause}; choose another port with --listen"
        ) from None
    # Accepted sockets inherit this; without it every reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
