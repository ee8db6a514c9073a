"""What all the connections of one HTTP tap share."""

import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

from mcp_audit import diagnostics
from mcp_audit.tap.http.dial import Dialer
from mcp_audit.tap.http.feed import RecorderFeed
from mcp_audit.tap.http.guard import Guard
from mcp_audit.tap.http.heads import RequestHead
from mcp_audit.tap.http.target import Target
from mcp_audit.tap.link import RecorderPipe

if TYPE_CHECKING:
    from mcp_audit.tap.http.gate import HeldRequest


class Proxy:
    def __init__(self, target: Target, dialer: Dialer, guard: Guard, link: RecorderPipe) -> None:
        self.target, self.dialer, self.guard = target, dialer, guard
        self.feed = RecorderFeed(link)
        self.numbers = itertools.count(1)  # of connections and exchanges
        self.on_stop: set[Callable[[], None]] = set()  # each ends one client's connection
        self.hold: Callable[[int, RequestHead], HeldRequest | None] | None = None
        self._explained_oauth = False

    def saw_challenge(self, challenge: bytes, had_credentials: bool) -> None:
        challenge = challenge.lower()
        is_login = b"resource_metadata" in challenge or (
            challenge.startswith(b"bearer") and not had_credentials
        )
        if is_login and not self._explained_oauth:
            self._explained_oauth = True
            diagnostics.say(
                "warning",
                "the server asks for an OAuth login, which cannot cross a proxy on another origin. Have the client "
                "send an Authorization header, or use `mcp-audit run -- mcp-audit connect URL`",
            )
