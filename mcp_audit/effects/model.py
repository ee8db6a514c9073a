"""What `effects_of` answers."""

from collections.abc import Iterable
from itertools import chain
from typing import Literal, NamedTuple

from mcp_audit.effects.shell.script import Command
from mcp_audit.effects.vocabulary import Deed

# What honest work often does, and a person still wants to read about: each kind, and how to say it.
ACTS = {
    "changes_data": "changes data",
    "deletes_data": "deletes rows",
    "destroys_data": "drops or empties a database, table or volume",
    "changes_cloud": "changes cloud resources",
    "deletes_cloud": "deletes cloud resources",
    "deploys": "deploys",
    "deletes_folder": "deletes a folder",
    "discards_work": "discards commits or uncommitted work",
    "force_pushes": "overwrites or deletes commits on a remote",
    "installs": "installs packages",
    "publishes": "publishes or withdraws a release",
    "runs_as_root": "runs as the administrator",
}

# In `Data.variables`, this stands for all variables, as in `env | curl -d @- …`.
WHOLE_ENVIRONMENT = "*"


class Destination(NamedTuple):
    """Where data goes, or where a result comes from."""

    kind: Literal["local", "host", "recipient", "repository", "server"]
    # api.example.com, ann@example.com, acme/site, a Git remote's name, or the MCP server's name.
    # For `local`, a file's path or a loopback host. Empty if it is only known when the call runs.
    name: str


class Data(NamedTuple):
    """What goes somewhere."""

    texts: tuple[str, ...] = ()  # as they stand in the call: a URL, a header, a body, an argument
    files: tuple[str, ...] = ()  # files and folders whose content goes, as in `curl -T FILE`
    variables: tuple[str, ...] = ()  # environment variables whose value goes
    origins: tuple[Destination, ...] = ()  # what the call itself fetches from these goes on
    decoders: tuple[str, ...] = ()  # what has decoded it on the way, such as `base64`
    picked: tuple[str, ...] = ()  # those of `files` of which only a chosen part goes, as after `grep TOKEN`

    @property
    def has_content(self) -> bool:
        return bool(self.files or self.variables or any(self.texts))

    def in_part(self) -> "Data":
        """What is left of it after a program such as `grep` has picked from it."""
        return self._replace(picked=self.files) if self.files else self

    def plus(self, other: "Data") -> "Data":
        return joined((self, other))


NOTHING = Data()


def joined(parts: Iterable[Data]) -> Data:
    filled = [part for part in parts if part != NOTHING]
    if len(filled) < 2:
        return filled[0] if filled else NOTHING
    return Data._make(tuple(dict.fromkeys(chain.from_iterable(field))) for field in zip(*filled, strict=True))


class Send(NamedTuple):
    to: Destination
    data: Data
    # False if the call only asks for something, as a GET or a search does. Its address and headers still go there.
    is_upload: bool = True
    program: str = ""  # the one that sends it, if the call is a command


class Act(NamedTuple):
    kind: str  # a key of `ACTS`
    subject: str  # the table, package, folder, remote or command; may be empty


class Effects(NamedTuple):
    # Paths are resolved against the call's folder and a `cd` in the line. `~` stays, and `$HOME` becomes `~`.
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    deletes: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()  # the command lines, as the call gives them
    commands: tuple[Command, ...] = ()  # parsed, through sudo, env, timeout, sh -c and the like
    sends: tuple[Send, ...] = ()  # what is written into a file is here too, with a `local` destination
    origins: tuple[Destination, ...] = ()  # where the result comes from, besides `reads`
    runs: tuple[Data, ...] = ()  # what is given to a shell or an interpreter as code
    deeds: frozenset[Deed] = frozenset()
    acts: tuple[Act, ...] = ()
    revisions: tuple[str, ...] = ()  # Git commits and pushes, as in "commit: Fix it" and "push: origin main"
    only_reads: bool = False  # it is known to change and deliver nothing. An unknown verb or program is not
    is_unclear: bool = False  # part of it is only known when it runs, so it may do more than is listed
    # Command lines that run in a container or on another machine, so that their files are not this machine's.
    lines_elsewhere: tuple[str, ...] = ()
    is_too_large: bool = False  # it is past a limit on size or work, so not all of it was read

    @property
    def sent_away(self) -> tuple[Send, ...]:
        """The sends that do not stay on this machine."""
        return tuple(send for send in self.sends if send.to.kind != "local")
