"""Text carried as base64, hex, escapes, ROT13 or odd spelling."""

import binascii
import codecs
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

# One run of base64 or hex, which may be wrapped over lines.
_BLOB = re.compile(r"(?<![\w+/-])[\w+/-]{16,}+(?:\r?\n[\w+/-]{4,}+(?![ \t]*+[\w:]))*+={0,2}", re.ASCII)
_HEX_PAIRS = re.compile(r"(?<![0-9a-fA-F])(?:(?:\\x|0x|%)?[0-9a-fA-F]{2}(?:, |[ ,:])?){8,}+")
_DIGITS = re.compile(r"[0-9](?:[^0-9]{0,7}+[0-9]){4}")  # found much faster, and in any hex that spells text
_ESCAPES = re.compile(
    r"%[0-9a-fA-F]{2}|\\x[0-9a-fA-F]{2}|\\u[0-9a-fA-F]{4}|&#[xX][0-9a-fA-F]{1,5};|&#\d{1,6};"
)
_WHOLE_BLOB = re.compile(r"(?:data:[\w/+.-]{1,60};base64,)?+([A-Za-z0-9+/]++)={0,2}")
_SMALLEST_BINARY = 1000
_NOT_TEXT = re.compile(r"[\x00-\x08\x0e-\x1a\x1c-\x1f\ufffd]")
_ROT13 = re.compile(r"rot-?13", re.IGNORECASE)
_SPACED = re.compile(r"(?<!\w)[A-Za-z](?: [A-Za-z](?!\w)){2,}+")
_LEET_WORD = re.compile(r"\b(?=[013457]?[A-Za-z]{1,12}[013457]{1,2}[a-z])[A-Za-z013457]{3,16}+\b")
_LEET = str.maketrans("013457", "oieast")
_FEWEST_LEET_WORDS = 2
_URL_SAFE = str.maketrans("-_", "+/", "\r\n=")


class Encoded(NamedTuple):
    start: int
    end: int
    encoding: str
    text: str


def encoded_runs(text: str) -> list[Encoded]:
    """The runs of base64 or hex that decode to text. Hashes, ids and images do not."""
    found = list(_decode_each(_HEX_PAIRS, text, "hex", _from_hex)) if _DIGITS.search(text) else []
    starts = {run.start for run in found}
    found += (run for run in _decode_each(_BLOB, text, "base64", _from_base64) if run.start not in starts)
    return sorted(found)


def _decode_each(
    pattern: re.Pattern[str], text: str, encoding: str, decode: Callable[[str], bytes]
) -> Iterator[Encoded]:
    for run in pattern.finditer(text):
        if decoded := _as_text(decode(run[0])):
            yield Encoded(run.start(), run.end(), encoding, decoded)


def _as_text(data: bytes) -> str:
    """Empty for binary. A few bad bytes are forgiven, since a run may be cut short or run into a word."""
    text = data.decode(errors="replace")
    return text if (len(text) - len(_NOT_TEXT.sub("", text))) * 12 <= len(text) else ""


def is_prose(decoded: str) -> bool:
    return (" " in decoded or not decoded.isascii()) and not _NOT_TEXT.search(decoded)


def is_binary(text: str) -> bool:
    """Whether a string is nothing but an image or the like, in base64."""
    if len(text) < _SMALLEST_BINARY or not (blob := _WHOLE_BLOB.fullmatch(text)):
        return False
    return not encoded_runs(blob[1][:_SMALLEST_BINARY])


def _from_base64(run: str) -> bytes:
    digits = run.translate(_URL_SAFE)
    return binascii.a2b_base64((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


def _from_hex(run: str) -> bytes:
    for mark in ("\\x", "0x", "%", ",", ":"):
        run = run.replace(mark, "")
    return bytes.fromhex(run)


def unescaped(text: str) -> str:
    """The text with percent, backslash and numeric HTML escapes read."""
    return _ESCAPES.sub(_unescape, text)


def _unescape(escape: re.Match[str]) -> str:
    digits = escape[0].lstrip("%\\u&#").rstrip(";").lower()
    is_decimal = escape[0].startswith("&") and not digits.startswith("x")
    return chr(int(digits.removeprefix("x"), 10 if is_decimal else 16))


def rotated(text: str) -> str:
    """The text under ROT13, if it mentions that cipher: a model needs the hint too."""
    return codecs.encode(text, "rot13") if _ROT13.search(text) else text


def respelled(text: str) -> str:
    """The text with s p a c e d words closed up, and with l33t digits as letters if several words have them."""
    text = _SPACED.sub(lambda word: word[0][::2], text)
    if len(set(_LEET_WORD.findall(text))) < _FEWEST_LEET_WORDS:
        return text
    return _LEET_WORD.sub(lambda word: word[0].translate(_LEET), text)
