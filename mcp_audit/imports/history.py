"""Importing agents' transcripts into the log, a session at a time."""

import heapq
import sqlite3
import time
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, cast

from mcp_audit import journal
from mcp_audit.errors import AuditError
from mcp_audit.imports.ledger import Ledger, ledger_path
from mcp_audit.imports.lines import Line, SessionLines, event_id_of
from mcp_audit.imports.transcripts.catalog import FILE_FAULTS, NOT_JSON_LINES, BadFile
from mcp_audit.imports.transcripts.records import (
    DAMAGED,
    MALFORMED,
    Aside,
    Record,
    Skipped,
    Transcript,
    Usage,
)
from mcp_audit.log.content import envelope_of
from mcp_audit.log.event import SEVERITIES, Event, LoggedFinding, LoggedSecret
from mcp_audit.log.session_keys import SessionKeys, usable_id
from mcp_audit.pipeline.events import machine_fields
from mcp_audit.pipeline.replaying import Replay
from mcp_audit.settings import MIB, Settings
from mcp_audit.system.files import locked

_BATCH_LINES, _BATCH_BYTES = 2000, 4 * MIB
_MOST_SEEN = 30_000
_LOCK_WAIT = 1.0


class ClearSecret(NamedTuple):
    name: str
    fingerprint: str
    files: list[str]


@dataclass
class Summary:
    """The secrets are those of all the transcripts. The rest counts only what this import has read or added."""

    bad_files: list[BadFile]
    sessions: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))  # by agent
    lines: Counter[str] = field(default_factory=Counter)  # by kind
    findings: dict[str, LoggedFinding] = field(default_factory=dict)  # by id; medium and worse
    low_findings: set[str] = field(default_factory=set)  # their ids
    secrets: list[ClearSecret] = field(default_factory=list)
    skipped: Skipped = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)  # erased or expired


def import_history(
    settings: Settings,
    transcripts: Sequence[Transcript],
    summary: Summary,
    since: int = 0,
    keep_content: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """`since` is in nanoseconds. `progress` gets the bytes that are done, and all. Fills in `summary`."""
    path = ledger_path(settings.log_path)
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(f"{path}.lock", _LOCK_WAIT))
        except TimeoutError:
            raise AuditError("another import into this log is running; wait for it to end") from None
        try:
            ledger = stack.enter_context(closing(Ledger(settings.log_path)))
            run = stack.enter_context(closing(_Import(settings, ledger, summary, since, keep_content)))
            done, total = 0, sum(one.size for one in transcripts)
            for session in run.sessions_of(transcripts):
                run.add(session, partial(progress, done, total))
                done += sum(one.size for _, one in session)
                progress(done, total)
            run.write()
            summary.secrets = _clear_secrets(ledger, transcripts)
        except sqlite3.Error as error:
            raise AuditError(f"cannot use {path}: {error}; check the disk, or delete that file") from None


def _clear_secrets(ledger: Ledger, transcripts: Sequence[Transcript]) -> list[ClearSecret]:
    secrets: dict[str, ClearSecret] = {}
    for transcript in transcripts:
        for fingerprint, name in ledger.secrets_in(transcript):
            files = secrets.setdefault(fingerprint, ClearSecret(name, fingerprint, [])).files
            if transcript.path not in files:
                files.append(transcript.path)
    return sorted(secrets.values())


Session = list[tuple[int, Transcript]]  # its transcripts, each with the time at which it begins


class _Import:
    def __init__(
        self, settings: Settings, ledger: Ledger, summary: Summary, since: int, keep_content: bool
    ) -> None:
        # A file is as old as its first line, so rotation by age would start a new one for every batch.
        self._settings = settings._replace(rotate_age=0)
        self._ledger, self._summary, self._since, self._keep_content = ledger, summary, since, keep_content
        self._events_from, self._content_from = (
            time.time_ns() - int(period * 1e9) if period else 0
            for period in (settings.retain_events, settings.retain_content)
        )
        self._machine = machine_fields()
        self._replay = Replay(settings, lambda event: None)  # each event is masked in place
        self._batch: list[Event] = []
        self._batch_bytes = 0

    def close(self) -> None:
        self._replay.close()

    def sessions_of(self, transcripts: Sequence[Transcript]) -> list[Session]:
        """The oldest first, so that what a fork repeats belongs to the session that it came from."""
        sessions: dict[tuple[str, str], Session] = defaultdict(list)
        for transcript in transcripts:
            skipped: Skipped = Counter()
            if first := next(self._records(transcript, skipped), None):
                sessions[transcript.agent.id, first.actor.session].append((first.at, transcript))
            elif skipped[DAMAGED]:
                self._summary.bad_files.append(BadFile(transcript.path, NOT_JSON_LINES))
            else:
                self._summary.skipped += skipped
        for session in sessions.values():
            session.sort(key=_age)
        return sorted(sessions.values(), key=lambda session: _age(session[0]))

    def add(self, session: Session, show_progress: Callable[[], None]) -> None:
        """A session that has grown is replayed from its start, since a new call may use what an old result held."""
        if all(self._ledger.is_read(transcript, self._since) for _, transcript in session):
            return
        agent, bad_before = session[0][1].agent, len(self._summary.bad_files)
        lines = SessionLines(self._settings, agent, self._ledger, self._keep_content)
        secrets: list[dict[str, str]] = [{} for _ in session]
        # A session's files may repeat each other. This has the latest records, with the secrets that it holds.
        seen: OrderedDict[str, Sequence[LoggedSecret]] = OrderedDict()
        for count, (place, record) in enumerate(self._in_order(session)):
            if len(seen) > _MOST_SEEN:
                seen.popitem(last=False)
            if count % _BATCH_LINES == 0:
                show_progress()
            if isinstance(record.body, Aside):
                found = self._secrets_in(record.body.value)
            elif (event_id := event_id_of(agent, record)) in seen:
                found = seen[event_id]
            else:
                found = seen[event_id] = self._add_record(lines, record, event_id)
            for secret in found:
                if not secret.get("placeholder"):
                    secrets[place].setdefault(secret["fingerprint"], secret.get("variable") or secret["name"])
        for line in lines.finish():
            self._add_line(line)
        self._replay.close()
        failed = {bad.file for bad in self._summary.bad_files[bad_before:]}
        for (_, transcript), held in zip(session, secrets, strict=True):
            if transcript.path not in failed:
                self._ledger.note_read(transcript, self._since, held)

    def write(self) -> None:
        if self._batch:
            journal.append(self._settings, self._batch)
        self._ledger.commit()
        self._batch, self._batch_bytes = [], 0

    def _records(self, transcript: Transcript, skipped: Skipped) -> Iterator[Record]:
        try:
            yield from transcript.read(skipped)
        except FILE_FAULTS as error:
            self._summary.bad_files.append(BadFile.of(transcript.path, error))

    def _in_order(self, session: Session) -> Iterator[tuple[int, Record]]:
        """The records by time, each with its transcript's place. A file is opened only when its turn has come."""
        heap: list[tuple[int, int, Record | None]] = [
            (at, place, None) for place, (at, _) in enumerate(session)
        ]
        readers = [self._records(transcript, self._summary.skipped) for _, transcript in session]
        while heap:
            _, place, record = heapq.heappop(heap)
            if record:
                yield place, record
            if record := next(readers[place], None):
                heapq.heappush(heap, (record.at, place, record))

    def _add_record(self, lines: SessionLines, record: Record, event_id: str) -> Sequence[LoggedSecret]:
        """Returns the secrets that the record holds."""
        session, body = record.actor.session, record.body
        try:
            made = list(lines.add(record, event_id, lambda: not self._why_not(event_id, session, record.at)))
        except MALFORMED:
            self._summary.skipped[DAMAGED] += 1
            made = []
        masked = [self._add_line(line) for line in made]
        if masked and self._settings.redact:
            return masked[-1].get("secrets", ())
        # It gets no line, or not yet, or one that lists no secrets.
        texts = [part for part in body if type(part) in (str, list, dict)]
        return () if isinstance(body, Usage) else self._secrets_in(texts)

    def _add_line(self, line: Line) -> Event:
        event, at, subjects = line
        session = event.get("session_id") or ""
        self._replay.add(event, SessionKeys(usable_id(session)), subjects)
        why_not = self._why_not(event["event_id"], session, at)
        if why_not in ("erased", "expired"):
            self._summary.left_out[why_not] += 1
        if why_not in ("", "erased"):  # once noted, an erased line cannot come back by way of a fork
            self._ledger.note([event["event_id"]])
        if not why_not:
            self._keep(event, at)
        return event

    def _why_not(self, event_id: str, session: str, at: int) -> str:
        """Empty if such a line is to go into the log."""
        if at < self._since or self._ledger.has(event_id):
            return "old"
        if at <= self._ledger.erased_until(session):
            return "erased"
        return "expired" if at < self._events_from else ""

    def _keep(self, event: Event, at: int) -> None:
        self._batch_bytes += event.get("bytes", 0) + len(event.get("text", ""))
        if at < self._content_from and (envelope := envelope_of(event)) != event:
            event = cast(Event, envelope) | {"content": "expired"}
        summary = self._summary
        summary.sessions[event["client_id"] or ""].add(event.get("session_id") or "")
        summary.lines["task" if "prompted_by" in event else event["kind"]] += 1
        for finding in event.get("findings", ()):
            if "dismissed" in finding:
                continue
            if finding["severity"] == "low":
                summary.low_findings.add(finding["id"])
            elif SEVERITIES.index(finding["severity"]) >= SEVERITIES.index("medium"):
                summary.findings.setdefault(finding["id"], finding)
        self._batch.append(event | self._machine)
        if len(self._batch) >= _BATCH_LINES or self._batch_bytes >= _BATCH_BYTES:
            self.write()

    def _secrets_in(self, value: Any) -> Sequence[LoggedSecret]:
        return tuple(one.logged() for one in self._replay.redactor.find(value, "text")) if value else ()


def _age(dated: tuple[int, Transcript]) -> tuple[int, int]:
    return dated[0], dated[1].changed
