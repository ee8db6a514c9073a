"""Prometheus metrics. Counters are this replica's; gauges come from the database and are the same on all."""

from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_LATEST
from prometheus_client.registry import Collector
from sqlalchemy import select
from starlette.requests import Request
from starlette.responses import Response

from mcp_audit.team.db import fleet, indexing, own_findings
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.intake import BatchResult
from mcp_audit.team.db.queue import TeamQueue
from mcp_audit.team.db.tables import machines

_PREFIX = "mcp_audit_team_"


class TeamMetrics:
    def __init__(self, database: Database) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        registry.register(_DatabaseGauges(database))
        self._events = Counter(f"{_PREFIX}events", "Events received.", ["result"], registry=registry)
        self.responses = Counter(f"{_PREFIX}responses", "HTTP responses.", ["status"], registry=registry)
        self.batches = Histogram(f"{_PREFIX}batch_seconds", "Time to store a batch.", registry=registry)

    def received(self, result: BatchResult) -> None:
        self._events.labels("stored").inc(result.stored)
        self._events.labels("repeated").inc(result.repeated)

    def scrape(self, request: Request) -> Response:
        return Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)


class _DatabaseGauges(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        with self._database.reading() as connection:
            heard = {
                name: at / 1e6 for name, at in connection.execute(select(machines.c.name, machines.c.last_at))
            }
            breaks, differing = own_findings.count_open(connection), fleet.count_differing(connection)
            unindexed = indexing.unindexed(connection)
        pending = TeamQueue(self._database).counts()["pending"]
        yield _gauges("last_heard_timestamp_seconds", "When a machine last sent a batch.", "machine", heard)
        yield GaugeMetricFamily(
            f"{_PREFIX}unindexed_events", "Stored, but not yet in the dashboard.", unindexed
        )
        yield _gauges("chain_breaks", "Breaks that nobody has acknowledged.", "rule", breaks)
        yield GaugeMetricFamily(
            f"{_PREFIX}differing_definitions", "Definitions that machines differ on.", differing
        )
        yield GaugeMetricFamily(f"{_PREFIX}pending_approvals", "Requests that wait for a person.", pending)


def _gauges(name: str, summary: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(_PREFIX + name, summary, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
