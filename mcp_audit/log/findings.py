"""Which finding a line reports, and on what evidence. Pure, so that the index can apply it to lines of any age.

Findings that share an id are repeats of one finding. A flow or a risky action is known by its rule, its data and its
destination; any other finding by its server, tool, rule and place. The evidence is a digest of what was seen, and a
dismissal covers only the evidence that had been seen by then.
"""

import re
from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Literal, NamedTuple

from mcp_audit.log.event import SEVERITIES, LoggedFinding

Place = Literal[
    "tool", "prompt", "resource", "instructions", "skill", "addon", "result", "flow", "action", "change"
]
Hold = Literal["", "refused", "held"]  # "held" is for a call that waits for approval

# A finding in one of these is about what a call did, and its excerpt is a sentence of our own.
CALL_PLACES = ("flow", "action")

ID_DIGITS = 12
UNKNOWN_EVIDENCE = "unknown-"
# The `method` of a line about an add-on on disk, which no message of a server led to.
ADDON_CHECK = "addons/check"

_DIGEST = re.compile(f"[0-9a-f]{{{ID_DIGITS}}}")
_OPENINGS: dict[Hold, str] = {"": "", "refused": "Refused: ", "held": "Held for approval: "}
_GOES_TO = re.compile(" (?:went|was to go) to ")
_FLOW_RULES = ("data_flow", "credential_reuse")
_CHANGE_RULE = re.compile(r"rug_pull|self_changing_value|(tool|prompt|instructions|skill)_(added|removed)")
_PLACE_BY_METHOD: dict[str, Place] = {
    "tools/list": "tool",
    "prompts/list": "prompt",
    "resources/list": "resource",
    "resources/templates/list": "resource",
    "skills/list": "skill",
    "skills/get": "skill",
    ADDON_CHECK: "addon",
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


class About(NamedTuple):
    """What a flow or a risky action is about. All but the key are words for people, and may be empty."""

    key: str  # the same for the same data in any session; it is never logged
    data: str = ""  # such as GITHUB_TOKEN_PROD
    origin: str = ""  # where the data was read
    destination: str = ""
    order: str = ""  # the words that the agent obeyed
    order_origin: str = ""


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


def identify_call(rule: str, severity: str, about: About, fingerprint_of: Callable[[bytes], str]) -> Identity:
    """The id already says what went where, so only a worse severity is new evidence.

    The id outlives an erasure, so it is keyed: else it would confirm a guess at the data or the destination.
    """
    place: Place = "flow" if rule in _FLOW_RULES else "action"
    keyed = fingerprint_of(digest(about.key, about.destination.lower()).encode())
    return Identity(digest(rule, keyed), digest(severity), place)


def unknown_evidence(event_id: str) -> str:
    """What stands for the evidence in a line without content. Nothing tells whether two such lines show the same."""
    return UNKNOWN_EVIDENCE + digest(event_id)


def of_team(admin: str) -> str:
    """Who a machine says made a review, when it takes one up from its team's server."""
    return f"{admin} (team)"


def with_hold(sentence: str, hold: Hold) -> str:
    """The sentence of a flow or a risky action, as it is logged with a call that the rules have judged."""
    return _reworded(sentence, _OPENINGS[hold], " was to go to " if hold else " went to ")


def with_outcome(sentence: str, outcome: str) -> str:
    """A logged sentence, reworded for how its call ended. Only a call that succeeded is known to have arrived."""
    if outcome in ("ok", "denied"):
        return with_hold(sentence, "refused" if outcome == "denied" else "")
    is_waiting = outcome == "unknown" and sentence.startswith((_OPENINGS["held"], _OPENINGS["refused"]))
    return sentence if is_waiting or not outcome else _reworded(sentence, "", " may have gone to ")


def _reworded(sentence: str, opening: str, verb: str) -> str:
    for earlier in _OPENINGS.values():
        sentence = sentence.removeprefix(earlier)
    own_words, *order = sentence.partition(' ordered: "')
    return "".join((opening, _GOES_TO.sub(verb, own_words, 1), *order)) if sentence else ""


def hold_of(decision: object) -> Hold:
    """What a line's `decision` did to its call."""
    if not isinstance(decision, dict) or decision.get("dry_run"):
        return ""
    verdict = decision.get("verdict")
    return "refused" if verdict == "deny" else "held" if verdict == "ask" else ""


def with_milder(evidence: Iterable[str]) -> list[str]:
    """Whoever dismisses a flow or a risky action also dismisses it at every lower severity."""
    given, grades = list(evidence), [digest(severity) for severity in SEVERITIES]
    worst = max((grades.index(one) for one in given if one in grades), default=0)
    return list(dict.fromkeys([*given, *grades[:worst]]))


def is_blind_to_destination(place: str, evidence: str) -> bool:
    """Up to 0.3.0, a flow had one id and one evidence wherever its data went.

    A dismissal of such a finding covers only the events that it was made on.
    """
    return place == "flow" and evidence not in map(digest, SEVERITIES)


def digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode(errors="backslashreplace")).hexdigest()[:ID_DIGITS]


def is_digest(text: str) -> bool:
    return _DIGEST.fullmatch(text) is not None


def _place(method: str, finding: LoggedFinding) -> Place:
    rule, path = finding.get("rule", ""), finding.get("path", "")
    if rule in _FLOW_RULES:
        return "flow"
    if finding.get("place") == "action":
        return "action"
    if _CHANGE_RULE.fullmatch(rule):
        return "change"
    if method == "resources/read" and finding.get("tool") and path.startswith("result.contents"):
        return "resource"
    if path.startswith(_OFFERED_TO_MODEL):
        return "tool"
    if method:
        return _PLACE_BY_METHOD.get(method, "result")
    return next((place for start, place in _PLACE_BY_PATH.items() if path.startswith(start)), "result")
