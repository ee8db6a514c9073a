"""Small helpers for text, chiefly to make what servers and users wrote safe to show."""

ERASED = "[erased]"  # what stands in a store where a text was erased

# Letters and marks by category, yet they draw nothing.
_BLANK = frozenset("\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0")


def visible(text: str, keep: str = "") -> str:
    """Spell out control and invisible characters, so that a terminal shows them and never obeys them.

    Characters in `keep`, typically a newline, stay as they are.
    """
    if text.isascii() and text.isprintable():
        return text
    return "".join(char if char in keep or _draws(char) else _spell(char) for char in text)


def shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def text_of(value: object, limit: int = 400) -> str:
    """For a field of a log line, which may be foreign or damaged and so have another type."""
    return shorten(value, limit) if isinstance(value, str) else ""


def count_of(count: int, noun: str, zero: str = "0") -> str:
    return f"{f'{count:,}' if count else zero} {noun}{'s' * (count != 1)}"


def some_of(names: list[str], most: int) -> str:
    """Such as `a, b and 3 more`."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _draws(char: str) -> bool:
    return char.isprintable() and char not in _BLANK and not "\U000e0100" <= char <= "\U000e01ef"


def _spell(char: str) -> str:
    return {"\n": "\\n", "\r": "\\r", "\t": "\\t"}.get(char) or f"<U+{ord(char):04X}>"
