"""Showing pins for a person to review, and accepting what changed."""

import difflib
import itertools
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mcp_audit import journal
from mcp_audit.addons.places import user_folder
from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event, ServerVersions, new_event
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins import diff, upgrade
from mcp_audit.pins.files import PinFiles
from mcp_audit.pins.fingerprint import Definition
from mcp_audit.pins.pin import Key, Pin, ServerPins, Version, in_shown_order
from mcp_audit.pins.severity import DefinitionCheck, differences, finding_for, finding_for_addon, is_clean
from mcp_audit.pins.shadowing import shadowing
from mcp_audit.settings import Settings
from mcp_audit.system.machine import host_and_user
from mcp_audit_detectors import Finding, is_suspect

_LOCK_WAIT = 10.0
_CONTEXT = 120  # characters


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
    opinion: dict[str, Any] | None  # the judge's verdict on it
    diff: list[diff.FieldChange]
    clean: bool  # it waits for review, and brought neither a poisoning finding nor a bad verdict
    server_version: ServerVersions | None
    pin: Pin

    @property
    def is_judged_bad(self) -> bool:
        return self.opinion is not None and self.opinion["verdict"] == "bad"

    def as_json(self) -> dict[str, Any]:
        fields = [
            {**change._asdict(), "words": [list(word) for word in change.words]} for change in self.diff
        ]
        return {name: value for name, value in self._asdict().items() if name != "pin"} | {"diff": fields}


class Upgrade(NamedTuple):
    """The clean changes to one server's tools, or to its prompts, where there are several."""

    server: str
    kind: str
    summary: str
    fingerprint: str
    current_fingerprint: str
    server_version: ServerVersions | None
    reviews: list[Review]

    def as_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in self._asdict().items() if name != "reviews"}
        return fields | {"names": [review.name for review in self.reviews]}


def upgrades(waiting: Sequence[Review]) -> list[Upgrade]:
    """`waiting` is as `reviews` gives it."""
    found = []
    clean = (review for review in waiting if review.clean)
    for (server, kind), group in itertools.groupby(clean, lambda review: (review.server, review.kind)):
        members = list(group)
        pins = {review.name: review.pin for review in members}
        if len(members) > 1:
            versions = upgrade.server_versions(list(pins.values()))
            summary = upgrade.summary(kind, pins)
            found.append(
                Upgrade(server, kind, summary, *upgrade.combined_fingerprints(pins), versions, members)
            )
    return found


def pinned(settings: Settings, servers: Sequence[str] = ()) -> dict[str, ServerPins]:
    """The pins of these servers, or of all."""
    files = PinFiles(settings.pins_path)
    index = files.index()
    for server in servers:
        if server not in index:
            raise _unknown(f'no server named "{server}" is pinned', server, list(index))
    return {server: files.read(server, index) for server in sorted(servers or index)}


def resolved(settings: Settings, server: str | None, name: str | None) -> tuple[str | None, str | None]:
    """The pinned names for a person's words. A folder may be given by any path, and an add-on by its last name."""
    files = PinFiles(settings.pins_path)
    index = files.index()
    if server is None:
        return server, name
    folder = os.path.realpath(os.path.expanduser(server))
    if server not in index and _within(folder, index):
        server = folder
    if name is None and _within(server, index):
        return server, name
    if folders := _within(server, index):
        wanted = name
    else:  # an add-on alone, by its name or its path
        folders, wanted = [each for each in index if os.path.isabs(each) and name is None], server
    path = os.path.realpath(os.path.expanduser(wanted or ""))
    matches = {
        (each, known)
        for each in folders
        for (_, known), pin in files.read(each, index).pins.items()
        if pin.latest.is_addon
        and (
            Path(each, known).as_posix().endswith(f"/{wanted}")
            or os.path.realpath(os.path.join(each, known)) == path
        )
    }
    if len(matches) > 1 and (server, name) not in matches:
        places = ", ".join(sorted(os.path.join(*match) for match in matches))
        raise AuditError(f'"{wanted}" may be any of {places}; give its folder and its whole name')
    return matches.pop() if len(matches) == 1 else (server, name)


def _within(server: str, index: Collection[str]) -> list[str]:
    """What a name stands for. A project's folder takes in the pinned folders below it, but the user's home does not."""
    is_project = os.path.isabs(server) and not Path(user_folder()).is_relative_to(server)
    return [each for each in index if each == server or (is_project and Path(each).is_relative_to(server))]


def reviews(
    settings: Settings,
    check_for: CheckFor,
    server: str | None = None,
    name: str | None = None,
    kinds: Collection[str] = (),
    *,
    pending: bool = False,
) -> list[Review]:
    """The pins to review. With `pending`, only those that are changed, added or removed."""
    found = []
    servers = [] if server is None else [server]
    if server and name is None:
        servers = _within(server, PinFiles(settings.pins_path).index()) or servers
    for each, state in pinned(settings, servers).items():
        poison = check_for(settings, each, Redactor(settings))
        keys = [
            key
            for key in _select(each, state, name, kinds)
            if not pending or state.pins[key].status != "trusted"
        ]
        tools = {name: pin.latest for (kind, name), pin in state.pins.items() if kind == "tool"}
        poison.know_tools(tools)
        imitations = _imitations(settings, each, tools) if keys else {}
        for key in keys:
            imitation = imitations.get(key[1]) if key[0] == "tool" else None
            found.append(_review(each, key, state.pins[key], poison, imitation))
    return found


def accept(
    settings: Settings,
    check_for: CheckFor,
    server: str | None,
    name: str | None = None,
    kinds: Collection[str] = (),
    *,
    fingerprint: str | None = None,
    clean: bool = False,
    reviewed: Collection[str] | None = None,
    by: str | None = None,
) -> list[Review]:
    """Trust what one server, or every server, last sent. Returns the accepted reviews as they were before.

    `fingerprint` is the start of the one that the person saw, so that a later change is not accepted unseen.
    That of an `Upgrade` chooses its changes. `reviewed` does the same job with a whole fingerprint for each change.
    `clean` leaves the changes that brought a poisoning finding, even if the config turns the detectors off.
    """
    checked = settings._replace(detects=settings.detects or clean)
    waiting = reviews(checked, check_for, server, name, kinds, pending=True)
    waiting = [review for review in waiting if review.clean or not clean]
    if fingerprint:
        waiting = _with_fingerprint(waiting, fingerprint.lower())
    for review in waiting:
        if reviewed is not None and review.current_fingerprint not in reviewed:
            raise _changed_again(review)
    try:
        for each, group in itertools.groupby(waiting, lambda review: review.server):
            _accept(settings, each, list(group), by or host_and_user()[1])
    except TimeoutError as error:
        raise AuditError(f"{error}; try again") from None
    return waiting


def _with_fingerprint(waiting: list[Review], start: str) -> list[Review]:
    for each in upgrades(waiting):
        if each.current_fingerprint.startswith(start):
            return each.reviews
    for review in waiting:
        if not review.current_fingerprint.startswith(start):
            raise _changed_again(review)
    return waiting


def _accept(settings: Settings, server: str, waiting: list[Review], by: str) -> None:
    with PinFiles(settings.pins_path).editing(server, _LOCK_WAIT) as state:
        for review in waiting:
            pin = state.pins.get((review.kind, review.name))
            if (
                pin is None
                or pin.status != review.status
                or pin.fingerprints[1] != review.current_fingerprint
            ):
                raise _changed_again(review)
            state.accept((review.kind, review.name))
        # Log before saving the pins, so that nothing becomes trusted without a line in the log.
        journal.record(settings, [_accept_event(review, by) for review in waiting])


def _changed_again(review: Review) -> AuditError:
    what = f'{review.kind} "{review.name}" of server "{review.server}"'
    return AuditError(f"{what} is not what you reviewed; look at `mcp-audit pins diff` again")


def _select(server: str, state: ServerPins, name: str | None, kinds: Collection[str]) -> list[Key]:
    keys = [
        key
        for key, pin in state.pins.items()
        if (not kinds or key[0] in kinds) and name in (None, key[1]) and not _is_blank(pin)
    ]
    if name is not None and not keys:
        raise _unknown(f'server "{server}" has no pin named "{name}"', name, [key[1] for key in state.pins])
    return in_shown_order(keys)


def _is_blank(pin: Pin) -> bool:
    return pin.status == "trusted" and pin.trusted.definition == {"instructions": ""}


def _unknown(problem: str, name: str, known: list[str]) -> AuditError:
    nearest = difflib.get_close_matches(name, known, 1)
    return AuditError(
        f'{problem}; did you mean "{nearest[0]}"?' if nearest else f"{problem}; see `mcp-audit pins list`"
    )


def _imitations(settings: Settings, server: str, tools: dict[str, Version]) -> dict[str, Finding]:
    """By name, the findings on tools whose names imitate those of another server."""
    found = shadowing(server, tools, PinFiles(settings.pins_path).index()) if settings.detects else ()
    return {finding.tool: finding._replace(path="name") for finding in found if is_suspect([finding])}


def _review(server: str, key: Key, pin: Pin, poison: DefinitionCheck, imitation: Finding | None) -> Review:
    kind, name = key
    current = None if pin.status == "removed" else pin.latest.definition
    findings = poison.kept(kind, name, pin.latest) if current else []
    is_waiting = pin.status != "trusted"
    imitations = poison.unsilenced([imitation]) if imitation and current else []
    findings += imitations
    change = None
    if is_waiting and pin.latest.is_addon:
        change = finding_for_addon(kind, name, pin, findings)
    elif is_waiting:
        change = finding_for(kind, name, pin, poison.definition, findings)
    review = Review(
        server,
        kind,
        name,
        pin.status,
        change.severity if change else None,
        change.why if change else None,
        *pin.fingerprints,
        pin.first_seen,
        pin.last_seen,
        pin.changes,
        pin.trusted.definition,
        current,
        [finding._asdict() for finding in findings],
        None if pin.status == "removed" else poison.opinion(kind, name, pin.latest),
        _shown_differences(kind, pin),
        is_waiting and is_clean(kind, name, pin, poison, bool(imitations)),
        upgrade.server_versions([pin]) if is_waiting else None,
        pin,
    )
    return review._replace(clean=False) if review.is_judged_bad else review


def _shown_differences(kind: str, pin: Pin) -> list[diff.FieldChange]:
    """Of a whole file, only the words near a change are shown."""
    if kind in ("instructions", "tool", "prompt"):
        return differences(pin)
    return [change._replace(words=diff.abridged(change.words, _CONTEXT)) for change in differences(pin)]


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
