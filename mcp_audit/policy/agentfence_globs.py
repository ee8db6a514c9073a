"""AgentFence's one pattern language, in which a match under either of two readings counts."""

import re
from functools import lru_cache
from typing import Any

import re2

_STARS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_GO_TOKEN = re.compile(r"\\.|\[\^?(?:(?:\\.|[^\\\]-])(?:-(?:\\.|[^\\\]-]))?)+\]|[^\\\[]", re.DOTALL)


def glob_matches(pattern: str, value: str, stars: str = "") -> bool:
    """`stars` widens the pattern: `lines` lets `**` cross a newline, and `all` lets every star cross anything."""
    if pattern in (".", "./"):
        return True
    value = value.removeprefix("./") or "."
    return (
        _compiled(pattern.removeprefix("./") or ".", stars).fullmatch(value.encode("utf-8", "replace"))
        is not None
    )


@lru_cache(4096)
def _compiled(pattern: str, stars: str) -> Any:
    pieces = re.split(r"(\*\*/|\*\*|\*)", pattern)
    plain = "".join(
        (".*" if stars == "all" and piece == "*" else _STARS.get(piece) or _literal(piece))
        for piece in pieces
    )
    readings = [plain, *filter(None, [_as_path_match(pattern)])]
    return re2.compile((("(?s)" if stars else "") + "|".join(f"(?:{one})" for one in readings)).encode())


def _as_path_match(pattern: str) -> str | None:
    """Go's `path.Match`; None for a pattern that it would call malformed."""
    tokens = _GO_TOKEN.findall(pattern)
    if "".join(tokens) != pattern:
        return None
    return "".join({"*": "[^/]*", "?": "[^/]"}.get(token) or _token(token) for token in tokens)


def _token(token: str) -> str:
    if not token.startswith("["):
        return _literal(token[-1])
    negated = token.startswith("[^") and len(token) > 3
    ranges = re.findall(r"\\?(.)(?:-\\?(.))?", token[1 + negated : -1], re.DOTALL)
    inside = "".join(
        f"{_literal(low)}-{_literal(high or low)}" for low, high in ranges if low <= (high or low)
    )
    everything = r"\x{0}-\x{10ffff}"
    return f"[{'^' * negated}{inside}]" if inside else f"[{'^' * (not negated)}{everything}]"


def _literal(text: str) -> str:
    return "".join(f"\\x{{{ord(char):x}}}" for char in text)
