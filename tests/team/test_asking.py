"""A real tap, hook and `gate`, each with its approvals on a team server."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from mcp_audit.team.db import tokens
from mcp_audit.team.db.migrations import open_database
from tests.hooks.agents import Claude, Codex
from tests.support import mock_server
from tests.support.inprocess import audit, put
from tests.support.product import events, free_port, wait_for, write_config
from tests.support.tap import Tap, call, request, stdio_tap
from tests.team.examples import serving

POLICY = "version: 1\ndefault: allow\nrules: [{id: careful, decision: ask, tool: [deploy, run_command]}]\n"


@pytest.fixture
def team(tmp_path, home):
    with closing(open_database(str(tmp_path / "team.db"))) as database, serving(database) as served:
        point_at(home, served.url, served.token("laptop"))
        yield served


def point_at(home, url, token, timeout="10m"):
    put(home / "token", token)
    write_config(home, f"approvals: {{server: '{url}', token_file: token, timeout: {timeout}}}\n")


def answer(team, approve):
    (asked,) = wait_for(lambda: team.read("/v1/approvals")["pending"], timeout=90)
    team.request(
        "admin", "POST", f"/v1/approvals/{asked['id']}/answer", json={"approve": approve, "note": "why"}
    )
    return asked


def test_a_tap_holds_a_call_for_the_teams_yes_and_refuses_when_it_loses_the_server(team):
    seen = Path("seen").absolute()
    with stdio_tap(
        "--policy", put("policy.yaml", POLICY), server=[*mock_server.COMMAND, "--seen", seen]
    ) as tap:
        tap.send(call("deploy", {"to": "staging"}))
        asked = answer(team, True)
        assert (asked["machine"], asked["context"], asked["source"]) == ("laptop", {"to": "staging"}, "stdio")
        assert "result" in tap.receive()
        tap.send(call("deploy", {"to": "production"}, id=2))
        answer(team, False)
        assert "rejected by admin: why" in tap.receive()["error"]["message"]
        tap.send(call("deploy", {"to": "production"}, id=3))
        wait_for(lambda: team.read("/v1/approvals")["pending"])
        tokens.revoke(team.database, "laptop")
        assert "revoked" in tap.receive()["error"]["message"]
    assert b"production" not in seen.read_bytes()


def test_with_the_server_out_of_reach_the_answer_is_no(home):
    point_at(home, f"http://127.0.0.1:{free_port()}", "mcpa_0")
    policy = put("policy.yaml", POLICY)
    with stdio_tap("--policy", policy) as tap, ThreadPoolExecutor() as pool:
        agent = Claude().install("--policy", policy)
        hooked = pool.submit(agent.shell, "make")
        assert "cannot be reached" in tap.ask(call("deploy"))["error"]["message"]
        assert "result" in tap.ask(call("echo", id=2))
        assert hooked.result() == "deny" and "cannot be reached" in agent.reason


def test_a_hook_waits_for_the_team_even_if_its_agent_cannot_ask(team, home):
    agent = Codex().install("--policy", put("policy.yaml", POLICY))
    (entry,) = json.loads(Path(agent.file).read_text())["hooks"]["PreToolUse"][0]["hooks"]
    assert "--wait 600" in entry["command"] and entry["timeout"] == 620
    with ThreadPoolExecutor() as pool:
        for approve, reaction in ((True, "usual"), (False, "deny")):
            running = pool.submit(agent.shell, "make release")
            asked = answer(team, approve)
            assert (asked["source"], asked["context"]) == ("hook", {"command": "make release"})
            assert running.result() == reaction
    point_at(home, team.url, team.token("laptop"), timeout="100ms")
    assert agent.shell("make release") == "deny" and "expired" in agent.reason
    statuses = [event["approval"]["status"] for event in events(home) if event["kind"] == "approval"]
    assert statuses == ["pending", "approved", "pending", "rejected", "pending", "expired"]
    rows = map(json.loads, audit("log", "--json")[1].splitlines())
    assert sorted(row["outcome"] for row in rows) == ["denied", "denied", "unknown"]


def test_gate_asks_the_team(team):
    hello = {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"},
    }
    with Tap("gate") as gate:
        gate.ask(request("initialize", hello))
        gate.send({"jsonrpc": "2.0", "method": "notifications/initialized"})

        def use(name, **arguments):
            return gate.ask(call(name, arguments, id=2))["result"]

        made = use("gate_request", tool_name="drop_table", action_description="Drop it")["structuredContent"]
        assert made["dashboard_url"].startswith(team.url)
        assert answer(team, True)["id"] == made["request_id"]
        assert use("gate_check", request_id=made["request_id"])["structuredContent"]["status"] == "approved"
        tokens.revoke(team.database, "laptop")
        assert use("gate_request", tool_name="drop_table", action_description="Again")["isError"]
