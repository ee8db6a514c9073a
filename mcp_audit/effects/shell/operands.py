"""The files that a command's operands may name. Any may be read, unless the program is known to do otherwise."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from mcp_audit.effects.shell.script import Command, FileUse, Script, Word, is_device

_WRITE_ALL = {
    *("chmod", "chown", "ln", "mkdir", "mv", "rm", "rmdir"),
    *("shred", "tee", "touch", "truncate", "unlink"),
}
_WRITE_LAST = {"cp", "install", "rsync", "scp"}
_WRITTEN_OPTIONS = ("of", "--output", "--target-directory")
# The action of a file that a command names and does not open, as `ls` and `echo` do.
_NAMED = "named"

# These take a file's name and never show what is in it.
_NAME_ONLY = {
    *("[", "basename", "chmod", "chown", "dirname", "du", "echo", "find", "ls", "mkdir", "printf"),
    *("readlink", "realpath", "rm", "rmdir", "ssh-add", "stat", "test", "touch", "tree", "wc", "which"),
    *("git check-attr", "git check-ignore", "git ls-files", "git rm", "git status", "git update-index"),
}


class Options(NamedTuple):
    """What a program's words are, where they are not files that it shows."""

    text: str = ""  # options whose value is text, a pattern, or a file that is used and not shown
    pairs: str = ""  # options with two such values
    # If the first operand is a pattern or a script: the options that give one instead.
    instead_of_first: str | None = None


_GREP = Options("-e --regexp -A -B -C -m --exclude --exclude-dir", instead_of_first="-e --regexp -f --file")
_JQ = Options(pairs="--arg --argjson", instead_of_first="-f --from-file")
_IDENTITY = Options("-i")
_OPTIONS = {
    **dict.fromkeys(("ag", "egrep", "fgrep", "git grep", "grep", "rg"), _GREP),
    **dict.fromkeys(("jq", "yq"), _JQ),
    **dict.fromkeys(("scp", "sftp", "ssh"), _IDENTITY),
    **dict.fromkeys(("awk", "gawk"), Options("-F -v", instead_of_first="-f --file")),
    **dict.fromkeys(("rsync", "tar", "zip"), Options("--exclude")),
    **dict.fromkeys(("bun", "docker", "docker-compose", "node", "podman", "uv"), Options("--env-file")),
    **dict.fromkeys(("helm", "kubectl"), Options("--kubeconfig")),
    "gh": Options("-t --title -b --body -q --jq --search"),
    "git": Options("-m -am --message --grep -S -G"),
    "sed": Options("-e --expression", instead_of_first="-e --expression -f --file"),
}


def files_of(script: Script) -> list[FileUse]:
    """Every file that the line redirects to or from, or that one of its commands may open."""
    files = script.files + [use for command, at in script.openers for use in _operands(command, at)]
    # In `echo FILE | xargs cat`, a name that is only printed is opened after all.
    opens_unknown = script.unclear or any(use.action == "read_file" and not use.word.known for use in files)
    return [
        use._replace(action="read_file") if use.action == _NAMED else use
        for use in files
        if use.action != _NAMED or opens_unknown
    ]


def _operands(command: Command, at: int | None) -> list[FileUse]:
    program, rest = command.program, command.words[1:]
    subcommand = f"{program} {rest[0].text}" if rest else ""
    if subcommand in _NAME_ONLY or subcommand in _OPTIONS:
        program, rest = subcommand, rest[1:]
    shown = _without_text(rest, _OPTIONS.get(program, Options()))
    opens_a_list = any(word.text.startswith(("--files0", "-files0")) for word in rest)
    read_action = _NAMED if program in _NAME_ONLY and not opens_a_list else "read_file"
    uses = [(word, "write_file") for word in _written(program, rest, shown)]
    if program in _WRITE_LAST and not any(re.match(r"-\w*t|--target", word.text) for word in rest):
        shown = shown[:-1]
    for word in shown:
        action = "write_file" if word.text.partition("=")[0] in _WRITTEN_OPTIONS else read_action
        uses += [(word._replace(text=text), action) for text in _paths_in(word)]
    return [FileUse(word, action, False, at) for word, action in uses if not is_device(word.text)]


def _without_text(words: tuple[Word, ...], options: Options) -> list[Word]:
    """The words that may name a file for the program to open."""
    skips = dict.fromkeys(options.text.split(), 1) | dict.fromkeys(options.pairs.split(), 2)
    starts = tuple((options.instead_of_first or "").split())
    is_pattern_due = options.instead_of_first is not None and not any(
        word.text.startswith(starts) or _is_bundle_with_script(word.text) for word in words
    )
    shown: list[Word] = []
    to_skip = 0
    for word in words:
        if to_skip or (word.text.partition("=")[0] in skips and "=" in word.text):
            to_skip = max(to_skip - 1, 0)
        elif word.text in skips:
            to_skip = skips[word.text]
        elif is_pattern_due and word.text and not word.text.startswith("-"):
            is_pattern_due = False
        else:
            shown.append(word)
    return shown


def _is_bundle_with_script(text: str) -> bool:
    """As in `sed -ne SCRIPT` and `grep -rf FILE`."""
    return text.startswith("-") and text.endswith(("e", "f")) and len(text) < 6


def _written(program: str, words: tuple[Word, ...], shown: list[Word]) -> list[Word]:
    operands = [word for word in shown if word.text and not word.text.startswith("-")]
    in_place = any(re.match(r"-\w*i|--in-place", word.text) for word in words)
    written = []
    if program in _WRITE_ALL or (program == "sed" and in_place):
        written = operands
    elif program == "perl" and in_place:  # the first operand is the script, unless an option holds it
        written = operands[1:] or operands
    elif program in _WRITE_LAST:
        written = operands[-1:]
    if program in _WRITE_LAST or program in ("ln", "mv"):  # the last operand may be a folder
        inside = (f"{operands[-1].text}/{word.text.rpartition('/')[2]}" for word in operands[:-1])
        written = written + [word._replace(text=text) for word, text in zip(operands, inside, strict=False)]
    return written


def _paths_in(word: Word) -> Iterator[str]:
    """A path may be part of a word: `--file=PATH`, `-d@PATH`, `name=<PATH;type=x`, `PATH:/mount`, `HEAD:PATH`."""
    option, _, value = word.text.partition("=")
    text = value if value or option.startswith("-") else option
    if text:
        yield text
    if word.glob and "*" in text:
        yield text.replace("*", "")
    if " " not in word.text and ("://" not in word.text or "file://" in word.text):
        attached = re.sub(r"^-[A-Za-z](?=[~/.])", "", word.text)
        parts = re.split(r"[=@<:;,]", attached.replace("file://", ""))[:8]
        yield from (part for part in parts if part not in ("", text) and not part.startswith("-"))
