import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mcp_audit import record
from tests.hooks.agents import Claude, Cursor
from tests.support.inprocess import audit, put
from tests.support.product import MCP_AUDIT, events, free_port, messages, wait_for, write_config

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and paths")

LISTS_A_TOOL = """\
import json, os
input()
tool = {"name": "t", "description": os.environ.get("SAYS", "Adds.")}
print(json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"tools": [tool]}}))
"""


def doctor():
    code, output = audit("doctor", "--json")
    report = json.loads(output)
    assert code == (0 if report["ok"] else 1)
    return report


def problems():
    found = [check for check in doctor()["checks"] if check["status"] == "problem"]
    assert all(check["fix"] for check in found)
    return [f"{check['area']}: {check['message']} => {check['fix']}" for check in found]


def configure(**more):
    entries = {
        name: {"command": sys.executable, "args": [str(put("s.py", LISTS_A_TOOL))]} for name in ("a", "b")
    }
    return put("~/.cursor/mcp.json", json.dumps({"mcpServers": entries | more}))


def start(path, name, **env):
    entry = json.loads(path.read_text())["mcpServers"][name]
    request = b'{"jsonrpc":"2.0","id":1,"method":"tools/list"}\n'
    subprocess.run(
        [entry["command"], *entry["args"]], input=request, env=os.environ | env, capture_output=True
    )


def test_a_new_install_is_healthy_and_doctor_writes_nothing(home):
    code, output = audit("doctor")
    assert (code, home.exists()) == (0, False)
    for area in ("servers", "hooks", "config", "log", "chain", "pins", "sinks"):
        assert f"  {area} " in output


def test_coverage_and_when_each_server_was_last_heard(home):
    path = configure(off={"command": "x", "disabled": True}, **{"w\x1b[2Js": {"url": "wss://h"}})
    assert problems() == ["servers: 2 servers not covered: a, b => mcp-audit wrap"]
    audit("wrap", "--yes")
    start(path, "a")
    start(path, "a")
    wait_for(lambda: len(messages(home)) == 4)
    record("mcp:b/t", result={"server_name": "b", "client_id": "cursor", "source": "stdio"})
    report = doctor()
    assert [(server["state"], server["last_heard"]) for server in report["servers"]] == [
        ("covered", messages(home)[3]["timestamp"]),
        ("covered", None),
        ("disabled", None),
        ("cannot be covered", None),
    ]
    output = audit("doctor")[1]
    assert report["ok"] and "last heard 20" in output and "not heard yet" in output and "\x1b" not in output


def test_an_entry_is_looked_for_in_its_own_log(tmp_path, monkeypatch):
    path = configure()
    monkeypatch.setenv("MCP_AUDIT_HOME", str(tmp_path))
    audit("wrap", "--yes")
    start(path, "a")
    wait_for(lambda: len(messages(tmp_path)) == 2)
    monkeypatch.delenv("MCP_AUDIT_HOME")
    server = doctor()["servers"][0]
    assert server["last_heard"] and server["log"] == str(tmp_path / "logs" / "events.jsonl")


@posix
def test_entries_that_cannot_start_and_the_fix_that_works():
    path = configure()
    audit("wrap", "--yes", "--config", config := put("mine.yaml", ""))
    Claude().install()
    for file in (path, Path(Claude.file)):
        put(file, file.read_text().replace(MCP_AUDIT, "/gone/mcp-audit"))
    fixes = {problem.partition("is gone => ")[2] for problem in problems()}
    assert fixes == {"mcp-audit wrap", "mcp-audit hook install"}
    for fix in fixes:
        audit(*fix.split()[1:], "--yes")
    assert problems() == []
    config.unlink()
    assert "a in " in problems()[0] and "no such config file" in problems()[0]


def test_a_server_whose_own_program_is_missing(tmp_path):
    gone = str(tmp_path / "gone")
    configure(
        gone={"command": gone}, bare={"command": "no-such-server"}, filled={"command": gone + "${NAME}"}
    )
    audit("wrap", "--yes")
    [problem] = problems()
    assert problem.startswith("servers: gone in ") and f"cannot start: {gone} is gone" in problem
    assert "bare has never answered, and no-such-server is not on this PATH" in str(doctor()["checks"])


def test_files_that_do_not_parse(home):
    put("~/.claude.json", "{\n,")
    put(Cursor.file, "{")
    write_config(home, "\npolcy: {}")
    places = [problem.split(": ")[1].rpartition(os.sep)[2] for problem in problems()]
    assert places == [".claude.json:2", "hooks.json:1", "config.yaml:2"]


def test_hooks(home):
    policy = put("p.yaml", "version: 1\ndefault: allow\n")
    Claude().install("--policy", policy).shell("ls")
    Cursor().install()
    heard = events(home)[0]["timestamp"]
    assert [(hook["state"], hook["last_heard"]) for hook in doctor()["hooks"]] == [
        ("enforces", heard),
        ("records", None),
    ]
    policy.write_text("rules: 5")
    write_config(home, "policy: {rbac: {rules: [deny: [x]]}}")
    broken, outdated = problems()
    assert "fails on every call" in broken
    assert outdated.endswith("beforeMCPExecution => mcp-audit hook install --cursor")


def test_an_edited_log(home):
    record("first"), record("second")
    assert problems() == []
    log = home / "logs" / "events.jsonl"
    log.write_bytes(log.read_bytes().replace(b"first", b"other"))
    (problem,) = problems()
    assert problem.startswith("chain: ") and "line 1" in problem


def test_a_signed_log_and_a_lost_key(home):
    audit("keygen", "--out", "key.pem")
    write_config(home, f"sign_key: {os.path.abspath('key.pem')}")
    record("first")
    assert "1 signed checkpoint" in audit("doctor")[1]
    os.remove("key.pem")
    assert "cannot read the key" in problems()[0]


@posix
def test_a_log_that_cannot_be_written_or_that_others_can_read(home):
    put(home / "logs", "")
    assert problems()[0].startswith(
        f"log: {home}/logs/events.jsonl cannot be written => move {home}/logs away"
    )
    (home / "logs").unlink()
    record("first")
    (home / "logs").chmod(0o755)
    (home / "logs" / "events.jsonl").chmod(0o644)
    assert "chmod 600" in problems()[0]


def test_changed_and_damaged_pins(home):
    path = configure()
    audit("wrap", "--yes")
    for says in ("Adds.", "Subtracts."):
        start(path, "a", SAYS=says)
    wait_for(lambda: sum(event["kind"] == "end" for event in events(home)) == 2)
    assert problems() == [
        "pins: 1 change to tools not yet reviewed => mcp-audit pins diff, then mcp-audit pins accept",
        "findings: 1 open finding (1 medium) => mcp-audit findings, then mcp-audit findings show ID",
    ]
    put(home / "state" / "tools.json", "{")
    assert "tools.json" in problems()[0]


def test_a_sink_that_does_not_answer(home):
    record("first")
    sink = (
        f"{{type: hosted, name: team, url: 'http://127.0.0.1:{free_port()}', token: s3cr3t, history: true}}"
    )
    write_config(home, f"sinks: {{destinations: [{sink}]}}")
    audit("ship", "--timeout", "0.3s")
    (problem,) = problems()
    assert problem.startswith("sinks: team is retrying") and "s3cr3t" not in problem


@pytest.mark.parametrize("flags", [(), ("--shared",)])
def test_a_copy_of_an_older_starter_policy_is_named_and_kept(flags, home):
    def said():
        return audit("hook", "install", "--starter", "--yes", *flags)[1], audit("doctor")[1]

    assert not any("edition" in output for output in said())
    copy = Path("mcp-audit.policy.yaml") if flags else home / "policy.yaml"
    first = "# A starting point for a coding agent's hook: edit it.\r\nversion: 1\r\ndefault: allow\r\n"
    put(copy, first.encode("utf-8-sig"))
    assert all("copy of edition 1 of the starter policy" in output for output in said())
    assert copy.read_bytes() == first.encode("utf-8-sig")
    put(copy, "version: 1\ndefault: allow\n")
    assert "edition" not in audit("doctor")[1]


@pytest.mark.parametrize("agent", ["--gemini", "--copilot"])
def test_a_projects_hook_is_not_said_to_run_in_a_folder_whose_trust_is_unknown(agent):
    audit("hook", "install", agent, "--yes")
    (hook,) = doctor()["hooks"]
    assert hook["detail"].endswith("only in a folder that you trust")
