import gzip
import json
import re
import time
from hashlib import sha256
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_audit.log import chain, cursors, reading
from mcp_audit.log.append import LogWriter
from mcp_audit.log.content import encode
from mcp_audit.log.event import new_event
from mcp_audit.log.signing import generate_key
from mcp_audit.log.verify import verify
from mcp_audit.settings import defaults
from mcp_audit.wire import exact
from tests.support.product import cli, wait_for

GO_LINE = b'{"timestamp":"2026-01-02T03:04:05.1Z","event_id":"e","client_id":"","server_name":"s","direction":"request","method":"ping"}\n'  # noqa: E501


@pytest.fixture
def log():
    return Path(defaults().log_path)


@pytest.fixture
def key(tmp_path):
    generate_key(str(tmp_path / "key.pem"))
    return str(tmp_path / "key.pem"), str(tmp_path / "key.pub")


def write(count, start=0, **settings):
    writer = LogWriter(defaults()._replace(**settings))
    writer.append([encode(new_event("request", i=i)) for i in range(start, start + count)])
    writer.close()


def numbers(log, after=None):
    return [json.loads(line)["i"] for line, _ in reading.read_lines(str(log), after) if b'"i":' in line]


def change(log, edit):
    lines = log.read_bytes().splitlines(keepends=True)
    edit(lines)
    log.write_bytes(b"".join(lines))


def kinds(remarks):
    return [note.kind for note in remarks]


def test_the_chain_is_what_the_docs_say(log):
    write(3)
    previous = "0" * 64
    for n, line in enumerate(log.read_bytes().splitlines(), 1):
        event = json.loads(line)
        assert (event["n"], event["prev"]) == (n, previous)
        previous = sha256(re.sub(rb',"salt":.*(?=,"content_hash")|,"hash":.*', b"", line)).hexdigest()
        assert list(event.items())[-1] == ("hash", previous)
    assert verify(log).head == previous


@pytest.mark.parametrize(
    ("kind", "line", "edit"),
    [
        ("edited", 4, lambda lines: lines.__setitem__(3, lines[3].replace(b'"i":3', b'"i":9'))),
        ("edited", 4, lambda lines: lines.__setitem__(3, lines[3][:50] + b"\n")),
        ("edited", 10, lambda lines: lines.__setitem__(9, lines[9].replace(b'"i":9', b'"i":3'))),
        ("removed", 4, lambda lines: lines.pop(3)),
        ("missing_segment", 1, lambda lines: lines.pop(0)),
        ("inserted", 4, lambda lines: lines.insert(3, GO_LINE)),
        ("inserted", 5, lambda lines: lines.insert(4, lines[3])),
        ("inserted", 11, lambda lines: lines.append(GO_LINE)),
        ("reordered", 4, lambda lines: lines.insert(3, lines.pop(4))),
    ],
)
def test_the_first_tampered_line_is_named(log, kind, line, edit):
    write(10)
    change(log, edit)
    first = verify(log).problems[0]
    assert (first.kind, first.line) == (kind, line)


def test_no_changed_byte_goes_unnoticed(log):
    write(3)
    whole, head = log.read_bytes(), verify(log).head

    @given(st.integers(0, len(whole) - 1), st.integers(1, 255))
    def check(position, flip):
        log.write_bytes(whole[:position] + bytes([whole[position] ^ flip]) + whole[position + 1 :])
        assert not verify(log, head=head).ok or (position == len(whole) - 1 and whole[position] ^ flip == 13)

    check()


def test_a_cut_tail_needs_a_head_kept_elsewhere(log, key):
    write(5, sign_key=key[0])
    write(9, sign_key=key[0])
    head = verify(log).head
    change(log, lambda lines: lines.__delitem__(slice(-10, None)))
    assert kinds(verify(log, key[1], head).problems) == ["head_missing"]
    alone = cli("verify")
    assert alone.returncode == 0 and "--head" in alone.stdout and "--pubkey" in alone.stdout


@pytest.mark.parametrize(("keep_checkpoints", "problem"), [(True, "bad_signature"), (False, "unsigned")])
def test_a_rewrite_needs_the_public_key(log, key, keep_checkpoints, problem):
    write(5, sign_key=key[0])
    lines = [line for line in log.read_bytes().splitlines() if keep_checkpoints or b"checkpoint" not in line]
    bodies = [encode(json.loads(line.replace(b'"i":2', b'"i":7'))) for line in lines]
    start = chain.new_chain()._replace(log_id=chain.link_of(lines[0]).log_id)
    log.write_bytes(b"".join(chain.extend(start, bodies)[0]))
    assert verify(log).ok
    assert kinds(verify(log, key[1]).problems)[0] == problem
    assert cli("verify", "--pubkey", key[1]).returncode == 1


def test_the_unsigned_tail_is_counted(log, key):
    write(5, sign_key=key[0])
    write(3)
    report = verify(log, key[1])
    assert (report.ok, report.checkpoints, report.unsigned_lines) == (True, 1, 3)
    assert cli("verify", "--pubkey", key[1], "--strict").returncode == 1


@pytest.mark.parametrize("tears", [1, 2])
@pytest.mark.parametrize("cut", [1, 30, 200])
def test_a_torn_line_is_kept_fenced_off_and_no_tampering(log, cut, tears):
    write(3)
    torn = chain.extend(chain.link_of(log.read_bytes()[:-1]), [exact.dumps(new_event("request"))])[0][0][
        :-cut
    ]
    log.write_bytes(log.read_bytes() + b"\n".join([torn[:40]] * (tears - 1 if cut > 1 else 0) + [torn]))
    write(1, start=3)
    report = verify(log)
    assert report.ok and torn + b"\n" in log.read_bytes()
    assert set(kinds(report.notes)) == ({"torn"} if cut > 1 else set())


def test_a_log_begun_by_the_go_tool_is_partial(log):
    log.parent.mkdir(parents=True)
    log.write_bytes(GO_LINE * 3)
    write(2)
    done = cli("verify")
    assert done.returncode == 0 and done.stdout.startswith("PARTIAL") and "first 3 lines" in done.stdout


@pytest.mark.parametrize("compress", [True, False])
def test_rotation_keeps_one_chain_and_every_cursor(log, key, compress):
    write(4)
    cursor = reading.end_cursor(str(log))
    write(36, start=4, rotate_size=3000, compress=compress, sign_key=key[0], fsync=True)
    rotated = sorted(log.parent.glob("events.0*"))
    assert len(rotated) > 2 and {path.suffix for path in rotated} == {".gz" if compress else ".jsonl"}
    last = (gzip.decompress if compress else bytes)(rotated[0].read_bytes()).splitlines()[-1]
    assert json.loads(last)["reason"] == "rotation"
    assert numbers(log) == list(range(40)) and numbers(log, cursor) == list(range(4, 40))
    assert verify(log, key[1]).ok


def test_a_large_segment_is_compressed_after_its_writer_has_gone(log):
    writer = LogWriter(defaults()._replace(rotate_size=2**20))
    writer.append([exact.dumps(new_event("request", text="x" * size)) for size in (20 * 2**20, 1)])
    writer.close()
    wait_for(lambda: [path.name for path in log.parent.glob("events.0*")] == ["events.000001.jsonl.gz"])
    assert verify(log).lines == 2


def test_rotation_by_age(log):
    write(1)
    write(1, rotate_age=3600)
    assert not list(log.parent.glob("events.0*"))
    time.sleep(0.02)
    write(1, rotate_age=0.01)
    assert len(list(log.parent.glob("events.0*"))) == 1 and verify(log).ok


@pytest.mark.parametrize("which", [0, 1, -1])
def test_a_deleted_segment(log, which):
    write(40, rotate_size=3000)
    sorted(log.parent.glob("events.0*"))[which].unlink()
    assert kinds(verify(log).problems) == ["missing_segment"]


def test_a_damaged_segment(log):
    write(40, rotate_size=3000)
    segment = sorted(log.parent.glob("events.0*"))[1]
    segment.write_bytes(segment.read_bytes()[:-40])
    assert kinds(verify(log).problems)[0] == "damaged_segment"


def test_pruning_is_noted_names_lagging_sinks_and_excuses_nothing_else(log):
    write(2)
    behind = reading.end_cursor(str(log))
    cursors.save_cursor(str(log), "slow", behind)
    write(60, start=2, rotate_size=3000, keep_segments=2)
    report, kept = verify(log), numbers(log)
    assert report.ok and kinds(report.notes) == ["pruned"]
    assert kept[0] > 2 and numbers(log, behind) == kept
    assert [event["unshipped"] for event in reading.read_events(str(log)) if event["kind"] == "prune"][
        -1
    ] == ["slow"]
    first, _ = sorted(log.parent.glob("events.0*"))
    first.unlink()
    assert not verify(log).ok


@pytest.mark.parametrize("how", ["deleted", "cut"])
def test_the_next_writer_says_that_lines_have_gone(log, how):
    write(5)
    log.unlink() if how == "deleted" else change(log, lambda lines: lines.pop())
    write(1)
    gap = next(event for event in reading.read_events(str(log)) if event["kind"] == "gap")
    assert (gap["reason"], gap["previous"]["n"]) == ("log_removed", 5)
    assert kinds(verify(log).notes) == ["gap"]


def test_keygen_never_replaces_a_key(home):
    made = json.loads(cli("keygen", "--json").stdout)
    before = Path(made["private_key"]).read_bytes()
    again = cli("keygen")
    assert again.returncode == 2 and "--out" in again.stderr
    assert before.startswith(b"-----BEGIN PRIVATE KEY") and Path(made["private_key"]).read_bytes() == before


@pytest.mark.parametrize("words", [[], ["--head", "xyz"], ["--pubkey", __file__], ["--log", "."]])
def test_verify_explains_bad_input(words):
    done = cli("verify", *words)
    assert done.returncode == 2 and done.stderr.count("\n") == 1


@pytest.mark.parametrize("size", [[1], {"a": 1}, "many"])
def test_a_gap_whose_size_is_no_number_is_still_reported(log, size):
    LogWriter(defaults()).append([encode(new_event("gap", cause="a full disk", bytes=size))])
    report = verify(str(log))
    assert report.ok and report.missing_bytes == 0
    assert [note.message for note in report.notes] == ["gap at events.jsonl line 1: a full disk"]
