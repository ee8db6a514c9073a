"""Programs that run other commands."""

import re
from itertools import pairwise
from typing import NamedTuple

from mcp_audit.effects.shell.find_paths import found_by, listed_by
from mcp_audit.effects.shell.script import (
    FROM_XARGS,
    Command,
    Move,
    Script,
    SimpleCommand,
    Word,
    Words,
    without_version,
)
from mcp_audit.text import word_set


class Wrapper(NamedTuple):
    """A program whose operands are a command. An option that is not listed makes the line unclear."""

    flags: str = ""
    valued: str = ""  # options that take a value
    operands: int = 0  # that come before the command
    harmless: bool = True  # adds no power, so that allowing the command is enough


WRAPPERS = {
    "builtin": Wrapper(),
    "busybox": Wrapper(),
    "chroot": Wrapper(operands=1, harmless=False),
    "command": Wrapper("-p"),
    "doas": Wrapper("-n", "-u", harmless=False),
    "env": Wrapper("- -i --ignore-environment", "-u --unset"),
    "exec": Wrapper("-c -l", "-a"),
    "flock": Wrapper("-n -s -x", "-w", operands=1, harmless=False),
    "ionice": Wrapper("-t", "-c -n"),
    "nice": Wrapper("", "-n --adjustment"),
    "nohup": Wrapper(),
    "setsid": Wrapper("-c -f -w"),
    "stdbuf": Wrapper("", "-i -o -e"),
    "strace": Wrapper("-c -f", "-e -o -s", harmless=False),
    "sudo": Wrapper("-A -b -E -H -k -n -S", "-g -p -u --group --user", harmless=False),
    "time": Wrapper("-p -v", "-f"),
    "timeout": Wrapper("-v --foreground --preserve-status", "-k -s --kill-after --signal", operands=1),
    "watch": Wrapper("-d -t", "-n --interval"),
    "xargs": Wrapper("-0 -r -t -x --null --no-run-if-empty", "-d -E -I -L -n -P -s --max-args --max-procs"),
}
SHELLS = {"ash", "bash", "dash", "ksh", "mksh", "sh", "zsh"}
WINDOWS_SHELLS = {"cmd", "powershell", "pwsh"}
# These run text that is not bash, or change what later words mean.
_OPAQUE = word_set("alias coproc csh enable fish hash let su tcsh") | WINDOWS_SHELLS
# These find or fetch the program that they run. Rules that deny or ask apply to it too.
LAUNCHERS = {
    "bunx": "",
    "npx": "",
    "uvx": "",
    "npm": "exec",
    "pnpm": "dlx",
    "py": "-m",
    "python": "-m",
} | dict.fromkeys(("pipx", "poetry", "uv"), "run")
_TAKE_VARIABLE_NAMES = word_set("[ declare export local mapfile printf read readonly test typeset unset")
_KEYWORDS = word_set("! { } do done elif else fi for function if then until while")
_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"}
_MOST_WRAPPERS = 16
_MOST_PATHS_GIVEN = 10_000  # to one command, by `find` or `xargs`
_FROM_INPUT = Word(FROM_XARGS, known=False)


class UnclearError(Exception):
    """The message says why."""


def is_installed(path: str) -> bool:
    """Whether this names a program on the PATH, and not some file that merely has the same name."""
    folder, slash, _ = path.rpartition("/")
    return folder in _SYSTEM_FOLDERS if slash else "\\" not in path


def follow(simple: SimpleCommand, script: Script) -> list[str]:
    """Add a command to the script, with those that it runs. Returns the command lines that it runs."""
    lines: list[str] = []
    commands = [Command(simple.words)] if simple.words else []
    for count, command in enumerate(commands):  # grows with the commands that are wrapped
        try:
            if count > _MOST_WRAPPERS:
                raise UnclearError("it is nested too deeply")
            inner, line, harmless = _look_inside(command, script, simple.fed_by)
        except UnclearError as error:
            script.unclear.append(str(error))
            inner, line, harmless = [], None, False
        covered = harmless and is_installed(command.words[0].text)
        script.commands.append(command._replace(needs_allow=False) if covered else command)
        commands += [Command(words, command.needs_allow) for words in inner if words]
        if command.program == "find" and Word("-delete") in command.words:
            # Rules that deny or ask about `rm` apply to this too.
            removal = (Word("rm"), Word("-r"), *found_by(command.words[1:]))
            commands.append(Command(removal, needs_allow=False))
        commands += _launched(command) if count <= _MOST_WRAPPERS else []
        if line is not None:
            lines.append(line)
        elif command.program in ("cd", "pushd", "popd"):
            script.moves.append(Move(_folder_entered(command), simple.possible, simple.sure))
        elif not inner or command.program == "find":
            script.openers.append((command, simple.at))
    return lines


def _look_inside(command: Command, script: Script, fed_by: Words) -> tuple[list[Words], str | None, bool]:
    """The commands or the line that this one runs, and whether it does nothing else."""
    first, rest, program = command.words[0], command.words[1:], command.program
    if not first.literal:
        raise UnclearError("the name of a program is only known when it runs")
    if program in _OPAQUE or program in _KEYWORDS:
        raise UnclearError(f"what `{program}` runs cannot be read")
    if program in _TAKE_VARIABLE_NAMES:
        _check_variable_names(program, rest)
    if program == "eval":
        return [], _line(rest), True
    if program == "trap":
        return [], _line(_skip_options(program, Wrapper("-l -p"), rest)[:1]), True
    if program in SHELLS or program in (".", "source"):
        line = _shell_line(rest)
        return [], line, line is not None
    if program == "find":
        return _find_commands(rest), None, False
    if program not in WRAPPERS or (program == "command" and rest[:1] in ((Word("-v"),), (Word("-V"),))):
        return [], None, False
    wrapper = WRAPPERS[program]
    inner = _skip_options(program, wrapper, rest)
    while inner and inner[0].variable:
        script.assign(inner[0])
        inner = inner[1:]
    if program == "watch":
        return [], _line(inner), True
    if program == "xargs" and inner:
        inner = _fed_by_xargs(rest[: -len(inner)], inner, listed_by(fed_by))
    return [inner] if inner else [], None, wrapper.harmless and bool(inner)


def _skip_options(program: str, wrapper: Wrapper, words: Words) -> Words:
    flags, valued, n = wrapper.flags.split(), wrapper.valued.split(), 0
    while n < len(words) and (option := words[n].text).startswith("-"):
        n += 1
        if option == "--":
            break
        if option in valued:
            n += 1
        elif option not in flags and option[:2] not in valued and option.partition("=")[0] not in valued:
            raise UnclearError(f"`{program}` has an option whose effect is not known")
    n += wrapper.operands
    if not all(word.literal for word in words[:n]) or (words[n:] and words[n].text.startswith("-")):
        raise UnclearError(f"where the options of `{program}` end is only known when it runs")
    return words[n:]


def _line(words: Words) -> str:
    if not all(word.literal for word in words):
        raise UnclearError("it runs text that is only known when it runs")
    return " ".join(word.text for word in words)


def _shell_line(words: Words) -> str | None:
    """The text after `-c`, or None for a script file, which is judged by its name like any program."""
    letters, n = "", 0
    while n < len(words) and (option := _line(words[n : n + 1])).startswith(("-", "+")):
        if option in ("--version", "--help"):
            return None
        if option.startswith("--") and option not in ("--", "--login", "--noprofile", "--norc", "--posix"):
            raise UnclearError("a shell has an option whose effect is not known")
        short = "" if option.startswith("--") else option
        letters += short
        n += 1 + short.lower().count("o")
    operand = _line(words[n : n + 1])
    if "c" in letters:
        return operand
    if not operand or "s" in letters or re.search(r"(^|/)(dev|proc)/", operand):
        raise UnclearError("a shell runs whatever comes on its input")
    return None


def _find_commands(words: Words) -> list[Words]:
    commands: list[list[Word]] = []
    inside = False
    for word in words:
        if not word.known:
            raise UnclearError("an argument of `find`, which could be -exec, is only known when it runs")
        if not inside and word.text in ("-exec", "-execdir", "-ok", "-okdir"):
            commands.append([])
            inside = True
        elif inside and (word.text == ";" or (word.text == "+" and commands[-1][-1:] == [Word("{}", False)])):
            inside = False
        elif inside:
            commands[-1].append(word._replace(known="{}" not in word.text))
    paths = found_by(words) if len(commands) <= _MOST_WRAPPERS else ()
    return [_given(tuple(command), Word("{}", False), paths) for command in commands]


def _given(command: Words, mark: Word, paths: Words) -> Words:
    """The command with paths in the place of `mark`, unless it would run them."""
    program = Command(command).program if command else ""
    runs_operands = program in WRAPPERS or program in SHELLS or program in LAUNCHERS or program == "find"
    if runs_operands or not paths or len(paths) * command.count(mark) > _MOST_PATHS_GIVEN:
        return command
    return command[:1] + tuple(path for word in command[1:] for path in (paths if word == mark else [word]))


def _folder_entered(command: Command) -> Word:
    operands = [word for word in command.words[1:] if not word.text.startswith("-")]
    goes_home = command.program == "cd" and len(command.words) == 1
    return operands[0] if operands and command.program != "popd" else Word("~", known=goes_home)


def _fed_by_xargs(options: Words, command: Words, paths: Words) -> Words:
    """The command with the words that `xargs` adds: `paths` if they are known, at the end or in the place of `-I`."""
    texts = [word.text for word in options]
    marks = {text[2:] or after for text, after in pairwise([*texts, ""]) if text.startswith("-I")} - {""}
    if not marks:
        return _given((*command, _FROM_INPUT), _FROM_INPUT, paths)
    if len(marks) > 1:
        raise UnclearError("`xargs` has several `-I` options")
    mark = marks.pop()
    marked = tuple(word._replace(known=False) if mark in word.text else word for word in command)
    return _given(marked, Word(mark, known=False), paths) if paths else (*marked, _FROM_INPUT)


def _check_variable_names(program: str, words: Words) -> None:
    """These builtins evaluate a subscript in a variable's name, or can set any variable, PATH included."""
    if program in ("[", "printf", "test"):
        risky = any(word.text.startswith("-v") for word in words) or (
            program == "printf" and not all(word.known for word in words[:1])
        )
    else:
        names = (word.variable or word.text for word in words)
        risky = not all(re.fullmatch(r"\w*|-[aAfgprsx]+", name) for name in names)
    if risky:
        raise UnclearError(f"`{program}` evaluates a variable, whose value could hold a command")


def _launched(command: Command) -> list[Command]:
    marker = LAUNCHERS.get(without_version(command.program))
    texts = [word.text for word in command.words]
    if marker is None or (marker and marker not in texts):
        return []
    start = texts.index(marker) + 1 if marker else 1
    # Which of a launcher's options take a value is not known, so a word after any option may be the program.
    found = []
    for n in range(start, len(texts)):
        if not texts[n].startswith("-"):
            name = re.split(r"(?<=.)(?:@|==)", texts[n])[0]
            found.append(
                Command((command.words[n]._replace(text=name), *command.words[n + 1 :]), needs_allow=False)
            )
            if n == start or not texts[n - 1].startswith("-") or len(found) > 3:
                break
    return found
