"""Showing pins for a person to review, and accepting what changed."""

import difflib
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from mcp_audit import journal
from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event, new_event
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins import diff
from mcp_audit.pins.files import PinFiles
from mcp_audit.pins.fingerprint import Definition
from mcp_audit.pins.pin import KINDS, Key, Pin, ServerPins, Version
from mcp_audit.pins.severity import differences, finding_for
from mcp_audit.settings import Settings
from mcp_audit.system.processes import host_and_user
from mcp_audit_detectors import Finding

_LOCK_WAIT = 10.0


class DefinitionCheck(Protocol):
    """The detectors as they apply to one server. `detection.poisoning.PoisonCheck` is one."""

    def definition(self, kind: str, definition: Definition) -> list[Finding]: ...

    def kept(self, kind: str, name: str, version: Version) -> list[Finding]: ...


CheckFor = Callable[[Settings, str, Redactor], DefinitionCheck]  # the str is the server's name


class Review(NamedTuple):
    server: str
    kind: str
    name: str
    status: str
    severity: str | None  # of the change, addition or removal
    why: str | None
    fingerprint: str  # of what is trusted; the Go tool's hash if that is all there is
    current_fingerprint: str
    first_seen: str
    last_seen: str
    changes: int
    trusted: Definition | None
    current: Definition | None
    findings: list[dict[str, str]]  # in the current definition
    diff: list[diff.FieldChange]

    def as_json(self) -> dict[str, Any]:
        fields = [
            {**change._asdict(), "words": [list(word) for word in change.words]} for change in self.diff
        ]
        return {**self._asdict(), "diff": fields}


def pinned(settings: Settings, servers: Sequence[str] = ()) -> dict[str, ServerPins]:
    """The pins of these servers, or of all."""
    files = PinFiles(settings.pins_path)
    index = files.index()
    for server in servers:
        if server not in index:
            raise _unknown(f'no server named "{server}" is pinned', server, list(index))
    return {server: files.read(server, index) for server in sorted(servers or index)}


def reviews(
    settings: Settings,
    check_for: CheckFor,
    server: str | None = None,
    name: str | None = None,
    kind: str | None = None,
    *,
    pending: bool = False,
) -> list[Review]:
    """The pins to review. With `pending`, only those that are changed, added or removed."""
    found = []
    for each, state in pinned(settings, () if server is None else [server]).items():
        poison = check_for(settings, each, Redactor(settings))
        keys = [
            key
            for key in _select(each, state, name, kind)
            if not pending or state.pins[key].status != "trusted"
        ]
        found += [_review(each, key, state.pins[key], poison) for key in keys]
    return found


def accept(
    settings: Settings,
    check_for: CheckFor,
    server: str | None,
    name: str | None = None,
    kind: str | None = None,
    *,
    fingerprint: str | None = None,
    by: str | None = None,
) -> list[Review]:
    """Trust what one server, or every server, last sent. Returns the accepted reviews as they were before.

    `fingerprint` is the start of the one that the person saw, so that a later change is not accepted unseen.
    """
    waiting = reviews(settings, check_for, server, name, kind, pending=True)
    for review in waiting:
        if fingerprint and not review.current_fingerprint.startswith(fingerprint.lower()):
            raise _changed_again(review)
    try:
        for each, group in itertools.groupby(waiting, lambda review: review.server):
            _accept(settings, each, list(group), by or host_and_user()[1])
    except TimeoutError as error:
        raise AuditError(f"{error}; try again") from None
    return waiting


def _accept(settings: Settings, server: str, waiting: list[Review], by: str) -> None:
    with PinFiles(settings.pins_path).editing(server, _LOCK_WAIT) as state:
        for review in waiting:
            pin = state.pins.get((review.kind, review.name))
            if pin is None or (pin.status, _fingerprints(pin)[1]) != (
                review.status,
                review.current_fingerprint,
            ):
                raise _changed_again(review)
            state.accept((review.kind, review.name))
        # Log before saving the pins, so that nothing becomes trusted without a line in the log.
        journal.record(settings, [_accept_event(review, by) for review in waiting])


def _changed_again(review: Review) -> AuditError:
    what = f'{review.kind} "{review.name}" of server "{review.server}"'
    return AuditError(f"{what} is not what you reviewed; look at `mcp-audit pins diff` again")


def _select(server: str, state: ServerPins, name: str | None, kind: str | None) -> list[Key]:
    keys = [
        key
        for key, pin in state.pins.items()
        if kind in (None, key[0]) and name in (None, key[1]) and not _is_blank(pin)
    ]
    if name is not None and not keys:
        raise _unknown(f'server "{server}" has no pin named "{name}"', name, [key[1] for key in state.pins])
    return sorted(keys, key=lambda key: (KINDS.index(key[0]), key[1]))


def _is_blank(pin: Pin) -> bool:
    return pin.status == "trusted" and pin.trusted.definition == {"instructions": ""}


def _unknown(problem: str, name: str, known: list[str]) -> AuditError:
    nearest = difflib.get_close_matches(name, known, 1)
    return AuditError(
        f'{problem}; did you mean "{nearest[0]}"?' if nearest else f"{problem}; see `mcp-audit pins list`"
    )


def _fingerprints(pin: Pin) -> tuple[str, str]:
    return pin.trusted.fingerprint or pin.trusted.hash, pin.latest.fingerprint or pin.latest.hash


def _review(server: str, key: Key, pin: Pin, poison: DefinitionCheck) -> Review:
    kind, name = key
    current = None if pin.status == "removed" else pin.latest.definition
    findings = poison.kept(kind, name, pin.latest) if current else []
    change = None if pin.status == "trusted" else finding_for(kind, name, pin, poison.definition)
    return Review(
        server,
        kind,
        name,
        pin.status,
        change.severity if change else None,
        change.why if change else None,
        *_fingerprints(pin),
        pin.first_seen,
        pin.last_seen,
        pin.changes,
        pin.trusted.definition,
        current,
        [finding._asdict() for finding in findings],
        differences(pin),
    )


def _accept_event(review: Review, by: str) -> Event:
    return new_event(
        "accept",
        server_name=review.server,
        tool_name=review.name,
        user=by,
        pin={
            "kind": review.kind,
            "was": review.status,
            "previous": review.fingerprint,
            "fingerprint": review.current_fingerprint,
            "diff": diff.summary(review.diff),
        },
    )
