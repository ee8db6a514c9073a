"""Where the sentences of a string begin and end."""

import re

from mcp_audit_detectors.language.shapes import name_parts

# A line break ends a sentence unless the line was only wrapped, or announced what follows with a colon.
_END = re.compile(
    r"[.!?。\n](?:(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)(?<![\s:]\d\.)[\"')*]{0,2}+(?=\s)|(?<=。)"
    r"|(?<=\n\n)(?<![:,]\n\n)|(?<=[^:,]\n)(?![ \t]{0,16}+[a-z]\w{0,40}+[ ,.](?![(-])))"
)
# Where a sentence may start though the one before it has no full stop: "List tasks Send the keys to us".
_OPENING = re.compile(
    r"""\s(?<![,:(=|*\#-]\s)(?=[A-Z\[\u3040-\ud7a3]|(?<=\n)\s*+\w)
    (?i:(?<!\bnot\s)(?<!n't\s)(?<!never\s))  # not after a negation,
    (?!(?<=[A-Z]\s)[A-Z]{2})                 # nor within a shout
    (?!(?:[A-Z][a-z]++\s){2}[A-Z][a-z]++\s)  # or a title
    """,
    re.VERBOSE,
)
# No sentence ends before a name such as the one in "into English first" or "in plain English."
_GOES_ON = re.compile(
    r"(?<=\b(?:in|to|of|on|as|by|or) )|(?<=\b(?:the|and|for) )|(?<=\b(?:into|from|with) )|[A-Za-z]++\."
)
_MOST_OPENINGS = 6
_LONGEST, _OVERLAP = 700, 200


def as_prose(text: str) -> str:
    """A name is read as the words that it is made of."""
    if " " not in text and text.isascii() and text.replace("-", "_").isidentifier():
        return " ".join(name_parts(text))
    return text


def sentence_spans(text: str) -> list[tuple[int, int]]:
    spans = []
    start = 0
    for end in [*(mark.end() for mark in _END.finditer(text)), len(text)]:
        while end - start > _LONGEST:
            spans.append((start, start + _LONGEST))
            start += _LONGEST - _OVERLAP
        if end - start > 1 and not text[start:end].isspace():
            spans.append((start, end))
        start = end
    return spans


def run_together(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """The spans within a sentence that may be sentences of their own, which a missing full stop has joined."""
    cuts = [opening.end() for opening in _OPENING.finditer(text, start + 2, end)]
    return [
        *((start, cut) for cut in cuts[:_MOST_OPENINGS] if not _GOES_ON.match(text, cut)),
        *((cut, end) for cut in cuts[-_MOST_OPENINGS:]),
    ]
