"""Hooks that are installed, and that the agent would not run."""

import json
import os
from pathlib import Path

import pytest

from mcp_audit.hooks.activation import _codex_hashes
from mcp_audit.system import shell
from tests.hooks.agents import Claude, Codex, Copilot, Gemini, OpenCode
from tests.support.inprocess import audit, put
from tests.support.product import cli


def doctor():
    report = json.loads(audit("doctor", "--json")[1])
    problems = [
        check for check in report["checks"] if (check["area"], check["status"]) == ("hooks", "problem")
    ]
    return [hook["state"] for hook in report["hooks"]], " ".join(
        f"{p['message']} {p['fix']}" for p in problems
    )


def trust_in_codex(path, more=""):
    """As `/hooks` does. The real Codex accepts these hashes in tests/agents."""
    path, config = Path(path).absolute(), Path("~/.codex/config.toml").expanduser()
    tables = [
        f'[hooks.state.{json.dumps(f"{path}:{position}")}]\ntrusted_hash = "{digest}"\n{more}\n'
        for position, digest in _codex_hashes(json.loads(path.read_text()))
    ]
    put(config, (config.read_text() if config.exists() else "") + "\n" + "".join(tables))


def test_codex_runs_a_hook_only_as_it_was_trusted():
    Codex().install()
    states, problems = doctor()
    assert states == ["not covered"] and "not trusted" in problems and "/hooks" in problems
    trust_in_codex(Codex.file)
    assert doctor() == (["records"], "")
    Codex().install("--content")
    assert "changed since you trusted it" in doctor()[1]
    put("~/.codex/config.toml", "")
    trust_in_codex(Codex.file, "enabled = false")
    assert "switched off" in doctor()[1]
    put("~/.codex/config.toml", "features.hooks = false")
    assert "switches Codex's hooks off" in doctor()[1]


def test_gemini_switched_off_and_an_edited_plugin():
    Gemini().install()
    Copilot().install()
    OpenCode().install()
    assert doctor() == (["records"] * 3, "")
    put("~/.gemini/settings.json", '{"hooksConfig": {"enabled": false}}')
    put(OpenCode.file, Path(OpenCode.file).read_text().replace("throw new", "new"))
    assert doctor()[0] == ["not covered", "records", "not covered"]


@pytest.mark.parametrize(("agent", "flags", "fix"), [(Claude, ["--shared"], []), (Gemini, [], ["--user"])])
def test_a_hook_that_is_not_read_from_a_subfolder(agent, flags, fix, monkeypatch):
    os.mkdir(".git")
    assert "started in a subfolder" in audit("hook", "install", f"--{agent.name}", *flags)[1]
    assert doctor() == (["records"], "")
    project = os.getcwd()
    monkeypatch.chdir(put("sub/file", "").parent)
    states, problems = doctor()
    assert states == ["not covered"] and "started here, in a subfolder" in problems
    assert "subfolder" not in audit("hook", "install", f"--{agent.name}", "--project", project, *fix)[1]
    assert doctor() == (["records", "not covered"], "")


def test_a_hook_of_codex_that_fails_denies_with_status_0():
    done = cli("hook", "run", "--agent", "codex", "--policy", "missing.yaml", input="{}")
    assert (done.returncode, json.loads(done.stdout)["hookSpecificOutput"]["permissionDecision"]) == (
        0,
        "deny",
    )


def test_on_windows_codex_gets_a_line_that_powershell_runs(monkeypatch):
    program = put("Ann O'Lee/mcp-audit.exe", "")
    program.chmod(0o755)
    audit("hook", "install", "--codex", "--command", f'"{program}"')
    monkeypatch.setattr(shell, "HAS_POWERSHELL", True)
    assert "never starts" in doctor()[1]

    monkeypatch.setattr("mcp_audit.hooks.install.launcher", lambda: [str(program)])
    audit("hook", "install", "--codex", "--policy", put("my $rules.yaml", "version: 1\ndefault: allow"))
    line = Codex().settings()["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    assert (
        line.startswith("& '") and "Ann O''Lee" in line and "my $rules.yaml'; if (-not $?) { echo '{" in line
    )
    trust_in_codex(Codex.file)
    assert doctor() == (["enforces"], "")
