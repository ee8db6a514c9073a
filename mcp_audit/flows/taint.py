"""The marks for `tainted: session`, by which any text from a result is recognised in an argument. Pure.

`policy.taint` says why `tainted: true` works in another way.
"""

from collections.abc import Iterator

from mcp_audit.effects.shell.regex import regex
from mcp_audit.flows.marks import Marks
from mcp_audit.flows.values import Text, passages_in

_RUN_LENGTH = 12
_MOST_RUNS = 64
_SHORT_TEXT_WORDS = 8
_WORD = regex(r"\w+")
_WORD_PARTS = (regex(r"[\w.@+/~-]+"), regex(r"[\w.@+-]+"), regex(r"[\w-]+"))


def marks_of_result(marks: Marks, texts: list[Text], min_length: int) -> set[int]:
    found: set[int] = set()
    for text in {text for text, _ in texts if len(text) >= min_length}:
        runs = dict.fromkeys(_runs_in(text))
        found.update(marks.of_each("run", runs), _pieces(marks, text, min_length))
        if runs and len(text.split(None, _SHORT_TEXT_WORDS)) <= _SHORT_TEXT_WORDS:
            found.add(marks.of("opening", next(iter(runs))))
    return found


def marks_of_argument(marks: Marks, text: str, min_length: int) -> tuple[set[int], set[int]]:
    """The text is tainted if a result left any mark of the first set, or every mark of the second."""
    runs = list(dict.fromkeys(_runs_in(text)))
    any_of = {*_pieces(marks, text, min_length), *marks.of_each("opening", runs)}
    return any_of, set(marks.of_each("run", runs[:_MOST_RUNS]))


def _pieces(marks: Marks, text: str, min_length: int) -> list[int]:
    """Passages, long words, and the long parts that punctuation sets off in those."""
    words = {word for word in text.split() if len(word) >= min_length}
    joined = " ".join(words)
    parts = (part.strip(".") for splitter in _WORD_PARTS for part in splitter.findall(joined))
    words.update(part for part in parts if len(part) >= min_length)
    passages = {passage for passage in passages_in(text) if len(passage) >= min_length}
    return marks.of_each("piece", words) + marks.of_passages(passages)


def _runs_in(text: str) -> Iterator[str]:
    """From each word on, the fewest words that have `_RUN_LENGTH` characters. A part of a text has only its runs."""
    words = _WORD.findall(text.lower())
    for start, run in enumerate(words):
        end = start + 1
        while len(run) < _RUN_LENGTH and end < len(words):
            run = f"{run} {words[end]}"
            end += 1
        if len(run) >= _RUN_LENGTH:
            yield run
