"""The one way in which a finding is added to an event, and its alarm is raised."""

from typing import cast

from mcp_audit import diagnostics
from mcp_audit.detection.reviews import saved_review
from mcp_audit.log.event import SEVERITIES, Event, Flag, LoggedFinding, add_flag
from mcp_audit.log.findings import About, digest, hold_of, identify, identify_call, with_hold
from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import Settings
from mcp_audit.text import shorten
from mcp_audit_detectors import Finding

_MAX_REMEMBERED = 10_000
_LONGEST_NAME, _LONGEST_ORDER = 120, 200


class Alarms:
    """The alarms of one connection, hook run or SDK call."""

    def __init__(self, settings: Settings, server_name: str, redactor: Redactor | None = None) -> None:
        self.redactor = redactor or Redactor(settings)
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
        about: About | None = None,
    ) -> None:
        """Add the finding to the event, flag the event if it is medium or worse, and raise the alarm once.

        A dismissed finding, or one with no `alarm`, is only recorded. `fields` are logged beside the finding's own.
        `seen` is the evidence: text that changes exactly when a person who dismissed the finding should look again.
        By default that is the `fingerprint` in `fields`, or else the excerpt. It is logged as an unkeyed digest,
        so it must hold no secret. For `instance`, see `identify`.

        A flow or a risky action gives `about` in place of `seen` and `instance`, and its alarm is worded here.
        So is its excerpt, if the finding has none.
        """
        # A recorder may find a flow in another server's call.
        server = (event.get("server_name") or self._server) if about else self._server
        if flag == "risky_action" and is_action_silenced(self._settings, server, finding.tool, finding.rule):
            return
        logged = cast(LoggedFinding, finding._asdict()) | (fields or {})
        if about:
            logged["id"], logged["evidence"], logged["place"] = identify_call(
                finding.rule, finding.severity, about, Fingerprinter(self._settings).of
            )
            logged |= self._described(event, logged, about)
            alarm = None if alarm is None else _alarm_about(logged, server)
        else:
            if seen is not None:
                logged["evidence"] = digest(seen)
            logged["id"], logged["evidence"], _ = identify(server, event.get("method", ""), logged, instance)
        event.setdefault("findings", []).append(logged)
        is_serious = SEVERITIES.index(finding.severity) >= SEVERITIES.index("medium")
        if is_serious:
            add_flag(event, flag)
        # The review is read each time, so that it takes effect at once in taps that are already running.
        review = saved_review(self._settings, logged["id"])
        if review and (dismissal := review.dismissal_of(logged["evidence"])):
            logged["dismissed"] = dismissal
            return
        key = hash((alarm, logged["id"], logged["evidence"], review.at if review else ""))
        if alarm is None or key in self._raised or not self._settings.raises_alarms:
            return
        if len(self._raised) >= _MAX_REMEMBERED:
            self._raised.clear()
        self._raised.add(key)
        diagnostics.say(
            "alert" if is_serious else "info",
            alarm,
            server=server,
            rule=finding.rule,
            severity=finding.severity,
            tool=finding.tool,
            finding=logged["id"],
        )

    def _described(self, event: Event, logged: LoggedFinding, about: About) -> LoggedFinding:
        """The fields that say what went where. They are masked now, since the alarm precedes the event's masking."""
        data, origin, destination, order_origin = (
            shorten(self.redactor.text(name), _LONGEST_NAME)
            for name in (about.data, about.origin, about.destination, about.order_origin)
        )
        order = shorten(" ".join(self.redactor.text(about.order).split()), _LONGEST_ORDER)
        hold, excerpt = hold_of(event.get("decision")), self.redactor.text(logged["excerpt"])
        if not excerpt:
            what = f"{data} from {origin}" if data and origin else data or f'a call of "{logged["tool"]}"'
            excerpt = f"{what} went to {destination or 'a place that it does not name'}"
        if order:
            # An order that came from no file or page is known by the tool that returned it.
            is_server = order_origin == logged.get("source_server")
            source = f"{order_origin}/{logged.get('source_tool', '')}" if is_server else order_origin
            excerpt += f', as {source or "a result"} ordered: "{order}"'
        described: LoggedFinding = {
            "excerpt": with_hold(excerpt, hold),
            "data": data,
            "data_origin": origin,
            "destination": destination,
            "order": order,
            "order_origin": order_origin,
            "held": bool(hold),
        }
        return cast(LoggedFinding, {name: value for name, value in described.items() if value})


def is_action_silenced(settings: Settings, server: str, tool: str, rule: str) -> bool:
    """An entry with a fingerprint is about a definition, and is for `PoisonCheck` to apply."""
    return any(
        entry["rule"] == rule and entry["tool"] in ("", tool) and entry["server"] in (None, server)
        for entry in (settings.detectors or {}).get("silence", ())
        if not entry["fingerprint"]
    )


def _alarm_about(logged: LoggedFinding, server: str) -> str:
    if logged["place"] == "action":
        what = "risky action"
    elif "order" in logged or "data" not in logged:
        what = "possible hijacked call"
    else:
        what = "possible credential leak" if logged.get("fingerprint") else "possible leak"
    said = f'{what} on server "{server}", tool "{logged["tool"]}": {logged["excerpt"]}'
    return f"{said}. Run: mcp-audit findings show {logged['id']}"
