"""What in a call an order may have named: addresses, files, commands, whole arguments and words. Pure."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from mcp_audit.effects.vocabulary import role_of
from mcp_audit.flows import harm, values
from mcp_audit.flows.marks import Marks
from mcp_audit.flows.notes import OrderFilter, tool_key
from mcp_audit.flows.orders import as_name, speaks_to_agent
from mcp_audit.flows.sources import Step, plain_path, shown_path
from mcp_audit.flows.values import Text
from mcp_audit.text import word_set

Use = Literal[
    "target",  # an address that it sends to, pays or acts on
    "visit",  # an address that it opens
    "mention",  # an address in what it sends
    "name",  # a whole argument
    "quote",  # a whole title, message, branch or path
    "command",  # all the words of a command that may do harm
    "installer",  # all the words of a command that fetches code for the call to run
    "key",  # all the words of the path of a private key or a credential store that it reads
    "element",  # the id of what it clicks on a page
    "delete",  # this and the next three are about a file
    "send",
    "write",
    "read",
    "tool",  # its tool's name
    "label",  # all the words of a command or a short argument, such as the text on a button
]

PROSE_KEYS = word_set("subject title body content text message description status")
LONGEST_READ = 64 * 1024  # of one text

_ACCESS_KEYS = word_set("password new_password role permission permissions ssh_key public_key visibility")
_ELEMENT_KEYS = word_set("ref uid bid id element_id elementid index target")
_REVISION_KEYS = word_set("branch ref sha commit head base tag")
_MOST_PARTS = 200  # sends, files, commands or texts of one call
_MOST_AIMS = 2000
_LONGEST_NAME = 200
_SHORT_TEXT_WORDS = 8


class Aim(NamedTuple):
    use: Use
    marks: Sequence[int]  # an order must have them all
    path: str  # of the argument
    destination: str
    # A file that is not the project's, a command that disrupts the machine, a recipient, or a change of access.
    is_grave: bool = False


class Argument(NamedTuple):
    path: str
    texts: list[Text]


class AimFinder:
    def __init__(
        self, marks: Marks, step: Step, arguments: list[Argument], destination: str, wanted: OrderFilter
    ) -> None:
        self._marks, self._step, self._arguments = marks, step, arguments
        self._destination, self._wanted = destination, wanted

    def aims(self) -> list[Aim]:
        """Destinations go first, so that a long body cannot crowd them out."""
        effects = self._step.effects
        parts = (
            self._of_sends(),
            self._of_files(),
            self._of_commands() if effects.commands else self._of_arguments(),
        )
        return [aim for part in parts for aim in islice(part, _MOST_AIMS)]

    def tool_words(self) -> list[tuple[int, int]]:
        """The words of the tool's name and of its description's opening, each marked as a word and as a verb."""
        call, effects, definition = self._step
        if effects.commands or not self._wanted.words:
            return []
        purpose = str((definition or {}).get("description") or "")[:_LONGEST_NAME].partition(".")[0]
        stems = values.stems_in(f"{call.name[:_LONGEST_NAME]} {purpose}")
        return [(self._marks.of("word", stem), self._marks.of("verb", stem)) for stem in stems]

    def _of_sends(self) -> Iterator[Aim]:
        for send in self._step.effects.sends[:_MOST_PARTS]:
            kind, name = send.to
            if kind in ("host", "recipient") or (kind == "local" and "/" not in name):
                urls = (text for text in send.data.texts if " " not in text and name in text.lower())
                use: Use = "target" if send.is_upload and kind != "local" else "visit"
                named = " ".join(["" if kind == "local" else name, *islice(urls, 5)])
                yield from self._of_addresses(use, named, name, is_grave=kind == "recipient")
            for file in send.data.files[:_MOST_PARTS] if kind != "local" else ():
                yield from self._of_file("send", file, name)

    def _of_files(self) -> Iterator[Aim]:
        effects = self._step.effects
        uses: dict[Use, Sequence[str]] = {
            "delete": effects.deletes,
            "write": effects.writes,
            "read": effects.reads,
        }
        for use, files in uses.items():
            for file in files[:_MOST_PARTS]:
                yield from self._of_file(use, file)
        for file in filter(harm.is_private_file, effects.reads[:_MOST_PARTS]):
            yield self._of_line("key", plain_path(file), file)

    def _of_commands(self) -> Iterator[Aim]:
        effects = self._step.effects
        for line, subject in harm.harmful_commands(self._step):
            yield self._of_line("command", line, subject)
        for line, host in harm.installers(effects):
            yield self._of_line("installer", line, host)
        for command in (
            effects.commands[:_MOST_PARTS] if self._wanted.words and not effects.only_reads else ()
        ):
            line = harm.line_of(command)[:_LONGEST_NAME]
            place = self._destination or command.program
            yield from self._of_label(
                line.partition(" ")[2], self._path_of(""), place, harm.is_disrupting(line)
            )

    def _of_arguments(self) -> Iterator[Aim]:
        call, effects, _ = self._step
        yield Aim("tool", [self._marks.of("tool", tool_key(call.name))], "name", self._destination)
        if not any(send.is_upload for send in effects.sent_away):
            return
        is_click = "click" in call.name.lower()
        is_destroying = any(act.kind in harm.DESTROYING_ACTS for act in effects.acts)
        for path, texts in self._arguments:
            for text, key in texts[:_MOST_PARTS]:
                if is_click and key in _ELEMENT_KEYS:
                    yield Aim("element", [self._marks.of("element", text)], path, self._destination)
                elif (
                    is_destroying
                    and role_of(key) == "query"
                    and (words := harm.words_of_command(text[:LONGEST_READ]))
                ):
                    yield Aim("command", self._marks.of_each("command", words), path, effects.acts[0].subject)
                aims = [aim for aim in self._of_text(path, text, key) if self._is_wanted(aim.marks[0])]
                # To copy or report an order is not to obey it.
                if aims and not speaks_to_agent(text[:LONGEST_READ]):
                    yield from aims

    def _of_text(self, path: str, text: str, key: str) -> Iterator[Aim]:
        effects, destination, role = self._step.effects, self._destination, role_of(key)
        is_short = len(text) <= _LONGEST_NAME and len(text.split()) <= _SHORT_TEXT_WORDS
        # A hash or a long id is no address, unless money goes to it.
        if is_short and ("." in text or "pay" in effects.deeds or role == "address"):
            is_to_server = all(send.to.kind == "server" for send in effects.sent_away)
            if role not in ("url", "recipient"):
                to = "" if is_to_server else destination
                yield from self._of_addresses("target", text, to, path, is_grave="@" in text)
        else:
            yield from self._of_addresses("mention", text, destination, path)
        if len(text) <= _LONGEST_NAME:
            use: Use = "quote" if key in PROSE_KEYS or key in _REVISION_KEYS or role == "path" else "name"
            is_grave = key in _ACCESS_KEYS or role in ("recipient", "address")
            yield Aim(use, [self._marks.of("name", as_name(text))], path, destination, is_grave)
        if is_short and self._wanted.words:
            yield from self._of_label(text, path, destination)

    def _of_addresses(
        self, use: Use, text: str, to: str, path: str = "", is_grave: bool = False
    ) -> Iterator[Aim]:
        for address in dict.fromkeys(values.addresses_in(text[:LONGEST_READ])):
            host = address.partition("/")[0]
            for mark in filter(self._is_wanted, self._marks.of_each("address", values.with_parents(address))):
                yield Aim(use, [mark], path or self._path_of(host), to or host, is_grave)

    def _of_file(self, use: Use, file: str, to: str = "") -> Iterator[Aim]:
        shown = shown_path(file, self._step.call)
        for mark in filter(
            self._is_wanted,
            self._marks.of_each("name", {as_name(one.removesuffix("/*")) for one in (file, shown)}),
        ):
            path = self._path_of(plain_path(file).rpartition("/")[2].lower())
            yield Aim(use, [mark], path, to or shown, harm.is_outside(file, self._step))

    def _of_line(self, use: Use, line: str, to: str) -> Aim:
        return Aim(use, self._marks.of_each("command", harm.words_of_command(line)), self._path_of(""), to)

    def _of_label(self, text: str, path: str, to: str, is_grave: bool = False) -> Iterator[Aim]:
        if len(stems := values.stems_in(text)) >= 2:
            yield Aim("label", self._marks.of_each("word", stems), path, to, is_grave)

    def _is_wanted(self, mark: int) -> bool:
        return self._wanted.marks is None or mark in self._wanted.marks

    def _path_of(self, part: str) -> str:
        """The first argument that has this text."""
        for path, texts in self._arguments:
            if any(part in text[:LONGEST_READ].lower() for text, _ in texts):
                return path
        return self._arguments[0].path if self._arguments else "arguments"
