"""Remembering what servers have said, to notice when it comes back as an argument.

An argument is tainted if it lies inside a result's text, or holds such a text or one of its long words.

This is `tainted: true`. It keeps the text itself, in the gate's memory, so it matches a part that is cut anywhere.
`tainted: session` (`flows.taint`) must share its state on disk, where no text may be, so it matches whole words by
their fingerprints. To match any part by fingerprints would take one for each character, at about twenty times the
cost. So the two share only their choice of text, which is in `wire.texts`.
"""

import re
from collections import deque
from collections.abc import Iterator
from functools import reduce
from itertools import chain, islice
from operator import and_, or_
from typing import Any

from mcp_audit.policy.verdict import History
from mcp_audit.wire.texts import readable_parts, without_media

_MOST_CHARACTERS = 16 * 1024 * 1024
_MOST_FRAGMENTS = 256 * 1024
_FILTER_SIZE = 4 * 1024 * 1024
_SHELVES = 8
_BLOCK = 16
_BLOCKS = re.compile(f".{{{_BLOCK}}}", re.DOTALL)
# Where two words meet. These tell a text that is too short to hold a block.
_JOINTS = re.compile(r" (?<=(..\S) )(?=(...))", re.DOTALL)
# Each reply marks this much text in the filter, and more only if too much is waiting. Both are in characters.
_SLICE, _MOST_UNMARKED = 256 * _BLOCK, 512 * 1024
_X_UNLESS_BLANK = bytes(byte if bytes([byte]).isspace() else ord("x") for byte in range(256))
_PHRASE_KEY = 4
# The gate does not know which request a reply answers, so these members tell a result from a listing.
_RESULT_MEMBERS = ("content", "contents", "messages", "structuredContent", "error")

_Phrases = dict[tuple[str, ...], list[str]]


class Taint:
    """So that a check stays cheap as a session grows, the texts are searched only when a filter lets it by."""

    def __init__(self, min_length: int) -> None:
        self._min_length = min_length
        self.overflowed = False
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._texts: set[str] = set()
        self._characters = 0
        # By hash, each text's joints and the blocks that it is cut into. A byte has a bit for each of eight shelves
        # of texts, so that a search reads only the shelves that may have it.
        self._marks = bytearray(_FILTER_SIZE)
        self._shelves: list[list[str]] = [[] for _ in range(_SHELVES)]
        self._shelf = 0  # for the text that is being marked
        self._unmarked: deque[str] = deque()  # texts that are on no shelf yet, and are always searched
        self._marked_up_to = 0  # in the first of them
        self._waiting = 0
        self._long_words: set[str] = set()
        self._all_long_words = bytearray()  # the same, a line each, to find a part of one
        self._lengths: dict[str, set[int]] = {}  # of the long words that begin with each prefix
        # Texts of short words, by their inner words. A long one is filed under several overlapping runs of them,
        # so that an argument need only be cut into runs that do not overlap.
        self._short_phrases: dict[int, _Phrases] = {}
        self._long_phrases: _Phrases = {}

    def remember(self, reply: Any) -> None:
        """Take in a reply or a task's notification, as the whole JSON-RPC message."""
        for text in _strings_in(_results_in(reply)):
            if len(text) >= self._min_length and text not in self._texts and not self.overflowed:
                self._characters += len(text)
                if self._characters <= _MOST_CHARACTERS:
                    self._add(text)
                if (
                    self._characters > _MOST_CHARACTERS
                    or len(self._texts) + len(self._long_words) > _MOST_FRAGMENTS
                ):
                    self.give_up()
        self._mark(max(_SLICE, self._waiting - _MOST_UNMARKED))

    def give_up(self) -> None:
        """Count everything as tainted from now on: were we to forget, a server could flush its traces."""
        self.overflowed = True
        self._start_afresh()

    def is_tainted(self, text: str) -> bool:
        words = text.split()
        return (
            self.overflowed
            or not self._long_words.isdisjoint(words)  # the commonest case, and the quickest to tell
            or self._holds_a_word(words)
            or self._lies_in_a_text(text, words)
            or self._holds_a_phrase(text, words)
        )

    def _add(self, text: str) -> None:
        self._texts.add(text)
        self._unmarked.append(text)
        self._waiting += len(text)
        long_words = _long_words_in(text, self._min_length)
        for word in islice(long_words - self._long_words, _MOST_FRAGMENTS):
            self._long_words.add(word)
            self._all_long_words += _encoded(word) + b"\n"
            self._lengths.setdefault(word[: self._min_length], set()).add(len(word))
        if long_words:  # whatever holds the text holds that word
            return
        words = text.split(None, 2 * _PHRASE_KEY)
        inner = tuple(words[1 : min(len(words) - 1, 2 * _PHRASE_KEY)])
        if len(inner) == 2 * _PHRASE_KEY - 1:
            for start in range(_PHRASE_KEY):
                self._long_phrases.setdefault(inner[start : start + _PHRASE_KEY], []).append(text)
        else:
            key = inner[:_PHRASE_KEY]
            self._short_phrases.setdefault(len(key), {}).setdefault(key, []).append(text)

    def _mark(self, characters: int) -> None:
        """Marking is slow, so a large text is spread over the replies that follow it."""
        marks = self._marks
        while self._unmarked and characters > 0:
            text, start = self._unmarked[0], self._marked_up_to
            end = min(start + _SLICE, len(text))
            joints = set(_JOINTS.findall(text, max(0, start - 3), end + 3))
            bit = 1 << self._shelf
            for code in map(hash, chain(joints, _BLOCKS.findall(text, start, end))):
                marks[code % _FILTER_SIZE] |= bit
            characters -= end - start
            self._waiting -= end - start
            self._marked_up_to = end % len(text)
            if end == len(text):
                self._shelves[self._shelf].append(self._unmarked.popleft())
                self._shelf = (self._shelf + 1) % _SHELVES

    def _lies_in_a_text(self, text: str, words: list[str]) -> bool:
        if len(words) == 1:
            return _encoded(text) in self._all_long_words
        # The blocks may begin anywhere.
        blocks = (_BLOCKS.findall(text, start, start + _BLOCK * 8) for start in range(_BLOCK))
        bits = self._shelves_with(_JOINTS.findall(text, 0, _BLOCK * 16))
        bits &= reduce(or_, map(self._shelves_with, blocks))
        shelves = (shelf for number, shelf in enumerate(self._shelves) if bits >> number & 1)
        return any(text in seen for seen in chain(self._unmarked, *shelves))

    def _shelves_with(self, pieces: list[Any]) -> int:
        """A bit for each shelf that may have all these joints or blocks."""
        marks = (self._marks[hash(piece) % _FILTER_SIZE] for piece in pieces)
        return int(reduce(and_, marks, (1 << _SHELVES) - 1))

    def _holds_a_word(self, words: list[str]) -> bool:
        return bool(self._long_words) and any(
            word[start : start + length] in self._long_words
            for word in set(words)
            for start in range(len(word) - self._min_length + 1)
            for length in self._lengths.get(word[start : start + self._min_length], ())
        )

    def _holds_a_phrase(self, text: str, words: list[str]) -> bool:
        for size, filed in self._short_phrases.items():
            runs = zip(*(islice(words, skip, None) for skip in range(size)), strict=False) if size else [()]
            if any(phrase in text for key in filed.keys() & runs for phrase in filed[key]):
                return True
        filed = self._long_phrases
        runs = zip(*(words[skip::_PHRASE_KEY] for skip in range(_PHRASE_KEY)), strict=False)
        return any(phrase in text for key in filed.keys() & runs for phrase in filed[key])


def _long_words_in(text: str, min_length: int) -> set[str]:
    """Finding long runs of bytes first is many times quicker than splitting all the text."""
    data = _encoded(text)
    runs = re.finditer(b"x" * min_length + b"+", data.translate(_X_UNLESS_BLANK))
    words = b" ".join(data[run.start() : run.end()] for run in runs).decode(errors="surrogatepass").split()
    return {word for word in words if len(word) >= min_length}


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def tainted_argument(arguments: Any, history: History, min_length: int) -> str | None:
    """The name of the first argument that has tainted text in it, at any depth."""
    for name, value in arguments.items() if isinstance(arguments, dict) else [("arguments", arguments)]:
        if any(len(text) >= min_length and history.is_tainted(text) for text in _strings_in(value)):
            return str(name)
    return None


def _strings_in(value: Any) -> Iterator[str]:
    return (part.strip() for part, _ in readable_parts(value) if isinstance(part, str))


def _results_in(reply: Any) -> list[Any]:
    """What a model would read of a reply: its error, or the result of a tool, a prompt, a resource or a task."""
    results, holders = [], [reply]
    for holder in holders:
        if isinstance(holder, list):
            holders += holder
        elif isinstance(holder, dict):
            holders += [holder[name] for name in ("result", "params") if name in holder]
            results.append(without_media({name: holder[name] for name in _RESULT_MEMBERS if name in holder}))
    return results
