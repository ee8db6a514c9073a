"""The server's stderr: passed on as it is, and recorded masked and bounded."""

import os
import subprocess
import sys

from mcp_audit.tap.stderr import BURST
from tests.support.product import events, wait_for
from tests.support.tap import call, posix_only, run, stdio_tap

pytestmark = posix_only


def python(code):
    return [sys.executable, "-c", f"import os, sys, time\n{code}"]


def recorded(home):
    lines = [event for event in events(home) if event["kind"] == "stderr"]
    return "".join(event["text"] for event in lines), sum(event.get("dropped", 0) for event in lines)


def test_it_is_passed_on_unchanged_and_without_waiting_for_a_newline(home):
    with stdio_tap(
        "--quiet", server=python(r"os.write(2, b'\x1b[1m\xff\r\nwait'); input()"), stderr=subprocess.PIPE
    ) as tap:
        assert tap._popen.stderr.read(11) == b"\x1b[1m\xff\r\nwait"
        wait_for(lambda: recorded(home)[0])
        tap.send(b"\n")
        tap.finish()
    assert recorded(home) == ("\x1b[1m\\xff\r\nwait", 0)


def test_a_secret_that_is_split_across_reads_or_lines_is_masked(home):
    body = "MIIEvQIBADANBgkqFAKEhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8\n"
    pieces = ["using ghp_FAKEFAKE", "FAKE" * 7 + " now\n", "-----BEGIN PRIVATE KEY-----\n", body, body]
    pieces += ["-----END PRIVATE KEY-----\n", "done\n"]
    done = run(
        server=python(f"for piece in {pieces}: os.write(2, piece.encode()); time.sleep(0.3)"),
        flags=["--quiet"],
    )
    text, _ = recorded(home)
    assert done.stderr.decode() == "".join(pieces)
    assert "FAKE" not in text and text.startswith("using [REDACTED:") and text.endswith("done\n")
    assert text.count("using") == 1


def test_of_a_flood_the_log_keeps_the_start_and_the_end_and_counts_the_rest(home):
    done = run(server=python("for n in range(200_000): print('line', n, file=sys.stderr)"), flags=["--quiet"])
    text, dropped = recorded(home)
    assert done.stderr.count(b"\n") == 200_000 and len(text) + dropped == len(done.stderr)
    assert text.startswith("line 0\n") and text.endswith("line 199999\n") and len(text) < 4 * BURST


def test_a_terminal_is_left_to_the_server(home):
    ours, theirs = os.openpty()
    with stdio_tap(
        server=python("print(int(os.isatty(2))); print('hi', file=sys.stderr)"), stderr=theirs
    ) as tap:
        assert tap.receive() == 1 and tap.finish() == 0
    os.close(ours)
    os.close(theirs)
    assert recorded(home) == ("", 0)


def test_a_stderr_that_nobody_reads_does_not_hold_up_the_exit(home):
    server = python(r"os.write(2, b'x\n' * 40_000); print(input()); os.write(2, b'last\n'); sys.exit(3)")
    with stdio_tap(server=server, stderr=subprocess.PIPE) as tap:
        assert tap.ask(call("echo")) and tap.finish() == 3
    assert recorded(home)[0].endswith("last\n")


def test_a_closed_stderr_is_still_recorded(home):
    with stdio_tap(server=python("print(input(), file=sys.stderr); print(1)"), stderr=subprocess.PIPE) as tap:
        tap._popen.stderr.close()
        assert tap.ask(b"hello\n") == 1 and tap.finish() == 0
    assert recorded(home) == ("hello\n", 0)


def test_a_grandchild_neither_holds_the_tap_nor_loses_its_stderr(tmp_path):
    script = f"(until [ -e {tmp_path}/go ]; do sleep 0.05; done; echo still here >&2) >/dev/null &"
    with stdio_tap("--quiet", server=["sh", "-c", script]) as tap:
        try:
            assert tap.finish() == 0
        finally:
            (tmp_path / "go").touch()
        wait_for(lambda: tap.stderr() == "still here\n")
