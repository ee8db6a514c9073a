"""Judging listings: by the detectors, and against the pins or a lock file."""

import copy
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, NotRequired, TypedDict

from mcp_audit import diagnostics
from mcp_audit.addons.model import KINDS, Addon
from mcp_audit.detection.listings import Listings
from mcp_audit.detection.poisoning import PoisonCheck, silence_fingerprints
from mcp_audit.errors import AuditError
from mcp_audit.judge.items import Item, Verdict, addon_items, listed_items
from mcp_audit.log.event import SEVERITIES
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins import addons, diff
from mcp_audit.pins.definitions import KIND_OF_METHOD, definitions_in
from mcp_audit.pins.files import Index, PinFiles
from mcp_audit.pins.fingerprint import by_name, go_hash
from mcp_audit.pins.lockfile import is_true_text
from mcp_audit.pins.pin import (
    Change,
    ListingPage,
    ServerPins,
    pin_name,
    version_of,
)
from mcp_audit.pins.severity import finding_for_addon
from mcp_audit.scan.listing import Listing
from mcp_audit.scan.targets import ScanTarget
from mcp_audit.settings import Settings
from mcp_audit_detectors.finding import UNREAD, Finding

Lock = dict[str, ServerPins]

# Each kind of add-on, as the report counts it.
COUNTED_AS = {kind: f"{kind}_files" if kind.endswith("s") else f"{kind}s" for kind in KINDS}

_AT_ONCE = 4
_JUST_NOW = "9998"  # a `first_seen` that sorts after that of every pin
_EDITED = (
    "The lock file's text is not the text that its fingerprint locks. Export it again, or, if it masks text, "
    "scan with the redaction rules that it was exported with."
)


class Occurrences(TypedDict):
    """Where a finding is in a log."""

    count: int
    first_seen: str
    last_seen: str
    event_ids: list[str]  # the first few
    source_event_id: NotRequired[str]  # for a flow, the result from which the first one's data came


class Place(TypedDict):
    """Where a finding is in an add-on."""

    file: str
    line: int


class Outcome(NamedTuple):
    target: ScanTarget
    name: str
    counts: dict[str, int]
    findings: dict[Finding, str | None]  # the most severe first, each with the fingerprint that silences it
    drift: bool  # whether the server differs from the lock file
    error: str | None
    occurrences: Mapping[Finding, Occurrences] = {}  # only in a scan of a log
    places: Mapping[Finding, Place] = {}
    items: Sequence[Item] = ()  # for the judge, if there is one
    verdicts: Mapping[str, Verdict] = {}  # by the name of a tool or an add-on

    def reaches(self, severity: str) -> bool:
        """Whether a finding is this severe. What was not read could be of any severity."""
        grave = SEVERITIES[SEVERITIES.index(severity) :]
        return any(found.severity in grave or found.rule == UNREAD for found in self.findings)


def scan(settings: Settings, targets: Sequence[ScanTarget], lock: Lock | None) -> list[Outcome]:
    # A scan always runs the detectors, even if the config turns them off for the taps.
    check = _Check(settings._replace(detects=True), lock, is_alone=len(targets) == 1)
    if len(targets) == 1:  # Stay on this thread, so that Ctrl-C interrupts the scan.
        return [check.judge(targets[0], targets[0].read())]
    pool = ThreadPoolExecutor(_AT_ONCE)
    try:
        return list(map(check.judge, targets, pool.map(lambda target: target.read(), targets)))
    finally:
        pool.shutdown(cancel_futures=True)


class Baseline:
    """A copy of a server's pins to compare listings with. Changes to it are never saved."""

    def __init__(self, state: ServerPins | None, index: Index) -> None:
        self._index = index
        self.has_drifted = False
        self.state = copy.deepcopy(state)

    def index(self) -> Index:
        return self._index

    def observe(self, page: ListingPage) -> list[Change]:
        changes = self.state.observe(page, _JUST_NOW) if self.state else []
        self.has_drifted |= not all(change.is_by_itself for change in changes)
        return changes


class _Check:
    def __init__(self, settings: Settings, lock: Lock | None, is_alone: bool) -> None:
        self._settings = settings
        self._lock = lock
        self._is_alone = is_alone
        self._redactor = Redactor(settings)
        self._index: Index = {}
        self._pinned: Lock = {}
        if lock is None:
            self._read_pins()

    def judge(self, target: ScanTarget, listing: Listing) -> Outcome:
        tools = by_name(listing.entries("tools/list"))
        name = (
            self._name_in_lock(target, set(tools), listing.addons is not None) or target.name or target.source
        )
        pins = self._pinned if self._lock is None else self._lock
        baseline = Baseline(pins.get(name), self._index)
        poison = PoisonCheck(self._settings, name, self._redactor)
        listings = Listings(name, baseline, self._redactor, poison)
        findings: dict[Finding, str | None] = {}
        errors = [listing.error] if listing.error else []
        places: dict[Finding, Place] = {}
        items: list[Item] = []
        for addon in listing.addons or ():
            for item in addon_items(addon, self._redactor) if self._settings.judge else ():
                items.append(item._replace(path=_shown_path(addon, item.file, target.source)))
            try:
                located = poison.addon(addon)
            except Exception as error:  # The other add-ons must still be scanned.
                located = []
                errors.append(f"the detectors failed on {addon.name} ({type(error).__name__})")
            for one in located:
                file = _shown_path(addon, one.file, target.source)
                finding = one.finding._replace(path=f"{file}:{one.line}")
                findings[finding], places[finding] = one.fingerprint, Place(file=file, line=one.line)
        for reply in listing.replies:
            try:
                found = poison.definitions(reply.method, reply.result, "result")
            except Exception as error:  # The other replies and servers must still be scanned.
                found = []
                errors.append(f"the detectors failed on {reply.method} ({type(error).__name__})")
            if reply.method in KIND_OF_METHOD and (pins or self._index):
                page = listings.check(reply.method, reply.result, {"cursor": reply.cursor}, found)
                found += [notice.finding for notice in page.notices]
            if self._settings.judge and (kind := KIND_OF_METHOD.get(reply.method)):
                for item in listed_items(kind, reply.result, listings.changed, self._redactor):
                    items.append(item._replace(path=item.path.removeprefix(reply.omits)))
            for finding, fingerprint in silence_fingerprints(reply.method, reply.result, found).items():
                findings[finding._replace(path=finding.path.removeprefix(reply.omits))] = fingerprint

        findings |= {notice.finding: None for _, notice in listings.finish()}
        edits = self._edits(self._lock[name], listing) if self._lock and name in self._lock else []
        if self._lock and name in self._lock and listing.addons is not None:
            edits += self._addon_drift(self._lock[name], target.source, listing.addons)
        findings |= dict.fromkeys(edits)

        is_unlocked = (
            self._lock is not None and name not in self._lock and bool(listing.replies or listing.addons)
        )
        if is_unlocked:
            why = "Nothing says what it should list; if it is locked under another name, pass --server-name."
            excerpt = f'"{name}" is not in the lock file'
            findings[Finding("server_not_locked", "medium", "", "", excerpt, why)] = None
        if target.name and name not in self._index:
            entries = {each: {"hash": go_hash(tool), "first_seen": _JUST_NOW} for each, tool in tools.items()}
            self._index[name] = {pin_name(each, self._redactor): entry for each, entry in entries.items()}
        counts = {
            kind: len(by_name(listing.entries(f"{kind}/list"))) for kind in ("tools", "prompts", "resources")
        }
        if skills := definitions_in("skill", {"skills": listing.entries("skills/list")}):
            counts["skills"] = len(skills)
        if listing.addons is not None:
            kinds = Counter(addon.kind for addon in listing.addons)
            counts |= {COUNTED_AS[kind]: kinds[kind] for kind in KINDS}
        return Outcome(
            target,
            name,
            counts,
            dict(sorted(findings.items(), key=lambda item: -SEVERITIES.index(item[0].severity))),
            is_unlocked or bool(edits) or (self._lock is not None and baseline.has_drifted),
            "; ".join(errors) or None,
            places=places,
            items=items,
        )

    def _edits(self, locked: ServerPins, listing: Listing) -> list[Finding]:
        """Findings for the entries whose fingerprint is that of the server's definition, and whose text is not."""
        findings = []
        for reply in listing.replies:
            if (kind := KIND_OF_METHOD.get(reply.method)) is None:
                continue
            for name, definition in definitions_in(kind, reply.result).items():
                name, seen = pin_name(name, self._redactor), version_of(kind, definition, self._redactor)
                pin = locked.pins.get((kind, name))
                if pin and pin.trusted.matches(seen) and not is_true_text(pin.trusted, seen):
                    excerpt = diff.summary(diff.compare_changed(pin.trusted.definition, seen.definition))
                    findings.append(Finding("lock_file_edited", "high", name, "", excerpt, _EDITED))
        return findings

    def _addon_drift(self, locked: ServerPins, path: str, found: Sequence[Addon]) -> list[Finding]:
        """A finding for each add-on that is not as the lock file has it."""
        state, versions = copy.deepcopy(locked), addons.versions_under(path, found, self._redactor)
        addons.observe(state, versions, _JUST_NOW)
        findings = []
        for (kind, name), pin in state.pins.items():
            if pin.status != "trusted":
                findings.append(finding_for_addon(kind, name, pin, []))
            elif (kind, name) in locked.pins and not is_true_text(
                text := locked.pins[kind, name].trusted, pin.trusted
            ):
                excerpt = diff.summary(diff.compare_changed(text.definition, pin.trusted.definition))
                findings.append(Finding("lock_file_edited", "high", name, "", excerpt, _EDITED))
        return findings

    def _read_pins(self) -> None:
        files = PinFiles(self._settings.pins_path)
        try:
            self._index = files.index()
            self._pinned = {server: files.read(server, self._index) for server in self._index}
        except (AuditError, OSError) as error:
            diagnostics.say("warning", f"not compared with the pins: {error}")

    def _name_in_lock(self, target: ScanTarget, tools: set[str], is_folder: bool) -> str | None:
        """Guess the target's name in the lock file. A file has none, and a command's may differ from `wrap`'s."""
        lock = self._lock
        if not lock or target.name in lock or target.is_named:
            return None
        if is_folder:
            folders = [name for name, state in lock.items() if state.is_folder]
            same = [name for name in folders if os.path.abspath(name) == os.path.abspath(target.source)]
            return next(iter(same or (folders if self._is_alone and len(folders) == 1 else [])), None)
        stem = os.path.basename(target.source).partition(".")[0]
        if target.name is None and stem in lock:
            return stem
        shared = {name: sum(("tool", tool) in state.pins for tool in tools) for name, state in lock.items()}
        best = max(shared, key=shared.__getitem__)
        return best if shared[best] or (self._is_alone and len(lock) == 1) else None


def _shown_path(addon: Addon, file: str, given: str) -> str:
    """The file's path, which is relative if the path that the user gave is."""
    path = os.path.join(addon.root, file)
    is_relative = addon.root and not os.path.isabs(given) and os.path.exists(given)
    return (os.path.relpath(path) if is_relative else path).replace(os.sep, "/")


def as_json(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    findings = [
        {"server": outcome.name, **finding._asdict()}
        | ({"fingerprint": fingerprint} if fingerprint else {})
        | dict(outcome.occurrences.get(finding, {}))
        | dict(outcome.places.get(finding, {}))
        | ({"second_opinion": one._asdict()} if (one := outcome.verdicts.get(finding.tool)) else {})
        for outcome in outcomes
        for finding, fingerprint in outcome.findings.items()
    ]
    servers = [
        {"name": one.name, "source": one.target.source, **one.counts, "drift": one.drift, "error": one.error}
        for one in outcomes
    ]
    return {"findings": findings, "servers": servers}
