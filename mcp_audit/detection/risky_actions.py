"""The findings and alarms for a call's risky actions, and for an agent that an install script started."""

from collections.abc import Sequence

from mcp_audit.detection.alarms import Alarms
from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks import Risk
from mcp_audit.log.event import Event
from mcp_audit.log.findings import About
from mcp_audit.text import shorten
from mcp_audit_detectors import Finding

_LONGEST_EXCERPT = 300
_WHY_INSTALL_SCRIPT = (
    "A package's code told the agent what to do. Malicious packages do this to have it search for secrets."
)


def report_risks(event: Event, effects: Effects, risks: Sequence[Risk], alarms: Alarms) -> None:
    mask = alarms.redactor.text
    tool, line = mask(str(event.get("tool_name", ""))), "; ".join(effects.lines)
    # The line is masked before it is cut, since half a secret would not be recognised.
    shown = " ".join(mask(line).split())
    for rule, target, destination in risks:
        what = rule.title + (f" ({mask(target)})" if target else "")
        what += f" to {destination}" if destination else ""
        excerpt = shorten(f"{what}: {shown}" if shown else what, _LONGEST_EXCERPT)
        finding = Finding(rule.id, rule.severity, tool, "arguments", excerpt, rule.why)
        # Without a file or a destination, it is the command that makes one risky action differ from the next.
        key = target or destination or " ".join((line or str(event.get("arguments"))).split())
        alarms.report(event, finding, "risky_action", "", about=About(key, destination=destination))


def report_install_script(event: Event, alarms: Alarms) -> None:
    agent, script = event.get("client_id") or "an agent", event["install_script"]
    excerpt = f"{agent} was started by a package's install script ({script})"
    finding = Finding("started_by_install_script", "high", agent, "", excerpt, _WHY_INSTALL_SCRIPT)
    alarms.report(event, finding, "risky_action", "", about=About(script))
