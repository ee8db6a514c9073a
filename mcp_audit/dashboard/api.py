"""The routes that the local dashboard and a team's have in common. A guard sets `request.state.user`."""

import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, Protocol, TypeVar

from starlette.requests import Request
from starlette.routing import BaseRoute

from mcp_audit._version import __version__
from mcp_audit.approvals.queue import Queue
from mcp_audit.dashboard import approvals
from mcp_audit.dashboard.replies import get, page_in
from mcp_audit.dashboard.sessions import session_list, session_page
from mcp_audit.errors import AuditError
from mcp_audit.index import detail, findings, listing, overview
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import Filter, now, parse_filter
from mcp_audit.index.inventory import inventory
from mcp_audit.index.outline import outline, whole_outline
from mcp_audit.index.stats import stats
from mcp_audit.index.tables import HOUR
from mcp_audit.index.view import View
from mcp_audit.log.event import SEVERITIES

T = TypeVar("T")

# Hours in a bar of the activity chart, and the number of bars.
RANGES = {"24h": (1, 24), "7d": (4, 42), "30d": (24, 30), "90d": (72, 30)}
PAGE_SIZE = 50
RECENT_CALLS = 500
_MAX_FINDINGS = 500
_MAX_COUNTED = 20_000
_MAX_EDGES = 100
_MAX_IMAGE_TEXT = 8_000_000  # in a section of a call, until the reader asks for all of it
_SEARCH_SECONDS = 0.25


class Backend(Protocol):
    def queue_of(self, machine: str) -> Queue:
        """One machine's requests for approval, or with "" all of them."""

    def queue_pulse(self, machine: str) -> dict[str, Any]:
        """The counts of those as `approvals`, and `approvals_problem` while they cannot be read."""

    def ask(self, query: Callable[[View], T]) -> T: ...

    def pulse(self) -> dict[str, Any]:
        """Extra state for the page, which polls every second or two and redraws when anything differs.

        While `indexing` is set, the pulse does not wait for the index.
        """


def routes(backend: Backend) -> list[BaseRoute]:
    readers = {
        "/api/pulse": _pulse,
        "/api/overview": _overview,
        "/api/calls": _calls,
        "/api/call": _call,
        "/api/sessions": _sessions,
        "/api/session": _session,
        "/api/findings": _findings,
        "/api/finding": _finding,
        "/api/inventory": _inventory,
        "/api/names": _names,
        "/api/servers": _servers,
        "/api/stats": _stats,
    }
    return [
        *(get(path, partial(reader, backend)) for path, reader in readers.items()),
        *approvals.routes(backend.queue_of),
    ]


def parameter(request: Request, name: str) -> str:
    return storable(request.query_params.get(name, ""))


def _pulse(backend: Backend, request: Request) -> dict[str, Any]:
    machine, extra = parameter(request, "machine"), backend.pulse()
    pulse = {"version": __version__, "user": request.state.user, **backend.queue_pulse(machine), **extra}
    if extra.get("indexing"):
        return pulse | {"entries": 0, "newest": "0", "findings": dict.fromkeys(SEVERITIES, 0)}
    return pulse | backend.ask(
        lambda view: {
            "entries": overview.entry_count(view),
            "newest": str(listing.newest_ref(view)),
            "findings": findings.count_open(view, machine),
        }
    )


def _overview(backend: Backend, request: Request) -> dict[str, Any]:
    machine, edges = parameter(request, "machine"), _edges(request)
    return backend.ask(
        lambda view: {
            "activity": overview.activity(view, edges, machine),
            "open_findings": findings.count_open(view, machine),
            **_servers_and_findings(view, machine),
        }
    )


def _edges(request: Request) -> list[int]:
    """The times between the chart's bars. The page sends them, since it knows the viewer's zone and its changes."""
    if given := request.query_params.get("edges", "").split():
        edges = [_integer(seconds) * 1_000_000 for seconds in given]
        are_apart = all(end - start >= HOUR for start, end in pairwise(edges))
        if not (are_apart and 2 <= len(edges) <= _MAX_EDGES and 0 <= edges[0] < edges[-1] < 1 << 62):
            raise AuditError(
                f"`edges` must be 2 to {_MAX_EDGES} Unix times, each an hour or more after the last"
            )
        return edges
    span = parameter(request, "range") or "24h"
    if span not in RANGES:
        raise AuditError(f"{span!r} is not a range; use one of {', '.join(RANGES)}")
    step, steps = RANGES[span]
    east = _integer(parameter(request, "utc_offset") or "0") % 24
    first_hour = ((now() // HOUR + east) // step - steps + 1) * step - east
    return [(first_hour + index * step) * HOUR for index in range(steps + 1)]


def _servers_and_findings(view: View, machine: str) -> dict[str, Any]:
    """Every server with its open findings counted, and the gravest of those findings."""
    found = findings.list_findings(view, findings.FindingFilter(machine=[machine] if machine else []))
    counts = Counter(finding["server"] for finding in found)
    gravest = {finding["server"]: finding["severity"] for finding in reversed(found)}
    return {
        "servers": [
            server
            | {"open_findings": counts[server["server_name"]], "severity": gravest.get(server["server_name"])}
            for server in overview.servers(view, machine)
        ],
        # These routes have always had their own names for two of a finding's fields.
        "findings": [
            {**finding, "server_name": finding["server"], "timestamp": finding["last_seen"]}
            for finding in found[:_MAX_FINDINGS]
        ],
    }


def _findings(backend: Backend, request: Request) -> dict[str, Any]:
    given = {name: request.query_params.getlist(name) for name in request.query_params}
    wanted = findings.parse_finding_filter(given | {"severity": parameter(request, "severity")})
    if finding_id := parameter(request, "id"):  # on every machine that has it
        found = backend.ask(lambda view: findings.findings_named(view, finding_id, ()))
    else:
        found = backend.ask(lambda view: findings.list_findings(view, wanted))
    return {"findings": found[:_MAX_FINDINGS], "total": len(found)}


def _finding(backend: Backend, request: Request) -> findings.FindingDetail:
    finding_id, machine = parameter(request, "id"), parameter(request, "machine")
    return backend.ask(lambda view: findings.finding_detail(view, finding_id, machine))


def filter_in(request: Request) -> Filter:
    return parse_filter({name: request.query_params.getlist(name) for name in request.query_params})


def _calls(backend: Backend, request: Request) -> dict[str, Any]:
    wanted = filter_in(request)
    at, _, ref = parameter(request, "after").partition("_")
    after = (_integer(at), _integer(ref)) if at else None

    def read(view: View) -> dict[str, Any]:
        rows, more = listing.page(view, wanted, PAGE_SIZE, after, patience=_SEARCH_SECONDS)
        page = {"rows": rows, "next": more and f"{more[0]}_{more[1]}", "edited": bool(view.changed_refs)}
        if after or wanted.reads_lines:
            return page
        calls, others = listing.count_matches(view, wanted, _MAX_COUNTED)
        return page | {
            "total": {"calls": calls, "others": others, "is_capped": calls + others == _MAX_COUNTED}
        }

    return backend.ask(read)


def _call(backend: Backend, request: Request) -> dict[str, Any]:
    found = backend.ask(
        lambda view: detail.detail(view, parameter(request, "id"), filter_in(request).machine)
    )
    if parameter(request, "whole"):
        return found
    summary = {name: value for name, value in found.items() if name not in ("request", "reply", "other")}
    if parameter(request, "uncut"):
        sections = detail.sections(found, partial(whole_outline, most_image_text=sys.maxsize))
    else:
        sections = detail.sections(found, partial(outline, most_image_text=_MAX_IMAGE_TEXT))
    parts = [{"title": title, "fields": list(map(list, fields))} for title, fields in sections]
    return summary | {"sections": parts, "n": (found["request"] or found["reply"] or {}).get("n")}


def _sessions(backend: Backend, request: Request) -> dict[str, Any]:
    wanted, page = filter_in(request), page_in(request)
    return backend.ask(lambda view: session_list(view, wanted, page))


def _session(backend: Backend, request: Request) -> dict[str, Any]:
    prefix, machines = parameter(request, "id"), filter_in(request).machine
    return backend.ask(lambda view: session_page(view, prefix, machines))


def _inventory(backend: Backend, request: Request) -> dict[str, Any]:
    machines = filter_in(request).machine
    return {"rows": backend.ask(lambda view: inventory(view, machines=machines))}


def _names(backend: Backend, request: Request) -> dict[str, Any]:
    machine = parameter(request, "machine")
    return backend.ask(
        lambda view: {field: overview.names(view, field, machine) for field in ("server", "tool")}
    )


def _servers(backend: Backend, request: Request) -> dict[str, Any]:
    machine = parameter(request, "machine")
    return backend.ask(lambda view: _servers_and_findings(view, machine))


def _stats(backend: Backend, request: Request) -> dict[str, Any]:
    wanted = filter_in(request)
    return backend.ask(lambda view: stats(view, wanted, RECENT_CALLS)) | {"latest": RECENT_CALLS}


def _integer(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or abs(int(text)) >= 1 << 63:
        raise AuditError(f"{text!r} is not a whole number in range")
    return int(text)
