"""A scan's outcome as SARIF 2.1.0, for code-scanning dashboards."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mcp_audit._version import __version__
from mcp_audit.addons.model import line_at
from mcp_audit.clients.savedfile import MAX_SIZE
from mcp_audit.errors import AuditError
from mcp_audit.pins.severity import is_change
from mcp_audit.scan.check import Outcome
from mcp_audit.scan.saved import read_bytes
from mcp_audit.textfile import decode_utf8
from mcp_audit_detectors import Finding

# SARIF's level, and the score from which GitHub derives its own severity.
_GRADES = {
    "info": ("note", "0.1"),
    "low": ("note", "3.0"),
    "medium": ("warning", "5.5"),
    "high": ("error", "8.0"),
    "critical": ("error", "9.5"),
}
_AFTER_A_CHANGE = "Read the change. If you trust it, accept it and run `mcp-audit pins export` again."
_AFTER_POISON = (
    "If the text is harmless, silence it as `mcp-audit scan` shows; if not, stop using the server or add-on."
)


def as_sarif(outcomes: Sequence[Outcome], lock_path: str | None) -> dict[str, Any]:
    found = [(outcome, finding) for outcome in outcomes for finding in outcome.findings]
    by_severity = sorted((finding for _, finding in found), key=lambda finding: _GRADES[finding.severity][1])
    worst = {finding.rule: finding for finding in by_severity}
    errors = [
        {"level": "error", "message": {"text": _plain(f"{outcome.name}: {outcome.error}")}}
        for outcome in outcomes
        if outcome.error
    ]
    run = {
        "tool": {
            "driver": {"name": "mcp-audit", "version": __version__, "rules": list(map(_rule, worst.values()))}
        },
        "invocations": [{"executionSuccessful": not errors, "toolExecutionNotifications": errors}],
        "results": [
            _result(outcome, finding, outcome.target.file or lock_path) for outcome, finding in found
        ],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _rule(finding: Finding) -> dict[str, Any]:
    return {
        "id": finding.rule,
        "shortDescription": {"text": finding.rule.replace("_", " ").capitalize()},
        "fullDescription": {"text": _braces(finding.why)},
        "help": {
            "text": f"{_braces(finding.why)} {_AFTER_A_CHANGE if is_change(finding.rule) else _AFTER_POISON}"
        },
        "properties": {"tags": ["security"], "security-severity": _GRADES[finding.severity][1]},
    }


def _result(outcome: Outcome, finding: Finding, file: str | None) -> dict[str, Any]:
    subject = "/".join(filter(None, [outcome.name, finding.tool]))
    location: dict[str, Any] = {
        "logicalLocations": [{"name": finding.tool or outcome.name, "fullyQualifiedName": subject}]
    }
    occurrences = outcome.occurrences.get(finding)
    # A log may be huge, compressed or in several files, so its events are named by id and not by line.
    line = 1 if occurrences else None
    if place := outcome.places.get(finding):
        file, line = place["file"], place["line"]
    if file:
        line = line or _line_of(file, finding.tool) or _line_of(file, outcome.name) or 1
        location["physicalLocation"] = {
            "artifactLocation": {"uri": _uri(file)},
            "region": {"startLine": line},
        }
    digest = hashlib.sha256(json.dumps([subject, finding.rule, finding.excerpt]).encode()).hexdigest()
    where = f" (first in event {occurrences['event_ids'][0]})" if occurrences else ""
    return {
        "ruleId": finding.rule,
        "level": _GRADES[finding.severity][0],
        "message": {"text": _plain(f'{subject}: {finding.why} "{finding.excerpt}"{where}')},
        "locations": [location],
        "partialFingerprints": {"finding/v1": digest, "primaryLocationLineHash": f"{digest[:16]}:1"},
        "properties": {"severity": finding.severity, "path": finding.path, **(occurrences or {})},
    }


def _plain(text: str) -> str:
    """Escape brackets, because viewers turn `[text](target)` in a message into a link."""
    return _braces(text).replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")


def _braces(text: str) -> str:
    """In SARIF's messages `{0}` is a placeholder, and a brace itself is written twice."""
    return text.replace("{", "{{").replace("}", "}}")


def _uri(file: str) -> str:
    path = Path(os.path.abspath(file))
    if path.is_relative_to(Path.cwd()):
        return quote(os.fsencode(path.relative_to(Path.cwd()).as_posix()))
    return path.as_uri()


def _line_of(file: str, name: str) -> int | None:
    text = _text_of(file)
    at = text.find(json.dumps(name, ensure_ascii=False)) if name else -1
    return line_at(text, at) if at >= 0 else None


@cache
def _text_of(file: str) -> str:
    with suppress(OSError, AuditError):
        if os.path.isfile(file):
            return decode_utf8(file, read_bytes(file, MAX_SIZE))
    return ""
