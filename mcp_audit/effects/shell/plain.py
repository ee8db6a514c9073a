"""A short cut for the lines that most commands are: words and simple quotes, joined by `&&`, `||`, `;` and `|`.

It is several times quicker than `syntax`, and spares a hook the loading of tree-sitter. A test holds the two to the
same answers. Anything with an expansion, an escape, a bracket or a second line is left to `syntax`.
"""

from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import FileUse, Plumbing, Redirect, Script, SimpleCommand, Word, is_device
from mcp_audit.text import word_set

_LONGEST_LINE = 8192
_QUOTED = r"""'[^'\0]*+'|"(?:[^"$`\\\0]++|\\[^$`"\\\n\0])*+\""""
_WORD = rf"(?:[A-Za-z0-9_@%+=:,./~^*?-]++|{_QUOTED})++"
_PROGRAM = r"[A-Za-z./][A-Za-z0-9_./+-]*+"
_COMMAND = rf"{_PROGRAM}(?: ++{_WORD}(?![<>]))*+(?: ++(?:2>&1|2?>>? *+{_WORD})(?![<>]))*+ *+"
_LINE = regex(rf"{_COMMAND}(?:(?:&&|\|\|?|;) *+{_COMMAND})*+")
_TOKEN = regex(rf"(&&|\|\|?|;|$)|2>&1|(2?>)>? *({_WORD})|({_WORD})")
_QUOTES = regex(_QUOTED)
_NOT_PROGRAMS = word_set(
    "case coproc declare do done elif else esac export fi for function if in local popd pushd readonly select then"
    " typeset unset unsetenv until while"
)


def read_plain_line(line: str, script: Script) -> list[SimpleCommand] | None:
    """The commands of an outermost line, as `syntax.read_line` gives them. None if the line is not plain."""
    if len(line) > _LONGEST_LINE or not _LINE.fullmatch(line):
        return None
    commands: list[SimpleCommand] = []
    files: list[FileUse] = []
    words: list[Word] = []
    redirects: tuple[Redirect, ...] = ()
    start = source = 0
    for token in _TOKEN.finditer(line):
        joiner, operator, target, text = token.groups()
        if text:
            start = start if words else token.start()
            words.append(_word(text))
        elif operator:
            redirects += (Redirect(operator, word := _word(target), start),)
            files += [] if is_device(word.text) else [FileUse(word, "write_file", True, token.start())]
        elif joiner is not None:
            # Where a `cd` holds is simple only if it comes first, and all the rest depends on it.
            is_move = words[0].text == "cd"
            is_alternative = joiner in (";", "||") and commands and commands[0].sure
            if words[0].text in _NOT_PROGRAMS or is_alternative or (is_move and (commands or joiner != "&&")):
                return None
            sink = script.new_channel() if joiner == "|" else 0
            rest = range(token.end(), len(line)) if is_move else None
            fed_by = commands[-1].words if source else ()
            plumbing = Plumbing(source, sink, redirects)
            commands.append(SimpleCommand(tuple(words), fed_by, start, rest, rest or range(0), plumbing))
            words, redirects, source = [], (), sink
    script.files += files
    return commands


def _word(text: str) -> Word:
    if "'" not in text and '"' not in text:
        return Word(text, True, "*" in text or "?" in text)
    bare = _QUOTES.sub("", text)
    return Word(_QUOTES.sub(lambda quoted: quoted[0][1:-1], text), True, "*" in bare or "?" in bare)
