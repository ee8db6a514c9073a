"""An add-on in, findings out."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from hashlib import sha256

from mcp_audit.addons.context import Context
from mcp_audit.addons.file_scan import FileScan
from mcp_audit.addons.model import Addon, Concern, File, Link, Located
from mcp_audit.effects.credential_stores import STORES
from mcp_audit.effects.risks.rule import Places
from mcp_audit_detectors import excerpts
from mcp_audit_detectors.examination import MAX_PER_RULE
from mcp_audit_detectors.finding import SEVERITIES, Finding, unread
from mcp_audit_detectors.judging import Evidence
from mcp_audit_detectors.rules.rule import Spot

Mask = Callable[[str], str]
CustomRules = Callable[[str, str, str], list[Finding]]  # of a text, its path and the add-on's name

MOST_SECONDS = 30  # of processor time, for one add-on

_STORES = Places(*STORES, "/etc/shadow, **/.env, **/.ssh, **/.aws")
_LINK = Concern(
    "outside_link", "low", "It is a link that leaves the folder, so what it leads to was not read."
)
_LINK_TO_KEYS = Concern(
    "outside_link", "high", "It is a link to the user's credentials, which the agent would read."
)


def findings_in(addon: Addon, mask: Mask, custom: CustomRules | None = None) -> list[Located]:
    """`mask` hides the secrets in what is quoted."""
    context, name = Context(addon, MOST_SECONDS), mask(addon.name)
    found = [_of_link(link, name, mask) for link in addon.links]
    for file in addon.files:
        if file.text is None:
            continue
        counts: Counter[str] = Counter()
        hits = sorted(
            FileScan(file, addon, context).hits(), key=lambda hit: SEVERITIES.index(hit.concern.severity)
        )
        gravest = {(hit.line, hit.concern.rule): hit for hit in hits}
        for _, ((rule, severity, why), line, text, at) in sorted(gravest.items()):
            counts[rule] += 1
            if counts[rule] <= MAX_PER_RULE:
                excerpt = excerpts.excerpt(Evidence(rule, why, Spot(severity, at, at), text), mask)
                finding = Finding(rule, severity, name, f"{file.path}:{line}", excerpt, why)
                found.append(Located(finding, file.path, line, file.sha256))
        found += _of_custom_rules(file, name, custom) if custom else []
        if context.is_out_of_time():
            cause = f"the scan stopped in this file, after {MOST_SECONDS} seconds"
            return [*found, Located(unread(name, f"{file.path}:1", cause), file.path, 1, file.sha256)]
    return found


def _of_custom_rules(file: File, name: str, custom: CustomRules) -> Iterator[Located]:
    lines = (file.text or "").split("\n")

    def is_met_by(rule: str, index: int) -> bool:
        return any(found.rule == rule for found in custom("\n".join(lines[: index + 1]), "", name))

    for finding in custom(file.text or "", "", name):
        line = bisect_left(range(len(lines) - 1), True, key=partial(is_met_by, finding.rule)) + 1
        yield Located(finding._replace(path=f"{file.path}:{line}"), file.path, line, file.sha256)


def _of_link(link: Link, name: str, mask: Mask) -> Located:
    rule, severity, why = _LINK_TO_KEYS if _STORES.has(re.sub(r"^(?:\.\./)+", "", link.target)) else _LINK
    finding = Finding(rule, severity, name, f"{link.path}:1", mask(link.target), why)
    return Located(finding, link.path, 1, sha256(link.target.encode(errors="replace")).hexdigest())
