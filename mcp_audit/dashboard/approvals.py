"""The Approvals page's routes. The rest of the dashboard works while the queue cannot be reached."""

import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from starlette.requests import Request
from starlette.routing import BaseRoute

from mcp_audit.approvals.queue import Queue, approval_rate
from mcp_audit.approvals.request import STATUSES, ApprovalRequest
from mcp_audit.dashboard.replies import get, page_in, post, text_in
from mcp_audit.errors import AuditError
from mcp_audit.index.envelope import storable
from mcp_audit.index.outline import outline

HISTORY_PAGE = 100
_COUNTS_WAIT_SECONDS = 1.0  # how long a pulse waits for the counts of a queue that was working

# Given a machine, the queue of its requests; given "", the queue of all.
QueueOf = Callable[[str], Queue]


class QueueWatch:
    """A queue's counts, read in the background, since a team server that is down takes seconds to fail."""

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._counts = dict.fromkeys(STATUSES, 0)
        self._problem: str | None = None
        self._reader: threading.Thread | None = None
        self._turn = threading.Lock()

    def pulse(self) -> dict[str, Any]:
        with self._turn:
            if not (self._reader and self._reader.is_alive()):
                self._reader = threading.Thread(target=self._read, daemon=True)
                self._reader.start()
                self._reader.join(0 if self._problem else _COUNTS_WAIT_SECONDS)
        return {"approvals": self._counts, "approvals_problem": self._problem}

    def _read(self) -> None:
        try:
            self._counts, self._problem = self._queue.counts(), None
        except AuditError as error:
            self._counts, self._problem = dict.fromkeys(STATUSES, 0), str(error)


def routes(queue_of: QueueOf) -> list[BaseRoute]:
    return [
        get("/api/approvals", partial(_listing, queue_of)),
        post("/api/approvals/{id}/answer", partial(_answer, queue_of)),
    ]


def _listing(queue_of: QueueOf, request: Request) -> dict[str, Any]:
    machine, chosen = (storable(request.query_params.get(name, "")) for name in ("machine", "id"))
    queue = queue_of(machine)
    past = queue.history(HISTORY_PAGE + 1, (page_in(request) - 1) * HISTORY_PAGE)
    # What waits, and the request that a link names, show whichever machine is chosen.
    everyone = queue_of("")
    return {
        "pending": list(map(_shown, everyone.pending())),
        "history": [one._replace(context=None).as_json() for one in past[:HISTORY_PAGE]],
        "has_older": len(past) > HISTORY_PAGE,
        "counts": (counts := queue.counts()),
        "rate": approval_rate(counts),
        "chosen": _shown(everyone.get(chosen)) if chosen else None,
    }


def _answer(queue_of: QueueOf, request: Request, sent: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(sent.get("approve"), bool):
        raise AuditError("`approve` must be true or false")
    reason = text_in(sent, "reason", "").strip() or None
    return _shown(queue_of("").answer(request.path_params["id"], sent["approve"], request.state.user, reason))


def _shown(approval: ApprovalRequest) -> dict[str, Any]:
    # An approval covers every argument, so the context is shown whole unless it is enormous.
    fields = outline(approval.context, most_fields=20_000, most_text=2_000_000)
    return approval._replace(context=list(map(list, fields))).as_json()
