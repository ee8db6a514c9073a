"""The dashboard's backend on a team server, and the routes of its Fleet and Machines pages."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from sqlalchemy import Connection
from starlette.requests import Request
from starlette.routing import BaseRoute

from mcp_audit.dashboard.api import parameter
from mcp_audit.dashboard.replies import get
from mcp_audit.index.filters import now
from mcp_audit.index.outline import outline
from mcp_audit.index.view import NotFound, View
from mcp_audit.log.event import decode_object
from mcp_audit.pins.diff import compare_changed
from mcp_audit.team.db import fleet, indexing, machines, own_findings
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.maintenance import survived
from mcp_audit.team.routes.queue import TeamQueue

T = TypeVar("T")

INDEX_WAIT_SECONDS = 1.0
_MOST_DIFFS = 100  # definitions of one server
_MOST_VARIANTS = 10  # of one definition
_FLEET_INTERVAL = 5.0  # every open page polls, and comparing the whole fleet is not cheap


class TeamBackend:
    def __init__(self, database: Database) -> None:
        self.queue = TeamQueue(database)
        self._database = database
        self._differing = (0.0, 0)

    def ask(self, query: Callable[[View], T]) -> T:
        with self._reading() as connection:
            return query(View(connection, indexing.StoredLines(connection)))

    def pulse(self) -> dict[str, Any]:
        with self._database.reading() as connection:
            unindexed = indexing.unindexed(connection)
            if time.monotonic() > self._differing[0]:
                self._differing = (time.monotonic() + _FLEET_INTERVAL, fleet.count_differing(connection))
            breaks = sum(own_findings.count_open(connection).values())
        return {"team": True, "differing": self._differing[1], "breaks": breaks, "unindexed": unindexed}

    def routes(self) -> list[BaseRoute]:
        return [
            get("/api/fleet", self._fleet),
            get("/api/fleet/server", self._server),
            get("/api/machines", self._machines),
        ]

    def _reading(self) -> AbstractContextManager[Connection]:
        """Open the index after updating it for a limited time. The page polls, so it gets the rest later."""
        with survived("indexing"):
            indexing.catch_up(self._database, now(), INDEX_WAIT_SECONDS)
        return self._database.reading()

    def _fleet(self, request: Request) -> dict[str, Any]:
        """The fleet's servers, or one machine's. They are compared across all machines in either case."""
        machine = parameter(request, "machine")
        with self._reading() as connection:
            servers = fleet.servers(connection)
        return {"servers": [_summary(server) for server in servers if machine in ("", *server.machines)]}

    def _server(self, request: Request) -> dict[str, Any]:
        name = parameter(request, "name")
        with self._reading() as connection:
            for server in fleet.servers(connection, name):
                calls = fleet.calls_by_tool(connection, name)
                items = [
                    _compared(connection, name, item, place < _MOST_DIFFS)
                    for place, item in enumerate(server.items)
                ]
                return _summary(server) | {"items": items, "calls_by_tool": calls}
        raise NotFound(f"no machine has reported a server called {name!r}")

    def _machines(self, request: Request) -> dict[str, Any]:
        with self._database.reading() as connection:
            return {"machines": machines.feed_states(connection)}


def _summary(server: fleet.FleetServer) -> dict[str, Any]:
    return {
        "name": server.name,
        "machines": [{"name": name, **use} for name, use in sorted(server.machines.items())],
        "tools": sum(item.kind == "tool" for item in server.items),
        "differing": sum(item.differs for item in server.items),
        "compared": max(
            (sum(len(one.machines) for one in item.variants) for item in server.items), default=0
        ),
    }


def _compared(connection: Connection, server: str, item: fleet.FleetItem, with_diffs: bool) -> dict[str, Any]:
    """A definition's variants, each rarer one with its differences from the most widespread."""
    variants = [variant._asdict() for variant in item.variants]
    if item.differs and with_diffs:
        shown = item.variants[:_MOST_VARIANTS]
        usual, *others = (
            decode_object(fleet.body_of(connection, one.machines[0], server, item)) for one in shown
        )
        variants[0]["fields"] = list(map(list, outline(usual or {})))
        for variant, other in zip(variants[1:], others, strict=False):
            variant["diff"] = [change._asdict() for change in compare_changed(usual, other)]
    return item._asdict() | {"variants": variants, "differs": item.differs}
