"""Sending the server's own findings to the sinks of `collect --sink`.

Every replica looks for open findings that a sink has not had, and claims each in the database before it sends it.
So a finding goes out once, unless a replica dies or the sink's answer is lost in the middle of sending.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, select, update

from mcp_audit import diagnostics
from mcp_audit.config.sinks import SinksSection, destination_for
from mcp_audit.errors import AuditError
from mcp_audit.index.entry import id_of
from mcp_audit.index.filters import format_moment, now
from mcp_audit.index.sql import chunks
from mcp_audit.log.event import SCHEMA_VERSION
from mcp_audit.log.findings import digest
from mcp_audit.settings import ListedSink
from mcp_audit.shipper.follower import backoff
from mcp_audit.team.db import fleet, own_findings
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.maintenance import survived
from mcp_audit.team.db.tables import announcements, findings, upsert
from mcp_audit.text import some_of
from mcp_audit_sinks.catalog import open_sink
from mcp_audit_sinks.delivery import Delivery
from mcp_audit_sinks.entry import Event, entry_of
from mcp_audit_sinks.sink import Failure, Refused, Sink, SinkPaused, Unavailable

_INTERVAL = 2.0
_PAUSE = 300.0
_MOST_NAMED = 5  # machines
_CLAIM_SECONDS = 120  # longer than a request to a sink can take

_CLAIM = upsert(
    announcements, ["claimed_until"], where="announcements.sent_at = 0 AND announcements.claimed_until < :now"
)


class _Notice(NamedTuple):
    """An open finding, about either a machine or a server."""

    id: str
    rule: str
    severity: str
    why: str
    at: int
    machine: str = ""
    server: str = ""


def open_sinks(flags: Sequence[str]) -> list[Sink]:
    """Each flag is a URL, env:VAR or file:PATH. Raises AuditError, which never quotes a URL."""
    sinks = []
    for position in range(len(flags)):
        listing: ListedSink = {"name": "", "key": "", "flag": position, "url_file": ""}
        try:
            destination = destination_for(listing, SinksSection(), "", flags)
            sinks += [open_sink(destination)] if destination else []
        except (AuditError, Failure, ValueError) as error:
            raise AuditError(f"--sink: {error}") from None
    if any(sink.takes_calls for sink in sinks):
        raise AuditError(
            "--sink: the server's findings are not calls, so they make no spans; use otlp+https://"
        )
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
                    began = time.thread_time()
                    self.send_new()
                    # Comparing a large fleet is not cheap, and must leave the replica its time for ingest.
                    failures, wait = 0, max(wait, 20 * (time.thread_time() - began))
                except SinkPaused as failure:
                    diagnostics.say("error", f"the {self._destination.type} sink is paused: {failure}")
                    wait = _PAUSE
                except Unavailable as failure:
                    failures += 1
                    wait = max(backoff(failures), failure.retry_after)
                    if failures == 1:
                        diagnostics.say("warning", f"the {self._destination.type} sink: {failure}; retrying")
            time.sleep(wait)

    def send_new(self) -> None:
        """Raises the sink's `Failure` if it should be tried again later."""
        with self._database.reading() as connection:
            unsent = {id_of(self._destination.url, one.id): one for one in _open_findings(connection)}
            sent = select(announcements.c.id).where(announcements.c.sent_at > 0)
            for keys in chunks(list(unsent)):
                for key in connection.scalars(sent.where(announcements.c.id.in_(keys))):
                    del unsent[key]
        # A new release of a server may change all its tools, so a server's differences go in one message.
        messages: dict[tuple[str, str], list[int]] = defaultdict(list)
        for key, notice in unsent.items():
            messages[notice.server, "" if notice.server else notice.id].append(key)
        for together in messages.values():
            if claimed := self._claim(together):
                self._send(claimed, _event([unsent[key] for key in claimed]))

    def _claim(self, keys: list[int]) -> list[int]:
        claim = {"claimed_until": now() + _CLAIM_SECONDS * 1_000_000, "sent_at": 0, "now": now()}
        with self._database.writing("announcements") as connection:
            return [key for key in keys if connection.execute(_CLAIM, claim | {"id": key}).rowcount]

    def _send(self, keys: list[int], event: Event) -> None:
        sent_at = 0
        try:
            self._delivery.send_one(entry_of(event))
            sent_at = now()
        except Refused as refusal:
            said = f"the {self._destination.type} sink refused finding {event['event_id']}: {refusal}"
            diagnostics.say("error", said)
            sent_at = now()
        finally:
            release = update(announcements).values(claimed_until=0, sent_at=sent_at)
            with self._database.writing("announcements") as connection:
                for some in chunks(keys):
                    connection.execute(release.where(announcements.c.id.in_(some)))


def _open_findings(connection: Connection) -> Iterator[_Notice]:
    for row in connection.execute(select(findings).where(own_findings.IS_OPEN).order_by(findings.c.at)):
        severity = own_findings.SEVERITIES[row.rule]
        yield _Notice(row.public_id, row.rule, severity, row.why, row.at, machine=row.machine)
    for server, kind, name, signature, machines in fleet.open_differences(connection):
        why = f'The {kind} "{name}" is different or missing on {some_of(machines, _MOST_NAMED)}.'
        yield _Notice(
            digest(server, kind, name, signature), "fleet_difference", "medium", why, now(), server=server
        )


def _event(notices: list[_Notice]) -> Event:
    first = notices[0]
    return {
        "timestamp": format_moment(first.at),
        "event_id": first.id,
        "schema_version": SCHEMA_VERSION,
        "kind": "team_finding",
        **({"machine": first.machine} if first.machine else {"server_name": first.server}),
        "findings": [
            {"id": one.id, "rule": one.rule, "severity": one.severity, "why": one.why} for one in notices
        ],
    }
