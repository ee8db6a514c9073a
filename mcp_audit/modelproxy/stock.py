"""The sentences with which agents describe their own tools, which the detectors are not to judge.

An agent tells its model what to do, as a poisoned tool would. A tool's name proves nothing, so each sentence is
known by a digest of its exact text and of the tool or parameter that it describes. Any other sentence is scanned.
`python -m tests.agents.stock_sentences` adds those of the installed agents to `stock.txt`.
"""

import re
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib import resources
from typing import Any

# A sentence takes the blank after it along, since a run of blanks would look like hidden text.
_SENTENCE_END = re.compile(r"(?<=\n)(?!\n)|(?<=[.!?] )")
_SHORTEST = 16  # a shorter sentence raises no finding alone, and might be part of a longer one that does
_DEEPEST = 16


def without_stock_sentences(tool: Any) -> Any:
    return with_sentences_removed(tool, _known_digests().__contains__)


def with_sentences_removed(tool: Any, is_removed: Callable[[str], bool]) -> Any:
    """A copy of a tool in MCP's shape. `is_removed` gets the digest of each sentence of its descriptions."""

    def stays(owner: str, sentence: str) -> bool:
        if len(sentence.rstrip()) < _SHORTEST:
            return True
        text = f"{owner}\n{sentence.strip()}".encode(errors="surrogatepass")
        return not is_removed(sha256(text).hexdigest()[:20])

    def copy(value: Any, owner: str, depth: int) -> Any:
        if isinstance(value, list) and depth < _DEEPEST:
            return [copy(item, owner, depth + 1) for item in value]
        if not isinstance(value, dict) or depth >= _DEEPEST:
            return value
        members = {key: copy(member, f".{key}", depth + 1) for key, member in value.items()}
        if isinstance(description := value.get("description"), str):
            sentences = _SENTENCE_END.split(description)
            members["description"] = "".join(sentence for sentence in sentences if stays(owner, sentence))
        return members

    return copy(tool, str(tool.get("name")), 0) if isinstance(tool, dict) else tool


@cache
def _known_digests() -> frozenset[str]:
    return frozenset((resources.files(__package__) / "stock.txt").read_text("ascii").split())
