"""Output hashes, which show later what an agent saw, without keeping it. Pure.

The log keeps them in the field `receipt`, which has nothing to do with a sealed receipt.

Each text in a tool's output gets three kinds. `sha256` is of the text exactly. `loose` is of its lines without
their outer blanks, so it outlasts a changed line ending or a trimmed end. `blocks` are of runs of those lines,
cut where the content says, so that most are the same when the text is part of a file, or a file part of it.

Version 1 logged these as they are. Version 2 logs the fingerprint of each, with `exact` in place of `sha256`, so
that the log alone cannot confirm a guess at a short output, such as a password.
"""

import re
from binascii import crc32
from bisect import bisect_right
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import accumulate
from typing import Any

from mcp_audit.wire.texts import Trail, walk

PLAIN, KEYED = 1, 2  # the versions
BLOCK_DIGITS = 12

_MAX_TEXTS = 32
_MAX_NAME = 40
_MAX_BLOCK_LINES = 20_000
_LINES_PER_BLOCK = 8  # on average
_MIN_BLOCK_BYTES = 128  # shorter ones turn up by chance, and are easily guessed
_RUN_BYTES = 256 * 1024
_FIRST_DIGIT = re.compile(rb"(?:\xef\xbb\xbf)?\s*\d")
_NUMBER = re.compile(rb"\d{1,9}(?:\xe2\x86\x92|[\t|:]|$)")


def hashes_of(output: Any) -> dict[str, Any]:
    strings = [(part, trail) for part, _, trail in walk(output) if isinstance(part, str)]
    longest = sorted(strings, key=lambda found: -len(found[0]))[:_MAX_TEXTS]
    entries = [entry for text, trail in longest for entry in _entries(_path(trail), text)]
    return {"version": PLAIN, "texts": entries}


def keyed(plain: dict[str, Any], fingerprint: Callable[[str], str]) -> dict[str, Any]:
    """What is logged of the hashes that `hashes_of` gives."""
    texts = []
    for text in plain["texts"]:
        entry = {name: value for name, value in text.items() if name != "sha256"}
        entry["loose"] = fingerprint(text["loose"])
        if "sha256" in text:
            entry["exact"] = fingerprint(text["sha256"])
        if "blocks" in text:
            entry["blocks"] = "".join(
                fingerprint(block)[:BLOCK_DIGITS] for block in split_blocks(text["blocks"])
            )
        texts.append(entry)
    return {"version": KEYED, "key": key_id(fingerprint), "texts": texts}


def key_id(fingerprint: Callable[[str], str]) -> str:
    return fingerprint("output hashes")[:8]


def split_blocks(blocks: str) -> list[str]:
    return [blocks[at : at + BLOCK_DIGITS] for at in range(0, len(blocks), BLOCK_DIGITS)]


def lines_of(data: bytes) -> list[bytes]:
    """Some tools show a file's BOM and some do not, so the format of the hashes leaves it out."""
    return [line for line in map(bytes.strip, data.removeprefix(BOM_UTF8).splitlines()) if line]


def loose_hash(lines: Sequence[bytes]) -> str:
    return sha256(b"\n".join(lines)).hexdigest()[:32]


def blocks_of(lines: Sequence[bytes]) -> Iterator[tuple[str, range]]:
    """Each block's hash, and which of `lines` it has."""
    offsets = [0, *accumulate(map(len, lines))]
    ends = [n for n, check in enumerate(map(crc32, lines), 1) if check % _LINES_PER_BLOCK == 0]
    for before, end in zip([0, *ends], [*ends, len(lines)], strict=True):
        # A short block reaches back until it is long enough, so that it too depends only on nearby lines.
        start = min(before, bisect_right(offsets, offsets[end] - _MIN_BLOCK_BYTES) - 1)
        if end > before and start >= 0:
            yield loose_hash(lines[start:end])[:BLOCK_DIGITS], range(start, end)


def _entries(path: str, text: str) -> Iterator[dict[str, Any]]:
    data = text.encode(errors="surrogatepass")
    if not (fields := _loosely(_runs_of_lines(data))):
        return
    yield {"path": path, "sha256": sha256(data).hexdigest(), "bytes": len(data), **fields}
    # Agents show files with a number before each line.
    if _FIRST_DIGIT.match(data) and all(all(map(_NUMBER.match, run)) for run in _runs_of_lines(data)):
        runs = (b"\n".join(_NUMBER.split(n, 1)[1] for n in run) for run in _runs_of_lines(data) if run)
        if fields := _loosely(_runs_of_lines(b"\n".join(runs))):
            yield {"path": path, **fields}


def _runs_of_lines(data: bytes) -> Iterator[list[bytes]]:
    """What `lines_of` gives, a part at a time. All the lines of a long text would take four times its size."""
    start = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
    while start < len(data):
        end = data.find(b"\n", start + _RUN_BYTES) + 1 or len(data)
        yield list(filter(None, map(bytes.strip, data[start:end].splitlines())))
        start = end


def _loosely(runs: Iterable[list[bytes]]) -> dict[str, Any]:
    """Empty if there is no line."""
    digest, first, count, length = sha256(), list[bytes](), 0, 0
    for run in filter(None, runs):
        digest.update(b"\n" * bool(count) + b"\n".join(run))
        first += run[: _MAX_BLOCK_LINES - len(first)]
        count, length = count + len(run), length + sum(map(len, run))
    fields = {"loose": digest.hexdigest()[:32], "lines": count, "length": length} if count else {}
    blocks = "".join(block for block, _ in blocks_of(first)) if count > 1 else ""
    return fields | ({"blocks": blocks} if blocks else {})


def _path(trail: Trail) -> str:
    """A long name is left out whole, since half a secret would not be masked."""
    steps = []
    while trail:
        trail, step = trail
        steps.append(f"[{step}]" if isinstance(step, int) else f".{step if len(step) <= _MAX_NAME else '…'}")
    return "result" + "".join(reversed(steps))
