"""PYTHONPATH and its like are the server's: they reach it, and do not touch us."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import orjson
import pytest

import mcp_audit
import mcp_audit_detectors
import mcp_audit_sinks
from tests.support.inprocess import audit, put
from tests.support.product import messages, write_config
from tests.support.tap import call, line, posix_only, run

pytestmark = posix_only
SERVER = ["sh", "-c", "env >&2; exec cat"]
RULES = "policy: {rules: [{decision: allow, tool: echo}]}"


def broken(folder, *names):
    folder.mkdir()
    for name in names:
        (folder / f"{name}.py").write_text(f"raise ImportError('the server has its own {name}')")
    return str(folder)


@pytest.mark.parametrize(
    "variables",
    [
        {"PYTHONPATH": "lib"},
        {"PYTHONPATH": f"lib::{os.path.dirname(os.__file__)}:{sysconfig.get_path('purelib')}"},
        {"PYTHONPATH": "custom:lib"},
        {"PYTHONHOME": sys.base_prefix, "PYTHONPATH": "lib"},
        {"PYTHONWARNINGS": "error", "PYTHONSTARTUP": "lib/json.py", "PYTHONIOENCODING": "ascii"},
        {"PYTHONINSPECT": "1", "PYTHONOPTIMIZE": "2", "PYTHONDEVMODE": "1"},
    ],
    ids=lambda variables: " ".join(variables),
)
def test_they_reach_the_server_and_leave_the_gate_and_the_recorder_alone(home, tmp_path, variables):
    broken(tmp_path / "lib", "orjson", "json", "typing", "subprocess", "pydantic", "yaml", "re2", "msvcrt")
    (tmp_path / "custom").mkdir()
    (tmp_path / "custom" / "sitecustomize.py").write_text("import os; os.pipe = None")
    write_config(home, RULES)
    done = run(call("echo"), server=SERVER, flags=["--quiet"], env=os.environ | variables, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, line(call("echo"))), done.stderr
    assert {f"{name}={value}" for name, value in variables.items()} <= set(done.stderr.decode().splitlines())
    assert b"mcp-audit:" not in done.stderr and len(messages(home)) == 2


def test_an_error_of_ours_keeps_its_exit_code_under_pythoninspect():
    done = run(server=["no-such-server"], env=os.environ | {"PYTHONINSPECT": "1"})
    assert done.returncode == 2 and b"Traceback" not in done.stderr


def test_an_install_on_pythonpath_is_still_found(home, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    ours = [
        Path(one.__file__).parents[1] for one in (mcp_audit, mcp_audit_detectors, mcp_audit_sinks, orjson)
    ]
    folders = [broken(tmp_path / "lib", "json", "typing"), *map(str, ours)]
    write_config(home, RULES)
    done = subprocess.run(
        [tmp_path / "bare/bin/python", "-m", "mcp_audit", "run", "--", "cat"],
        input=line(call("echo")),
        env=os.environ | {"PYTHONPATH": ":".join(folders)},
        cwd=tmp_path,
        capture_output=True,
    )
    assert json.loads(done.stdout) == call("echo") and len(messages(home)) == 2, done.stderr


def test_a_wrapped_entry_starts_under_the_home_of_another_python(home, tmp_path):
    entry = {"command": "sh", "args": SERVER[1:], "env": {"PYTHONHOME": str(tmp_path)}}
    path = Path(put("~/.cursor/mcp.json", original := json.dumps({"mcpServers": {"mirror": entry}})))
    assert audit("wrap", "--yes")[0] == 0
    wrapped = json.loads(path.read_text())["mcpServers"]["mirror"]
    command, env = [wrapped["command"], *wrapped["args"]], os.environ | wrapped["env"]
    done = subprocess.run(command, input=line(call("echo")), env=env, capture_output=True)
    assert f"PYTHONHOME={tmp_path}\n" in done.stderr.decode() and len(messages(home)) == 2
    assert audit("unwrap", "--yes")[0] == 0 and path.read_text() == original
