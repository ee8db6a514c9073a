"""An open finding keeps its own lines from being pruned, and no others."""

import json
from pathlib import Path

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.erasure.expiry import Expiry
from mcp_audit.log import rewriting, segments
from tests.erasure.homes import erase, holders, logged, notes, verified
from tests.erasure.test_retention import FINDING, RETENTION, aged, expire
from tests.sinks.receivers import Receiver
from tests.support.logbook import Logbook
from tests.support.product import cli, write_config

FIRST, SECOND = "a" * 12, "c" * 12


def found(days, text, id):
    return aged(days, text, reply={"findings": [FINDING | {"id": id, "rule": text}]})


def texts(home):
    return [line.get("arguments", {}).get("text") for line in logged(home) if line["kind"] == "request"]


def fill(home, rotate_size=0, config=RETENTION):
    book = Logbook(home, rotate_size=rotate_size)
    book.write(*found(600, "first", FIRST), *aged(550, "ancient"), *found(500, "second", SECOND))
    book.write(*aged(450, "ancient"), *aged(1, "new"))
    write_config(home, config)
    return book, home / "logs" / "events.000000.jsonl"


@pytest.mark.parametrize("rotate_size", [0, 1000, 3000])
def test_all_around_them_is_pruned_and_they_follow_once_closed(home, rotate_size):
    book, spared = fill(home, rotate_size)
    head = verified()["head"]
    assert "Pruned 4 lines" in expire() and texts(home) == ["first", "second", "new"]
    assert notes(verified("--strict", "--head", head), "spared") == [
        "events.000000.jsonl has 4 lines that pruning spared"
    ]
    assert not holders(home, ["ancient"]) and "Nothing is due" in expire()
    assert len(cli("log", "--json").stdout.splitlines()) == 3
    for closed, left in (FIRST, ["second", "new"]), (SECOND, ["new"]):
        assert "hide it" in cli("findings", "show", closed).stdout
        assert cli("findings", "resolve", closed).returncode == 0
        expire()
        assert texts(home) == left and verified("--strict")
    book.write(*aged(0, "newer"))
    assert not spared.exists() and verified("--strict")


@pytest.mark.parametrize(
    "tamper",
    [
        lambda lines: lines[2:],
        lambda lines: [*lines, lines[0]],
        lambda lines: [lines[0].replace(b"first", b"other"), *lines[1:]],
        lambda lines: [],
    ],
    ids=["removed", "inserted", "edited", "emptied"],
)
def test_verify_notices_a_change_to_them(home, tamper):
    _, spared = fill(home)
    expire()
    spared.write_bytes(b"".join(tamper(spared.read_bytes().splitlines(keepends=True))))
    assert cli("verify").returncode == 1
    assert cli("findings", "resolve", SECOND).returncode in (0, 2)
    expire()
    assert cli("verify").returncode == 1


def test_a_line_that_was_slipped_in_is_not_vouched_for(home):
    fill(home)
    log = home / "logs" / "events.jsonl"
    lines = log.read_bytes().splitlines(keepends=True)
    log.write_bytes(b"".join([*lines[:2], lines[5], *lines[2:]]))
    assert "the log fails `verify`" in expire() and cli("verify").returncode == 1


def test_their_session_can_still_be_reported(home):
    fill(home)
    expire()
    done = cli("report", logged(home)[0]["event_id"], "--json")
    assert json.loads(done.stdout)["log_verified"] and "first" in Path("report.html").read_text("utf-8")


def test_they_can_be_erased(home):
    fill(home)
    expire()
    erase("--event", logged(home)[0]["event_id"])
    assert texts(home) == [None, "second", "new"] and verified("--strict")
    expire()
    assert texts(home) == ["second", "new"] and verified("--strict")


@pytest.mark.parametrize(
    "step", [(rewriting, "replace_spared"), (rewriting, "rewrite"), (segments, "remove")]
)
def test_a_crash_at_any_step_loses_nothing(home, step, monkeypatch):
    fill(home, 3000, "retention: {events: 400d}")

    def crash(*_):
        raise OSError

    monkeypatch.setattr(*step, crash)
    with pytest.raises(OSError):
        Expiry(load_settings(None)).carry_out()
    assert verified()
    expire()
    assert texts(home) == ["first", "second", "new"] and verified("--strict")


def test_a_sink_gets_no_line_twice(home):
    receiver = Receiver(lambda request: 200)
    sink = f"sinks: {{destinations: [{{url: '{receiver.url}', history: true}}]}}"
    book, spared = fill(home, config=RETENTION + sink)
    assert cli("ship").returncode == 0
    expire()
    book.write(*aged(0, "newer"))
    assert cli("ship").returncode == 0 and spared.exists()
    assert [line["n"] for line in receiver.events()] == list(range(1, logged(home)[-1]["n"] + 1))
    assert "went back" not in cli("ship", "--status").stdout
    receiver.close()


def test_pruning_by_count_takes_them_too(home):
    _, spared = fill(home)
    expire()
    Logbook(home, rotate_size=1000, keep_segments=1).write(*aged(0, "a"), *aged(0, "b"), *aged(0, "c"))
    assert not spared.exists() and verified("--strict")
