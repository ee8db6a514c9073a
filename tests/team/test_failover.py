"""Twenty real shippers, two replicas, one of them killed, and the database crashed and restarted."""

import os
import re
import socket
import socketserver
import subprocess
import threading
from contextlib import ExitStack, closing, suppress
from itertools import count

import pytest
from sqlalchemy import func, select

from mcp_audit.team.db.migrations import open_database
from mcp_audit.team.db.tables import lines, metadata
from tests.support.inprocess import put
from tests.support.product import MCP_AUDIT, wait_for, write_config
from tests.team.examples import Replica, Team, calls, chained, stored

MACHINES, EVENTS = 20, 240


class Balancer(socketserver.ThreadingTCPServer):
    """Spreads connections over the replicas that are up. It loses some acknowledgements, as networks do."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, ports):
        super().__init__(("127.0.0.1", 0), None)
        self.ports, self.turns, self.acknowledgements = ports, count(), count(1)
        self.acknowledged_by = set()

    def finish_request(self, client, address):
        first = next(self.turns)
        for port in (self.ports[(first + step) % len(self.ports)] for step in range(len(self.ports))):
            with socket.socket() as replica:
                if replica.connect_ex(("127.0.0.1", port)) == 0:
                    threading.Thread(target=self._relay, args=(client, replica, None), daemon=True).start()
                    return self._relay(replica, client, port)
        return None

    def _relay(self, source, target, port):
        with suppress(OSError):
            while data := source.recv(65536):
                if port and data.startswith(b"HTTP/1.1 200"):
                    self.acknowledged_by.add(port)
                    if next(self.acknowledgements) % 15 == 0:
                        break
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


@pytest.mark.timeout(420)
def test_every_event_is_stored_exactly_once(postgres, tmp_path):
    location = postgres.new_database()
    logs = {f"machine-{number}": chained(calls(EVENTS // 2)) for number in range(MACHINES)}
    with ExitStack() as stack:
        doomed, survivor = (stack.enter_context(Replica(tmp_path, "--database", location)) for _ in range(2))
        doomed.wait_until_up()
        survivor.wait_until_up()
        database = stack.enter_context(closing(open_database(location)))
        team = Team(survivor.url, database)
        balancer = stack.enter_context(Balancer([doomed.port, survivor.port]))
        threading.Thread(target=balancer.serve_forever, daemon=True).start()
        stack.callback(balancer.shutdown)

        def write(start, end):
            for name, log in logs.items():
                with open(tmp_path / name / "logs" / "events.jsonl", "ab") as file:
                    file.write(b"".join(line + b"\n" for line in log[start:end]))

        def total(table=lines):
            with database.reading() as connection:
                return connection.scalar(select(func.count()).select_from(table))

        for name in logs:
            url = f"http://127.0.0.1:{balancer.server_address[1]}"
            sink = f"{{type: hosted, url: '{url}', token: {team.token(name)}, history: true, batch_size: 20}}"
            write_config(tmp_path / name, f"sinks:\n  destinations: [{sink}]\n")
            put(tmp_path / name / "logs" / "events.jsonl", "")
            environment = os.environ | {"MCP_AUDIT_HOME": str(tmp_path / name)}
            shipper = subprocess.Popen(
                [MCP_AUDIT, "ship", "--follow"], env=environment, stderr=subprocess.DEVNULL
            )
            stack.callback(shipper.wait)
            stack.callback(shipper.kill)
        write(0, 20)
        wait_for(lambda: total() == MACHINES * 20, timeout=240)

        write(20, 160)
        wait_for(lambda: total() > MACHINES * 40, timeout=120)
        doomed.process.kill()
        wait_for(lambda: total() > MACHINES * 80, timeout=120)
        postgres.crash()
        try:
            write(160, EVENTS)
            wait_for(lambda: "cannot use the database" in survivor.said())
            assert [team.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
        finally:
            postgres.start()
        wait_for(lambda: total() >= MACHINES * EVENTS, timeout=240)

        assert {name: stored(database, name) for name in logs} == logs
        wait_for(
            lambda: total(metadata.tables["entries"]) > 0, timeout=120
        )  # though nobody has opened a page yet
        wait_for(lambda: team.read("/api/pulse")["unindexed"] == 0, timeout=120)
        feed_states = team.read("/api/machines")["machines"]
        assert {(one["chain"], one["events"], one["logs"][0]["last"]) for one in feed_states} == {
            ("intact", EVENTS, EVENTS)
        }
        assert sum(one["calls"] for one in team.read("/api/servers")["servers"]) == MACHINES * EVENTS // 2
        assert balancer.acknowledged_by == {doomed.port, survivor.port}
        assert re.search('result="repeated"} [1-9]', team.request("admin", "GET", "/metrics").text)
