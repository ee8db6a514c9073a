"""Importing OpenShell's log files, as one sealed receipt for each sandbox."""

import hashlib
import os
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mcp_audit import journal
from mcp_audit.imports import ocsf
from mcp_audit.log.event import Event, decode
from mcp_audit.log.reading import read_lines
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.sealed import SealedLog, Sealer, file_name
from mcp_audit.pins.fingerprint import canonical
from mcp_audit.settings import MIB, Settings
from mcp_audit.system.files import locked
from mcp_audit.textfile import open_text
from mcp_audit.wire import exact
from mcp_audit.wire.framing import LineReader, Oversize

_MAX_LINE = 8 * MIB
_GATEWAY_FILE = "_gateway.jsonl"  # `file_name` never returns this for a sandbox
_LOCK_WAIT = 60.0


class BadLine(NamedTuple):
    file: str
    line: int
    cause: str


class Sandbox(NamedTuple):
    id: str  # empty for the gateway's own events
    name: str
    path: str
    events: int
    added: int
    denied: int
    audit: int  # allowed only because the policy was in audit mode


class Imported(NamedTuple):
    receipts: list[Sandbox]
    duplicates: int
    bad_lines: list[BadLine]
    public_key: str

    def as_json(self) -> dict[str, Any]:
        lists = {name: [item._asdict() for item in getattr(self, name)] for name in ("receipts", "bad_lines")}
        return self._asdict() | lists


def import_logs(
    settings: Settings, paths: Sequence[str], out: str, key: str | None, record: bool
) -> Imported:
    """With `record`, new events go into our own log too, and so to the dashboard and the sinks."""
    reader = _Reader(Redactor(settings))
    for path in paths:
        reader.read(path)
    sealer = Sealer(settings, key)
    with locked(os.path.join(settings.state_dir, "import.lock"), _LOCK_WAIT):
        # Check every existing receipt first, so that an error leaves nothing half written.
        drafts = [_Draft(sealer, out, sandbox, found) for sandbox, found in sorted(reader.sandboxes.items())]
        if record:
            _record(settings, [event for draft in drafts for event in draft.added])
        for draft in drafts:
            draft.seal(reader.sources[draft.sandbox])
    receipts = [draft.summary() for draft in drafts]
    duplicates = reader.records - sum(receipt.added for receipt in receipts)
    return Imported(receipts, duplicates, reader.bad_lines, sealer.public_key)


class _Reader:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self.records = 0
        self.bad_lines: list[BadLine] = []
        self.sandboxes: dict[str, dict[str, Event]] = {}  # by sandbox, then by event id
        self.sources: dict[str, list[dict[str, Any]]] = {}  # by sandbox

    def read(self, path: str) -> None:
        repeats: Counter[str] = Counter()
        source = {"file": os.path.basename(path), "lines": 0, "bad_lines": 0}
        number, bad_before, mentioned = 0, len(self.bad_lines), set()
        for number, line in enumerate(_lines(path), 1):
            try:
                if isinstance(line, Oversize):
                    raise ValueError(f"longer than {_MAX_LINE // MIB} MiB")
                if line.strip():
                    mentioned.add(self._add(ocsf.read_record(line), repeats))
            except ValueError as error:
                self.bad_lines.append(BadLine(path, number, str(error)))
        source |= {"lines": number, "bad_lines": len(self.bad_lines) - bad_before}
        for sandbox in mentioned:
            self.sources.setdefault(sandbox, []).append(source)

    def _add(self, record: ocsf.Record, repeats: Counter[str]) -> str:
        sandbox, own_id = ocsf.sandbox_of(record), ocsf.own_id_of(record)
        # `metadata.uid` may be the sandbox's id, so it identifies an event only if the two are known to differ.
        identity = _digest([sandbox, own_id] if sandbox and own_id else record)
        if not own_id:
            # Two equal lines of an older file are two events; the same line in another file is a copy.
            repeats[identity] += 1
            identity = _digest([identity, repeats[identity]])
        event = ocsf.event_of(record, str(uuid.UUID(identity[:32], version=4)))
        if self._redactor.may_hold_secret(exact.dumps(event)):
            self._redactor.event(event)
        self.sandboxes.setdefault(sandbox, {}).setdefault(event["event_id"], event)
        self.records += 1
        return sandbox


class _Draft:
    """One sandbox's existing receipt, and the events that will be added to it."""

    def __init__(self, sealer: Sealer, out: str, sandbox: str, found: dict[str, Event]) -> None:
        self.sandbox = sandbox
        self._sealer = sealer
        self._path = os.path.join(out, file_name(sandbox) if sandbox else _GATEWAY_FILE)
        self._subject = {"openshell_sandbox": sandbox}
        self._earlier: SealedLog | None = sealer.reopen(self._path, self._subject)
        kept = self._earlier.events if self._earlier else []
        known = {event["event_id"] for event in kept}
        self.added = [event for event_id, event in found.items() if event_id not in known]
        self._events = sorted([*kept, *self.added], key=lambda event: event["timestamp"])

    def seal(self, sources: list[dict[str, Any]]) -> None:
        if self.added:
            earlier_sources = self._earlier.header["sources"] if self._earlier else []
            self._sealer.seal(
                self._path, self._subject, self._events, self._earlier, sources=earlier_sources + sources
            )

    def summary(self) -> Sandbox:
        decisions = [event.get("decision") or {} for event in self._events]
        return Sandbox(
            self.sandbox,
            self._events[-1]["server_name"] or "",
            self._path,
            len(self._events),
            len(self.added),
            sum(decision.get("verdict") == "deny" for decision in decisions),
            sum("audit" in decision for decision in decisions),
        )


def _record(settings: Settings, events: list[Event]) -> None:
    if not events:
        return
    imported = (decode(line) for line, _ in read_lines(settings.log_path) if b'"source":"import"' in line)
    known = {event.get("event_id") for event in imported if event}
    if new := [event.copy() for event in events if event["event_id"] not in known]:
        journal.record(settings, sorted(new, key=lambda event: event["timestamp"]))


def _digest(value: Any) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def _lines(path: str) -> Iterator[bytes | Oversize]:
    reader = LineReader(_MAX_LINE)
    with open_text(path) as file:
        while chunk := file.read(MIB):
            yield from reader.feed(chunk.encode(errors="surrogateescape"))
    if (last := reader.finish()) is not None:
        yield last
