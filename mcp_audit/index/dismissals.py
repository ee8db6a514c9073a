"""What people have since made of the findings on a line. A line never changes, so only the index can say."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from mcp_audit.index.entry import id_of, rank_of, refs_of
from mcp_audit.index.envelope import Envelope, read_envelope
from mcp_audit.index.filters import format_moment
from mcp_audit.index.finding_rows import FindingState, findings_in, read_state
from mcp_audit.index.sql import Sql, chunks
from mcp_audit.index.view import View
from mcp_audit.log.event import Event
from mcp_audit.log.findings import Identity, is_blind_to_destination

# A policy sets these, so no review takes them back.
_POLICY_FLAGS = frozenset({"would_deny", "audit_violation"})


class Closure(NamedTuple):
    """Who closed a finding and why, as a sentence. Both are empty while it is open."""

    dismissal: str = ""
    resolution: str = ""


class Reviews:
    """Remembers what it has looked up, so make one for each query."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._state_of = cache(self._load_state)

    def findings_on(self, machine: str, event: Event, line: bytes) -> list[dict[str, Any]]:
        """A line's findings as the index knows them, each with its `Closure`. Those of an early release have no id."""
        logged: Any = event.get("findings")
        if not isinstance(logged, list):
            return []
        # On a team server, what a line says of its own dismissal is just its machine's word.
        findings = [one | Closure()._asdict() for one in logged if isinstance(one, dict)]
        envelope = read_envelope(line)
        for identity, indexed, position in findings_in(envelope):
            if position < len(findings):
                closure = self._closure_of(machine, identity, envelope)
                findings[position] |= {"id": identity.id, "why": indexed.why, **closure._asdict()}
        return findings

    def _closure_of(self, machine: str, found: Identity, line: Envelope) -> Closure:
        state = self._state_of(machine, found.id)
        timestamp = "" if line.at is None else format_moment(line.at)
        by = f"by {state.reviewed_by}: {state.reason}" if state.reason else f"by {state.reviewed_by}."
        if not is_dismissed(state, found.place, found.evidence, timestamp):
            return Closure(resolution=f"Resolved {by}" if state.closed_as == "resolved" else "")
        is_latest = state.closed_as != "resolved" and state.reviewed_by
        return Closure(dismissal=f"Dismissed {by}" if is_latest else "Dismissed in an earlier review.")

    def dismissed_entries(self, which: Sql) -> set[int]:
        """The refs of those entries that are flagged only for findings that have been dismissed."""
        store = self._view.store
        if not store.first("SELECT 1 FROM findings WHERE state LIKE ?", '%"dismissed"%'):
            return set()  # most logs have no dismissal, and then no line is read
        flagged = store.column("SELECT ref FROM entries WHERE flagged + 0 = 1 AND (?)", which)
        query = """SELECT ref, more_refs, last_ref, twin, machine, outcome, flags FROM entries
            WHERE ref IN ? OR (twin <> 0 AND twin IN ?)"""
        dismissed, standing = set(), set()
        for entry in (entry for some in chunks(flagged) for entry in store.rows(query, some, some)):
            verdicts = self._dismissals_on(entry.machine, refs_of(*entry[:3]))
            is_by_policy = entry.outcome == "denied" or not _POLICY_FLAGS.isdisjoint(entry.flags.split())
            if is_by_policy or not all(verdicts):
                standing.add(entry.twin or entry.ref)
            elif verdicts:
                dismissed.add(entry.twin or entry.ref)
        return dismissed - standing

    def _dismissals_on(self, machine: str, refs: Sequence[int]) -> list[bool]:
        """For each finding on these lines that is grave enough to flag its call, whether it is dismissed."""
        lines = [read_envelope(line) for _, line in self._view.lines.read(refs)]
        return [
            bool(self._closure_of(machine, identity, line).dismissal)
            for line in lines
            for identity, finding, _ in findings_in(line)
            if rank_of(finding.severity) >= rank_of("medium")
        ]

    def _load_state(self, machine: str, public_id: str) -> FindingState:
        row = self._view.store.first("SELECT state FROM findings WHERE id = ?", id_of(machine, public_id))
        return read_state(row.state if row else "")


def is_dismissed(state: FindingState, place: str, evidence: str, timestamp: str) -> bool:
    """Whether the latest review dismisses a sighting."""
    is_too_late = is_blind_to_destination(place, evidence) and timestamp > state.reviewed_at
    return state.closed_as == "dismissed" or (evidence in state.dismissed and not is_too_late)
