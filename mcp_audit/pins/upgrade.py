"""The changes of one listing as one thing to review. No I/O."""

from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

from mcp_audit.log.event import SEVERITIES, ServerVersions
from mcp_audit.pins import severity
from mcp_audit.pins.pin import STATUSES, Pin, plural
from mcp_audit.text import count_of, visible
from mcp_audit_detectors import Finding


def server_versions(pins: Sequence[Pin]) -> ServerVersions | None:
    """What the server called its version when it sent the trusted definitions, and what it calls it now."""
    before = Counter(filter(None, (pin.version_before for pin in pins)))
    after = max(pins, key=lambda pin: pin.last_seen).version_now
    if not (before or after):
        return None
    return {"before": before.most_common(1)[0][0] if before else "", "after": after}


def describe_versions(versions: ServerVersions | None) -> str:
    if versions is None:
        return ""
    before, after = (visible(version) or "unknown" for version in (versions["before"], versions["after"]))
    return f"version still {after}" if before == after else f"version {before} -> {after}"


def combined_fingerprints(pins: dict[str, Pin]) -> tuple[str, str]:
    """One pair of fingerprints for several changes: of all that was trusted, and of all that is sent now."""
    before, after = sha256(), sha256()
    for name, pin in sorted(pins.items()):
        trusted, latest = pin.fingerprints
        before.update(ascii((name, trusted)).encode() if pin.status != "added" else b"")
        after.update(ascii((name, pin.status, latest)).encode())
    return before.hexdigest(), after.hexdigest()


def summary(kind: str, pins: dict[str, Pin]) -> str:
    """The changes in one line. New parameters and flipped safety hints come before the rest."""
    counts = Counter(pin.status for pin in pins.values())
    totals = ", ".join(f"{counts[status]} {status}" for status in STATUSES if counts[status])
    totals = f"({totals})" if len(counts) > 1 else next(iter(counts))
    parameters, hints = [], []
    by_status: dict[str, list[str]] = {status: [] for status in STATUSES}
    for name, pin in sorted(pins.items()):
        by_status[pin.status].append(name)
        before, after = pin.trusted.definition, pin.current and pin.current.definition
        if before and after:
            parameters += [f"{name}.{new}" for new in severity.new_parameters(before, after)]
            hints += [f"{name}.{hint}" for hint in severity.flipped_hints(before, after)]
    lists = {"new parameters": parameters, "flipped hints": hints, **by_status}
    parts = [f"{label}: {severity.some_of(names)}" for label, names in lists.items() if names]
    return "; ".join([f"{count_of(len(pins), kind.removesuffix('s'))} {totals}", *parts])


def combined_finding(kind: str, pins: dict[str, Pin], findings: Sequence[Finding]) -> Finding:
    """One finding in place of several changes' own. It is as grave as the gravest of them."""
    worst = max(findings, key=lambda found: (SEVERITIES.index(found.severity), found.rule.endswith("added")))
    why = f"The server's {plural(kind)} are not what was trusted. None of these changes brings a poisoning finding."
    return Finding(worst.rule, worst.severity, "", f"result.{kind}s", summary(kind, pins), why)
