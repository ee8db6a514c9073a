"""The words in each run of lines, so that a search for rare text reads only the runs that may hold it.

Listing them takes longer than parsing the log, so it is left to the first search that would gain by it.
"""

import json
import re
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mcp_audit.index.checksums import checksum_row, split_run
from mcp_audit.index.loglines import LogLines
from mcp_audit.index.sql import Sql, all_of, any_of, chunks
from mcp_audit.index.sqlite import SqliteStore
from mcp_audit.index.tables import BYTES, KEY, Index, Table

# A row for each row of `checksums` that has been read. `words` are separated by spaces.
vocabularies = Table("vocabularies", ("first_ref",), {"first_ref": KEY, "words": BYTES})
# A search finds an entry by its first or last line. This index finds the few that have more lines between those.
LONG_ENTRIES = Index("entries_with_more_lines", ("last_ref",), "more_refs <> ''")

# A run with more words than this, such as one full of base64, is read by every search.
_MOST_WORD_BYTES = 64 * 1024
_ANY_WORD = b"*"
# Text that may be in more runs than this is common enough to be found by reading backwards.
_MOST_RUNS = 400
_RUNS_AT_A_TIME = 64
_MOST_WORDS_ASKED = 12

_IN_WORDS = b"abcdefghijklmnopqrstuvwxyz0123456789." + bytes(range(128, 256))
_SPACED_OUT = bytes(byte if byte in _IN_WORDS else ord(" ") for byte in bytes(range(256)).lower())
_IN_IDS_AND_TIMES = b"0123456789abcdeftz"
_ESCAPES = re.compile(rb"(?:\\u[0-9a-fA-F]{4})+")

_ENTRIES_IN_RUNS = f"""
    ref IN (
        WITH runs AS (SELECT first_ref, end_ref FROM checksums WHERE first_ref IN ?)
        SELECT ref FROM runs CROSS JOIN entries ON ref >= first_ref AND ref < end_ref
        UNION SELECT ref FROM runs CROSS JOIN entries ON last_ref >= first_ref AND last_ref < end_ref
        UNION SELECT ref FROM entries INDEXED BY {LONG_ENTRIES.name} WHERE {LONG_ENTRIES.where}
            AND EXISTS (SELECT 1 FROM runs WHERE first_ref > ref AND end_ref <= last_ref)
    )
"""


def words_in(text: bytes) -> set[bytes]:
    """In folded case, without the ids, hashes and times that are new in every line.

    If a text is part of another, each of its words is part of one of the other's.
    """
    if not text.isascii():
        text = text.decode(errors="replace").casefold().encode()
    # Most members repeat from line to line, and dropping those first leaves far fewer words to make.
    members = b" ".join(set(text.split(b',"')))
    words = set(members.translate(_SPACED_OUT).split())
    return {word for word in words if word.translate(None, _IN_IDS_AND_TIMES) not in (b"", b".")}


class Vocabulary:
    def __init__(self, store: SqliteStore, lines: LogLines) -> None:
        self._store, self._lines = store, lines

    def narrow(self, texts: list[str], among: Sql, deadline: float) -> Sql | None:
        """A condition met by few entries, but by all of those `among` that hold one of the texts; or None."""
        wanted = [words_in(text.encode(errors="replace")) for text in texts]
        if not all(wanted):
            return None
        in_span = all_of([])
        if len(unread := self._unread(in_span)) > _RUNS_AT_A_TIME:
            first, last = self._store.first("SELECT min(ref), max(last_ref) FROM entries WHERE ?", among)
            in_span = Sql("end_ref > ? AND first_ref <= ?", first, last)
            unread = self._unread(in_span)
        # If the disk is full or another process is writing, the runs stay unread, and are searched as such.
        with suppress(sqlite3.OperationalError), self._store.impatient():
            for some in chunks(unread, _RUNS_AT_A_TIME):
                if time.monotonic() < deadline:
                    self._learn(some)
        may_hold = any_of([Sql("words IS NULL OR words = ?", _ANY_WORD), *map(_holds_all, wanted)])
        query = "SELECT first_ref FROM checksums LEFT JOIN vocabularies USING (first_ref) WHERE ? LIMIT ?"
        runs = self._store.column(query, all_of([in_span, may_hold]), _MOST_RUNS + 1)
        return Sql(_ENTRIES_IN_RUNS, runs) if len(runs) <= _MOST_RUNS else None

    def _unread(self, in_span: Sql) -> list[Any]:
        is_unread = "NOT EXISTS (SELECT 1 FROM vocabularies WHERE first_ref = checksums.first_ref)"
        return self._store.rows(f"SELECT * FROM checksums WHERE ? AND {is_unread}", in_span)

    def _learn(self, runs: Sequence[Any]) -> None:
        rows = []
        for first_ref, text in self._lines.read_runs({run.first_ref: run.end_ref for run in runs}):
            sums = checksum_row(*split_run(text, first_ref))[2]
            if b"\\u" in text:
                text += _ESCAPES.sub(lambda run: json.loads(b'"%b"' % run[0]).encode(errors="replace"), text)
            words = b" ".join(words_in(text))
            fitting = words if len(words) <= _MOST_WORD_BYTES else _ANY_WORD
            rows.append({"first_ref": first_ref, "sums": sums, "words": fitting})
        # Nothing is noted of a run that has been edited since it was indexed, or pruned since it was read.
        self._store.execute_each(
            "INSERT OR IGNORE INTO vocabularies "
            "SELECT first_ref, :words FROM checksums WHERE first_ref = :first_ref AND sums = :sums",
            rows,
        )
        self._store.commit()


def _holds_all(words: set[bytes]) -> Sql:
    longest = sorted(words, key=len, reverse=True)[:_MOST_WORDS_ASKED]
    return all_of(Sql("instr(words, ?)", word) for word in longest)
