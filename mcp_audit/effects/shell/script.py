"""The parts of a command line."""

import re
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from mcp_audit.effects.shell.regex import regex

_ASSIGNMENT = regex(r"([A-Za-z_]\w*)\+?=", re.ASCII)
# Most variables can change what a program runs (PATH, LD_PRELOAD, GIT_PAGER). These, and locals, cannot.
_INERT_VARIABLE = regex(
    r"CI|DEBUG|FORCE_COLOR|LANG|LC_\w+|NODE_ENV|NO_COLOR|PYTHONUNBUFFERED|RUST_BACKTRACE|RUST_LOG|TERM|TZ"
    r"|(?!(?:cd|f)?path$|npm_|\w+_proxy$)[a-z_][a-z0-9_]*"
)

# The text of a word that stands for what `xargs` takes from its input.
FROM_XARGS = "…"

# Of a line's `cd` commands, only so many are followed.
MOST_MOVES = 64

_DEVICES = regex(r"/dev/(null|stdin|stdout|stderr|tty|fd/\d+)")


class Word(NamedTuple):
    text: str  # with quotes removed; expansions stay as they were written
    known: bool = True  # False if an expansion or substitution decides it
    glob: bool = False  # the shell may replace it with file names

    @property
    def literal(self) -> bool:
        return self.known and not self.glob

    @property
    def variable(self) -> str | None:
        """The name, if this has the form of an assignment."""
        match = _ASSIGNMENT.match(self.text)
        return match[1] if match else None


Words = tuple[Word, ...]


class Command(NamedTuple):
    words: Words
    # False if allowing another command covers it: `env` in `env ls`, `pytest` in `uv run pytest`.
    needs_allow: bool = True

    @property
    def program(self) -> str:
        """The first word without its folder, in the spelling that every file system would accept."""
        first = self.words[0]
        if first.text.isalpha():
            return first.text.lower()
        return first.text.lower() if first.variable else program_name(first.text)


class FileUse(NamedTuple):
    word: Word
    action: str  # read_file or write_file
    certain: bool  # a redirection; an operand only may be a file
    at: int | None = None  # where in the line; None if it may be used at any time


class Move(NamedTuple):
    """A `cd` or its like."""

    folder: Word
    possible: range | None = None  # the part of the line that may run in the new folder; None for all of it
    sure: range = range(0)  # the part that runs only if the move has succeeded


class Redirect(NamedTuple):
    operator: str  # `<` and `>` for the usual input and output, `<<` for given text, `2>` for other output
    word: Word
    at: int | None = None  # where the statement that it belongs to begins, in the outermost line


class Plumbing(NamedTuple):
    """Where a command's input comes from and its output goes. A pipe or a substitution is a numbered channel."""

    input: int = 0  # 0 for none
    output: int = 0  # 0 for the call's result
    redirects: tuple[Redirect, ...] = ()

    def redirected(self, more: tuple[Redirect, ...], at: int | None) -> "Plumbing":
        if not more:
            return self
        return Plumbing(self.input, self.output, self.redirects + tuple(one._replace(at=at) for one in more))


class SimpleCommand(NamedTuple):
    words: Words
    fed_by: Words = ()  # the command that is piped into it, if that is a simple one
    at: int | None = None  # these three are for `FileUse` and `Move`
    possible: range | None = None
    sure: range = range(0)
    plumbing: Plumbing = Plumbing()


class Step(NamedTuple):
    """One simple command in its place in the line."""

    commands: tuple[Command, ...]  # itself first, and then those that it wraps
    plumbing: Plumbing
    at: int = 0  # where in the outermost line
    reach: range | None = None  # for a `cd`, the part of that line which it affects; None for all the rest
    runs_a_line: bool = False  # such as `sh -c`; that line's commands are steps of their own


class Script:
    def __init__(self, unclear: Iterable[str] = ()) -> None:
        self.commands: list[Command] = []  # an assignment that could change what runs counts as one
        self.steps: list[Step] = []
        # The files of the redirections. `operands.files_of` adds those that commands name.
        self.files: list[FileUse] = []
        self.openers: list[tuple[Command, int | None]] = []  # those that may open their operands, and where
        self.moves: list[Move] = []
        self.unclear = list(unclear)
        self.is_too_large = False  # so that some or all of it was not read
        self.values: dict[str, list[Word]] = {}  # what the line may set each variable to
        self.substitutions: dict[str, int] = {}  # the channel of each `$(…)` and `<(…)`, by its text
        self.new_channel = count(1).__next__

    def note_too_large(self, why: str) -> None:
        self.unclear.append(why)
        self.is_too_large = True

    def moves_before(self, use: FileUse) -> list[tuple[Word, bool]]:
        """The folders that may have been entered when the file is used, in order, and whether each surely was."""
        return [
            (move.folder, use.at is not None and use.at in move.sure)
            for move in self.moves
            if use.at is None or move.possible is None or use.at in move.possible
        ]

    def assign(self, word: Word, values: Iterable[Word] = ()) -> None:
        """`word` is `NAME=VALUE`, or `NAME=` for a loop over `values`."""
        given = list(values) or [word._replace(text=word.text.partition("=")[2])]
        self.values.setdefault(word.variable or "", []).extend(given)
        if not _INERT_VARIABLE.fullmatch(word.variable or ""):
            self.commands.append(Command((word,)))


def is_device(path: str) -> bool:
    return bool(_DEVICES.fullmatch(path))


def program_name(path: str) -> str:
    return path.replace("\\", "/").rpartition("/")[2].lower().removesuffix(".exe")


def without_version(program: str) -> str:
    """`python3.12` is `python`."""
    return program.rstrip("0123456789.")
