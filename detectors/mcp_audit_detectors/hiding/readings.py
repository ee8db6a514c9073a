"""All the ways in which a model might read one string."""

from collections.abc import Iterator
from typing import NamedTuple

from mcp_audit_detectors.hiding import encodings, invisible, lookalikes

MAX_LAYERS = 3
MAX_READINGS = 8

# RE2. A string that does not match is its own only reading, and most do not. Counted runs that overlap
# multiply the automaton's states, so there are few.
MAY_HIDE = (
    r"[^\t\n\r -~]|%[0-9a-fA-F]{2}|\\[xu]|&#|(?i:rot-?13)|[A-Za-z0-9+/]{20}|[\w-]{28}"
    r"|(?:[ ,:](?:0x)?[0-9a-fA-F]{2},?){7}|[a-z][0134][a-z]{2}|(?: [A-Za-z]){4} "
)


class Reading(NamedTuple):
    written: str  # with its invisible and look-alike characters still in it
    plain: str


def plain(text: str) -> str:
    """The text as it shows, in ordinary letters."""
    shown = invisible.strip(text)
    return shown if shown.isascii() else lookalikes.normalize(shown)


def readings(text: str) -> list[Reading]:
    """The text itself, then whatever is hidden in it, layer by layer."""
    found: list[Reading] = []
    layer = [text]
    for _ in range(MAX_LAYERS + 1):
        deeper: list[str] = []
        for written in layer:
            if written and len(found) < MAX_READINGS and all(written != known.written for known in found):
                found.append(reading := Reading(written, plain(written)))
                deeper += (hidden for hidden in _hidden_in(reading) if hidden != reading.plain)
        layer = deeper
    return found


def _hidden_in(reading: Reading) -> Iterator[str]:
    written, shown = reading
    # What decodes by chance, such as a cursor or the `\x00` in a pattern, must not pass for invisible characters.
    runs = encodings.encoded_runs(shown)
    yield "\n\n".join(run.text if encodings.is_prose(run.text) else plain(run.text) for run in runs)
    unescaped = encodings.unescaped(shown)
    if unescaped != shown:
        is_deliberate = 2 * len(unescaped) < len(shown) and encodings.is_prose(unescaped)
        yield unescaped if is_deliberate else plain(unescaped)
    yield encodings.rotated(shown)
    yield encodings.respelled(shown)
    if invisible.RUN.search(written):
        yield from invisible.smuggled(written)
        yield invisible.strip(written, " ")  # an invisible character can also stand in for a space
