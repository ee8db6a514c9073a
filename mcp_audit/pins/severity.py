"""How much a change matters, and the finding that reports it. No I/O."""

from collections.abc import Callable
from itertools import product
from typing import Any

from mcp_audit.pins import diff
from mcp_audit.pins.fingerprint import DUPLICATES, Definition
from mcp_audit.pins.pin import KINDS, STATUSES, Pin
from mcp_audit_detectors import Finding, is_suspect

Scan = Callable[[str, Definition], list[Finding]]  # kind, definition

# What a client assumes where a hint is not given.
_HINTS = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}


def finding_for(kind: str, name: str, pin: Pin, scan: Scan, path: str = "") -> Finding:
    """The finding for a pin that is changed, added or removed."""
    if pin.current is None:
        why = f"The server {pin.status} this {kind} after its first complete listing."
        return Finding(f"{kind}_{pin.status}", "low", name, path, f"{kind} {pin.status}", why)
    severity, how = _grade(kind, pin.trusted.definition, pin.current.definition, scan)
    why = f"It is not what was trusted: {how}."
    return Finding("rug_pull", severity, name, path, diff.summary(differences(pin)), why)


def is_change(finding: Finding) -> bool:
    """Whether a finding is of the kind that `finding_for` makes."""
    return finding.rule == "rug_pull" or finding.rule.partition("_")[::2] in product(KINDS, STATUSES)


def differences(pin: Pin) -> list[diff.FieldChange]:
    if pin.current:
        return diff.compare_changed(pin.trusted.definition, pin.current.definition)
    if pin.status == "added":
        return diff.compare(None, pin.trusted.definition)
    return diff.compare(pin.trusted.definition, None) if pin.status == "removed" else []


def _grade(kind: str, before: Definition | None, after: Definition | None, scan: Scan) -> tuple[str, str]:
    findings = scan(kind, after) if after else []
    known = (
        {(old.rule, old.path, old.excerpt) for old in scan(kind, before)} if before and findings else set()
    )
    if new := [found for found in findings if (found.rule, found.path, found.excerpt) not in known]:
        rules = ", ".join(sorted({found.rule for found in new}))
        return "critical" if is_suspect(new) else "high", f"the change brings a new finding ({rules})"
    if before is None or after is None:
        return "high", "the two definitions cannot be compared"
    if _parameters(after) - _parameters(before):
        return "high", "it has a new parameter"
    if flipped := [hint for hint in _HINTS if _hint(before, hint) != _hint(after, hint)]:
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
