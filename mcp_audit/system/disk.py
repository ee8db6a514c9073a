"""The real file system, as path rules see it."""

import os
from collections.abc import Iterator
from contextlib import suppress

_MOST_LISTED = 50_000


class LocalDisk:
    def __init__(self) -> None:
        self.home = os.path.expanduser("~")
        try:
            self.cwd = os.getcwd()
        except OSError:  # it has been deleted
            self.cwd = os.sep

    def resolve(self, path: str) -> str:
        # Windows would answer a question about a network path by connecting, and logging in, to its host.
        if os.name == "nt" and path.replace("\\", "/").startswith("//"):
            return os.path.normpath(path)
        return os.path.realpath(path)

    def walk(self, folder: str) -> Iterator[str]:
        for parent, folders, files in os.walk(folder):
            for name in folders + files:
                yield os.path.join(parent, name)

    def expand(self, pattern: str) -> list[str] | None:
        """`glob.glob` would do, but it cannot be stopped while it searches in vain."""
        first, *parts = pattern.replace(os.sep, "/").split("/")
        paths, listed = [first + os.sep], 0
        for part in filter(None, parts):
            if {"*", "?", "["}.isdisjoint(part):
                paths = [os.path.join(path, part) for path in paths]
                continue
            from fnmatch import filter as matching

            folders, paths = paths, []
            for folder in folders:
                with suppress(OSError, ValueError):
                    listed += len(names := os.listdir(folder))
                    names = [name for name in names if part[0] == "." or name[0] != "."]
                    paths += [
                        os.path.join(folder, name) for name in matching(names, part.replace("[^", "[!"))
                    ]
                if listed > _MOST_LISTED:
                    return None
        return list(filter(os.path.lexists, paths))

    def worktrees(self, project: str) -> list[str]:
        """A link counts only if both its ends agree, since an agent can write the end that is in the project."""
        project = top = os.path.realpath(project)
        while not os.path.lexists(own := os.path.join(top, ".git")):
            if os.path.dirname(top) == top:
                return []
            top = os.path.dirname(top)
        entry = _link_in(own)  # a linked worktree's entry in its repository; empty for the main worktree
        if os.path.islink(own) or (entry and _link_in(os.path.join(entry, "gitdir")) != own):
            return []
        repository = os.path.dirname(os.path.dirname(entry)) if entry else own
        tops = [os.path.dirname(repository)] if os.path.basename(repository) == ".git" else []
        entries = os.path.join(repository, "worktrees")
        for name in next(os.walk(entries), ("", [], []))[1]:
            other = _link_in(os.path.join(entries, name, "gitdir"))
            if os.path.basename(other) == ".git" and _link_in(other) == os.path.join(entries, name):
                tops.append(os.path.dirname(other))
        return [other + project[len(top) :] for other in tops if other != top]


def _link_in(path: str) -> str:
    """The path that one of Git's link files holds; empty if this is no such file."""
    if not os.path.isfile(path):
        return ""
    try:
        with open(path, "rb") as file:
            link = os.fsdecode(file.readline(4096)).strip().removeprefix("gitdir: ")
        return os.path.realpath(os.path.join(os.path.dirname(path), link))
    except (OSError, ValueError):
        return ""
