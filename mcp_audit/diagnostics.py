"""Our own lines on stderr, written by a thread so that a stderr nobody reads holds nothing up."""

import os
import threading
import time
from collections import deque

from mcp_audit.text import visible

_BACKLOG = 1000

_lines: deque[bytes] = deque(maxlen=_BACKLOG)
_changed = threading.Condition()
_writer: threading.Thread | None = None
_writing = False
_as_json = False
_levels = {"error", "alert", "warning", "info"}


def configure(*, log_format: str = "text", quiet: bool = False, debug: bool = False) -> None:
    """`quiet` drops routine lines; alarms, warnings and errors are always written."""
    global _as_json, _levels
    _as_json = log_format == "json"
    _levels = {"error", "alert", "warning"} | (set() if quiet else {"info"}) | ({"debug"} if debug else set())


def say(level: str, message: str, **fields: object) -> None:
    """Queue one line. `level` is error, alert, warning, info or debug; `fields` show in JSON only."""
    global _writer
    if level not in _levels:
        return
    if _as_json:
        import json

        from mcp_audit.units import format_time

        stamp = format_time(time.time_ns())
        line = json.dumps({"time": stamp, "level": level, "message": message, **fields}, default=str)
    else:
        label = {"alert": "ALERT ", "warning": "warning: ", "debug": "debug: "}.get(level, "")
        line = f"mcp-audit: {label}{visible(message)}"
    with _changed:
        _lines.append(line.encode() + b"\n")
        _changed.notify_all()
        if _writer is None:
            _writer = threading.Thread(target=_write_lines, name="stderr", daemon=True)
            _writer.start()


def flush(timeout: float = 1.0) -> None:
    """Give queued lines a moment to go out. Call it before the process ends."""
    with _changed:
        _changed.wait_for(lambda: not _lines and not _writing, timeout)


def _write_lines() -> None:
    global _writing
    while True:
        with _changed:
            _writing = False
            _changed.notify_all()
            _changed.wait_for(lambda: _lines)
            line = _lines.popleft()
            _writing = True
        while line:
            try:
                line = line[os.write(2, line) :]
            except BlockingIOError:
                time.sleep(0.05)
            except OSError:
                break
