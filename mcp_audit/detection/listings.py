"""From a reply that lists tools, prompts or instructions to the findings that the pins give."""

import re
from typing import Any, NamedTuple, Protocol

from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins.files import Index
from mcp_audit.pins.pages import Pages
from mcp_audit.pins.pin import KIND_OF_METHOD, Change, ListingPage, Pin, definitions_in, pin_name, version_of
from mcp_audit.pins.severity import finding_for
from mcp_audit.pins.shadowing import shadowing
from mcp_audit_detectors import Finding


class Notice(NamedTuple):
    finding: Finding
    alarm: str


class Pins(Protocol):
    """What a server's listings are held against."""

    def index(self) -> Index: ...

    def observe(self, page: ListingPage) -> list[Change]: ...


class Listings:
    def __init__(self, server: str, pins: Pins, redactor: Redactor, poison: PoisonCheck) -> None:
        self._server = server
        self._redactor = redactor
        self._poison = poison
        self._pages = Pages()
        self._pins = pins

    def check(self, method: str, result: dict[str, Any], request: Any) -> list[Notice]:
        kind = KIND_OF_METHOD[method]
        versions = {
            pin_name(name, self._redactor): version_of(kind, definition, self._redactor)
            for name, definition in definitions_in(kind, result).items()
        }
        paths = self._paths(kind, result)
        notices = []
        for name, pin in self._pins.observe(self._pages.add(kind, versions, result, request)):
            path = paths.get(name, "result.instructions" if kind == "instructions" else f"result.{kind}s")
            finding = finding_for(kind, name, pin, self._poison.definition, path)
            notices.append(Notice(finding, self._alarm(kind, pin, finding)))
        if kind == "tool" and self._poison.enabled:
            for finding in self._poison.unsilenced(
                list(shadowing(self._server, versions, self._pins.index()))
            ):
                alarm = f'possible tool shadowing on server "{self._server}": tool {finding.excerpt}'
                notices.append(Notice(finding._replace(path=f"{paths[finding.tool]}.name"), alarm))
        return notices

    def _paths(self, kind: str, result: dict[str, Any]) -> dict[str, str]:
        entries = result.get(f"{kind}s")
        return {
            pin_name(entry["name"], self._redactor): f"result.{kind}s[{index}]"
            for index, entry in enumerate(entries if isinstance(entries, list) else ())
            if isinstance(entry, dict) and isinstance(entry.get("name"), str)
        }

    def _alarm(self, kind: str, pin: Pin, finding: Finding) -> str:
        if pin.current is None:
            return f'server "{self._server}" {pin.status} {kind} "{finding.tool}"'
        # Up to the closing parenthesis this is the Go tool's line, which people search their logs for.
        before, after, what = pin.trusted.hash, pin.current.hash, "description or schema"
        if before == after:
            before, after, what = pin.trusted.fingerprint, pin.current.fingerprint, "definition"
        changed = (
            "its instructions changed"
            if kind == "instructions"
            else f'{kind} "{finding.tool}" changed its {what}'
        )
        first_seen = re.sub(r"\.\d+", "", pin.first_seen)
        return (
            f'rug pull on server "{self._server}": {changed} (first seen {first_seen}, '
            f"hash {before[:12]} -> {after[:12]}): {finding.excerpt}; review it with `mcp-audit pins diff`"
        )
