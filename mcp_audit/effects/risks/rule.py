"""What a rule for a risky action is made of."""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from mcp_audit.effects.model import Data, Effects, Send
from mcp_audit.effects.shell.regex import regex
from mcp_audit.text import word_set

# A command line, or a tool's name and arguments.
Example = str | tuple[str, dict[str, Any]]

_MOST_SENDS = 50
_HOME = regex(r"(?:(?:/mnt)?/[a-z]|[a-z]:)?/(?:home|users)/[^/]+|(?:/var)?/root|~[\w.-]+")
_WINDOWS_FOLDER = regex(r"(?:\$\{?env:|%)(\w+)[%}]?")
_WINDOWS_FOLDERS = {
    "appdata": "~/appdata/roaming",
    "localappdata": "~/appdata/local",
    "programdata": "c:/programdata",
    "systemdrive": "c:",
    "systemroot": "c:/windows",
    "windir": "c:/windows",
}
_SAMPLE_FOLDERS = word_set("/fixtures/ /testdata/ /test/ /tests/ /examples/ /templates/ /node_modules/")


class Evidence(NamedTuple):
    target: str = ""  # the file or data that it is about; empty if that is the command itself
    destination: str = ""


class RiskRule(NamedTuple):
    id: str
    severity: Literal["medium", "high", "critical"]
    title: str  # what the call is, as in "a reverse shell"
    why: str
    hits: tuple[Example, ...]  # these are data for the tests, and are never run
    misses: tuple[Example, ...]  # that no rule may flag
    commands: str = ""  # as `Signatures` reads them
    find: Callable[[Effects], Iterable[Evidence]] | None = None
    needs: tuple[str, ...] = ()  # fields of `Effects`; `find` is called only if one of them is not empty
    # To set up a server or a container is to add services, accounts and keys, so most rules do not hold there.
    holds_elsewhere: bool = False


@lru_cache(256)
def portable(path: str) -> str:
    """One spelling for all systems and users: lower case, forward slashes, `~` for any home, and a slash at the end."""
    path = path[:4096].lower().replace("\\", "/").rstrip("/")
    if (variable := _WINDOWS_FOLDER.match(path)) and variable[1] in _WINDOWS_FOLDERS:
        path = _WINDOWS_FOLDERS[variable[1]] + path[variable.end() :]
    if (home := _HOME.match(path)) and path[home.end() : home.end() + 1] in ("", "/"):
        path = "~" + path[home.end() :]
    if path.startswith(("/private/etc", "/private/var")):  # where macOS really keeps these
        path = path.removeprefix("/private")
    return path + "/"


class Places:
    """Files and folders, with all that is in them.

    A comma and a space stand between two places. One may end in `*`, and one that starts with `**/` is anywhere.
    """

    def __init__(self, *lists: str) -> None:
        places = [place for text in lists for place in text.lower().split(", ")]
        spelt = [place[:-1] if place.endswith("*") else place + "/" for place in places]
        self._starts = tuple(place for place in spelt if not place.startswith("**/"))
        self._anywhere = [place[2:] for place in spelt if place.startswith("**/")]

    def has(self, path: str) -> bool:
        path = portable(path)
        # Where the folder of a call is not known, a hidden file is most likely the one in the home folder.
        if path.startswith(self._starts) or (path[0] == "." and f"~/{path}".startswith(self._starts)):
            return True
        for place in self._anywhere:
            if place in "/" + path:
                return not any(folder in "/" + path for folder in _SAMPLE_FOLDERS)
        return False

    def among(self, paths: Iterable[str]) -> list[Evidence]:
        return [Evidence(path) for path in paths if self.has(path)]


def sent_by_reference(effects: Effects) -> list[Send]:
    """The sends that take files or variables off this machine."""
    sends = [
        one for one in effects.sends if one.to.kind != "local" and (one.data.files or one.data.variables)
    ]
    return sends[:_MOST_SENDS]


def written_to(places: Places, effects: Effects) -> list[tuple[str, Data]]:
    """The files among the places that get content, with that content. Making a folder or setting a mode gives none."""
    kept = (send for send in effects.sends if send.to.kind == "local")
    return [(send.to.name, send.data) for send in kept if send.to.name and places.has(send.to.name)]
