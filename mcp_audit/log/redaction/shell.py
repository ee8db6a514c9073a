"""Where a mask must stop, so that it never hides a command.

Any text may be given to a shell, and its quotes may be arranged to mislead. So what a mask may cover is decided
from the value alone, and quotes can only shorten it.
"""

import os
from functools import lru_cache

from mcp_audit.log.redaction.rule import local

# Programs that count whether or not this machine has them, since the command may run on another.
_PROGRAMS = (
    r"(?:rm|sh|bash|zsh|dash|reboot|shutdown|halt|poweroff|curl|wget|nc|ssh|scp|sudo|su|eval|exec|exit|source|cd|env"
    r"|id|ls|cat|dd|mv|cp|echo|kill|whoami|make|git|npm|node|python[\d.]*|perl|ruby|docker|kubectl|pwsh|del|history)$"
)
_SUBSTITUTION = r"\$\(|`|[<>]\(|\$\{IFS|\$IFS"
# The look-ahead lets Python pass over ordinary characters quickly.
_BREAK = rf"(?=[$`<>;&|\s])(?:{_SUBSTITUTION}|[\r\n]|[ \t]+(?:--?\w|[.~]*/|[;&|<>])|&&|\|\||[;&|<>])"
_BALANCED = r"""(?s:[^"'\\]|\\.|"(?:[^"\\]|\\.)*+"|'[^']*+')*+"""
# A path, a file's name, a variable or a list in braces.
_EVIDENT_COMMAND = (
    r"(?:[.~]+/|\.(?=[a-z]{3})|/?[a-z]{2,}/)[a-z][a-z0-9_./-]{2,}$|(?:\.|/[a-z]{3,})/\w+$"
    r"|(?:[a-z][a-z\d_-]+|[a-z]{3}[\w-]+)\.[a-z]{2,3}$"
    r"|\$\{?[A-Z_]{4,}\}?$|\{[a-z]{2,},"
)
# Outside quotes also a plain word, or the next of several assignments.
_UNQUOTED_COMMAND = r"[a-z][a-z_-]{2,}\d?$|(?:[A-Z]?[a-z_]{2,}+|[A-Z_]{3,}+)++="
_LOOK_BACK = 400
_SHORT_TEXT = 4096
LONGEST_PROGRAM = 20


def safe_end(data: bytes, start: int, end: int, quoted: bool) -> int:
    """How much of the value from `start` to `end` can be masked.

    An operator is taken as part of a password, as in `Ab1&rest`, only if what follows cannot be meant as a command.
    """
    if quoted and not local(r"\s").search(data, start, end):
        return word_end(data, start, end, quoted)
    for found in local(_BREAK).finditer(data, start, end):
        operator = found.group()
        if found.start() == start and not quoted:
            return start
        if len(operator) > 1 or operator in b"`\r\n" or _is_command(data, found.end(), end, operator, quoted):
            return found.start()
    return end


def word_end(data: bytes, start: int, end: int, quoted: bool) -> int:
    """`safe_end` for one word with clear bounds. A generated password is full of operators, so only a program,
    a path or a substitution that plainly is one ends the mask."""
    for found in local(r"\$\{?IFS|[$<>]\(|&&|\|\||[;&|<>`]").finditer(data, start, end):
        operator = found.group()
        following = local(r"[^;&|<>`)]{0,200}").match(data, found.end(), end)
        assert following
        word = following.group().translate(None, b"\"'\\")
        is_closed = data.startswith(b"`" if operator == b"`" else b")", following.end())
        substituted = r"[\w$./{}-]+$" if operator == b"$(" else r"\$?[a-z][a-z_-]{3,}\d?$"
        is_substitution = is_closed and operator.endswith((b"`", b"(")) and local(substituted).match(word)
        is_operator = not quoted and operator != b"`" and (operator != b"&" or b"=" in word)
        if (
            operator.endswith(b"IFS")
            or (local(_PROGRAMS).match(word) if len(word) < 4 else is_program(word))
            or local(_EVIDENT_COMMAND).match(word)
            or is_substitution
            or (is_operator and local(_UNQUOTED_COMMAND).match(word))
        ):
            return found.start()
    return end


def holds_command(word: bytes) -> bool:
    return word_end(word, 0, len(word), quoted=True) < len(word)


def substitution_start(data: bytes) -> int:
    """Where the first command substitution begins, or the length of `data` if it has none."""
    found = local(r"\$\([^()]{1,400}[()]|`[^`]{1,400}`").search(data)
    is_command = found and (local(r"\s").search(found.group()) or holds_command(found.group()))
    return found.start() if found and is_command else len(data)


def quoted_end(data: bytes, opening: int, start: int, end: int) -> int:
    """`safe_end` for a value after the quote at `opening`, which may in truth end a string or stand inside one."""
    if not local(r"[\s;&|<>`$]").search(data, start, end):
        return end
    outer = open_quote(data, opening)
    is_closing = outer == data[opening : opening + 1]
    if not local(r"\s").search(data, start, end):
        is_quoted = not is_closing and not (outer and outer in data[start:end])
        return end if _is_plain_assignment(data, opening) else word_end(data, start, end, is_quoted)
    if is_closing or local(r"[ \t]|[;&|),]++(?:[\s\"']|[a-z./]+\s)").match(data, start):
        return start
    if outer and outer in data[start:end]:
        end = data.index(outer, start)
    return safe_end(data, start, end, quoted=True)


def _is_plain_assignment(data: bytes, opening: int) -> bool:
    """Whether the text up to `opening` leaves no doubt that a single quote there begins a variable's value."""
    if data[opening] != ord("'") or opening > _SHORT_TEXT or b"<<" in data[:opening]:
        return False
    earlier, _, line = data[:opening].rpartition(b"\n")
    is_assignment = local(r"[ \t]*(?:export )?[\w.-]+(?:=| = |: )$").match(line)
    return bool(is_assignment and not earlier.endswith(b"\\") and local(_BALANCED).fullmatch(earlier))


def open_quote(data: bytes, position: int) -> bytes:
    """The quote that is open at `position` for a shell that reads this line, if any."""
    line = data[max(0, position - _LOOK_BACK) : position].rpartition(b"\n")[2]
    line = local(r"(?<=[a-z])'(?=(?:[stmd]|re|ll|ve) )").sub(b"", line)  # the apostrophe of "here's"
    balanced = local(_BALANCED).match(line)
    assert balanced
    return line[balanced.end() : balanced.end() + 1].strip(b"\\")


def is_in_command_position(data: bytes, start: int, end: int) -> bool:
    """Whether a known secret stands where a program would, since an agent may have called its program a password."""
    before = data[max(0, start - 20) : start].rstrip(b" \t")
    if before[-1:] in b"\n;|&" and local(r" (?:--?\w|/)").match(data, end):
        return True
    if end - start > LONGEST_PROGRAM or local(r"[ \t]*+\|").match(data, end):
        return False
    if not before.endswith((b"||", b"&&", b"$(", b"sudo")) and data[start - 2 : start] not in (b"; ", b"| "):
        return False
    # In the last column of a table, the line before or after has the same separator.
    around = data[max(0, start - _LOOK_BACK) : start], data[end : end + _LOOK_BACK]
    above, below = (text.replace(b"\\n", b"\n").split(b"\n") for text in around)
    return before[-1:] not in b"|;" or before[-1:] not in b"".join(above[-2:-1] + below[1:2])


def is_program(word: bytes) -> bool:
    return bool(local(r"[A-Za-z][\w.+-]{0,40}$").match(word)) and _is_program(word)


@lru_cache(maxsize=1024)
def _is_program(word: bytes) -> bool:
    if local(_PROGRAMS).match(word):
        return True
    return any(os.path.isfile(os.path.join(folder, word.decode())) for folder in os.get_exec_path())


def _is_command(data: bytes, start: int, end: int, operator: bytes, quoted: bool) -> bool:
    """Whether what follows an operator inside a value may be a command, or the target of a redirection."""
    found = local(r"[^\s;&|<>]{0,200}").match(data, start, end)
    assert found
    word, has_arguments = found.group(), data[found.end() : found.end() + 1] in (b" ", b"\t")
    if not word or (quoted and data[start - 2] in b"\"'"):
        return bool(word) or not quoted or has_arguments
    if quoted and has_arguments and found.end() < end:
        return True
    if local(r"""[.~]*/|\.\w|\$[A-Za-z{]|[({]\w*[ ,]|.*["'\\]|[\w.-]+\.[a-z]{2,3}$|[a-z]+/""").match(word):
        return True
    if is_program(word.rstrip(b")}")) or (not quoted and local(r"[\w.\[\]-]+=").match(word)):
        return True
    is_plain = bool(local(r"[a-z][a-z_-]*\d?$|\d$").match(word))
    return is_plain and (has_arguments or (not quoted and operator != b"&"))
