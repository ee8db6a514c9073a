"""`POST /v1/events`, the other end of the hosted sink."""

import codecs

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from mcp_audit.dashboard.replies import json_reply
from mcp_audit.team.db import batch, intake, own_findings
from mcp_audit.team.db.arrival import arrivals_of
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.listings import definitions_seen
from mcp_audit.team.db.queue import TeamQueue
from mcp_audit.team.routes import limits
from mcp_audit.team.routes.metrics import TeamMetrics
from mcp_audit.wire.encoding import Decoder, Undecodable
from mcp_audit_sinks.hosted import ACCEPTS_HEADER


class Events:
    def __init__(self, database: Database, rate_limiter: limits.RateLimiter, metrics: TeamMetrics) -> None:
        self._database, self._rate_limiter, self._metrics = database, rate_limiter, metrics

    async def receive(self, request: Request) -> Response:
        machine = request.state.user
        is_filtered = request.headers.get("x-mcp-audit-feed", "").lower() == "filtered"
        with self._rate_limiter.turn(machine):
            sent = await limits.read_body(request, limits.MAX_BODY)
            body = bytearray()
            try:
                encoding = request.headers.get("content-encoding", "")
                result = await run_in_threadpool(self._store, machine, sent, encoding, body, is_filtered)
            finally:
                # Charge for a batch even if we refuse it, since reading it was work.
                self._rate_limiter.charge(machine, max(len(sent), len(body)) / limits.BYTES_PER_EVENT)
            self._rate_limiter.charge(machine, result.stored + result.repeated)
        self._metrics.received(result)
        for found in result.breaks:
            own_findings.alert(found)
        response = json_reply({"stored": result.stored, "repeated": result.repeated})
        response.headers[ACCEPTS_HEADER] = "checks"
        return response

    def _store(
        self, machine: str, sent: bytes, encoding: str, body: bytearray, is_filtered: bool
    ) -> intake.BatchResult:
        _decompress(sent, encoding, body)
        arrivals = arrivals_of(batch.split(bytes(body)))
        TeamQueue(self._database, machine).note_refusals(arrivals)
        with self._metrics.batches.time():
            return intake.store(self._database, machine, arrivals, definitions_seen(arrivals), is_filtered)


def _decompress(sent: bytes, encoding: str, body: bytearray) -> None:
    if encoding.lower() not in ("", "identity", "gzip"):
        raise HTTPException(415, "send the body plain, or with Content-Encoding: gzip")
    try:
        # Our own check comes first, since this limit must give 413 and not 400.
        pieces = Decoder(encoding, 2 * limits.MAX_DECOMPRESSED).feed(sent)
        for text in codecs.iterdecode(pieces, "utf-8-sig", "surrogateescape"):
            body += text.encode(
                errors="surrogateescape"
            )  # a line keeps its bytes, even those that are not UTF-8
            if len(body) > limits.MAX_DECOMPRESSED:
                raise batch.TooLarge(f"the body decompresses to more than {limits.MAX_DECOMPRESSED:,} bytes")
    except Undecodable as error:
        raise HTTPException(400, f"the body {error}") from None
