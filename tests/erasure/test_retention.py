"""Old content is erased and old events are pruned, unless something still needs them."""

import json
import shutil

import pytest

from mcp_audit.log.cursors import save_cursor
from mcp_audit.log.gaps import catch_up
from mcp_audit.log.reading import Cursor, end_cursor
from tests.erasure.homes import holders, hook, logged, notes, verified
from tests.log.test_samples import SAMPLE
from tests.sinks.receivers import Receiver
from tests.support.logbook import Logbook, call
from tests.support.product import cli, wait_for, write_config
from tests.support.tap import call as tool_call
from tests.support.tap import stdio_tap

DAY = 86400
RETENTION = "retention: {content: 30d, events: 400d}\n"
FINDING = {
    "id": "a" * 12,
    "evidence": "b" * 12,
    "rule": "concealment",
    "severity": "high",
    "excerpt": "hide it",
}


def aged(days, text, **more):
    return call(at=-days * DAY, arguments={"text": text}, text=text, **more)


def expire():
    done = cli("erase", "--expired", "--yes")
    assert done.returncode == 0, done.stderr
    return done.stdout


def states(home):
    return [event.get("content", "whole") for event in logged(home) if event["kind"] == "request"]


@pytest.mark.parametrize("rotate_size", [0, 1000, 3000])
def test_each_age_gets_its_due_in_any_file(home, rotate_size):
    book = Logbook(home, rotate_size=rotate_size)
    lines = book.write(
        *aged(500, "ancient"), *aged(450, "ancient"), *aged(100, "old one"), *aged(1, "new one")
    )
    assert "Nothing expires" in expire() and "ancient" in cli("log").stdout
    head = verified()["head"]
    write_config(home, RETENTION)
    assert "Pruned 4 lines, and erased the content of 2 lines" in expire()
    assert states(home) == ["expired", "whole"] and not holders(
        home, ["ancient", "old one", lines[0]["event_id"]]
    )
    report = verified("--strict", "--head", head)
    assert notes(report, "pruned") == ["lines n=1 to 4 pruned by retention"] and notes(report, "expired")
    assert f"period: {lines[4]['timestamp']} to {report['until']}" in cli("verify").stdout
    assert "[expired]" in cli("log").stdout and "Nothing is due" in expire()


def test_a_log_of_which_everything_has_expired_goes_on(home):
    book = Logbook(home, rotate_size=1000)
    book.write(*aged(500, "ancient"), *aged(450, "ancient"))
    write_config(home, RETENTION)
    expire()
    book.write(*aged(0, "new one"))
    assert [event["kind"] for event in logged(home)] == ["prune", "request", "result"] and verified(
        "--strict"
    )


def test_what_an_open_finding_rests_on_is_kept_until_it_is_closed(home):
    source = aged(501, "the source")
    finding = FINDING | {"source_event_id": source[1]["event_id"]}
    Logbook(home).write(
        *aged(502, "before"), *source, *aged(500, "found", reply={"findings": [finding]}), *aged(450, "after")
    )
    write_config(home, RETENTION)
    said = expire()
    assert f"4 expired lines kept for 1 open finding ({'a' * 12})" in said and "not pruned" not in said
    assert states(home) == ["whole", "whole"] and "kept for 1 open finding" in cli("doctor").stdout
    assert cli("findings", "resolve", "a" * 12, "--reason", "dealt with").returncode == 0
    expire()
    assert states(home) == [] and not holders(home, ["hide it"]) and verified("--strict")


def test_findings_in_a_listing_rest_on_its_latest_copy(home):
    findings = [FINDING, FINDING | {"id": "c" * 12, "rule": "exfiltration"}]
    listed = {"method": "tools/list", "reply": {"findings": findings}}
    Logbook(home).write(*aged(502, "first", **listed), *aged(501, "a call"), *aged(500, "latest", **listed))
    write_config(home, RETENTION)
    assert f"2 expired lines kept for 2 open findings ({'a' * 12}, {'c' * 12})" in expire()
    assert states(home) == ["whole"] and "hide it" in cli("findings", "show", "c" * 12).stdout


def test_what_a_sink_lacks_is_kept_until_it_has_it(home):
    receiver = Receiver(lambda request: 503)
    lines = Logbook(home).write(*aged(500, "ancient"), *aged(100, "old one"))
    write_config(
        home, RETENTION + f"sinks: {{destinations: [{{name: siem, url: '{receiver.url}', history: true}}]}}"
    )
    assert (
        "4 expired lines kept, which the sink siem still lacks" in expire() and states(home) == ["whole"] * 2
    )
    receiver.answer = lambda request: 200
    assert cli("ship").returncode == 0
    expire()
    assert cli("ship").returncode == 0 and states(home) == ["expired"]
    assert [event["kind"] for event in receiver.events()[4:]] == ["erase", "prune"]
    assert all(event.items() >= line.items() for event, line in zip(receiver.events(), lines, strict=False))
    assert "went back" not in cli("ship", "--status").stdout
    receiver.close()


def test_a_recorder_that_takes_over_after_a_cut_counts_no_traffic_twice(home):
    book, session = Logbook(home), "0" * 36
    sent = [
        aged(days, "x", session_id=session, direction="request", offset=100 * n)[0]
        for n, days in enumerate([500, 1, 0])
    ]
    book.write(*sent[:2])
    cursor = end_cursor(book.settings.log_path)
    book.write(sent[2])
    write_config(home, RETENTION)
    expire()
    assert catch_up(book.settings.log_path, session, cursor, [200, 0])[0] == [300, 0]


def test_an_edited_line_stays_as_evidence(home):
    Logbook(home).write(*aged(500, "ancient"))
    log = home / "logs" / "events.jsonl"
    log.write_bytes(log.read_bytes().replace(b"ancient", b"changed", 1))
    write_config(home, RETENTION)
    expire()
    assert states(home) == ["whole"] and cli("verify").returncode == 1


def test_a_log_of_format_1_expires_too(home):
    shutil.copytree(SAMPLE, home / "logs")
    write_config(home, "retention: {content: 1s}")
    expire()
    assert not holders(home, ['"arguments"', '"result":']) and notes(verified(), "stubs")


@pytest.mark.parametrize("trigger", [lambda: hook("ls"), lambda: cli("sessions")], ids=["a hook", "reading"])
def test_it_runs_by_itself(home, trigger):
    Logbook(home).write(*aged(100, "old one"))
    write_config(home, RETENTION)
    assert "old one" in cli("log", "--log", home / "logs" / "events.jsonl").stdout
    trigger()
    wait_for(lambda: (home / "logs" / "events.jsonl.retention.json").exists())
    assert not holders(home, ["old one"]) and verified("--strict")


def test_it_spares_what_it_cannot_judge(home):
    Logbook(home).write(*aged(100, "old one"))
    write_config(home, RETENTION + "sinks: {destinations: [{misspelt: true}]}")
    assert "old one" in cli("log").stdout
    write_config(home, RETENTION)
    save_cursor(str(home / "logs" / "events.jsonl"), "of-a-flag", Cursor())
    assert "of-a-flag still lacks; if it is gone" in expire() and states(home) == ["whole"]


def test_it_runs_beside_an_idle_tap(home):
    write_config(home, "retention: {content: 2s}")
    with stdio_tap() as tap:
        tap.ask(tool_call("echo", {"text": "short-lived"}))
        wait_for(lambda: states(home) == ["expired"] and not holders(home, ["short-lived"]))
        write_config(home, "")
        assert tap.ask(tool_call("echo", {}, 2))["id"] == 2


def test_pruning_by_count_clears_the_index(home):
    book = Logbook(home, rotate_size=1000, keep_segments=1)
    book.write(*aged(0, "first one"))
    assert "first one" in cli("log").stdout and any("index" in path for path in holders(home, ["first one"]))
    book.write(*aged(0, "later"), *aged(0, "later"))
    assert not holders(home, ["first one"])


def test_a_period_needs_a_unit_and_doctor_shows_the_size(home):
    write_config(home, "retention: {content: 30}")
    assert "write it like 30d" in cli("validate").stderr + cli("validate").stdout
    write_config(home, "retention: {content: 90m, events: 400d}")
    (home / "ballast").write_bytes(bytes(3 << 20))
    messages = [check["message"] for check in json.loads(cli("doctor", "--json").stdout)["checks"]]
    assert "the home's size is 3.0 MiB; retention keeps content for 90m and events for 400d" in messages
