"""Rules that users add in their config."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import re2

from mcp_audit_detectors.finding import SEVERITIES


class CustomRule(NamedTuple):
    id: str
    pattern: str  # RE2, in any letter case unless it says (?-i)
    severity: str = "medium"
    why: str = "It matches a rule in your config."
    applies_to: Sequence[str] = ("definitions",)  # or "results", or "arguments"


def compile_rule(rule: CustomRule) -> Any:
    """The rule's pattern, for UTF-8 bytes. Raises ValueError with the cause if the rule is unusable."""
    if not rule.id:
        raise ValueError("a custom rule needs an id")
    if rule.severity not in SEVERITIES:
        raise ValueError(f"rule {rule.id}: the severity must be one of {', '.join(SEVERITIES)}")
    options = re2.Options()
    options.case_sensitive = False
    options.log_errors = False
    try:
        pattern = re2.compile(rule.pattern.encode(errors="replace"), options)
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise ValueError(f"rule {rule.id}: not an RE2 pattern: {cause}") from None
    if pattern.search(b""):
        raise ValueError(f"rule {rule.id}: the pattern matches empty text, so it would flag every tool")
    return pattern
