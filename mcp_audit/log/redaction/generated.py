"""Passwords as a password manager makes them, written without quotes.

Such a password is full of the quotes, brackets and operators that end any other value. So it is recognised by its
looks, and runs to the next blank, unless what follows a part of it is plainly syntax or a command.
"""

from mcp_audit.log.redaction import lines, names, shell
from mcp_audit.log.redaction.rule import local

_LONGEST = 256
_FEWEST_POINTS = -2
# Words that the other readers get right: letters and digits with common punctuation around them, a plain call,
# another assignment, minified code and an HTML entity.
_ORDINARY = (
    r"""[\w.+/=-]*+(?:[;&|<>]++[a-z]{3}[a-z_-]*+|[;&,](?:[a-z]++|[A-Z][a-z]++|[A-Z]{3,}+)=[\w.%+/-]*+)*+"""
    r"""["'`,;.:)\]}\\]*+$|["'`(\[]++[\w.-]++(?:["'`)\]]\W*+|'s)$"""
    r"|[a-z][a-z_.]{3,}+[(\[][a-z_.]*+[)\],;:]*+$"
    r"""|(?:[A-Z_]{4,}+|[a-z_]{5,}+)=|![01][,;)]|&(?:#\w+|[lg]t|amp|quot);"""
)
# The next setting, member, tag or line.
_NEXT_PART = (
    r"[;&,|]++(?:(?:[A-Z]?[a-z]{5}|[A-Z_]{5})[\w.-]*+|(?i:user|port|host|page|uid|pwd))="
    r"""|\\*+["'][\]})]*+,[\[{]*+\\*+["'][\w-]++\\*+["']"""
    r"|</[a-z]++>|(?:\\r)?\\n(?:[A-Z]?[a-z]{5}|[A-Z_]{5})|\\u00[0-9a-f]{2}"
)
# A plain word that has arguments, or that is too long to be there by chance.
_NEXT_COMMAND = (
    r"(?:[;&|`]|\$\()[a-z]{4}[a-z_-]*+\d?(?= [^\s#])"
    r"|(?:[;|<>][a-z]{2}|&&|\|\|)[a-z]{3}[a-z_-]*+\d?(?![^\s;&|])"
)
_BRACKETS = (b"()", b"[]", b"{}")


def password_end(data: bytes, start: int) -> int | None:
    """Where the generated password that begins at `start` ends, or None if there is none."""
    word = local(rf"[!-~]{{8,{_LONGEST}}}+").match(data, start)
    if not word or local(_ORDINARY).match(word[0]):
        return None
    syntax = local(f"{_NEXT_PART}|{_NEXT_COMMAND}").search(data, start, word.end() + 2)
    end = min(syntax.start(), word.end()) if syntax else word.end()
    if end - start == _LONGEST:
        return None
    end = _end_in_its_line(data, start, end)
    if local(_ORDINARY).match(data, start, end) or not _is_password(data[start:end]):
        return None
    if (command := shell.word_end(data, start, end, quoted=True)) < end:
        # A quote before the command may be the shell's own, and says how the rest of the line is read.
        end = start + len(local("[\"']").split(data[start:command], 1)[0])
    return end if end > start else None


def _is_password(word: bytes) -> bool:
    fewest = _FEWEST_POINTS if local(r"[A-Z\d]").search(word) else 2
    return len(word) >= 8 and names.chance_points(word) >= fewest and not names.is_placeholder(word)


def password_in_url(data: bytes, start: int) -> int | None:
    """The same for a password that was pasted into a URL with no escapes, and so ends only at the host."""
    host = r"[a-z\d][a-z\d.-]{3,}+[:/?][^\s@]{0,300}+(?:\s|$|@[a-z]++/)|[\w\[][^\s@]{0,300}+(?!\S)"
    found = local(rf"(?!\d{{2,5}}[/?,\"'])([!-~]{{8,200}}?)@(?={host})").match(data, start)
    if not found or local(_NEXT_PART).search(found[1]) or not _is_password(found[1]):
        return None
    return shell.word_end(data, *found.span(1), quoted=True)


def _end_in_its_line(data: bytes, start: int, end: int) -> int:
    """The word without what closes a string, a bracket or a statement that began before it."""
    if quote := shell.open_quote(data, start):
        closing = local(rf"\\*+{quote.decode()}|\\[nrt]").search(data, start, end)
        end = closing.start() if closing else end
    before = data[max(0, start - lines.LOOK_BACK) : start].rpartition(b"\n")[2]
    if b"\\n" in before and (newline := local(r"\\[rn]").search(data, start, end)):
        end = newline.start()
    closers = bytes(closer for opener, closer in _BRACKETS if before.count(opener) > before.count(closer))
    if before.count(b"`") % 2:
        closers += b"`"
    word = data[start:end]
    if closers:
        word = word.rstrip(closers + b",;.")
    elif local(r" +[^\s#-]").match(data, end):
        word = word.rstrip(b";&|")  # the next word may be a command
    return start + len(word)
