"""A stdio tap's two streams, as lines."""

import os
from typing import Any

from mcp_audit.clients.launchers import launch_of
from mcp_audit.log.redaction import mask_command
from mcp_audit.recorder.context import Context
from mcp_audit.recorder.frames import DATA, EOF, REQUEST, RESPONSE, STDERR
from mcp_audit.recorder.session import Session
from mcp_audit.recorder.stderr import StderrLines
from mcp_audit.recorder.traffic import Traffic, record_gated
from mcp_audit.wire.framing import LineReader, Oversize, size_of


class StdioTraffic(Traffic):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._session = Session(context, context.setup.session_id)
        self._readers = [LineReader(context.settings.max_message_size) for _ in range(2)]
        self._began_unseen = [False, False]
        self._stderr = StderrLines(context)
        self._command = mask_command(context.redactor, context.setup.command or [])
        self._launch = launch_of(context.setup.command or [])  # None once its package is logged
        context.redactor.learn_environment(os.environ)  # the server has inherited the same

    def describe(self) -> dict[str, Any]:
        return {"command": self._command}

    def frame(
        self, kind: int, direction: int, exchange: int, size: int, time_ns: int, payload: bytes
    ) -> None:
        if kind == DATA:
            if self._launch and direction == RESPONSE:
                self._record_package()
            for line in self._readers[direction].feed(payload):
                self._line(direction, line, size_of(line) + 1, time_ns)
        elif kind == STDERR:
            self._stderr.feed(payload, exchange, time_ns)
        elif kind == EOF:
            self._last_line(direction, time_ns)
        else:
            record_gated(self._session, kind, exchange, size, time_ns, payload)

    def log_due(self) -> None:
        if self._stderr.due_in() == 0:
            self._stderr.flush()

    def due_in(self) -> float | None:
        return self._stderr.due_in()

    def resume(self, unfinished: list[list[int]]) -> None:
        self._began_unseen = [[direction, 0] in unfinished for direction in (REQUEST, RESPONSE)]

    def finish(self, time_ns: int) -> dict[str, Any]:
        for direction in (REQUEST, RESPONSE):
            self._last_line(direction, time_ns)
        if self.context.server[0]:
            self._record_package()
        self._stderr.finish()
        self._session.pipeline.close()
        return self._session.links.unanswered()

    def _record_package(self) -> None:
        if self._launch:
            from mcp_audit.recorder.launch import record_package

            record_package(self.context, self._launch)
            self._launch = None

    def _last_line(self, direction: int, time_ns: int) -> None:
        if (line := self._readers[direction].finish()) is not None:
            self._line(direction, line, size_of(line), time_ns)

    def _line(self, direction: int, line: bytes | Oversize, size: int, time_ns: int) -> None:
        if self._began_unseen[direction]:
            # Without its start, the rest of a message cannot be redacted safely.
            self._began_unseen[direction] = False
            cause = "the rest of a message whose start was lost"
            self.context.backlog.add_gap("partial_message", cause, {direction: size})
        else:
            self._session.record(direction, line, size, time_ns)
