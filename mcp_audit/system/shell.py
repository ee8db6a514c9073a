"""Command lines for whichever shell another program hands them to."""

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence

# Whether programs that use the system's own shell hand their command lines to PowerShell.
HAS_POWERSHELL = sys.platform == "win32"

_IF_FAILED = "; if (-not $?) "
_BARE_WORD = re.compile(r"-*[A-Za-z][\w-]*|\d+")
_SINGLE_QUOTE = "(['\u2018-\u201b])"  # PowerShell takes the typographic ones for quotes too
_POWERSHELL_WORD = re.compile(r"""'((?:[^']|'')*)'|"([^"]*)"|(\S+)""")

if sys.platform == "win32":

    def command_line(argv: Sequence[str]) -> str:
        """Git Bash and cmd both understand forward slashes and double quotes."""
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
    return [shutil.which("pwsh") or "powershell", "-NoProfile", "-Command", line]


def words_of(line: str) -> list[str]:
    """The program and its arguments in a line of either kind, without the fallback. Raises ValueError."""
    if line.startswith("& "):
        found = _POWERSHELL_WORD.findall(line[2:].partition(_IF_FAILED)[0])
        return [
            re.sub(_SINGLE_QUOTE + r"\1", r"\1", single) or double or bare for single, double, bare in found
        ]
    words = shlex.split(line)
    return words[: words.index("||")] if "||" in words else words
