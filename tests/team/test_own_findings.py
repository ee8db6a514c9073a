"""What the server checks besides the chain, how its findings are closed, and how they reach a sink."""

import shutil
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

from mcp_audit.index.filters import now
from mcp_audit.log import chain, signing
from mcp_audit.team import announcing
from mcp_audit.team.db import notes, periodic_findings, tokens
from mcp_audit.team.db.migrations import open_database
from mcp_audit.team.db.retention import prune_some
from mcp_audit_sinks.sink import Unavailable
from tests.sinks import receivers
from tests.sinks.conftest import receiver  # noqa: F401
from tests.sinks.examples import append, configure
from tests.sinks.test_changed_log import cut, edit
from tests.support.inprocess import audit
from tests.support.product import wait_for
from tests.team.examples import Replica, Team, call, calls, chained, listing, message, stored, tool
from tests.team.test_chains import breaks, rewritten

DAY = 24 * 3600


def shipping_to(team, home):
    return configure(
        home, {"type": "hosted", "url": team.url, "token": team.token("laptop"), "history": True}
    )


def acknowledge(team, **more):
    sent = {"until": team.machine("laptop")["breaks"][-1]["at"], "reason": "In order.", **more}
    return team.request("admin-ana", "POST", "/api/machines/laptop/acknowledge", json=sent).json()


def later(monkeypatch, seconds):
    monkeypatch.setattr(periodic_findings, "now", lambda: now() + seconds * 1_000_000)


class Key:
    def __init__(self, path):
        self.pem = Path(signing.generate_key(str(path))).read_text()
        self.signer = signing.load_signer(str(path))

    def signed(self, lines):
        return [*lines, *chained([self.signer.checkpoint(chain.link_of(lines[-1]), "exit")], after=lines[-1])]

    def enroll(self, team):
        return team.request("laptop", "POST", "/v1/enroll", json={"public_key": self.pem}).json()["status"]


@pytest.fixture
def key(tmp_path):
    return Key(tmp_path / "first.pem")


def test_a_log_restored_with_its_cursor_arrives_whole_and_is_a_rewind(team, home, tmp_path):
    config = shipping_to(team, home)._replace(rotate_size=4000)
    append(config, calls(1))
    audit("ship")
    shutil.copytree(home / "logs", tmp_path / "backup")
    append(config, calls(10))
    audit("ship")
    shutil.rmtree(home / "logs")
    shutil.copytree(tmp_path / "backup", home / "logs")
    append(config, calls(12))
    assert audit("ship")[0] == 0
    assert (len(stored(team.database)), breaks(team)) == (46, ["chain_rewind"])


def test_ship_reports_a_cut_even_if_nothing_was_written_since(team, home):
    config = shipping_to(team, home)
    append(config, calls(6))
    audit("ship")
    cut(config.log_path, 6)
    audit("ship")
    assert breaks(team) == ["chain_rewind"]


def test_an_edit_to_a_shipped_line_breaks_the_chain_once_and_the_check_is_shown(team, home):
    config = shipping_to(team, home)
    append(config, calls(2))
    audit("ship")
    machine = team.machine("laptop")
    assert (machine["chain"], machine["check"]["lines"], machine["check"]["failure"]) == ("intact", 4, "")
    edit(config.log_path, b"/notes/0", b"/notes/9")
    assert audit("ship")[0] == 1
    machine = team.machine("laptop")
    assert (machine["chain"], breaks(team)) == ("broken", ["verify_failed"])
    assert "line 1 was edited" in machine["breaks"][0]["why"]
    acknowledge(team)
    audit("ship")
    assert breaks(team) == [] and team.machine("laptop")["check"]["failure"]
    edit(config.log_path, b"/notes/1", b"/notes/8")
    audit("ship")
    edit(config.log_path, b"/notes/9", b"/notes/0")
    edit(config.log_path, b"/notes/8", b"/notes/1")
    assert audit("ship")[0] == 0
    assert breaks(team) == ["verify_failed"]


@pytest.mark.parametrize("route", ["/v1/checks", "/v1/enroll"])
def test_a_bad_check_or_key_is_refused_with_the_reason(team, route):
    check = '"checked_at":"x","lines":1,"files":1,"has_key":true'
    for body in (
        "{}",
        '{"public_key":"\\ud800"}',
        f'{{{check},"problems":["\\ud800"]}}',
        f'{{{check},"failure":1}}',
    ):
        reply = team.request("laptop", "POST", route, {"Content-Type": "application/json"}, content=body)
        assert reply.status_code == 400 and reply.json()["error"]


@pytest.mark.parametrize("index", [1, 3, 5])
def test_the_history_of_a_rewritten_log_closes_no_gap(team, index):
    log = chained(calls(5))
    team.send("laptop", [*log[:3], *log[7:]])
    (gap,) = team.machine("laptop")["breaks"]
    team.send("laptop", rewritten(log, index))
    machine = team.machine("laptop")
    assert gap in machine["breaks"] and machine["logs"][0]["missing"] and "chain_fork" in breaks(team)


def test_an_edited_line_closes_no_gap(team):
    log = chained(calls(3))
    team.send("laptop", [*log[:2], *log[4:]])
    team.send("laptop", [line.replace(b"/notes/1", b"/notes/9") for line in log])
    assert breaks(team) == ["chain_gap", "chain_edit"]
    assert team.machine("laptop")["logs"][0]["missing"] == [[3, 3]]


def test_an_acknowledged_break_outlives_its_lines_and_its_next_occurrence(team):
    log = [line.replace(b"/notes/", b"/other/") for line in chained(calls(2))]
    team.send("laptop", log[:2])
    secret = "ghp_" + "a1B2" * 9
    assert acknowledge(team, reason=f"Ben removed {secret}") == {"acknowledged": 1}
    team.send("laptop", log[:2])
    assert breaks(team) == []
    team.send("laptop", log[2:])
    prune_some(team.database, now())
    machine = team.machine("laptop")
    (closed,) = machine["closed"]
    assert (closed["rule"], closed["closed_by"], breaks(team)) == ("chain_edit", "admin-ana", ["chain_edit"])
    assert closed["reason"].startswith("Ben removed ") and secret not in closed["reason"]
    assert closed["at"] < closed["closed_at"] and closed["id"] != machine["breaks"][0]["id"]


def test_silence_is_one_finding_that_ends_when_the_machine_sends(team, monkeypatch):
    log = chained(calls(2))
    for name in ("laptop", "revoked"):
        team.send(name, log[:2])
    tokens.revoke(team.database, "revoked")
    later(monkeypatch, 2 * DAY)
    for silence in (3 * DAY, 0):
        periodic_findings.find_overdue(team.database, silence)
    assert breaks(team) == []
    for silence in (DAY, DAY, 3 * DAY, 0):  # as on replicas with different settings
        periodic_findings.find_overdue(team.database, silence)
    assert (team.machine("laptop")["chain"], breaks(team)) == ("silent", ["machine_silent"])
    assert breaks(team, "revoked") == []
    assert team.read("/api/finding", id=team.machine("laptop")["breaks"][0]["id"])["status"] == "open"
    monkeypatch.setattr(periodic_findings, "now", now)
    team.send("laptop", log[2:])
    periodic_findings.find_overdue(team.database, DAY)
    machine = team.machine("laptop")
    assert (machine["chain"], len(machine["closed"])) == ("intact", 1)


def test_a_retired_machine_is_not_silent(team, monkeypatch):
    team.send("laptop", chained(call()))
    later(monkeypatch, 2 * DAY)
    periodic_findings.find_overdue(team.database, DAY)
    with team.database.writing("machine laptop") as connection:
        notes.retire(connection, "laptop", "admin", "Ben has left.")
    periodic_findings.find_overdue(team.database, DAY)
    assert breaks(team) == []


def test_signatures_are_checked_from_enrolment_on(team, key, tmp_path, monkeypatch):
    old = [*Key(tmp_path / "old.pem").signed(chained(calls(1)))]
    old += chained(calls(1), after=old[-1])
    team.send("desktop", old)
    assert (key.enroll(team), key.enroll(team)) == ("enrolled", "enrolled")
    team.send("laptop", old)
    later(monkeypatch, DAY)
    periodic_findings.find_overdue(team.database, 0)
    team.send("laptop", key.signed(chained(calls(1), after=old[-1])))
    periodic_findings.find_overdue(team.database, 0)
    machine, never_enrolled = team.machine("laptop"), team.machine("desktop")
    assert (machine["chain"], machine["closed"], machine["logs"][0]["signed"]) == ("intact", [], 8)
    assert machine["key"]["key_id"] == key.signer.key_id and machine["key"]["verified_at"]
    assert (never_enrolled["chain"], never_enrolled["key"]) == ("intact", None)


def test_a_rewrite_before_shipping_fails_its_signature(team, key):
    key.enroll(team)
    team.send("laptop", rewritten(key.signed(chained(calls(2))), 1))
    assert breaks(team) == ["bad_signature"]


def test_another_key_is_a_finding_and_counts_only_once_an_admin_accepts_it(team, key, tmp_path):
    other = Key(tmp_path / "other.pem")
    key.enroll(team)
    log = other.signed(chained(call()))
    team.send("laptop", log)
    assert breaks(team) == ["other_key"]
    acknowledge(team)
    assert other.enroll(team) == "pending"
    assert (breaks(team), team.machine("laptop")["key"]["key_id"]) == (["other_key"], key.signer.key_id)
    acknowledge(team)
    team.send("laptop", other.signed(chained(call(), after=log[-1])))
    machine = team.machine("laptop")
    assert (breaks(team), machine["key"]["key_id"], machine["logs"][0]["signed"]) == (
        [],
        other.signer.key_id,
        6,
    )


def test_signing_that_stops_is_a_finding_whatever_time_the_lines_claim(team, key, monkeypatch):
    key.enroll(team)
    log = key.signed(chained(call()))
    log += chained([message("request", timestamp="2001-01-01T00:00:00.000000Z")], after=log[-1])
    team.send("laptop", log)
    periodic_findings.find_overdue(team.database, 0)
    assert breaks(team) == ["clock_set_back"]
    later(monkeypatch, 61)
    periodic_findings.find_overdue(team.database, 0)
    assert breaks(team) == ["clock_set_back", "signing_stopped"]
    team.send("laptop", key.signed(log)[-1:])
    assert [found["rule"] for found in team.machine("laptop")["closed"]] == ["signing_stopped"]


def test_a_key_taken_out_of_the_config_is_a_finding_at_the_next_ship(team, key, home):
    key.enroll(team)
    append(shipping_to(team, home), call())
    audit("ship")
    assert breaks(team) == ["signing_stopped"]


def test_replicas_send_each_finding_once_and_again_only_after_a_failure(team, location, receiver):  # noqa: F811
    log = chained(calls(6))
    team.send("laptop", log[::2])
    for name, description in (("ana", "Reads."), ("ben", "Reads."), ("odd", "Reads, <!channel>.")):
        team.send(name, chained([listing(tool("read", description), tool("write", description))]))
    service = receiver(lambda request: 503)
    with closing(open_database(location)) as second:
        sinks = announcing.open_sinks([f"discord+{service.url}"] * 2)
        replicas = [
            announcing.Announcer(one, sink) for one, sink in zip((team.database, second), sinks, strict=True)
        ]
        with pytest.raises(Unavailable):
            replicas[0].send_new()
        service.answer = lambda request: time.sleep(0.02) or receivers.discord(request)
        threads = [threading.Thread(target=replica.send_new) for replica in replicas]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        replicas[1].send_new()
    said = [request.json()["content"] for request in service.taken]
    assert len(said) == len(set(said)) == 6
    assert sum('chain_gap] mcp-audit team server: machine "laptop"' in text for text in said) == 5
    assert (
        sum(
            'fleet_difference] mcp-audit team server: server "files"' in text and "odd" in text
            for text in said
        )
        == 1
    )


def test_collect_tells_chat_of_silence_and_keeps_the_url_to_itself(tmp_path, receiver, monkeypatch):  # noqa: F811
    service = receiver(receivers.slack)
    monkeypatch.setenv("CHAT_URL", f"slack+{service.url}/services/hidden-path")
    with Replica(tmp_path, "--silence", "1s", "--sink", "env:CHAT_URL") as replica:
        replica.wait_until_up()
        with closing(open_database(None)) as database:
            Team(replica.url, database).send("laptop", chained(call()))
        wait_for(lambda: service.taken)
        assert 'machine_silent] mcp-audit team server: machine "laptop"' in service.taken[0].json()["text"]
        assert "ALERT machine_silent" in replica.said() and "hidden-path" not in replica.said()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--silence", "3"], "write it like"),
        (["--sink", "env:NO_SUCH_VARIABLE"], "$NO_SUCH_VARIABLE is not set"),
        (["--sink", "file:missing"], "missing"),
        (["--sink", "hooks.slack.com/hidden-path"], "the URL is not valid"),
    ],
)
def test_collect_does_not_start_with_a_bad_time_or_sink(flags, said):
    status, err = audit("collect", "--listen", "127.0.0.1:0", *flags)
    assert status == 2 and said in err and "hidden-path" not in err
