"""Queries on findings, for the terminal, `doctor`, the dashboard and the team server alike."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple, TypedDict

from mcp_audit.detection.reviews import Reviewed, ReviewStatus, record_review, saved_review
from mcp_audit.errors import AuditError
from mcp_audit.index.dismissals import is_dismissed
from mcp_audit.index.entry import rank_of, severity_of
from mcp_audit.index.envelope import read_envelope, storable
from mcp_audit.index.filters import format_moment, parse_filter
from mcp_audit.index.finding_rows import MAX_EVIDENCE, OwnerNote, findings_in, read_state
from mcp_audit.index.next_steps import next_step_for
from mcp_audit.index.sql import Sql, all_of
from mcp_audit.index.tables import HOUR, findings
from mcp_audit.index.view import NotFound, View, check_one_machine
from mcp_audit.log.event import SEVERITIES, LoggedFinding, decode
from mcp_audit.log.findings import CALL_PLACES, with_milder, with_outcome
from mcp_audit.settings import Settings

STATUSES = ("open", "dismissed", "resolved", "silenced")
SUMMARY_FIELDS = ("id", "status", "rule", "severity", "server", "tool", "count", "first_seen", "last_seen")
ACTIONS: Mapping[str, ReviewStatus] = {"dismiss": "dismissed", "resolve": "resolved", "reopen": "open"}

_SHORTEST_ID = 4
_SHOWN_EVIDENCE = 20


class FindingFilter(NamedTuple):
    """Of several values for one field, any may match. None at all means no condition."""

    status: Sequence[str] = ("open",)
    machine: Sequence[str] = ()
    server: Sequence[str] = ()
    tool: Sequence[str] = ()
    rule: Sequence[str] = ()
    min_severity: str = ""
    since: int | None = None  # last seen, or on a team server received, then or later
    until: int | None = None  # first seen before then


class LatestReview(TypedDict):
    by: str
    reason: str
    at: str


class FoldedFinding(TypedDict):
    """A finding with its repeats. The severity, excerpt and event are those of the worst that is unreviewed."""

    id: str
    status: str
    rule: str
    severity: str
    server: str
    tool: str
    count: int
    first_seen: str
    last_seen: str
    arrived_at: str | None  # when its latest line reached a team server, if over an hour after `last_seen`
    machine: str
    place: str  # see `log.findings.Place`; empty for a team server's findings about a machine's chain
    excerpt: str
    why: str
    event_id: str
    in_call: bool
    review: LatestReview | None
    owner_note: OwnerNote | None


class SeenEvidence(TypedDict):
    """One sighting of a flow or a risky action. For any other finding, all sightings with the same evidence."""

    digest: str
    dismissed: bool
    first_seen: str
    last_seen: str
    event_id: str  # of the latest line that shows it
    matches: list[LoggedFinding]  # as that line has them; empty if the line is gone


class FindingDetail(FoldedFinding):
    evidence: list[SeenEvidence]  # the latest first
    evidence_count: int
    newest_evidence: str  # what `to_review` takes as `last_seen_evidence`
    next_step: str
    commands: list[str]


def parse_finding_filter(given: Mapping[str, Any]) -> FindingFilter:
    """Build a filter from options or query parameters. `status` and `rule` are lists."""
    shared, severity = parse_filter(given), given.get("severity") or ""
    status = tuple(given.get("status") or (() if shared.everything else ("open",)))
    for value, known in [*((one, STATUSES) for one in status), (severity or "info", SEVERITIES)]:
        if value not in known:
            raise AuditError(f"{value!r} is not one of {', '.join(known)}")
    rule = tuple(given.get("rule") or ())
    return FindingFilter(
        status, shared.machine, shared.server, shared.tool, rule, severity, shared.since, shared.until
    )


def list_findings(view: View, wanted: FindingFilter, limit: int | None = None) -> list[FoldedFinding]:
    """The open ones first, then the gravest, then the latest."""
    return [_as_it_ended(view, found) for found in islice(_matching(view, wanted), limit)]


def count_open(view: View, machine: str = "") -> dict[str, int]:
    """How many findings are open, by severity."""
    counts = dict.fromkeys(SEVERITIES, 0)
    wanted = FindingFilter(machine=[machine] if machine else [])
    if view.is_silenced:
        for finding in _matching(view, wanted):
            counts[finding["severity"]] += 1
        return counts
    query = "SELECT severity, count(*) FROM findings WHERE ? GROUP BY severity"
    for rank, count in view.store.rows(query, all_of(_conditions(wanted))):
        counts[severity_of(rank) or "info"] += count
    return counts


def findings_named(view: View, id_start: str, machines: tuple[str, ...]) -> list[FoldedFinding]:
    """One finding on each of these machines that has it, or on all; where it is open and latest comes first."""
    return [_folded(view, row) for row in _rows_named(view, id_start, machines)]


def finding_detail(view: View, id_start: str, machine: str = "") -> FindingDetail:
    row = _find(view, id_start, machine)
    folded, state = _as_it_ended(view, _folded(view, row)), read_state(row.state)
    pieces = _evidence_of(view, row)
    seen = _sightings_of(view, row) if row.place in CALL_PLACES else pieces
    # The latest of each severity is shown, however many harmless repeats have come since.
    latest = {one.ref for one in pieces[:_SHOWN_EVIDENCE]}
    shown = [one for place, one in enumerate(seen) if place < _SHOWN_EVIDENCE or one.ref in latest]
    lines = dict(view.lines.read(one.ref for one in shown))
    evidence: list[SeenEvidence] = []
    for one in shown:
        event_id, matches = _matches_in(lines.get(one.ref, b""), row.public_id, one.evidence)
        for match in matches if row.place in CALL_PLACES else ():
            match["excerpt"] = _reworded(view, row.machine, event_id, str(match.get("excerpt", "")))
        evidence.append(
            {
                "digest": one.evidence,
                "dismissed": is_dismissed(state, row.place, one.evidence, format_moment(one.at)),
                "first_seen": format_moment(one.first_at),
                "last_seen": format_moment(one.at),
                "event_id": event_id,
                "matches": matches,
            }
        )
    next_step, commands = next_step_for(folded)
    return {
        **folded,
        "evidence": evidence,
        "evidence_count": len(seen),
        "newest_evidence": pieces[0].evidence if pieces else "",
        "next_step": next_step,
        "commands": commands,
    }


def to_review(view: View, id_start: str, machine: str = "", last_seen_evidence: str = "") -> Reviewed:
    """What a review of this finding is about. With the evidence that the person saw last, newer is refused."""
    row = _find(view, id_start, machine)
    seen = [one.evidence for one in _evidence_of(view, row)]
    if last_seen_evidence and seen[:1] != [last_seen_evidence]:
        raise AuditError(f"finding {row.public_id} has newer evidence than you saw; look at it again")
    state = read_state(row.state)
    evidence = with_milder([state.evidence, *seen, *state.dismissed])
    return Reviewed(row.public_id, row.server, row.tool, row.rule, evidence[:MAX_EVIDENCE])


def review_locally(
    view: View,
    settings: Settings,
    id_start: str,
    action: str,
    by: str,
    reason: str,
    last_seen_evidence: str = "",
) -> Reviewed:
    """Dismiss, resolve or reopen a finding of this machine. `action` is a key of `ACTIONS`."""
    try:
        finding = to_review(view, id_start, last_seen_evidence=last_seen_evidence)
    except NotFound:
        # A dismissal outlives the lines that it was about, and can still be undone.
        if not (saved := saved_review(settings, id_start.strip().lower())):
            raise
        finding = saved.finding
    record_review(settings, finding, ACTIONS[action], by, reason)
    return finding


def _matching(view: View, wanted: FindingFilter) -> Iterator[FoldedFinding]:
    order = "accepted_at > 0, severity DESC, received_at DESC, at DESC, rule, id"
    query = f"SELECT {findings.names} FROM findings WHERE ? ORDER BY {order}"
    silenced = []
    for row in view.store.rows(query, all_of(_conditions(wanted))):
        folded = _folded(view, row)
        if wanted.status and folded["status"] not in wanted.status:
            continue
        if folded["status"] == "silenced":
            silenced.append(folded)
        else:
            yield folded
    yield from silenced


def _conditions(wanted: FindingFilter) -> Iterator[Sql]:
    for name in ("machine", "server", "tool", "rule"):
        if values := getattr(wanted, name):
            yield Sql(f"{name} IN ?", [storable(value) for value in values])
    if list(wanted.status) == ["open"]:
        yield Sql("accepted_at = 0")
    if wanted.min_severity:
        yield Sql("severity >= ?", rank_of(wanted.min_severity))
    if wanted.since is not None:
        yield Sql("(at >= ? OR received_at >= ?)", wanted.since, wanted.since)
    if wanted.until is not None:
        yield Sql("first_at < ?", wanted.until)


def _folded(view: View, row: Any) -> FoldedFinding:
    state = read_state(row.state)
    status = (state.closed_as or "resolved") if row.accepted_at else "open"
    is_silenced = view.is_silenced
    if status == "open" and is_silenced and is_silenced(row.server, row.tool, row.rule, state.fingerprint):
        status = "silenced"
    review: LatestReview = {"by": state.reviewed_by, "reason": state.reason, "at": state.reviewed_at}
    return {
        "id": row.public_id,
        "status": status,
        "rule": row.rule,
        "severity": severity_of(row.severity) or "info",
        "server": row.server,
        "tool": row.tool,
        "count": row.times,
        "first_seen": format_moment(row.first_at or row.at),
        "last_seen": format_moment(row.at),
        "arrived_at": format_moment(row.received_at) if row.received_at > max(row.at, 0) + HOUR else None,
        "machine": row.machine,
        "place": row.place,
        "excerpt": row.excerpt,
        "why": row.why,
        "event_id": row.event_id,
        "in_call": bool(row.in_call),
        "review": review if state.reviewed_at else None,
        "owner_note": state.owner_note,
    }


def _as_it_ended(view: View, finding: FoldedFinding) -> FoldedFinding:
    if finding["place"] in CALL_PLACES:
        finding["excerpt"] = _reworded(view, finding["machine"], finding["event_id"], finding["excerpt"])
    return finding


def _reworded(view: View, machine: str, event_id: str, sentence: str) -> str:
    """A sentence is logged with its call. After that the call may be approved, refused or left unanswered."""
    call = (
        "SELECT CASE twin WHEN 0 THEN ref ELSE twin END FROM entries WHERE event_id = ? AND machine || '' = ?"
    )
    outcomes = view.store.column(f"SELECT outcome FROM entries WHERE ref IN ({call})", event_id, machine)
    return with_outcome(sentence, outcomes[0]) if outcomes else sentence


def _find(view: View, id_start: str, machine: str) -> Any:
    rows = _rows_named(view, id_start, [machine] if machine else [])
    check_one_machine(f"finding {rows[0].public_id}", (row.machine for row in rows))
    return rows[0]


def _rows_named(view: View, id_start: str, machines: Sequence[str]) -> Sequence[Any]:
    start = storable(id_start.strip().lower())
    if len(start) < _SHORTEST_ID:
        raise AuditError(f"give at least {_SHORTEST_ID} digits of the id that `mcp-audit findings` lists")
    where = [Sql("substr(public_id, 1, ?) = ?", len(start), start), *_conditions(FindingFilter((), machines))]
    query = (
        f"SELECT {findings.names} FROM findings WHERE ? ORDER BY accepted_at > 0, received_at DESC, at DESC"
    )
    rows = view.store.rows(query, all_of(where))
    if not rows:
        raise NotFound(f"no finding has the id {start}; `mcp-audit findings --all` lists them")
    if (count := len({row.public_id for row in rows})) > 1:
        raise AuditError(f"{count} findings have an id that begins with {start}; give more of the id")
    return rows


def _evidence_of(view: View, row: Any) -> Sequence[Any]:
    """Each piece of evidence, ordered by when it first appeared, the newest first."""
    return view.store.rows(
        """SELECT evidence, min(first_at) AS first_at, max(at) AS at, max(ref) AS ref FROM sightings
        WHERE finding = ? GROUP BY evidence ORDER BY min(received_at) DESC, min(first_at) DESC, evidence""",
        row.id,
    )


def _sightings_of(view: View, row: Any) -> Sequence[Any]:
    order = "received_at DESC, at DESC, ref DESC"
    query = f"SELECT evidence, first_at, at, ref FROM sightings WHERE finding = ? ORDER BY {order}"
    return view.store.rows(query, row.id)


def _matches_in(line: bytes, public_id: str, evidence: str) -> tuple[str, list[LoggedFinding]]:
    """The line's event id, and those of its findings that are this one with this evidence."""
    envelope = read_envelope(line)
    logged = (decode(line) or {}).get("findings") if envelope.findings else None
    matches: list[LoggedFinding] = [
        (logged[position] if logged else {"rule": finding.rule, "severity": finding.severity})
        | {"why": finding.why}
        for identity, finding, position in findings_in(envelope)
        if (identity.id, identity.evidence) == (public_id, evidence)
    ]
    return envelope.event_id if matches else "", matches[::-1]
