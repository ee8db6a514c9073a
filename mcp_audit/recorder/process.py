"""The recorder process: reads frames until the tap says END or dies, and appends a batch at a time."""

import gc
import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mcp_audit import diagnostics
from mcp_audit._version import __version__
from mcp_audit.errors import AuditError
from mcp_audit.log import owed
from mcp_audit.log.gaps import catch_up
from mcp_audit.log.reading import Cursor, end_cursor
from mcp_audit.recorder import frames
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frame_reader import FrameReader
from mcp_audit.recorder.frames import Progress, RecorderSetup, Takeover
from mcp_audit.recorder.reporting import Reporter
from mcp_audit.recorder.traffic import Traffic
from mcp_audit.system import pipes, processes, signals
from mcp_audit.units import format_time
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import NEEDS_NO_REPLY, outcome_at_end

if TYPE_CHECKING:
    from mcp_audit.shipper.wake import Waker

# Sleep this long between reads. A write to the pipe then wakes no reader, which is most of its cost to the tap.
NAP = 0.005
# Yield the CPU this often, unless we are behind: a tap that wakes on our core would wait out our time slice.
_TURN_NS = 200_000
_BEHIND_NS = 50_000_000


class Recorder:
    def __init__(self, hello: RecorderSetup, make_traffic: Callable[[Context], Traffic]) -> None:
        self._context = context = Context(hello)
        self._backlog = context.backlog
        self._traffic = make_traffic(context)
        self._server: int | None = None
        self._ending: dict[str, Any] | None = None
        self._waker: Waker | None = None
        if context.settings.sinks is not None:
            from mcp_audit.shipper import wake

            self._waker = wake.Waker(context.settings)
            self._waker.prepare()
        started = False
        if hello.takeover and (report := hello.takeover.report):
            logged, started = catch_up(
                context.settings.log_path, hello.session_id, report.cursor, report.settled
            )
            started = started or report.started
            self._backlog.resume(logged)
        self._report = Progress(0, False, list(self._end_of_log()), list(self._backlog.accounted), started)
        self._reporter = Reporter(self._report, context.settings.stall_timeout)
        self._reporter.busy()
        if not started:
            self._add_start()
        if hello.target:
            self._announce()
        if hello.takeover:
            totals = zip(hello.takeover.forwarded, self._backlog.accounted, strict=True)
            sizes = {side: max(0, forwarded - done) for side, (forwarded, done) in enumerate(totals)}
            self._backlog.add_gap(hello.takeover.reason, hello.takeover.cause, sizes)

    def run(self, reader: FrameReader) -> None:
        self._batch(reader)
        self._reporter.send()
        while self._ending is None:
            waits = self._backlog.due_in(), self._traffic.due_in()
            due_in = min((wait for wait in waits if wait is not None), default=None)
            arrived = reader.fill() if due_in is None or pipes.wait_readable(0, due_in) else None
            if arrived == 0:
                break
            if arrived and arrived >= pipes.CHUNK:
                reader.read_ahead()
            self._batch(reader)
            if arrived and arrived < pipes.CHUNK and self._ending is None:
                time.sleep(NAP)
        self._finish()

    def _batch(self, reader: FrameReader) -> None:
        self._reporter.busy()
        handle, oldest, newest, turn_ends = self._traffic.frame, 0, 0, 0
        for frame in reader.frames():
            oldest, newest = oldest or frame[4], frame[4]
            if (now := time.time_ns()) > turn_ends and now - frame[4] < _BEHIND_NS:
                processes.give_way()
                turn_ends = time.time_ns() + _TURN_NS
            if frame[0] < frames.HELLO or frame[0] == frames.STDERR:
                handle(*frame)
            else:
                self._control(frame[0], frame[5])
            if self._backlog.is_long:
                self._flush()
                self._reporter.busy()
        self._traffic.settle()
        if newest:
            # Frames that the tap sent together have one time, and the rest of them may be on its way.
            self._context.progress.done(newest - reader.is_midframe)
        self._flush()
        self._reporter.done(Progress(reader.read, self._backlog.healthy, *self._report[2:]))
        if self._context.metrics and oldest:
            self._context.metrics.flushed(oldest, self._backlog.healthy)

    def _flush(self) -> None:
        self._reporter.appending()
        if self._backlog.flush():
            self._report = Progress(
                0, True, list(self._backlog.writer.cursor), list(self._backlog.accounted), True
            )
            if self._waker:
                self._waker.poke()

    def _control(self, kind: int, payload: bytes) -> None:
        if kind == frames.SERVER:
            self._server = int(payload) if payload else None
            if self._server:
                self._announce()
        elif kind == frames.END:
            self._ending = exact.loads(payload)
        elif takeover := self._context.hello.takeover:
            self._traffic.resume(takeover.unfinished)

    def _finish(self) -> None:
        self._reporter.busy()
        if self._ending is None and self._server:
            processes.kill(self._server)
        ending = {"reason": "tap_killed"} if self._ending is None else self._ending
        unfinished = self._traffic.finish(time.time_ns())
        outcome = outcome_at_end(ending.get("exit_code"), ending.get("signal"))
        if any(map(_awaits_server, unfinished.get("unanswered") or ())):
            unfinished["outcome"] = outcome
        totals = dict(zip(frames.DIRECTIONS, self._backlog.accounted, strict=True))
        self._context.emit_own("end", **ending, **unfinished, traffic=totals)
        self._reporter.appending()
        self._context.progress.done(time.time_ns())
        self._context.progress.remove()
        if self._context.hello.takeover:
            # A tap that was killed while we started has left a shortfall for traffic that we now account for.
            owed.remove_superseded(self._context.settings, self._context.hello.session_id, "recorder_")
        self._backlog.close()
        if self._waker:
            self._waker.close()

    def _add_start(self) -> None:
        host, user = processes.host_and_user()
        began, tapped = format_time(self._context.hello.began), self._traffic.describe()
        self._backlog.add_own(
            "start",
            timestamp=began,
            host=host,
            user=user,
            version=__version__,
            cwd=self._context.hello.cwd,
            agent_process=self._context.hello.agent_process or None,
            **tapped,
        )

    def _announce(self) -> None:
        diagnostics.say("info", f"recording {self._context.server_name} to {self._context.settings.log_path}")

    def _end_of_log(self) -> Cursor:
        with suppress(OSError, AuditError):
            return end_cursor(self._context.settings.log_path)
        return Cursor()


def _awaits_server(request: dict[str, Any]) -> bool:
    return (
        request["direction"] == "request"
        and request["method"] not in NEEDS_NO_REPLY
        and "cancelled" not in request
    )


def main(make_traffic: Callable[[Context], Traffic]) -> None:
    signals.ignore_stop()
    pipes.prepare_stdio()
    reader = FrameReader()
    while (first := next(reader.frames(), None)) is None:
        if not reader.fill():
            return
    hello = RecorderSetup(*exact.loads(first[5]))
    if hello.takeover:
        reason, cause, report, forwarded, unfinished = hello.takeover
        hello = hello._replace(
            takeover=Takeover(reason, cause, report and Progress(*report), forwarded, unfinished)
        )
    diagnostics.configure(**hello.diagnostics)
    status = 1
    try:
        recorder = Recorder(hello, make_traffic)
        gc.freeze()
        recorder.run(reader)
        status = 0
    except Exception as error:
        # Quote only our own errors, since the text of any other may hold part of a message.
        import traceback

        place = traceback.extract_tb(error.__traceback__)[-1]
        bug = f"{type(error).__name__} at {os.path.basename(place.filename)}:{place.lineno}"
        frames.report_failure(str(error) if isinstance(error, AuditError | OSError) else bug)
    diagnostics.flush(0.3)
    os._exit(status)
