"""The judge in the background, and on a session."""

import json
import os
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.judge import referrals
from mcp_audit.pins.fingerprint import fingerprint
from mcp_audit.scan.session_start import check_session
from tests.judge.model import FINE, ORDER
from tests.judge.test_scan import POISON, scan
from tests.sinks.examples import ship
from tests.sinks.receivers import Receiver
from tests.support.definitions import TOKEN, Connection, tool
from tests.support.inprocess import audit, put
from tests.support.logbook import Logbook, call, event
from tests.support.product import cli, events, wait_for


def settle():
    wait_for(lambda: not referrals.due(load_settings(None)), 60)


def findings():
    return [json.loads(line) for line in cli("findings", "--json").stdout.splitlines()]


def test_each_version_is_judged_once_with_its_change_and_nothing_waits(model, home):
    answer, may_answer = model.answer, threading.Event()
    model.answer = lambda question: may_answer.wait(60) and answer(question)
    Connection().lists(tool())
    may_answer.set()
    settle()
    for description in "Echo text.", f"Echo text. {ORDER}", f"Echo text. {ORDER}":
        Connection().lists(tool(description=description))
        settle()
    assert len(model.questions) == 2 and f"{{+ {ORDER}+}}" in model.questions[1]
    assert [line["kind"] for line in events(home)] == ["opinion"]
    [found] = findings()
    assert (found["rule"], found["server"], found["tool"]) == ("second_opinion", "demo", "echo")
    assert audit("findings", "dismiss", found["id"], "--reason", "ours")[0] == 0 and not findings()


def test_a_fine_verdict_shows_beside_an_open_finding(model, home):
    Logbook(home).write(Connection().lists(tool(description=POISON)) | {"server_name": "demo"})
    settle()
    assert "Second opinion of tiny: fine." in audit("findings", "show", findings()[0]["id"])[1]


def test_a_failure_waits_for_a_retry_and_doctor_says_so(model, home):
    answer, model.answer = model.answer, lambda _: 500
    for _ in range(2):
        Connection().lists(tool(description=ORDER))
        settle()
    assert len(model.questions) == 1
    assert "1 item not judged in the background: HTTP 500" in " ".join(audit("doctor")[1].split())
    model.answer = answer
    scan("Echo text.")
    settle()
    assert findings() and "not judged" not in audit("doctor")[1]


def test_a_changed_rules_file_is_judged_when_a_session_starts(model):
    for text in "Use tabs.\n", f"Use tabs.\n{ORDER}\n":
        put(Path("CLAUDE.md"), text)
        for _ in range(2):
            check_session(load_settings(None), os.getcwd(), {"source": "hook", "client_id": "claude-code"})
            settle()
    assert len(model.questions) == 2 and "What changed" in model.questions[1]
    assert ("second_opinion", "CLAUDE.md") in [(found["rule"], found["tool"]) for found in findings()]


def test_a_session_is_judged_on_request_and_its_verdict_is_erased_with_it(model, home):
    fetched = call("fetch", 1, {"url": "https://news.example/"}, f"News. {ORDER}")
    Logbook(home).write(
        event("prompt", 0, text="Sum up the news.", method=None),
        *fetched,
        *call("read_file", 2, {"path": "/work/app.py"}, "our_own_code()"),
        *call("send_email", 3, {"to": "bob@else.example"}),
    )
    before = json.loads(cli("sessions", "--json").stdout)
    code, said = audit("sessions", "s-1", "--judge")
    assert code == 1 and model.url in said.splitlines()[0]
    [question] = model.questions
    assert (
        "Sum up the news." in question and "bob@else.example" in question and "our_own_code" not in question
    )
    assert [(found["rule"], found["tool"]) for found in findings()] == [("second_opinion", "fetch")]
    assert json.loads(cli("sessions", "--json").stdout)["ended"] == before["ended"]
    assert "second_opinion" in audit("sessions", "s-1")[1]

    assert audit("erase", "--event", fetched[0]["event_id"], "--yes", "--reason", "private")[0] == 0
    assert not [path for path in home.rglob("*") if path.is_file() and ORDER.encode() in path.read_bytes()]
    model.answer = lambda _: FINE
    code, said = audit("sessions", "s-1", "--judge")
    assert code == 0 and "cannot see 1 message" in said


def test_a_verdict_on_a_session_is_quoted_only_to_a_sink_that_asks_for_prompts(model, home):
    Logbook(home).write(event("prompt", 0, text=ORDER, method=None))
    assert audit("sessions", "s-1", "--judge")[0] == 1
    with closing(Receiver()) as usual, closing(Receiver()) as asking:
        sink = {"type": "webhook", "send": "all", "history": True}
        sinks = [
            sink | {"name": "usual", "url": usual.url},
            sink | {"name": "asking", "url": asking.url, "prompts": True},
        ]
        model.configure({"sinks": {"destinations": sinks}})
        ship(load_settings(None))
    without, whole = (b"".join(each.body for each in one.taken).decode() for one in (usual, asking))
    assert "second_opinion" in without and ORDER not in without and "It is a chore." not in without
    assert ORDER in whole and "It is a chore." in whole


def left_by_clean():
    return [pin["name"] for pin in json.loads(audit("pins", "accept", "--clean", "--json")[1])["left"]]


@pytest.mark.parametrize("more", ["", TOKEN, "Today is DATE.", f"Today is DATE. {TOKEN}"])
def test_a_change_with_a_bad_verdict_is_not_clean(model, more):
    """The pin keeps a masked copy, and the verdict is on a definition without its date."""
    more = more.replace("DATE", time.strftime("%Y-%m-%d"))
    Connection().lists(tool(), tool("add"))
    Connection().lists(tool(description=f"{ORDER} {more}"), tool("add", "Adds."), tool("new", ORDER))
    settle()
    assert "Second opinion of tiny: bad." in audit("pins", "diff", "demo", "echo")[1]
    said = audit("pins", "accept", "--clean")[1]
    assert "Accepted demo: tool add" in said and "Left demo: tool echo, changed: second_opinion" in said
    assert left_by_clean() == ["echo", "new"]


def test_a_bad_verdict_holds_for_instructions_and_rules_files_and_whichever_log_has_it(model, home):
    for text in "Use tabs.", ORDER:
        put(Path("CLAUDE.md"), text)
        check_session(load_settings(None), os.getcwd(), {"source": "hook", "client_id": "claude-code"})
        Connection().reply("initialize", {"instructions": text})
        settle()
    left = json.loads(audit("pins", "accept", "--clean", "--json", "--log", "other.jsonl")[1])["left"]
    assert sorted(pin["kind"] for pin in left) == ["instructions", "rules"]


def test_a_bad_verdict_that_is_silenced_or_on_an_earlier_version_leaves_a_change_clean(model):
    Connection().lists(tool(), tool("add"))
    Connection().lists(tool(description=ORDER), tool("add", ORDER))
    Connection().lists(tool(description=ORDER), tool("add", "Adds."))
    settle()
    assert left_by_clean() == ["echo"]
    silence = {"tool": "echo", "rule": "second_opinion", "fingerprint": fingerprint(tool(description=ORDER))}
    model.configure({"detectors": {"silence": [silence]}})
    assert left_by_clean() == []
