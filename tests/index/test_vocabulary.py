"""A search for rare text finds what reading every line finds, and reads little."""

import json
import random
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_audit.index import listing, loglines, overview
from mcp_audit.index.vocabulary import words_in
from mcp_audit.log import segments
from mcp_audit.log.append import LogWriter
from tests.support.logbook import Logbook, as_filter, call, event

RARE = [
    "Quarantine",
    "drop.evil.example",
    "185.220.101.4",
    "line one\nline twofold",
    "Straße Ärger",
    "пароль",
    "秘密の鍵",
    "a<b>&zebra",
    "4111111111111111",
]


def write_filler(book, count, start):
    book.write(*(line for n in range(count) for line in call(at=start + n / 1000, text="plain words " * 40)))


@pytest.fixture(scope="module")
def long_book(tmp_path_factory):
    book = Logbook(tmp_path_factory.mktemp("home"), rotate_size=1_000_000, compress=False)
    for n, text in enumerate(RARE):
        book.write(*call(f"asks{n}", n, {"note": f"x{text}y"}), *call(f"answers{n}", n + 0.1, text=text))
        writer = LogWriter(book.settings)  # as programs write that escape all but ASCII
        writer.append([json.dumps(line).encode() for line in call(f"escapes{n}", n + 0.2, text=text)])
        writer.close()
        write_filler(book, 150, n + 0.5)
    write_filler(book, 1500, 100)
    segments.compress_all(book.settings.log_path, 5)
    return book


def search(book, *texts, limit=50, **more):
    return [row["tool_name"] for row in book.ask(listing.page, as_filter(text=texts, **more), limit).rows]


@pytest.fixture
def lines_read(monkeypatch):
    read, counts = loglines.LogLines.read, []

    def counting(self, refs, wanted=None):
        refs = list(refs)
        counts.append(len(refs))
        return read(self, refs, wanted)

    monkeypatch.setattr(loglines.LogLines, "read", counting)
    return counts


@pytest.mark.parametrize("n", range(len(RARE)))
def test_rare_text_is_found_however_it_was_written(long_book, n):
    for text in RARE[n], RARE[n].swapcase().replace("SS", "ß"), RARE[n][1:-1]:
        assert search(long_book, text) == [f"escapes{n}", f"answers{n}", f"asks{n}"]


def test_any_of_several_texts_and_other_filters(long_book):
    assert search(long_book, RARE[0], RARE[5], tool=("asks0", "asks5", "read")) == ["asks5", "asks0"]
    assert search(long_book, RARE[0], RARE[-1], limit=4) == ["escapes8", "answers8", "asks8", "escapes0"]


def test_pages_go_on_where_the_last_one_ended(long_book):
    found, after = [], None
    while not found or after:
        rows, after = long_book.ask(listing.page, as_filter(text=RARE[1]), 1, after, patience=0.01)
        found += [row["tool_name"] for row in rows]
    assert found == ["escapes1", "answers1", "asks1"]


def test_most_lines_are_not_read(long_book, lines_read):
    assert search(long_book, "nowhere") == []
    assert sum(lines_read) < long_book.ask(overview.entry_count)  # which have two lines each


def test_a_line_far_from_both_ends_of_its_call(book):
    request, reply = call("slow", 0, rpc_id=1)
    book.write(request)
    write_filler(book, 400, 1)
    link = {"request_event_id": request["event_id"], "method": "notifications/progress"}
    book.write(event("notification", 2, params={"message": "halfway"}, **link))
    write_filler(book, 400, 3)
    book.write(reply)
    write_filler(book, 1000, 5)
    assert "slow" in search(book, "halfway")


def test_text_among_base64_and_text_written_after_a_search(book):
    blob = " ".join(random.Random(0).randbytes(90_000).hex(" ", 5).replace("0", "x").split())
    book.write(*call("blob", text=blob + " needle"))
    write_filler(book, 1000, 5)
    assert search(book, "needle") == ["blob"]
    book.write(*call("late", 1, text="needle"))
    assert search(book, "needle") == ["late", "blob"]


def test_a_search_works_while_another_process_writes_the_index(book):
    book.write(*call("old", text="needle"))
    write_filler(book, 1000, 5)
    book.ask(overview.entry_count)
    with closing(sqlite3.connect(book.index.path)) as other:
        other.execute("BEGIN IMMEDIATE")
        assert search(book, "needle") == ["old"]


def test_an_edit_before_the_first_search_is_not_remembered(book):
    book.write(*call("old", text="needle"))
    write_filler(book, 1000, 5)
    book.ask(overview.entry_count)
    log = Path(book.settings.log_path)
    original = log.read_bytes()
    log.write_bytes(original.replace(b"needle", b"noodle"))
    assert search(book, "needle") == search(book, "noodle") == []
    log.write_bytes(original)
    assert search(book, "needle") == ["old"]


def test_pruned_words_leave_the_index(home):
    book = Logbook(home, rotate_size=2_000_000, keep_segments=1)
    book.write(*call("old", text="forgettable"))
    write_filler(book, 1000, 5)
    assert search(book, "forgettable") == ["old"]
    folder = Path(book.index.path).parent
    assert any(b"forgettable" in file.read_bytes() for file in folder.iterdir())
    for n in range(5):
        write_filler(book, 1000, 10 + n)
    assert search(book, "forgettable") == []
    assert not any(b"forgettable" in file.read_bytes() for file in folder.iterdir())


@given(*[st.text("aZ09.ft \\ßΣİ秘-")] * 3)
def test_the_words_of_a_part_are_parts_of_the_words_of_the_whole(before, part, after):
    whole = b" ".join(words_in((before + part + after).encode()))
    assert all(word in whole for word in words_in(part.encode()))
