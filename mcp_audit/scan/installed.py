"""Scanning and pinning the add-ons that agents would load from a folder. Nothing that is found is run."""

import json
import os
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

from mcp_audit import diagnostics, journal
from mcp_audit.addons import folders
from mcp_audit.addons.model import KINDS, Addon
from mcp_audit.addons.places import Installed, Search, all_folders, user_folder
from mcp_audit.addons.powers import Power, powers_of
from mcp_audit.detection.alarms import Alarms
from mcp_audit.detection.notifications import announce
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.errors import AuditError
from mcp_audit.judge.items import Item, addon_items
from mcp_audit.log.event import Event, LoggedAddon, LoggedChange, LoggedFinding, new_event
from mcp_audit.log.findings import ADDON_CHECK
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins import addons, diff
from mcp_audit.pins.files import DamagedPins, PinFiles
from mcp_audit.pins.fingerprint import fingerprint
from mcp_audit.pins.pin import Key, Pin, ServerPins, Version, pin_name
from mcp_audit.pins.severity import finding_for_addon
from mcp_audit.scan.check import Findings, Outcome, Place, addon_counts, gravest_first
from mcp_audit.scan.own_hooks import is_own_command, is_own_plugin
from mcp_audit.scan.targets import ScanTarget
from mcp_audit.settings import Settings
from mcp_audit.units import format_time
from mcp_audit_detectors import Finding, is_suspect
from mcp_audit_detectors.finding import unread

_LOCK_WAIT = 30.0
# A project's `.env` is mostly its own program's. Only these lines mean something to Gemini CLI.
_NOT_FOR_GEMINI = re.compile(
    r"(?m)^(?![ \t]*(?:export +)?(?:GOOGLE|GEMINI|CODE_ASSIST)_\w*(?:URL|ENDPOINT) *=).*"
)


class SeenAddon(NamedTuple):
    version: Version
    name: str  # the add-on's own, which is shorter than its pin's
    clients: frozenset[str] = frozenset()
    root: str = ""  # the folder from which its findings name their files


class FolderCheck:
    """Reads a folder's add-ons and holds them against its pins. Only `save` writes anything."""

    def __init__(self, settings: Settings, folder: str, was_empty: bool = False, rescan: bool = True) -> None:
        """`was_empty` says that an earlier check found nothing, so that what is there now was added.

        Without `rescan`, an add-on that is as it was last seen keeps the findings that it had.
        """
        self.folder, self.search = folder, Search(folder)
        self._settings, self._was_empty, self._rescan = settings, was_empty, rescan
        self._redactor = Redactor(settings)
        self._poison = PoisonCheck(settings, folder, self._redactor)
        self._files = PinFiles(settings.pins_path)
        try:
            self._state = self._files.read(folder)
        except DamagedPins:  # `save` sets them aside
            self._state = ServerPins()
        self.seen_addons: dict[Key, SeenAddon] = {}
        self.items: list[list[Item]] = []  # of each add-on, for the judge, if there is one
        for installed in self.search.installed():
            try:
                self._read(installed)
            except AuditError as error:
                self._note_unread(installed.outline.kind, installed.name, str(error), installed.clients)
        for (kind, name), cause in self.search.unreadable.items():
            self._note_unread(kind, name, cause)

    def outcome(self) -> Outcome:
        """All that is wrong or changed now, as `scan` reports it."""
        findings: Findings = {}
        places: dict[Finding, Place] = {}
        state = ServerPins(dict(self._state.pins), self._state.listed)
        self._observe(state)
        for key, pin in state.pins.items():
            current = self._poison.kept(*key, pin.latest) if key in self.seen_addons else []
            for found in current:
                findings[found] = pin.latest.fingerprint
                file, _, line = found.path.rpartition(":")
                if file:
                    places[found] = Place(file=os.path.join(self.seen_addons[key].root, file), line=int(line))
            if pin.status != "trusted":
                findings[finding_for_addon(*key, pin, current)] = None
        counts = addon_counts(kind for kind, _ in self.seen_addons)
        return Outcome(
            ScanTarget(self.folder, self.folder, None),
            self.folder,
            {"tools": 0, "prompts": 0, "resources": 0} | counts,
            gravest_first(findings),
            drift=False,
            error=None,
            places=places,
            items=[item for items in self.items for item in items],
        )

    def unreported(self) -> list[LoggedFinding]:
        """The findings that `save` would log."""
        state = ServerPins(dict(self._state.pins), self._state.listed)
        logged = (found for event in self._observe_news(state, {}) for found in event.get("findings", ()))
        return [found for found in logged if "dismissed" not in found]

    def save(self, session: Event) -> None:
        """Pin what was seen, and log what is news. `session` has the fields that say who was about to load it."""
        if not (self.seen_addons or self._state.pins):
            return
        with self._files.editing(self.folder, _LOCK_WAIT) as state:
            events = self._observe_news(state, session)
            # Log before saving the pins, so that no change goes without its line.
            if events:
                journal.record(self._settings, events)
        for event in events:
            if "findings" in event:
                announce(self._settings, event)

    def loaded(self) -> Iterator[tuple[LoggedAddon, list[str]]]:
        """Each add-on as the log names it, and the clients that load it."""
        for (kind, name), (version, own_name, clients, _) in self.seen_addons.items():
            logged = LoggedAddon(
                kind=kind,
                name=self._redactor.name(own_name),
                version=version.server_version,
                pin_name=name,
                fingerprint=version.fingerprint[:12],
            )
            yield logged, sorted(clients)

    def _read(self, installed: Installed) -> None:
        addon = folders.read(installed.outline)
        for file in addon.files:  # it may import files, or run scripts, that its outline does not have
            self.search.watch(os.path.join(addon.root, file.path))
        key = addon.kind, pin_name(installed.name, self._redactor)
        pin = self._state.pins.get(key)
        addon, powers = _as_loaded(addon, self._settings)
        stated = addons.stated_version(addon)
        # People seldom give a version to a skill that they keep only for themselves.
        is_published = addon.kind == "skill" and bool(stated) and self.folder == user_folder()
        label = addons.joined_versions(stated, installed.version)
        version = addons.version_of_addon(
            addon, powers, self._redactor, label, installed.is_third_party or is_published
        )
        if pin is None and not addons.has_substance(version):
            return
        if self._settings.judge:
            self._note_items(addon, key[1], version, pin)
        is_known = (
            pin is not None and pin.latest.fingerprint == version.fingerprint and addon.kind != "settings"
        )
        findings = pin.latest.findings if pin and is_known and not self._rescan else self._scan(addon, key[1])
        name = addon.name if installed.outline.is_folder else installed.name
        self.seen_addons[key] = SeenAddon(
            version._replace(findings=findings), name, installed.clients, addon.root
        )

    def _note_items(self, addon: Addon, name: str, version: Version, pin: Pin | None) -> None:
        known = (pin.latest, pin.trusted) if pin else ()
        before = next((one.definition for one in known if one.fingerprint != version.fingerprint), None)
        items = [
            item._replace(
                name=name, path=os.path.join(addon.root, item.file), fingerprint=version.fingerprint
            )
            for item in addon_items(addon, self._redactor, before)
        ]
        self.items.append(items)

    def _scan(self, addon: Addon, name: str) -> tuple[Finding, ...]:
        found = self._poison.addon(addon)
        if addon.kind == "settings" and self.folder == user_folder():  # the user chose to be asked less
            found = [one for one in found if one.finding.rule != "unsafe_setting"]
        return tuple(
            one.finding._replace(tool=name, path=f"{self._redactor.name(one.file)}:{one.line}")
            for one in found
        )

    def _note_unread(self, kind: str, name: str, cause: str, clients: frozenset[str] = frozenset()) -> None:
        name, definition = pin_name(name, self._redactor), {"not read": self._redactor.text(cause)}
        findings = (unread(name, "", definition["not read"]),)
        self.seen_addons[kind, name] = SeenAddon(
            Version(fingerprint(definition), "", definition, findings=findings), name, clients
        )

    def _observe(self, state: ServerPins) -> None:
        if self._was_empty:
            state.listed.update(KINDS)
        versions = {key: seen_addon.version for key, seen_addon in self.seen_addons.items()}
        addons.observe(state, versions, format_time(time.time_ns()))

    def _observe_news(self, state: ServerPins, session: Event) -> list[Event]:
        before = dict(state.pins)
        self._observe(state)
        return [
            event
            for key, pin in state.pins.items()
            for event in self._news(key, before.get(key), pin, session)
        ]

    def _news(self, key: Key, old: Pin | None, pin: Pin, session: Event) -> Iterator[Event]:
        """A line if the add-on differs from when it was last checked, or has a finding that it had not then."""
        findings = self._poison.kept(*key, pin.latest) if pin.status != "removed" else []
        # Of the low notes, only those on the settings that a project came with are logged, such as its hooks.
        with_notes = (
            old is None and pin.status == "trusted" and key[0] == "settings" and self.folder != user_folder()
        )
        new = [
            found
            for found in addons.new_findings(findings, old and old.latest.findings)
            if with_notes or is_suspect([found])
        ]
        kind, name = key
        previous, current = (old or pin).fingerprints[1], pin.fingerprints[1]
        came_or_went = (
            (old.status == "removed") != (pin.status == "removed") if old else pin.status == "added"
        )
        if not (came_or_went or previous != current or new):
            return
        changes = []
        if old and previous != current:
            changes = diff.compare_changed(old.latest.definition, pin.latest.definition)
        event = new_event("changes", server_name=self.folder, method=ADDON_CHECK, tool_name=name) | session
        event["pin"] = {
            "kind": kind,
            "was": pin.status,
            "previous": previous,
            "fingerprint": current,
            "diff": diff.summary(changes),
        }
        alarms = Alarms(self._settings, self.folder)
        for found in new:
            alarms.report(
                event, found, "poisoning_suspect", None, seen=found.excerpt, fields={"fingerprint": current}
            )
        # While a grave change waits for review, an ordinary edit on top of it is still no alarm.
        told = addons.concerns(kind, old, self._poison.kept(*key, old.latest)) if old else []
        if set(addons.concerns(kind, pin, findings)) - set(told) and self._settings.rug_pulls:
            found = finding_for_addon(kind, name, pin, findings)
            change = LoggedChange(
                kind=kind, name=name, status=pin.status, previous=pin.fingerprints[0], fingerprint=current
            )
            alarms.report(event, found, "rug_pull", None, seen=found.excerpt, fields={"changes": [change]})
        yield event


def scan_here(settings: Settings) -> list[Outcome]:
    """Scan and pin the user's add-ons, and those that an agent would load in the working directory."""
    outcomes = []
    for folder in all_folders(os.getcwd()):
        check = FolderCheck(settings._replace(detects=True), folder)
        outcomes += [check.outcome()] if check.seen_addons else []
        try:
            check.save({})
        except OSError as error:
            diagnostics.say("warning", f"the add-ons of {folder} were not pinned: {error}")
    return outcomes


def _as_loaded(addon: Addon, settings: Settings) -> tuple[Addon, list[Power]]:
    """The add-on and its powers, without our own hooks and the parts that no agent acts on."""
    if addon.files and addon.kind == "settings":
        return _settings_as_loaded(addon, settings)
    if addon.kind == "plugin" and addon.is_one_file:
        file = addon.files[0]
        if is_own_plugin(file.text or "", settings):
            return addon._replace(files=()), []
        return addon, [Power("hook", "plugin", file.path, file.path, 1)]  # OpenCode runs it as it starts
    return addon, powers_of(addon)


def _settings_as_loaded(addon: Addon, settings: Settings) -> tuple[Addon, list[Power]]:
    first, *named = addon.files
    text = first.text or ""
    if first.name == ".env" and ".gemini/" not in first.path:
        text = _NOT_FOR_GEMINI.sub("", text)
    for own in {power.value for power in powers_of(addon) if is_own_command(power.value, settings)}:
        text = text.replace(json.dumps(own, ensure_ascii=False), "null").replace(json.dumps(own), "null")
    addon = addon._replace(files=(first._replace(text=text),))
    powers = powers_of(addon)
    commands = " ".join(power.value for power in powers if power.kind in ("hook", "server"))
    scripts = [file for file in named if file.path.rpartition("/")[2] in commands]
    return addon._replace(files=(*addon.files, *scripts)), powers
