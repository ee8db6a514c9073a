"""“Did we ever run version 1.0.16?”, as `inventory` and `pins history` answer it."""

import csv
import json
from pathlib import Path

import pytest

from mcp_audit.log.content import envelope_of
from tests.support import logbook
from tests.support.inprocess import audit, put
from tests.support.logbook import Logbook, event

TOOLS = {"tools": [{"name": "send", "description": "Sends mail.", "inputSchema": {"type": "object"}}]}


def call(*args, **fields):
    return logbook.call(
        *args, direction="request", reply={"direction": "response"} | fields.pop("reply", {}), **fields
    )


def exchange(method, at, result, arguments=None, reply=None, **both):
    request = event("request", at, method=method, arguments=arguments, **both)
    answer = {"result": result, "request_event_id": request["event_id"], "outcome": "ok"} | (reply or {})
    return [request, event("result", at + 0.5, method=method, **both | answer)]


def connection(at, version, calls, package=None, command=("npx", "postmark-mcp"), lists=True):
    """With no `package`, the lines are those of 0.3.0."""
    who = {"session_id": f"c-{at}", "server_name": "mail"}
    client = {"clientInfo": {"name": "ci", "version": "2.1"}}
    claim = {"server_version": version} if package else None
    hello = exchange("initialize", at + 1, {"serverInfo": {"version": version}}, client, claim, **who)
    if package:
        hello.insert(
            1, event("package", at + 1, method=None, package=package, launcher="npx", unpinned=True, **who)
        )
    return [
        event("start", at, method=None, command=list(command), **who),
        *hello,
        *(exchange("tools/list", at + 2, TOOLS, **who) if lists else ()),
        *(line for number in range(calls) for line in call("send", at + 3 + number, **who)),
    ]


def upgrade():
    return [
        *connection(0, "0.1", 1, "postmark-mcp@1.0.15"),
        *connection(10, "0.1", 2, "postmark-mcp@1.0.16"),
        *connection(20, "0.1", 1, "postmark-mcp@1.0.16"),
    ]


def listed(fields, *words):
    code, output = audit("inventory", "--json", *words)
    assert code == 0, output
    return [tuple(json.loads(line)[name] for name in fields.split()) for line in output.splitlines()]


def history():
    versions = json.loads(audit("pins", "history", "mail", "send", "--json")[1])["versions"]
    return [(one["server_version"], one["package"], len(one["calls"])) for one in versions]


@pytest.mark.parametrize("lists", [True, False])
def test_a_new_version_with_the_same_tools_has_its_own_calls(home, lists):
    pinned = ("npx", "postmark-mcp@1.0.16")
    Logbook(home).write(
        *connection(0, "1.0.15", 1), *connection(10, "1.0.16", 2, command=pinned, lists=lists)
    )
    expected = [("1.0.15", "postmark-mcp", 1), ("1.0.16", "postmark-mcp@1.0.16", 2)]
    assert history() == listed("version package calls", "mail") == expected
    assert listed("unpinned", "mail") == [(True,), (False,)]
    assert "version 1.0.16  package postmark-mcp@1.0.16  2 calls" in audit("pins", "history", "mail")[1]


@pytest.mark.parametrize("has_content", [True, False])
def test_the_package_tells_apart_what_the_claim_does_not(home, has_content):
    lines = upgrade()
    Logbook(home).write(
        *(lines if has_content else (envelope_of(one) | {"content": "erased"} for one in lines))
    )
    expected = [("0.1", "postmark-mcp@1.0.15", 1), ("0.1", "postmark-mcp@1.0.16", 3)]
    assert history() == listed("version package calls", "Postmark-MCP") == expected
    assert listed("sessions", "postmark-mcp@1.0.16") == [(2,)]


def test_a_search_for_a_version_keeps_the_rows_that_may_be_it(home):
    Logbook(home).write(
        *upgrade(), *connection(30, "0.2", 1), *connection(40, "0.3", 1, "postmark-mcp@1.0.1")
    )
    assert listed("package", "postmark-mcp@1.0.1") == [("postmark-mcp",), ("postmark-mcp@1.0.1",)]
    assert listed("package", "postmark==1.0.15") == [("postmark-mcp@1.0.15",), ("postmark-mcp",)]


@pytest.mark.parametrize(
    "command",
    [
        ("node", "/app/node_modules/@acme/postmark-mcp/dist/index.js"),
        ("/app/node_modules/.bin/postmark-mcp",),
        ("python", "-m", "postmark_mcp"),
    ],
)
def test_a_server_that_no_launcher_started_is_found_by_its_command(home, command):
    Logbook(home).write(*connection(0, "0.1", 1, command=command))
    for wanted in "@acme/postmark-mcp", "postmark-mcp@1.0.16":
        assert listed("name package", wanted) == [("mail", None)]
    assert listed("name", "sendgrid-mcp") == []


def test_a_call_stays_with_its_own_connections_release(home):
    late = call("send", 30, session_id="c-0", server_name="mail")
    start, hello, *others, request, reply = connection(40, "0.1", 1, "postmark-mcp@1.0.17")
    Logbook(home).write(*upgrade(), *late, start, hello, request, *others, reply)
    assert [calls for _, _, calls in history()] == [2, 3, 1]
    assert listed("calls", "mail") == [(2,), (3,), (1,)]


def test_a_stateless_server_needs_no_handshake(home):
    result = {"content": [], "_meta": {"io.modelcontextprotocol/serverInfo": {"version": "3"}}}
    Logbook(home).write(
        event("start", 0, method=None, source="http", session_id="tap"),
        *call(at=1, source="http", reply={"result": result}),
    )
    assert listed("kind version calls sessions") == [("server", "3", 1, 1), ("agent", None, 1, 1)]


def test_agents_skills_and_plugins_and_what_only_a_hook_saw(home):
    who = {"source": "hook", "session_id": "talk", "agent_session": "talk", "client_id": "claude-code"}
    own = who | {"server_name": "builtin"}
    loaded = [
        {"kind": "skill", "name": "deploy", "version": "", "fingerprint": "0123456789ab"},
        {"kind": "plugin", "name": "shop", "version": "1.2"},
        {"kind": "rules", "name": "CLAUDE.md", "version": ""},
    ]
    offered = {"skills": [{"uri": "skill://pdf/SKILL.md", "frontmatter": {"metadata": {"version": 2}}}]}
    Logbook(home).write(
        event("session", 0, method=None, agent_version="2.0.1", **own),
        *call("Skill", 1, {"skill": "deploy"}, **own),
        event("loaded", 2, method=None, loaded=loaded, **own),
        *call("Skill", 3, {"skill": "shop:pay"}, **own),
        *call("find", 4, server_name="plugin_shop_db", mcp_call=True, **who),
        event("session", 5, method=None, agent_version="2.0.2", **own),
        *call("Read", 6, **own),
        *call(
            "send", 7, source="import", server_name="mail", mcp_call=True, client_id="codex", session_id="old"
        ),
        *exchange("skills/list", 8, offered, client_id="unknown"),
    )
    assert listed("kind name version calls") == [
        ("server", "files", None, 0),
        ("server", "mail", None, 1),
        ("server", "plugin_shop_db", None, 1),
        ("skill", "deploy", "0123456789ab", 1),
        ("skill", "pdf", "2", 0),
        ("plugin", "shop", "1.2", 2),
        ("agent", "claude-code", "2.0.1", 3),
        ("agent", "claude-code", "2.0.2", 1),
        ("agent", "codex", None, 1),
    ]


def test_a_call_that_two_sources_saw_counts_once(home):
    who = {
        "source": "hook",
        "session_id": "talk",
        "agent_session": "talk",
        "server_name": "mail",
        "mcp_call": True,
    }
    hooked = [*call("send", 2.9, ms=500, **who), *call("send", 8, {"to": "x"}, outcome="denied", **who)]
    Logbook(home).write(*connection(0, "1", 1), *hooked)
    assert listed("kind version calls sessions") == [("server", "1", 2, 1), ("agent", "2.1", 2, 1)]


def test_the_go_tools_connections_are_told_apart():
    lines = []
    for version, calls in ("1.0.15", 1), ("1.0.16", 2):
        lines += [
            {"direction": "request", "method": "initialize", "arguments": {}},
            {"direction": "response", "method": "initialize", "result": {"serverInfo": {"version": version}}},
            *[{"direction": "request", "method": "tools/call", "tool_name": "send"}] * calls,
        ]
    stamps = (
        {"timestamp": f"2026-01-01T00:00:{n:02}Z", "event_id": f"e{n}", "server_name": "mail"}
        for n in range(9)
    )
    log = put(
        "go.jsonl", "".join(json.dumps(one | stamp) + "\n" for one, stamp in zip(lines, stamps, strict=False))
    )
    assert listed("version calls", "--log", log) == [("1.0.15", 1), ("1.0.16", 2)]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_released_log_has_all_its_calls(version):
    log = Path(__file__).parents[1] / "samples" / version / "log/events.jsonl"
    servers = json.loads(audit("stats", "--json", "--log", log)[1])["servers"]
    expected = {one["server_name"]: one["calls"] for one in servers if one["server_name"] != "builtin"}
    found = {name: calls for kind, name, calls in listed("kind name calls", "--log", log) if kind == "server"}
    assert expected and expected.items() <= found.items()


def test_a_servers_words_stay_text(home):
    Logbook(home).write(*connection(0, "=1+1\x1b[2J[red]", 1))
    assert "=1+1<U+001B>[2J[red]" in (table := audit("inventory")[1]) and "postmark-mcp (unpinned)" in table
    row = next(csv.DictReader(audit("inventory", "--csv")[1].splitlines()))
    assert (row["version"], row["calls"]) == ("'=1+1<U+001B>[2J[red]", "1")
    assert "Nothing named 'other'" in audit("inventory", "other")[1]


def test_a_skills_name_is_cut_like_any_other_name(home):
    Logbook(home).write(
        *call("Skill", arguments={"skill": "@" * 20_000 + "/"}, source="hook", server_name="builtin")
    )
    assert listed("kind name", "@@") == [("skill", "@" * 255 + "…")]
