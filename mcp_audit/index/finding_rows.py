"""The findings on a line, and the state that the index keeps for each finding. `folding` updates that state."""

from collections.abc import Iterator, Sequence
from typing import TypedDict, cast

import msgspec

from mcp_audit.index.entry import rank_of
from mcp_audit.index.envelope import Envelope, Finding
from mcp_audit.index.sql import Sql, Store
from mcp_audit.log.event import LoggedFinding
from mcp_audit.log.findings import Identity, identify, unknown_evidence

MAX_EVIDENCE = 1000  # how many digests one dismissal can cover

# The Go tool logs these flags without saying what it found. Its lines have no `kind`.
_BARE_FLAGS = {
    "rug_pull": "A tool changed after it was first seen.",
    "poisoning_suspect": "A tool's description looks like an instruction to the model.",
}
_REMOVALS = {"erased": "was erased", "expired": "was erased for its age", "withheld": "was withheld"}


class Shown(msgspec.Struct, frozen=True):
    """The sighting that stands for a finding. These are columns of its row."""

    severity: int
    server: str
    tool: str
    excerpt: str
    why: str
    event_id: str
    in_call: int


class OwnerNote(TypedDict):
    """On a team server: what the watched machine last said about a finding. It changes no status."""

    status: str
    reason: str
    at: str


class FindingState(msgspec.Struct, omit_defaults=True):
    """The `state` column of a finding, as JSON."""

    evidence: str = ""  # the latest
    fingerprint: str = ""  # of the definition, as the config's `silence` names it
    dismissed: list[str] = []  # the evidence that a person has dismissed
    # For a change, the kind and name of each pin that awaits `pins accept`.
    unaccepted: list[tuple[str, str]] = []
    is_held: bool = False  # the call of the sighting that is shown was refused, or waited for approval
    graver: Shown | None = None  # a sighting that was reviewed, and is shown again if the review is undone
    closed_as: str = ""  # dismissed or resolved; empty while it is open
    # The latest review.
    reviewed_by: str = ""
    reason: str = ""
    reviewed_at: str = ""
    owner_note: OwnerNote | None = None

    def add_dismissed(self, evidence: str) -> None:
        """The oldest gives way once there are `MAX_EVIDENCE`."""
        self.dismissed = [*self.dismissed, evidence][-MAX_EVIDENCE:]


def read_state(text: str) -> FindingState:
    return msgspec.json.decode(text or "{}", type=FindingState)


def findings_in(line: Envelope) -> Iterator[tuple[Identity, Finding, int]]:
    """A line's findings, the gravest last, each with its position in the line."""
    found: Sequence[Finding] = line.findings
    if not found and not line.kind:
        found = [
            Finding(flag, "high", why=_BARE_FLAGS[flag]) for flag in line.policy_flags if flag in _BARE_FLAGS
        ]
    ranks = [rank_of(finding.severity) for finding in found]
    for position in sorted(range(len(found)), key=lambda position: (ranks[position], -position)):
        finding = found[position]
        fields = cast(LoggedFinding, msgspec.structs.asdict(finding))
        identity = identify(line.server_name, line.method, fields)
        if line.content:
            finding = msgspec.structs.replace(finding, why=no_content(line.content))
            if not finding.evidence:
                identity = identity._replace(evidence=unknown_evidence(line.event_id))
        yield identity, finding, position


def no_content(removal: str) -> str:
    """What to say in the place of a line's content. `removal` is its `content` field."""
    return f"The content of its line {_REMOVALS.get(removal, 'is not in the log')}."


def forget_findings(store: Store, which: Sql, which_sightings: Sql) -> None:
    """Delete the findings and sightings whose lines are gone, and count the remaining findings again."""
    kept = Sql("FROM sightings WHERE finding = findings.id AND NOT (?)", which_sightings)
    store.run("DELETE FROM findings WHERE ?", which)
    store.run(
        """UPDATE findings
        SET times = (SELECT coalesce(sum(times), 1) ?), first_at = (SELECT coalesce(min(first_at), 0) ?)
        WHERE id IN (SELECT finding FROM sightings WHERE ?)""",
        kept,
        kept,
        which_sightings,
    )
    store.run("DELETE FROM sightings WHERE ?", which_sightings)
