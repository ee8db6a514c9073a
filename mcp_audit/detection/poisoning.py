"""The poisoning detectors as one server meets them: with the user's rules, less what the user silenced."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

import mcp_audit_detectors as detectors
from mcp_audit.addons.model import Addon, Located
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins.definitions import KIND_OF_METHOD, definitions_in, entries_in
from mcp_audit.pins.fingerprint import Definition, fingerprint, fingerprint_in_order
from mcp_audit.pins.ordering import every_ordering
from mcp_audit.pins.pin import Version
from mcp_audit.pins.self_changing import steady_fingerprint
from mcp_audit.pins.severity import is_change
from mcp_audit.settings import Settings
from mcp_audit_detectors import Finding, is_suspect


class PoisonCheck:
    def __init__(self, settings: Settings, server: str, redactor: Redactor) -> None:
        config = settings.detectors or {}
        self.enabled = settings.detects
        self._rules = config.get("rules", ())
        self._silences = [
            entry
            for entry in config.get("silence", ())
            if entry["server"] in (None, server) and entry["fingerprint"]
        ]
        self.has_silences = bool(self._silences)
        self._settings, self._server, self._redactor = settings, server, redactor
        # For each silenced tool as it was last listed, the fingerprints that a silence may name.
        self._fingerprints: dict[str, list[str]] = {}
        self._tools: set[str] = set()

    def know_tools(self, names: Iterable[str]) -> None:
        """Name the server's tools, so that `definition` does not take a mention of one for another server's."""
        self._tools = set(names)

    def definitions(self, method: str, payload: Any, path: str) -> list[Finding]:
        silenced = _definitions_in(method, payload, {entry["tool"] for entry in self._silences})
        self._fingerprints |= {name: _accepted_fingerprints(sent) for name, sent in silenced.items()}
        if not self.enabled:
            return []
        kind = KIND_OF_METHOD.get(method)
        if kind not in ("skill", "resource") or not isinstance(payload, dict):
            return self.unsilenced(self._scanner.definitions(method, payload, path))
        found = [
            finding._replace(tool=self._redactor.name(entry.name), path=f"{path}.{entry.path}.{finding.path}")
            for entry in entries_in(kind, payload)
            for finding in self.definition(kind, entry.value)
        ]
        # The rules for data read the whole reply, with whatever stands beside the entries.
        return self.unsilenced(found if is_suspect(found) else found + self._scanner.result(payload, path))

    def about_other_servers(self, tools: Any, foreign: Iterable[str], path: str) -> list[Finding]:
        return self.unsilenced(self._scanner.about_other_servers(tools, foreign, path))

    def result(self, payload: Any, path: str, tool: str) -> list[Finding]:
        return self.unsilenced(self._scanner.result(payload, path, tool)) if self.enabled else []

    def custom(self, place: str, value: Any, path: str, tool: str) -> list[Finding]:
        """The findings of the user's rules for "results" or "arguments"."""
        return self.unsilenced(self._scanner.custom(place, value, path, tool)) if self.enabled else []

    def definition(self, kind: str, definition: Definition) -> list[Finding]:
        """Every finding in one definition of a server's, silenced or not."""
        if not self.enabled:
            return []
        if kind == "instructions":
            found = self._scanner.definitions("initialize", definition, "")
        elif kind in ("skill", "resource"):
            from mcp_audit.detection.served_files import findings_in_served

            found = findings_in_served(kind, definition, self._scanner, self._redactor.text)
        else:
            # Few tools have a finding, and only those need the slower reading with the other tools' names.
            found = self._scanner.tool(definition) and self._scanner.tool(definition, "", self._tools)
        return [finding._replace(path=finding.path.removeprefix(".")) for finding in found]

    def addon(self, addon: Addon) -> list[Located]:
        """The findings in a skill or another add-on. A silence holds for as long as the finding's file is the same."""
        if not self.enabled:
            return []
        from mcp_audit.addons.scanning import findings_in

        custom = partial(self._scanner.custom, "definitions") if self._rules else None
        return [
            found
            for found in findings_in(addon, self._redactor.text, custom)
            if not self.is_silenced(found.finding, [found.fingerprint])
        ]

    def kept(self, kind: str, name: str, version: Version) -> list[Finding]:
        """The findings in a definition as a pin keeps it."""
        if any(entry["tool"] == name for entry in self._silences):
            definition = version.sent or version.definition or {}
            self._fingerprints[name] = [
                version.fingerprint,
                version.steady,
                *_accepted_fingerprints(definition),
            ]
        if version.findings is not None:
            return self.unsilenced(list(version.findings))
        found = self.definition(kind, version.definition or {})
        return self.unsilenced(
            [one._replace(tool=name) for one in found] if kind in ("skill", "resource") else found
        )

    def opinion(self, kind: str, name: str, version: Version) -> dict[str, Any] | None:
        """The judge's verdict on a pinned version, unless there is none or the user silenced it."""
        from mcp_audit.judge.items import Item
        from mcp_audit.judge.referrals import verdict_on

        name = "" if kind == "instructions" else name
        verdict = verdict_on(self._settings, self._server, name, version.steady_fingerprint)
        fingerprints = [version.fingerprint, version.steady]
        if verdict is None or self.is_silenced(verdict.finding(Item(kind, name, "")), fingerprints):
            return None
        return verdict._asdict()

    def unsilenced(self, findings: list[Finding]) -> list[Finding]:
        return [
            finding
            for finding in findings
            if not self.is_silenced(finding, self._fingerprints.get(_name_in_silence(finding), []))
        ]

    def is_silenced(self, finding: Finding, fingerprints: list[str]) -> bool:
        return any(
            (entry["tool"], entry["rule"]) == (_name_in_silence(finding), finding.rule)
            and any(known.startswith(entry["fingerprint"]) for known in fingerprints)
            for entry in self._silences
        )

    @cached_property
    def _scanner(self) -> "detectors.Scanner":
        rules = [detectors.CustomRule(**rule) for rule in self._rules]
        return detectors.Scanner(rules, mask=self._redactor.text)


def silence_fingerprints(method: str, payload: Any, findings: list[Finding]) -> dict[Finding, str | None]:
    """For each finding about a listing, the fingerprint that silences it; None if nothing can."""
    about_text = {found for found in findings if not is_change(found.rule)}
    listed = _definitions_in(method, payload, set(map(_name_in_silence, about_text)))
    known = {name: steady_fingerprint(definition) for name, definition in listed.items()}
    return {found: known.get(_name_in_silence(found)) if found in about_text else None for found in findings}


def _accepted_fingerprints(definition: Definition) -> list[str]:
    """Today's fingerprints, and those that 0.2.0 gave, which depended on the order of lists."""
    earlier = map(fingerprint_in_order, every_ordering(definition))
    return [fingerprint(definition), steady_fingerprint(definition), *earlier]


def _definitions_in(method: str, payload: Any, names: set[str]) -> dict[str, Definition]:
    if not (names and method in KIND_OF_METHOD and isinstance(payload, dict)):
        return {}
    listed = definitions_in(KIND_OF_METHOD[method], payload)
    return {name: listed[name] for name in names & listed.keys()}


def _name_in_silence(finding: Finding) -> str:
    return finding.tool or "instructions"
