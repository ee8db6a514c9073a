"""What a tool does with the files that its arguments name."""

import re
from typing import NamedTuple

from mcp_audit.effects.arguments import Given, patch_parts, patched_paths
from mcp_audit.effects.model import NOTHING, Data
from mcp_audit.effects.places import file_in, is_url, located
from mcp_audit.effects.reading.purpose import Purpose
from mcp_audit.effects.tally import Tally
from mcp_audit.effects.vocabulary import VAGUE_NAMES
from mcp_audit.text import word_set

MOST_NAMED = 1000  # paths, hosts and recipients of one call

_FOLDER_NOUNS = word_set("directory directories dir folder rmdir")
_FILE_NOUNS = _FOLDER_NOUNS | word_set("file files node path")
_SAVING_VERBS = word_set("download screenshot clone pull")


class Files(NamedTuple):
    """By the role of the argument that names them."""

    inputs: list[str]
    paths: list[str]
    outputs: list[str]


def files_named(given: Given, folder: str | None, is_in_repository: bool) -> Files | None:
    """The files of this machine; None if there are none. Beside a repository's name, a path is one in there."""
    files = Files([], [], [])
    for role, paths in zip(("input", "path", "output"), files, strict=True):
        for name, text in given[role][:MOST_NAMED] if role in given else ():
            is_remote = is_url(text) or (is_in_repository and role != "output" and "local" not in name)
            if not is_remote and (name.lower() not in VAGUE_NAMES or re.search(r"[/\\]|\.\w{1,8}$", text)):
                paths.append(located(file_in(text) or text, folder))
    return files if any(files) else None


def attached(files: Files, given: Given, purpose: Purpose, tally: Tally) -> Data:
    """For a tool that delivers: the files that go along. Beside the content, a path is its name over there."""
    has_content = "content" in given and "upload" in purpose.words
    return _read(files.inputs + ([] if has_content else files.paths), tally)


def use_files(files: Files, given: Given, purpose: Purpose, fetched: Data, tally: Tally) -> bool:
    """For any other tool. False if nothing says what it does with them, and then no guess is made."""
    inputs, paths, outputs = files
    is_saving = purpose.verb in _SAVING_VERBS
    content = Data(tuple(given.texts("content", "code"))).plus(fetched)
    if purpose.only_reads and not is_saving:
        inputs, paths = inputs + paths, []
    elif purpose.verb in ("move", "mv", "rename"):
        for path in inputs + paths:
            tally.write(path)
        content, inputs, paths = Data(files=tuple(inputs + paths)), [], []
    # `remove_paragraph` and `clear_range` change their file, and do not delete it.
    elif purpose.deeds == {"delete"} and (
        len(purpose.words) == 1 or not _FILE_NOUNS.isdisjoint(purpose.words)
    ):
        for path in paths:
            tally.delete(path)
            if not _FOLDER_NOUNS.isdisjoint(purpose.words):
                tally.act("deletes_folder", path)
        paths = []
    elif not (purpose.verb or is_saving or content.texts or outputs):
        return False
    content = content.plus(_read(inputs, tally))
    for path in paths + outputs:
        tally.write(path, content)
    return True


def apply_patch(patch: str, folder: str | None, tally: Tally) -> None:
    """A patch in Codex's format."""
    for part in patch_parts(patch)[:MOST_NAMED]:
        added = "\n".join(line[1:] for line in part.split("\n") if line.startswith("+"))
        for path in patched_paths(part):
            if part.lstrip().startswith("*** Delete"):
                tally.delete(located(path, folder))
            else:
                tally.write(located(path, folder), Data((added,)))


def _read(paths: list[str], tally: Tally) -> Data:
    for path in paths:
        tally.read(path)
    return Data(files=tuple(paths)) if paths else NOTHING
