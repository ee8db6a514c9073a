"""Verifying the log for the dashboard. It reads every line, so it runs in a process of its own."""

import subprocess
import threading
import time
from typing import Any

from mcp_audit.log.event import decode_object
from mcp_audit.system.processes import own_command
from mcp_audit.units import format_time

_MOST_NOTES = 100


class ChainCheck:
    def __init__(self, log_path: str, pubkey: str | None) -> None:
        self._command = own_command("mcp_audit", "verify", "--json", f"--log={log_path}")
        self._command += [f"--pubkey={pubkey}"] if pubkey else []
        self._pubkey = pubkey
        self._lock = threading.Lock()
        self._running: subprocess.Popen[bytes] | None = None
        self._last: dict[str, Any] = {"state": "unchecked", "checked_at": None}

    def start(self) -> dict[str, Any]:
        with self._lock:
            if self._running is None:
                pipe = subprocess.PIPE
                self._running = subprocess.Popen(
                    self._command, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe
                )
                threading.Thread(target=self._await, args=[self._running], daemon=True).start()
        return self.summary()

    def stop(self) -> None:
        if running := self._running:
            running.kill()

    def summary(self) -> dict[str, Any]:
        return {name: self._last[name] for name in ("state", "checked_at")} | {"running": bool(self._running)}

    def status(self) -> dict[str, Any]:
        return self._last | self.summary() | {"pubkey": self._pubkey}

    def _await(self, process: "subprocess.Popen[bytes]") -> None:
        began = format_time(time.time_ns())
        output, errors = process.communicate()
        report = decode_object(output)
        if report is None:
            result: dict[str, Any] = {"state": "unchecked", "error": errors.decode(errors="replace").strip()}
        else:
            state = "partial" if report["partial"] or not report["head"] else "intact"
            result = {"state": state if report["ok"] else "broken", "report": report}
            for name in "problems", "notes":
                report[f"more_{name}"] = max(len(report[name]) - _MOST_NOTES, 0)
                report[name] = report[name][:_MOST_NOTES]
        self._last = result | {"checked_at": began}
        self._running = None
