"""Finding text in lines, as it was before JSON escaped it, in any letter case."""

import json
from typing import Any

import re2

from mcp_audit.log.event import decode

# Left out of the search: members that every line has, whose hex digits would match any short number.
BOOKKEEPING = frozenset(
    "timestamp schema_version log_id n prev hash offset bytes duration_ms direction kind source rpc_id".split()  # noqa: SIM905
)
IDS = frozenset(("event_id", "request_event_id", "poll_event_id", "session_id"))
_ID_PREFIX = 8


class Search:
    def __init__(self, *texts: str) -> None:
        """A line matches if it holds any of the texts."""
        self._texts = [text.lower() for text in texts]
        patterns = (b"".join(map(_spellings, text)) for text in texts)
        self.may_match = re2.compile(b"(?i)" + b"|".join(patterns)).search

    def matches(self, line: bytes) -> bool:
        if not self.may_match(line):
            return False
        event = decode(line)
        if event is None:
            return True
        skipped = BOOKKEEPING | (IDS if min(map(len, self._texts)) < _ID_PREFIX else frozenset())
        values: list[Any] = [value for name, value in event.items() if name not in skipped]
        while values:
            value = values.pop()
            if isinstance(value, dict):
                values += [*value, *value.values()]
            elif isinstance(value, list):
                values += value
            elif value is not None and any(text in str(value).lower() for text in self._texts):
                return True
        return False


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
