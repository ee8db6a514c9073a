"""What a person should do about a finding. Pure."""

from collections.abc import Mapping
from typing import Any

from mcp_audit.log.findings import CALL_PLACES
from mcp_audit.system.shell import command_line

_STEP_BY_PLACE = {
    "result": "The model has read this text. Check what the agent did afterwards.",
    "addon": "Agents load this file when they start. Unless you trust it, remove it.",
    "flow": "Check what was sent, and replace any credential that left.",
    "action": "Check whether you asked for this. If not, undo it, and find what led the agent to it.",
}
_STEP_FOR_DEFINITION = (
    "The model reads this whenever it uses the server. Unless you trust it, remove the server."
)
_WITH_REASON = ' --reason "…"'


def next_step_for(finding: Mapping[str, Any]) -> tuple[str, list[str]]:
    """A sentence on what to do about a `FoldedFinding`, and the commands for it."""
    place, status = finding["place"], finding["status"]
    where = f" --team --machine {command_line([finding['machine']])}" if finding["machine"] else ""
    resolve, dismiss, reopen = (
        f"mcp-audit findings {action} {finding['id']}{where}" for action in ("resolve", "dismiss", "reopen")
    )
    if not place:  # a team server's own finding about a machine
        if status != "open":
            return "Nothing is left to do.", []
        return "Find out what happened on the machine, then resolve this and say why.", [
            resolve + _WITH_REASON
        ]
    if status == "silenced":
        return "Your config silences it. To hear of it again, remove its entry from `detectors.silence`.", []
    if status != "open":
        changes = "it gets worse" if place in CALL_PLACES else "its evidence changes"
        again = changes if status == "dismissed" else "it is seen again"
        return f"Nothing is left to do. It opens again if {again}.", [reopen]
    if place == "change":
        server = command_line([finding["server"]])
        step = "Read the difference, and accept it if you trust it. If the server has changed back, resolve this."
        step += " The `pins` commands run on the machine itself." if where else ""
        return step, [f"mcp-audit pins diff {server}", f"mcp-audit pins accept {server}", resolve]
    step = _STEP_BY_PLACE.get(place, _STEP_FOR_DEFINITION)
    if place == "result" and not finding["excerpt"]:
        step += " The log does not quote it, but the agent's own transcript has it."
    show = f"mcp-audit show {command_line([finding['event_id']])}{where}"
    return f"{step} Then resolve this, or dismiss it if it is a false alarm.", [
        show,
        resolve,
        dismiss + _WITH_REASON,
    ]
