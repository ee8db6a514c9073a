"""Finding text in lines, in any letter case: as it was before JSON escaped it, as JSON, or as a page shows it."""

import json
import re
from collections.abc import Iterator
from typing import Any

import re2

from mcp_audit.log import chain
from mcp_audit.log.event import decode
from mcp_audit.wire import exact
from mcp_audit.wire.texts import walk

# Left out of the search: members that every line has, whose hex digits would match any short number.
BOOKKEEPING = chain.FIELDS | frozenset(
    "timestamp schema_version offset bytes duration_ms direction kind source rpc_id".split()  # noqa: SIM905
)
IDS = frozenset(("event_id", "request_event_id", "poll_event_id", "session_id"))
_ID_PREFIX = 8

_PUNCTUATION = "{}[]:,"
_BLANKS = re.compile(r"[ \t\r\n]+")
_SPACED_PUNCTUATION = re.compile(r" ?([{}\[\]:,]) ?")
_BLANK_IN_LINE = rb"(?:[ \t]|\\[nrt])"
# The two ways in which invisible characters are spelled out on screen.
_CODE_POINT = re.compile(r"<U\+((?:10|[0-9A-F])?[0-9A-F]{4})>", re.IGNORECASE)
_HIDDEN = re.compile(r"<hidden: ([ -=?-~]+)>")
_FIRST_TAG = 0xE0000


class Search:
    def __init__(self, *texts: str) -> None:
        """A line matches if it holds any of the texts. Blanks around JSON's punctuation make no difference."""
        self.forms = forms = list(dict.fromkeys(form for text in texts for form in (text, _unspelled(text))))
        squeezed = [_squeezed(form.strip()) for form in forms if _has_layout(form)]
        self._texts = [form.lower() for form in forms]
        self._squeezed = [form.lower() for form in squeezed]
        patterns = [b"".join(map(_spellings, form)) for form in forms]
        patterns += [b"".join(map(_spaced_spellings, form)) for form in squeezed]
        self.may_match = re2.compile(b"(?i)" + b"|".join(patterns)).search

    def matches(self, line: bytes) -> bool:
        if not self.may_match(line):
            return False
        event = decode(line)
        if event is None:
            return True
        skipped = BOOKKEEPING | (IDS if min(map(len, self._texts)) < _ID_PREFIX else frozenset())
        content = {name: value for name, value in event.items() if name not in skipped}
        for _, value in _members(list(content.values())):
            if any(text in value.lower() for text in self._texts):
                return True
        if not self._squeezed:
            return False
        shown = [f"{key}:{value}" if key else value for key, value in _members(content)]
        shown += [exact.dumps({name: value}).decode()[1:-1] for name, value in content.items()]
        whole = _squeezed("\0".join(shown)).lower()
        return any(text in whole for text in self._squeezed)


def _members(value: Any) -> Iterator[tuple[str, str]]:
    """Every key, string and literal within `value` as text, each after the key that it stands under, if any."""
    for part, key, _ in walk(value):
        if isinstance(part, dict):
            yield from (("", name) for name in part)
        elif not isinstance(part, list):
            yield key, part if isinstance(part, str) else exact.dumps(part).decode()


def _has_layout(text: str) -> bool:
    """Whether the text might be spaced or quoted differently in the log."""
    return any(char in text.strip() for char in _PUNCTUATION + ' \t\n"\\')


def _squeezed(text: str) -> str:
    return _SPACED_PUNCTUATION.sub(r"\1", _BLANKS.sub(" ", text))


def _unspelled(text: str) -> str:
    """The text with invisible characters put back, and without the mark that ends a shortened preview."""
    text = _HIDDEN.sub(lambda run: "".join(chr(_FIRST_TAG + ord(char)) for char in run[1]), text)
    return _CODE_POINT.sub(lambda code: chr(int(code[1], 16)), text).removesuffix("…") or text


def _spaced_spellings(char: str) -> bytes:
    if char == " ":
        return _BLANK_IN_LINE + b"+"
    if char in _PUNCTUATION:
        quote = b'"?' if char == ":" else b""
        return b"%b%b*%b%b*%b%b*" % (
            quote,
            _BLANK_IN_LINE,
            _spellings(char),
            _BLANK_IN_LINE,
            quote,
            _BLANK_IN_LINE,
        )
    return _spellings(char)


def _spellings(char: str) -> bytes:
    if char.isascii() and (char.isalnum() or char in " _-"):
        return char.encode()
    forms = {
        char.encode(errors="backslashreplace"),
        char.replace("/", "\\/").encode(errors="backslashreplace"),
    }
    for cased in {char, char.lower(), char.upper()}:
        forms.add(json.dumps(cased)[1:-1].encode())
    forms.add(b"\\u%04x" % ord(char))
    return b"(?:" + b"|".join(re2.escape(form) for form in sorted(forms)) + b")"
