"""Taking up what the team's admins have decided about this machine's findings, so that its alarms follow."""

import os
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from mcp_audit.detection.reviews import Reviewed, ReviewStatus, record_review
from mcp_audit.errors import AuditError
from mcp_audit.log.event import decode
from mcp_audit.log.findings import UNKNOWN_EVIDENCE, identify, is_digest, of_team, unknown_evidence
from mcp_audit.log.reading import read_lines
from mcp_audit.settings import Settings
from mcp_audit.system.files import locked, write_atomic
from mcp_audit.teamclient import agent_client

_LOCK_WAIT = 30.0


class TeamReview(msgspec.Struct):
    """An admin's review, as the server hands it out."""

    ref: int  # later reviews have higher ones
    finding: Reviewed
    status: ReviewStatus
    by: str
    reason: str


def place_path(settings: Settings) -> str:
    """The file with the `ref` of the latest review that was taken up."""
    return os.path.join(settings.state_dir, "team-reviews")


def take_up_reviews(settings: Settings) -> None:
    """Raises AuditError if the server cannot be asked, and OSError."""
    path, after = place_path(settings), 0
    with locked(path + ".lock", _LOCK_WAIT):
        with suppress(FileNotFoundError, ValueError), open(path, "rb") as file:
            after = int(file.read())
        reply = agent_client(settings).ask("GET", f"/v1/reviews?after={after}")
        try:
            reviews = msgspec.convert(reply["reviews"], list[TeamReview])
        except (KeyError, msgspec.ValidationError):
            raise AuditError("the reply is not a team server's; check `team.server`") from None
        for review in reviews:
            if is_digest(review.finding.id):  # it names a file
                finding, repeat = _with_own_evidence(settings, review.finding)
                record_review(settings, finding, review.status, of_team(review.by), review.reason, repeat)
            write_atomic(path, b"%d" % review.ref)


def _with_own_evidence(settings: Settings, finding: Reviewed) -> tuple[Reviewed, str]:
    """A server that got lines without their content can only name them. This log knows what they showed.

    Also returns the id of the latest sighting, if all those that came after the named ones only repeat them.
    """
    named = {one for one in finding.evidence if one.startswith(UNKNOWN_EVIDENCE)}
    shown: dict[str, list[str]] = {}
    later: set[str] = set()
    latest = ""
    for event_id, seen in _sightings(settings, finding.id) if named else ():
        if (name := unknown_evidence(event_id)) in named:
            shown[name], later, latest = seen, set(), ""
        else:
            later.update(seen)
            latest = event_id
    evidence = [own for one in finding.evidence for own in shown.get(one) or [one]]
    return finding._replace(evidence=list(dict.fromkeys(evidence))), latest if later <= set(evidence) else ""


def _sightings(settings: Settings, finding_id: str) -> Iterator[tuple[str, list[str]]]:
    """The id of each event that has the finding, with its evidence."""
    for line, _ in read_lines(settings.log_path):
        if b'"findings":' in line and (event := decode(line)):
            server, method = event.get("server_name") or "", event.get("method") or ""
            found = [identify(server, method, one) for one in event.get("findings", ())]
            if seen := [one.evidence for one in found if one.id == finding_id]:
                event_id = str(event.get("event_id"))
                yield event_id, [unknown_evidence(event_id)] if "content" in event else seen
