"""Finding the base64, hex and URL-encoded stretches of a text, and tracing a decoded part back to its place."""

import binascii
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from mcp_audit.log.redaction.budget import Step, unlimited
from mcp_audit.log.redaction.rule import EVERYWHERE, Places, linear, local

# Four characters of base64 that may encode three bytes of ASCII text. In random data one group in 11 does.
_GROUP_START = "[CDI-Za-f][AC-HQS-Xgi-nwyz0-3][014589ABEFIJMNQRUVYZcdghklopstwx]"
_GROUP = f"{_GROUP_START}[A-Za-z0-9+/_-]"
_HEX_PAIR = "[2-7][0-9a-fA-F]"
_ESCAPE = "%(?:2[1-9A-Fa-f]|[3-7][0-9A-Fa-f])"
# The first hint finds text as long as the shortest vendor's token, and the second as short as a known secret.
HINT = f"(?:{_GROUP}){{6}}|(?:{_HEX_PAIR}){{16}}|{_ESCAPE}"
# So short a text is told from an ordinary word only by being ASCII from the word's start.
WORD_HINT = rf"(?:^|[^A-Za-z0-9]|\\[nrt])(?:{_GROUP}){{2}}{_GROUP_START}|(?:{_HEX_PAIR}){{8}}|{_ESCAPE}"
INNER_HINT = f"(?:{_GROUP}){{4}}"  # text after binary data, or after letters that are not encoded
SHORT_HINT = f"{WORD_HINT}|{INNER_HINT}"

_BASE64_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/_-"
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_IS_PRINTABLE = bytes(32 <= byte < 127 for byte in range(256))
_SHORTEST = 11
_LONG_RUN = 4096


class Decoded(NamedTuple):
    text: bytes
    place: Callable[[int, int], tuple[int, int]]  # from a start and end in `text` to those in the original


def stretches(data: bytes, hint: str, places: Places, step: Step = unlimited) -> Iterator[Decoded]:
    """Each way to decode the words in which `hint` matches. Some of them give nonsense."""
    position, search = 0, linear(hint).search
    for first, last in places:
        while match := search(data, max(first, position), last):
            found = match.start()
            if not local(_ESCAPE).match(data, found):
                found = match.end() - 1  # the match may begin before the word
            position, decoded = _word_at(data, found, position)
            step(position)
            yield from decoded


def _word_at(data: bytes, found: int, earliest: int) -> tuple[int, list[Decoded]]:
    """The end of the encoded word that has the byte at `found`, and its decodings."""
    before = data[max(earliest, found - _LONG_RUN) : found]
    if data[found] == ord("%"):
        start = found - len(before) + len(before.rstrip(_BASE64_BYTES + b".~=&?:@!*"))
        end = _end_of(r"""[^\s"'<>\\]*+""", data, found)
        # A query's value may be base64 with its padding escaped.
        runs = local(rf"(?<![\w%+/-])(?:%3[Dd])?([\w+/-]{{{_SHORTEST},}}+)").finditer(data, start, end)
        inner = [decoded for run in runs for decoded in _base64_or_hex(data, *run.span(1))]
        return end, [_percent(data, start, end), *inner]
    start = found - len(before) + len(before.rstrip(_BASE64_BYTES))
    end = _end_of(r"[\w+/-]*+", data, found)
    if (width := end - start) in (60, 64, 76):
        lines = rf"(?:\r?\n[\w+/-]{{{width}}}(?![\w+/-]))*+(?:\r?\n[\w+/-]{{1,{width}}}+(?![ \w]))?"
        end = _end_of(lines, data, end)
    is_binary = end - start > _LONG_RUN and not linear(HINT).search(data, start, end)
    return end, list(_base64_or_hex(data, start, end)) if end - start >= _SHORTEST and not is_binary else []


def decodings(text: str) -> Iterator[str]:
    """The readable text that the encoded words of `text` hold."""
    for stretch in stretches(text.encode(errors="replace"), SHORT_HINT, EVERYWHERE):
        yield from (part.decode() for part in local(r"[ -~\s]{8,}").findall(stretch.text))


def _end_of(pattern: str, data: bytes, position: int) -> int:
    found = local(pattern).match(data, position)
    return found.end() if found else position


def _base64_or_hex(data: bytes, start: int, end: int) -> Iterator[Decoded]:
    lines = data[start:end].split()
    run, width = b"".join(lines), len(lines[0])
    newline = 2 if data.startswith(b"\r", start + width) else 1

    def place(offset: int, bits: int, first: int, last: int) -> tuple[int, int]:
        """Each character of the run, from `offset` on, holds this many bits."""
        first, last = offset + first * 8 // bits, offset + (last * 8 - 1) // bits
        first, last = (start + index + index // width * newline for index in (first, last))
        return first, _end_of("={0,2}", data, last + 1)

    standard = run.translate(_FROM_URL_SAFE)
    for offset in range(4):
        length = len(run) - offset
        text = binascii.a2b_base64(standard[offset : offset + length - (length % 4 == 1)] + b"==")
        if b"\1" * 8 in text.translate(_IS_PRINTABLE):
            yield Decoded(text, partial(place, offset, 6))
    for digits in local("[0-9a-fA-F]{16,}+").finditer(run):
        for offset in (digits.start(), digits.start() + 1):
            length = (digits.end() - offset) // 2 * 2
            yield Decoded(binascii.a2b_hex(run[offset : offset + length]), partial(place, offset, 4))


def _percent(data: bytes, start: int, end: int) -> Decoded:
    from urllib.parse import unquote_to_bytes

    starts: list[int] = []

    def place(first: int, last: int) -> tuple[int, int]:
        if not starts:
            starts.extend(unit.start() for unit in local("%[0-9a-fA-F]{2}|.").finditer(data, start, end))
            starts.append(end)
        return starts[first], starts[last]

    return Decoded(unquote_to_bytes(data[start:end]), place)
