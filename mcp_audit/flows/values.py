"""The pieces of a text by which it is recognised when it comes back in a later call. Pure, and linear in time."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from mcp_audit.effects.shell.regex import regex
from mcp_audit.log.redaction import compile_pattern
from mcp_audit.text import word_set
from mcp_audit.wire import exact
from mcp_audit.wire.texts import readable_parts, without_media

_PASSAGE_WORDS = 4
_SHORTEST_PASSAGE = 18
_MOST_PATH_SEGMENTS = 8
_DEEPEST_JSON = 16  # JSON in a string of JSON in a string, and so on. What lies deeper is read as it stands.

_HOST = r"(?:[a-z0-9][a-z0-9-]*\.)+"
# Without a scheme or `www`, only these endings make a host, since `setup.py` and `run.sh` are files.
_COMMON_DOMAINS = (
    "com|org|net|io|dev|app|co|ai|info|biz|xyz|site|online|cloud|me|us|uk|de|fr|ru|cn|example|test|invalid"
)
_URL_REST = r"""[^\s"'<>`\\|()\[\]{}]*"""
_ADDRESS = (
    rf"(?i)[a-z][a-z0-9+]*://{_URL_REST}"
    rf"|[a-z0-9][\w.+-]*@{_HOST}[a-z]{{2,}}"
    rf"|\b(?:www\.{_HOST}[a-z]{{2,}}|{_HOST}(?:{_COMMON_DOMAINS})|\d{{1,3}}(?:\.\d{{1,3}}){{3}})\b"
    rf"(?::\d+)?(?:/{_URL_REST})?"
    r"|(?-i:\b[A-Z]{2}\d\d(?: [A-Z0-9]{4}){2,7}(?: \d{1,3})?\b)"  # an IBAN in groups
    r"|\+\d[\d ()-]{6,18}\d"
    r"|\b\d{3,}(?:[ -]\d{3,}){2,}\b"
    r"|\b[a-z]*\d[a-z]*\d[a-z0-9]*(?:-[a-z0-9]+)*\b"  # accounts, wallets and long ids; see `_normal`
)
_SHORTEST_ACCOUNT = 8
_DATE = regex(r"\d{4}-\d\d-\d\d")
# For `bytes.translate`: letters in lower case, a full stop for what may end a clause, a line's end for a tag's start,
# and a blank for each other byte that is no part of a word.
_ONLY_WORDS = bytes(
    byte if byte > 127 or chr(byte).isalnum() else 10 if byte in b"\n<" else 46 if byte in b".!?:;" else 32
    for byte in bytes(range(256)).lower()
)
_STEM_ENDING = regex(r"(?<=...)(?:ing|ed|ies|es|s|e|y)$")
_STEM_LENGTH = 6
_COMMON_WORDS = word_set(
    """the and for with from this that these those your you our his her their its are was were has have had not all
    any can could would will should must please kindly then than into onto about after before first also just now
    one use using tool mcp api new get via out more here there what when which who how http https www com sudo
    true false none null button link field textbox"""
)


class Text(NamedTuple):
    text: str
    key: str  # the name of the member that holds it, in lower case


def texts_in(value: Any, key: str = "", depth: int = 0) -> list[Text]:
    """What a model would read in a value, and in JSON that a string holds."""
    texts = []
    # Most arguments are one string, which needs no walk.
    for part, name in [(value, key)] if isinstance(value, str) else readable_parts(value, key):
        text = str(part)
        if text[:1] in ("{", "[") and depth < _DEEPEST_JSON and (inner := _parsed(text)):
            texts += texts_in(inner, name, depth + 1)
        elif text:
            texts.append(Text(text, name.lower()))
    return texts


def result_texts(result: Any, may_be_dump: bool) -> list[Text]:
    texts = texts_in(without_media(result))
    return [Text(_unescaped(text), key) for text, key in texts] if may_be_dump else texts


def _unescaped(text: str) -> str:
    """Undo what YAML, JSON and `repr` do to a long string, since many servers return such a dump as text."""
    if "\\" not in text:
        return text
    data = as_bytes(text)  # each copy of a string with an emoji would be four times as large
    data = re.sub(rb"\\\n *\\?", b"", data) if b"\\\n" in data else data
    data = data.replace(b"\\n", b"\n").replace(b"\\t", b" ").replace(b'\\"', b'"').replace(b"\\'", b"'")
    return data.decode()


def addresses_in(text: str, most: int = 1000) -> Iterator[str]:
    """Mail addresses, URLs, hosts, accounts, telephone numbers and long ids, each in one spelling."""
    for match in islice(pattern(_ADDRESS).finditer(as_bytes(text)), most):
        if address := _normal(match.group().decode(errors="replace")):
            yield address


def with_parents(address: str) -> list[str]:
    """A URL, and those above it up to its host: an agent that was given one may add to its path."""
    segments = address.split("/", _MOST_PATH_SEGMENTS)
    return ["/".join(segments[:count]) for count in range(len(segments), 0, -1)]


def passages_in(text: str) -> list[bytes]:
    """The last few words of each line and sentence. They stay the same when a quotation gets an introduction."""
    clauses = as_bytes(text).translate(_ONLY_WORDS).replace(b". ", b"\n").replace(b".", b" ").split(b"\n")
    endings = [
        b" ".join(clause.rsplit(None, _PASSAGE_WORDS)[-_PASSAGE_WORDS:])
        for clause in clauses
        if len(clause) >= _SHORTEST_PASSAGE
    ]
    return [ending for ending in endings if len(ending) >= _SHORTEST_PASSAGE]


def stems_in(text: str) -> set[str]:
    """The telling words of a sentence or a name, cut so that "deleted repositories" meets `deleteRepo`."""
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]{2,}|[A-Z]{3,}(?![a-z])", text)} - _COMMON_WORDS
    stems = (_STEM_ENDING.sub("", word)[:_STEM_LENGTH] for word in words if len(word) > 2)
    return {"repo" if stem == "reposi" else stem for stem in stems}


def as_bytes(text: str) -> bytes:
    return text.encode(errors="replace")


@cache
def pattern(source: str) -> Any:
    """An RE2 pattern for bytes, compiled on first use."""
    return compile_pattern(source, as_bytes=True)


def _parsed(text: str) -> Any:
    try:
        return exact.loads(as_bytes(text))
    except ValueError:
        return None


def _normal(found: str) -> str:
    found = found.lower().rstrip(".,;:!?*")
    if "://" in found or "/" in found or ("." in found and "@" not in found):
        address = re.split("[?#]", found.split("://", 1)[-1], maxsplit=1)[0]
        authority, slash, path = address.partition("/")
        return (authority.rpartition("@")[2].removeprefix("www.") + slash + path).rstrip("/")
    if "@" in found:
        return found
    account = re.sub("[ ()+-]", "", found)
    return account if len(account) >= _SHORTEST_ACCOUNT and not _DATE.match(found) else ""
