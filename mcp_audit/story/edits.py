"""What a call of an editing tool asks for, whichever agent or server the tool belongs to. Pure.

Tools differ in the names of their arguments and little else, so they are read by those names.
"""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from mcp_audit.effects.arguments import patch_parts, patched_paths
from mcp_audit.effects.vocabulary import words_of
from mcp_audit.wire.texts import leaves

# In lower case, and without underscores.
_OLD = ("oldstring", "oldstr", "oldtext", "targetcontent")
_NEW = ("newstring", "newstr", "newtext", "replacementcontent")
_WHOLE = ("content", "contents", "filetext", "codecontent")
_EVERYWHERE = ("replaceall", "allowmultiple")
_LISTS = ("edits", "replacementchunks", "replacements")
_PATCH = re.compile(r"(?ms)\*\*\* Begin Patch.*?(?:^[ \t]*\*\*\* End Patch|\Z)")


class Replacement(NamedTuple):
    old: str
    new: str
    is_everywhere: bool = False


class Edit(NamedTuple):
    """`create` is for a file that is known to be new. `add` puts text at a place whose surroundings are not given."""

    kind: Literal["create", "write", "replace", "add", "delete", "move"]
    path: str  # as the call gives it; "" for the one file that the call names
    text: str = ""
    replacements: tuple[Replacement, ...] = ()
    new_path: str = ""


def is_dry_run(arguments: Any) -> bool:
    return isinstance(arguments, dict) and _folded(arguments).get("dryrun") is True


def patch_edits(arguments: Any) -> list[Edit]:
    """For a patch in Codex's format, which may also stand in a command line."""
    texts = (leaf for leaf in leaves(arguments) if isinstance(leaf, str))
    patches = (patch for text in texts for patch in _PATCH.findall(text))
    return [edit for patch in patches for part in patch_parts(patch) for edit in _patch_edit(part)]


def tool_edits(tool: str, arguments: Any) -> list[Edit]:
    if not isinstance(arguments, dict):
        return []
    given = _folded(arguments)
    words = {*words_of(tool), str(given.get("command"))}
    listed = next((given[name] for name in _LISTS if isinstance(given.get(name), list)), [arguments])
    by_path: dict[str, list[Replacement]] = {}
    for one in (_folded(item) for item in listed if isinstance(item, dict)):
        old, new = _first(one, _OLD), _first(one, _NEW)
        if old is not None:
            count = one.get("expectedreplacements")
            is_everywhere = any(one.get(name) is True for name in _EVERYWHERE) or count not in (None, 1)
            replacement = Replacement(old, new or "", is_everywhere)
            by_path.setdefault(_first(one, ("filepath",)) or "", []).append(replacement)
    if by_path:
        return [edit for path, some in by_path.items() for edit in _replacing(path, some)]
    if (added := _first(given, (*_NEW, "inserttext", "newsource"))) is not None:
        return [] if given.get("editmode") == "delete" else [Edit("add", "", added)]
    if (content := _first(given, _WHOLE)) is not None:
        if "append" in words or given.get("mode") == "append" or given.get("append") is True:
            return [Edit("add", "", content)]
        return [Edit("write", "", content)] if words & {"write", "create", "save"} else []
    source, destination = _first(given, ("source", "oldpath")), _first(given, ("destination", "newpath"))
    if source and destination and words & {"move", "rename"}:
        return [Edit("move", source, new_path=destination)]
    return []


def _replacing(path: str, replacements: list[Replacement]) -> Iterator[Edit]:
    """Replacing nothing is how several agents make a file."""
    if not replacements[0].old:
        yield Edit("create", path, replacements.pop(0).new)
    if replacements:
        yield Edit("replace", path, replacements=tuple(replacements))


def _patch_edit(part: str) -> Iterator[Edit]:
    header, *lines = part.removesuffix("\n").split("\n")
    header, paths = header.strip(), patched_paths(part)
    body = [line for line in lines if not line.startswith("*** ") and line.strip() != "*** End Patch"]
    if header.startswith("*** Add"):
        yield Edit("create", paths[0], "".join(line[1:] + "\n" for line in body if line.startswith("+")))
    elif header.startswith("*** Delete"):
        yield Edit("delete", paths[0])
    elif header.startswith("*** Update"):
        hunks: list[list[str]] = [[]]
        for line in body:
            if line.startswith("@@"):
                hunks.append([])
            else:
                hunks[-1].append(line)
        replacements = tuple(Replacement(_side(hunk, "+"), _side(hunk, "-")) for hunk in hunks if hunk)
        if replacements:
            yield Edit("replace", paths[0], replacements=replacements)
        if paths[1:]:
            yield Edit("move", paths[0], new_path=paths[1])


def _side(hunk: list[str], without: str) -> str:
    return "".join(line[1:] + "\n" for line in hunk if not line.startswith(without))


def _folded(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name.replace("_", "").lower(): value for name, value in arguments.items()}


def _first(given: dict[str, Any], names: tuple[str, ...]) -> str | None:
    return next((given[name] for name in names if isinstance(given.get(name), str)), None)
