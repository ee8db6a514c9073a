"""What a command line does: each step in its folder, with the data that pipes and substitutions bring to it."""

import re
from itertools import islice
from typing import Any

from mcp_audit.effects.model import NOTHING, Data, joined
from mcp_audit.effects.places import located
from mcp_audit.effects.programs import read_program
from mcp_audit.effects.programs.acts import note_acts
from mcp_audit.effects.programs.code import read_code
from mcp_audit.effects.programs.run import Run
from mcp_audit.effects.shell import windows
from mcp_audit.effects.shell.parsing import LONGEST_LINE, parse, read_script
from mcp_audit.effects.shell.programs import WINDOWS_SHELLS, WRAPPERS
from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import MOST_MOVES, Command, Script, Step, Word, program_name
from mcp_audit.effects.tally import Tally

_VARIABLE = regex(r"\$\{?(?:(?i:env):)?([A-Za-z_]\w*)(?:[:#%/-][^{}]{0,200}\}|\})?|%([A-Za-z_]\w*)%")
# These are in every shell, and give nothing away.
_PLAIN_VARIABLES = frozenset(
    {"HOME", "PWD", "OLDPWD", "RANDOM", "TMPDIR", "USERPROFILE", "null", "true", "false"}
)
_NO_QUOTES = str.maketrans("", "", '"\\')
_MOVES = frozenset({"cd", "pushd", "popd", "chdir", "set-location"})
# Limits that keep the work in step with the line's length.
_MOST_STEPS = 2000
_MOST_SUBSTITUTIONS = _MOST_VALUES = 200
_MOST_SPELLINGS = 16
_DEEPEST = 24


def read_command(line: Any, owner: dict[str, Any], folder: str | None, tally: Tally) -> None:
    """`line` is a command argument, and `owner` the object that holds it, perhaps beside `args` and `shell`."""
    more = owner.get("args") or []
    parts = [*(line if isinstance(line, list) else [line]), *(more if isinstance(more, list) else [more])]
    text = " ".join(map(str, parts)).strip()
    tally.lines.append(text)
    tally.charge([text[:LONGEST_LINE]], is_parsed=True)
    shell = owner.get("shell")
    is_windows = (
        program_name(shell) in WINDOWS_SHELLS if isinstance(shell, str) else windows.is_for_windows(text)
    )
    _Line(windows.parse(text) if is_windows else read_script(line, owner), folder, tally).read()


def read_inline_code(code: str, folder: str | None, tally: Tally) -> None:
    """For a tool that runs Python or JavaScript."""
    read_code(Data((code,)), Run("", (), NOTHING, folder, _Line(Script(), folder, tally)))


class _Line:
    """The `run.Line` of one script. Each step is read once: in its turn, or earlier if its output is needed."""

    def __init__(
        self, script: Script, folder: str | None, tally: Tally, input: Data = NOTHING, depth: int = 0
    ):
        self.tally, self._script, self._folder, self._depth = tally, script, folder, depth
        self._steps = sorted(script.steps[:_MOST_STEPS], key=lambda step: step.at)
        self._moves = [step for step in self._steps if step.commands and step.commands[-1].program in _MOVES]
        # By channel: the steps that will write to it, and what has been written.
        self._writers: dict[int, list[Step]] = {}
        self._channels: dict[int, list[Data]] = {}
        substitutions = islice(script.substitutions.items(), _MOST_SUBSTITUTIONS)
        self._substitutions = [(text.translate(_NO_QUOTES), channel) for text, channel in substitutions]
        self._input = input
        self._done: set[int] = set()
        self._data_of: dict[str, Data] = {}  # by variable
        for step in self._steps:
            self._writers.setdefault(step.plumbing.output, []).append(step)

    def read(self) -> Data:
        """Returns the line's output."""
        script = self._script
        self.tally.is_unclear |= bool(script.unclear) or len(self._moves) > MOST_MOVES
        if script.is_too_large or len(script.steps) > _MOST_STEPS:
            self.tally.note_too_large()
        self.tally.commands += script.commands
        for step in self._steps:
            self._read_step(step)
        return self._channel(0) if self._depth else NOTHING

    def data_in(self, word: Word) -> Data:
        if word.known:
            return Data((word.text,))
        parts, rest = [Data((word.text,))], word.text.translate(_NO_QUOTES)
        for text, channel in self._substitutions:
            if text in rest:
                rest = rest.replace(text, " ")
                parts.append(self._channel(channel))
        return joined(
            parts + [self._variable(dollar or percent) for dollar, percent in _VARIABLE.findall(rest)]
        )

    def spellings(self, word: Word) -> list[str]:
        texts = [word.text]
        for found in list(_VARIABLE.finditer(word.text))[:_MOST_SPELLINGS] if not word.known else ():
            if values := self._script.values.get(found[1]):
                given = [_unquoted(value).text[:4096] for value in values[:_MOST_SPELLINGS]]
                texts = [text.replace(found[0], value, 1) for text in texts for value in given]
                del texts[_MOST_SPELLINGS:]
        self.tally.charge(texts)
        return texts

    def setting(self, variable: str) -> Word | None:
        return _unquoted(self._script.values[variable][-1]) if variable in self._script.values else None

    def feed(self, substitution: str, data: Data) -> None:
        self._channels.setdefault(self._script.substitutions.get(substitution, -1), []).append(data)

    def read_wrapped(self, command: Command, run: Run) -> Data:
        if self._depth >= _DEEPEST:
            self.tally.is_unclear = True
            return NOTHING
        self._depth += 1
        self.tally.commands.append(command)
        output = self._read_program(command, run, is_covered=False)
        self._depth -= 1
        return output

    def read_nested(self, text: str, run: Run, is_windows: bool = False) -> Data:
        if self._depth >= _DEEPEST or len(self.tally.commands) > _MOST_STEPS:
            self.tally.note_too_large()
            return NOTHING
        self.tally.charge([text[:LONGEST_LINE]], is_parsed=True)
        script = windows.parse(text) if is_windows else parse(text)
        # A line of its own counts for several levels, since its text is parsed once more.
        return _Line(script, run.folder, self.tally, run.input, self._depth + 6).read()

    def _variable(self, name: str) -> Data:
        if name not in self._script.values and name not in self._data_of:
            return NOTHING if name in _PLAIN_VARIABLES else Data(variables=(name,))
        if name not in self._data_of and self._depth < _DEEPEST:
            # This is what it means in its own value, as in `X="$X:more"`.
            self._data_of[name] = Data(variables=(name,))
            values = self._script.values[name][:_MOST_VALUES]
            self._depth += 1
            self._data_of[name] = joined([self.data_in(value) for value in values])
            self._depth -= 1
        return self._data_of.get(name, NOTHING)

    def _channel(self, number: int) -> Data:
        """What is written to it. A substitution stands after the command that uses it, so it may be unread yet."""
        if self._depth >= _DEEPEST:
            self.tally.is_unclear = True
        else:
            self._depth += 1
            for step in self._writers.pop(number, ()):
                self._read_step(step)
            self._depth -= 1
        self._channels[number] = [data := joined(self._channels.get(number, ()))]
        return data

    def _read_step(self, step: Step) -> None:
        if id(step) in self._done:
            return
        self._done.add(id(step))
        plumbing = step.plumbing
        input = self._channel(plumbing.input) if plumbing.input else self._input
        for redirect in plumbing.redirects:
            if redirect.operator == "<":
                input = self._shell(step, redirect.at, input).read([_unquoted(redirect.word)])
            elif redirect.operator == "<<":
                input = self.data_in(redirect.word)
        shell = self._shell(step, None, input)
        last = step.commands[-1] if step.commands else None
        printed = []
        for command in step.commands:
            is_covered = step.runs_a_line or (command is not last and command.program in WRAPPERS)
            printed.append(self._read_program(command, shell, is_covered))
        output = joined(printed) if printed else shell.input
        if last and last.program == "exec":  # it opens files for the rest of the line
            self._input = self._input.plus(input)
        for operator, word, at in plumbing.redirects:
            if operator == ">":
                self._shell(step, at, NOTHING).write([_unquoted(word)], output)
                output = NOTHING
            elif operator == "2>":
                self._shell(step, at, NOTHING).write([_unquoted(word)])
        self._channels.setdefault(plumbing.output, []).append(output)

    def _shell(self, step: Step, at: int | None, input: Data) -> Run:
        """The shell itself, at the step or at another place in the line."""
        folder = self._folder_at(step.at if at is None else at, step) if self._moves else self._folder
        return Run("", (), input, folder, self)

    def _read_program(self, command: Command, shell: Run, is_covered: bool) -> Data:
        """`is_covered` is for a wrapper or `sh -c`, whose work is done by the commands that were found inside it."""
        program, tally = command.program, self.tally
        if not command.words[0].known:
            # `$(curl …)` as a command runs what it prints.
            code = self.data_in(command.words[0])
            tally.runs += [code] if code.origins or code.decoders else []
        elif "/" in (path := command.words[0].text) or "\\" in path:
            # A program that this very call has written.
            code = tally.content_of(located(path, shell.folder))
            tally.runs += [code] if any(code) else []
        words = [word if word.known else _unquoted(word) for word in command.words[1:]]
        run = Run(program, words, shell.input, shell.folder, self)
        note_acts(run)
        if is_covered or "=" in program:  # the latter is an assignment
            return NOTHING
        outer, tally.program = tally.program, program
        output = read_program(run)
        if program == "read":  # it sets variables to its input
            self._data_of |= {word.text: run.input for word in run.words}
        tally.program = outer
        return output

    def _folder_at(self, at: int, step: Step) -> str | None:
        """The folder at that place in the line, if every `cd` before it succeeds. None if that is not known."""
        folder = self._folder
        for move in self._moves[:MOST_MOVES]:
            if move is step:
                break
            if move.at <= at and (move.reach is None or at in move.reach):
                command = move.commands[-1]
                words = [word for word in command.words[1:] if word.text == "-" or word.text[:1] != "-"]
                target = self.spellings(_unquoted(words[-1]))[0] if words else "~"
                is_known = command.program != "popd" and target != "-"
                folder = located(target, folder) if is_known else None
                self.tally.charge([folder or ""])
        return folder


def _unquoted(word: Word) -> Word:
    """The parser leaves the double quotes on a word that holds an expansion."""
    return word if word.known else word._replace(text=re.sub(r'\\(")|"', r"\1", word.text))
