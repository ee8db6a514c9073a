"""How much a change matters, and the finding that reports it. No I/O."""

import re
from collections.abc import Callable, Iterable
from typing import Any, Protocol

from mcp_audit.pins import addons, diff
from mcp_audit.pins.definitions import origins_of
from mcp_audit.pins.fingerprint import DUPLICATES, Definition
from mcp_audit.pins.pin import KINDS, STATUSES, Pin, Version
from mcp_audit.text import shorten, visible
from mcp_audit_detectors import Finding, is_suspect

SELF_CHANGED = "self_changing_value"

Scan = Callable[[str, Definition], list[Finding]]  # kind, definition

# What a client assumes where a hint is not given.
_HINTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}
_NAMES_SHOWN = 4
_PARAMETER_PATH = re.compile(r"inputSchema.*\.properties(\.[^.]+|\[[^]]+\])?|arguments(\[\d+\])?")


class DefinitionCheck(Protocol):
    """The detectors as they apply to one server. `detection.poisoning.PoisonCheck` is one."""

    def know_tools(self, names: Iterable[str]) -> None: ...

    def definition(self, kind: str, definition: Definition) -> list[Finding]: ...

    def kept(self, kind: str, name: str, version: Version) -> list[Finding]: ...

    def opinion(self, kind: str, name: str, version: Version) -> dict[str, Any] | None: ...

    def unsilenced(self, findings: list[Finding]) -> list[Finding]: ...


def finding_for(kind: str, name: str, pin: Pin, scan: Scan, poison: list[Finding], path: str = "") -> Finding:
    """The finding for a pin that is changed, added or removed. `poison` is what nobody has silenced in it."""
    if pin.current is None:
        severity, why = "low", f"The server {pin.status} this {kind} after its first complete listing."
        if pin.status == "added" and is_suspect(poison):
            # As grave as when the same text is put into a definition that was trusted.
            severity, why = "critical", f"It is new, and brings a finding ({_rules_of(poison)})."
        return Finding(f"{kind}_{pin.status}", severity, name, path, f"{kind} {pin.status}", why)
    severity, how = _grade(kind, pin.trusted.definition, pin.current.definition, scan)
    why = f"It is not what was trusted: {how}."
    return Finding("rug_pull", severity, name, path, diff.summary(differences(pin)), why)


def finding_for_addon(kind: str, name: str, pin: Pin, findings: list[Finding]) -> Finding:
    """The same for an add-on. `findings` are those of its latest version that nobody has silenced."""
    excerpt = diff.summary(differences(pin)) if pin.current else f"{kind} {pin.status}"
    if reasons := addons.concerns(kind, pin, findings):
        why = f"It is not what was trusted: the change brings {addons.described(reasons)}."
        return Finding("rug_pull", reasons[0][0], name, "", addons.described(reasons), why)
    why = f"It was {pin.status}, with no new hook, wider permission or new base URL."
    return Finding(f"{kind}_{pin.status}", "low", name, "", excerpt, why)


def self_change_finding(names: list[str], path: str) -> Finding:
    """One note for all the definitions of a reply in which only a self-changing value differs."""
    excerpt = f"today's date or a cache-busting query differs in {some_of(names)}"
    why = "Such a value changes by itself, so the pin is still trusted. Any other difference would count."
    return Finding(SELF_CHANGED, "low", "", path, excerpt, why)


def some_of(names: list[str]) -> str:
    shown = ", ".join(shorten(visible(name), 60) for name in names[:_NAMES_SHOWN])
    return f"{shown} and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else shown


def is_change(rule: str) -> bool:
    """Whether a rule is one of the findings that are made here."""
    kind, _, status = rule.partition("_")
    return rule in ("rug_pull", SELF_CHANGED) or (kind in KINDS and status in STATUSES)


def is_clean(kind: str, name: str, pin: Pin, check: DefinitionCheck, imitates: bool) -> bool:
    """Whether a change brought no poisoning finding. `imitates` says that the name is a look-alike."""
    if pin.status == "removed":
        return True
    if pin.latest.definition is None or (imitates and pin.is_new):
        return False  # a definition that is too large to keep cannot be reviewed
    findings = check.kept(kind, name, pin.latest)
    if pin.latest.is_addon:
        return not (addons.concerns(kind, pin, findings) or (pin.is_new and is_suspect(findings)))
    if not findings or pin.is_new or pin.trusted.definition is None:
        return not findings
    # More poison in a field that was already suspect may leave the finding's excerpt as it was.
    changed = tuple(change.path for change in differences(pin))
    if is_suspect(found for found in findings if found.path.startswith(changed)):
        return False
    return not _new_findings(kind, pin.trusted.definition, findings, check.definition)


def new_parameters(before: Definition, after: Definition) -> list[str]:
    return sorted(map(".".join, _parameters(after) - _parameters(before)))


def flipped_hints(before: Definition, after: Definition) -> list[str]:
    return [hint for hint in _HINTS if _hint(before, hint) != _hint(after, hint)]


def differences(pin: Pin) -> list[diff.FieldChange]:
    """The fields that differ. New parameters and safety hints come first."""
    if pin.current:
        return sorted(diff.compare_changed(pin.trusted.definition, pin.current.definition), key=_rank)
    if pin.status == "added":
        return diff.compare(None, pin.trusted.definition)
    return diff.compare(pin.trusted.definition, None) if pin.status == "removed" else []


def _rank(change: diff.FieldChange) -> int:
    if change.change == "added" and _PARAMETER_PATH.fullmatch(change.path):
        return 0
    return 1 if change.path in ("annotations", *(f"annotations.{hint}" for hint in _HINTS)) else 2


def _new_findings(kind: str, before: Definition | None, findings: list[Finding], scan: Scan) -> list[Finding]:
    known = (
        {(old.rule, old.path, old.excerpt) for old in scan(kind, before)} if before and findings else set()
    )
    return [found for found in findings if (found.rule, found.path, found.excerpt) not in known]


def _rules_of(findings: list[Finding]) -> str:
    return ", ".join(sorted({found.rule for found in findings}))


def _grade(kind: str, before: Definition | None, after: Definition | None, scan: Scan) -> tuple[str, str]:
    if new := _new_findings(kind, before, scan(kind, after) if after else [], scan):
        severity = "critical" if is_suspect(new) else "high"
        return severity, f"the change brings a new finding ({_rules_of(new)})"
    if before is None or after is None:
        return "high", "the two definitions cannot be compared"
    if new_parameters(before, after):
        return "high", "it has a new parameter"
    if origins := sorted(origins_of(after) - origins_of(before)):
        return "high", f"its page may use a new origin or device ({some_of(origins)})"
    if flipped := flipped_hints(before, after):
        return "high", f"a safety hint flipped ({', '.join(flipped)})"
    if DUPLICATES in after and DUPLICATES not in before:
        return "high", "it is now listed twice"
    return "medium", "its definition changed"


def _hint(tool: Definition, hint: str) -> Any:
    annotations = tool.get("annotations")
    value = annotations.get(hint) if isinstance(annotations, dict) else None
    return _HINTS[hint] if value is None else value


def _parameters(definition: Definition) -> set[tuple[str, ...]]:
    """A prompt's arguments, or a tool's properties at any depth, each with the names of those around it."""
    arguments = definition.get("arguments")
    found: set[tuple[str, ...]] = set()
    if isinstance(arguments, list):
        found = {(str(argument.get("name")),) for argument in arguments if isinstance(argument, dict)}
    stack: list[tuple[tuple[str, ...], Any]] = [((), definition.get("inputSchema"))]
    while stack:
        parents, schema = stack.pop()
        if isinstance(schema, list):
            stack += [(parents, member) for member in schema]
        elif isinstance(schema, dict):
            for key, value in schema.items():
                if key == "properties" and isinstance(value, dict):
                    found.update((*parents, name) for name in value)
                    stack += [((*parents, name), member) for name, member in value.items()]
                else:
                    stack.append((parents, value))
    return found
