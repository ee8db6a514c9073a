"""Running a command without a new process, for tests that run many."""

import contextlib
import io
import re
from pathlib import Path
from unittest import mock

from mcp_audit.cli.root import main

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def audit(*words, input=""):
    """The exit code, and what was printed to either stream.

    Off a terminal, click removes escape sequences, and so would hide a server's from the tests that look for
    them. Here it removes only colours.
    """
    output = io.StringIO()
    with (
        contextlib.redirect_stdout(output),
        contextlib.redirect_stderr(output),
        mock.patch("click.utils.strip_ansi", lambda text: _COLOUR.sub("", text)),
        mock.patch("sys.stdin", io.StringIO(input)),
    ):
        try:
            main([*map(str, words)])
        except SystemExit as stop:
            return stop.code, output.getvalue()
    raise AssertionError("the command did not exit")


def put(path, content):
    """Write text or bytes exactly, making folders as needed."""
    path = Path(path).expanduser().absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path
