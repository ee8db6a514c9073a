"""No sink skips a line when the log is cut, rewritten or restored, and the shipper verifies the log."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

from mcp_audit.journal import bookmark
from mcp_audit.journal.bookmark import Bookmark, UnreadLines
from mcp_audit.journal.feed import feeds_of
from mcp_audit.log import chain, cursors, reading, segments
from mcp_audit.settings import defaults
from mcp_audit.shipper import log_check, resident
from mcp_audit.shipper.status import sink_statuses
from mcp_audit.units import format_time
from tests.sinks.examples import append, call, configure, ship
from tests.support.inprocess import audit
from tests.support.product import ROOT, events, wait_for


def calls(count):
    return [call() for _ in range(count)]


def lines_on_disk(log_path):
    """Read file by file, since the log's own readers pass over some of what a restore leaves behind."""
    paths = [*(old.path for old in segments.list_segments(log_path)), log_path]
    return [line for path in paths for line, _ in reading.read_lines(path)]


def cut(log_path, count):
    lines = Path(log_path).read_bytes().splitlines(keepends=True)
    Path(log_path).write_bytes(b"".join(lines[:-count]))


def rewrite(log_path, index):
    """Edit one line of the current file, keeping its length, and make every later hash fit."""
    lines = Path(log_path).read_bytes().splitlines()
    if lines:
        index %= len(lines)
        first = chain.link_of(lines[index])
        bodies = [line[: line.rindex(b',"log_id"')] + b"}" for line in lines[index:]]
        bodies[0] = bodies[0].replace(b'"read"', b'"list"')
        rehashed, _ = chain.extend(first._replace(n=first.n - 1, hash=first.prev), bodies)
        Path(log_path).write_bytes(b"".join([*(line + b"\n" for line in lines[:index]), *rehashed]))


@pytest.mark.parametrize("type", ["hosted", "webhook"])
@pytest.mark.parametrize("later", [2, 30])
def test_the_lines_that_take_the_place_of_cut_ones_are_sent_and_no_others(home, receiver, type, later):
    service = receiver()
    config = configure(home, {"type": type, "url": service.url})
    first = append(config, calls(12))
    ship(config)
    cut(config.log_path, 6)
    append(config, calls(later))
    assert sink_statuses(config)[0].lag_events == later + 1
    [shipped] = ship(config).values()
    assert service.ids() == first + [event["event_id"] for event in events(home)[6:]]
    assert service.events()[12]["kind"] == "gap"
    assert "cut, rewritten or restored" in shipped.status.last_error


STEPS = st.one_of(
    st.tuples(st.sampled_from(["write", "write", "cut", "rewrite", "read some"]), st.integers(1, 12)),
    st.tuples(st.sampled_from(["read", "back up", "delete the current file"]), st.just(0)),
    st.tuples(st.sampled_from(["restore", "copy over"]), st.integers(0, 1)),
)


@settings(max_examples=40, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(STEPS, max_size=14))
@example([("read", 0), ("back up", 0), ("write", 12), ("read", 0), ("restore", 0), ("write", 12)])
@example([("read", 0), ("back up", 0), ("write", 12), ("read", 0), ("restore", 1), ("write", 12)])
@example([("read", 0), ("back up", 0), ("write", 12), ("copy over", 1), ("write", 12)])
@example([("back up", 0), ("write", 12), ("read some", 2), ("copy over", 0), ("write", 1)])
def test_whatever_happens_to_the_log_every_line_in_it_is_read(tmp_path, steps):
    """The number of a restore says whether the cursor is restored too."""
    folder = Path(tempfile.mkdtemp(dir=tmp_path))
    logs, backup, path = folder / "logs", folder / "backup", str(folder / "logs" / "events.jsonl")
    config, seen = defaults()._replace(log_path=path, rotate_size=3000), set()

    def read(most=None):
        unread, reached = UnreadLines(path, bookmark.load(path, "sink")), None
        for count, (line, reached) in enumerate(unread.lines(), 1):  # noqa: B007
            seen.add(line)
            if count == most:
                break
        bookmark.save(path, "sink", unread.bookmark(reached))

    append(config, calls(3))
    bookmark.save(path, "sink", Bookmark())
    for step, number in steps:
        if step == "write":
            append(config, calls(number))
        elif step in ("read", "read some"):
            read(number)
        elif step == "back up":
            shutil.rmtree(backup, ignore_errors=True)
            shutil.copytree(logs, backup)
        elif step in ("restore", "copy over") and backup.exists():
            kept = bookmark.load(path, "sink")
            if step == "restore":
                shutil.rmtree(logs)
            shutil.copytree(backup, logs, dirs_exist_ok=True)
            if not number:
                bookmark.save(path, "sink", kept)
        elif step in ("cut", "rewrite") and os.path.exists(path):
            (cut if step == "cut" else rewrite)(path, number)
        elif step == "delete the current file":
            Path(path).unlink(missing_ok=True)
    read()
    assert seen >= set(lines_on_disk(path))
    assert not list(UnreadLines(path, bookmark.load(path, "sink")).lines())


def test_a_deep_cut_repeats_only_a_small_part_of_the_log(home, receiver):
    service = receiver()
    config = configure(home, {"type": "hosted", "url": service.url})
    append(config, calls(3000))
    ship(config)
    cut(config.log_path, 999)
    append(config, calls(1))
    assert 2 <= ship(config)["hosted"].sent_now <= 2 + 999 // 8
    assert os.path.getsize(cursors.cursor_path(config.log_path, "hosted")) < 4096


def test_a_cut_while_a_slow_sink_is_reading_skips_nothing(home, receiver):
    def cut_once(request):
        if len(service.requests) == 1:
            cut(config.log_path, 3)
            append(config, calls(9))
        return 200

    service = receiver(cut_once)
    config = configure(home, {"url": service.url})
    append(config, calls(5))
    assert ship(config, patience=30)["webhook"].ok
    assert set(service.ids()) >= {event["event_id"] for event in events(home)}


def test_a_cut_to_before_a_sink_began_does_not_send_it_the_history(home, receiver):
    service = receiver()
    append(defaults(), [call(timestamp=format_time(time.time_ns() - 10**10)) for _ in range(5)])
    config = configure(home, {"url": service.url})
    ship(config)
    cut(config.log_path, 2)
    append(config, calls(3))
    ship(config)
    assert service.ids() == [event["event_id"] for event in events(home)[3:]]


@pytest.mark.parametrize("later", [2, 4])
def test_a_cursor_of_the_last_release_skips_nothing_either(home, receiver, later):
    service = receiver()
    config = configure(home, {"url": service.url})
    append(config, [call(timestamp=format_time(time.time_ns() - 10**10)) for _ in range(6)])
    cursors.save_cursor(config.log_path, "webhook", reading.end_cursor(config.log_path))
    os.utime(cursors.cursor_path(config.log_path, "webhook"), (time.time() - 5,) * 2)
    cut(config.log_path, 3)
    os.unlink(segments.lock_path(config.log_path))  # so that no gap line shifts the offsets
    new = append(config, calls(later))
    ship(config)
    assert service.ids()[-later:] == new


def test_a_stored_bookmark_and_check_open(home):
    config = configure(home, {"url": "http://127.0.0.1:1"})
    shutil.copytree(ROOT / "tests" / "samples" / "bookmarks-v1", home / "logs")
    assert (sink_statuses(config)[0].lag_events, log_check.latest(config.log_path).lines) == (0, 3)
    cut(config.log_path, 1)
    append(config, calls(2))
    assert sink_statuses(config)[0].lag_events == 2


def test_the_first_writer_takes_a_stored_cursor_away_from_an_earlier_shipper(home):
    config = configure(home, {"url": "http://127.0.0.1:1"})
    shutil.copytree(ROOT / "tests" / "samples" / "bookmarks-v1", home / "logs")
    [feed], earlier = feeds_of(config), home / "logs" / "events.jsonl.sinks" / "webhook.cursor"
    place = feed.load_bookmark()
    for _ in range(2):
        feed.begin()
        assert not earlier.exists() and feed.load_bookmark() == place
        earlier.write_text("{}")  # as a process of that release may


def edit(log_path, old, new):
    Path(log_path).write_bytes(Path(log_path).read_bytes().replace(old, new, 1))


@pytest.mark.parametrize("new", [b'"list"', b'"a longer name"'])
def test_ship_reports_an_edit_each_time_and_tells_the_sinks_once(home, receiver, capfd, new):
    service = receiver()
    config = configure(home, {"url": service.url}, jsonl={"max_size": "4KB"})
    written = append(config, calls(3))
    assert audit("ship")[0] == 0
    edit(config.log_path, b'"read"', new)
    for count in (1, 12):  # the second time, the edited file has been rotated
        assert audit("ship")[0] == 1
        said = capfd.readouterr().err
        assert "ALERT the log failed verification" in said and "line 1 was edited" in said
        written += append(config, calls(count))
    assert audit("ship")[0] == 1
    assert [event["event_id"] for event in service.events() if event["kind"] == "request"] == written
    assert [event["kind"] for event in service.events()].count("verify_failed") == 1


def test_the_shipper_verifies_the_log_once_a_day_and_chat_hears_of_a_failure(home, receiver, monkeypatch):
    service = receiver()
    config = configure(home, {"type": "slack", "url": service.url})
    append(config, calls(3))
    assert log_check.run_if_due(config).lines == 3
    edit(config.log_path, b'"read"', b'"list"')
    assert log_check.run_if_due(config) is None
    monkeypatch.setattr(log_check, "INTERVAL", 0)
    monkeypatch.setattr(resident, "IDLE", 0.5)
    resident.attend(config, feeds_of(config)[0], 0)
    wait_for(lambda: service.taken)
    assert "the log failed verification" in service.taken[0].json()["text"]
