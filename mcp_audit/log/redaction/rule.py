"""What a redaction rule is, and the patterns that rules are made of."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import re2

from mcp_audit.log.redaction.budget import Step, unlimited

_SET_MEMORY = 32 * 1024 * 1024  # at most; ten thousand known secrets need more than RE2's default


class Span(NamedTuple):
    start: int
    end: int
    name: str
    secret: bytes | None = None  # what to fingerprint, if that is not the text of the span
    variable: str = ""  # the name that the secret stands under, as it is written


# The parts of a text in which a hint was seen, in order, each as its start and end.
Places = Sequence[tuple[int, int]]
EVERYWHERE: Places = ((0, sys.maxsize),)


# Given a text, and the start and end of a hint in it, a reader yields the secrets at that place.
# It looks only a bounded way past a secret.
Reader = Callable[[bytes, int, int], Iterable[Span]]


class SecretRule(NamedTuple):
    """One form in which secrets are written.

    `hint` is an RE2 pattern without which the rule is not run. It is also used on a message's JSON, so it must
    match there too, where a quote has a backslash before it and a newline is a backslash and an `n`.
    In `hits`, each part that must be masked stands between « and ». `misses` must stay as they are.
    """

    id: str
    hint: str
    read: Reader
    hits: Sequence[str]
    misses: Sequence[str]
    pattern: str = ""  # where to read, if not at each hint; the reader is given its first group

    def find(self, data: bytes, places: Places = EVERYWHERE, step: Step = unlimited) -> Iterator[Span]:
        position, search = 0, linear(self.pattern or self.hint).search
        for first, last in places:
            while match := search(data, max(first, position), last):
                start, position = match.span(1 if self.pattern else 0)
                step(position)
                for span in self.read(data, start, position):
                    position = max(position, span.end)
                    step(position)
                    yield span


def mask(name: str) -> str:
    return f"[REDACTED:{name or 'secret'}]"  # a name in another script folds to nothing


def compile_pattern(pattern: str, *, as_bytes: bool = False) -> Any:
    """Raises ValueError. With `as_bytes` a dot is any byte, so invalid UTF-8 cannot break a match."""
    try:
        return re2.compile(pattern.encode(), _options(as_bytes))
    except re2.error as error:
        cause = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error.args[0]
        raise ValueError(f"{cause} (patterns are RE2: no look-arounds or back-references)") from None


def compile_users_pattern(pattern: str) -> Any:
    """RE2's `\\w` is ASCII, and would leave most of `Müller` in clear. Here it covers the letters of every script."""
    letters = r"\pL\pM\pN_"

    def widen(part: re.Match[str]) -> str:
        if part[0].startswith("["):
            return re.sub(r"\\.", lambda escape: letters if escape[0] == r"\w" else escape[0], part[0])
        return f"[{letters}]" if part[0] == r"\w" else part[0]

    try:
        return compile_pattern(re.sub(r"\\Q.*?\\E|\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^\]\\])*\]", widen, pattern))
    except ValueError:  # with so many letters, a long repetition is too large for RE2
        return compile_pattern(pattern)


def pattern_set(patterns: Iterable[bytes]) -> Callable[[bytes], list[int] | None]:
    """A function that says, in one pass over a text, which of the patterns match it."""
    options = _options(as_bytes=True)
    options.max_mem = _SET_MEMORY
    together = re2.Set.SearchSet(options)
    for pattern in patterns:
        together.Add(pattern)
    together.Compile()
    return together.Match  # type: ignore[no-any-return]


@cache
def linear(pattern: str) -> Any:
    """An RE2 pattern, for searching a whole text. It is compiled on first use, so that a hook starts quickly."""
    return compile_pattern(pattern, as_bytes=True)


@cache
def local(pattern: str) -> re.Pattern[bytes]:
    """A pattern of Python's own, which is quicker to call. It is for one place in a text, or a bounded part."""
    return re.compile(pattern.encode())


def _options(as_bytes: bool) -> Any:
    options = re2.Options()
    options.log_errors = False
    if as_bytes:
        options.encoding = re2.Options.Encoding.LATIN1
    return options
