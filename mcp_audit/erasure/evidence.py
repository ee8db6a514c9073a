"""The lines that retention keeps because an open finding rests on them."""

import re
from collections import defaultdict

from mcp_audit.erasure.plan import lines_in
from mcp_audit.index.envelope import read_envelope
from mcp_audit.index.finding_rows import findings_in
from mcp_audit.index.findings import FindingFilter, list_findings
from mcp_audit.index.local import LocalIndex
from mcp_audit.index.sql import chunks
from mcp_audit.log.event import Event, decode
from mcp_audit.pins.definitions import LISTING_METHODS
from mcp_audit.settings import Settings

_FINDING_OR_REVIEW = re.compile(rb'"(?:findings":|policy_flags":|kind":"(?:review|accept)")')


def open_findings_by_event(settings: Settings) -> dict[str, set[str]]:
    """For each line that open findings rest on, their ids."""
    index = LocalIndex(settings)
    open_ids = {found["id"] for found in index.ask(lambda view: list_findings(view, FindingFilter()))}
    by_event: dict[str, set[str]] = defaultdict(set)
    for (finding, *_), event_ids in _sightings(settings.log_path, open_ids).items():
        for event_id in filter(None, event_ids):
            by_event[str(event_id)].add(finding)
    # A source is a reply, which says little without its request.
    query = "SELECT event_id, reply_id FROM entries WHERE reply_id IN ?"
    calls = index.ask(
        lambda view: [row for some in chunks([*by_event]) for row in view.store.rows(query, some)]
    )
    for request, reply in calls:
        by_event[request] |= by_event[reply]
    _add_reviews(settings.log_path, by_event)
    return by_event


def _add_reviews(log_path: str, by_event: dict[str, set[str]]) -> None:
    """Add the lines that closed or reopened any finding on these lines. Without them its status would change."""
    by_finding: dict[str, set[str]] = defaultdict(set)
    by_server: dict[str, set[str]] = defaultdict(set)
    for line in lines_in(log_path, _FINDING_OR_REVIEW.search) if by_event else ():
        if not _FINDING_OR_REVIEW.search(line.text):
            continue
        envelope = read_envelope(line.text)
        if envelope.kind == "accept":
            by_event[envelope.event_id] |= by_server[envelope.server_name]
        elif envelope.kind == "review" and isinstance(
            review := (decode(line.text) or {}).get("review"), dict
        ):
            by_event[envelope.event_id] |= by_finding[str(review.get("id"))]
        elif keeping := by_event.get(envelope.event_id):
            by_server[envelope.server_name] |= keeping
            for identity, _, _ in findings_in(envelope):
                by_finding[identity.id] |= keeping


def _sightings(log_path: str, open_ids: set[str]) -> dict[tuple[str, ...], list[str]]:
    """Under a key that begins with a finding's id, the lines that it was seen in or that its data came from.

    Every call counts. A server lists the same definitions in each session, so of those only the latest copy does.
    """
    sightings = {}
    for line in lines_in(log_path, _FINDING_OR_REVIEW.search) if open_ids else ():
        if not _FINDING_OR_REVIEW.search(line.text):
            continue
        envelope = read_envelope(line.text)
        for identity, _, position in findings_in(envelope):
            if identity.id in open_ids:
                sources = _sources_of(decode(line.text) or {}, position) if envelope.findings else []
                call = () if envelope.method in LISTING_METHODS else (envelope.event_id, str(position))
                key = identity.id, identity.evidence, *call
                sightings[key] = [envelope.event_id, envelope.request_event_id, *sources]
    return sightings


def _sources_of(event: Event, position: int) -> list[str]:
    finding = event["findings"][position]
    return [finding.get("source_event_id", ""), *finding.get("private_event_ids", ())]
