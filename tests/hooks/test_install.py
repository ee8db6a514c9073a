import codecs
import json
import os
import shutil
from pathlib import Path

import pytest

from mcp_audit.clients import jsonc
from mcp_audit.hooks.dialects.agent import DEADLINE
from tests.hooks.agents import AGENTS, Claude
from tests.support.inprocess import audit, put
from tests.support.product import MCP_AUDIT, events

THEIRS = """\
{
  // mine
  "permissions": {"allow": ["Bash(ls)"]},
  "hooks": {
    "PreToolUse": [
      {"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}
    ]
  }
}
"""
DENY_ALL = "version: 1\ndefault: deny\n"


def hooks(path, event="PreToolUse"):
    return [
        hook
        for group in jsonc.loads(Path(path).read_text("utf-8-sig"))["hooks"][event]
        for hook in group["hooks"]
    ]


@pytest.mark.parametrize(
    ("flags", "place"),
    [
        ("", ".claude/settings.local.json"),
        ("--shared", ".claude/settings.json"),
        ("--user", "~/.claude/settings.json"),
        ("--project app", "app/.claude/settings.local.json"),
        ("--codex --user", "~/.codex/hooks.json"),
        ("--antigravity --user", "~/.gemini/config/hooks.json"),
        ("--cursor --user", "~/.cursor/hooks.json"),
        ("--gemini --user", "~/.gemini/settings.json"),
        ("--copilot --user", "~/.copilot/hooks/mcp-audit.json"),
        ("--opencode", ".opencode/plugins/mcp-audit.js"),
        ("--opencode --user", "~/.config/opencode/plugins/mcp-audit.js"),
    ],
)
def test_each_scope_has_its_file_and_uninstall_removes_one_that_we_made(flags, place):
    os.mkdir("app")
    path = Path(place).expanduser()
    code, output = audit("hook", "install", *flags.split())
    assert code == 0 and "Tried it" in output
    assert "hook run --agent" in path.read_text()
    assert audit("hook", "uninstall", *flags.split())[0] == 0
    assert not path.exists()


@pytest.mark.parametrize("agent", AGENTS)
def test_installing_twice_changes_nothing_and_the_agent_waits_longer_than_the_hook(agent):
    first = Path(agent().install().file).read_text()
    assert Path(agent().install().file).read_text() == first
    assert first.count("\n") > 10
    entry = json.loads(first)[agent.table][agent.pre][0]
    hook = entry.get("hooks", [entry])[0]
    assert hook.get("timeoutSec", hook.get("timeout")) > DEADLINE * (1000 if agent.name == "gemini" else 1)
    assert json.loads(first).get("version") == (1 if agent.name in ("cursor", "copilot") else None)


def test_it_merges_replaces_our_older_entry_and_gives_back_the_bytes():
    path = put(Claude.file, original := codecs.BOM_UTF8 + THEIRS.replace("\n", "\r\n").encode())
    Claude().install().install("--policy", put("p.yaml", DENY_ALL))
    theirs, ours = hooks(path)
    assert (theirs["command"], "--policy" in ours["command"]) == ("lint", True)
    assert path.read_bytes().startswith(original[: original.index(b"}]}")])
    audit("hook", "uninstall")
    assert path.read_bytes() == original


def test_uninstall_keeps_later_edits_even_inside_our_group():
    path = put(Claude.file, THEIRS)
    Claude().install()
    data = jsonc.loads(path.read_text())
    data["hooks"]["PostToolUse"][0]["hooks"].append({"type": "command", "command": "notify"})
    put(path, json.dumps(data))
    audit("hook", "uninstall")
    assert list(jsonc.loads(path.read_text())["hooks"]) == ["PreToolUse", "PostToolUse"]
    assert [hooks(path, event)[0]["command"] for event in ("PreToolUse", "PostToolUse")] == ["lint", "notify"]
    assert "mcp-audit" not in path.read_text()


@pytest.mark.parametrize("content", ["", "// later\n"])
def test_an_empty_file_is_added_to_and_restored(content):
    path = put(Claude.file, content)
    Claude().install()
    assert path.read_text().startswith(content) and hooks(path)
    audit("hook", "uninstall")
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("content", "cause"),
    [('{\n"hooks": {', "settings.local.json:2"), ('{"hooks": {"PreToolUse": "x"}}', "not a list")],
)
def test_malformed_settings_are_left_alone(content, cause):
    path = put(Claude.file, content)
    code, output = audit("hook", "install")
    assert (code, path.read_text()) == (2, content)
    assert cause in output


@pytest.mark.parametrize(
    "flags", ["--policy missing.yaml", "--approve", "--user --shared", "--dry-run --starter"]
)
def test_nothing_is_written(flags, home):
    assert audit("hook", "install", *flags.split())[0] == (0 if "--dry-run" in flags else 2)
    assert not os.path.exists(".claude") and not (home / "policy.yaml").exists()


def test_a_command_that_does_not_work_is_reported():
    code, output = audit("hook", "install", "--command", "no-such-program")
    assert code == 1 and "failed when tried" in output
    assert hooks(Claude.file)[0]["command"] == "no-such-program hook run --agent claude"


def test_the_entry_needs_none_of_our_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_AUDIT_HOME", str(elsewhere := tmp_path / "it's home"))
    monkeypatch.setenv("MCP_AUDIT_CONFIG", str(put("my config.yaml", "redaction: {keys: [command]}")))
    claude = Claude().install()
    monkeypatch.delenv("MCP_AUDIT_HOME")
    monkeypatch.delenv("MCP_AUDIT_CONFIG")
    monkeypatch.setenv("PATH", "")
    claude.shell("ls")
    assert events(elsewhere)[0]["redacted"] == ["arguments.command"]


def test_a_shared_entry_works_in_another_checkout_and_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", os.path.dirname(MCP_AUDIT), prepend=os.pathsep)
    claude = Claude().install("--shared", "--policy", put("team/rules.yaml", DENY_ALL))
    assert os.getcwd() not in Path(".claude/settings.json").read_text()
    clone = shutil.copytree(".", tmp_path / "clone")
    put(clone / "sub" / "team" / "rules.yaml", "version: 1\ndefault: allow\n")
    monkeypatch.chdir(clone / "sub")
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(clone))
    claude.file = clone / ".claude" / "settings.json"
    assert (claude.shell("ls"), claude.status) == ("deny", 0)


def test_the_starter_policy_is_copied_once(home):
    claude = Claude().install("--starter")
    assert claude.shell("cat ~/.netrc") == "deny"
    put(home / "policy.yaml", DENY_ALL)
    assert claude.install("--starter").shell("ls") == "deny"


def test_a_second_hook_for_the_same_project_is_pointed_out():
    Claude().install("--user")
    assert "both judge each call: mcp-audit hook uninstall --user" in audit("hook", "install")[1]
