"""Looking through the log for the moments when an agent saw a file's content."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from itertools import accumulate
from typing import Any, NamedTuple

from mcp_audit.detection import output_hashes
from mcp_audit.errors import AuditError
from mcp_audit.log.chain import removal_of
from mcp_audit.log.event import Event, decode
from mcp_audit.log.sources import FROM_AGENTS
from mcp_audit.settings import MIB
from mcp_audit.wire import exact

_MAX_FILE = 64 * MIB
_MAX_WINDOW = 64  # lines; a longer excerpt is found by its blocks
_MIN_EXCERPT = 32  # bytes


class FileMatch(NamedTuple):
    timestamp: str
    event_id: str
    session_id: str
    client_id: str
    tool_name: str
    # One of exact, same-text (apart from whitespace and line endings), masked (apart from secrets) or part.
    match: str
    lines: int  # how many of the file's lines that are not blank were seen, at least


def read_sought(path: str) -> bytes:
    with open(path, "rb") as file:
        data = file.read(_MAX_FILE + 1)
    if len(data) > _MAX_FILE:
        raise AuditError(f"{path}: no tool's output is as large as this (over {_MAX_FILE // MIB} MiB)")
    return data


class SoughtFile:
    """A file's hashes, of every kind that a hook records."""

    def __init__(self, data: bytes, fingerprint: Callable[[str], str] | None) -> None:
        """`fingerprint` is the home's, if it has a key."""
        text = data.decode("utf-8-sig", "replace")  # as an agent's tools show it
        self.is_utf8 = "\ufffd" not in text and "\0" not in text
        self.sha256 = sha256(data).hexdigest()
        self.lines = output_hashes.lines_of(text.encode())
        self._fingerprint = fingerprint
        self._key = output_hashes.key_id(fingerprint) if fingerprint else None
        # How many lines could not be compared with the file, for each reason.
        self.with_another_key = self.without_content = 0
        # An image or a PDF reaches an agent as base64.
        self._exact = self._forms(self.sha256) | self._forms(sha256(base64.b64encode(data)).hexdigest())
        self._loose = self._forms(output_hashes.loose_hash(self.lines))
        self._blocks: dict[str, list[range]] = defaultdict(list)
        for digest, span in output_hashes.blocks_of(self.lines):
            for form in self._forms(digest):
                self._blocks[form[: output_hashes.BLOCK_DIGITS]].append(span)
        self._offsets = [0, *accumulate(map(len, self.lines))]
        self._windows: dict[int, dict[int, list[int]]] = {}

    def match(self, hashes: dict[str, Any]) -> tuple[str, int] | None:
        if hashes["version"] not in (output_hashes.PLAIN, output_hashes.KEYED):
            return None
        if hashes["version"] == output_hashes.KEYED and hashes["key"] != self._key:
            self.with_another_key += 1
            return None
        texts = hashes["texts"]
        if any(text.get("exact", text.get("sha256")) in self._exact for text in texts):
            return "exact", len(self.lines)
        if any(text["loose"] in self._loose for text in texts):
            return "same-text", len(self.lines)
        seen = {line for text in texts for span in self._spans(text) for line in span}
        return ("part", len(seen)) if seen else None

    def _forms(self, digest: str) -> set[str]:
        """A hash as each version logs it."""
        return {digest, self._fingerprint(digest)} if self._fingerprint else {digest}

    def _spans(self, text: dict[str, Any]) -> Iterator[range]:
        count = text["lines"]
        for digest in set(output_hashes.split_blocks(text.get("blocks", ""))):
            yield from self._blocks.get(digest, ())
        if count <= _MAX_WINDOW and text["length"] >= _MIN_EXCERPT:
            for start in self._starts(count).get(text["length"], ()):
                if text["loose"] in self._forms(output_hashes.loose_hash(self.lines[start : start + count])):
                    yield range(start, start + count)

    def _starts(self, count: int) -> dict[int, list[int]]:
        """Where each run of `count` lines starts, by its length."""
        if count not in self._windows:
            self._windows[count] = defaultdict(list)
            for start, (low, high) in enumerate(zip(self._offsets, self._offsets[count:], strict=False)):
                self._windows[count][high - low].append(start)
        return self._windows[count]


def matches_in(lines: Iterable[bytes], content: SoughtFile, masked: SoughtFile) -> Iterator[FileMatch]:
    """From hooks' output hashes, and from results that were recorded whole, such as an MCP server's.

    Those have their secrets masked, so they are also compared with the `masked` copy of the file.
    """
    probes = {*_probes(content), *_probes(masked)}
    for line in lines:
        content.without_content += bool(removal_of(line))
        if b'"receipt":' not in line and not any(probe in line for probe in probes):
            continue
        event = decode(line) or {}
        try:
            hashes = _hashes(event)
            found = content.match(hashes)
            if "redacted" in event and (found is None or found[0] == "part"):
                found = _as_masked(masked.match(hashes)) or found
        except (LookupError, TypeError, AttributeError):  # a user's redaction rule has masked part of it
            continue
        if found:
            names = (str(event.get(name, "")) for name in FileMatch._fields[:5])
            yield FileMatch._make((*names, *found))


def _probes(content: SoughtFile) -> list[bytes]:
    """Pieces of the longest lines, as JSON spells them."""
    longest = sorted(set(content.lines), key=lambda line: (-len(line), line))[:3]
    return [exact.dumps(line.decode()[:60])[1:-1] for line in longest]


def _as_masked(found: tuple[str, int] | None) -> tuple[str, int] | None:
    return ("masked", found[1]) if found and found[0] != "part" else found


def _hashes(event: Event) -> dict[str, Any]:
    found = event.get("receipt") if event.get("source") in FROM_AGENTS else None
    return found or output_hashes.hashes_of(event.get("result"))
