"""Talking to a real tap, over stdio or HTTP."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress

import psutil
import pytest

from tests.support import mock_server
from tests.support.product import MCP_AUDIT, free_port, listening, wait_for

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and processes")

# Gives back every byte as soon as it has it.
CAT = [
    sys.executable,
    "-c",
    "import sys\nwhile data := sys.stdin.buffer.read1(): sys.stdout.buffer.write(data); sys.stdout.buffer.flush()",
]


def request(method, params=None, id=1):
    return {"jsonrpc": "2.0", "id": id, "method": method} | ({} if params is None else {"params": params})


def call(name, arguments=None, id=1):
    return request("tools/call", {"name": name, "arguments": arguments or {}}, id)


def line(message):
    return message if isinstance(message, bytes) else json.dumps(message).encode() + b"\n"


def run(*sent, server=mock_server.COMMAND, flags=(), **kwargs):
    """Sends everything, closes stdin and waits for the end."""
    command = [MCP_AUDIT, "run", *map(str, flags), "--", *map(str, server)]
    return subprocess.run(
        command, input=b"".join(map(line, sent)), capture_output=True, timeout=150, **kwargs
    )


class Tap:
    """A running `mcp-audit`, whose whole process tree ends with the `with` block."""

    def __init__(self, *words, stderr=None, **kwargs):
        self._stderr = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self._popen = subprocess.Popen(
            [MCP_AUDIT, *map(str, words)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr or self._stderr,
            start_new_session=True,
            **kwargs,
        )
        self.pid, self.stdin, self.stdout = self._popen.pid, self._popen.stdin, self._popen.stdout
        self.process = psutil.Process(self.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        end_tree(self._popen)
        for stream in (self.stdin, self.stdout):
            with suppress(OSError):
                stream.close()

    def wait(self):
        return self._popen.wait(60)

    def send(self, message):
        self.stdin.write(line(message))
        self.stdin.flush()

    def receive(self):
        return json.loads(self.stdout.readline())

    def ask(self, message):
        self.send(message)
        return self.receive()

    def finish(self):
        self.stdin.close()
        return self.wait()

    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read().decode()

    def child(self, word):
        def find():
            with suppress(psutil.Error):
                # On Windows, mcp-audit.exe and a virtual environment's python.exe each start another process,
                # with the same arguments. The last match is the one that does the work.
                children = self.process.children(recursive=sys.platform == "win32")
                matches = [child for child in children if word in " ".join(child.cmdline())]
                return matches[-1 if sys.platform == "win32" else 0] if matches else None

        return wait_for(find)

    def recorder(self):
        return self.child("mcp_audit.recorder")


def stdio_tap(*flags, server=mock_server.COMMAND, **kwargs):
    return Tap("run", *flags, "--", *server, **kwargs)


@contextmanager
def http_tap(target, *flags, **kwargs):
    """Yields the tap, with its `port` and `url`. It is stopped gently, so that the log is complete."""
    port = free_port()
    with Tap("serve", "--target", target, "--listen", f"127.0.0.1:{port}", *flags, **kwargs) as tap:
        tap.port, tap.url = port, f"http://127.0.0.1:{port}"
        wait_for(lambda: "listening on" in tap.stderr() or is_gone(tap.process))
        assert listening(port), tap.stderr()
        yield tap
        recorder = tap.recorder()
        tap.process.terminate()
        tap.wait()
        wait_for(lambda: is_gone(recorder))


def end_tree(process):
    if process.poll() is None:
        with suppress(psutil.Error):
            root = psutil.Process(process.pid)
            for member in [*root.children(recursive=True), root]:
                with suppress(psutil.Error):
                    member.kill()
    process.wait()


@contextmanager
def ended_with(process):
    try:
        yield process
    finally:
        end_tree(process)


def is_gone(process):
    try:
        # A process shows as a zombie once its first thread has ended, while the others still hold its files.
        return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
    except psutil.NoSuchProcess:
        return True


def accounted(log, direction):
    """Checks that lines and gaps tile one stdio stream with no hole or overlap; returns its length."""
    spans = [event for event in log if event.get("direction") == direction and "offset" in event]
    spans += [span for event in log for span in event.get("missing", ()) if span["direction"] == direction]
    position = 0
    for span in sorted(spans, key=lambda span: span["offset"]):
        assert span["offset"] == position
        position += span["bytes"]
    return position
