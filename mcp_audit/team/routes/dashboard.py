"""The dashboard's backend on a team server, with its reviews of findings and its Fleet and Machines pages."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar

from sqlalchemy import Connection
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from mcp_audit.dashboard.api import filter_in, parameter
from mcp_audit.dashboard.replies import get, post, text_in
from mcp_audit.errors import AuditError
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import now
from mcp_audit.index.findings import ACTIONS
from mcp_audit.index.outline import outline
from mcp_audit.index.view import NotFound, View
from mcp_audit.log.event import decode_object
from mcp_audit.pins.diff import compare_changed
from mcp_audit.reports.local import zipped_report
from mcp_audit.settings import defaults
from mcp_audit.team.db import fleet, indexing, machines, notes, own_findings, reviews
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.maintenance import survived
from mcp_audit.team.db.queue import TeamQueue

P = ParamSpec("P")
T = TypeVar("T")

INDEX_WAIT_SECONDS = 1.0
_MOST_DIFFS = 100  # definitions of one server
_MOST_VARIANTS = 10  # of one definition
_FLEET_INTERVAL = 5.0  # every open page polls, and comparing the whole fleet is not cheap


class TeamBackend:
    """It is also a `Reader`, for writing reports."""

    is_team = True

    def __init__(self, database: Database) -> None:
        self._database = database
        self._differing = (0.0, 0)

    def queue_of(self, machine: str) -> TeamQueue:
        return TeamQueue(self._database, machine)

    def queue_pulse(self, machine: str) -> dict[str, Any]:
        return {
            "approvals": self.queue_of(machine).counts() | {"pending": self.queue_of("").counts()["pending"]}
        }

    def ask(self, query: Callable[[View], T]) -> T:
        with self._reading() as connection:
            return query(indexing.view_of(connection))

    def run(self, query: Callable[Concatenate[View, P], T], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self.ask(lambda view: query(view, *args, **kwargs))

    def is_copy_whole(self, machine: str) -> bool:
        with self._database.reading() as connection:
            return any(one["name"] == machine and one["is_whole"] for one in machines.feed_states(connection))

    def pulse(self) -> dict[str, Any]:
        with self._database.reading() as connection:
            unindexed = indexing.unindexed(connection)
            if time.monotonic() > self._differing[0]:
                self._differing = (time.monotonic() + _FLEET_INTERVAL, fleet.count_differing(connection))
            breaks = sum(own_findings.count_open(connection).values())
            names = machines.names_in_use(connection)
        counts = {"differing": self._differing[1], "breaks": breaks, "unindexed": unindexed}
        return {"team": True, "machines": names, **counts}

    def routes(self) -> list[BaseRoute]:
        return [
            get("/api/fleet", self._fleet),
            get("/api/fleet/server", self._server),
            get("/api/machines", self._machines),
            get("/api/report", self._report),
            post("/api/fleet/explain", self._explain),
            post("/api/fleet/reopen", self._reopen),
            post("/api/machines/{name}/retire", self._retire),
            post("/api/machines/{name}/bring-back", self._bring_back),
            *(post(f"/api/findings/{{id}}/{action}", partial(self._review, action)) for action in ACTIONS),
        ]

    def _reading(self) -> AbstractContextManager[Connection]:
        self._catch_up()
        return self._database.reading()

    def _catch_up(self) -> None:
        """Update the index for a limited time. The page polls, so it gets the rest later."""
        with survived("indexing"):
            indexing.catch_up(self._database, now(), INDEX_WAIT_SECONDS)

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
                calls = fleet.calls_by_tool(connection, server)
                items = [
                    _compared(connection, name, item, place < _MOST_DIFFS)
                    for place, item in enumerate(server.items)
                ]
                bare = sorted(machines.sending_no_content(connection) & server.machines.keys())
                return _summary(server) | {"items": items, "calls_by_tool": calls, "without_content": bare}
        raise NotFound(f"no machine has reported a server called {name!r}")

    def _machines(self, request: Request) -> dict[str, Any]:
        with self._reading() as connection:
            return {"machines": machines.feed_states(connection)}

    def _report(self, request: Request) -> Response:
        """The receipt is signed with the key in the server's home, which is made when it is first needed."""
        archive = zipped_report(self, defaults(), parameter(request, "id"), filter_in(request).machine)
        return Response(archive, media_type="application/zip")

    def _review(self, action: str, request: Request, sent: dict[str, Any]) -> dict[str, Any]:
        named = sent.get("machine") or request.query_params.getlist("machine")
        named = [named] if isinstance(named, str) else named
        if not (isinstance(named, list) and all(isinstance(name, str) for name in named)):
            raise AuditError("`machine` must be a name or a list of names")
        reason, evidence = text_in(sent, "reason", ""), text_in(sent, "evidence", "")
        finding_id, by = request.path_params["id"], request.state.user
        self._catch_up()
        found = reviews.review(
            self._database, finding_id, tuple(named), ACTIONS[action], by, reason, evidence
        )
        return {
            "id": found[0]["id"],
            "status": ACTIONS[action],
            "machines": [one["machine"] for one in found],
        }

    def _explain(self, request: Request, sent: dict[str, Any]) -> dict[str, str]:
        server, kind, name = _definition_in(sent)
        signature, reason = text_in(sent, "signature"), text_in(sent, "reason", "")
        with self._changing_fleet("fleet") as connection:
            fleet.explain(connection, server, kind, name, signature, request.state.user, reason)
        return {"status": "explained"}

    def _reopen(self, request: Request, sent: dict[str, Any]) -> dict[str, str]:
        with self._changing_fleet("fleet") as connection:
            fleet.reopen(connection, *_definition_in(sent))
        return {"status": "open"}

    def _retire(self, request: Request, sent: dict[str, Any]) -> dict[str, str]:
        machine, reason = storable(request.path_params["name"]), text_in(sent, "reason", "")
        with self._changing_fleet(f"machine {machine}") as connection:
            notes.retire(connection, machine, request.state.user, reason)
        return {"status": "retired"}

    def _bring_back(self, request: Request, sent: dict[str, Any]) -> dict[str, str]:
        machine = storable(request.path_params["name"])
        with self._changing_fleet(f"machine {machine}") as connection:
            notes.bring_back(connection, machine)
        return {"status": "in use"}

    @contextmanager
    def _changing_fleet(self, subject: str) -> Iterator[Connection]:
        with self._database.writing(subject) as connection:
            yield connection
        self._differing = (0.0, 0)  # so that the next pulse counts again


def _definition_in(sent: dict[str, Any]) -> tuple[str, str, str]:
    server, kind, name = (storable(text_in(sent, key)) for key in ("server", "kind", "name"))
    return server, kind, name


def _summary(server: fleet.FleetServer) -> dict[str, Any]:
    return {
        "name": server.name,
        "machines": [{"name": name, **use} for name, use in sorted(server.machines.items())],
        "tools": sum(item.kind == "tool" for item in server.items),
        "differing": sum(item.is_open for item in server.items),
        "explained": sum(item.explanation is not None for item in server.items),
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
    return item._asdict() | {
        "variants": variants,
        "differs": item.differs,
        "signature": item.signature,
        "explanation": item.explanation and item.explanation._asdict(),
    }
