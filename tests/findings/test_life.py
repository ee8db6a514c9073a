"""A finding from first sight to its review, through the real pipeline, log, index and commands."""

import json
import shutil

import pytest

from mcp_audit import diagnostics, journal
from mcp_audit.config.load import load_settings
from mcp_audit.log.findings import identify
from tests.support.definitions import POISON, TOKEN, Connection, tool
from tests.support.inprocess import audit
from tests.support.logbook import Logbook, call, event
from tests.support.product import events, write_config

# A rule of the user's own gives exactly one finding, whatever the built-in rules come to match.
RULE = {
    "id": "codeword",
    "pattern": "purple [a-z]+",
    "severity": "high",
    "applies_to": ["definitions", "results"],
}
INJECTION = "A purple walrus."
FINDING = {"rule": "concealment", "severity": "high", "tool": "send", "excerpt": "do not tell"}


@pytest.fixture(autouse=True)
def alarms(monkeypatch):
    said = []
    monkeypatch.setattr(
        diagnostics, "say", lambda level, message, **_: level == "alert" and said.append(message)
    )
    return said


@pytest.fixture(autouse=True)
def own_rule(home):
    configure(home)


def configure(home, silence=(), **sections):
    write_config(home, json.dumps({"detectors": {"rules": [RULE], "silence": silence}} | sections))


class Server(Connection):
    """A connection whose events reach the log."""

    def sends(self, event, message, request=None):
        event["server_name"] = "demo"
        journal.append(load_settings(None), [super().sends(event, message, request)])
        return event


SOURCES = {
    "definition": lambda server, text: server.lists(tool("a", text)),
    "prompt": lambda server, text: server.reply(
        "prompts/list", {"prompts": [{"name": "a", "description": text}]}
    ),
    "instructions": lambda server, text: server.reply("initialize", {"instructions": text}),
    "result": lambda server, text: server.returns("a", text),
}


def listed(*flags):
    code, output = audit("findings", "--json", *flags)
    assert code == 0, output
    return [json.loads(line) for line in output.splitlines()]


def statuses():
    return {found["id"]: found["status"] for found in listed("--all")}


def close(action, finding, reason="A false alarm."):
    code, output = audit("findings", action, finding["id"], "--reason", reason)
    assert code == 0, output


def shown(finding):
    return json.loads(audit("findings", "show", finding["id"], "--json")[1])


def listing(at, *found, **fields):
    return call(None, at, method="tools/list", reply={"findings": list(found)}, **fields)


def test_repeats_are_folded_and_the_gravest_come_first(home):
    low = FINDING | {"rule": "tool_added", "severity": "low"}
    Logbook(home).write(
        *listing(0, FINDING, FINDING | {"path": "title"}), *listing(9, FINDING), *listing(20, low)
    )
    first, second = listed()
    assert list(first) == [
        "id",
        "status",
        "rule",
        "severity",
        "server",
        "tool",
        "count",
        "first_seen",
        "last_seen",
    ]
    assert (first["rule"], first["count"], first["server"], first["tool"]) == (
        "concealment",
        2,
        "files",
        "send",
    )
    assert first["first_seen"] < first["last_seen"] < second["first_seen"]
    assert listed("--severity", "medium") == listed("--rule", "concealment", "--rule", "other") == [first]
    assert listed("--server", "mail") == listed("--since", "1h") == listed("--status", "dismissed") == []


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_dismissal_holds_in_a_running_tap_until_the_evidence_changes(home, alarms, source):
    configure(home, policy={"rug_pull_detection": False})
    running = Server()
    source(Server(), INJECTION)
    (finding,) = listed()
    close("dismiss", finding)
    alarms.clear()

    (logged,) = source(running, INJECTION)["findings"]
    assert (logged["id"], logged["dismissed"]["reason"]) == (finding["id"], "A false alarm.")
    assert (alarms, listed(), listed("--all")[0]["count"]) == ([], [], 2)

    source(running, "A purple otter.")
    assert len(alarms) == 1 and statuses() == {finding["id"]: "open"}
    assert [seen["dismissed"] for seen in shown(finding)["evidence"]] == [False, True]
    source(running, INJECTION)
    assert len(alarms) == 1 and statuses() == {finding["id"]: "open"}


@pytest.mark.parametrize("source", SOURCES.values(), ids=SOURCES)
def test_a_line_from_before_ids_gets_the_id_of_a_new_one(source):
    line = source(Server(), INJECTION)
    (new,) = line["findings"]
    old = {name: value for name, value in new.items() if name not in ("id", "evidence")}
    assert identify("demo", line["method"], old)[:2] == (new["id"], new["evidence"])


def test_a_resolved_finding_reopens_and_alarms_when_it_is_seen_again(alarms):
    server = Server()
    server.returns("a", INJECTION)
    (finding,) = listed()
    close("resolve", finding)
    assert statuses() == {finding["id"]: "resolved"}
    server.returns("a", INJECTION)
    assert (statuses(), len(alarms)) == ({finding["id"]: "open"}, 2)


@pytest.mark.parametrize("action", ["dismiss", "resolve"])
def test_reopen_undoes_either_and_each_step_is_in_the_chain(home, alarms, action):
    server = Server()
    server.returns("a", INJECTION)
    (finding,) = listed()
    close(action, finding, f"Rotated {TOKEN}")
    close("reopen", finding, "")
    assert listed() == [finding]
    assert "dismissed" not in server.returns("a", INJECTION)["findings"][0] and len(alarms) == 2
    closed, reopened = (line for line in events(home) if line["kind"] == "review")
    assert (
        closed["user"] and closed["reason"].startswith("Rotated ") and reopened["review"]["status"] == "open"
    )
    assert not any(TOKEN.encode() in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert audit("verify")[0] == 0


def test_closing_one_closes_nothing_else_also_after_a_rebuild(home):
    server = Server()
    for source in SOURCES.values():
        source(server, INJECTION)
    expected = statuses()
    assert len(expected) == len(SOURCES)
    for finding, action in zip(listed(), ["dismiss", "resolve", "dismiss"], strict=False):
        close(action, finding)
        expected[finding["id"]] = {"dismiss": "dismissed", "resolve": "resolved"}[action]
        assert statuses() == expected
    before = listed("--all")
    shutil.rmtree(home / "state" / "index")
    assert listed("--all") == before


def test_accepting_a_tool_closes_only_what_was_found_in_that_tool():
    server = Server()
    server.reply("initialize", {"instructions": INJECTION})
    server.lists(tool("a"), tool("b", INJECTION))
    server.lists(tool("a", INJECTION), tool("b", INJECTION))
    server.returns("a", INJECTION)
    assert audit("pins", "accept", "demo", "a")[0] == 0
    assert {(shown(found)["place"], found["tool"]) for found in listed()} == {
        ("instructions", ""),
        ("tool", "b"),
        ("result", "a"),
    }


def test_a_change_to_several_tools_closes_with_the_last_of_them(home):
    book, changes = Logbook(home), [{"kind": "tool", "name": name} for name in "ab"]
    book.write(*listing(0, {"rule": "rug_pull", "severity": "medium", "changes": changes}))
    for kind, name, still_open in [("tool", "a", 1), ("prompt", "b", 1), ("tool", "b", 0)]:
        book.write(event("accept", 1, tool_name=name, pin={"kind": kind}, method=None))
        assert len(listed()) == still_open


def test_a_poison_that_was_reverted_keeps_its_evidence():
    server = Server()
    for description in ("Echo text.", POISON, "Echo text."):
        server.lists(tool("a", description))
    finding = listed("--rule", "concealment")[0]
    output = audit("findings", "show", finding["id"][:6].upper())[1]
    assert "do not tell the user" in output and f"findings dismiss {finding['id']}" in output


def test_a_silenced_finding_is_not_open(home):
    server = Server()
    (found,) = server.lists(tool("a", INJECTION))["findings"]
    server.returns("a", INJECTION)
    for fingerprint, status in [(found["fingerprint"][:32], "silenced"), ("f" * 32, "open")]:
        entry = {"tool": "a", "rule": found["rule"], "fingerprint": fingerprint}
        configure(home, silence=[entry])
        assert list(statuses().values()) == [status, status]
        assert doctor_says()["status"] == ("ok" if status == "silenced" else "problem")


def test_a_dismissal_outlives_the_lines_that_were_pruned(home, alarms):
    Server().returns("a", INJECTION)
    (finding,) = listed()
    close("dismiss", finding)
    book = Logbook(home, rotate_size=2000, keep_segments=1)
    for second in range(12):
        book.write(*call(at=second))
    assert listed("--all") == []
    Server().returns("a", INJECTION)
    assert (statuses(), len(alarms)) == ({finding["id"]: "dismissed"}, 1)
    assert shown(finding)["review"]["reason"] == "A false alarm."

    for second in range(12):
        book.write(*call(at=second))
    close("reopen", finding)
    Server().returns("a", INJECTION)
    assert (statuses(), len(alarms)) == ({finding["id"]: "open"}, 2)


def test_counts_after_pruning_are_those_of_a_rebuilt_index(home):
    book = Logbook(home, rotate_size=2000, keep_segments=1)
    for second in range(12):
        book.write(*listing(second, FINDING))
        (kept,) = listed()
    shutil.rmtree(home / "state" / "index")
    assert listed() == [kept] and kept["count"] < 12


def test_a_damaged_dismissal_raises_the_alarm(home, alarms):
    Server().returns("a", INJECTION)
    (finding,) = listed()
    close("dismiss", finding)
    (home / "state" / "findings" / f"{finding['id']}.json").write_text("[1")
    assert "unscanned" not in Server().returns("a", INJECTION) and len(alarms) == 2


@pytest.mark.parametrize("review", [None, 7, {"id": []}, {"id": "x", "status": "dismissed"}])
def test_a_foreign_review_changes_nothing(home, review):
    Logbook(home).write(*listing(0, FINDING), event("review", 1, review=review))
    assert len(listed()) == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["show", "ffffffff"], "no finding has the id"),
        (["resolve", "%"], "at least 4 digits"),
        (["reopen", "../../config"], "no finding has the id"),
        (["dismiss", "ID"], "--reason"),
        (["dismiss", "ID", "--reason", " "], "needs a reason"),
        (["dismiss", "ID", "--reason", "x" * 1001], "shorten it"),
    ],
)
def test_a_bad_command_says_what_to_do_and_logs_nothing(home, words, message):
    Logbook(home).write(*listing(0, FINDING))
    (finding,) = listed()
    code, output = audit("findings", *(finding["id"] if word == "ID" else word for word in words))
    assert code == 2 and message in output and len(events(home)) == 2


def test_a_servers_text_stays_text_in_the_terminal(home):
    nasty = "\x1b]0;owned\x07[bold]x\u202e"
    Logbook(home).write(
        *listing(0, dict.fromkeys(["rule", "tool", "path", "excerpt", "why"], nasty), server_name=nasty)
    )
    (finding,) = listed()
    for words in ([], ["show", finding["id"]], ["resolve", finding["id"]]):
        output = audit("findings", *words)[1]
        assert "[bold]x" in output and not set(output) & set("\x1b\x07\u202e")


def doctor_says():
    (check,) = (
        check for check in json.loads(audit("doctor", "--json")[1])["checks"] if check["area"] == "findings"
    )
    return check


def test_doctor_calls_an_open_finding_of_medium_or_worse_a_problem(home):
    assert doctor_says()["status"] == "ok" and not (home / "state").exists()
    book = Logbook(home)
    book.write(*listing(0, FINDING | {"severity": "low", "rule": "minor"}))
    assert doctor_says()["status"] == "note"
    book.write(*listing(1, FINDING | {"severity": "medium"}))
    assert (doctor_says()["status"], doctor_says()["message"]) == (
        "problem",
        "2 open findings (1 medium, 1 low)",
    )
    close("dismiss", listed()[0])
    assert doctor_says()["status"] == "note"
