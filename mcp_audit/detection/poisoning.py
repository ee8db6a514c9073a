"""The poisoning detectors as one server meets them: with the user's rules, less what the user silenced."""

from functools import cached_property
from typing import Any

import mcp_audit_detectors as detectors
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins.fingerprint import Definition, fingerprint
from mcp_audit.pins.pin import KIND_OF_METHOD, Version, definitions_in
from mcp_audit.pins.severity import is_change
from mcp_audit.settings import Settings
from mcp_audit_detectors import Finding


class PoisonCheck:
    def __init__(self, settings: Settings, server: str, redactor: Redactor) -> None:
        config = settings.detectors or {}
        self.enabled = settings.poisoning
        self._rules = config.get("rules", ())
        self._silences = [entry for entry in config.get("silence", ()) if entry["server"] in (None, server)]
        self._redactor = redactor
        self._fingerprints: dict[str, str] = {}  # of the silenced tools, as they were last listed

    def definitions(self, method: str, payload: Any, path: str) -> list[Finding]:
        self._fingerprints |= _fingerprints_in(method, payload, {entry["tool"] for entry in self._silences})
        return self.unsilenced(self._scanner.definitions(method, payload, path)) if self.enabled else []

    def result(self, payload: Any, path: str, tool: str) -> list[Finding]:
        return self.unsilenced(self._scanner.result(payload, path, tool)) if self.enabled else []

    def custom(self, place: str, value: Any, path: str, tool: str) -> list[Finding]:
        """The findings of the user's rules for "results" or "arguments"."""
        return self.unsilenced(self._scanner.custom(place, value, path, tool)) if self.enabled else []

    def definition(self, kind: str, definition: Definition) -> list[Finding]:
        """Every finding in one tool, prompt or set of instructions, silenced or not."""
        if not self.enabled:
            return []
        if kind == "instructions":
            found = self._scanner.definitions("initialize", definition, "")
        else:
            found = self._scanner.tool(definition)
        return [finding._replace(path=finding.path.removeprefix(".")) for finding in found]

    def kept(self, kind: str, name: str, version: Version) -> list[Finding]:
        """The findings in a definition as a pin keeps it."""
        self._fingerprints[name] = version.fingerprint
        return self.unsilenced(self.definition(kind, version.definition or {}))

    def unsilenced(self, findings: list[Finding]) -> list[Finding]:
        return [finding for finding in findings if not self._is_silenced(finding)]

    def _is_silenced(self, finding: Finding) -> bool:
        name = _subject(finding)
        return any(
            (entry["tool"], entry["rule"]) == (name, finding.rule)
            and self._fingerprints.get(name, "").startswith(entry["fingerprint"])
            for entry in self._silences
        )

    @cached_property
    def _scanner(self) -> "detectors.Scanner":
        rules = [detectors.CustomRule(**rule) for rule in self._rules]
        return detectors.Scanner(rules, mask=self._redactor.text)


def silence_fingerprints(method: str, payload: Any, findings: list[Finding]) -> dict[Finding, str | None]:
    """For each finding about a listing, the fingerprint that silences it; None if nothing can."""
    about_text = {found for found in findings if not is_change(found)}
    known = _fingerprints_in(method, payload, set(map(_subject, about_text)))
    return {found: known.get(_subject(found)) if found in about_text else None for found in findings}


def _fingerprints_in(method: str, payload: Any, names: set[str]) -> dict[str, str]:
    if not (names and method in KIND_OF_METHOD and isinstance(payload, dict)):
        return {}
    listed = definitions_in(KIND_OF_METHOD[method], payload)
    return {name: fingerprint(listed[name]) for name in names & listed.keys()}


def _subject(finding: Finding) -> str:
    return finding.tool or "instructions"
