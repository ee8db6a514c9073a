"""`check` and `policy init`."""

import json
from pathlib import Path

import pytest

from mcp_audit.replay.calls import Recorded, read_calls
from tests.policy.commands import cli
from tests.policy.rules import Judge, allow, ask, deny, ours, write
from tests.support import product
from tests.support.product import write_config
from tests.support.tap import call, request, run

CALLS = [{"id": "c1", "tool": "read", "arguments": {"path": "é"}}, {"id": "c2", "tool": "write"}]
LINES = "".join(json.dumps(one, ensure_ascii=False) + "\n" for one in CALLS)
POLICY = ours(allow(tool="read", id="reads"), ask(tool="write", id="writes"))


def test_check_prints_a_table_or_json_and_fails_as_asked():
    command = ["check", "--policy", write(POLICY), "--calls", write(LINES, "calls.jsonl")]
    done = cli(*command, "--json", "--fail-on", "deny")
    assert done.returncode == 0 and json.loads(done.stdout) == [
        {"id": "c1", "tool": "read", "decision": "allow", "reason": 'tool "read" is allowed by rule "reads"'},
        {
            "id": "c2",
            "tool": "write",
            "decision": "ask",
            "reason": 'tool "write" needs approval under rule "writes"',
        },
    ]
    done = cli(*command, "--fail-on", "deny,ask")
    assert done.returncode == 1 and done.stdout.endswith("2 calls: 1 allow, 1 ask, 0 deny\n")


def test_a_bad_line_is_a_denial_and_a_file_of_nothing_else_an_error():
    bad = 'oops\n{"id":"a","tool":"write","tool":"read"}\n{"tool":"read"}\n' + "[" * 100_000 + "\n"
    command = ["check", "--policy", write(POLICY), "--calls", "-", "--json"]
    items = json.loads(cli(*command, input=LINES + bad).stdout)
    assert [(item["id"], item["decision"]) for item in items[2:]] == [
        (f"line-{n}", "deny") for n in (3, 4, 5, 6)
    ]
    done = cli(*command, input=bad)
    assert done.returncode == 2 and "no line is a call" in done.stderr


def test_calls_in_another_encoding_are_refused_by_name():
    Path("calls").write_bytes(LINES.encode("utf-16"))
    done = cli("check", "--policy", write(POLICY), "--calls", "calls")
    assert done.returncode == 2 and "no line is a call, as JSON in UTF-8" in done.stderr


@pytest.mark.parametrize(
    "data",
    [
        LINES.encode("utf-8-sig"),
        LINES.replace("\n", "\r\n").encode(),
        f"# calls\n\n{LINES}\n".encode(),
        json.dumps(CALLS, indent=2).encode(),
    ],
)
def test_calls_are_read_however_they_were_saved(data):
    Path("calls").write_bytes(data)
    entries = list(read_calls("calls", ""))
    assert all(isinstance(entry, Recorded) for entry in entries)
    assert [(entry.id, entry.call.arguments) for entry in entries] == [("c1", {"path": "é"}), ("c2", None)]


@pytest.mark.parametrize("method", ["resources/read", "resources/directory/read", "skills/get"])
def test_check_replays_all_that_rules_judge_as_a_read(home, method):
    run(request(method, {"uri": "skill://deploy/SKILL.md"}))
    policy = write(ours(deny(resource="skill://deploy/*"), default="allow"))
    done = cli("check", "--policy", policy, "--calls", home / "logs/events.jsonl", "--json")
    assert [(one["tool"], one["decision"]) for one in json.loads(done.stdout)] == [
        ("skill://deploy/SKILL.md", "deny")
    ]


def test_check_says_where_a_masked_argument_leaves_the_verdict_open(home):
    run(call("login", {"password": "hunter2-hunter2"}), call("other", {"password": "hunter2-hunter2"}, 2))
    policy = write(ours(deny(tool="login", args={"password": "hunter2*"}), default="allow"))
    login, other = json.loads(
        cli("check", "--policy", policy, "--calls", home / "logs/events.jsonl", "--json").stdout
    )
    assert (login["open"], login["masked"]) == (True, ["password"]) and "masked" in login["reason"]
    assert "open" not in other


def test_a_draft_allows_what_was_used_and_no_more(home):
    assert "no calls are recorded" in cli("policy", "init").stderr
    write_config(home, "policy: {rbac: {rules: [{deny: [wipe]}]}}")
    used = [
        ("read", {"path": "~/work/a/b.md"}),
        ("read", {"path": "~/work/c.md"}),
        ("read", {"path": "~/top.md"}),
        ("read", {"path": "README.md"}),
        ("read", {}),
        ("fetch", {"url": "https://docs.test/a?b"}),
        ("shell", {"command": "git status -s | wc -l > ~/out/count"}),
        ("odd: [name\n", {}),
    ]
    run(
        *(call(*one) for one in used),
        call("wipe"),
        request("resources/read", {"uri": "docs://a"}),
        flags=["--server-name", "s"],
    )
    payload = {"session_id": "s", "cwd": str(Path.cwd()), "hook_event_name": "PreToolUse", "tool_use_id": "t"}
    write_config(home, "")
    product.cli(
        "hook",
        "run",
        "--agent",
        "claude",
        input=json.dumps(payload | {"tool_name": "Bash", "tool_input": {"command": "make test"}}),
    )
    assert cli("policy", "init", "-o", "draft.yaml").returncode == 0
    assert "exists" in cli("policy", "init", "-o", "draft.yaml").stderr
    checked = json.loads(cli("check", "--policy", "draft.yaml", "--json").stdout)
    assert len(checked) == 11 and [item["tool"] for item in checked if item["decision"] != "allow"] == [
        "wipe"
    ]
    judge = Judge(Path("draft.yaml").read_text())
    unused = [
        *(("read", {"path": path}) for path in ("~/.ssh/id", "../x", "~/work/../x")),
        *(("shell", {"command": command}) for command in ("git push", "wc > ~/.bashrc", "make test")),
        ("fetch", {"url": "https://other.test"}),
    ]
    assert {judge(*one) for one in unused} == {judge(*used[0], server="other")} == {"deny"}
    assert judge("read", {"path": "~/work/new.md"}) == judge.run("make test", server="builtin") == "allow"
