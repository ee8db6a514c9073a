"""What sinks cost the tap, and how fast they drain a backlog.

    python benchmarks/sinks.py [--calls 25000] [--rounds 3]

Goals: the tap's p50 with a hanging sink is within 10% of that with none, and each batch sink drains at least
half as fast as the recorder writes. The receivers are on loopback and do no more than count, so this measures
the shipper and not a SIEM. Exits 1 if a goal is missed.
"""

import argparse
import gzip
import json
import os
import random
import socket
import socketserver
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from goals import Goals

from mcp_audit.log.reading import read_blocks

MOST_TIMES_NO_SINK = 1.1
LEAST_TIMES_THE_RECORDER = 0.5
MCP_AUDIT = [sys.executable, "-m", "mcp_audit"]
# Turns each request into its reply with no parsing, so that the server is never the bottleneck.
ECHO = r"""
import os
pending = b""
while chunk := os.read(0, 65536):
    lines, newline, pending = (pending + chunk).rpartition(b"\n")
    os.write(1, (lines + newline).replace(b'"method":"tools/call","params"', b'"result"'))
"""
SERVER = [sys.executable, "-c", ECHO]
BATCH_SINKS = {
    "hosted": "hosted+http://{http}",
    "splunk": "splunk+http://{http}",
    "elasticsearch": "elasticsearch+http://{http}",
    "otlp": "otlp+http://{http}",
    "syslog (TCP)": "tcp://{tcp}",
}
WORDS = ["the", "a", "of", "report", "figure", "quarter", "river", "window", "morning", "careful", "garden"]


def request(number):
    text = " ".join(random.choices(WORDS, k=30))[:110]
    params = {"name": "echo", "arguments": {"text": text}}
    message = {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


class Counter(socketserver.ThreadingTCPServer):
    daemon_threads = True
    events = 0

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Http(socketserver.StreamRequestHandler):
    def handle(self):
        while first := self.rfile.readline():
            headers = dict(line.lower().split(b": ", 1) for line in iter(self.rfile.readline, b"\r\n"))
            body = self.rfile.read(int(headers[b"content-length"]))
            count = (gzip.decompress(body) if b"content-encoding" in headers else body).count(
                b"schema_version"
            )
            self.server.events += count
            items = b",".join([b'{"create":{"status":201}}'] * count) if b"/_bulk" in first else b""
            reply = b'{"errors":false,"items":[%s]}' % items
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply))


class Syslog(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.events += self.rfile.read().count(b"schema_version")


def environment(home):
    return os.environ | {"MCP_AUDIT_HOME": str(home), "MCP_AUDIT_CONFIG": ""}


def lines_logged(home):
    return sum(block.count(b"\n") for block, _ in read_blocks(str(home / "logs" / "events.jsonl")))


def shipper_of(home):
    for process in psutil.process_iter(["cmdline"]):
        with suppress(psutil.Error):
            is_shipper = (process.info["cmdline"] or [""])[-1] == "mcp_audit.shipper"
            if is_shipper and process.environ().get("MCP_AUDIT_HOME") == str(home):
                return process
    raise AssertionError("no shipper is running")


def round_trips(tap, count):
    times = []
    for line in map(request, range(count)):
        began = time.perf_counter()
        os.write(tap.stdin.fileno(), line)
        tap.stdout.readline()
        times.append(time.perf_counter() - began)
        time.sleep(0.001)
    return times


def tap_p50s(folder):
    """Of 200 B calls, one per ms, without a sink and with one whose request is never answered.

    The two taps take turns, so that noise hits both. A busy shipper would too, so its CPU time is returned.
    """
    homes = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(2)]
    with ExitStack() as after_the_taps, ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        listener.settimeout(60)
        taps = []
        for home, flags in zip(
            homes, ([], ["--sink", f"http://127.0.0.1:{listener.getsockname()[1]}"]), strict=True
        ):
            command = [*MCP_AUDIT, "run", "--quiet", *flags, "--", *SERVER]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            taps.append(stack.enter_context(subprocess.Popen(command, env=environment(home), **pipes)))
            round_trips(taps[-1], 200)
        stack.enter_context(listener.accept()[0])
        shipper, times = shipper_of(homes[1]), ([], [])
        after_the_taps.callback(shipper.kill)
        before = sum(shipper.cpu_times()[:2])
        for _ in range(20):
            for tap, own in zip(taps, times, strict=True):
                own += round_trips(tap, 50)
        busy = sum(shipper.cpu_times()[:2]) - before
    assert all(lines_logged(home) >= 2400 for home in homes)
    return *map(statistics.median, times), busy


def seconds(command, home, stdin=None):
    began = time.perf_counter()
    subprocess.run(
        [*MCP_AUDIT, *command], stdin=stdin, stdout=subprocess.DEVNULL, env=environment(home), check=True
    )
    return time.perf_counter() - began


def record(folder, calls):
    """A home whose log has these calls, written at the recorder's full speed, and how long that took."""
    home = Path(tempfile.mkdtemp(dir=folder))
    (home / "input").write_bytes(b"".join(map(request, range(calls))))
    with open(home / "input", "rb") as stdin:
        return home, seconds(["run", "--quiet", "--", *SERVER], home, stdin)


def rates(folder, calls, http, tcp):
    """Events a second, with each command's start-up taken off by running it on one call too."""
    (small, start_up), (large, elapsed) = record(folder, 1), record(folder, calls)
    events = lines_logged(large)
    assert events >= 2 * calls
    measured = {"recorder": events / (elapsed - start_up)}
    for name, url in BATCH_SINKS.items():
        command = ["ship", "--history", "--sink", url.format(http=http.address, tcp=tcp.address)]
        start_up = seconds(command, small)
        http.events = tcp.events = 0
        measured[name] = events / (seconds(command, large) - start_up)
        assert http.events + tcp.events == events, name
    return measured


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=25_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        trips = [tap_p50s(folder) for _ in range(options.rounds)]
        http, tcp = Counter(Http), Counter(Syslog)
        rounds = [rates(folder, options.calls, http, tcp) for _ in range(options.rounds)]
    plain, hanging, busy = (statistics.median(column) for column in zip(*trips, strict=True))
    rate = {name: statistics.median(one[name] for one in rounds) for name in rounds[0]}
    print("| measure | value | ratio | goal |\n|---|---|---|---|")
    print(f"| tap p50, no sink | {plain * 1e6:.0f} µs | | |")
    goals = Goals()
    verdict = goals.at_most(hanging / plain, MOST_TIMES_NO_SINK)
    print(f"| tap p50, hanging sink | {hanging * 1e6:.0f} µs | {hanging / plain:.2f} | {verdict} |")
    print(f"| the shipper's CPU time meanwhile | {busy * 1000:.0f} ms | | |")
    print(f"| recorder writes | {rate['recorder']:,.0f} events/s | | |")
    for name in BATCH_SINKS:
        ratio = rate[name] / rate["recorder"]
        verdict = goals.at_least(ratio, LEAST_TIMES_THE_RECORDER)
        print(f"| {name} drains | {rate[name]:,.0f} events/s | {ratio:.2f} | {verdict} |")
    return goals.exit_status


if __name__ == "__main__":
    sys.exit(main())
