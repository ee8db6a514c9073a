"""The paths, URLs and commands in a call, each of which is judged on its own."""

import os
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from mcp_audit.effects.arguments import members
from mcp_audit.effects.call import Call
from mcp_audit.effects.vocabulary import HOLDERS
from mcp_audit.policy.paths import PathCandidates, expand_home
from mcp_audit.policy.verdict import Disk
from mcp_audit.policy.wildcard import first_match

if TYPE_CHECKING:
    from mcp_audit.effects.model import Effects
    from mcp_audit.effects.shell.script import Word

MOST_TARGETS = 5000
_MOST_FOLDERS = 16


class Target(Protocol):
    label: str
    doubt: str | None

    @property
    def keys(self) -> set[str] | None:
        """A pattern can match only if it shares one of these; None if any pattern may."""


class FoundTarget(NamedTuple):
    target: Target
    argument: str = ""  # the name of the member that holds it
    needs_allow: bool = True


class Targets(NamedTuple):
    by_kind: dict[str, list[FoundTarget]]  # path, url, command
    files: list[tuple[str, FoundTarget]]  # what the commands do to files: read_file or write_file, and where
    read: list[str]  # the top-level arguments that these came from


class TooManyTargets(Exception):
    pass


class TargetFinder:
    def __init__(self, holders: dict[str, list[str]], relative_to: list[str], disk: Disk) -> None:
        """`holders` adds to the names of arguments of each kind; those under `plain` are of none."""
        self._holders = holders
        self._relative_to = relative_to
        self._disk = disk
        self.kind_of = lru_cache(1024)(self._kind_of)

    def _kind_of(self, name: str) -> str | None:
        for holders in (self._holders, HOLDERS):
            for kind, patterns in holders.items():
                if first_match(patterns, name.casefold()) is not None:
                    return kind
        return None

    def find(self, call: Call, kinds: frozenset[str]) -> Targets:
        """`kinds` says what rules ask about: path, url, command, or the `file`s that commands touch."""
        found = Targets({kind: [] for kind in HOLDERS if kind in kinds}, [], [])
        bases = [call.cwd] if call.cwd else self._relative_to
        arguments = {"uri": call.name} if call.method == "resources/read" else call.arguments
        for top, name, value, owner in members(arguments):
            kind = self.kind_of(name[-100:])
            if kind in (None, "plain") or value is None or isinstance(value, dict | bool):
                continue
            before = _count(found)
            values = [
                item for item in (value if isinstance(value, list) else [value]) if not isinstance(item, dict)
            ]
            if before + len(values) > MOST_TARGETS:
                raise TooManyTargets
            if kind != "command":
                for item in values:
                    self._add_location(
                        found, kind, name, item if isinstance(item, str) else None, bases, call.search
                    )
            elif "command" in kinds or ("file" in kinds and name.casefold() != "script"):
                found.read.extend(key for key in ("args", "cwd") if key in owner and owner is arguments)
                for line in values if name.casefold() == "commands" else [value]:
                    self._add_commands(found, name, line, owner, bases, "file" in kinds)
            if _count(found) > before:
                found.read.append(top)
        return found

    def _add_location(
        self, found: Targets, kind: str | None, name: str, text: str | None, bases: list[str], search: bool
    ) -> None:
        is_file_url = text is not None and text.lstrip()[:5].lower() == "file:"
        if "path" in found.by_kind and (kind == "path" or is_file_url):
            found.by_kind["path"].append(FoundTarget(PathCandidates(text, bases, self._disk, search), name))
        if "url" in found.by_kind and (kind == "url" or (text and "://" in text[:20] and not is_file_url)):
            from mcp_audit.policy.urls import Url

            found.by_kind["url"].append(FoundTarget(Url(text), name))

    def _add_commands(
        self,
        found: Targets,
        name: str,
        line: Any,
        owner: dict[str, Any],
        bases: list[str],
        has_file_rules: bool,
    ) -> None:
        from mcp_audit.effects.shell.operands import files_of
        from mcp_audit.effects.shell.parsing import read_script
        from mcp_audit.policy.commands import Invocation

        script = read_script(line, owner)
        files = files_of(script)
        if _count(found) + len(script.commands) + len(files) * (len(script.moves) or 1) > MOST_TARGETS:
            raise TooManyTargets
        if "command" in found.by_kind:
            commands = found.by_kind["command"]
            commands += [
                FoundTarget(Invocation(command), name, command.needs_allow) for command in script.commands
            ]
            commands += [FoundTarget(Invocation(None, doubt), name) for doubt in script.unclear[:1]]
        for use in dict.fromkeys(files):
            # An operand counts only as far as it can be read; a redirection always does.
            if use.certain or use.word.known:
                folders = self._folders(script.moves_before(use), owner, bases)
                text = use.word.text if use.word.literal or not use.certain else None
                place = PathCandidates(
                    text, folders or ([] if use.certain else bases or [self._disk.cwd]), self._disk
                )
                if use.certain or not place.doubt:
                    found.files.append((use.action, FoundTarget(place, "path", use.certain)))
                if use.word.glob and not (use.certain or place.doubt):
                    self._add_matches(found, use.action, use.word.text, folders or bases or [self._disk.cwd])
        if has_file_rules:
            from mcp_audit.effects.reading import effects_of_command

            effects = effects_of_command(line, owner, None)
            if effects.is_too_large:
                script.note_too_large("it is too large to read")
            for action, path in _files_in_effects(effects, {use.word.text for use in files}):
                place = PathCandidates(path, self._folders([], owner, bases) or [self._disk.cwd], self._disk)
                if not place.doubt:
                    found.files.append((action, FoundTarget(place, "path", needs_allow=False)))
        if script.unclear:
            hidden = PathCandidates(None, (), self._disk)
            hidden.label, hidden.doubt = "what the command line writes", script.unclear[0]
            found.files.append(("write_file", FoundTarget(hidden, "path", needs_allow=False)))

    def _add_matches(self, found: Targets, action: str, glob: str, folders: list[str]) -> None:
        """An operand's glob stands for the files that match it now."""
        for pattern in dict.fromkeys(self._enter(folders, glob)):
            paths = self._disk.expand(pattern)
            if paths is None or _count(found) + len(paths) > MOST_TARGETS:
                places = [PathCandidates(None, (), self._disk)]
                places[0].label, places[0].doubt = f'path "{glob[:300]}"', "it stands for too many files"
            else:
                places = [PathCandidates(path, (), self._disk) for path in paths]
            found.files.extend((action, FoundTarget(place, "path", needs_allow=False)) for place in places)

    def _folders(
        self, moves: list[tuple["Word", bool]], owner: dict[str, Any], bases: list[str]
    ) -> list[str]:
        """Every folder that the line could be in after these moves, as a `cd` may fail; none if that is not known."""
        for key in ("cwd", "workdir", "working_directory"):
            if isinstance(owner.get(key), str):
                bases = self._enter(bases, owner[key])
        for word, is_sure in moves:
            if not _is_plain(word) or len(bases) > _MOST_FOLDERS:
                return []
            bases = list(dict.fromkeys(([] if is_sure else bases) + self._enter(bases, word.text)))
        return bases

    def _enter(self, bases: list[str], folder: str) -> list[str]:
        folder = expand_home(folder, self._disk.home)
        return [folder] if os.path.isabs(folder) else [os.path.join(base, folder) for base in bases]


def _files_in_effects(effects: "Effects", operands: set[str]) -> list[tuple[str, str]]:
    """What only a knowledge of the program shows, such as the file of `curl -o` or one that inline code opens."""
    # A program's own store, which `gh auth token` reads, is not named in the line and is not held against it.
    opened = effects.reads if effects.runs or effects.is_unclear else ()
    named = (path for path in opened if path.rpartition("/")[2] in effects.lines[0])
    uses = [("read_file", path) for path in named if path not in operands]
    uses += [("write_file", path) for path in (*effects.writes, *effects.deletes)]
    return [(action, path) for action, path in uses[:MOST_TARGETS] if "$" not in path and "`" not in path]


def _is_plain(folder: "Word") -> bool:
    return folder.literal and (not folder.text.startswith("~") or folder.text[:2] in ("~", "~/"))


def _count(found: Targets) -> int:
    return sum(map(len, found.by_kind.values())) + len(found.files)
