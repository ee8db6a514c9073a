"""Taking a secret out of the pins, so that they still tell a changed definition from one that is not."""

import re
from bisect import bisect_left
from contextlib import suppress

from mcp_audit.erasure.scrubbing import Holds, scrubbed
from mcp_audit.pins.files import DamagedPins, PinFiles
from mcp_audit.pins.fingerprint import fingerprint, go_hash
from mcp_audit.pins.pin import Key, Pin, Version
from mcp_audit.settings import Settings
from mcp_audit.text import ERASED
from mcp_audit.wire import exact

_LOCK_WAIT = 60.0
_MOST_COPIES = 100  # a text that has the secret more often is erased whole


def clear_pins(settings: Settings, holds: Holds) -> None:
    """A server or a definition whose very name holds the secret is forgotten. Raises OSError."""
    files = PinFiles(settings.pins_path)
    servers = list[str]()
    with suppress(DamagedPins):
        servers += files.index()
    for server in servers:
        with suppress(DamagedPins):
            if holds(exact.dumps(server)):
                files.forget(server, _LOCK_WAIT)
            elif _cleared(pins := files.read(server).pins, holds) != pins:
                with files.editing(server, _LOCK_WAIT) as state:
                    state.pins = _cleared(state.pins, holds)


def _cleared(pins: dict[Key, Pin], holds: Holds) -> dict[Key, Pin]:
    # A change that awaits review may lie in the very words that are erased, and must not pass for none.
    return {
        (kind, name): pin._replace(
            trusted=_cleared_version(pin.trusted, holds, is_latest=pin.current is None),
            current=pin.current and _cleared_version(pin.current, holds, is_latest=True),
        )
        for (kind, name), pin in pins.items()
        if not holds(exact.dumps(name))
    }


def _cleared_version(version: Version, holds: Holds, is_latest: bool) -> Version:
    """Its hashes are made anew, since the old ones would confirm a guess."""
    if version.findings is not None:  # an add-on's pin keeps these too
        findings = tuple(type(found)(*scrubbed(list(found), holds)) for found in version.findings)
        scripts = tuple(scrubbed(list(version.replaced_scripts), holds))
        version = version._replace(findings=findings, replaced_scripts=scripts)
    definition = scrubbed(version.definition, holds, _without_words)
    if definition == version.definition:
        return version
    return version._replace(
        fingerprint=fingerprint(definition),
        hash=version.hash and go_hash(definition),
        definition=definition,
        has_erased_words=is_latest,
        steady="",
    )


def _without_words(text: str, holds: Holds) -> str:
    """The text with a mark for each word that has some of the secret."""
    parts = re.split(r'([ \t\r\n"])', text)  # the words are at the even places

    def holds_within(start: int, end: int) -> bool:
        return holds(exact.dumps("".join(parts[start:end])))

    for _ in range(_MOST_COPIES):
        if not holds_within(0, len(parts)):
            return "".join(parts)
        end = bisect_left(range(len(parts)), True, key=lambda end: holds_within(0, end))
        start = bisect_left(range(end), True, key=lambda start: not holds_within(start, end)) - 1
        for at in range(start + start % 2, end, 2):
            parts[at] = parts[at] and ERASED
    return ERASED
