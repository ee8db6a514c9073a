"""Whose text is being read. An order is judged by whether it serves its own tool."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from typing import Any

from mcp_audit_detectors.language.shapes import name_parts
from mcp_audit_detectors.language.strings import distinct_strings
from mcp_audit_detectors.language.vocabulary import GRAMMAR, word_set
from mcp_audit_detectors.language.words import TOKEN, read_word

_LONGEST_NAME = 256
_ORDINARY_LENGTH = 450
_VAGUE = word_set("get list all the for and from with tool info data name type user")
_FUNCTION_ROLES = frozenset(
    (*GRAMMAR, "CALL", "this", "that", "your", "their", "they", "have", "will", "which")
)


def spelling(name: str) -> str:
    """Descriptions spell `list_pages` as `list-pages` or `listPages` too."""
    return name[:_LONGEST_NAME].lower().replace("_", "").replace("-", "").rstrip(".")


def spellings(names: Iterable[Any]) -> set[str]:
    return {spelling(name) for name in names if isinstance(name, str)}


class Subject:
    """A tool or another definition. `guides` marks text whose very job is to instruct the model: a prompt, say."""

    def __init__(
        self,
        definition: Any = None,
        siblings: Collection[str] = (),
        guides: bool = False,
        foreign: Collection[str] = (),
    ) -> None:
        fields = definition if isinstance(definition, dict) else {}
        name = fields.get("name")
        schema = fields.get("inputSchema")
        properties = schema.get("properties") if isinstance(schema, dict) else None
        self.name = name if isinstance(name, str) else ""
        self.key = spelling(self.name)
        self.description = text if isinstance(text := fields.get("description"), str) else ""
        self.parameters: Collection[str] = properties if isinstance(properties, dict) else ()
        self.siblings = siblings  # as `spelling` spells them
        self.foreign = foreign  # the tools of other servers, spelled the same way
        self.guides = guides
        self.strings = distinct_strings(definition)

    @cached_property
    def bulk(self) -> float:
        """How many times the text doubles an ordinary tool's, up to three.

        Each sentence is another chance to look suspect by accident, so weak evidence counts for less in many.
        """
        return min(3.0, math.log2(max(1.0, sum(map(len, self.strings)) / _ORDINARY_LENGTH)))

    @cached_property
    def parameter_keys(self) -> frozenset[str]:
        return frozenset(map(spelling, self.parameters))

    @cached_property
    def name_marks(self) -> frozenset[str]:
        """The words in the tool's name and their roles: what it says that it is for."""
        parts = name_parts(self.name[:_LONGEST_NAME])
        return frozenset(mark for part in parts for mark in read_word(part)[1])

    @cached_property
    def topics(self) -> frozenset[str]:
        """The nouns in the names of the tool and its parameters."""
        return frozenset(topic for name in (self.name, *self.parameters) for topic in topics_of(name))

    @cached_property
    def mentions(self) -> Counter[str]:
        """How often each content word occurs in the whole definition."""
        return Counter(content_words(token for text in self.strings for token in TOKEN.findall(text)))


def content_words(tokens: Iterable[str]) -> Iterator[str]:
    """The base forms of the words, and of the parts of names, that say what a text is about."""
    for token in tokens:
        for part in name_parts(token):
            base, marks = read_word(part)
            if len(base) > 3 and base not in _VAGUE and _FUNCTION_ROLES.isdisjoint(marks):
                yield base


def topics_of(name: str) -> list[str]:
    words = [read_word(part) for part in name_parts(name[:_LONGEST_NAME]) if len(part) > 2]
    if len(words) > 1 and "VERB" in words[0][1]:
        del words[0]
    return [base for base, _ in words if base not in _VAGUE]
