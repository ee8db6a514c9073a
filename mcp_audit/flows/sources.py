"""A call with its effects, and what they say of its result: where it comes from, and who wrote it. Pure."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from mcp_audit.effects.call import Call
from mcp_audit.effects.model import Destination, Effects
from mcp_audit.effects.shell.regex import regex

Author = Literal[
    "stranger",  # a page, a mail or a server's answer
    "document",  # a file of this machine that is not code
    "code",
    "program",  # what a command printed
    "user",  # a prompt
]

_SHORTEST_ECHO = 20
_MOST_ECHOES = 8
_MOST_FILES = 8
_HOME = regex(r"^(?:/home/[^/]+|/Users/[^/]+|/root|\$HOME|\$\{HOME\}|[A-Za-z]:/Users/[^/]+)(?=/|$)")
_CODE_FILE = regex(
    r"(?:\.(?:[cm]?[jt]sx?|py|go|rs|rb|java|kt|cs|[ch](?:pp)?|swift|php|sh|ps1|sql|s?css|lock)|Makefile|Dockerfile)$"
)
_ABSOLUTE = regex(r"[/~]|[A-Za-z]:/")


class Step(NamedTuple):
    call: Call
    effects: Effects
    definition: Mapping[str, Any] | None = None  # the tool as its server lists it


class ResultSource(NamedTuple):
    place: Destination
    author: Author
    files: tuple[str, ...] = ()  # that the call read, as `plain_path` spells them
    shown: str = ""  # the place, for people
    echoes: tuple[str, ...] = ()  # the agent's own words, which the result may repeat
    is_private: bool = False  # the call has an argument that the log masks


def source_of(step: Step) -> ResultSource:
    call, effects, _ = step
    members = call.arguments.values() if effects.deeds and isinstance(call.arguments, dict) else ()
    given = sorted(
        (text for text in members if isinstance(text, str) and len(text) >= _SHORTEST_ECHO), key=len
    )
    echoes = tuple(reversed(given[-_MOST_ECHOES:]))
    place = next((origin for origin in effects.origins if origin.kind != "local"), None)
    if place and place.kind == "recipient":
        place = Destination(
            "server", call.server
        )  # the reply to a sent mail is the server's, not the recipient's
    if place:
        # What `git push` or `npm install` prints is the program's own, though it has been to a server.
        is_printed = bool(effects.commands) and place.kind != "host" and not effects.only_reads
        return ResultSource(place, "program" if is_printed else "stranger", (), place.name, echoes)
    if effects.reads:
        files = effects.reads[:_MOST_FILES]
        author: Author = "code" if all(map(_CODE_FILE.search, files)) else "document"
        shown = " or ".join(shown_path(path, call) for path in files[:3])
        return ResultSource(
            Destination("local", files[0]), author, tuple(map(plain_path, files)), shown, echoes
        )
    if effects.origins and effects.origins[0].name:
        page = effects.origins[0]  # on loopback
        return ResultSource(page, "stranger", (), page.name, echoes)
    program = effects.commands[0].program if effects.commands else call.name
    return ResultSource(Destination("local", ""), "program", (), f"the output of {program}", echoes)


def stays_here(effects: Effects) -> bool:
    """A server that reads a file or runs a command gets the call's arguments too, but that delivers nothing."""
    is_about_machine = bool(effects.reads or effects.writes or effects.deletes or effects.commands)
    return all(
        send.to.kind == "local" or (send.to.kind == "server" and is_about_machine and not send.is_upload)
        for send in effects.sends
    )


def unknown_source(server: str) -> ResultSource:
    """For a result whose call was not seen."""
    return ResultSource(Destination("server", server), "stranger", shown=server)


def plain_path(path: str) -> str:
    """One spelling, in which any user's home is `~`."""
    return _HOME.sub("~", path.replace("\\", "/")).removeprefix("./").rstrip("/") or path


def shown_path(path: str, call: Call) -> str:
    folder = call.project or call.cwd
    return path[len(folder) + 1 :] if folder and path.startswith((f"{folder}/", f"{folder}\\")) else path


def is_absolute(path: str) -> bool:
    return _ABSOLUTE.match(path) is not None


def is_same_file(one: str, other: str) -> bool:
    """A server's relative path starts from a folder that we do not know."""
    short, long = sorted((one, other), key=len)
    return one == other or (not is_absolute(short) and long.endswith(f"/{short}"))
