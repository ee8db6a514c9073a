"""Finding things in a call's arguments."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from mcp_audit.effects.vocabulary import role_of

_PATCH_HEADERS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")
# What is inside an argument of one of these roles has that role too, as in `headers: {"X-Key": …}`.
_INHERITED_ROLES = ("header", "body", "recipient", "address")


class Argument(NamedTuple):
    name: str
    text: str


class Given(dict[str | None, list[Argument]]):
    """The texts in a call's arguments, by their role. Those with no role are under None."""

    def __init__(self, arguments: Any, command_names: tuple[str, ...] = ()) -> None:
        """In this tool, the arguments with `command_names` hold command lines too."""
        self.commands: list[tuple[Any, dict[str, Any]]] = []  # each with the object that holds it
        for top, name, value, owner in members(arguments if isinstance(arguments, dict) else {"": arguments}):
            role = "command" if name in command_names else role_of(name)
            if role is None and top is not name and (outer := role_of(top)) in _INHERITED_ROLES:
                role = outer
            texts = [value] if isinstance(value, str) else _texts_in(value, role)
            if not any(texts):
                continue
            if role != "content" and "*** Begin Patch" in texts[-1][:2000]:
                self.setdefault("patch", []).append(Argument(name, texts[-1]))
                if role != "command" or texts[-1].lstrip().startswith("***"):
                    continue
            if role == "command":
                self.commands += [(line, owner) for line in (texts if name == "commands" else [value])]
            self.setdefault(role, []).extend([Argument(name, text) for text in texts if text])

    def texts(self, *roles: str | None) -> list[str]:
        return [argument.text for role in roles if role in self for argument in self[role]]

    def all_texts(self) -> list[str]:
        return self.texts(*self)


def _texts_in(value: Any, role: str | None) -> list[str]:
    """An account or a telephone may be given as a number."""
    items = value if isinstance(value, list) else [value]
    takes_numbers = role in ("recipient", "address")
    return [str(item) for item in items if isinstance(item, str) or (takes_numbers and type(item) is int)]


def members(arguments: Any) -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
    """Every member at any depth: the top-level argument it is in, its name, its value and its object."""
    stack: list[tuple[str | None, Any]] = [(None, arguments)]
    while stack:
        top, value = stack.pop()
        if isinstance(value, dict):
            for name, member in value.items():
                yield top or name, name, member, value
                if isinstance(member, dict | list):
                    stack.append((top or name, member))
        elif isinstance(value, list):
            stack += [(top, item) for item in value if isinstance(item, dict | list)]


def patch_parts(patch: str) -> list[str]:
    """A patch in Codex's format, cut before the header of each file."""
    return re.split(r"(?m)^(?=[ \t]*\*\*\* (?:Add|Update|Delete) File:)", patch)


def patched_paths(patch: str) -> list[str]:
    """Every file that a patch names. Codex allows blanks around a header, so a line like one always counts."""
    lines = (line.strip() for line in patch.split("\n"))
    return [line.partition(":")[2].strip() for line in lines if line.startswith(_PATCH_HEADERS)]
