"""One machine's backend, and the routes that only it has: pins, reviews of findings, reports, and the chain."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from mcp_audit import journal
from mcp_audit.approvals.opening import open_queue
from mcp_audit.approvals.queue import Queue
from mcp_audit.dashboard.approvals import QueueWatch
from mcp_audit.dashboard.chain import ChainCheck
from mcp_audit.dashboard.indexing import Indexing
from mcp_audit.dashboard.replies import get, post, text_in
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.errors import AuditError
from mcp_audit.index import findings
from mcp_audit.index.detail import listed_tools
from mcp_audit.index.local import LocalIndex
from mcp_audit.index.outline import whole_outline
from mcp_audit.index.readers import LocalReader
from mcp_audit.index.view import View
from mcp_audit.judge import referrals
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins import review
from mcp_audit.reports.local import zipped_report
from mcp_audit.settings import Settings

T = TypeVar("T")


class LocalBackend:
    def __init__(
        self, settings: Settings, index: LocalIndex, pubkey: str | None = None, head: str | None = None
    ) -> None:
        self.settings = settings
        self.queue = open_queue(settings, journal.record)
        self._watch = QueueWatch(self.queue)
        self.chain = ChainCheck(settings.log_path, pubkey, head)
        self.indexing = Indexing(index)
        self._reader = LocalReader(index)
        self._changes: tuple[object, list[dict[str, Any]], str | None] = ((), [], None)

    def queue_of(self, machine: str) -> Queue:
        return self.queue

    def queue_pulse(self, machine: str) -> dict[str, Any]:
        return self._watch.pulse()

    def ask(self, query: Callable[[View], T]) -> T:
        return self.indexing.ask(query)

    def pulse(self) -> dict[str, Any]:
        changes, problem = self._pending_changes()
        summary = ("server", "kind", "name", "status", "severity", "why", "current_fingerprint", "clean")
        return {
            "log": self.settings.log_path,
            "indexing": self.indexing.progress(),
            "chain": self.chain.summary(),
            "changes": [{name: change[name] for name in summary} for change in changes],
            "pins_problem": problem,
        }

    def routes(self) -> list[BaseRoute]:
        return [
            get("/api/changes", lambda request: self._pending_changes()[0]),
            post("/api/changes/accept", self._accept),
            *(
                post(f"/api/findings/{{id}}/{action}", partial(self._review, action))
                for action in findings.ACTIONS
            ),
            post("/api/changes/accept-clean", self._accept_clean),
            get("/api/upgrades", self._upgrades),
            get("/api/definitions", self._definitions),
            get("/api/opinion", self._opinion),
            get("/api/report", self._report),
            get("/api/chain", lambda request: self.chain.status()),
            post("/api/chain/verify", lambda request, sent: self.chain.verify_soon()),
        ]

    def _pending_changes(self) -> tuple[list[dict[str, Any]], str | None]:
        """The pins that await review. They are read again only after a change to the index file, or a verdict."""
        stamp = None
        with suppress(OSError):
            status = os.stat(self.settings.pins_path)
            stamp = (
                status.st_ino,
                status.st_mtime_ns,
                status.st_size,
                referrals.verdicts_stamp(self.settings),
            )
        if stamp != self._changes[0]:
            try:
                self._changes = (
                    stamp,
                    list(map(_shown, review.reviews(self.settings, PoisonCheck, pending=True))),
                    None,
                )
            except AuditError as error:
                self._changes = (stamp, [], str(error))
        return self._changes[1:]

    def _opinion(self, request: Request) -> dict[str, str] | None:
        finding = self.ask(lambda view: findings.finding_detail(view, request.query_params.get("id", "")))
        verdict = referrals.verdict_beside(self.settings, finding)
        return verdict._asdict() if verdict else None

    def _accept(self, request: Request, sent: dict[str, Any]) -> dict[str, int]:
        server, kind, name, fingerprint = (
            text_in(sent, key) for key in ("server", "kind", "name", "fingerprint")
        )
        if not fingerprint:
            raise AuditError("`fingerprint` must name the definition that you reviewed")
        accepted = review.accept(
            self.settings, PoisonCheck, server, name, [kind], fingerprint=fingerprint, by=request.state.user
        )
        return {"accepted": len(accepted)}

    def _review(self, action: str, request: Request, sent: dict[str, Any]) -> dict[str, str]:
        finding_id, by = request.path_params["id"], request.state.user
        reason, evidence = text_in(sent, "reason", ""), text_in(sent, "evidence", "")
        finding = self.ask(
            lambda view: findings.review_locally(
                view, self.settings, finding_id, action, by, reason, evidence
            )
        )
        return {"id": finding.id, "status": findings.ACTIONS[action]}

    def _upgrades(self, request: Request) -> list[dict[str, Any]]:
        with suppress(AuditError):  # the pulse says why the pins cannot be read
            waiting = review.reviews(self.settings, PoisonCheck, pending=True)
            return [upgrade.as_json() for upgrade in review.upgrades(waiting)]
        return []

    def _accept_clean(self, request: Request, sent: dict[str, Any]) -> dict[str, int]:
        reviewed = sent.get("fingerprints")
        if not (isinstance(reviewed, list) and all(isinstance(one, str) for one in reviewed)):
            raise AuditError("`fingerprints` must list the definitions that you reviewed")
        server, kind = (text_in(sent, key) if key in sent else None for key in ("server", "kind"))
        accepted = review.accept(
            self.settings,
            PoisonCheck,
            server,
            None,
            [kind] if kind else [],
            clean=True,
            reviewed=set(reviewed),
            by=request.state.user,
        )
        return {"accepted": len(accepted)}

    def _report(self, request: Request) -> Response:
        archive = zipped_report(self._reader, self.settings, request.query_params.get("id", ""))
        return Response(archive, media_type="application/zip")

    def _definitions(self, request: Request) -> list[dict[str, Any]]:
        server = request.query_params.get("server", "")
        with suppress(AuditError):
            pinned = review.reviews(self.settings, PoisonCheck, server)
            if any(one.current for one in pinned):
                return list(map(_shown, pinned))
        # Pinning is off, or the log is from elsewhere.
        check = PoisonCheck(self.settings, server, Redactor(self.settings))
        return [
            {
                "kind": "tool",
                "name": str(tool.get("name")),
                "status": "unpinned",
                "findings": [found._asdict() for found in check.definition("tool", tool)],
                "fields": list(map(list, whole_outline(tool))),
            }
            for tool in self.ask(lambda view: listed_tools(view, server))
        ]


def _shown(one: review.Review) -> dict[str, Any]:
    shown = one.as_json()
    trusted, current = shown.pop("trusted"), shown.pop("current")
    return shown | {
        "fields": list(map(list, whole_outline(current or trusted or {}))),
        "has_trusted": bool(trusted),
        "is_addon": one.pin.latest.is_addon,
    }
