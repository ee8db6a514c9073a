"""The one way in which a finding is added to an event, and its alarm is raised."""

from typing import cast

from mcp_audit import diagnostics
from mcp_audit.detection.reviews import saved_review
from mcp_audit.log.event import SEVERITIES, Event, Flag, LoggedFinding, add_flag
from mcp_audit.log.findings import digest, identify
from mcp_audit.settings import Settings
from mcp_audit_detectors import Finding

_MAX_REMEMBERED = 10_000


class Alarms:
    """The alarms of one connection, hook run or SDK call."""

    def __init__(self, settings: Settings, server_name: str) -> None:
        self._settings = settings
        self._server = server_name
        self._raised: set[int] = set()

    def report(
        self,
        event: Event,
        finding: Finding,
        flag: Flag,
        alarm: str | None,
        *,
        seen: str | None = None,
        instance: str = "",
        fields: LoggedFinding | None = None,
    ) -> None:
        """Add the finding to the event, flag the event if it is medium or worse, and raise the alarm once.

        A dismissed finding, or one with no `alarm`, is only recorded. `fields` are logged beside the finding's own.
        `seen` is the evidence: text that changes exactly when a person who dismissed the finding should look again.
        By default that is the `fingerprint` in `fields`, or else the excerpt. It is logged as an unkeyed digest,
        so it must hold no secret. For `instance`, see `identify`.
        """
        logged = cast(LoggedFinding, finding._asdict()) | (fields or {})
        if seen is not None:
            logged["evidence"] = digest(seen)
        logged["id"], logged["evidence"], _ = identify(
            self._server, event.get("method", ""), logged, instance
        )
        event.setdefault("findings", []).append(logged)
        is_serious = SEVERITIES.index(finding.severity) >= SEVERITIES.index("medium")
        if is_serious:
            add_flag(event, flag)
        # The review is read each time, so that it takes effect at once in taps that are already running.
        review = saved_review(self._settings, logged["id"])
        if review and (dismissal := review.dismissal_of(logged["evidence"])):
            logged["dismissed"] = dismissal
            return
        key = hash((alarm, logged["evidence"], review.at if review else ""))
        if alarm is None or key in self._raised or not self._settings.raises_alarms:
            return
        if len(self._raised) >= _MAX_REMEMBERED:
            self._raised.clear()
        self._raised.add(key)
        diagnostics.say(
            "alert" if is_serious else "info",
            alarm,
            server=self._server,
            rule=finding.rule,
            severity=finding.severity,
            tool=finding.tool,
            finding=logged["id"],
        )
