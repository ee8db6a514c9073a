"""The queue as a machine and as a person reach it: through `open_queue`, over HTTP."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import Mock

import pytest

from mcp_audit import teamclient
from mcp_audit.approvals import remote
from mcp_audit.approvals.opening import open_queue
from mcp_audit.approvals.request import AlreadyDecided, UnknownRequest, new_request
from mcp_audit.approvals.waiting import CancelSignal, wait_for_answer
from mcp_audit.config.load import load_settings
from mcp_audit.dashboard import approvals as approvals_page
from mcp_audit.errors import AuditError
from mcp_audit.journal import record
from mcp_audit.team.db import queue as team_queue
from mcp_audit.team.db import tokens
from mcp_audit.units import parse_time
from tests.support.inprocess import audit, put
from tests.support.product import events, wait_for


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(remote, "_POLL_INTERVAL", 0)
    monkeypatch.setattr(teamclient, "_PAUSES", (0,))
    monkeypatch.setattr(teamclient, "TIMEOUT", 60)


def config_for(url, token, name="machine"):
    return str(
        put(f"{name}.yaml", f"approvals:\n  server: {url}\n  token_file: {put(f'{name}.token', token)}\n")
    )


def queue_of(team, name):
    return open_queue(load_settings(config_for(team.url, team.token(name), name)), record)


def question(timeout=600, context=None, **origin):
    return new_request(
        "deploy", "Ship it", context or {"to": "production"}, risk="high", timeout=timeout, **origin
    )


def logged(home):
    return [(event["approval"]["status"], event["approval"].get("decided_by")) for event in events(home)]


def test_a_machine_asks_a_person_answers_and_the_machine_logs_both_once(team, home):
    context = {"big": 2**70, "odd": "\0\ud800", "password": "hunter2-hunter2"}
    asked = queue_of(team, "laptop").submit(question(context=context, machine="desktop", status="approved"))
    assert (asked.machine, asked.status) == ("laptop", "pending")
    (seen,) = team.read("/v1/approvals")["pending"]
    assert (seen["context"]["big"], seen["context"]["odd"]) == (2**70, "\0\ud800") and "hunter2" not in str(
        seen
    )
    assert events(home)[0]["approval"]["url"] == f"{team.url}/#/approvals/{asked.id}"

    answer = {"approve": True, "reason": "fine\0"}
    assert (
        team.request("admin-ana", "POST", f"/api/approvals/{asked.id[:8]}/answer", json=answer).status_code
        == 200
    )
    restarted = queue_of(team, "laptop")
    for _ in range(2):
        assert restarted.get(asked.id).outcome() == "approved by admin-ana: fine\\u0000"
    assert logged(home) == [("pending", None), ("approved", "admin-ana")]
    assert (restarted.pending(), len(restarted.history()), restarted.counts()["approved"]) == ([], 1, 1)


def test_a_machine_answers_nothing_and_sees_only_its_own(team):
    laptop, desktop = queue_of(team, "laptop"), queue_of(team, "desktop")
    asked = laptop.submit(question())
    with pytest.raises(AuditError, match="needs an admin token"):
        laptop.answer(asked.id, True, "me")
    for attempt in (
        lambda: desktop.get(asked.id),
        lambda: desktop.cancel(asked.id, ""),
        lambda: laptop.get("../../metrics"),
    ):
        with pytest.raises(UnknownRequest):
            attempt()
    with pytest.raises(AuditError, match="another request has the id"):
        desktop.submit(asked)
    assert (desktop.pending(), sum(desktop.counts().values())) == ([], 0)
    assert laptop.pending() == [asked]


def test_sending_a_request_again_is_harmless_but_its_arguments_cannot_be_swapped(team):
    laptop, request = queue_of(team, "laptop"), question()
    assert laptop.submit(request) == laptop.submit(request)
    with pytest.raises(AuditError, match="another request has the id"):
        laptop.submit(request._replace(context={"to": "elsewhere"}))


def test_of_people_who_answer_at_once_one_wins_and_the_others_are_told(team):
    laptop, people = queue_of(team, "laptop"), [queue_of(team, f"admin-{number}") for number in range(4)]
    together = threading.Barrier(len(people))

    def answer(number, request_id):
        together.wait()
        try:
            return "won", people[number].answer(request_id, number % 2 == 0, "ignored")
        except AlreadyDecided as late:
            return "told", late.request

    with ThreadPoolExecutor(len(people)) as pool:
        for asked in (laptop.submit(question()) for _ in range(5)):
            results = list(pool.map(answer, range(len(people)), [asked.id] * len(people)))
            (winner,) = (number for number, (result, _) in enumerate(results) if result == "won")
            final = laptop.get(asked.id)
            assert all(request == final for _, request in results)
            assert (final.decided_by, final.status) == (
                f"admin-{winner}",
                ("approved", "rejected")[winner % 2],
            )


def test_a_late_yes_changes_nothing(team):
    laptop, admin = queue_of(team, "laptop"), queue_of(team, "admin")
    expired, withdrawn = laptop.submit(question(timeout=0.001)), laptop.submit(question())
    assert laptop.cancel(withdrawn.id, "never mind").outcome() == "cancelled: never mind"
    wait_for(lambda: time.time_ns() > parse_time(expired.expires_at))
    for asked, status in ((expired, "expired"), (withdrawn, "cancelled")):
        with pytest.raises(AlreadyDecided, match=f"already {status}"):
            admin.answer(asked.id, True, "")


def test_time_runs_by_the_servers_clock_and_a_held_call_must_keep_asking(team, monkeypatch):
    laptop, admin, start = queue_of(team, "laptop"), queue_of(team, "admin"), team_queue.now()
    slow_clock = {"requested_at": "2001-01-01T00:00:00Z", "expires_at": "2001-01-01T00:10:00Z"}
    monkeypatch.setattr(team_queue, "now", lambda: start)
    polled, abandoned = (laptop.submit(question(), held=True) for _ in range(2))
    unheld = laptop.submit(question()._replace(**slow_clock))
    for seconds in (40, 80):
        monkeypatch.setattr(team_queue, "now", lambda seconds=seconds: start + seconds * 10**6)
        laptop.get(polled.id)
        statuses = [admin.get(asked.id).status for asked in (polled, abandoned, unheld)]
    assert statuses == ["pending", "cancelled", "pending"]
    monkeypatch.setattr(team_queue, "now", lambda: start + 601 * 10**6)
    assert admin.get(unheld.id).status == "expired"


def test_bad_requests_are_refused_and_so_are_too_many(team, monkeypatch):
    good = question().as_json()
    for bad in (
        {"id": "../x"},
        {"risk": "none"},
        {"expires_at": "soon"},
        {"tool_name": 5},
        {"requested_at": None},
    ):
        assert team.request("laptop", "POST", "/v1/approvals", json=good | bad).status_code == 400
    assert (
        team.request("laptop", "POST", "/v1/approvals", json=good | {"context": "x" * 3_000_000}).status_code
        == 413
    )
    assert team.request("laptop", "POST", "/v1/approvals", content=b"[" * 9999).status_code == 400
    assert team.request("laptop", "GET", "/v1/approvals?history=-1").status_code == 400
    monkeypatch.setattr(team_queue, "MAX_PENDING", 1)
    asked = queue_of(team, "laptop").submit(question())
    with pytest.raises(AuditError, match="waiting already"):
        queue_of(team, "laptop").submit(question())
    assert (
        team.request("admin", "POST", f"/v1/approvals/{asked.id}/answer", json={"approve": "no"}).status_code
        == 400
    )
    assert queue_of(team, "desktop").submit(question()).status == "pending"


def test_a_token_file_that_is_not_utf_8_is_named_with_the_fix(team):
    config = config_for(team.url, "token\r\n".encode("utf-16"), "admin")
    code, output = audit("approvals", "list", "--config", config)
    assert (code, ":1: not UTF-8; save it as UTF-8" in output) == (2, True)


def test_a_person_answers_from_a_terminal_with_a_token_however_it_was_saved(team, monkeypatch):
    asked = queue_of(team, "laptop").submit(question())
    config = config_for(f"{team.url}/v1/events", f"{team.token('admin')}\r\n".encode("utf-8-sig"), "admin")
    assert asked.id[:8] in audit("approvals", "list", "--config", config)[1]
    monkeypatch.setenv("TEAM_TOKEN", team.token("admin"))
    config = put("env.yaml", f"approvals:\n  server: {team.url}\n  token_env: TEAM_TOKEN\n")
    settings = load_settings(str(config))
    assert settings.approvals["terminal"] is False
    assert "TEAM_TOKEN" in settings.secret_env and team.token("admin") not in json.dumps(settings)
    assert audit("approvals", "reject", asked.id[:8], "--config", config)[0] == 0
    assert team.read(f"/v1/approvals/{asked.id}")["decided_by"] == "admin"


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("{server: 'http://audit.example.com', token_env: T}", "in the clear"),
        ("{server: 'https://:SECRET@audit.example.com', token_env: T}", "team server's address"),
        ("{server: audit.example.com, token_env: T}", "team server's address"),
        ("{server: 'https://audit.example.com'}", "one of token_file and token_env"),
        ("{server: 'https://audit.example.com', token: SECRET}", "token"),
        ("{token_env: T}", "need a server"),
    ],
)
def test_a_wrong_section_is_explained(section, cause):
    with pytest.raises(AuditError, match=cause) as caught:
        load_settings(str(put("config.yaml", f"approvals: {section}\n")))
    assert "SECRET" not in str(caught.value)


@pytest.mark.parametrize(
    ("status", "body"), [(307, b""), (200, b"<html>"), (200, b"{}"), (502, b""), (409, b"{}")]
)
def test_whatever_is_not_a_team_server_gives_no_answer(status, body):
    paths = []

    class Stranger(BaseHTTPRequestHandler):
        def do_GET(self):
            paths.append(self.path)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Stranger) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        queue = open_queue(
            load_settings(config_for(f"http://127.0.0.1:{server.server_port}", "token")), record
        )
        for attempt in (lambda: queue.get("abc"), queue.pending, queue.counts):
            with pytest.raises(AuditError):
                attempt()
        server.shutdown()
    assert "/elsewhere" not in paths


@pytest.fixture
def wait(monkeypatch):
    """Moves the server's clock on by some seconds."""
    clock = [team_queue.now()]
    monkeypatch.setattr(team_queue, "now", lambda: clock[0])
    monkeypatch.setattr(team_queue, "RETURN_SECONDS", 0)
    return lambda seconds: clock.insert(0, clock[0] + seconds * 10**6)


def held_call(laptop, wait):
    asked = laptop.submit(question(), held=True)
    wait(1)
    return laptop.get(asked.id)


def test_an_approval_is_too_late_unless_the_process_that_holds_the_call_fetches_it(team, wait):
    laptop, bystander, admin = (queue_of(team, name) for name in ("laptop", "laptop", "admin"))
    gone = held_call(laptop, wait)
    wait(8)
    bystander.get(gone.id)
    with pytest.raises(AlreadyDecided, match=r"approved too late by admin: .*the call did not run"):
        admin.answer(gone.id, True, "")
    assert laptop.get(gone.id).status == "cancelled"

    fetched, unfetched = held_call(laptop, wait), held_call(laptop, wait)
    assert [admin.answer(one.id, True, "", "fine").status for one in (fetched, unfetched)] == ["approved"] * 2
    assert laptop.get(fetched.id).status == "approved"
    wait(11)
    assert [admin.get(one.id).status for one in (fetched, unfetched)] == ["approved", "too_late"]
    assert admin.get(unfetched.id).note.startswith("fine (") and admin.counts()["approved"] == 1


def test_approving_the_held_call_of_a_revoked_machine_is_too_late_at_once(team):
    asked = queue_of(team, "laptop").submit(question(), held=True)
    tokens.revoke(team.database, "laptop")
    with pytest.raises(AlreadyDecided, match="approved too late by admin"):
        queue_of(team, "admin").answer(asked.id, True, "")


def test_a_machine_that_is_still_retrying_gets_its_approval(team, wait, monkeypatch):
    laptop, admin = queue_of(team, "laptop"), queue_of(team, "admin")
    asked = held_call(laptop, wait)
    wait(5)
    monkeypatch.setattr(team_queue, "RETURN_SECONDS", 60)
    with ThreadPoolExecutor() as pool:
        answered = pool.submit(admin.answer, asked.id, True, "")
        time.sleep(0.3)
        wait_for(lambda: laptop.get(asked.id).status == "approved")
    assert answered.result().status == "approved"


def test_a_refusal_in_an_outage_stays_the_end_on_the_machine_and_corrects_the_server(team, home, monkeypatch):
    settings = load_settings(config_for(team.url, team.token("laptop")))
    with monkeypatch.context() as outage:
        outage.setattr(remote.RemoteQueue, "get", Mock(side_effect=AuditError("down")))
        approved, waiting = (
            wait_for_answer(question(), settings, record, CancelSignal(), False) for _ in "12"
        )
    admin = queue_of(team, "admin")
    admin.answer(approved.id, True, "")
    queue_of(team, "laptop").history()
    assert logged(home) == [("pending", None), ("cancelled", None)] * 2
    log = Path(settings.log_path).read_bytes().splitlines()
    for machine, statuses in ("another", ["approved", "pending"]), ("laptop", ["too_late", "cancelled"]):
        team.send(machine, log)
        assert [admin.get(one.id).status for one in (approved, waiting)] == statuses


def test_a_token_in_a_reason_is_masked_on_the_server_and_on_a_machine(team, home):
    reason = f"Not with {team.token('admin')} or ghp_{'aB3d' * 9}"
    masked = "Not with [REDACTED:mcp_audit_token] or [REDACTED:github_token]"
    for path, name in ("/api/approvals/{}/answer", "reason"), ("/v1/approvals/{}/answer", "note"):
        asked = queue_of(team, "laptop").submit(question())
        team.request("admin", "POST", path.format(asked.id), json={"approve": False, name: reason})
        assert team.read(f"/v1/approvals/{asked.id}")["note"] == masked
    local = open_queue(load_settings(None), record)
    assert local.answer(local.submit(question()).id, False, "ana", reason).note == masked
    assert not any(b"mcpa_" in file.read_bytes() for file in home.rglob("*") if file.is_file())


def test_one_machines_answers_are_counted_and_paged_apart_from_the_others(team, monkeypatch):
    monkeypatch.setattr(approvals_page, "HISTORY_PAGE", 2)
    admin, ids = queue_of(team, "admin"), []
    for machine in "aaabb":
        ids.append(admin.answer(queue_of(team, machine).submit(question()).id, machine == "a", "").id)
    first, second = (team.read("/api/approvals", machine="a", page=page, id=ids[4]) for page in (1, 2))
    assert [one["id"] for one in first["history"] + second["history"]] == ids[2::-1]
    assert (first["has_older"], second["has_older"], first["rate"], first["chosen"]["machine"]) == (
        True,
        False,
        1,
        "b",
    )
    assert team.read("/api/pulse", machine="b")["approvals"]["approved"] == 0
    assert [one.id for one in admin.history(2, skip=3)] == ids[1::-1]
    assert team.request("admin", "GET", "/api/approvals?page=0").status_code == 400
