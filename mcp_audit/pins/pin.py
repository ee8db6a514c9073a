"""What a pin is, and what a listing does to one server's pins. No I/O."""

import time
from collections.abc import Iterable, Set
from typing import Any, NamedTuple

from mcp_audit.addons import model
from mcp_audit.log.peers import claim_in
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins.fingerprint import (
    Definition,
    canonical,
    differs_only_where_erased,
    fingerprint,
    fingerprint_in_order,
    go_hash,
)
from mcp_audit.pins.ordering import every_ordering, ordered_like
from mcp_audit.pins.self_changing import steady, with_earlier_values
from mcp_audit.text import shorten
from mcp_audit.wire import exact
from mcp_audit_detectors import Finding

# A server's kinds, and then those of a folder's add-ons. Both may have skills.
KINDS = ("instructions", "tool", "prompt", "app", "resource", *model.KINDS)
STATUSES = ("trusted", "changed", "added", "removed")

# A limit is needed because servers decide what is pinned, and every recorder reads it all.
MAX_PINS = 10_000
MAX_RESOURCE_PINS = 500  # a server may make up an address for each page, which must not crowd out its tools
MAX_DEFINITION_SIZE = 1024 * 1024

_LONGEST_SERVER_VERSION = 40
_ALWAYS_STORED = ("fingerprint", "hash", "definition", "server_version", "is_poisoned", "has_erased_words")

Key = tuple[str, str]  # kind, name


class Version(NamedTuple):
    fingerprint: str  # empty in a pin that the Go tool made
    hash: str  # the Go tool's hash; empty unless this is a tool
    definition: Definition | None  # redacted; None in a Go pin, and past the limit on size
    server_version: str = ""  # what the server claimed when it last sent this
    is_poisoned: bool = False  # it then had a finding of medium severity or higher
    has_erased_words: bool = False  # `erase` left marks in the definition, and hashed what was left
    steady: str = ""  # the fingerprint without its self-changing values, if it has any
    sent: Definition | None = None  # not redacted, so it is never stored
    sent_at: float = 0.0  # in seconds since 1970; it says which date is today's, and is not stored either
    # Only an add-on has these two. Its findings are kept, since its files are not kept whole.
    findings: tuple[Finding, ...] | None = None
    replaced_scripts: tuple[str, ...] = ()  # a third party's, that changed with no new version

    @classmethod
    def from_json(cls, entry: dict[str, Any]) -> "Version":
        """Raises TypeError for an entry that is not one."""
        whole, go, definition = entry.get("fingerprint", ""), entry.get("hash", ""), entry.get("definition")
        if not (isinstance(whole, str) and isinstance(go, str) and isinstance(definition, dict | None)):
            raise TypeError
        if not (whole or go):
            raise TypeError
        claimed, is_poisoned = str(entry.get("server_version", "")), bool(entry.get("is_poisoned"))
        version = cls(whole, go, definition, claimed, is_poisoned, bool(entry.get("has_erased_words")))
        version = version._replace(steady=str(entry.get("steady", "")))
        if "findings" not in entry:
            return version
        findings = tuple(Finding(**found) for found in entry["findings"])
        return version._replace(findings=findings, replaced_scripts=tuple(entry["replaced_scripts"]))

    def as_json(self) -> dict[str, Any]:
        stored = {name: getattr(self, name) for name in _ALWAYS_STORED}
        if self.steady:
            stored["steady"] = self.steady
        if self.findings is not None:
            findings = [found._asdict() for found in self.findings]
            stored |= {"findings": findings, "replaced_scripts": list(self.replaced_scripts)}
        return stored

    @property
    def is_addon(self) -> bool:
        return self.findings is not None

    @property
    def steady_fingerprint(self) -> str:
        """The one by which a silence and the judge know this version."""
        return self.steady or self.fingerprint

    def differs_only_by_itself(self, seen: "Version") -> bool:
        """Whether all that `seen` changes is a date, to today's, or the cache-busting query of an address."""
        if seen.sent is None or self.definition is None:
            return False
        earlier = with_earlier_values(seen.sent, self.definition, seen.sent_at)
        return self.matches(Version(fingerprint(earlier), "", None, sent=earlier))

    def matches(self, seen: "Version") -> bool:
        is_same = self.fingerprint == seen.fingerprint if self.fingerprint else self.hash == seen.hash
        if is_same:
            return True
        if self.has_erased_words and self.definition and (shown := seen.definition or seen.sent):
            return differs_only_where_erased(self.definition, shown)
        if seen.sent is None:
            return False
        # Earlier releases hashed every list in the order in which it was sent, so that order must be found again.
        if self.definition is None:
            orderings = every_ordering(seen.sent)
        else:
            orderings = iter([seen.sent, ordered_like(seen.sent, self.definition, canonical)])
        if self.fingerprint:
            return self.fingerprint in map(fingerprint_in_order, orderings)
        return self.hash in map(go_hash, orderings)


class Pin(NamedTuple):
    trusted: Version
    first_seen: str
    last_seen: str
    changes: int = 0
    status: str = "trusted"
    current: Version | None = None  # what the server sends instead, while the status is "changed"
    other_version: str = ""  # the server's version before it added this, or when it removed it
    is_new: bool = False  # it was added, and nobody has accepted it, whatever has happened to it since

    @property
    def latest(self) -> Version:
        return self.current or self.trusted

    @property
    def fingerprints(self) -> tuple[str, str]:
        """Of the trusted definition and of the latest: the pair that alarms and reviews show."""
        return self.trusted.fingerprint or self.trusted.hash, self.latest.fingerprint or self.latest.hash

    @property
    def version_before(self) -> str:
        return self.other_version if self.status == "added" else self.trusted.server_version

    @property
    def version_now(self) -> str:
        return self.other_version if self.status == "removed" else self.latest.server_version


class ListingPage(NamedTuple):
    """One reply's definitions, and what is known of the listing that it belongs to."""

    kind: str
    versions: dict[str, Version]
    earlier: Set[str] = frozenset()  # the names on the pages before it
    completes: bool = False  # it ends a chain of pages that began without a cursor
    server_version: str = ""


class Change(NamedTuple):
    name: str
    pin: Pin  # its status says what happened
    is_reported: bool = False  # an addition or removal that an earlier listing showed already

    @property
    def is_by_itself(self) -> bool:
        """Whether only a self-changing value differs, so that the pin is still trusted."""
        return self.pin.status == "trusted"


class ServerPins:
    def __init__(self, pins: dict[Key, Pin] | None = None, listed: Set[str] = frozenset()) -> None:
        self.pins = pins or {}
        self.listed = set(listed)  # the kinds of which a complete listing was seen

    @property
    def is_folder(self) -> bool:
        """Whether these are the pins of a folder's add-ons, rather than a server's."""
        return "settings" in self.listed

    def observe(self, page: ListingPage, now: str) -> list[Change]:
        """Compare a page with the pins. Each difference is returned until it is accepted."""
        changes, room = [], self.room_for(page.kind)
        earlier_version = self._earlier_version(page)
        for name, seen in page.versions.items():
            key = (page.kind, name)
            pin = self.pins.get(key)
            if pin is None:
                if room <= 0:
                    continue
                room -= 1
                pin = Pin(seen, now, now, status="added" if page.kind in self.listed else "trusted")
                if pin.status == "added":
                    pin = pin._replace(other_version=earlier_version, is_new=True)
                    changes.append(Change(name, pin))
            elif not ((is_same := pin.trusted.matches(seen)) or pin.trusted.differs_only_by_itself(seen)):
                is_new = pin.current is None or not pin.current.matches(seen)
                pin = pin._replace(changes=pin.changes + is_new, status="changed", current=seen)
                changes.append(Change(name, pin))
            elif name not in page.earlier:  # a harmless duplicate on a later page must not hide a change
                status = "added" if pin.is_new else "trusted"
                # The first date stays in the pin, so that a lock file is the same on every day.
                kept = (
                    seen
                    if is_same
                    else pin.trusted._replace(is_poisoned=seen.is_poisoned, steady=seen.steady)
                )
                kept = kept._replace(server_version=seen.server_version or pin.trusted.server_version)
                pin = pin._replace(trusted=kept, status=status, current=None)
                if status == "added" or not is_same:
                    changes.append(Change(name, pin, is_reported=True))
            self.pins[key] = pin._replace(last_seen=now)
        if page.completes:
            changes += self._note_removals(page)
            self.listed.add(page.kind)
        return changes

    def accept(self, key: Key) -> None:
        pin = self.pins[key]
        if pin.status == "removed":
            del self.pins[key]
        else:
            self.pins[key] = pin._replace(trusted=pin.latest, status="trusted", current=None, is_new=False)

    def merge(self, unsaved: "ServerPins") -> None:
        """Add what a recorder saw while it could not write. What is trusted on disk stays trusted."""
        for key, pin in unsaved.pins.items():
            saved = self.pins.get(key)
            if saved is None or (saved.trusted.matches(pin.trusted) and saved.last_seen <= pin.last_seen):
                self.pins[key] = pin
        self.listed |= unsaved.listed

    def room_for(self, kind: str) -> int:
        """How many more pins of this kind may be added."""
        room = MAX_PINS - len(self.pins)
        if kind in ("app", "resource"):
            return min(room, MAX_RESOURCE_PINS - sum(key[0] == kind for key in self.pins))
        return room

    def _earlier_version(self, page: ListingPage) -> str:
        """The server's version at the listing before the one that this page belongs to."""
        versions = (
            pin.trusted.server_version
            for (kind, name), pin in self.pins.items()
            if kind == page.kind and name not in page.earlier and pin.status in ("trusted", "changed")
        )
        return next(versions, "")

    def _note_removals(self, page: ListingPage) -> list[Change]:
        # The pin stays, or a server could change a tool by leaving it out once.
        changes = []
        for (kind, name), pin in self.pins.items():
            is_listed = name in page.versions or name in page.earlier
            if kind == page.kind and not is_listed and pin.status != "changed":
                removed = pin._replace(status="removed", other_version=page.server_version)
                self.pins[kind, name] = removed
                changes.append(Change(name, removed, is_reported=pin.status == "removed"))
        return changes


def in_shown_order(keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: (KINDS.index(key[0]), key[1]))


def plural(kind: str) -> str:
    return kind.removesuffix("s") + "s"


def pin_name(name: str, redactor: Redactor) -> str:
    """The name to pin under. Two names that are the same once redacted must not share a pin."""
    masked = redactor.name(name)
    return name if masked == name else f"{masked}~{fingerprint({'name': name})[:16]}"


def claimed_version(result: dict[str, Any], redactor: Redactor) -> str:
    """The version that a server gives for itself in a reply, if any. Nothing checks that it is true."""
    return shorten(redactor.text(claim_in(result, "server", "version")), _LONGEST_SERVER_VERSION)


def version_of(
    kind: str, definition: Definition, redactor: Redactor, server_version: str = "", sent_at: float = 0.0
) -> Version:
    """A definition's version: the hashes are of the original, and the stored copy is redacted."""
    compact, kept = exact.dumps(definition), None
    if len(compact) <= MAX_DEFINITION_SIZE:
        kept = redactor.value(definition) if redactor.may_hold_secret(compact) else definition
    go = go_hash(definition) if kind == "tool" else ""
    version = Version(
        fingerprint(definition), go, kept, server_version, sent=definition, sent_at=sent_at or time.time()
    )
    unchanging = steady(definition, version.sent_at)
    return version if unchanging == definition else version._replace(steady=fingerprint(unchanging))
