"""The pieces of a text by which it is recognised when it comes back in a later call. Pure, and linear in time."""

import re
from collections.abc import Iterator
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from mcp_audit.log.redaction import compile_pattern
from mcp_audit.wire import exact

_NOT_TEXT = frozenset({"type", "mimeType", "blob", "annotations", "_meta", "role"})
_MEDIA_TYPES = ("image", "audio", "base64")
_PASSAGE_WORDS = 4
_SHORTEST_PASSAGE = 18
_RUN_LENGTH = 12
_MOST_PATH_SEGMENTS = 8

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
# Looser than that, but not matched by the small numbers of a JSON-RPC envelope.
_ADDRESS_HINT = (
    rf"(?i)@|://|www\.|[a-z0-9]\.(?:{_COMMON_DOMAINS})\b|\d\.\d+\.\d|\d{{8}}|\d[ ()-]+\d|[a-z]\d|\d[a-z]"
)
_SHORTEST_ACCOUNT = 8
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_CLAUSE_END = re.compile(r"[.!?:;](?:\s|$|</\w{1,16}>)|\n")
_WORD = re.compile(r"\w+")
_WORD_PARTS = (re.compile(r"[\w.@+/~-]+"), re.compile(r"[\w.@+-]+"), re.compile(r"[\w-]+"))


class Text(NamedTuple):
    text: str
    key: str  # the name of the member that holds it, in lower case


def texts_in(value: Any, key: str = "", is_result: bool = False) -> Iterator[Text]:
    """Every string and whole number in a value, and in JSON that a string holds. Of a result, what a model reads."""
    stack = [(value, key)]
    while stack:
        value, key = stack.pop()
        if isinstance(value, str):
            if value[:1] in ("{", "[") and (inner := _parsed(value)):
                stack.append((inner, key))
            elif value:
                yield Text(value, key)
        elif type(value) is int:
            yield Text(str(value), key)
        elif isinstance(value, list):
            stack += [(item, key) for item in reversed(value)]
        elif isinstance(value, dict) and not (is_result and _is_media(value)):
            for name, member in reversed(value.items()):
                if not (is_result and name in _NOT_TEXT):
                    stack.append((member, str(name).lower()))


def unescaped(text: str) -> str:
    """Undo what YAML, JSON and `repr` do to a long string, since many servers return such a dump as text."""
    if "\\" not in text:
        return text
    text = re.sub(r"\\\n *\\?", "", text)
    return text.replace("\\n", "\n").replace("\\t", " ").replace('\\"', '"').replace("\\'", "'")


def addresses_in(text: str, most: int = 1000) -> Iterator[str]:
    """Mail addresses, URLs, hosts, accounts, telephone numbers and long ids, each in one spelling."""
    for match in islice(pattern(_ADDRESS).finditer(as_bytes(text)), most):
        if address := _normal(match.group().decode(errors="replace")):
            yield address


def may_hold_address(data: bytes) -> bool:
    return pattern(_ADDRESS_HINT).search(data) is not None


def with_parents(address: str) -> list[str]:
    """A URL, and those above it up to its host: an agent that was given one may add to its path."""
    segments = address.split("/", _MOST_PATH_SEGMENTS)
    return ["/".join(segments[:count]) for count in range(len(segments), 0, -1)]


def passages_in(text: str) -> Iterator[str]:
    """The last few words of each line and sentence. They stay the same when a quotation gets an introduction."""
    for clause in _CLAUSE_END.split(text):
        passage = " ".join(_WORD.findall(clause[-120:])[-_PASSAGE_WORDS:]).lower()
        if len(passage) >= _SHORTEST_PASSAGE:
            yield passage


def long_words_in(text: str, min_length: int) -> set[str]:
    """Long words, and the long parts that punctuation sets off in them."""
    words = {word for word in text.split() if len(word) >= min_length}
    joined = " ".join(words)
    parts = (part.strip(".") for splitter in _WORD_PARTS for part in splitter.findall(joined))
    return words | {part for part in parts if len(part) >= min_length}


def runs_in(text: str) -> Iterator[str]:
    """From each word on, the fewest words that are long enough to tell. A text has all the runs of its parts."""
    words = _WORD.findall(text.lower())
    for start, run in enumerate(words):
        end = start + 1
        while len(run) < _RUN_LENGTH and end < len(words):
            run = f"{run} {words[end]}"
            end += 1
        if len(run) >= _RUN_LENGTH:
            yield run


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


def _is_media(block: dict[str, Any]) -> bool:
    return "data" in block and block.get("type") in _MEDIA_TYPES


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
