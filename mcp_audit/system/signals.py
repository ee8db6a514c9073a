"""Letting a wrapped server get the signals, and die the death, that it would have without us."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

if sys.platform == "win32":
    _PASSED_ON = (signal.SIGINT, signal.SIGBREAK)
    _STOPPING = _PASSED_ON
else:
    _STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    _PASSED_ON = (*_STOPPING, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)

_WITNESS_WAIT = 0.05
_STOPPING_SECONDS = 30.0  # a server that lives longer after a signal did not end because of it


class SignalRelay:
    """Passes on the signals that were sent to this process alone.

    One sent to the whole group has reached the server already, and a second Ctrl-C means "skip the clean-up"
    to many programs. Nothing in a signal says which kind it is, so an idle `cat` in the group stands witness:
    if it died too, the signal was for everyone. On Windows, console events always reach everyone.
    """

    def __init__(self, server: "subprocess.Popen[bytes]") -> None:
        self._server = server
        self._witness: subprocess.Popen[bytes] | None = None
        self._stopping_until = 0.0
        self._caught = _catch(_PASSED_ON, self._pass_on)

    @property
    def was_stopped(self) -> bool:
        """Whether we, and so the server, have just been told to stop."""
        return time.monotonic() < self._stopping_until

    def summon_witness(self) -> None:
        self._dismiss_witness()
        if sys.platform != "win32":
            with suppress(OSError):
                self._witness = subprocess.Popen(
                    ["/bin/sh", "-c", "ulimit -c 0; exec cat"],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    env={"PATH": os.defpath},
                )

    def close(self) -> None:
        for number in self._caught:
            signal.signal(number, signal.SIG_DFL)
        self._dismiss_witness()

    def _dismiss_witness(self) -> None:
        witness, self._witness = self._witness, None
        if witness and witness.stdin:
            witness.stdin.close()
            witness.kill()
            with suppress(subprocess.TimeoutExpired):
                witness.wait(1)

    def _pass_on(self, number: int) -> None:
        if number in _STOPPING:
            self._stopping_until = time.monotonic() + _STOPPING_SECONDS
        if sys.platform == "win32":
            return
        witness, for_everyone = self._witness, False
        if witness:
            # If the signal reached the witness, its exit status names that signal, even when it is too slow to
            # exit by itself and `summon_witness` kills it.
            with suppress(subprocess.TimeoutExpired):
                witness.wait(_WITNESS_WAIT)
            self.summon_witness()
            for_everyone = witness.returncode == -number
        with suppress(ProcessLookupError):
            if not for_everyone or os.getpgid(self._server.pid) != os.getpgrp():
                os.kill(self._server.pid, number)


def on_stop(callback: Callable[[], object]) -> None:
    """Call back on Ctrl-C, SIGTERM and SIGHUP."""
    _catch(_STOPPING, lambda _: callback())


def ignore_stop() -> None:
    """For a helper process that must finish its work when everything around it is told to stop."""
    for number in _STOPPING:
        signal.signal(number, signal.SIG_IGN)


def signal_name(status: int) -> str | None:
    """The signal behind a `Popen.returncode`, if any."""
    if status >= 0 or sys.platform == "win32":
        return None
    try:
        return signal.Signals(-status).name
    except ValueError:
        return str(-status)


def exit_as(status: int) -> NoReturn:
    """End this process the way that a `Popen.returncode` says another one ended."""
    if sys.platform == "win32":
        os._exit(status - 2**32 if status >= 2**31 else status)
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def _catch(numbers: tuple[signal.Signals, ...], handler: Callable[[int], object]) -> list[signal.Signals]:
    # What was ignored at our start, as under nohup, stays ignored.
    caught = [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
    for number in caught:
        signal.signal(number, lambda got, _: handler(got))
    return caught
