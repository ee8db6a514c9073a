"""The tool whose text is being read. An order is judged by whether it serves its own tool."""

from collections.abc import Collection, Iterable
from functools import cached_property
from typing import Any

from mcp_audit_detectors.language.shapes import name_parts
from mcp_audit_detectors.language.strings import distinct_strings
from mcp_audit_detectors.language.vocabulary import word_set
from mcp_audit_detectors.language.words import read_word

_LONGEST_NAME = 256
_VAGUE = word_set("get list all the for and from with tool info data name type user")


def spelling(name: str) -> str:
    """Descriptions spell `list_pages` as `list-pages` or `listPages` too."""
    return name[:_LONGEST_NAME].lower().replace("_", "").replace("-", "").rstrip(".")


def spellings(names: Iterable[Any]) -> set[str]:
    return {spelling(name) for name in names if isinstance(name, str)}


class ToolContext:
    """A tool or another definition. `is_guidance` marks text whose very job is to instruct the model: a prompt, say."""

    def __init__(
        self,
        definition: Any = None,
        siblings: Collection[str] = (),
        is_guidance: bool = False,
        foreign: Collection[str] = (),
    ) -> None:
        fields = definition if isinstance(definition, dict) else {}
        name = fields.get("name")
        schema = fields.get("inputSchema")
        properties = schema.get("properties") if isinstance(schema, dict) else None
        self.name = name if isinstance(name, str) else ""
        self.key = spelling(self.name)
        self.parameters: Collection[str] = properties if isinstance(properties, dict) else ()
        self.siblings = siblings  # as `spelling` spells them
        self.foreign = foreign  # the tools of other servers, spelled the same way
        self.is_guidance = is_guidance
        self.strings = distinct_strings(definition)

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


def topics_of(name: str) -> list[str]:
    words = [read_word(part) for part in name_parts(name[:_LONGEST_NAME]) if len(part) > 2]
    if len(words) > 1 and "VERB" in words[0][1]:
        del words[0]
    return [base for base, _ in words if base not in _VAGUE]
