"""A rough reading of a line for PowerShell or cmd.exe: its commands, pipes, brackets and redirections.

It is good enough to say what a line does, and never to allow one, so its `Script` is always unclear.
"""

import re

from mcp_audit.effects.shell.regex import regex
from mcp_audit.effects.shell.script import Command, Plumbing, Redirect, Script, Step, Word

_LONGEST_LINE = 32 * 1024  # Windows starts no program with a longer one
_DEEPEST = 32
_TOKEN = regex(
    r"""(?P<space>(?:[ \t\r]|[`^]\r?\n)+)"""
    r"""|(?P<quoted>@"\r?\n.*?(?:\n"@|\Z)|@'\r?\n.*?(?:\n'@|\Z)|'[^']*'?|"(?:`.|[^"`])*"?)"""
    r"|(?P<open>[$@]?[({])|(?P<close>[)}])|(?P<redirect>[\d*]?>>?(?:&\d)?|<)|(?P<end>&&|\|\||[;\n&|])"
    r"""|(?P<text>[$@]?(?:`.|[^\s'"(){};&|<>$@])+|.)""",
    re.DOTALL,
)
_ASSIGNMENT = regex(r"\$(?:env:)?(\w+)\s*\+?=\s*", re.IGNORECASE)
_METHOD = regex(r"(?:\.|::)(\w+)$")
_SIGNS = regex(
    r"(?:^|[;|(=\n] {0,3})(?:(?:Get|Set|Add|New|Remove|Copy|Move|Invoke|Out|Start|Stop|Register|Send|Compress|Clear"
    r"|Format|Disable)-[A-Z][a-z]|(?i:iex|iwr|irm)[ (]|(?i:reg|schtasks|certutil|vssadmin|wevtutil)(?:\.exe)? )"
    r"|\$env:\w|%[A-Z]{4,20}%\\|(?:^| )[A-Z]:\\(?:\w|$)"
)
_QUOTED = regex(r"""'[^']*'|"[^"]*\"""")


def is_for_windows(line: str) -> bool:
    """For a tool that does not say which shell it has. What stands in quotes says nothing about the line itself."""
    return (
        "<<" not in line
        and _SIGNS.search(line) is not None
        and _SIGNS.search(_QUOTED.sub("", line)) is not None
    )


def parse(line: str) -> Script:
    script = Script(["it is for another shell than bash"])
    if len(line) > _LONGEST_LINE:
        script.note_too_large("it is too long")
    _Parser(line[:_LONGEST_LINE], script).statements(0, 0)
    return script


class _Parser:
    def __init__(self, line: str, script: Script) -> None:
        self._line, self._script, self._at = line, script, 0

    def statements(self, output: int, depth: int) -> list[Word]:
        """Read up to a closing bracket. Returns the words of the last statement, which may be a method's arguments."""
        words: list[Word] = []
        source = 0
        while self._at < len(self._line):
            start, assigned = self._at, _ASSIGNMENT.match(self._line, self._skip_space())
            self._at = assigned.end() if assigned else self._at
            words, redirects, ending = self._statement(depth)
            sink = self._script.new_channel() if ending == "|" or assigned else output
            self._add(words, Plumbing(source, sink, redirects), start)
            if assigned:
                self._assign(assigned[1], words, sink)
            source = sink if ending == "|" else 0
            if ending in (")", "}") and depth:
                break
        return words

    def _skip_space(self) -> int:
        token = _TOKEN.match(self._line, self._at)
        return token.end() if token and token.lastgroup == "space" else self._at

    def _assign(self, name: str, words: list[Word], channel: int) -> None:
        text = f"$(={channel})"
        self._script.substitutions[text] = channel
        is_plain = len(words) == 1 and words[0].known
        self._script.assign(Word(f"{name}="), words if is_plain else [Word(text, known=False)])

    def _statement(self, depth: int) -> tuple[list[Word], tuple[Redirect, ...], str]:
        words: list[Word] = []
        redirects: list[Redirect] = []
        operator, text, known, ending = "", None, True, ""
        while True:
            token = _TOKEN.match(self._line, self._at) if self._at < len(self._line) else None
            kind, piece = (token.lastgroup, token[0]) if token else ("end", "")
            self._at += len(piece)
            if kind == "quoted":
                inner = piece[2:-2].strip("\r\n") if piece[0] == "@" else piece[1:].removesuffix(piece[0])
                text = (text or "") + inner
                known &= "'" in piece[:2] or not re.search(r"[$%]\w|\$\(", inner)
            elif kind == "text":
                text, known = (text or "") + piece, known and not re.search(r"\$|%\w+%", piece)
            elif kind == "open":
                text, known = (text or "") + self._bracket(piece, text or "", depth), False
            else:
                if text is not None and operator:
                    redirects.append(Redirect(operator, Word(text, known)))
                    operator = ""
                elif text is not None:
                    words.append(Word(text, known))
                text, known = None, True
                if kind == "redirect" and "&" not in piece:
                    operator = "<" if piece == "<" else "2>" if piece[0] == "2" else ">"
                elif kind in ("end", "close") and (piece != "&" or words):  # a leading `&` calls a program
                    ending = piece
                    break
        return words, tuple(redirects), ending

    def _bracket(self, opening: str, before: str, depth: int) -> str:
        """Read what is in a bracket as a substitution. Returns its text."""
        if depth >= _DEEPEST:
            return opening
        start, channel = self._at - len(opening), self._script.new_channel()
        arguments = self.statements(channel, depth + 1)
        text = self._line[start : self._at]
        self._script.substitutions.setdefault(text, channel)
        if method := _METHOD.search(before[-100:]):
            parts = [word._replace(text=part) for word in arguments for part in _split_arguments(word)]
            self._add([Word("." + method[1]), *parts], Plumbing(output=channel), start)
        return text

    def _add(self, words: list[Word], plumbing: Plumbing, at: int) -> None:
        if not words:
            return
        is_printed = _is_value(words[0], is_piped_alone=len(words) == 1 and plumbing.output != 0)
        command = Command((Word("write-output"), *words) if is_printed else tuple(words))
        self._script.commands.append(command)
        self._script.steps.append(Step((command,), plumbing, at))


def _is_value(first: Word, is_piped_alone: bool) -> bool:
    """Whether a statement prints its words and runs no program, as in `"some text" | Out-File a` and `$a + 1`."""
    if first.text.lower().endswith(".exe"):
        return False
    if not first.known or re.search(r"[ ,=]|://", first.text):
        return True
    return is_piped_alone and not re.fullmatch(r"[A-Za-z][\w.-]{0,30}", first.text)


def _split_arguments(word: Word) -> list[str]:
    return [word.text] if "(" in word.text else [part for part in word.text.split(",") if part]
