"""The speed table: `python benchmarks/speed.py [ROW ...] [OPTIONS]`. Needs Linux.

Contenders take turns within one run, and ours has everything on that is on by default. Exits 1 on a
regression.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from itertools import pairwise
from typing import NamedTuple

import psutil
from goals import Goals
from taps import traffic
from taps.rig import (
    CAT_RELAY,
    ECHO,
    MCP_AUDIT,
    RBAC,
    TAPPED,
    Http,
    Stdio,
    http_server,
    paced,
    relayed,
    replaying,
    tapped,
    warm_up,
)

ROUNDS = 7
KIB, MIB = 2**10, 2**20
# The goal, and for a known miss its ceiling. Memory is in MB, and the rest are ratios.
GOALS = {
    "sessions, client": (2,),
    "sessions, logged": (25,),
    "sessions, logged against 0.2.0": (4, 9),
    "small": (1.15, 2.5),
    "medium": (1.2, 1.9),
    "large": (1.3, 2.1),
    "burst, client": (2.5,),
    "burst, logged": (1.3, 8),
    "tokens": (2,),
    "rbac": (2, 3.4),
    "http": (1.25, 1.7),
    "one connection": (2.1,),
    "many connections": (1.5, 2.6),
    "start": (6,),
    "connect": (2, 4.4),
    "memory, idle": (30,),
    "memory, with a config": (45,),
    "memory, after small messages": (45, 75),
    "memory, after large messages": (60, 110),
    "memory, tenfold messages": (1.5,),
}

goals = Goals()
options = argparse.Namespace()


def calls(count, size):
    return traffic.calls(count, size, options.tools)


def row(measure, ours, baseline, goal=None, unit="µs", scale=1e6):
    ratio = ours / baseline
    verdict = "" if goal is None else goals.at_most(ratio, *GOALS[goal])
    print(
        f"| {measure} | {ours * scale:,.0f} {unit} | {baseline * scale:,.0f} {unit} | {ratio:.2f} | {verdict} |"
    )


def medians(contenders, count, size, interval):
    times = [[] for _ in contenders]
    for contender in contenders:
        warm_up(contender)
    for _ in range(ROUNDS):
        for contender, own in zip(contenders, times, strict=True):
            own += paced(contender, calls(count, size), interval)
            time.sleep(0.05)
    return [statistics.median(own) for own in times]


def stdio_row(measure, goal, count, size, interval, config=None):
    with Stdio(TAPPED, config) as ours, Stdio(CAT_RELAY) as relay:
        row(measure, *medians([ours, relay], count, size, interval), goal)


def small():
    stdio_row("stdio p50, 200 B, one call per ms", "small", 500, 200, 0.001)


def medium():
    stdio_row("stdio p50, 64 KiB, one call per 5 ms", "medium", 100, 64 * KIB, 0.005)


def large():
    stdio_row("stdio p50, 1 MiB, one call per 50 ms", "large", 10, MIB, 0.05)


def rbac():
    stdio_row("stdio p50 with RBAC, 200 B, one call per ms", "rbac", 500, 200, 0.001, RBAC)


class Run(NamedTuple):
    client: float  # until the last reply
    longest_wait: float
    logged: float  # until `run` exits, which it does only when the log is complete


def back_to_back(command, requests):
    with Stdio(command) as contender:
        warm_up(contender)
        times = [time.perf_counter()]
        for request in requests:
            contender.call(request)
            times.append(time.perf_counter())
        contender.stop()
        logged = time.perf_counter() - times[0]
    return Run(times[-1] - times[0], max(end - began for began, end in pairwise(times)), logged)


def median_runs(*contenders, rounds=5):
    """Each contender is a command and its requests."""
    runs = zip(*([back_to_back(*contender) for contender in contenders] for _ in range(rounds)), strict=True)
    return [Run(*map(statistics.median, zip(*own, strict=True))) for own in runs]


def sessions():
    exchanges = (
        traffic.coding_sessions(options.sessions) if options.sessions else traffic.work_on_this_checkout()
    )
    name, requests = f"{len(exchanges):,} real calls", traffic.replayed(exchanges)
    with replaying(exchanges) as results:
        server = [*ECHO, *results]
        commands = [
            tapped(server),
            relayed(server),
            *([tapped(server, options.earlier)] if options.earlier else []),
        ]
        ours, relay, *earlier = median_runs(*((command, requests) for command in commands))
    row(f"{name}: the client's time", ours.client, relay.client, "sessions, client", "ms", 1e3)
    row(f"{name}: the longest wait", ours.longest_wait, relay.longest_wait)
    row(f"{name}: until all are logged", ours.logged, relay.logged, "sessions, logged", "ms", 1e3)
    for theirs in earlier:
        row(
            f"{name}: until all are logged, against 0.2.0",
            ours.logged,
            theirs.logged,
            "sessions, logged against 0.2.0",
            "ms",
            1e3,
        )


def burst():
    requests = calls(50_000, 200)
    ours, relay = median_runs((TAPPED, requests), (CAT_RELAY, requests), rounds=3)
    name = "50,000 back-to-back 200 B calls"
    row(f"{name}: the client's time", ours.client, relay.client, "burst, client", "ms", 1e3)
    row(f"{name}: until all are logged", ours.logged, relay.logged, "burst, logged", "ms", 1e3)


def tokens():
    new, same = median_runs(*((TAPPED, traffic.calls_with_tokens(600, count)) for count in (600, 1)))
    row(
        "600 calls with a new token each, against one token, until logged",
        new.logged,
        same.logged,
        "tokens",
        "ms",
        1e3,
    )


def http():
    with http_server() as (server, relay_command, tap), ExitStack() as stack:
        contenders = [stack.enter_context(Http(command)) for command in (tap, relay_command)]
        if options.mcp_proxy:
            contenders.append(stack.enter_context(mcp_proxy(options.mcp_proxy, server.port)))
        ours, relay, *other = medians(contenders, 500, 200, 0.001)
        row("HTTP p50, 200 B, one call per ms", ours, relay, "http")
        for theirs in other:
            row("the same through mcp-proxy", theirs, relay)


def mcp_proxy(program, port):
    """It has no HTTP-to-HTTP mode, so its server side runs its own client side."""
    inner = [program, "--log-level", "ERROR", "--transport", "streamablehttp", f"http://127.0.0.1:{port}/mcp"]
    proxy = Http([program, "--log-level", "ERROR", "--port", "PORT", "--", *inner])
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "b", "version": "1"}}
    proxy.call(
        json.dumps({"jsonrpc": "2.0", "id": "hello", "method": "initialize", "params": hello}).encode()
    )
    proxy.call(b'{"jsonrpc":"2.0","method":"notifications/initialized"}')
    return proxy


def connections():
    def per_call(contender, width):
        open_now, requests = [contender.connect() for _ in range(width)], calls(6400, 200)
        began = time.perf_counter()
        for start in range(0, len(requests), width):
            for connection, request in zip(open_now, requests[start : start + width], strict=True):
                contender.send(connection, request)
            assert all(b'"result"' in contender.receive(connection) for connection in open_now)
        return (time.perf_counter() - began) / len(requests)

    with http_server() as (_, relay_command, tap), Http(tap) as ours, Http(relay_command) as relay:
        for width in (1, 16, 128):
            rounds = [[per_call(contender, width) for contender in (ours, relay)] for _ in range(3)]
            times = map(statistics.median, zip(*rounds, strict=True))
            measure = f"HTTP time per call, back to back on {width} connection{'s' * (width > 1)}"
            row(measure, *times, "many connections" if width > 1 else "one connection")


def start():
    def first_byte():
        began = time.perf_counter()
        with Stdio([MCP_AUDIT, "run", "--quiet", "--", "cat"]) as tap:
            tap.process.stdin.write(b"{")
            tap.process.stdin.flush()
            tap.process.stdout.read(1)
            return time.perf_counter() - began

    def bare():
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", "pass"], check=True)
        return time.perf_counter() - began

    times = map(statistics.median, zip(*[(first_byte(), bare()) for _ in range(21)], strict=True))
    row("start to first forwarded byte, against `python -c pass`", *times, "start", "ms", 1e3)


def connect():
    def first_reply(command):
        began = time.perf_counter()
        with Stdio(command) as contender:
            contender.is_ours = command is TAPPED  # `connect` alone records nothing
            assert b'"result"' in contender.call(calls(1, 200)[0])
            return time.perf_counter() - began

    with http_server() as (server, _, _):
        bridged = [MCP_AUDIT, "connect", f"http://127.0.0.1:{server.port}/mcp"]
        rounds = [(first_reply(bridged), first_reply(TAPPED)) for _ in range(9)]
    times = map(statistics.median, zip(*rounds, strict=True))
    row("`connect` until its first reply, against `run`", *times, "connect", "ms", 1e3)


def pss(tap):
    """Once the recorder has worked through its queue."""
    time.sleep(0.5)
    own = [psutil.Process(tap.process.pid), *psutil.Process(tap.process.pid).children()]
    used = None
    while used != (used := [process.cpu_times() for process in own]):
        time.sleep(1)
    return sum(
        process.memory_full_info().pss
        for process in own
        if process.cmdline()[-1] != "stdio" or process is own[0]
    )


def memory_row(measure, size, goal):
    print(
        f"| memory (PSS), {measure} | {size / 1e6:.0f} MB | | | {goals.at_most(size / 1e6, *GOALS[goal])} |"
    )


def idle():
    with Stdio(TAPPED) as tap:
        memory_row("idle", pss(tap), "memory, idle")
    with Stdio(TAPPED, RBAC) as tap:
        warm_up(tap)
        memory_row("with a config (RBAC)", pss(tap), "memory, with a config")


def memory():
    with Stdio(TAPPED) as tap:
        sizes = []
        for _ in range(10):
            for request in calls(50_000, 200):
                tap.call(request)
            sizes.append(pss(tap))
        memory_row("after a million small messages", sizes[-1], "memory, after small messages")
        row("ten times the messages: memory", sizes[-1], sizes[0], "memory, tenfold messages", "MB", 1e-6)
        tap.call(b'{"jsonrpc":"2.0","id":0,"method":"tools/list"}')
        tap.calls -= 1
        paced(tap, calls(20, MIB) + calls(2, 16 * MIB), 0)
        memory_row("then after 1 MiB and 16 MiB messages", pss(tap), "memory, after large messages")


if __name__ == "__main__":
    measures = (
        sessions,
        small,
        medium,
        large,
        burst,
        tokens,
        rbac,
        http,
        start,
        connect,
        idle,
        memory,
        connections,
    )
    rows = {measure.__name__: measure for measure in measures}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(rows)}; default: all")
    parser.add_argument(
        "--sessions", metavar="FILE", help="recorded sessions; default: work on this checkout"
    )
    parser.add_argument("--tools", metavar="FILE", help="real tools to draw words from; default: our manual")
    parser.add_argument("--earlier", metavar="PATH", help="the mcp-audit of release 0.2.0")
    parser.add_argument("--mcp-proxy", metavar="PATH", help="PyPI's mcp-proxy, in an environment of its own")
    parser.parse_args(namespace=options)
    if unknown := set(options.rows) - rows.keys():
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    sys.stdout.reconfigure(line_buffering=True)
    print("| measure | mcp-audit | baseline | ratio | goal |\n|---|---|---|---|---|")
    for name in options.rows or rows:
        rows[name]()
    sys.exit(goals.exit_status)
