import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import anyio
import pytest
from mcp import Client, StdioServerParameters

from mcp_audit.approvals import local
from mcp_audit.approvals.formatting import describe
from mcp_audit.approvals.opening import open_queue
from mcp_audit.approvals.queue import approval_rate
from mcp_audit.approvals.request import AlreadyDecided, UnknownRequest, new_request
from mcp_audit.errors import AuditError
from mcp_audit.journal import record
from mcp_audit.log.reading import read_events
from mcp_audit.settings import defaults
from tests.policy.commands import cli
from tests.support.product import MCP_AUDIT, ROOT, events, wait_for


def queue(**changes):
    return open_queue(defaults()._replace(**changes), record)


def asked(context=None, timeout=600, **changes):
    return queue(**changes).submit(
        new_request("drop_table", "Drop it", context, risk="high", timeout=timeout)
    )


def test_of_many_answers_one_wins_and_the_others_are_told(home):
    request = asked()

    def answer(number):
        try:
            return queue().answer(request.id, number % 2 == 0, f"person {number}").decided_by
        except AlreadyDecided as late:
            return f"lost to {late.request.decided_by}"

    with ThreadPoolExecutor(8) as pool:
        said = list(pool.map(answer, range(8)))
    winner = queue().get(request.id).decided_by
    assert sorted(said) == [f"lost to {winner}"] * 7 + [winner]
    assert len([event for event in events(home) if event["kind"] == "approval"]) == 2


def test_history_counts_and_expiry():
    first, second, third, fourth = asked(), asked(), asked(timeout=0.001), asked(timeout=0)
    wait_for(lambda: queue().get(third.id).status == "expired")
    queue().answer(first.id, True, "ana")
    queue().answer(second.id[:8].upper(), False, "bo")
    assert queue().cancel(first.id, "too late").status == "approved"
    assert [one.id for one in queue().history()] == [second.id, first.id, third.id]
    assert queue().pending() == [fourth] and approval_rate(queue().counts()) == 0.5
    for unknown in ("", "%", "zz", "\ud800"):
        with pytest.raises(UnknownRequest):
            queue().get(unknown)


def test_an_answer_goes_to_the_log_of_whoever_asked(tmp_path):
    log = str(tmp_path / "other.jsonl")
    queue().answer(asked({"big": 2**70, "odd": "\ud800"}, log_path=log).id, True, "ana")
    pending, approved = read_events(log)
    assert (
        pending["arguments"] == {"big": 2**70, "odd": "\ud800"}
        and approved["approval"]["decided_by"] == "ana"
    )


def test_under_block_a_yes_that_cannot_be_logged_does_not_count(tmp_path):
    request = asked(log_path=str(tmp_path / "log"))
    os.unlink(tmp_path / "log")
    os.mkdir(tmp_path / "log")
    with pytest.raises(AuditError, match="could not be logged"):
        queue(on_log_failure="block").answer(request.id, True, "ana")
    assert queue().get(request.id).status == "pending"


def test_the_queue_is_bounded(monkeypatch):
    monkeypatch.setattr(local, "MOST_PENDING", 2)
    monkeypatch.setattr(local, "KEPT_DECIDED", 3)
    oldest = asked()
    for _ in range(6):
        queue().answer(asked().id, True, "ana")
    asked()
    with pytest.raises(AuditError, match="already waiting"):
        asked()
    assert queue().pending()[0] == oldest and len(queue().history()) == 2


def test_a_version_1_store_opens_and_a_newer_one_is_refused(home):
    (home / "state").mkdir(parents=True)
    shutil.copy(ROOT / "tests/samples/v1/approvals/approvals.db", home / "state")
    assert [one.outcome() for one in queue().pending() + queue().history()] == [
        "pending",
        "rejected by ana (terminal): too many",
    ]
    with closing(sqlite3.connect(home / "state/approvals.db")) as db:
        db.execute("PRAGMA user_version = 2")
    with pytest.raises(AuditError, match="newer"):
        queue().pending()


def test_a_long_argument_hides_no_other():
    request = asked({"content": "a" * 10_000, "path": "/etc/\u202epasswd"})
    lines = describe(request)
    assert lines[3] == '  path: "/etc/<U+202E>passwd"' and "NOT ALL" in lines[4]
    assert "a" * 10_000 in cli("approvals", "show", request.id).stdout


def test_an_agent_asks_through_the_gate_server_and_a_person_answers():
    foreign = queue().submit(new_request("held", "By a tap", None, risk="low", timeout=0, source="stdio"))
    server = StdioServerParameters(
        command=MCP_AUDIT, args=["gate"], env=os.environ | {"AGENTGATE_TIMEOUT_MS": "3600000"}
    )

    async def agent():
        async with Client(server) as client:

            async def use(tool, **arguments):
                return (await client.call_tool(tool, arguments)).structured_content

            assert [tool.name for tool in (await client.list_tools()).tools] == [
                "gate_request",
                "gate_check",
                "gate_list",
            ]
            made = await use(
                "gate_request", tool_name="delete", action_description="Delete rows", context={"rows": 12}
            )
            assert (made["status"], made["risk_level"]) == ("pending", "medium") and made[
                "request_id"
            ] in made["dashboard_url"]
            assert made["expires_at"][14:] == made["requested_at"][14:]
            assert (await use("gate_list"))["requests"] == [made]
            assert json.loads(cli("approvals", "list", "--json").stdout)[1]["context"] == {"rows": 12}
            assert cli("approvals", "reject", made["request_id"], "--reason", "keep them").returncode == 0
            checked = await use("gate_check", request_id=made["request_id"])
            assert (checked["status"], checked["decision_note"]) == ("rejected", "keep them")
            for request_id in (foreign.id, "nonsense"):
                assert (await client.call_tool("gate_check", {"request_id": request_id})).is_error

    anyio.run(agent)
