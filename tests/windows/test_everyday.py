import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from mcp_audit.approvals.opening import open_queue
from mcp_audit.journal import record
from mcp_audit.settings import defaults
from mcp_audit.system import ancestry
from tests.hooks.agents import Claude
from tests.policy.rules import ask, ours, write
from tests.support import mock_server
from tests.support.inprocess import audit, put
from tests.support.product import cli, events, messages, wait_for, write_config
from tests.support.tap import call, http_tap, line, request, run, stdio_tap
from tests.support.upstream import upstream

AWKWARD = [
    *("https://example.test/?a=1&b=2", "^caret^", "a|b<c>d", "(x)", "!OS!", "a=b,c;d", "two words", ""),
    *('say "hi"', '{"a": "b & c"}', '" & echo oops > made & "', 'a\\"b', "C:\\a b\\", "C:\\ab\\", "Zoë 日本"),
]
SHOW_ARGUMENTS = "import json, sys; print(json.dumps(sys.argv[1:]), file=sys.stderr); sys.exit(7)"


@pytest.fixture
def launcher(home, monkeypatch):
    """Makes a file on PATH that passes its arguments on to a Python script, as npx.cmd does to Node.js."""
    folder = home.parent / "my tools"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)

    def make(name, script):
        (folder / "script.py").write_text(script)
        (folder / name).write_text(f'@echo off\n"{sys.executable}" "%~dp0script.py" %*\n')

    return make


def test_demo_raises_its_alarm():
    done = cli("demo", timeout=280)
    assert done.returncode == 0 and "ALERT" in done.stdout, done.stderr


@pytest.mark.parametrize(("name", "command"), [("show.cmd", "show"), ("show.bat", "SHOW.BAT")])
def test_a_launcher_gets_its_arguments_exactly(home, launcher, name, command):
    """Wine's cmd expands `%` again at each step, so tests/system/test_shell.py checks only how that is written."""
    launcher(name, SHOW_ARGUMENTS)
    done = run(server=[command, *AWKWARD], flags=["--quiet"])
    assert (done.returncode, json.loads(done.stderr)) == (7, AWKWARD)
    assert os.listdir() == []
    assert any("example.test" in json.dumps(event) for event in events(home) if event["kind"] == "stderr")


@pytest.mark.parametrize(
    ("server", "cause"),
    [(["show", "one\ntwo"], "argument 1 has a line break"), (["gone.cmd"], "command not found")],
)
def test_a_launcher_that_cannot_be_run_is_refused(launcher, server, cause):
    launcher("show.cmd", SHOW_ARGUMENTS)
    done = run(server=server)
    assert done.returncode == 2 and cause in done.stderr.decode()


def test_serve_passes_and_records_a_call(home):
    with upstream() as server, http_tap(server.origin) as tap:
        reply = httpx.post(tap.url, json=call("echo", {"name": "Zoë"}), timeout=60)
        wait_for(lambda: len(messages(home)) == 2)
    assert reply.json()["result"]["echo"]["arguments"] == {"name": "Zoë"}
    assert [event["kind"] for event in messages(home)] == ["request", "result"]


def test_two_writers_rotate_one_log_and_lose_nothing(home):
    write_config(home, "stall_timeout: 60s\nsinks: {jsonl: {max_size: 16KiB}}")

    def talk(tap):
        for number in range(100):
            assert tap.ask(call("echo", {"text": "x" * 300}, number))["id"] == number
        return tap.finish()

    with stdio_tap("--quiet") as one, stdio_tap("--quiet") as other, ThreadPoolExecutor() as pool:
        for tap in (one, other):
            tap.ask(request("ping"))
        wait_for(lambda: len(messages(home)) == 4, 120)
        assert list(pool.map(talk, (one, other))) == [0, 0]
        assert one.stderr() + other.stderr() == ""
    wait_for(lambda: list((home / "logs").glob("*.gz")))
    code, output = audit("verify")
    assert code == 0, output
    code, output = audit("log", "--json", "--tool", "echo", "--limit", "1000")
    assert [json.loads(text)["outcome"] for text in output.splitlines()] == ["ok"] * 200


def test_a_held_call_runs_once_it_is_approved(home):
    queue = open_queue(defaults(), record)
    with stdio_tap("--policy", write(ours(ask(tool="send"), default="allow"))) as tap:
        tap.send(call("send"))
        (held,) = wait_for(queue.pending, 120)
        assert audit("approvals", "approve", held.id)[0] == 0
        assert "result" in tap.receive() and tap.finish() == 0
    statuses = [event["approval"]["status"] for event in events(home) if event["kind"] == "approval"]
    assert statuses == ["pending", "approved"]


def test_a_wrapped_entry_runs_is_pinned_and_is_restored(home, launcher):
    launcher("server.cmd", Path(mock_server.__file__).read_text())
    config = Path(os.environ["APPDATA"], "Claude", "claude_desktop_config.json")
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps({"mcpServers": {"mock": {"command": "server", "args": ["a&b"]}}}, indent=2))
    original = config.read_bytes()
    wrapped = cli("wrap", "--yes")
    assert wrapped.returncode == 0 and "Zoë Łee" in wrapped.stdout
    entry = json.loads(config.read_bytes())["mcpServers"]["mock"]
    done = subprocess.run(
        [entry["command"], *entry["args"]], input=line(request("tools/list")), capture_output=True
    )
    assert json.loads(done.stdout)["result"]["tools"] == [mock_server.ECHO]
    assert {event["client_id"] for event in messages(home)} == {"claude-desktop"}
    assert "mock" in audit("pins", "list")[1]
    assert audit("unwrap", "--yes")[0] == 0 and config.read_bytes() == original


def test_a_hook_records_and_denies_and_knows_who_started_it(home):
    policy = put("rules.yaml", "version: 1\ndefault: allow\nrules:\n  - {decision: deny, command: rm}\n")
    agent = Claude().install("--policy", policy)
    assert (agent.shell("echo Zoë"), agent.shell("rm notes.txt")) == ("usual", "deny")
    assert [event["arguments"]["command"] for event in events(home)] == ["echo Zoë", "rm notes.txt"]
    assert {event["agent_process"] for event in events(home)} == {ancestry.own_key()}
