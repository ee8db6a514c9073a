"""Command lines for whichever shell another program hands them to."""

import os
import re
import shlex
import sys
from collections.abc import Sequence

# Whether programs that use the system's own shell hand their command lines to PowerShell.
HAS_POWERSHELL = sys.platform == "win32"

_IF_FAILED = "; if (-not $?) "
_BARE_WORD = re.compile(r"-*[A-Za-z][\w-]*|\d+")
_SINGLE_QUOTE = "(['\u2018-\u201b])"  # PowerShell takes the typographic ones for quotes too
_POWERSHELL_WORD = re.compile(r"""'((?:[^']|'')*)'|"([^"]*)"|(\S+)""")

_CMD_BARE_WORD = re.compile(r"[\w#$*+\-./:?@\\]+", re.ASCII)
_CMD_LONGEST_LINE = 8191
# cmd has no escape for `%` within quotes. An empty slice of %cd% after each one keeps it from naming a variable.
_CMD_PERCENT = "%%cd:~,%"

if sys.platform == "win32":

    def command_line(argv: Sequence[str]) -> str:
        """Git Bash and cmd both understand forward slashes and double quotes."""
        import subprocess

        return subprocess.list2cmdline([word.replace("\\", "/") for word in argv])

    def or_else(line: str, fallback: Sequence[str]) -> str:
        """Windows PowerShell has no `||`, so there is no fallback."""
        return line

else:

    def command_line(argv: Sequence[str]) -> str:
        return shlex.join(argv)

    def or_else(line: str, fallback: Sequence[str]) -> str:
        """A line that runs `fallback` if `line` fails."""
        return f"{line} || {shlex.join(fallback)}"


def powershell_words(argv: Sequence[str]) -> str:
    return " ".join(word if _BARE_WORD.fullmatch(word) else _in_single_quotes(word) for word in argv)


def _in_single_quotes(word: str) -> str:
    doubled = re.sub(_SINGLE_QUOTE, r"\1\1", word)
    return f"'{doubled}'"


def powershell_line(words: str, fallback: Sequence[str] | None) -> str:
    """Without `&`, a line that begins with a quoted path is only a string. `fallback` runs if the program fails."""
    line = f"& {words.removeprefix('& ')}"
    return f"{line}{_IF_FAILED}{{ {powershell_words(fallback)} }}" if fallback else line


def in_powershell(line: str) -> list[str]:
    import shutil

    return [shutil.which("pwsh") or "powershell", "-NoProfile", "-Command", line]


def batch_file_line(argv: Sequence[str]) -> str:
    """The command line that runs a `.cmd` or `.bat` file with exactly these arguments. Raises ValueError.

    Windows runs such a file through cmd, which would act on `&`, `^` and `%` in arguments quoted the usual way.
    """
    # An argument may be a secret, so an error gives only its position.
    for position, word in enumerate(argv):
        if re.search(r"[\r\n\0]", word):
            raise ValueError(
                f"argument {position} has a line break or NUL, which a .cmd or .bat file cannot be given; "
                "remove it, or start the program that the file runs"
            )
    cmd = os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "System32", "cmd.exe")
    # /d skips the user's AutoRun commands, /e:on allows the slice of %cd%, and /v:off leaves `!` alone.
    line = f'"{cmd}" /d /e:on /v:off /s /c "{" ".join(map(_cmd_word, argv))}"'
    if len(line) > _CMD_LONGEST_LINE:
        raise ValueError(
            f"its command line is over the {_CMD_LONGEST_LINE} characters that a .cmd or .bat file can be given; "
            "shorten it, or start the program that the file runs"
        )
    return line


def _cmd_word(word: str) -> str:
    if _CMD_BARE_WORD.fullmatch(word):
        return word
    # A quote is doubled, since cmd would take \" for the end of the quoted text. Backslashes before any quote are
    # doubled too, for the program to which the file passes its arguments.
    escaped = re.sub(r'(?<!\\)(\\*)("|\Z)', r"\1\1\2\2", word)
    return '"' + escaped.replace("%", _CMD_PERCENT) + '"'


def words_of(line: str) -> list[str]:
    """The program and its arguments in a line of either kind, without the fallback. Raises ValueError."""
    if line.startswith("& "):
        found = _POWERSHELL_WORD.findall(line[2:].partition(_IF_FAILED)[0])
        return [
            re.sub(_SINGLE_QUOTE + r"\1", r"\1", single) or double or bare for single, double, bare in found
        ]
    words = shlex.split(line)
    return words[: words.index("||")] if "||" in words else words
