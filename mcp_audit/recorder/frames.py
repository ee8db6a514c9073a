"""What a tap and its recorder say to each other.

Down the pipe go frames. Back come `Progress`s, one JSON line each, and from a recorder that fails a last line
with the cause.
"""

import os
import struct
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Final, NamedTuple

if TYPE_CHECKING:
    from mcp_audit.log.event import Source

# Type, direction, exchange (0 on stdio), bytes of traffic that the frame stands for, time in ns, length.
HEADER = struct.Struct("<BBQQQI")

DATA = 0  # bytes of a stream or body
EOF = 1  # the stream or body is over; the payload is empty, or says why it was cut
OPEN = 2  # an HTTP head, as JSON
JUDGED = 3  # a whole client message that the gate has seen: its note as JSON, a newline, the message
OWN = 4  # a reply that we made, in the same shape
CLOSED = 5  # the TCP connection of this number is gone
SETUP = 6  # `RecorderSetup`, as JSON; always first. A second, empty one ends the replayed frames
SERVER = 7  # the pid and key of the server, which must not outlive a killed tap; empty once it has exited
END = 8  # the fields of the `end` line, as JSON; always last
STDERR = 9  # bytes of the server's stderr; in place of an exchange, how many were left out just before them

FAILED = b"failed: "

REQUEST, RESPONSE = 0, 1
DIRECTIONS: Final = ("request", "response")

# Type, direction, exchange, bytes of traffic, payload.
Frame = tuple[int, int, int, int, bytes]


def report_failure(cause: str) -> None:
    """Tell the tap why this recorder is about to exit."""
    with suppress(OSError):
        os.write(1, FAILED + " ".join(cause.split())[:300].encode(errors="replace") + b"\n")


class Progress(NamedTuple):
    """How far the recorder has got."""

    read: int  # bytes of the pipe that it has dealt with
    healthy: bool  # whether the log can be written
    cursor: list[Any]  # a place in the log
    settled: list[int]  # bytes of traffic per direction that the log accounts for, up to that place
    started: bool  # whether the `start` line is before that place


class Takeover(NamedTuple):
    """What a recorder must know when another one came before it."""

    reason: str
    cause: str
    report: Progress | None  # the last one from any earlier recorder
    forwarded: list[int]  # bytes of traffic per direction so far
    unfinished: list[list[int]]  # the direction and exchange of each stream that stands inside a message


class RecorderSetup(NamedTuple):
    settings: dict[str, Any]
    source: "Source"
    session_id: str
    began: int
    server_name: str | None
    client_id: str
    command: list[str] | None
    target: str | None
    metrics_listen: str | None
    diagnostics: dict[str, Any]
    cwd: str | None  # the tap's, for which `${project}` stands
    agent_process: str  # the key of the process that started the tap
    rules_read_session: bool  # whether the gate asks about what the recorders have seen
    takeover: Takeover | None = None

    def name_of_server(self) -> str:
        """The name that the user gave, or else one derived from the URL or the command."""
        if self.server_name:
            return self.server_name
        from mcp_audit.clients.server_names import name_of_command, name_of_url

        return name_of_url(self.target) if self.target else name_of_command(self.command or [""])


def read_setup(payload: bytes) -> RecorderSetup:
    from mcp_audit.wire import exact

    setup = RecorderSetup(*exact.loads(payload))
    if not setup.takeover:
        return setup
    reason, cause, report, forwarded, unfinished = setup.takeover
    return setup._replace(
        takeover=Takeover(reason, cause, report and Progress(*report), forwarded, unfinished)
    )


def read_server(payload: bytes) -> tuple[int, str]:
    """The pid and the key in a SERVER frame that is not empty."""
    pid, _, key = payload.decode().partition(" ")
    return int(pid), key
