"""Work that a process of its own does, so that no call waits for it and it can outlast the process that asked."""

import json
import os
import sys
from typing import TYPE_CHECKING, Any

from mcp_audit import diagnostics
from mcp_audit._version import OTHER_VERSION, RESTART
from mcp_audit.settings import Settings, from_plain
from mcp_audit.system import processes

if TYPE_CHECKING:
    from subprocess import Popen

_latest: "dict[str, Popen[bytes]]" = {}  # by module
_refused: set[str] = set()


def start(module: str, settings: Settings, **orders: Any) -> "Popen[bytes]":
    """Run a module that begins with `read_orders`. Raises OSError if it cannot be started."""
    if module in _latest and _latest[module].returncode == OTHER_VERSION and module not in _refused:
        _refused.add(module)
        diagnostics.say("alert", RESTART)
    # The orders go over a pipe, since a sink's URL is a secret and anyone can list a process's arguments.
    # The access rules stay behind: they might overfill the pipe, and make us wait for the process to start.
    data = json.dumps([settings._replace(access=None)._asdict(), orders]).encode()
    environment = os.environ | {"MCP_AUDIT_HOME": settings.home}
    _latest[module] = processes.spawn_detached(processes.own_command(module), environment, data)
    return _latest[module]


def read_orders() -> tuple[Settings, dict[str, Any]]:
    """What `start` was given. Also leaves the working directory, which its owner may want to remove."""
    settings, orders = json.loads(sys.stdin.buffer.read())
    os.chdir(os.path.abspath(os.sep))
    return from_plain(settings), orders
