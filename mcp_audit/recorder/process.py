"""The recorder's main loop: takes frames until the tap says END or dies, and appends a batch at a time."""

import time
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from mcp_audit import diagnostics
from mcp_audit._version import __version__
from mcp_audit.errors import AuditError
from mcp_audit.flows.progress import Recorders
from mcp_audit.log import owed
from mcp_audit.log.gaps import catch_up
from mcp_audit.log.reading import Cursor, end_cursor
from mcp_audit.recorder import frames
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frame_queue import NO_FRAMES, Batch, FrameQueue
from mcp_audit.recorder.frames import Progress, RecorderSetup
from mcp_audit.recorder.reporting import Reporter
from mcp_audit.recorder.traffic import Traffic
from mcp_audit.system import machine, memory, processes
from mcp_audit.units import format_time
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import NEEDS_NO_REPLY, outcome_at_end

if TYPE_CHECKING:
    from mcp_audit.journal.waking import Waker

# While there is more to do, write the lines that are ready this often.
_FLUSH_NS = 50_000_000
# A call's line waits for other recorders until it is this many seconds old. The call itself is never held up.
_LONGEST_WAIT = 2.0
# Yield the CPU this often, or a tap that wakes on our core would have to wait for the end of our time slice.
_TURN_NS = 200_000
# A recorder whose frames are older than this stops yielding, so that it can catch up.
_BEHIND_NS = 50_000_000
# After this many bytes of traffic, freed memory is given back at the first pause of this many seconds.
_RELEASE_BYTES, _RELEASE_PAUSE = 1024 * 1024, 0.2


class Recorder:
    def __init__(
        self, setup: RecorderSetup, make_traffic: Callable[[Context], Traffic], queue: FrameQueue
    ) -> None:
        self._context = context = Context(setup)
        self._backlog = context.backlog
        self._traffic = make_traffic(context)
        self._queue, self._read = queue, 0
        self._read_at_release = 0
        self._others = Recorders(context.settings.state_dir, setup.agent_process, but_for=setup.session_id)
        self._ending: dict[str, Any] | None = None
        self._waker: Waker | None = None
        if context.settings.sinks is not None:
            from mcp_audit.journal import waking

            self._waker = waking.Waker(context.settings)
            self._waker.prepare()
        if context.settings.retain_content or context.settings.retain_events:
            from mcp_audit.log.retention import keep_expiring

            keep_expiring(context.settings)
        started = False
        if setup.takeover and (report := setup.takeover.report):
            logged, started = catch_up(
                context.settings.log_path, setup.session_id, report.cursor, report.settled
            )
            started = started or report.started
            self._backlog.resume(logged)
        self._report = Progress(0, False, list(self._end_of_log()), list(self._backlog.accounted), started)
        self._reporter = Reporter(
            self._report, context.settings.stall_timeout, lambda: self._backlog.lines_made
        )
        self._reporter.busy()
        if not started:
            self._add_start()
        if setup.target:
            self._announce()
        if setup.takeover:
            totals = zip(setup.takeover.forwarded, self._backlog.accounted, strict=True)
            sizes = {side: max(0, forwarded - done) for side, (forwarded, done) in enumerate(totals)}
            self._backlog.add_gap(setup.takeover.reason, setup.takeover.cause, sizes)

    def run(self, first: Batch) -> None:
        # The `start` or `gap` line, and word of whether the log works, must not wait for traffic.
        self._record(NO_FRAMES)
        self._reporter.send()
        self._record(first)
        while self._ending is None and self._record_next():
            pass
        self._finish()

    def _record_next(self) -> bool:
        """Wait for frames or for other work, and do it. Returns False if the tap has gone."""
        may_release = self._read - self._read_at_release > _RELEASE_BYTES
        waits = self._backlog.due_in(), self._traffic.due_in(), _RELEASE_PAUSE if may_release else None
        batch = self._queue.take(min((wait for wait in waits if wait is not None), default=None))
        if batch is None:
            return False
        self._record(batch)
        if may_release and not batch.frames:
            memory.release_freed()
            self._read_at_release = self._read
        return True

    def _record(self, batch: Batch) -> None:
        self._reporter.busy()
        handle, turn_ends, flush_at = self._traffic.frame, 0, time.monotonic_ns() + _FLUSH_NS
        others_lag = bool(batch.frames and self._others.behind(batch.frames[-1][4]))
        for frame in batch.frames:
            kind, direction, _, _, time_ns, payload = frame
            if (now := time.monotonic_ns()) > turn_ends:
                if now > flush_at or self._backlog.is_long:
                    self._catch_up(time_ns - 1)
                    self._reporter.busy()
                    flush_at = time.monotonic_ns() + _FLUSH_NS
                if time.time_ns() - time_ns < _BEHIND_NS:
                    processes.give_way()
                turn_ends = time.monotonic_ns() + _TURN_NS
            if others_lag and direction == frames.REQUEST and kind in (frames.DATA, frames.JUDGED):
                self._wait_for_others(time_ns)
            if kind < frames.SETUP or kind == frames.STDERR:
                handle(*frame)
            else:
                self._control(kind, payload)
        # Frames that the tap sent together share one time. If more are coming, some may have the last one's time,
        # so other recorders are told only that everything before it is done.
        self._catch_up(batch.frames[-1][4] - self._queue.has_more if batch.frames else None)
        self._read = max(self._read, batch.read)
        self._reporter.done(Progress(self._read, self._backlog.healthy, *self._report[2:]))
        if self._context.metrics and batch.frames:
            self._context.metrics.flushed(batch.frames[0][4], self._backlog.healthy)

    def _catch_up(self, time_ns: int | None) -> None:
        """Write what is waiting. Other processes learn that every frame up to that time has been dealt with."""
        self._traffic.log_due()
        if time_ns:
            self._context.progress.done(time_ns)
        self._flush()

    def _wait_for_others(self, time_ns: int) -> None:
        """A call may hold a secret from a result that another recorder has yet to read, and must not show it."""
        left = _LONGEST_WAIT - (time.time_ns() - time_ns) / 1e9
        if left > 0 and self._others.behind(time_ns):
            # Publish our own progress first, or two recorders could each wait for the other.
            self._catch_up(time_ns)
            self._others.wait(time_ns, min(left, _LONGEST_WAIT))
            self._reporter.busy()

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
            if payload:
                self._context.server = frames.read_server(payload)
                self._announce()
        elif kind == frames.END:
            self._ending = exact.loads(payload)
        elif takeover := self._context.setup.takeover:
            # This is the second SETUP frame, which follows the frames that the tap has replayed.
            self._traffic.resume(takeover.unfinished)

    def _finish(self) -> None:
        self._reporter.busy()
        ending = {"reason": "tap_killed"} if self._ending is None else self._ending
        unfinished = self._traffic.finish(time.time_ns())
        outcome = outcome_at_end(ending.get("exit_code"), ending.get("signal"), ending.get("reason"))
        if any(map(_awaits_server, unfinished.get("unanswered") or ())):
            unfinished["outcome"] = outcome
        totals = dict(zip(frames.DIRECTIONS, self._backlog.accounted, strict=True))
        self._context.emit_own("end", **ending, **unfinished, traffic=totals)
        self._reporter.appending()
        self._context.progress.done(time.time_ns())
        self._context.progress.remove()
        if self._context.setup.takeover:
            # A tap that was killed while we started has left a shortfall for traffic that we now account for.
            owed.remove_superseded(self._context.settings, self._context.setup.session_id, "recorder_")
        self._backlog.close()
        if self._waker:
            self._waker.close()

    def _add_start(self) -> None:
        host, user = machine.host_and_user()
        began, tapped = format_time(self._context.setup.began), self._traffic.describe()
        self._backlog.add_own(
            "start",
            timestamp=began,
            host=host,
            user=user,
            version=__version__,
            cwd=self._context.setup.cwd,
            agent_process=self._context.setup.agent_process or None,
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
