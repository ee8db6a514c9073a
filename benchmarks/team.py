"""How fast the team server ingests, against PostgreSQL's bare COPY of the same rows.

    python benchmarks/team.py [--calls 24000] [--rounds 3]

Goal: on default settings, ingest reaches a quarter of the rate of a COPY into `lines`, the table that holds the
events; with two replicas and full batches, a third. The requests are those that the hosted sink makes. Ingest is timed
over HTTP until every batch is acknowledged: tokens, gunzip, duplicates, chains and a durable commit. The dashboard's
index follows afterwards, so the rate with that included is shown too; it is the one that can be kept up for good.
The COPY is one statement, fed with rows that are already in PostgreSQL's binary format. Both fill an empty database
on a PostgreSQL with default settings, which is started here. Exits 1 if a goal is missed.
"""

import argparse
import gzip
import http.client
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import httpx
import psycopg
from goals import Goals

sys.path.insert(0, str(Path(__file__).parents[1]))

from mcp_audit.log.reading import read_lines
from mcp_audit.team.db import tokens
from mcp_audit.team.db.migrations import open_database
from mcp_audit_sinks.catalog import destination_of
from mcp_audit_sinks.delivery import Delivery
from mcp_audit_sinks.hosted import Hosted
from mcp_audit_sinks.http import Reply
from tests.support import mock_server, tap
from tests.support.product import MCP_AUDIT
from tests.team import postgres
from tests.team.examples import Replica, body_of

DEFAULT_GOAL, REPLICAS_GOAL = 0.25, 0.33  # the least shares of COPY's rate
MACHINES = 8
WORDS = ["the", "a", "of", "report", "figure", "quarter", "river", "window", "morning", "careful", "garden"]


def record(home, calls):
    """The log of a real session of 200 B calls."""
    texts = (" ".join(random.choices(WORDS, k=30))[:110] for _ in range(calls))
    sent = b"".join(tap.line(tap.call(f"tool{n % 8}", {"text": text}, n)) for n, text in enumerate(texts))
    environment = os.environ | {"MCP_AUDIT_HOME": str(home), "MCP_AUDIT_CONFIG": ""}
    command = [MCP_AUDIT, "run", "--quiet", "--", *mock_server.COMMAND]
    subprocess.run(command, input=sent, stdout=subprocess.DEVNULL, env=environment, check=True)
    lines = [line for line, _ in read_lines(str(home / "logs" / "events.jsonl"))]
    assert len(lines) >= 2 * calls
    return lines


class KeptRequests(Hosted):
    """A hosted sink that keeps its requests, so that the senders' work is done before the server is timed."""

    def __init__(self, batch_size):
        super().__init__(destination_of("http://127.0.0.1:1", "hosted", batch_size=batch_size))
        self.bodies = []

    def request(self, method, url, body):
        self.bodies.append(body)
        return Reply(200, httpx.Headers(), b"")


def requests_for(log, batch_size):
    with closing(KeptRequests(batch_size)) as sink:
        delivery = Delivery(sink)
        for batch, _ in delivery.batches((line, number) for number, line in enumerate(log)):
            delivery.deliver(batch)
    return sink.bodies


def send(port, token, bodies):
    headers = {"Authorization": f"Bearer {token}", "Content-Encoding": "gzip"}
    stored = 0
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for body in bodies:
            connection.request("POST", "/v1/events", body, headers)
            stored += json.load(connection.getresponse())["stored"]
    return stored


def wait_for_index(port, token):
    """As an open dashboard does."""
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        while True:
            connection.request("GET", "/api/pulse", headers={"Authorization": f"Bearer {token}"})
            if not json.load(connection.getresponse())["unindexed"]:
                return


def ingest(folder, location, logs, batch_size=None, replicas=1, flags=()):
    """Events a second with every machine sending at once: until acknowledged, and until indexed too."""
    bodies = [requests_for(log, batch_size) for log in logs]
    with closing(open_database(location)) as database:
        keys = [tokens.create(database, f"machine-{n}", "agent") for n in range(len(logs))]
        admin = tokens.create(database, "admin", "admin")
    with ExitStack() as stack, ThreadPoolExecutor(len(logs)) as pool:
        servers = [
            stack.enter_context(Replica(folder, "--database", location, *flags)) for _ in range(replicas)
        ]
        for server in servers:
            server.wait_until_up()
        ports = [servers[n % replicas].port for n in range(len(logs))]
        list(pool.map(send, ports, keys, [[gzip.compress(body_of([]))] * 3] * len(logs)))  # opens connections
        began = time.perf_counter()
        stored = sum(pool.map(send, ports, keys, bodies))
        acknowledged = time.perf_counter()
        list(pool.map(wait_for_index, ports[:replicas], [admin] * replicas))
        indexed = time.perf_counter()
        assert stored == sum(map(len, logs)) and not any("ALERT" in server.said() for server in servers)
    return stored / (acknowledged - began), stored / (indexed - began)


def copy_seconds(source, target):
    with (
        psycopg.connect(source) as connection,
        connection.cursor().copy("COPY lines TO STDOUT BINARY") as rows,
    ):
        data = b"".join(rows)
    with psycopg.connect(target) as connection:
        began = time.perf_counter()
        with connection.cursor().copy("COPY lines FROM STDIN BINARY") as copy:
            copy.write(data)
        connection.commit()
        return time.perf_counter() - began


def compare(folder, server, logs):
    """Events a second by COPY, on default settings and with two replicas; and bytes on disk for each event."""
    events, filled, empty = sum(map(len, logs)), server.new_database(), server.new_database()
    open_database(empty).close()
    server.run("CHECKPOINT")
    default = ingest(folder, server.new_database(), logs)
    server.run("CHECKPOINT")
    tuned = ingest(folder, filled, logs, 1000, 2, ["--rate", 0])
    server.run("CHECKPOINT")
    sizes = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables"
    size = int(server.run(sizes, filled.rpartition("/")[2])[0][0])
    return events / copy_seconds(filled, empty), *default, *tuned, size / events


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=24_000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, postgres.running() as server:
        folder = Path(name)
        logs = [record(folder / str(n), options.calls // MACHINES) for n in range(MACHINES)]
        rounds = [compare(folder, server, logs) for _ in range(options.rounds)]
        copy, *medians, size = map(statistics.median, zip(*rounds, strict=True))
        short = [log[: len(log) // 4] for log in logs]
        rows = [
            ("PostgreSQL, default settings", *medians[:2], DEFAULT_GOAL),
            ("PostgreSQL, 2 replicas, batches of 1,000", *medians[2:], REPLICAS_GOAL),
            ("PostgreSQL, batches of 50", *ingest(folder, server.new_database(), short, 50), 0),
            ("SQLite, default settings", *ingest(folder, str(folder / "large.db"), logs), 0),
            ("SQLite, batches of 50", *ingest(folder, str(folder / "small.db"), short, 50), 0),
        ]
    print("| events/s | acknowledged | ratio | goal | indexed too | ratio |\n|---|---|---|---|---|---|")
    print(f"| bare COPY | {copy:,.0f} | | | | |")
    goals = Goals()
    for name, first, then, goal in rows:
        least = goals.at_least(first / copy, goal) if goal else ""
        print(f"| {name} | {first:,.0f} | {first / copy:.2f} | {least} | {then:,.0f} | {then / copy:.2f} |")
    line_size = statistics.mean(len(line) for log in logs for line in log)
    print(f"\nA line of {line_size:.0f} B takes {size:,.0f} B in PostgreSQL, with the index.")
    return goals.exit_status


if __name__ == "__main__":
    sys.exit(main())
