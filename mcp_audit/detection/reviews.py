"""A person's review of a finding: a line in the log, and a file that running taps and hooks look at.

The file is what lets a dismissal outlive log retention. While it is in force, each new sighting is logged with a
copy of it, so that the index and a team server know of it from the log alone.
"""

import os
from collections.abc import Sequence
from typing import Literal, NamedTuple

import orjson

from mcp_audit import diagnostics, journal
from mcp_audit.detection.notifications import set_announced
from mcp_audit.errors import AuditError
from mcp_audit.log.event import Dismissal, Event, new_event
from mcp_audit.log.findings import is_digest
from mcp_audit.settings import Settings
from mcp_audit.system.files import locked, write_atomic

ReviewStatus = Literal["dismissed", "resolved", "open"]

MAX_REASON = 1000
_LOCK_WAIT = 10.0


class Reviewed(NamedTuple):
    """The finding that a review is about."""

    id: str
    server: str
    tool: str
    rule: str
    evidence: Sequence[str]  # the digests of what the person could see


class SavedReview(NamedTuple):
    finding: Reviewed
    status: str
    by: str
    reason: str
    at: str

    def dismissal_of(self, evidence: str) -> Dismissal | None:
        if self.status == "dismissed" and evidence in self.finding.evidence:
            return {"by": self.by, "reason": self.reason, "at": self.at}
        return None


def review_event(finding: Reviewed, status: ReviewStatus, by: str, reason: str) -> Event:
    """The line for a review, not yet redacted."""
    reason = reason.strip()
    if status == "dismissed" and not reason:
        raise AuditError("a dismissal needs a reason; say why this is a false alarm")
    if len(reason) > MAX_REASON:
        raise AuditError(f"the reason is longer than {MAX_REASON:,} characters; shorten it")
    event = new_event(
        "review",
        server_name=finding.server,
        tool_name=finding.tool or None,
        user=by,
        reason=reason.encode(errors="backslashreplace").decode() or None,
        review={"id": finding.id, "status": status, "rule": finding.rule},
    )
    if status == "dismissed":
        event["review"]["evidence"] = list(finding.evidence)
    return event


def record_review(
    settings: Settings, finding: Reviewed, status: ReviewStatus, by: str, reason: str, last_repeat: str = ""
) -> None:
    """`last_repeat` is for a team server that gets no content: the event up to which a dismissal covers all."""
    event = review_event(finding, status, by, reason)
    if last_repeat:
        event["event_ids"] = [last_repeat]
    try:
        with locked(_path(settings, "reviews", "lock"), _LOCK_WAIT):
            # Log first, so that no alarm is turned off without a line that says so. This redacts the event.
            journal.record(settings, [event])
            saved = {
                "status": status,
                "by": by,
                "reason": event.get("reason") or "",
                "at": event["timestamp"],
            }
            write_atomic(_path(settings, finding.id, "json"), orjson.dumps(finding._asdict() | saved))
            # Whoever reopens a finding knows of it, but a closed one that comes back is news.
            set_announced(settings, finding.id, finding.evidence, is_announced=status == "open")
    except TimeoutError as error:
        raise AuditError(f"{error}; try again") from None


def saved_review(settings: Settings, finding_id: str) -> SavedReview | None:
    """The latest review of a finding. One that cannot be read counts as none, so the alarm is raised."""
    if not is_digest(finding_id):
        return None
    path = _path(settings, finding_id, "json")
    try:
        with open(path, "rb") as file:
            saved = orjson.loads(file.read())
        evidence = [str(digest) for digest in saved["evidence"]]
        finding = Reviewed(finding_id, str(saved["server"]), str(saved["tool"]), str(saved["rule"]), evidence)
        return SavedReview(finding, *(str(saved[name]) for name in ("status", "by", "reason", "at")))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, ValueError, KeyError, TypeError):
        diagnostics.say("warning", f"{path} cannot be read; dismiss or resolve finding {finding_id} again")
        return None


def _path(settings: Settings, name: str, ending: str) -> str:
    return os.path.join(settings.state_dir, "findings", f"{name}.{ending}")
