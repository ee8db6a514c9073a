"""The pipe to the recorder, and keeping a recorder at the other end of it.

The pipe fills, and holds traffic back, only when the recorder's queue is full. A recorder that dies, or makes no
progress for `stall_timeout`, is replaced; traffic flows on meanwhile, and the new one works out from the totals kept
here what was missed. Until it has, those totals are kept on disk as a `Shortfall`, in case no recorder ever does.
"""

import json
import os
import subprocess
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import sleep, time_ns
from typing import TYPE_CHECKING, Any

from mcp_audit import diagnostics
from mcp_audit.flows.progress import TapProgress
from mcp_audit.recorder import frames
from mcp_audit.recorder.frames import DATA, HEADER, Frame, Progress, RecorderSetup, Takeover
from mcp_audit.settings import from_plain
from mcp_audit.system import memory, pipes, processes
from mcp_audit.system.signals import signal_name
from mcp_audit.tap import watchdog

if TYPE_CHECKING:
    from mcp_audit.log.owed import Shortfall, ShortfallFile

_LAST_TRIES = 3


class RecorderPipe:
    def __init__(self, setup: RecorderSetup, module: str = "mcp_audit.recorder") -> None:
        self._setup = setup
        self._module = module
        self._stall_timeout: float = setup.settings["stall_timeout"]
        self._lock = threading.Lock()
        self._fd = -1
        self._nonblocking = False
        self._sent = 0
        self._forwarded = [0, 0]
        self._last_chunk = [b"\n", b"\n"]  # on stdio
        self._last_bytes: dict[tuple[int, int], bytes] = {}  # of each HTTP body that is under way
        self._replayed: dict[tuple[int, int, int], Frame] = {}  # frames that a new recorder needs too
        self._report: Progress | None = None
        self._reports = 0  # from the current recorder
        self._healthy = False
        self._health_known = threading.Event()
        self._stalled = False
        self._closing = threading.Event()
        self._ending = False
        self._why_failed = ""  # as the current recorder, or the attempt to start it, said
        self._has_worked = False  # whether any recorder got as far as trying the log
        self._shortfall: tuple[ShortfallFile, Shortfall] | None = None
        self._progress = TapProgress(from_plain(setup.settings).state_dir, setup.session_id)
        self._progress.create(setup.agent_process)
        self._recorder = self._start(None)
        self._watcher = threading.Thread(target=self._watch, name="recorder", daemon=True)
        self._watcher.start()
        threading.Thread(target=self._end_stalls, name="stalls", daemon=True).start()

    def is_recording(self) -> bool:
        """Waits, if need be, until the first recorder has said whether it can write the log."""
        return self._healthy or (self._health_known.wait() and self._healthy)

    def copy(self, direction: int, chunk: bytes) -> None:
        """The stdio tap's hot path: `send` for one DATA frame."""
        size = len(chunk)
        with self._lock:
            self._forwarded[direction] += size
            self._last_chunk[direction] = chunk
            if self._shortfall:
                self._update_shortfall()
            now = time_ns()
            self._progress.sent(direction == frames.RESPONSE, now)
            self._write(HEADER.pack(DATA, direction, 0, size, now, size) + chunk)

    def send(self, batch: Iterable[Frame]) -> None:
        """Returns once the frames are in the pipe, or there is no recorder to take them."""
        with self._lock:
            self._write(self._pack(batch))

    def offer(self, batch: list[Frame]) -> Callable[[], None] | None:
        """`send` for an event loop: if it would have to wait, returns the rest of the job, for a thread."""
        if not self._nonblocking or not self._lock.acquire(blocking=False):
            return lambda: self.send(batch)
        data = self._pack(batch)
        try:
            done = os.write(self._fd, data)
        except OSError:
            done = 0
        self._sent += done
        if done == len(data):
            self._lock.release()
            return None

        def finish() -> None:
            self._write(memoryview(data)[done:])
            self._lock.release()

        return finish

    def close(self, ending: dict[str, Any]) -> None:
        """Have the `end` line written, and wait until the log is complete."""
        self.send([(frames.END, 0, 0, 0, json.dumps(ending).encode())])
        self._closing.set()
        self._watcher.join()

    def _pack(self, batch: Iterable[Frame]) -> bytes:
        parts, now = [], time_ns()
        for frame in batch:
            kind, direction, exchange, size, payload = frame
            self._forwarded[direction] += size
            self._progress.sent(direction == frames.RESPONSE and kind != frames.STDERR, now)
            if kind == DATA:
                self._last_bytes[direction, exchange] = payload[-4:]
            elif kind in (frames.OPEN, frames.SERVER, frames.END):
                self._replayed[kind, direction, exchange] = frame
                self._ending = self._ending or kind == frames.END
            elif kind == frames.EOF:
                self._last_bytes.pop((direction, exchange), None)
                if direction == frames.RESPONSE:
                    self._replayed.pop((frames.OPEN, frames.REQUEST, exchange), None)
                    self._replayed.pop((frames.OPEN, frames.RESPONSE, exchange), None)
            parts += [HEADER.pack(kind, direction, exchange, size, now, len(payload)), payload]
        self._update_shortfall()
        return b"".join(parts)

    def _write(self, data: bytes | memoryview) -> None:
        self._sent += len(data)
        try:  # noqa: SIM105 (`suppress` costs a microsecond)
            pipes.write_all(self._fd, data)
        except OSError:
            pass

    def _start(self, failure: tuple[str, str] | None) -> "subprocess.Popen[bytes] | None":
        with self._lock:
            if self._fd >= 0:
                os.close(self._fd)
            self._fd, self._sent, self._reports, self._stalled = -1, 0, 0, False
            self._why_failed = ""
            try:
                theirs, self._fd = pipes.wide_pipe()
                try:
                    command = processes.own_command(self._module)
                    # If we are killed now, the new recorder accounts for the traffic, so no other writer may.
                    held = self._shortfall[0].descriptors_to_share() if self._shortfall else ()
                    recorder = subprocess.Popen(
                        command,
                        stdin=theirs,
                        stdout=subprocess.PIPE,
                        pass_fds=held,
                        env=os.environ | memory.ONE_HEAP,
                        **processes.APART,
                    )
                finally:
                    os.close(theirs)
            except OSError as error:
                self._why_failed = str(error)
                return None
            self._recorder = recorder
            self._nonblocking = pipes.make_nonblocking(self._fd)
            takeover = (
                Takeover(*failure, self._report, self._forwarded, self._unfinished()) if failure else None
            )
            setup = json.dumps(self._setup._replace(takeover=takeover)).encode()
            # The empty frame marks where what is replayed ends and live traffic begins.
            replayed = [*self._replayed.values(), (frames.SETUP, 0, 0, 0, b"")]
            self._write(self._pack([(frames.SETUP, 0, 0, 0, setup), *replayed]))
            return recorder

    def _unfinished(self) -> list[list[int]]:
        lines = [
            [direction, 0] for direction, chunk in enumerate(self._last_chunk) if not chunk.endswith(b"\n")
        ]
        blank_line = (b"\n\n", b"\r\n\r\n")
        return lines + [
            list(stream) for stream, last in self._last_bytes.items() if not last.endswith(blank_line)
        ]

    def _watch(self) -> None:
        pause, last_tries, said = 0.0, _LAST_TRIES, ""
        while True:
            status = self._listen(self._recorder) if self._recorder else 1
            self._recorder, self._healthy = None, False
            self._health_known.set()
            last_tries -= self._ending
            if self._ending and status == 0:
                return self._remove_shortfall()
            reason, cause = failure = self._failure(status)
            self._begin_shortfall(reason, cause)
            # A recorder that fails in the same way at every start gets one alarm.
            if cause != said or self._reports > 1:
                diagnostics.say("alert", f"{cause}; starting another. A gap line will say what is missing")
            said = cause
            if self._ending and not last_tries:
                with self._lock:
                    self._update_shortfall(is_final=True)
                return None
            pause = 0.0 if self._reports > 2 or self._ending else min(pause * 2 + 0.02, 2.0)
            self._closing.wait(pause)
            self._start(failure)

    def _failure(self, status: int) -> tuple[str, str]:
        """The `reason` and `cause` of the gap that a recorder's end leaves."""
        if self._stalled:
            return "recorder_stalled", f"the recorder made no progress for {self._stall_timeout:g} s"
        how = self._why_failed or signal_name(status) or f"exit {status}"
        if self._has_worked or signal_name(status):
            return "recorder_died", f"the recorder died ({how})"
        return "recorder_not_started", f"the recorder cannot start ({how})"

    def _begin_shortfall(self, reason: str, cause: str) -> None:
        from mcp_audit.log import owed

        setup, report, settings = self._setup, self._report, from_plain(self._setup.settings)
        if not self._shortfall:
            details: owed.Details = {"cause": cause, "cursor": report.cursor} if report else {"cause": cause}
            since, logged = (time_ns(), report.settled) if report else (setup.began, [0, 0])
            names = setup.source, setup.session_id, setup.name_of_server()
            shortfall = owed.Shortfall(reason, *names, since, logged)
            with self._lock:
                self._shortfall = owed.ShortfallFile(settings, details), shortfall
                self._update_shortfall()
        owed.remove_superseded(settings, setup.session_id, "log_unwritable")

    def _update_shortfall(self, is_final: bool = False) -> None:
        """The caller holds the lock."""
        if current := self._shortfall:
            file, shortfall = current
            file.update(shortfall._replace(forwarded=self._forwarded, is_final=is_final))

    def _remove_shortfall(self) -> None:
        # This does not wait for the lock, which a write to a stalled recorder may hold.
        shortfall, self._shortfall = self._shortfall, None
        if shortfall:
            shortfall[0].remove()

    def _listen(self, recorder: "subprocess.Popen[bytes]") -> int:
        assert recorder.stdout
        with recorder.stdout:
            for line in recorder.stdout:
                if line.startswith(frames.FAILED):
                    self._why_failed = line.removeprefix(frames.FAILED).decode(errors="replace").strip()
                with suppress(ValueError, TypeError):
                    self._report = Progress(*json.loads(line))
                    self._reports += 1
                    # The first report comes before the first append, so it says nothing of the log yet.
                    if self._reports > 1:
                        self._remove_shortfall()
                        self._healthy, self._has_worked = self._report.healthy, True
                        self._health_known.set()
        return recorder.wait()

    def _end_stalls(self) -> None:
        tick = self._stall_timeout / watchdog.TICKS
        seen, silence = None, None
        while True:
            sleep(tick)
            recorder, report, reports = self._recorder, self._report, self._reports
            owes = self._ending or not (reports and report) or report.read < self._sent
            if not (recorder and owes and seen == (recorder, reports)):
                seen, silence = (recorder, reports), None
                continue
            silence = silence or watchdog.Silence(recorder.pid, tick, is_starting=not reports)
            if silence.is_stall():
                self._stalled, self._healthy = True, False
                recorder.kill()
