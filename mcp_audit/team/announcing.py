"""Sending the server's own findings to the sinks of `collect --sink`.

Every replica looks for open findings that a sink has not had, and claims each in the database before it sends it.
So a finding goes out once, unless a replica dies or the sink's answer is lost in the middle of sending.
"""

import threading
import time
from collections.abc import Iterator, Sequence

from sqlalchemy import Connection, select, update

from mcp_audit import diagnostics
from mcp_audit.config.sinks import SinksSection, destination_for
from mcp_audit.errors import AuditError
from mcp_audit.index.entry import id_of
from mcp_audit.index.filters import format_moment, now
from mcp_audit.index.tables import findings
from mcp_audit.index.upsert import chunks, upsert
from mcp_audit.log.event import SCHEMA_VERSION
from mcp_audit.settings import ListedSink
from mcp_audit.shipper.follower import backoff
from mcp_audit.team.db import own_findings
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.maintenance import survived
from mcp_audit.team.db.tables import announcements
from mcp_audit_sinks.catalog import open_sink
from mcp_audit_sinks.delivery import Delivery
from mcp_audit_sinks.entry import Event, entry_of
from mcp_audit_sinks.sink import Failure, Refused, Sink, SinkPaused, Unavailable

_INTERVAL = 2.0
_PAUSE = 300.0
_CLAIM_SECONDS = 120  # longer than a request to a sink can take

_CLAIM = upsert(
    announcements, ["claimed_until"], where="announcements.sent_at = 0 AND announcements.claimed_until < :now"
)


def open_sinks(flags: Sequence[str]) -> list[Sink]:
    """Each flag is a URL, env:VAR or file:PATH. Raises AuditError, which never quotes a URL."""
    sinks = []
    for position in range(len(flags)):
        listing: ListedSink = {"name": "", "key": "", "flag": position, "url_file": ""}
        try:
            destination = destination_for(listing, SinksSection(), "", flags)
            sinks += [open_sink(destination)] if destination else []
        except (AuditError, Failure) as error:
            raise AuditError(f"--sink: {error}") from None
    return sinks


def start(database: Database, sinks: Sequence[Sink]) -> None:
    for sink in sinks:
        threading.Thread(target=Announcer(database, sink).keep_sending, daemon=True).start()


class Announcer:
    def __init__(self, database: Database, sink: Sink) -> None:
        self._database, self._delivery = database, Delivery(sink)
        self._destination = sink.destination

    def keep_sending(self) -> None:
        failures = 0
        while True:
            wait = _INTERVAL
            with survived("sending findings"):
                try:
                    self.send_new()
                    failures = 0
                except (Unavailable, SinkPaused) as failure:
                    failures += 1
                    wait = (
                        max(backoff(failures), failure.retry_after)
                        if isinstance(failure, Unavailable)
                        else _PAUSE
                    )
                    if failures == 1:
                        diagnostics.say("warning", f"the {self._destination.type} sink: {failure}; retrying")
            time.sleep(wait)

    def send_new(self) -> None:
        """Raises the sink's `Failure` if it should be tried again later."""
        with self._database.reading() as connection:
            unsent = {
                id_of(self._destination.url, event["event_id"]): event for event in _open_findings(connection)
            }
            sent = select(announcements.c.id).where(announcements.c.sent_at > 0)
            for keys in chunks(list(unsent)):
                for key in connection.scalars(sent.where(announcements.c.id.in_(keys))):
                    del unsent[key]
        for key, event in unsent.items():
            if self._claim(key):
                self._send(key, event)

    def _claim(self, key: int) -> bool:
        claim = {"id": key, "claimed_until": now() + _CLAIM_SECONDS * 1_000_000, "sent_at": 0, "now": now()}
        with self._database.writing() as connection:
            return connection.execute(_CLAIM, claim).rowcount > 0

    def _send(self, key: int, event: Event) -> None:
        sent_at = 0
        try:
            self._delivery.send_one(entry_of(event))
            sent_at = now()
        except Refused as refusal:
            diagnostics.say(
                "error", f"the {self._destination.type} sink refused finding {event['event_id']}: {refusal}"
            )
            sent_at = now()
        finally:
            released = update(announcements).where(announcements.c.id == key)
            with self._database.writing() as connection:
                connection.execute(released.values(claimed_until=0, sent_at=sent_at))


def _open_findings(connection: Connection) -> Iterator[Event]:
    for row in connection.execute(select(findings).where(own_findings.IS_OPEN).order_by(findings.c.at)):
        finding = {"rule": row.rule, "severity": own_findings.SEVERITIES[row.rule], "why": row.why}
        yield _event(row.public_id, row.at, finding) | {"machine": row.machine}


def _event(finding_id: str, at: int, finding: dict[str, str]) -> Event:
    return {
        "timestamp": format_moment(at),
        "event_id": finding_id,
        "schema_version": SCHEMA_VERSION,
        "kind": "team_finding",
        "findings": [{"id": finding_id, **finding}],
    }
