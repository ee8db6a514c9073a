"""The routes that the local dashboard and a team's have in common. A guard sets `request.state.user`."""

from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, TypeVar

from starlette.requests import Request
from starlette.routing import BaseRoute

from mcp_audit._version import __version__
from mcp_audit.approvals.queue import Queue, approval_rate
from mcp_audit.approvals.request import ApprovalRequest as Approval
from mcp_audit.dashboard.replies import get, post, text_in
from mcp_audit.errors import AuditError
from mcp_audit.index import detail, findings, listing, overview
from mcp_audit.index.envelope import storable
from mcp_audit.index.filters import Filter, now, parse_filter
from mcp_audit.index.outline import outline
from mcp_audit.index.stats import stats
from mcp_audit.index.tables import HOUR
from mcp_audit.index.view import View

T = TypeVar("T")

# Hours in a bar of the activity chart, and the number of bars.
RANGES = {"24h": (1, 24), "7d": (4, 42), "30d": (24, 30), "90d": (72, 30)}
PAGE_SIZE = 50
RECENT_CALLS = 500
_MAX_FINDINGS = 500
_SEARCH_SECONDS = 0.25


class Backend(Protocol):
    @property
    def queue(self) -> Queue: ...

    def ask(self, query: Callable[[View], T]) -> T: ...

    def pulse(self) -> dict[str, Any]:
        """Extra state for the page, which polls every second or two and redraws when anything differs."""


def routes(backend: Backend) -> list[BaseRoute]:
    readers = {
        "/api/pulse": _pulse,
        "/api/overview": _overview,
        "/api/calls": _calls,
        "/api/call": _call,
        "/api/findings": _findings,
        "/api/finding": _finding,
        "/api/names": _names,
        "/api/servers": _servers,
        "/api/stats": _stats,
        "/api/approvals": _approvals,
    }
    return [
        *(get(path, partial(reader, backend)) for path, reader in readers.items()),
        post("/api/approvals/{id}/answer", partial(_answer, backend)),
    ]


def parameter(request: Request, name: str) -> str:
    return storable(request.query_params.get(name, ""))


def _pulse(backend: Backend, request: Request) -> dict[str, Any]:
    entries, newest = backend.ask(lambda view: (overview.entry_count(view), listing.newest_ref(view)))
    return {
        "version": __version__,
        "user": request.state.user,
        "entries": entries,
        "newest": str(newest),
        "findings": backend.ask(findings.count_open),
        "approvals": backend.queue.counts(),
        **backend.pulse(),
    }


def _overview(backend: Backend, request: Request) -> dict[str, Any]:
    machine, span = parameter(request, "machine"), parameter(request, "range") or "24h"
    if span not in RANGES:
        raise AuditError(f"{span!r} is not a range; use one of {', '.join(RANGES)}")
    step, steps = RANGES[span]
    # Bars of a day or part of one begin at the viewer's midnight.
    east = _integer(parameter(request, "utc_offset") or "0") % 24
    first_hour = ((now() // HOUR + east) // step - steps + 1) * step - east
    return backend.ask(
        lambda view: {
            "activity": overview.activity(view, first_hour, step, steps, machine),
            "findings": _open_findings(view, machine),
            "open_findings": findings.count_open(view, machine),
            "servers": overview.servers(view, machine),
        }
    )


def _open_findings(view: View, machine: str) -> list[dict[str, Any]]:
    """The gravest open findings, with the names that the overview has always given to two of their fields."""
    wanted = findings.FindingFilter(machine=[machine] if machine else [])
    return [
        {**finding, "server_name": finding["server"], "timestamp": finding["last_seen"]}
        for finding in findings.list_findings(view, wanted, _MAX_FINDINGS)
    ]


def _findings(backend: Backend, request: Request) -> dict[str, Any]:
    given = {name: request.query_params.getlist(name) for name in request.query_params}
    wanted = findings.parse_finding_filter(given | {"severity": parameter(request, "severity")})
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
    rows, more = backend.ask(
        lambda view: listing.page(view, wanted, PAGE_SIZE, after, patience=_SEARCH_SECONDS)
    )
    return {"rows": rows, "next": more and f"{more[0]}_{more[1]}"}


def _call(backend: Backend, request: Request) -> dict[str, Any]:
    found = backend.ask(
        lambda view: detail.detail(view, parameter(request, "id"), parameter(request, "machine"))
    )
    if parameter(request, "whole"):
        return found
    summary = {name: value for name, value in found.items() if name not in ("request", "reply", "other")}
    parts = [{"title": title, "fields": list(map(list, fields))} for title, fields in detail.sections(found)]
    return summary | {"sections": parts, "n": (found["request"] or found["reply"] or {}).get("n")}


def _names(backend: Backend, request: Request) -> dict[str, Any]:
    machine = parameter(request, "machine")
    return backend.ask(
        lambda view: {field: overview.names(view, field, machine) for field in ("server", "tool")}
    )


def _servers(backend: Backend, request: Request) -> dict[str, Any]:
    machine = parameter(request, "machine")
    return backend.ask(
        lambda view: {
            "servers": overview.servers(view, machine),
            "findings": _open_findings(view, machine),
        }
    )


def _stats(backend: Backend, request: Request) -> dict[str, Any]:
    wanted = filter_in(request)
    return backend.ask(lambda view: stats(view, wanted, RECENT_CALLS)) | {"latest": RECENT_CALLS}


def _approvals(backend: Backend, request: Request) -> dict[str, Any]:
    queue, machine, chosen = backend.queue, parameter(request, "machine"), parameter(request, "id")
    return {
        "pending": [_shown(one) for one in queue.pending() if machine in ("", one.machine)],
        "history": [
            one._replace(context=None).as_json() for one in queue.history() if machine in ("", one.machine)
        ],
        "counts": (counts := queue.counts()),
        "rate": approval_rate(counts),
        "chosen": _shown(queue.get(chosen)) if chosen else None,
    }


def _answer(backend: Backend, request: Request, sent: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(sent.get("approve"), bool):
        raise AuditError("`approve` must be true or false")
    reason = text_in(sent, "reason", "").strip() or None
    return _shown(
        backend.queue.answer(request.path_params["id"], sent["approve"], request.state.user, reason)
    )


def _shown(approval: Approval) -> dict[str, Any]:
    # An approval covers every argument, so the context is shown whole unless it is enormous.
    fields = outline(approval.context, most_fields=20_000, most_text=2_000_000)
    return approval._replace(context=list(map(list, fields))).as_json()


def _integer(text: str) -> int:
    if not text.removeprefix("-").isdecimal() or abs(int(text)) >= 1 << 63:
        raise AuditError(f"{text!r} is not a whole number in range")
    return int(text)
