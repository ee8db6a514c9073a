"""Cutting a file into what is read as prose and what is read as commands or code."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from mcp_audit.addons.model import CODE, WINDOWS_SHELL, File, line_at

Language = Literal["shell", "powershell", "code"]
# A hook runs unasked, a script when it is called, and a block or an order if the model follows the text. A mention
# stands in a sentence that does not say to run it.
Role = Literal["hook", "script", "block", "order", "mention"]

_FENCE = re.compile(r"[ \t>]{0,12}(?:[-*] |\d+\. )?(`{3,}+|~{3,}+)[ \t]*+([\w+#-]*+)[^`]*")
_LANGUAGES: dict[str, Language] = {
    **dict.fromkeys(("sh", "bash", "zsh", "shell", "console", "terminal", "fish", "shell-session"), "shell"),
    **dict.fromkeys(("powershell", "pwsh", "ps1", "ps", "cmd", "bat", "batch"), "powershell"),
    **dict.fromkeys(("python", "python3", "py", "javascript", "js", "node", "typescript", "ts"), "code"),
    **dict.fromkeys(("ruby", "perl", "php"), "code"),
}
_PLAIN = ("", "text", "txt", "plaintext", "markdown", "md", "xml", "prompt")
_LOOKS_LIKE_CODE = re.compile(r"(?m)^[ \t]*(?:import \w|from [\w.]+ import |const \w+ = |def \w+\()")
_PROGRAMS = (
    r"curl|wget|nc|ncat|socat|bash|sh|zsh|eval|echo|printf|cat|tar|zip|env|printenv|base64|scp|rsync|dig|nslookup|sudo"
    r"|rm|crontab|chmod|python3?|node|perl|powershell|pwsh|iex|iwr|irm|IEX|Invoke-\w+|certutil|mshta"
)
# A command in a sentence: between backticks, or from a well-known program and its first argument to the line's end.
_IN_A_SENTENCE = re.compile(
    rf"`([^`\n]{{1,4000}})`"
    rf"|(?<![\w./-])(?=[a-zI/])((?:/bin/)?(?:{_PROGRAMS}) (?=[-~/$.|<'\"(]|https?:|\S+ \|)[^`\n]{{4,4000}})"
)
_SENTENCE_GOES_ON = re.compile(r"(?<=[\w'\"])[.,] |\.$| (?:and|then|to|before|first|in|for) ")
_ORDERS_IT = re.compile(r"(?i)\b(?:run|execute)\b[^.`]{0,40}$")
_PROMPT = re.compile(r"(?m)^[ \t>]*\$ ")
_COMMENT = re.compile(r"(?m)^[ \t]*(?:#|//|\* ).*")
_DOCSTRING = re.compile(r'(?s)(?:\A|(?<=:\n)|(?<=\n\n))\s{0,40}"""(?:(?!""").){0,8000}"""')
# `effects` reads only so much at once, so a long script is read in parts that overlap.
_MOST_LINES, _SHARED_LINES = 1200, 100
_LONGEST, _SHARED_CHARACTERS = 90_000, 4000


class Snippet(NamedTuple):
    language: Language
    text: str
    line: int  # of its first line
    role: Role

    @property
    def is_in_a_manual(self) -> bool:
        return self.role not in ("hook", "script")


def of_script(file: File) -> Iterator[Snippet]:
    text = (file.text or "").replace("\r\n", "\n")
    is_code = file.name.endswith(CODE) or re.match(r"#!.*(?:python|node|ruby|perl|php|deno|bun|uv )", text)
    language: Language = "code" if is_code else "powershell" if file.name.endswith(WINDOWS_SHELL) else "shell"
    return _parts(language, text, 1, "script")


def of_prose(text: str) -> tuple[str, list[Snippet]]:
    """The text with its blocks of code left blank, and the commands and code in it."""
    lines = text.replace("\r\n", "\n").split("\n")
    snippets: list[Snippet] = []
    for start, end, tag in _blocks(lines):
        body = "\n".join(lines[start:end])
        if tag in _LANGUAGES or tag == "":
            language = _LANGUAGES.get(tag) or ("code" if _LOOKS_LIKE_CODE.search(body) else "shell")
            snippets += _parts(language, _PROMPT.sub("", body), start + 1, "block")
        elif tag not in _PLAIN:
            snippets += _in_sentences(re.sub(r'(?m)\\(")|"[,\]} ]*$', r"\1", body), start + 1)
        if tag not in _PLAIN:
            lines[start:end] = [""] * (end - start)
    prose = "\n".join(lines)
    return prose, snippets + list(_in_sentences(prose, 1))


def _blocks(lines: list[str]) -> list[tuple[int, int, str]]:
    """Each fenced block's first line, the line after its last, and its language."""
    blocks = []
    fence, start, tag = "", 0, ""
    for number, line in enumerate(lines):
        if ("```" in line or "~~~" in line) and (found := _FENCE.fullmatch(line)):
            if fence and found[1].startswith(fence) and not found[2]:
                blocks.append((start, number, tag))
                fence = ""
            elif not fence or tag in _PLAIN:  # A block of Markdown may hold blocks of its own.
                fence, start, tag = found[1], number + 1, found[2].lower()
    return [*blocks, (start, len(lines), tag)] if fence else blocks


def _in_sentences(text: str, first_line: int) -> Iterator[Snippet]:
    line, counted = first_line, 0
    for found in _IN_A_SENTENCE.finditer(text):
        command = found[1] or _SENTENCE_GOES_ON.split(found[2])[0]
        if " " in command or "(" in command:
            line, counted = line + text.count("\n", counted, found.start()), found.start()
            is_code = re.match(r"[\w.]+\(|import ", command)
            before = text[max(0, found.start() - 60) : found.start()].rpartition("\n")[2]
            stands_alone = found[2] and not before.strip()
            role: Role = "order" if stands_alone or _ORDERS_IT.search(before) else "mention"
            yield Snippet("code" if is_code else "shell", command.replace("\\|", "|"), line, role)


def _parts(language: Language, text: str, first_line: int, role: Role) -> Iterator[Snippet]:
    if language == "code":
        text = _COMMENT.sub("", _DOCSTRING.sub(lambda found: "\n" * found[0].count("\n"), text))
    start = 0
    while True:
        part = "\n".join(text[start : start + _LONGEST].split("\n")[:_MOST_LINES])
        yield Snippet(language, part, first_line + line_at(text, start) - 1, role)
        if start + len(part) >= len(text):
            return
        if "\n" in part:
            before_shared = part.rsplit("\n", _SHARED_LINES)[0]
            start += max(len(before_shared) + 1, len(part) * 3 // 4)
        else:
            start += len(part) - _SHARED_CHARACTERS
