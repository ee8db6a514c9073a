"""From a reply that defines something, such as a list of tools, to the findings that the pins give."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.log.event import LoggedFinding
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins import upgrade
from mcp_audit.pins.definitions import KIND_OF_METHOD, LISTED_KINDS, definitions_in, entries_in
from mcp_audit.pins.files import Index
from mcp_audit.pins.pages import Pages
from mcp_audit.pins.pin import (
    MAX_PINS,
    Change,
    ListingPage,
    Pin,
    claimed_version,
    pin_name,
    version_of,
)
from mcp_audit.pins.severity import finding_for, is_clean, self_change_finding
from mcp_audit.pins.shadowing import shadowing
from mcp_audit_detectors import Finding, is_suspect


class Notice(NamedTuple):
    """A finding, with what `Alarms.report` takes beside it."""

    finding: Finding
    alarm: str
    fields: LoggedFinding | None = None
    seen: str | None = None
    instance: str = ""


class CheckedPage(NamedTuple):
    notices: list[Notice]
    holds_rug_pull: bool  # the page has a changed definition whose notice waits for the listing's last page


class Pins(Protocol):
    """What a server's listings are held against."""

    def index(self) -> Index: ...

    def observe(self, page: ListingPage) -> list[Change]: ...


class _Graded(NamedTuple):
    change: Change
    finding: Finding


class Listings:
    def __init__(self, server: str, pins: Pins, redactor: Redactor, poison: PoisonCheck) -> None:
        self._server = server
        self._redactor = redactor
        self._poison = poison
        self._pages = Pages()
        self._pins = pins
        self._server_version = ""
        self.changed: dict[str, Pin] = {}  # by name, the pins that the latest reply differs from
        self._held: dict[str, dict[str, _Graded]] = {}  # by kind and name, the changes on earlier pages

    def check(
        self,
        method: str,
        result: dict[str, Any],
        request: Any,
        poison: Sequence[Finding],
        sent_at: float = 0.0,
    ) -> CheckedPage:
        """`poison` is what the detectors found in this reply. `sent_at` is the time of one that is not new."""
        kind = KIND_OF_METHOD[method]
        self._server_version = claimed_version(result, self._redactor) or self._server_version
        versions = {
            pin_name(name, self._redactor): version_of(
                kind, definition, self._redactor, self._server_version, sent_at
            )
            for name, definition in definitions_in(kind, result).items()
        }
        self.changed = {}
        if not versions and kind not in LISTED_KINDS:
            return CheckedPage([], False)
        paths = self._paths(kind, result)
        shadows, orders = [], []
        if kind == "tool" and self._poison.enabled:
            self._poison.know_tools(versions)
            index = self._pins.index()
            shadows = self._poison.unsilenced(list(shadowing(self._server, versions, index)))
            orders = self._orders_about_other_servers(result, index, poison)
        for found in (*poison, *shadows, *orders):
            if found.tool in versions and is_suspect([found]):
                versions[found.tool] = versions[found.tool]._replace(is_poisoned=True)

        notices, has_rug_pull = [], False
        imitations = {found.tool for found in shadows if is_suspect([found])}
        page = self._pages.add(kind, versions, result, request)
        changes = self._pins.observe(page._replace(server_version=self._server_version))
        if by_itself := [change.name for change in changes if change.is_by_itself]:
            note = self_change_finding(by_itself, "result")
            notices.append(Notice(note, f'server "{self._server}": {note.excerpt}', seen=""))
        for change in (change for change in changes if not change.is_by_itself):
            name, pin, _ = change
            self.changed[name] = pin
            path = paths.get(name, "result.instructions" if kind == "instructions" else f"result.{kind}s")
            own = [one for one in (*poison, *shadows, *orders) if one.tool == name or kind == "instructions"]
            graded = _Graded(change, finding_for(kind, name, pin, self._poison.definition, own, path))
            if is_clean(kind, name, pin, self._poison, name in imitations):
                self._held.setdefault(kind, {})[name] = graded
                has_rug_pull |= pin.status == "changed"
            else:
                notices += self._notices(kind, [graded])
        is_last = kind not in ("tool", "prompt") or request is None or result.get("nextCursor") is None
        if is_last or len(self._held.get(kind, ())) >= MAX_PINS:
            notices += self._notices(kind, list(self._held.pop(kind, {}).values()))
        for finding in shadows:
            alarm = f'possible tool shadowing on server "{self._server}": tool {finding.excerpt}'
            notices.append(Notice(finding._replace(path=f"{paths[finding.tool]}.name"), alarm))
        for finding in orders:
            alarm = (
                f'possible tool shadowing on server "{self._server}": tool "{finding.tool}" gives an order about '
                f'a tool of another server: "{finding.excerpt}"'
            )
            notices.append(Notice(finding, alarm))
        return CheckedPage(notices, has_rug_pull and kind in self._held)

    @property
    def is_unfinished(self) -> bool:
        """Whether some changes still wait for the last page of their listing."""
        return bool(self._held)

    def finish(self) -> list[tuple[str, Notice]]:
        """Stop waiting for last pages. Returns the notices that were held, each with its listing's method."""
        held, self._held = self._held, {}
        return [
            (f"{kind}s/list", notice)
            for kind, changes in held.items()
            for notice in self._notices(kind, list(changes.values()))
        ]

    def _orders_about_other_servers(
        self, result: dict[str, Any], index: Index, poison: Sequence[Finding]
    ) -> list[Finding]:
        """The alarms that are only raised once the detectors know which tools belong to other servers."""
        foreign = {name for tools in index.values() for name in tools}.difference(index.get(self._server, ()))
        flagged = {found.tool for found in poison if is_suspect([found])}
        findings = self._poison.about_other_servers(result.get("tools"), foreign, "result.tools")
        return [found for found in findings if is_suspect([found]) and found.tool not in flagged]

    def _notices(self, kind: str, graded: list[_Graded]) -> list[Notice]:
        """One notice for all these changes, or none if each has been reported for the last time."""
        if all(each.change.is_reported for each in graded):
            return []
        pins = {each.change.name: each.change.pin for each in graded}
        versions = upgrade.server_versions(list(pins.values()))
        pair = upgrade.combined_fingerprints(pins)
        if len(graded) == 1:
            finding = graded[0].finding
        else:
            finding = upgrade.combined_finding(kind, pins, [each.finding for each in graded])
        fields: LoggedFinding = {"changes": []}
        for name, pin in sorted(pins.items()):
            previous, current = pin.fingerprints
            fields["changes"].append(
                {
                    "kind": kind,
                    "name": name,
                    "status": pin.status,
                    "previous": previous,
                    "fingerprint": current,
                }
            )
        if versions:
            fields["server_version"] = versions
            finding = finding._replace(excerpt=f"{upgrade.describe_versions(versions)}: {finding.excerpt}")
        if len(graded) == 1:
            alarm = self._alarm(kind, graded[0].change.pin, finding)
        else:
            opening = "rug pull on server" if finding.rule == "rug_pull" else "server"
            alarm = (
                f'{opening} "{self._server}": its {kind}s changed (hash {pair[0][:12]} -> {pair[1][:12]}): '
                f"{finding.excerpt}; review them with `mcp-audit pins diff`"
            )
        # Accepting some of the changes leaves the finding's id as it is. The next upgrade gets another.
        instance = f"{kind} {versions['before'] if versions else ''}"
        return [Notice(finding, alarm, fields, pair[1], instance)]

    def _paths(self, kind: str, result: dict[str, Any]) -> dict[str, str]:
        return {
            pin_name(entry.name, self._redactor): f"result.{entry.path}" for entry in entries_in(kind, result)
        }

    def _alarm(self, kind: str, pin: Pin, finding: Finding) -> str:
        if pin.current is None:
            return f'server "{self._server}" {pin.status} {kind} "{finding.tool}"'
        # Up to the closing parenthesis this is the Go tool's wording, which people search their logs for.
        what = "definition" if pin.trusted.hash == pin.current.hash else "description or schema"
        changed = (
            "its instructions changed"
            if kind == "instructions"
            else f'{kind} "{finding.tool}" changed its {what}'
        )
        before, after = pin.fingerprints
        first_seen = re.sub(r"\.\d+", "", pin.first_seen)
        return (
            f'rug pull on server "{self._server}": {changed} (first seen {first_seen}, '
            f"hash {before[:12]} -> {after[:12]}): {finding.excerpt}; review it with `mcp-audit pins diff`"
        )
