"""An open finding keeps its own lines from being pruned, and no others."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.erasure.expiry import Expiry
from mcp_audit.log import rewriting, segments
from mcp_audit.log.verify import verify
from mcp_audit.team.db.migrations import open_database
from tests.erasure.homes import erase, holders, logged, notes, verified
from tests.erasure.test_retention import DAY, FINDING, RETENTION, aged, expire
from tests.sinks.receivers import Receiver
from tests.support.inprocess import put
from tests.support.logbook import Logbook, event
from tests.support.product import ROOT, cli, write_config
from tests.team.examples import serving, stored
from tests.team.test_working import join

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
    (note,) = notes(verified("--strict", "--head", head), "spared")
    assert note.startswith("events.000000.jsonl has 4 lines that pruning spared")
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
    shown = [json.loads(row)["event_id"] for row in cli("log", "--json").stdout.splitlines()]
    assert len(shown) == len(set(shown)) >= 3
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


def review(days, id, status):
    return event("review", -days * DAY, review={"id": id, "status": status, "rule": "any"})


def open_findings():
    return {json.loads(line)["id"] for line in cli("findings", "--json").stdout.splitlines()}


@pytest.mark.parametrize(
    "closing",
    [review(550, SECOND, "resolved"), event("accept", -550 * DAY, tool_name="b", pin={"kind": "tool"})],
)
def test_a_closed_finding_on_a_spared_line_stays_closed(home, closing):
    in_tool = FINDING | {"path": "result.tools[0].description"}
    findings = [in_tool | {"id": FIRST, "tool": "a"}, in_tool | {"id": SECOND, "tool": "b"}]
    both = aged(600, "both", method="tools/list", reply={"findings": findings})
    Logbook(home).write(*both, closing, *aged(450, "ancient"), *aged(1, "new"))
    assert open_findings() == {FIRST}
    write_config(home, RETENTION)
    for _ in range(2):
        expire()
        assert open_findings() == {FIRST} and texts(home) == ["both", "new"] and verified("--strict")
    assert cli("findings", "resolve", FIRST).returncode == 0
    expire()
    assert texts(home) == ["new"] and not list(home.glob("logs/*000000*"))


def test_a_reopened_finding_stays_open(home):
    dismissed = FINDING | {"dismissed": {"by": "ana", "at": "2020-01-01T00:00:00Z"}}
    seen = aged(600, "seen", reply={"findings": [dismissed]})
    Logbook(home).write(*seen, review(550, FIRST, "open"), *aged(450, "ancient"), *aged(1, "new"))
    assert open_findings() == {FIRST}
    write_config(home, RETENTION)
    expire()
    assert open_findings() == {FIRST} and texts(home) == ["seen", "new"]


def test_later_pruning_does_not_hide_that_their_file_was_deleted(home):
    book, spared = fill(home)
    book.write(*aged(0, "newer"))
    expire()
    spared.unlink()
    write_config(home, "retention: {events: 12h}")
    expire()
    assert texts(home) == ["newer"] and cli("verify", "--strict").returncode == 1
    (gap,) = notes(verified(), "gap")
    assert spared.name in gap


def test_a_fault_elsewhere_does_not_keep_them_once_their_findings_are_closed(home):
    _, spared = fill(home)
    expire()
    log = home / "logs" / "events.jsonl"
    log.write_bytes(log.read_bytes().replace(b'"new"', b'"wen"'))
    for closed in FIRST, SECOND:
        assert cli("findings", "resolve", closed).returncode == 0
    expire()
    assert (
        not spared.exists() and [one["file"] for one in verify(log).as_json()["problems"]] == [log.name] * 2
    )


def test_a_head_from_before_the_prune_line_does_not_vouch_for_them(home):
    fill(home)
    before = verified()["head"]
    expire()
    assert notes(verified("--head", before), "spared")[0].endswith(
        "does not vouch for them; save the new head"
    )
    assert notes(verified("--head", verified()["head"]), "spared")[0].endswith("pruning spared")


def test_a_torn_line_may_be_all_that_is_pruned_next(home):
    book = Logbook(home)
    book.write(*found(600, "first", FIRST), *found(590, "second", SECOND), *aged(550, "ancient"))
    with open(book.settings.log_path, "ab") as log:
        log.write(json.dumps(aged(300, "torn")[0], separators=(",", ":")).encode()[:90])
    book.write(*aged(1, "new"))
    write_config(home, "retention: {events: 400d}")
    expire()
    assert cli("findings", "resolve", SECOND).returncode == 0
    write_config(home, "retention: {events: 200d}")
    expire()
    assert verified()
    assert texts(home) == ["first", "new"]


def test_rounds_of_signed_pruning_with_an_erasure_and_a_receipt(home):
    assert cli("keygen").returncode == 0
    _, spared = fill(home, 3000)
    key = "--pubkey", home / "keys" / "signing.pub"
    for period, left in ("520d", 4), ("400d", 3), ("12h", 2):
        write_config(home, f"sign_key: keys/signing.pem\nretention: {{events: {period}}}")
        expire()
        assert len(texts(home)) == left and verified("--strict", *key)["checkpoints"]
        assert "first" in cli("show", logged(home)[0]["event_id"]).stdout
    done = cli("export", "--session", "s-1", "--out", "receipt.jsonl")
    assert done.returncode == 0 and "second" in Path("receipt.jsonl").read_text("utf-8"), done.stderr
    assert verified("--log", "receipt.jsonl", *key)
    erase(input="second")
    assert b"second" not in spared.read_bytes() and verified("--strict", *key)


def test_a_team_server_keeps_a_whole_chain(home, tmp_path):
    with closing(open_database(str(tmp_path / "team.db"))) as database, serving(database) as team:
        book, spared = fill(home)
        token = put(home / "token", team.token("laptop"))
        sink = f"{{type: hosted, url: '{team.url}', token_file: '{token}', history: true}}"
        write_config(home, f"{RETENTION}sinks: {{destinations: [{sink}]}}")
        for closed in FIRST, SECOND:
            shipped = cli("ship")
            assert shipped.returncode == 0, shipped.stderr
            expire()
            assert spared.exists() and cli("findings", "resolve", closed).returncode == 0
        expire()
        book.write(*aged(0, "newer"))
        assert cli("ship").returncode == 0 and not spared.exists()
        arrived = [json.loads(line)["n"] for line in stored(database, "laptop")]
        assert arrived == list(range(1, logged(home)[-1]["n"] + 1))
        join(home, team)
        assert cli("verify", "--team").returncode == 0


def test_the_first_format_of_spared_lines_verifies_and_goes_on(home):
    shutil.copytree(ROOT / "tests" / "samples" / "spared-v1", home / "logs")
    report = verified("--strict", "--pubkey", home / "logs" / "signing.pub")
    assert notes(report, "spared") and texts(home) == ["first", "second", "new"]
    assert cli("findings", "resolve", FIRST).returncode == 0
    write_config(home, "retention: {events: 400d}")
    expire()
    assert texts(home)[0] == "second" and verified("--strict")
