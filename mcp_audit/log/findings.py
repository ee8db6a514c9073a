"""Which finding a line reports, and on what evidence. Pure, so that the index can apply it to lines of any age.

Findings with the same server, tool, rule and place are repeats of one finding, and share its id. The evidence is
a digest of what was seen. A dismissal covers only the evidence that had been seen by then.
"""

import re
from hashlib import sha256
from typing import Literal, NamedTuple

from mcp_audit.log.event import LoggedFinding

Place = Literal["tool", "prompt", "resource", "instructions", "result", "flow", "change"]

ID_DIGITS = 12

_DIGEST = re.compile(f"[0-9a-f]{{{ID_DIGITS}}}")
_FLOW_RULES = ("data_flow", "credential_reuse")
_CHANGE_RULE = re.compile(r"rug_pull|(tool|prompt|instructions)_(added|removed)")
_PLACE_BY_METHOD: dict[str, Place] = {
    "tools/list": "tool",
    "prompts/list": "prompt",
    "resources/list": "resource",
    "resources/templates/list": "resource",
    "initialize": "instructions",
    "server/discover": "instructions",
}
# A reply that could not be paired with a request has no method, so the finding's path must tell.
_PLACE_BY_PATH: dict[str, Place] = {
    "result.tools[": "tool",
    "result.prompts[": "prompt",
    "result.resource": "resource",
    "result.instructions": "instructions",
}
# The model proxy's tool lists: as the detectors see them, and as they are logged.
_OFFERED_TO_MODEL = ("list.tools[", "arguments.tools[", "arguments.functions[")


class Identity(NamedTuple):
    id: str
    evidence: str
    place: Place


def identify(server: str, method: str, finding: LoggedFinding, instance: str = "") -> Identity:
    """The id and evidence that a finding was stamped with, or else those that follow from its fields.

    `instance` keeps apart findings that would otherwise be repeats of each other, such as two upgrades.
    """
    rule, place = finding.get("rule", ""), _place(method, finding)
    source = [finding.get("source_server", ""), finding.get("source_tool", "")]
    stamped_id, stamped_evidence = finding.get("id", ""), finding.get("evidence", "")
    if not is_digest(stamped_id):
        stamped_id = digest(server, finding.get("tool", ""), rule, place, *source, instance)
    if not is_digest(stamped_evidence):
        stamped_evidence = digest(finding.get("fingerprint") or finding.get("excerpt", ""))
    return Identity(stamped_id, stamped_evidence, place)


def digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:ID_DIGITS]


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


def _place(method: str, finding: LoggedFinding) -> Place:
    rule, path = finding.get("rule", ""), finding.get("path", "")
    if rule in _FLOW_RULES:
        return "flow"
    if _CHANGE_RULE.fullmatch(rule):
        return "change"
    if path.startswith(_OFFERED_TO_MODEL):
        return "tool"
    if method:
        return _PLACE_BY_METHOD.get(method, "result")
    return next((place for start, place in _PLACE_BY_PATH.items() if path.startswith(start)), "result")
