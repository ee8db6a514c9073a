"""Judging listings: by the detectors, and against the pins or a lock file."""

import copy
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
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
from mcp_audit.pins.pin import Change, ListingPage, ServerPins, Version, pin_name, version_of
from mcp_audit.pins.severity import finding_for_addon
from mcp_audit.scan.listing import Listing, Reply
from mcp_audit.scan.targets import ScanTarget
from mcp_audit.settings import Settings
from mcp_audit_detectors.finding import UNREAD, Finding

Lock = dict[str, ServerPins]
Findings = dict[Finding, str | None]  # each with the fingerprint that silences it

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
    findings: Findings  # the gravest first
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


def gravest_first(findings: Findings) -> Findings:
    return dict(sorted(findings.items(), key=lambda item: -SEVERITIES.index(item[0].severity)))


def addon_counts(kinds: Iterable[str]) -> dict[str, int]:
    counts = Counter(kinds)
    return {COUNTED_AS[kind]: counts[kind] for kind in KINDS}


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


@dataclass
class _Found:
    """What has been found in one target so far."""

    errors: list[str]
    findings: Findings = field(default_factory=dict)
    places: dict[Finding, Place] = field(default_factory=dict)
    items: list[Item] = field(default_factory=list)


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
        tools, is_folder = by_name(listing.entries("tools/list")), listing.addons is not None
        name = self._name_in_lock(target, set(tools), is_folder) or target.name or target.source
        pins = self._pinned if self._lock is None else self._lock
        baseline = Baseline(pins.get(name), self._index)
        poison = PoisonCheck(self._settings, name, self._redactor)
        found = _Found(errors=[listing.error] if listing.error else [])
        for addon in listing.addons or ():
            self._read_addon(addon, target.source, poison, found)
        listings = Listings(name, baseline, self._redactor, poison)
        for reply in listing.replies:
            self._read_reply(reply, listings, poison, found)
        found.findings |= {notice.finding: None for _, notice in listings.finish()}
        drift = self._against_lock(name, target.source, listing)
        if (
            target.name and name not in self._index
        ):  # so that a later server's tools may be seen to imitate these
            self._index[name] = {
                pin_name(each, self._redactor): {"hash": go_hash(tool), "first_seen": _JUST_NOW}
                for each, tool in tools.items()
            }
        return Outcome(
            target,
            name,
            _counts_of(listing),
            gravest_first(found.findings | dict.fromkeys(drift)),
            drift=bool(drift) or (self._lock is not None and baseline.has_drifted),
            error="; ".join(found.errors) or None,
            places=found.places,
            items=found.items,
        )

    def _read_addon(self, addon: Addon, source: str, poison: PoisonCheck, found: _Found) -> None:
        for item in addon_items(addon, self._redactor) if self._settings.judge else ():
            found.items.append(item._replace(path=_shown_path(addon, item.file, source)))
        try:
            located = poison.addon(addon)
        except Exception as error:  # The other add-ons must still be scanned.
            found.errors.append(f"the detectors failed on {addon.name} ({type(error).__name__})")
            return
        for one in located:
            file = _shown_path(addon, one.file, source)
            finding = one.finding._replace(path=f"{file}:{one.line}")
            found.findings[finding], found.places[finding] = one.fingerprint, Place(file=file, line=one.line)

    def _read_reply(self, reply: Reply, listings: Listings, poison: PoisonCheck, found: _Found) -> None:
        try:
            findings = poison.definitions(reply.method, reply.result, "result")
        except Exception as error:  # The other replies and servers must still be scanned.
            findings = []
            found.errors.append(f"the detectors failed on {reply.method} ({type(error).__name__})")
        kind = KIND_OF_METHOD.get(reply.method)
        if kind and (self._lock or self._index):
            page = listings.check(reply.method, reply.result, {"cursor": reply.cursor}, findings)
            findings += [notice.finding for notice in page.notices]
        if kind and self._settings.judge:
            for item in listed_items(kind, reply.result, listings.changed, self._redactor):
                found.items.append(item._replace(path=item.path.removeprefix(reply.omits)))
        for finding, fingerprint in silence_fingerprints(reply.method, reply.result, findings).items():
            found.findings[finding._replace(path=finding.path.removeprefix(reply.omits))] = fingerprint

    def _against_lock(self, name: str, source: str, listing: Listing) -> list[Finding]:
        """The differences from the lock file, other than a server's changed definitions."""
        if self._lock is None:
            return []
        if name in self._lock:
            edits = self._edits(self._lock[name], listing)
            if listing.addons is not None:
                edits += self._addon_drift(self._lock[name], source, listing.addons)
            return edits
        if not (listing.replies or listing.addons):
            return []
        why = "Nothing says what it should list; if it is locked under another name, pass --server-name."
        return [Finding("server_not_locked", "medium", "", "", f'"{name}" is not in the lock file', why)]

    def _edits(self, locked: ServerPins, listing: Listing) -> list[Finding]:
        """Findings for the entries whose fingerprint is that of the server's definition, and whose text is not."""
        findings = []
        for reply in listing.replies:
            if (kind := KIND_OF_METHOD.get(reply.method)) is None:
                continue
            for name, definition in definitions_in(kind, reply.result).items():
                name, seen = pin_name(name, self._redactor), version_of(kind, definition, self._redactor)
                pin = locked.pins.get((kind, name))
                if pin and pin.trusted.matches(seen):
                    findings += _if_edited(name, pin.trusted, seen)
        return findings

    def _addon_drift(self, locked: ServerPins, path: str, found: Sequence[Addon]) -> list[Finding]:
        """A finding for each add-on that is not as the lock file has it."""
        state, versions = copy.deepcopy(locked), addons.versions_under(path, found, self._redactor)
        addons.observe(state, versions, _JUST_NOW)
        findings = []
        for (kind, name), pin in state.pins.items():
            if pin.status != "trusted":
                findings.append(finding_for_addon(kind, name, pin, []))
            elif (kind, name) in locked.pins:
                findings += _if_edited(name, locked.pins[kind, name].trusted, pin.trusted)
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


def _if_edited(name: str, locked: Version, seen: Version) -> list[Finding]:
    if is_true_text(locked, seen):
        return []
    excerpt = diff.summary(diff.compare_changed(locked.definition, seen.definition))
    return [Finding("lock_file_edited", "high", name, "", excerpt, _EDITED)]


def _counts_of(listing: Listing) -> dict[str, int]:
    counts = {
        kind: len(by_name(listing.entries(f"{kind}/list"))) for kind in ("tools", "prompts", "resources")
    }
    if skills := definitions_in("skill", {"skills": listing.entries("skills/list")}):
        counts["skills"] = len(skills)
    if listing.addons is not None:
        counts |= addon_counts(addon.kind for addon in listing.addons)
    return counts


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
