"""The gate on stdio: client lines are held until they are whole, and our replies go between the server's."""

import threading
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from mcp_audit.recorder.frames import EOF, REQUEST, RESPONSE
from mcp_audit.system.pipes import write_all
from mcp_audit.tap.gate import frames
from mcp_audit.tap.gate.judging import Gate
from mcp_audit.tap.gate.rulings import Question
from mcp_audit.tap.link import RecorderPipe
from mcp_audit.wire.framing import LineReader, Oversize, size_of

if TYPE_CHECKING:
    from mcp_audit.approvals.request import ApprovalRequest
    from mcp_audit.approvals.waiting import CancelSignal


class GatedStreams:
    def __init__(self, gate: Gate, link: RecorderPipe, to_server: int) -> None:
        self._gate = gate
        self._link = link
        self._to_server = to_server
        self._lines = LineReader(gate.hold_limit)
        self._server_lines = LineReader(gate.limit)
        self._input = threading.Lock()  # an approved call goes in between the client's later lines
        self._passing_midline = False
        self._output = threading.Lock()
        self._server_midline = False
        self._replies: list[bytes] = []  # ours, waiting for the server to finish its line

    def from_client(self, chunk: bytes) -> None:
        if not self._gate.has_rules or self._passing_midline:
            chunk = self._pass_unread(chunk)
        for line in self._lines.feed(chunk):
            self._judge(line, b"\n")

    def client_ended(self) -> None:
        if (line := self._lines.finish()) is not None:
            self._judge(line, b"")
        self._gate.close("the client has gone")
        self._link.send([(EOF, REQUEST, 0, 0, b"")])

    def from_server(self, chunk: bytes) -> None:
        self._link.copy(RESPONSE, chunk)
        if self._server_lines.held or self._gate.reads_replies():
            for line in self._server_lines.feed(chunk):
                self._gate.read_reply(line)
        with self._output:
            if self._replies and (end := chunk.find(b"\n") + 1):
                write_all(1, b"".join([chunk[:end], *self._replies, chunk[end:]]))
                self._replies.clear()
            else:
                write_all(1, chunk)
            self._server_midline = not chunk.endswith(b"\n")
        self._gate.reply_passed_on()

    def server_ended(self) -> None:
        self._gate.close("the server has gone")
        self._link.send([(EOF, RESPONSE, 0, 0, b"")])
        with self._output:
            if self._replies:
                write_all(1, b"".join([b"\n", *self._replies]))

    def _pass_unread(self, chunk: bytes) -> bytes:
        """A failing log or a new rule closes an open gate, but never inside a line. Returns what is left."""
        if not self._lines.held and self._gate.is_open():
            end = len(chunk)
        else:
            end = (chunk.find(b"\n") + 1 or len(chunk)) if self._passing_midline else 0
        if end:
            self._link.copy(REQUEST, chunk[:end])
            write_all(self._to_server, chunk[:end])
            self._passing_midline = not chunk.endswith(b"\n", 0, end)
        return chunk[end:]

    def _judge(self, line: bytes | Oversize, ending: bytes) -> None:
        message = self._gate.clip(line)
        if isinstance(message, Oversize):
            ruling = self._gate.refuse_unreadable(message, "is larger than max_message_size")
        else:
            ruling = self._gate.judge(message)
        batch = [frames.judged(0, message, size_of(line) + len(ending), ruling)]
        if ruling.reply:
            batch.append(frames.own_reply(0, ruling.reply, ruling))
        self._link.send(batch)
        if ruling.reply:
            self._answer(ruling.reply + b"\n")
        elif ruling.refusal or isinstance(line, Oversize):
            return
        elif ruling.question:
            self._gate.ask(ruling.question, None, partial(self._settle, ruling.question, line + ending))
        else:
            with self._input:
                write_all(self._to_server, line + ending)

    def _settle(
        self, question: Question, line: bytes, request: "ApprovalRequest", cancel_signal: "CancelSignal"
    ) -> None:
        with suppress(OSError):  # a side that has gone ends the tap through its pump
            with self._input:
                ruling = self._gate.settle(question, request, cancel_signal)
                if not ruling.refusal:
                    write_all(self._to_server, line)
            if ruling.reply:
                self._link.send([frames.own_reply(0, ruling.reply, ruling, held=True)])
                self._answer(ruling.reply + b"\n")

    def _answer(self, reply: bytes) -> None:
        with self._output:
            if self._server_midline:
                self._replies.append(reply)
            else:
                write_all(1, reply)
