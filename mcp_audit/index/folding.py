"""Folding a batch of lines into the rows of `findings` and `sightings`. The order of the lines decides each status."""

from typing import Any

import msgspec

from mcp_audit.index.entry import id_of, rank_of
from mcp_audit.index.envelope import Envelope, Finding, Name, read_member, storable
from mcp_audit.index.finding_rows import MAX_EVIDENCE, FindingState, Shown, findings_in, read_state
from mcp_audit.index.line_facts import CALL_METHODS
from mcp_audit.index.loglines import file_of
from mcp_audit.index.pairing import Line
from mcp_audit.index.sql import Sql, Store, upsert
from mcp_audit.index.tables import findings, sightings
from mcp_audit.log.findings import (
    CALL_PLACES,
    UNKNOWN_EVIDENCE,
    is_blind_to_destination,
    of_team,
    unknown_evidence,
)
from mcp_audit.units import format_time

_MAX_TEXT = 700
_ACCEPTED = "The definition was accepted."

_SAVE_FINDING = upsert(findings, list(findings.columns)[1:])
_ADD_SIGHTING = upsert(sightings, ["ref", "at"], summed=["times"])


class _Row(msgspec.Struct):
    """A row of `findings`."""

    id: int
    machine: str
    server: str
    tool: str
    rule: str
    excerpt: str = ""
    why: str = ""
    event_id: str = ""
    severity: int = 0
    in_call: int = 0
    ref: int = 0
    at: int = 0
    accepted_at: int = 0
    public_id: str = ""
    place: str = ""
    times: int = 0
    first_at: int = 0
    state: FindingState = msgspec.field(default_factory=FindingState)
    received_at: int = 0

    def close(self, status: str, at: int) -> None:
        self.state.closed_as, self.accepted_at = status, max(at, 1)

    def reopen(self) -> None:
        self.state.closed_as, self.accepted_at = "", 0

    def show(self, sighting: Shown) -> None:
        shown = Shown(*(getattr(self, name) for name in Shown.__struct_fields__))
        gravest = max(shown, self.state.graver or shown, key=lambda one: one.severity)
        self.state.graver = gravest if gravest.severity > sighting.severity else None
        for name in Shown.__struct_fields__:
            setattr(self, name, getattr(sighting, name))


class _Sighting(msgspec.Struct):
    id: int
    finding: int
    machine: str
    evidence: str
    first_at: int
    received_at: int
    times: int = 0
    ref: int = 0
    at: int = 0


class _LoggedReview(msgspec.Struct):
    id: Name
    status: Name
    evidence: list[Name] = []


class _AcceptedPin(msgspec.Struct):
    kind: Name = "tool"


def note_findings(store: Store, machine: str, lines: list[Line]) -> None:
    batch = _Batch(store, machine)
    for ref, _, line in lines:
        may_matter = line.findings or line.policy_flags or line.kind in ("accept", "review")
        if not may_matter or (at := line.at) is None:
            continue
        if line.kind == "accept":
            batch.accept(line, (read_member(line.pin, _AcceptedPin) or _AcceptedPin()).kind, at)
        elif line.kind != "review":
            batch.see(line, ref, at)
        elif review := read_member(line.review, _LoggedReview):
            batch.review(line, review, at)
    batch.save()


class _Batch:
    def __init__(self, store: Store, machine: str) -> None:
        self._store = store
        self._machine = machine
        self._rows: dict[int, _Row] = {}
        self._sightings: dict[int, _Sighting] = {}
        self._loaded_servers: set[str] = set()

    def see(self, line: Envelope, ref: int, at: int) -> None:
        """A line counts once for a finding, however many times the rule matched in it."""
        matches: dict[str, dict[str, Finding]] = {}
        places: dict[str, str] = {}
        for identity, finding, _ in findings_in(line):
            matches.setdefault(identity.id, {})[identity.evidence] = finding
            places[identity.id] = identity.place
        for public_id, by_evidence in matches.items():
            evidence, finding = list(by_evidence.items())[-1]
            key = self._key(public_id)
            if (row := self._row(key)) is None:
                row = self._rows[key] = _Row(key, self._machine, line.server_name, finding.tool, finding.rule)
                row.public_id, row.place, row.first_at = public_id, places[public_id], at
            # On a team server, a line's time is only its machine's word.
            was_closed, is_past = bool(row.accepted_at), line.source == "import" or bool(self._machine)
            row.received_at = line.received_at if self._machine else 0
            # What happened before a finding was resolved is no news, even if it is imported afterwards. To a team
            # it is news, unless it had also arrived by then.
            is_earlier = is_past and max(at, row.received_at) < row.accepted_at
            is_settled = is_earlier and row.state.closed_as == "resolved"
            unreviewed = [] if is_settled else _update_status(row, by_evidence, at, self._is_believed(line))
            if unreviewed or not row.times:
                _show_if_gravest(row, line, unreviewed[-1] if unreviewed else finding, was_closed)
            row.ref, row.times, row.state.evidence = ref, row.times + 1, evidence
            row.first_at, row.at = min(row.first_at, at), max(row.at, at) if is_past else at
            if row.place == "change":
                row.state.unaccepted = _pins_in(finding)
            for each in by_evidence:
                # Each call is listed. Other repeats are only counted, for each file of a local log by itself,
                # so that the counts are right once a file is pruned.
                part = id_of(str(key), each, str(ref if row.place in CALL_PLACES else file_of(ref)))
                first = _Sighting(part, key, self._machine, each, at, row.received_at)
                sighting = self._sightings.setdefault(part, first)
                sighting.ref, sighting.at = ref, at
                sighting.times += each == evidence

    def review(self, line: Envelope, review: _LoggedReview, at: int) -> None:
        row = self._row(self._key(review.id))
        if row is None or review.status not in ("dismissed", "resolved", "open"):
            return
        if not self._is_believed(line):
            # A machine logs an admin's review again when it takes it up.
            if not (row.state.reviewed_at and line.user == of_team(row.state.reviewed_by)):
                _note_owner(row, review.status, line.reason, at)
            elif row.state.dismissed and row.state.evidence in map(unknown_evidence, line.event_ids):
                # A line without content reopened the finding meanwhile, and the machine says that it was a repeat.
                row.state.add_dismissed(row.state.evidence)
                row.close("dismissed", at)
            return
        _note_review(row, line.author if self._machine else line.user, line.reason, format_time(at * 1000))
        covered = review.evidence[:MAX_EVIDENCE]
        if line.content or row.state.evidence.startswith(UNKNOWN_EVIDENCE):
            # The review and the evidence cannot be compared, so their order in the log decides.
            covered.append(row.state.evidence)
        row.state.dismissed = covered if review.status == "dismissed" else []
        # New evidence may have arrived while the person was reading.
        is_outdated = review.status == "dismissed" and row.state.evidence not in row.state.dismissed
        if review.status == "open" and row.state.graver:
            row.show(row.state.graver)
        if review.status == "open" or is_outdated:
            row.reopen()
        else:
            row.close(review.status, at)

    def accept(self, line: Envelope, kind: str, at: int) -> None:
        """Close the findings in that one definition, and the changes that now await nothing more."""
        if line.server_name not in self._loaded_servers:
            self._loaded_servers.add(line.server_name)
            self._load(Sql("machine = ? AND server = ?", self._machine, line.server_name))
        for row in self._rows.values():
            if row.server != line.server_name or row.accepted_at:
                continue
            if row.place == "change":
                # Older lines leave out a pin's kind, and the Go tool's its name too.
                accepted = ((kind, line.tool_name), ("", line.tool_name), ("", ""))
                row.state.unaccepted = [pin for pin in row.state.unaccepted if pin not in accepted]
                is_closed = not row.state.unaccepted
            else:
                has_its_name = kind == "instructions" or row.tool == line.tool_name
                is_closed = row.place in (kind, "addon") and has_its_name
            if is_closed and self._is_believed(line):
                _note_review(row, line.user, _ACCEPTED, format_time(at * 1000))
                row.close("resolved", at)
            elif is_closed:
                _note_owner(row, "resolved", _ACCEPTED, at)

    def save(self) -> None:
        if self._rows:
            rows = [
                msgspec.structs.asdict(row) | {"state": msgspec.json.encode(row.state).decode()}
                for row in self._rows.values()
            ]
            self._store.execute_each(_SAVE_FINDING, rows)
        if self._sightings:
            self._store.execute_each(
                _ADD_SIGHTING, list(map(msgspec.structs.asdict, self._sightings.values()))
            )

    def _is_believed(self, line: Envelope) -> bool:
        """On a team server only an admin closes a finding: a watched machine cannot speak for its watchers."""
        return not self._machine or bool(line.author)

    def _key(self, public_id: str) -> int:
        return id_of(self._machine, public_id)

    def _row(self, key: int) -> _Row | None:
        if key not in self._rows:
            self._load(Sql("id = ?", key))
        return self._rows.get(key)

    def _load(self, which: Sql) -> None:
        # A team server's own findings, about a machine's chain, have no place. No line from a machine changes them.
        query = f"SELECT {findings.names} FROM findings WHERE ? AND place <> ''"
        for stored in self._store.rows(query, which):
            if stored.id not in self._rows:
                fields: dict[str, Any] = stored._asdict() | {"state": read_state(stored.state)}
                self._rows[stored.id] = _Row(**fields)


def _update_status(row: _Row, by_evidence: dict[str, Finding], at: int, is_believed: bool) -> list[Finding]:
    """Open the finding unless all that this line shows has been dismissed. Returns what has not."""
    state = row.state
    if any(is_blind_to_destination(row.place, evidence) for evidence in by_evidence):
        row.reopen()
        return list(by_evidence.values())
    for evidence, finding in by_evidence.items():
        # The line of the dismissal may have been pruned, and this copy of it is then all that the log has.
        dismissal = finding.dismissed if is_believed else None
        if dismissal and evidence not in state.dismissed and dismissal.at >= state.reviewed_at:
            state.add_dismissed(evidence)
            _note_review(row, dismissal.by, dismissal.reason, dismissal.at)
        elif _is_vouched_repeat(state, evidence, finding):
            state.add_dismissed(evidence)
    unreviewed = [finding for evidence, finding in by_evidence.items() if evidence not in state.dismissed]
    if unreviewed:
        row.reopen()
    elif not row.times:
        row.close("dismissed", at)
    return unreviewed


def _is_vouched_repeat(state: FindingState, evidence: str, finding: Finding) -> bool:
    """A team server that gets no content must take the machine's word that a line repeats what an admin dismissed."""
    cites_admin = finding.dismissed is not None and finding.dismissed.by == of_team(state.reviewed_by)
    return cites_admin and bool(state.dismissed) and evidence.startswith(UNKNOWN_EVIDENCE)


def _show_if_gravest(row: _Row, line: Envelope, finding: Finding, was_closed: bool) -> None:
    """A finding stands for its worst sighting since the last review, and for the latest of equals."""
    severity = rank_of(finding.severity)
    # At the same severity, a call that went through is worse than one that was held.
    is_as_grave = (severity, not finding.held) >= (row.severity, not row.state.is_held)
    if is_as_grave or was_closed or not row.times:
        excerpt, why = storable(finding.excerpt, _MAX_TEXT), storable(finding.why, _MAX_TEXT)
        in_call = int(line.method in CALL_METHODS)
        row.show(Shown(severity, line.server_name, finding.tool, excerpt, why, line.event_id, in_call))
        row.state.is_held, row.state.fingerprint = finding.held, finding.fingerprint


def _note_review(row: _Row, by: str, reason: str, at: str) -> None:
    row.state.reviewed_by, row.state.reason, row.state.reviewed_at = by, storable(reason, 2000), at


def _note_owner(row: _Row, status: str, reason: str, at: int) -> None:
    row.state.owner_note = {"status": status, "reason": storable(reason, 2000), "at": format_time(at * 1000)}


def _pins_in(finding: Finding) -> list[tuple[str, str]]:
    """The pins that a change is about. Older lines have a finding for each pin, and the Go tool's name none."""
    if finding.changes:
        return [(change.kind, change.name) for change in finding.changes]
    kinds = (kind for kind in ("tool", "prompt", "instructions") if finding.path.startswith(f"result.{kind}"))
    return [(next(kinds, ""), finding.tool)]
