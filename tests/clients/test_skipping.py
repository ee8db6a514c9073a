"""Wrapping changes nothing but the recording, and `unwrap` gives back what was there."""

import json
import os
import shutil
import tomllib
from pathlib import Path
from unittest import mock

import pytest

from mcp_audit.clients.skipping import SkipRules
from tests.clients.test_wrap import servers, tapped
from tests.doctor.test_doctor import doctor, problems
from tests.support.inprocess import audit, put
from tests.support.product import MCP_AUDIT

LOCAL = {"command": "python3", "args": ["server.py"]}
REMOTE = {"type": "http", "url": "https://api.example.com/v1/mcp"}


@pytest.fixture(autouse=True)
def managed(tmp_path, monkeypatch):
    for module in ("restrictions", "plugins"):
        monkeypatch.setattr(f"mcp_audit.clients.{module}.managed_dir", lambda name: str(tmp_path / name))
    return tmp_path


def configure(place="~/.claude.json", key="mcpServers", **entries):
    return put(place, json.dumps({key: entries}))


def skipped():
    """What `wrap` skips, with the reasons."""
    files = json.loads(audit("wrap", "--yes", "--json")[1])["files"]
    return {
        one["name"]: one["detail"] for file in files for one in file["servers"] if one["action"] == "skipped"
    }


def wrap_without_skipping():
    with mock.patch.object(SkipRules, "reason", return_value=None):
        audit("wrap", "--yes")


@pytest.mark.parametrize("name", ["ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY", "npm_token", "UV_INDEX_URL"])
def test_a_variable_that_claude_code_withholds_is_never_sent(name):
    configure(
        in_url=REMOTE | {"url": f"https://h/mcp?k=${{{name}}}"},
        in_header=REMOTE | {"headers": {"K": f"Bearer ${{{name}:-none}}"}},
        sent=REMOTE | {"headers": {"A": "${GITHUB_TOKEN}", "B": "${MY_API_KEY}", "C": "${AWS_REGION}"}},
        local=LOCAL | {"env": {"K": f"${{{name}}}"}},
    )
    configure("~/.cursor/mcp.json", cursors=REMOTE | {"headers": {"K": f"${{{name}}}"}})
    reasons = skipped()
    assert set(reasons) == {"in_url", "in_header"} and name in reasons["in_url"]
    code, output = audit("scan", "--yes", "--server-name", "in_header")
    assert code == 2 and "withhold" in output


@pytest.mark.parametrize(
    "place",
    [
        "~/.claude/settings.json",
        ".claude/settings.json",
        ".claude/settings.local.json",
        "~/known/.claude/settings.json",
        "<managed>/claude-code/managed-settings.json",
        "<managed>/claude-code/managed-settings.d/10-mcp.json",
    ],
)
def test_a_denied_server_stays_denied_wherever_the_list_is(place, managed):
    entries = {"local": LOCAL, "remote": REMOTE, "other": {"command": "python3", "args": ["other.py"]}}
    put(
        "~/.claude.json", json.dumps({"mcpServers": entries, "projects": {os.path.expanduser("~/known"): {}}})
    )
    rules = [{"serverUrl": "https://*.example.com/*"}, {"serverCommand": ["python3", "server.py"]}]
    path = put(place.replace("<managed>", str(managed)), json.dumps({"deniedMcpServers": rules}))
    reasons = skipped()
    assert set(reasons) == {"local", "remote"} and path.name in reasons["local"]
    assert [row["state"] for row in doctor()["servers"]] == ["cannot be covered"] * 2 + ["covered"]
    assert "deniedMcpServers" in audit("scan", "--yes", "--server-name", "local")[1]


@pytest.mark.parametrize(
    ("rule", "url", "is_skipped"),
    [
        ("https://H.example", "https://h.example./mcp", True),
        ("*://h.example/mcp", "https://me@h.example:443/mcp/?k=1", True),
        ("http://127.0.0.1:*/*", "http://127.0.0.1:81", True),
        ("http://[::1]:81/*", "http://[::1]:81/mcp", True),
        ("https://h.example/*", "${BASE}/mcp", True),
        ("https://h.example/a/*", "https://h.example/${PART}", True),
        ("*", "https://h.example/mcp", True),
        ("http://127.0.0.1:81/*", "http://127.0.0.1:82/mcp", False),
        ("https://h.example/a/*", "https://h.example/b/mcp", False),
        ("https://h.example/*", "https://other.example/mcp?k=${KEY}", False),
    ],
)
def test_a_url_that_a_deny_rule_may_match(rule, url, is_skipped):
    configure(s=REMOTE | {"url": url})
    put("~/.claude/settings.json", json.dumps({"deniedMcpServers": [{"serverUrl": rule}]}))
    assert bool(skipped()) == is_skipped


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([{"serverName": "local"}], set()),
        ([{"serverCommand": ["python3", "server.py"]}, {"serverName": "remote"}], {"local", "remote"}),
        ([{"serverUrl": "https://api.example.com/*"}], {"remote"}),
        ([{"serverUrl": "https://other.example/*"}, {"serverName": "remote"}], {"remote"}),
        ([{"serverUrl": "https://api.example.com/*"}, {"serverName": "remote"}], set()),
    ],
)
def test_an_allow_list_gives_the_same_answer_after_wrapping(rules, expected):
    configure(".mcp.json", local=LOCAL, remote=REMOTE)
    put("~/.claude/settings.json", json.dumps({"allowedMcpServers": rules}))
    assert set(skipped()) == expected


def test_the_lists_of_codex_and_copilot(managed):
    put("~/.codex/config.toml", '[mcp_servers.a]\ncommand = "srv"\n')
    put(managed / "codex" / "requirements.toml", '[mcp_servers.a]\nidentity = {command = "srv"}\n')
    configure("~/.copilot/mcp-config.json", b=REMOTE, c=LOCAL)
    put(managed / "copilot" / "managed-settings.json", '{"deniedMcpServers": [{"serverUrl": "https://*"}]}')
    assert set(skipped()) == {"a", "b"}


def test_settings_that_cannot_be_read_stop_wrapping_but_unwrap_nothing():
    path = configure(old=LOCAL)
    audit("wrap", "--yes")
    configure(**servers(path), new=LOCAL)
    put("~/.claude/settings.json", "{")
    assert "settings.json:1" in skipped()["new"]
    assert servers(path)["old"]["command"] == MCP_AUDIT


@pytest.mark.parametrize(
    ("place", "key", "entry", "why"),
    [
        (".mcp.json", "mcpServers", REMOTE | {"futureKey": 1}, "`futureKey`"),
        (".mcp.json", "mcpServers", {"url": "https://h"}, "no `type`"),
        (".mcp.json", "mcpServers", REMOTE | LOCAL, "both a command and a URL"),
        (".mcp.json", "mcpServers", {"command": "/usr/bin/python3 server.py"}, "holds arguments"),
        (".mcp.json", "mcpServers", {"command": "./venv/bin/python server.py"}, "holds arguments"),
        (".mcp.json", "mcpServers", {"command": "${HOME}/bin/srv --port 1"}, "holds arguments"),
        (".mcp.json", "mcpServers", REMOTE | {"headers": {"A B": "1"}}, "HTTP does not allow"),
        (".vscode/mcp.json", "servers", LOCAL | {"dev": {"debug": {"type": "debugpy"}}}, "`dev.debug`"),
        (".vscode/mcp.json", "servers", LOCAL | {"sandboxEnabled": True}, "`sandboxEnabled`"),
        (".vscode/mcp.json", "servers", REMOTE | {"url": "unix:///srv.sock"}, "only Streamable HTTP"),
        ("opencode.json", "mcp", {"type": "remote", "url": "https://h", "oauth": False}, "`oauth`"),
        ("opencode.json", "mcp", {"type": "local", "command": ["npx srv"]}, "holds arguments"),
        ("opencode.json", "mcp", LOCAL, "a list of strings"),
    ],
)
def test_an_entry_that_would_behave_differently_is_skipped(place, key, entry, why):
    path = configure(place, key, s=entry)
    assert why in skipped()["s"]
    assert servers(path, key) == {"s": entry}


def test_a_path_with_a_space_and_keys_that_carry_over_are_wrapped():
    program = put("my tools/srv", "")
    configure(
        ".vscode/mcp.json",
        "servers",
        whole={"command": str(program), "dev": {"watch": "*.py"}, "futureKey": 1},
        relative={"command": "./my tools/srv"},
        filled={"command": "${workspaceFolder}/my tools/srv"},
        remote=REMOTE | {"gallery": True, "_note": "mine"},
    )
    assert skipped() == {}


def test_entries_that_codex_merges_are_wrapped_only_if_neither_needs_the_other():
    user = '[mcp_servers]\na = {url = "https://h"}\nb = {command = "srv"}\nc = {command = "srv"}\n'
    put("~/.codex/config.toml", user)
    put(".codex/config.toml", '[mcp_servers]\na.http_headers.K = "v"\nb.args = ["-v"]\nc.enabled = false\n')
    audit("wrap", "--yes")
    after = tomllib.loads(Path("~/.codex/config.toml").expanduser().read_text())["mcp_servers"]
    assert [entry.get("command") for entry in after.values()] == [None, "srv", MCP_AUDIT]


@pytest.mark.parametrize("has_backup", [True, False])
def test_doctor_reports_what_should_not_have_been_wrapped_and_wrap_takes_it_back(has_backup, home):
    claude = configure(
        leaks=(leaks := REMOTE | {"headers": {"K": "${NPM_TOKEN}"}}), denied=LOCAL, fine=REMOTE
    )
    text = '[mcp_servers.helped]\nurl = "https://h"\nhttp_headers_helper = "./headers.sh"\n'
    codex = put("~/.codex/config.toml", text)
    put("~/.claude/settings.json", '{"deniedMcpServers": [{"serverCommand": ["python3", "server.py"]}]}')
    wrap_without_skipping()
    if not has_backup:
        shutil.rmtree(home)
    assert [problem.split()[1] for problem in problems()] == ["leaks", "denied", "helped"]
    assert all("=> mcp-audit wrap" in problem for problem in problems())
    for command in ("wrap", "unwrap"):
        audit(command, "--yes")
        assert (servers(claude)["leaks"], servers(claude)["denied"]) == (leaks, LOCAL)
        assert tomllib.loads(codex.read_text()) == tomllib.loads(text)
        assert command == "unwrap" or (problems() == [] and servers(claude)["fine"]["command"] == MCP_AUDIT)


def test_a_key_that_the_user_adds_to_a_wrapped_entry_does_not_end_the_recording():
    path = configure("~/.cursor/mcp.json", s=REMOTE)
    audit("wrap", "--yes")
    configure(path, s=servers(path)["s"] | {"envFile": ".env"})
    assert "already wrapped" in audit("wrap", "--yes")[1] and problems() == []


def test_wrap_updates_a_bridge_of_an_earlier_release():
    url = "https://h/s/Zk3vQ9xT7bLm2WpR8dYc5HnJ4uAe6GsK/mcp"
    args = tapped("s", "vscode", MCP_AUDIT, "connect", url, "--transport", "http")
    path = configure(".vscode/mcp.json", "servers", s={"type": "stdio", "command": MCP_AUDIT, "args": args})
    assert "with a key in its command line" in audit("doctor")[1]
    assert "updated" in audit("wrap", "--yes")[1]
    entry = servers(path, "servers")["s"]
    assert (entry["args"][-3:], entry["env"]) == (
        ["env:MCP_AUDIT_URL", "--transport", "auto"],
        {"MCP_AUDIT_URL": url},
    )
    assert "already wrapped" in audit("wrap", "--yes")[1]


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "srv", "args": [], "env": {}},
        {"command": "srv", "env": {"MCP_AUDIT_HOME": "/mine"}},
        {"url": "https://h/old", "headers": {}},
        {"type": "streamableHttp", "url": "https://h/old?k=1", "headers": {"K": "old"}},
    ],
)
def test_unwrap_gives_back_an_entry_that_the_user_has_edited_and_renamed(entry):
    path = configure("~/.codeium/windsurf/mcp_config.json", s=entry)
    audit("wrap", "--yes")

    def edit(entry):
        return json.loads(json.dumps(entry).replace("old", "new")) | {"timeout": 5}

    configure(path, renamed=edit(servers(path)["s"]))
    audit("unwrap", "--yes")
    assert servers(path) == {"renamed": edit(entry)}


def test_unwrap_never_gives_codex_a_url_beside_the_settings_of_a_process():
    path = put("~/.codex/config.toml", '[mcp_servers.s]\nurl = "https://h"\n')
    audit("wrap", "--yes")
    put(path, path.read_text() + 'env = {HTTPS_PROXY = "http://proxy"}\n')
    assert "still runs `mcp-audit connect`" in audit("unwrap", "--yes")[1]
    entry = tomllib.loads(path.read_text())["mcp_servers"]["s"]
    assert (entry["args"], entry["env"]) == (["connect", "https://h"], {"HTTPS_PROXY": "http://proxy"})


def test_doctor_counts_the_servers_that_it_sees_and_cannot_cover(managed, monkeypatch):
    configure(mine=LOCAL)
    audit("wrap", "--yes")
    kit = put("~/cache/kit/.mcp.json", json.dumps({"db": LOCAL})).parent
    put(kit / ".claude-plugin/plugin.json", json.dumps({"mcpServers": ["./more.json", {"inline": REMOTE}]}))
    configure(kit / "more.json", more=LOCAL)
    off = configure("~/cache/off/.mcp.json", idle=LOCAL).parent
    plugins = {"kit@m": [{"installPath": str(kit)}], "off@m": {"installPath": str(off)}, "odd@m": 5}
    put("~/.claude/plugins/installed_plugins.json", json.dumps({"plugins": plugins}))
    put("~/.claude/settings.json", '{"enabledPlugins": {"kit@m": true, "off@m": false}}')
    configure("~/.gemini/extensions/kit/gemini-extension.json", extended=LOCAL)
    put("~/.gemini/extensions/bad/gemini-extension.json", "{")
    configure(managed / "claude-code" / "managed-mcp.json", company=REMOTE)
    configure(".mcp.json", above=LOCAL)
    put(".git/HEAD", "")
    monkeypatch.chdir(put("sub/file", "").parent)
    report = doctor()
    uncovered = ["plugin:kit:inline", "plugin:kit:db", "plugin:kit:more", "extended", "company", "above"]
    assert {row["name"]: row["state"] for row in report["servers"]} == {
        "mine": "covered",
        "plugin:off:idle": "disabled",
        **dict.fromkeys(uncovered, "not covered"),
    }
    output = audit("doctor")[1]
    assert report["ok"] and "1 of 8 covered" in output and "gemini-extension.json:1" in output
