"""The state of the chain while the dashboard runs.

A full verification reads every line, so it runs in a process of its own: at the start, when the user asks, and
when the log has done anything but grow. In between, a `LogWatch` checks what was added.
"""

import io
import os
import subprocess
import threading
import time
from contextlib import suppress
from typing import Any

from mcp_audit.errors import AuditError
from mcp_audit.index.envelope import read_envelope
from mcp_audit.log import reading, retention
from mcp_audit.log.chain import ChainLink, link_of
from mcp_audit.log.event import decode_object
from mcp_audit.log.watch import LogWatch
from mcp_audit.system.files import open_shared
from mcp_audit.system.processes import own_command
from mcp_audit.units import format_time

_MOST_NOTES = 100
_POLL_SECONDS = 0.5
# After a check, the next of its kind waits this many times as long as it took.
_REST_AFTER_WATCHING = 20
_REST_AFTER_VERIFYING = 3


class ChainCheck:
    def __init__(self, log_path: str, pubkey: str | None, head: str | None = None) -> None:
        self._log_path, self._pubkey, self._given_head = log_path, pubkey, head
        self._last: dict[str, Any] = {"state": "unchecked", "checked_at": None, "verified_at": None}
        self._head: ChainLink | None = None  # the last line that the log held while it was intact
        self._reported: ChainLink | None = None  # the line that the report's figures go up to
        self._is_due = True  # a full verification is under way, or waits for its turn
        self._asked = threading.Event()
        self._is_stopped = False
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        threading.Thread(target=self._run, daemon=True).start()

    def verify_soon(self) -> dict[str, Any]:
        self._asked.set()
        return self.summary()

    def stop(self) -> None:
        self._is_stopped = True
        if process := self._process:
            process.kill()

    def summary(self) -> dict[str, Any]:
        running = self._is_due or self._asked.is_set()
        return {name: self._last[name] for name in ("state", "checked_at")} | {"running": running}

    def status(self) -> dict[str, Any]:
        return self.summary() | self._last | {"pubkey": self._pubkey, "given_head": self._given_head}

    def _run(self) -> None:
        rest = 0.0
        while not self._is_stopped:
            self._is_due = True
            self._asked.clear()
            began = time.monotonic()
            watch = self._verify()
            # The first change is looked into at once. Only a log that keeps changing has to wait.
            not_before, rest = time.monotonic() + rest, (time.monotonic() - began) * _REST_AFTER_VERIFYING
            self._is_due = False
            if self._watch(watch):
                self._is_due = True
                if self._last["state"] != "broken":
                    self._last = self._last | {"state": "changed"}
                self._asked.wait(max(not_before - time.monotonic(), 0))

    def _watch(self, watch: LogWatch) -> bool:
        """Wait until the user asks for a verification, or the log needs one. Returns True for the latter."""
        rest = 0.0
        while not self._asked.wait(_POLL_SECONDS + rest):
            began, stamp = time.thread_time(), format_time(time.time_ns())
            if not watch.is_untouched():
                # To a log that was cut off, getting its end back looks like growth.
                if self._lacks_head() or not watch.has_only_grown():
                    return True
                self._note(self._with_growth(watch.head) | {"checked_at": stamp}, watch)
            rest = (time.thread_time() - began) * _REST_AFTER_WATCHING
        return False

    def _lacks_head(self) -> bool:
        problems = self._last.get("report", {}).get("problems", ())
        return any(problem["kind"] == "head_missing" for problem in problems)

    def _with_growth(self, head: ChainLink | None) -> dict[str, Any]:
        """The last result, with the lines that have continued the chain since."""
        if not (head and self._reported and head.n > self._reported.n):
            return self._last
        report, added, self._reported = self._last["report"], head.n - self._reported.n, head
        return self._last | {"report": report | {"head": head.hash, "lines": report["lines"] + added}}

    def _verify(self) -> LogWatch:
        stamp, watch = format_time(time.time_ns()), LogWatch(self._log_path)
        head = self._sought_head()
        command = own_command("mcp_audit", "verify", "--json", f"--log={self._log_path}")
        command += [
            f"--{name}={value}" for name, value in (("pubkey", self._pubkey), ("head", head)) if value
        ]
        try:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe)
            output, errors = self._process.communicate()
        except OSError as error:
            output, errors = b"", str(error).encode()
        report = decode_object(output)
        if report is None:
            cause = (errors or output).decode(errors="replace").strip()
            result: dict[str, Any] = {"state": "unchecked", "error": cause}
        else:
            state = "partial" if report["partial"] or not report["head"] else "intact"
            result = {"state": state if report["ok"] else "broken", "report": self._shown(report)}
        self._reported = self._link_with(report["head"]) if report and report["head"] else None
        self._note(result | {"checked_at": stamp, "verified_at": stamp}, watch)
        return watch

    def _link_with(self, wanted: str) -> ChainLink | None:
        """The line of the current file that has this hash."""
        with suppress(OSError), open_shared(self._log_path) as file:
            links = (link_of(line.rstrip(b"\r\n")) for line in file if wanted.encode() in line[-200:])
            return next((link for link in links if link and link.hash == wanted), None)
        return None

    def _note(self, result: dict[str, Any], watch: LogWatch) -> None:
        self._last = result
        if result["state"] in ("intact", "partial"):
            self._head = watch.head or self._head

    def _sought_head(self) -> str | None:
        """A later head of an intact chain vouches for the one that the user gave, and shows later cuts too."""
        if self._head is None:
            return self._given_head
        with suppress(AuditError, OSError):
            pruned = retention.link_before(self._log_path, 1)
            if pruned and pruned.log_id == self._head.log_id and pruned.n >= self._head.n:
                return None  # its segment is gone, and `verify` tells whether retention removed it
        return self._head.hash

    def _shown(self, report: dict[str, Any]) -> dict[str, Any]:
        for problem in report["problems"]:
            if problem["kind"] == "head_missing" and self._head:
                problem["message"] = (
                    f"line n={self._head.n}, which the log held while the dashboard ran, is gone: "
                    "the log was cut off or rewritten"
                )
        for name in "problems", "notes":
            report[f"more_{name}"] = max(len(report[name]) - _MOST_NOTES, 0)
            report[name] = report[name][:_MOST_NOTES]
        with suppress(AuditError, OSError):
            self._name_events([problem for problem in report["problems"] if problem["kind"] == "edited"])
        return report

    def _name_events(self, problems: list[dict[str, Any]]) -> None:
        """Give each problem the `event_id` of its line, so that the page can link to the call."""
        for path, file, _ in reading.open_files(self._log_path) if problems else ():
            if wanted := {one["line"]: one for one in problems if one["file"] == os.path.basename(path)}:
                lines = (line for block in reading.blocks_of(path, file) for line in io.BytesIO(block))
                for number, line in enumerate(lines, 1):
                    if number in wanted:
                        wanted[number]["event_id"] = read_envelope(line).event_id
