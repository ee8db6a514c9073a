"""Reading a name and the value beside it, in any quoting. The rules are built from these."""

from collections.abc import Iterator
from typing import NamedTuple

from mcp_audit.log.redaction import generated, names, shell
from mcp_audit.log.redaction.names import Strength
from mcp_audit.log.redaction.rule import Span, local

SCHEME = r"(?i:bearer|basic|token|splunk|api-?key|bot|key|ssws|oauth|negotiate|ntlm|digest) +"
LONGEST_JUDGED = 300

_NAME_BYTES = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_QUOTE_IN_QUOTES = r"""'\\''|'"'"'|''"""  # as a shell, YAML or SQL writes an apostrophe
_QUOTED = "[bruf@$N]?(?:{})".format(
    "|".join(
        (
            r'"""\s*+([^"]++)"""',
            r"'''\s*+([^'\s]++)\s*+'''",
            r'\\"((?:[^"\\\n]|\\{3}["\\]|\\{1,3}+[^"\n])*+)\\"',  # JSON inside a JSON string
            r'\\{2,7}"((?:[^"\\\n]|\\++[^"\n])*+)\\++"',
            r'"((?:[^"\\\n]|\\.|""(?=[^\s"]{0,200}+"))*+)"',
            r"'((?:[^'\\\s]|\\\S)*+)'(?![^\s,;)\]}])",  # in source code, a backslash escapes an apostrophe
            rf"'((?:[^'\n]|{_QUOTE_IN_QUOTES})*+)'",
            r"\\'([^'\\\n]*+)\\'",
            r"\xe2\x80[\x98\x9c]([^\n]{1,200}?)\xe2\x80[\x99\x9d]",
            r"&(?:quot|#34|#39|#x27);([^\n]{1,200}?)&(?:quot|#34|#39|#x27);",
        )
    )
)
# What follows a string in code or in a command. After anything else, the quotes may be part of a password.
_AFTER_A_STRING = (
    r"""[)\]}>/.,;:`"'\\]*+(?:\s|$|(?<=\\)[nr]|(?<=[.}])[a-z]{2}"""
    r"""|(?<=[,:;>])(?:["'{\[<]|[a-z_]{2}|[A-Z][a-z]{2}|[A-Z_]{3}|\w++[=:]))|&&|\|\||[&|<>][/a-z]{2}|</"""
)
_BARE = r"""(?:[^\0- "'\\`]|\\(?!u00[01])[^nrt"'\s\\])"""


class Value(NamedTuple):
    start: int
    end: int
    quoted: bool
    is_generated: bool = False  # it is a password by its looks alone, so it is neither code nor prose

    def text(self, data: bytes) -> bytes:
        return data[self.start : self.end]


def name_at(data: bytes, start: int, end: int) -> tuple[str, int, int]:
    """The whole name in which a hint begins, with its start and end."""
    before = data[max(0, start - 100) : start]
    first = start - (len(before) - len(before.rstrip(_NAME_BYTES)))
    if first and (escape := local(r"\\(?:[nt]|u00[01].)").match(data, first - 1, start + 1)):
        first = escape.end()
    found = local(r"[\w.-]*+(?: (?i:keys?|codes?)\b)?").match(data, start, end)
    assert found
    return data[first : found.end()].decode(), first, found.end()


def is_test_report(data: bytes, name: str, name_start: int) -> bool:
    """Whether the name is the word with which a test runner says that a test passed, not one after a user's name."""
    if name.lstrip("-") not in ("PASS", "Pass") or data.startswith(b"=", name_start + len(name)):
        return False
    before = data[max(0, name_start - 60) : name_start]
    has_user = local(r"(?i)\b(?:user(?:name)?|login|e?mail)\b[:= ]").search(before)
    return before.endswith(b"--- ") or not has_user


def value_at(data: bytes, position: int) -> Value | None:
    """The string or the word that begins at `position`, as far as it is safe to mask."""
    found = local(_QUOTED).match(data, position)
    is_string = found and local(r"(?!\w)" if b" " in found[0] else _AFTER_A_STRING).match(data, found.end())
    if not is_string and (end := generated.password_end(data, position)):
        return Value(position, end, False, is_generated=True)
    if found:
        assert found.lastindex
        start, end = found.span(found.lastindex)
        # The quote may end a string instead, as in `grep "password=" file; echo "done"`.
        end = shell.quoted_end(data, position, start, end)
        return Value(start, end, True) if end > start else None
    # A quote that is never closed, as in a text that was cut short, is followed by one word at most.
    found = local(rf"""(?:\\*["'](?=\w))?({_BARE}{{1,{LONGEST_JUDGED}}}+)""").match(data, position)
    if not found:
        return None
    start, end = found.span(1)
    if data[start] == ord("<") or data.startswith((b"${", b"{{"), start):
        return None
    if end - start >= LONGEST_JUDGED and (rest := local(r"[\w+/=.~%-]++").match(data, end)):
        end = rest.end() if b"=" not in data[start:end] else end
    end = shell.safe_end(data, start, end, quoted=False)
    word = data[start:end]
    # Punctuation after a word belongs to the code or the sentence around it.
    if not word.endswith(b"...") and (tail := local(r"""[,.:]$|,\w+[=:]|[)\]}]+[,.:]?$|/$""").search(word)):
        is_own = (word[-1:] == b"/" and data[end : end + 1] != b">") or (word[-1:] == b")" and b"(" in word)
        end = end if is_own else start + tail.start()
    # Random letters with hardly a digit among them would otherwise read as a variable.
    is_letters = local(r"(?=.{12})[A-Za-z]++\d?[A-Za-z]*+$").match(word)
    is_generated = bool(is_letters) and names.looks_scrambled(word)
    return Value(start, end, False, is_generated) if end > start else None


def whole_value(data: bytes, start: int, end: int) -> Value:
    """A value whose bounds the format gives, such as a table's cell."""
    return Value(start, shell.safe_end(data, start, end, quoted=True), True)


def secret_span(
    data: bytes, value: Value | None, name: str, strength: Strength | None = None
) -> Iterator[Span]:
    """The value's span, if it is a secret. Without a `strength`, the name has its usual one."""
    if value is None:
        return
    start, end, quoted, _ = value
    if scheme := local(SCHEME).match(data, start, end):
        start = scheme.end()
    text = data[start:end]
    if names.is_secret(text, name, names.strength_of(name) if strength is None else strength):
        # The fingerprint must not depend on how the secret was quoted.
        quote = data[max(0, value.start - 2) : value.start] if quoted else b""
        if quote.endswith(b"'"):
            text = local(rf"{_QUOTE_IN_QUOTES}|\\'").sub(b"'", text)
        elif b"\\" in text:
            text = local(r"\\+([^\w\s])" if quote == b'\\"' else r"\\([^\w\s])").sub(rb"\1", text)
        yield Span(start, end, names.fold(name)[-60:], text, name)
