"""One program of a command line, and the words in which a reader of that program says what it does."""

import shlex
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple, Protocol

from mcp_audit.effects.model import NOTHING, Data, joined
from mcp_audit.effects.places import host_at, located
from mcp_audit.effects.shell.programs import SHELLS
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import FROM_XARGS, Command, Word
from mcp_audit.effects.tally import Tally

_DEVICE = regex(r"/dev/(?:null|zero|u?random|std(?:out|err)|tty|fd/[1-9]\d*)|(?i:\$null|nul)")
_SOCKET = regex(r"/dev/(?:tcp|udp)/(.+)/")
_MOST_REQUESTS = 200
_STANDARD_INPUT = ("-", "/dev/stdin", "/dev/fd/0")


class Line(Protocol):
    """What a program's words mean in the line that it is part of."""

    tally: Tally

    def data_in(self, word: Word) -> Data:
        """Its text, with the variables and the output of the substitutions that it holds."""

    def spellings(self, word: Word) -> list[str]:
        """Its text with each value that the line gives its variables."""

    def setting(self, variable: str) -> Word | None:
        """What the line sets the variable to."""

    def feed(self, substitution: str, data: Data) -> None:
        """Give data to the commands in `>(…)`."""

    def read_wrapped(self, command: Command, run: "Run") -> Data:
        """Read a command that the program runs, and that the parser could not be sure of. Returns its output."""

    def read_nested(self, text: str, run: "Run", is_windows: bool = False) -> Data:
        """Read a line that the program runs. Returns its output."""


class Options(NamedTuple):
    given: list[tuple[str, Word]]  # an option that takes no value has an empty word
    operands: list[Word]

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.given)

    def values(self, *names: str) -> list[Word]:
        return [value for name, value in self.given if name in names]

    def text(self, *names: str) -> str:
        """The last value of the option; empty if it has none."""
        return next((value.text for name, value in reversed(self.given) if name in names), "")

    @property
    def texts(self) -> list[str]:
        return [word.text for word in self.operands]


_NO_VALUE = Word("")


class Run:
    """`words` follow the program's name. A reader's calls of `read`, `write` and the rest go into the tally."""

    def __init__(
        self, program: str, words: Sequence[Word], input: Data, folder: str | None, line: Line
    ) -> None:
        self.program, self.words, self.input, self.folder, self.line = program, words, input, folder, line
        self.tally = line.tally

    def options(self, valued: Container[str] = (), ends_at_operand: bool = False) -> Options:
        """The words as getopt reads them. `valued` are the options that take a value."""
        given: list[tuple[str, Word]] = []
        operands: list[Word] = []
        words = iter(self.words)
        for word in words:
            text = word.text
            if text[:1] != "-" or text == "-":
                operands += [word, *words] if ends_at_operand else [word]
            elif text == "--":
                operands += words
            elif text in valued:
                given.append((text, next(words, _NO_VALUE)))
            elif text[1] == "-":
                name, _, value = text.partition("=")
                given.append((name, word._replace(text=value)))
            else:
                for n, letter in enumerate(text[1:20], 2):
                    if "-" + letter in valued:
                        attached = word._replace(text=text[n:]) if text[n:] else next(words, _NO_VALUE)
                        given.append(("-" + letter, attached))
                        break
                    given.append(("-" + letter, _NO_VALUE))
        return Options(given, operands)

    def parameters(self, switches: Container[str] = ()) -> Options:
        """The words as PowerShell reads them: `-Name value` in any letter case, unless it is one of `switches`."""
        given: list[tuple[str, Word]] = []
        operands: list[Word] = []
        words = iter(self.words)
        for word in words:
            name = word.text.lower()
            if name[:1] != "-":
                operands.append(word)
            else:
                given.append((name, _NO_VALUE if name in switches else next(words, _NO_VALUE)))
        return Options(given, operands)

    def data(self, words: Sequence[Word]) -> Data:
        if all(word.known for word in words):
            return Data(tuple([word.text for word in words if word.text]))
        parts = [self.line.data_in(word) for word in words]
        has_input = any(not word.known and (word.text == FROM_XARGS or "{}" in word.text) for word in words)
        return joined([*parts, self.input] if has_input else parts)

    def paths(self, word: Word) -> list[str]:
        if word.text in (FROM_XARGS, "{}") and not word.known:
            names = [name for text in self.input.texts[:100] for name in text.split(maxsplit=100)[:100]]
        else:
            names = self.line.spellings(word)
        paths = [located(name, self.folder) for name in names if name]
        self.tally.charge(paths)
        return paths

    def read(self, words: Sequence[Word]) -> Data:
        """The content of the files."""
        return joined([self._read(word) for word in words])

    def read_or_input(self, words: Sequence[Word]) -> Data:
        return self.read(words) if words else self.input

    def _read(self, word: Word) -> Data:
        if word.text in _STANDARD_INPUT:
            return self.input
        if word.text.startswith(("<(", "(")):
            return self.line.data_in(word)._replace(texts=())
        if socket := _SOCKET.match(word.text):
            return self._use_socket(socket[1], NOTHING)
        return joined([self.tally.read(path) for path in self.paths(word) if not _DEVICE.fullmatch(path)])

    def write(self, words: Sequence[Word], data: Data = NOTHING) -> None:
        for word in words:
            if word.text.startswith(">("):
                self.line.feed(word.text, data)
            elif socket := _SOCKET.match(word.text):
                self._use_socket(socket[1], data)
            elif word.text != "-" and not _DEVICE.fullmatch(word.text):
                for path in self.paths(word):
                    self.tally.write(path, data)

    def _use_socket(self, host: str, data: Data) -> Data:
        """bash opens a connection for a redirection to `/dev/tcp/HOST/PORT`."""
        outer, self.tally.program = self.tally.program, "/dev/tcp"
        answer = (self.tally.deliver if data.has_content else self.tally.send)(host_at(host), data)
        self.tally.program = outer
        return answer

    def delete(self, words: Sequence[Word], is_recursive: bool = False) -> None:
        for path in (path for word in words for path in self.paths(word)):
            self.tally.delete(path)
            if is_recursive:
                self.tally.act("deletes_folder", path)

    def run_elsewhere(self, words: Sequence[Word], by_shell: bool = False) -> None:
        """A command for a container or another machine. `by_shell` if its words are joined and parsed again there."""
        texts = [word.text for word in words]
        if texts:
            self.tally.lines_elsewhere.append(" ".join(texts) if by_shell else shlex.join(texts))
        if not texts or Command(tuple(words)).program in SHELLS:
            self.tally.lines_elsewhere += filter(None, self.input.texts)

    def request(self, address: Word, data: Data, method: str = "GET") -> Data:
        """Returns the answer."""
        if len(self.tally.sends) > _MOST_REQUESTS:
            self.tally.is_unclear = True
            return NOTHING
        urls = self.line.spellings(address)
        data = Data(tuple(urls)).plus(self.data([address])).plus(data)
        return joined([self.tally.request(url, data, method) for url in urls if url])


# Says what a program does, and returns what it prints.
Reader = Callable[[Run], Data]


def each(programs: str, reader: Reader) -> dict[str, Reader]:
    return dict.fromkeys(programs.split(), reader)
