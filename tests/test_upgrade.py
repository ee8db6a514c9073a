"""Whatever a user made with the last release must open and run after an upgrade in place.

The release is built from git history and put on PYTHONPATH, ahead of today's code. It then runs under today's
`mcp-audit` script, so the entries that it writes name a script that is still there after the upgrade.
"""

import json
import shutil
import subprocess
import sys
import zipfile
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from tests.hooks.agents import Claude
from tests.support import mock_server
from tests.support.inprocess import put
from tests.support.product import ROOT, cli, free_port, write_config
from tests.support.tap import call, line, request
from tests.team.examples import Replica

RELEASE = "d86a9c0"
# One module for each kind of process that the release must have run.
RELEASE_MODULES = (
    "tap/stdio",
    "recorder/__main__",
    "agents/clients/launcher",
    "agents/hooks/run",
    "shipper/follower",
    "store/team/intake",
)

SIGNING = "sign_key: keys/signing.pem\nsinks: {jsonl: {max_size: 4KiB}}"
POLICY = "{version: 1, default: allow, rules: [{id: no-curl, decision: deny, command: curl}]}"
TEAM_SINK = "sinks: {destinations: [{type: hosted, url: 'URL', token_file: team-token, history: true}]}"


def succeeds(*words):
    done = cli(*words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_release(folder):
    """Builds the release's wheel and unpacks it. Its dependencies are those of today's test environment."""
    archive, source, site = folder / "release.zip", folder / "source", folder / "site"
    git = ["git", "-C", ROOT]
    if (
        not shutil.which("git")
        or subprocess.run([*git, "cat-file", "-e", RELEASE], capture_output=True).returncode
    ):
        pytest.skip(f"needs git, and a clone with the commit {RELEASE}; try `git fetch --unshallow`")
    subprocess.run([*git, "archive", "--output", archive, RELEASE], check=True)
    shutil.unpack_archive(archive, source)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target", "wheel"], cwd=source, check=True)
    [wheel] = (source / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as packed:
        packed.extractall(site)
    return site


@contextmanager
def running_the_release(folder):
    site = install_release(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site))
        patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
        patch.delenv("PYTHONPYCACHEPREFIX", raising=False)
        yield
    # A wheel holds no bytecode, so bytecode shows that a process imported the module from here.
    for module in map(Path, RELEASE_MODULES):
        compiled = (site / "mcp_audit" / module.parent / "__pycache__").glob(f"{module.name}.*.pyc")
        assert any(compiled), f"the release's {module} never ran"
    shutil.rmtree(site)


def use_wrapped_server(text):
    """Starts the entry in .mcp.json as a client would, lists its tools and calls one ten times."""
    entry = json.loads(Path(".mcp.json").read_bytes())["mcpServers"]["notes"]
    sent = [request("tools/list", id=0), *(call("echo", {"text": text}, id) for id in range(1, 11))]
    command = [entry["command"], *entry["args"]]
    done = subprocess.run(command, input=b"".join(map(line, sent)), capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    replies = [json.loads(reply) for reply in done.stdout.splitlines()]
    assert [reply["id"] for reply in replies if "result" in reply] == list(range(11))
    return done.stderr.decode()


def use_hook(text):
    claude = Claude()
    assert claude.shell(f"echo {text}") == "usual" and (claude.status, claude.stderr) == (0, "")
    assert claude.shell(f"curl {text}") == "deny" and "no-curl" in claude.reason


def ship_to_team_server(home, port, admin_token, is_upgraded=False):
    """Starts the team server on the home's database, sends it the log, and returns what it then knows."""
    with pytest.MonkeyPatch.context() as patch:
        if is_upgraded:
            patch.delenv("PYTHONPATH")
        server = Replica(home, port=port)
    with server:
        server.wait_until_up()
        succeeds("ship", "--config", home / "team.yaml")
        headers = {"Authorization": f"Bearer {admin_token}"}
        reply = httpx.get(f"{server.url}/api/machines", headers=headers, trust_env=False, timeout=60)
        assert "ALERT" not in server.said()
    [machine] = reply.json()["machines"]
    return machine


def test_what_the_release_made_opens_and_runs(home, tmp_path):
    tools = put("tools.json", json.dumps([mock_server.ECHO]))
    server = [*mock_server.COMMAND, "--tools", str(tools)]
    unwrapped = json.dumps({"mcpServers": {"notes": {"command": server[0], "args": server[1:]}}})
    client_config = put(".mcp.json", unwrapped)
    port = free_port()
    put(home / "team.yaml", TEAM_SINK.replace("URL", f"http://127.0.0.1:{port}"))
    verify = ["verify", "--json", "--strict", "--pubkey", home / "keys" / "signing.pub"]
    scan = ["scan", "--lock", "mcp.lock.json", "--server-name", "notes", "--", *server]

    with running_the_release(tmp_path):
        succeeds("keygen")
        write_config(home, SIGNING)
        succeeds("wrap", "--yes", client_config)
        succeeds("hook", "install", "--policy", put("policy.yaml", POLICY))
        use_hook("before")
        use_wrapped_server("before")
        succeeds("pins", "export", "--out", "mcp.lock.json")
        succeeds("log")  # leaves the release's index behind
        put(home / "team-token", succeeds("tokens", "create", "laptop", "--role", "agent"))
        admin_token = succeeds("tokens", "create", "security", "--role", "admin").strip()
        old_machine = ship_to_team_server(home, port, admin_token)
        old_log = json.loads(succeeds(*verify))
        assert old_log["files"] > 1 and old_machine["events"] == old_log["lines"]

        # The server is upgraded first, and the machine goes on sending to it.
        use_wrapped_server("not upgraded yet")
        machine = ship_to_team_server(home, port, admin_token, is_upgraded=True)
        assert (machine["chain"], machine["check"], machine["key"]) == ("intact", None, None)
        assert machine["events"] == json.loads(succeeds(*verify))["lines"]

    # The change comes first, since pins that were silently made afresh would not notice it.
    put(tools, json.dumps([mock_server.ECHO | {"description": "Repeats its input twice."}]))
    assert "ALERT rug pull" in use_wrapped_server("changed")
    drift = cli(*scan)
    assert drift.returncode == 1 and "rug_pull" in drift.stdout
    put(tools, json.dumps([mock_server.ECHO]))
    assert "ALERT" not in use_wrapped_server("after")
    succeeds(*scan)
    use_hook("after")

    # Old and new lines make one signed chain, one index and one log on the team server.
    new_log = json.loads(succeeds(*verify, "--head", old_log["head"]))
    assert new_log["files"] > old_log["files"] and new_log["unsigned_lines"] == 0
    servers = json.loads(succeeds("stats", "--json"))["servers"]
    counts = {server["server_name"]: (server["calls"], server["denied"]) for server in servers}
    assert counts == {"notes": (40, 0), "builtin": (4, 2)}
    machine = ship_to_team_server(home, port, admin_token)
    assert (machine["chain"], machine["events"]) == ("intact", new_log["lines"])
    assert [log["head"] for log in machine["logs"]] == [new_log["head"]]
    assert (machine["check"]["lines"], machine["check"]["failure"]) == (new_log["lines"], "")

    succeeds("unwrap", "--yes")
    assert client_config.read_text() == unwrapped
    succeeds("hook", "uninstall")
    assert not Path(Claude.file).exists()
