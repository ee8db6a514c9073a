"""The stdio tap: a thread for each direction, which copies a chunk to the recorder and then passes it on."""

import os
import subprocess
import threading
from collections.abc import Callable
from typing import NoReturn

from mcp_audit import diagnostics
from mcp_audit.clients.tap_flags import TapOptions
from mcp_audit.errors import AuditError
from mcp_audit.recorder.frames import EOF, REQUEST, RESPONSE, SERVER
from mcp_audit.settings import Settings
from mcp_audit.system import pipes, processes, signals
from mcp_audit.system.ancestry import process_key
from mcp_audit.tap.link import RecorderPipe
from mcp_audit.tap.options import prepare
from mcp_audit.tap.stderr import StderrRelay

# How long, after the server's exit, we wait on an output pipe that some process it started still holds open.
_GRACE_TICKS, _TICK = 10, 0.03


class Pump(threading.Thread):
    """Moves one direction's bytes, and passes on the end of the stream, whichever side ends it."""

    def __init__(
        self, source: int, sink: int, relay: Callable[[bytes], None], finish: Callable[[], None]
    ) -> None:
        super().__init__(daemon=True)
        self.source = source
        self.waiting = False
        self.source_ended = False
        self._sink, self._relay, self._finish = sink, relay, finish

    def run(self) -> None:
        try:
            read, relay = pipes.reader(self.source), self._relay
            while True:
                self.waiting = True
                chunk = read()
                self.waiting = False
                if not chunk:
                    self.source_ended = True
                    break
                relay(chunk)
        except OSError:
            pipes.hang_up(self.source)
        try:
            self._finish()
        except OSError:
            pass
        finally:
            pipes.hang_up(self._sink)


def run(command: list[str], options: TapOptions) -> NoReturn:
    """Raises AuditError if the server cannot start; otherwise ends this process as the server ended."""
    pipes.prepare_stdio()
    settings, setup = prepare(options, "stdio", command=command)
    link = RecorderPipe(setup)
    try:
        gate = None
        if settings.needs_gate:
            from mcp_audit.tap.gate.judging import Gate

            gate = Gate(settings, setup, options, link.is_recording)
        server = _start(command, settings)
    except AuditError as error:
        link.close({"error": str(error)})
        raise
    relay = signals.SignalRelay(server)
    link.send([(SERVER, 0, 0, 0, f"{server.pid} {process_key(server.pid)}".encode())])
    assert server.stdin and server.stdout
    to_server, from_server = server.stdin.fileno(), server.stdout.fileno()
    pipes.widen(to_server)
    pipes.widen(from_server)
    if gate:
        from mcp_audit.tap.stdio_gate import GatedStreams

        streams = GatedStreams(gate, link, to_server)
        inward = Pump(0, to_server, streams.from_client, streams.client_ended)
        outward = Pump(from_server, 1, streams.from_server, streams.server_ended)
    else:
        inward, outward = (
            _plain_pump(link, REQUEST, 0, to_server),
            _plain_pump(link, RESPONSE, from_server, 1),
        )
    stderr = StderrRelay(server.stderr.fileno(), link) if server.stderr else None
    inward.start()
    outward.start()
    relay.summon_witness()

    status = server.wait()
    client_left = inward.source_ended and status == 0  # a server that fails has crashed all the same
    relay.close()
    link.send([(SERVER, 0, 0, 0, b"")])
    _drain(outward)
    # Whatever the server left running must not talk to the client once the log is closed.
    pipes.hang_up(1)
    pipes.hang_up(to_server)
    if stderr:
        stderr.drain()
    killed_by = signals.signal_name(status)
    ending: dict[str, object] = {"signal": killed_by} if killed_by else {"exit_code": status}
    if relay.was_stopped or client_left:
        ending["reason"] = "stopped" if relay.was_stopped else "client_left"
    link.close(ending)
    diagnostics.flush(0.3)
    if stderr:
        stderr.hand_over()
    signals.exit_as(status)


def _plain_pump(link: RecorderPipe, direction: int, source: int, sink: int) -> Pump:
    copy, write = link.copy, pipes.write_all

    def relay(chunk: bytes) -> None:
        copy(direction, chunk)
        write(sink, chunk)

    return Pump(source, sink, relay, lambda: link.send([(EOF, direction, 0, 0, b"")]))


def _start(command: list[str], settings: Settings) -> "subprocess.Popen[bytes]":
    env = processes.inherited_environment()
    for name in settings.secret_env:
        env.pop(name, None)
    try:
        return subprocess.Popen(
            processes.resolve_command(command),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A server may draw on a terminal or ask a question there, so it keeps one.
            stderr=None if os.isatty(2) else subprocess.PIPE,
            bufsize=0,
            env=env,
            **processes.INHERIT,
        )
    except OSError as error:
        # A whole command line given as one word may hold a secret, so only its first word is shown.
        program, *rest = command[0].split(None, 1) or ['""']
        if not isinstance(error, FileNotFoundError):
            fix = f"{error.strerror}; check that it is an executable program"
        elif os.path.exists(command[0]):
            fix = "its interpreter was not found; check its first line"
        elif rest:
            fix = "command not found; give the program and each of its arguments as separate words"
        else:
            fix = "command not found; install it, or give its full path"
        raise AuditError(f"cannot start {program}{' …' if rest else ''}: {fix}") from None
    except ValueError as error:
        raise AuditError(f"cannot start {command[0]}: {error}") from None


def _drain(outward: Pump) -> None:
    """Pass on all that the server wrote, however slow the client, but do not wait for what it left running."""
    ticks = 0
    while outward.is_alive() and ticks < _GRACE_TICKS:
        outward.join(_TICK)
        ticks += outward.waiting and pipes.has_writer(outward.source)
