import asyncio
import base64
import codecs
import hashlib
import json
import os
import shutil
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import mcp
import pytest

from mcp_audit.clients import jsonc
from mcp_audit.clients.discovery import discover
from mcp_audit.clients.launching import launch_of
from mcp_audit.system.folders import app_config_dir
from tests.support.inprocess import audit, put
from tests.support.product import MCP_AUDIT, ROOT, cli, messages, wait_for

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes and links")

PLAIN = '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'
COMMENTED = """\
// my servers
{
    "theme": "dark", /* unknown to us */
    "mcpServers": {
        "files": {
            "command": "npx", // from nvm
            "args": [
                // pinned
                "-y",
                "server-filesystem@1",
                "${workspaceFolder}/Bücher",
            ],
            "envFile": ".env"
        },
        "bare": { "command": "my-server" },
        "docs": {
            "url": "https://docs.example/mcp",
            "headers": {
                // expires in May
                "Authorization": "Bearer ${env:DOCS_TOKEN}"
            }
        },
    },
}
"""
CODEX = """\
model = "x" # mine

[mcp_servers.time]
command = "uvx"  # on PATH
args = [
  "mcp-server-time", # local zone
]

[mcp_servers.time.env]
TZ = 'UTC'

[mcp_servers.docs]
url = "https://docs.example/mcp" # production
bearer_token_env_var = "DOCS_TOKEN"
env_http_headers = { X-Team = "TEAM" }

[mcp_servers.docs.http_headers]
X-Region = "eu" # nearest

# about the next table
[profiles.fast]
model = "y"
"""


def servers(path, key="mcpServers"):
    return jsonc.loads(Path(path).read_text("utf-8"))[key]


def tapped(name, client, *command):
    return ["run", "--server-name", name, "--client-id", client, "--", *command]


def test_the_wrapped_command_starts_the_server_with_an_empty_path(tmp_path, monkeypatch):
    elsewhere = tmp_path / "other home"
    monkeypatch.setenv("MCP_AUDIT_HOME", str(elsewhere))
    config = put(tmp_path / "my.yaml", "redaction:\n  keys: [timezone]\n")
    entry = {"command": sys.executable, "args": ["-m", "mcp_server_time"]}
    path = put("~/.cursor/mcp.json", json.dumps({"mcpServers": {"clock": entry}}))
    assert cli("wrap", "--yes", "--config", config).returncode == 0
    entry = servers(path)["clock"]
    entry["env"]["PATH"] = ""

    async def call():
        async with mcp.Client(mcp.StdioServerParameters(**entry)) as client:
            return await client.call_tool("get_current_time", {"timezone": "UTC"})

    assert not asyncio.run(call()).is_error
    logged = wait_for(lambda: [event for event in messages(elsewhere) if "tool_name" in event])[0]
    assert (logged["server_name"], logged["client_id"]) == ("clock", "cursor")
    assert logged["redacted"] == ["arguments.timezone"]


@pytest.mark.parametrize(
    ("place", "key", "client"),
    [
        ("<app>/Claude/claude_desktop_config.json", "mcpServers", "claude-desktop"),
        ("~/.claude.json", "mcpServers", "claude-code"),
        (".mcp.json", "mcpServers", "claude-code"),
        ("~/.cursor/mcp.json", "mcpServers", "cursor"),
        (".cursor/mcp.json", "mcpServers", "cursor"),
        ("<app>/Code/User/mcp.json", "servers", "vscode"),
        ("<app>/Code/User/profiles/1a2b/mcp.json", "servers", "vscode"),
        (".vscode/mcp.json", "servers", "vscode"),
        ("~/.copilot/mcp-config.json", "mcpServers", "copilot"),
        (".github/mcp.json", "mcpServers", "copilot"),
        (
            "~/AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json",
            "mcpServers",
            "claude-desktop",
        ),
        ("~/.codeium/windsurf/mcp_config.json", "mcpServers", "windsurf"),
        ("~/.gemini/settings.json", "mcpServers", "gemini"),
        (".gemini/settings.json", "mcpServers", "gemini"),
        ("~/.config/zed/settings.json", "context_servers", "zed"),
        (".zed/settings.json", "context_servers", "zed"),
    ],
)
def test_each_clients_file_is_found(place, key, client):
    path = put(place.replace("<app>", app_config_dir()), PLAIN.replace("mcpServers", key))
    assert audit("wrap", "--yes")[0] == 0
    assert servers(path, key) == {
        "time": {"command": MCP_AUDIT, "args": tapped("time", client, "uvx", "mcp-server-time")}
    }


def test_macos_apps_are_found_although_xdg_config_home_is_set(monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", os.path.expanduser("~/.config"))
    path = put("~/Library/Application Support/Claude/claude_desktop_config.json", PLAIN)
    monkeypatch.setattr("mcp_audit.system.folders.sys", SimpleNamespace(platform="darwin"))
    audit("wrap", "--yes")
    assert servers(path)["time"]["command"] == MCP_AUDIT


OPENCODE = """\
{
  "mcp": {
    // mine
    "notes": {"type": "local", "command": ["srv", "{env:DIR}"], "environment": {"K": "{file:./key}"}},
    "docs": {
      "type": "remote",
      "url": "https://{env:HOST}/mcp",
      "headers": {"Authorization": "Bearer {file:key}"},
      "oauth": false,
      "timeout": 9000,
    },
    "inherited": {"enabled": false},
  },
}
"""


@pytest.mark.parametrize(
    "place", ["~/.config/opencode/opencode.json", "opencode.jsonc", ".opencode/opencode.json", "named.json"]
)
def test_opencodes_entries_are_wrapped_launched_and_restored(place, home, monkeypatch):
    monkeypatch.setenv("DIR", "here")
    monkeypatch.setenv("HOST", "h")
    path = put(place, OPENCODE)
    put(path.parent / "key", "k3y\n")
    files = [path] * (place == "named.json")
    audit("wrap", "--yes", *files)
    header = "MCP_AUDIT_HEADER_AUTHORIZATION"
    bridge = [MCP_AUDIT, "connect", "env:MCP_AUDIT_URL", "--header", f"Authorization={header}"]
    assert servers(path, "mcp") == {
        "notes": {
            "type": "local",
            "command": [MCP_AUDIT, *tapped("notes", "opencode", "srv", "{env:DIR}")],
            "environment": {"K": "{file:./key}"},
        },
        "docs": {
            "type": "local",
            "command": [MCP_AUDIT, *tapped("docs", "opencode", *bridge)],
            "environment": {"MCP_AUDIT_URL": "https://{env:HOST}/mcp", header: "Bearer {file:key}"},
            "oauth": False,
            "timeout": 9000,
        },
        "inherited": {"enabled": False},
    }
    notes, docs = map(launch_of, discover(str(home)).servers[:2])
    assert (notes.argv, notes.env) == (["srv", "here"], {"K": "k3y"})
    assert (docs.env["MCP_AUDIT_URL"], docs.env[header]) == ("https://h/mcp", "Bearer k3y")
    shutil.rmtree(home)
    audit("unwrap", "--yes", *files)
    assert servers(path, "mcp") == jsonc.loads(OPENCODE)["mcp"]
    assert "// mine" in path.read_text()


def test_a_copilot_entry_that_was_wrapped_as_vscode_keeps_its_id_and_unwraps():
    entry = {"type": "local", "command": MCP_AUDIT, "args": tapped("s", "vscode", "srv", "-v")}
    path = put("~/.copilot/mcp-config.json", json.dumps({"mcpServers": {"s": entry}}))
    assert "already wrapped" in audit("wrap", "--yes")[1]
    audit("unwrap", "--yes")
    assert servers(path) == {"s": {"type": "local", "command": "srv", "args": ["-v"]}}


def test_claude_codes_per_project_servers_and_zeds_nested_command():
    claude = put("~/.claude.json", json.dumps({"projects": {"/p": json.loads(PLAIN)}}))
    nested = {"old": {"command": {"path": "srv", "args": ["-v"]}}, "extension": {"settings": {}}}
    zed = put("~/.config/zed/settings.json", json.dumps({"context_servers": nested}))
    _, output = audit("wrap", "--yes")
    assert servers(claude, "projects")["/p"]["mcpServers"]["time"]["command"] == MCP_AUDIT
    assert servers(zed, "context_servers") == {
        "old": {"command": {"path": MCP_AUDIT, "args": tapped("old", "zed", "srv", "-v")}},
        "extension": {"settings": {}},
    }
    assert "skipped    extension" in output


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
@pytest.mark.parametrize(
    ("place", "text"), [(".cursor/mcp.json", COMMENTED), (".codex/config.toml", CODEX)], ids=["json", "toml"]
)
def test_a_file_is_wrapped_the_same_however_it_was_saved(place, text, mark, newline):
    path = put(place, text)
    audit("wrap", "--yes")
    clean = path.read_bytes().decode()
    audit("unwrap", "--yes")

    original = mark + text.replace("\n", newline).encode()
    put(place, original)
    for _ in range(2):
        assert audit("wrap", "--yes")[0] == 0
        assert path.read_bytes() == mark + clean.replace("\n", newline).encode() != original
    assert audit("unwrap", "--yes")[0] == 0
    assert path.read_bytes() == original


OTHER_ENCODINGS = pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-32"])


@OTHER_ENCODINGS
def test_a_file_in_another_encoding_is_named_and_left_alone(encoding):
    original = ("// café\n" + PLAIN).encode(encoding)
    path = put(".cursor/mcp.json", original)
    for command in ("wrap", "unwrap"):
        code, output = audit(command, "--yes")
        assert (code, path.read_bytes()) == (2, original)
        assert f"{path}:1: not UTF-8; save it as UTF-8" in output


@OTHER_ENCODINGS
@pytest.mark.parametrize("is_resaved", [False, True])
def test_a_file_that_an_older_version_wrapped_in_another_encoding_is_unwrapped(home, encoding, is_resaved):
    text = "// café\n" + PLAIN
    path = put(".cursor/mcp.json", text)
    audit("wrap", "--yes")
    wrapped = path.read_bytes().decode().encode(encoding)
    (record,) = home.glob("backups/*/undo.json")
    older = {
        "original": base64.b64encode(text.encode(encoding)).decode(),
        "written_sha256": hashlib.sha256(wrapped).hexdigest(),
    }
    put(record, json.dumps(json.loads(record.read_text()) | older))
    if not is_resaved:
        put(path, wrapped)
    assert audit("unwrap", "--yes")[0] == 0
    assert path.read_bytes() == text.encode("utf-8" if is_resaved else encoding)


def test_comments_order_placeholders_and_unknown_keys_survive():
    path = put("~/.cursor/mcp.json", COMMENTED)
    audit("wrap", "--yes")
    for comment in ("// my servers", "/* unknown to us */", "// from nvm", "// pinned", "// expires in May"):
        assert comment in path.read_text("utf-8")
    header = "MCP_AUDIT_HEADER_AUTHORIZATION"
    bridge = [MCP_AUDIT, "connect", "https://docs.example/mcp", "--header", f"Authorization={header}"]
    npx = ["npx", "-y", "server-filesystem@1", "${workspaceFolder}/Bücher"]
    assert json.dumps(servers(path)) == json.dumps(
        {
            "files": {"command": MCP_AUDIT, "args": tapped("files", "cursor", *npx), "envFile": ".env"},
            "bare": {"command": MCP_AUDIT, "args": tapped("bare", "cursor", "my-server")},
            "docs": {
                "command": MCP_AUDIT,
                "args": tapped("docs", "cursor", *bridge),
                "env": {header: "Bearer ${env:DOCS_TOKEN}"},
            },
        }
    )


def test_codex_keeps_its_comments_and_is_told_which_variables_to_pass():
    path = put("~/.codex/config.toml", CODEX)
    audit("wrap", "--yes")
    text = path.read_text()
    for comment in ("mine", "on PATH", "local zone", "production", "nearest", "about the next table"):
        assert f"# {comment}" in text
    assert f"command = {json.dumps(MCP_AUDIT)} # production" in text
    flags = "--header X-Region=MCP_AUDIT_HEADER_X_REGION --bearer DOCS_TOKEN --header-if-set X-Team=TEAM"
    assert tomllib.loads(text)["mcp_servers"]["docs"] == {
        "command": MCP_AUDIT,
        "args": tapped("docs", "codex", MCP_AUDIT, "connect", "https://docs.example/mcp", *flags.split()),
        "env": {"MCP_AUDIT_HEADER_X_REGION": "eu"},
        "env_vars": ["DOCS_TOKEN", "TEAM"],
    }


@pytest.mark.parametrize(
    "text",
    [
        '[mcp_servers]\na = { command = "x" }\nb = { url = "https://h/", http_headers = { K = "v" } }\n',
        'mcp_servers.a.command = "x"\nmcp_servers.b.url = "https://h/"\n[other]\nk = 1\n',
        '[mcp_servers.a]\ncommand = "x"\n[other]\nk = 1\n[mcp_servers.a.env]\nK = "v"\n[mcp_servers."b"]\nurl = "https://h/"',
    ],
    ids=["inline", "dotted", "out of order"],
)
def test_other_ways_to_write_toml(text, tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_AUDIT_HOME", str(tmp_path))
    path = put("~/.codex/config.toml", text)
    assert audit("wrap", "--yes")[0] == 0
    entries = tomllib.loads(path.read_text())["mcp_servers"].values()
    assert [(e["command"], e["env"]["MCP_AUDIT_HOME"]) for e in entries] == [(MCP_AUDIT, str(tmp_path))] * 2


REMOTES = [
    (
        "~/.claude.json",
        {"type": "streamable-http", "url": "https://h/mcp?key=s3cr3t", "headers": {"A-B": "1", "A_B": "2"}},
    ),
    ("~/.claude.json", {"type": "sse", "url": "${BASE}/sse"}),
    ("~/.cursor/mcp.json", {"type": "streamableHttp", "url": "https://h/s/Zk3vQ9xT7s3cr3tWpR8dYc5HnJ4u/mcp"}),
    ("~/.cursor/mcp.json", {"type": "streamable_http", "url": "https://h/mcp"}),
    (".vscode/mcp.json", {"type": "http", "url": "https://h/mcp"}),
    ("~/.gemini/settings.json", {"httpUrl": "https://h/mcp", "timeout": 5}),
    ("~/.gemini/settings.json", {"url": "https://h/sse"}),
    (
        "~/.codeium/windsurf/mcp_config.json",
        {"serverUrl": "https://me:s3cr3t@h/mcp", "headers": {"K": "s3cr3t"}},
    ),
]


@pytest.mark.parametrize(("place", "entry"), REMOTES)
def test_a_remote_entry_keeps_secrets_out_of_argv_and_comes_back_without_the_backup(place, entry, home):
    path = put(place, json.dumps({"mcpServers": {"r": entry}}))
    audit("wrap", "--yes")
    wrapped = servers(path)["r"]
    assert wrapped.get("type", "stdio") == "stdio"
    assert not {"url", "httpUrl", "serverUrl", "headers"} & set(wrapped)
    assert "s3cr3t" not in " ".join(wrapped["args"])
    shutil.rmtree(home)
    audit("unwrap", "--yes")
    assert servers(path)["r"] == entry


@pytest.mark.parametrize(
    ("entry", "why"),
    [
        ({"type": "ws", "url": "wss://h"}, "only Streamable HTTP and SSE"),
        ({"type": "http", "url": "https://h", "headersHelper": "./h.sh"}, "`headersHelper`"),
        ({"url": "https://h", "auth": {"CLIENT_ID": "x"}}, "`auth`"),
        ({"url": "https://h", "headers": ["x"]}, "`headers`"),
        ({"url": "https://h", "scopes": 5}, "`scopes`"),
        ({"command": "npx -y server"}, "move them into `args`"),
        ({"command": "x", "args": "--port 1"}, "a list of strings"),
        ({"command": "x", "env": ["A=1"]}, "`env`"),
    ],
)
def test_an_entry_that_wrapping_could_break_is_skipped_with_the_reason(entry, why):
    path = put("~/.claude.json", original := json.dumps({"mcpServers": {"s": entry}}))
    code, output = audit("wrap", "--yes")
    assert (code, path.read_text()) == (0, original)
    assert why in output


@pytest.mark.parametrize(
    ("place", "text"), [(".cursor/mcp.json", COMMENTED), (".codex/config.toml", CODEX)], ids=["json", "toml"]
)
def test_unwrap_keeps_later_edits(place, text, tmp_path, monkeypatch):
    monkeypatch.setenv("MCP_AUDIT_HOME", str(tmp_path))

    def edit(text):
        return (
            text.replace("@1", "@2")
            .replace("dark", "light")
            .replace("UTC", "CET")
            .replace("docs.ex", "new.ex")
        )

    path = put(place, text)
    audit("wrap", "--yes")
    put(place, edit(path.read_text("utf-8")))
    assert audit("unwrap", "--yes")[0] == 0
    loads = tomllib.loads if place.endswith("toml") else jsonc.loads
    assert loads(path.read_text("utf-8")) == loads(edit(text))
    assert path.read_text("utf-8").startswith(edit(text)[: text.index("docs")])


def test_a_server_added_between_two_wraps_stays_after_unwrap():
    path = put("~/.cursor/mcp.json", PLAIN)
    audit("wrap", "--yes")
    added = '"mcpServers": {"new": {"command": "n"}, '
    put(path, path.read_text().replace('"mcpServers": {', added))
    audit("wrap", "--yes")
    assert servers(path)["new"]["command"] == MCP_AUDIT
    audit("unwrap", "--yes")
    assert path.read_text() == PLAIN.replace('"mcpServers": {', added)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o644])
def test_link_and_mode_survive_and_the_backup_is_private(mode, home):
    target = put("~/dotfiles/mcp.json", PLAIN)
    target.chmod(mode)
    link = Path(".mcp.json")
    link.symlink_to(target)
    for command in ("wrap", "unwrap"):
        audit(command, "--yes")
        assert link.is_symlink()
        assert target.stat().st_mode & 0o777 == mode
        assert (target.read_text() == PLAIN) == (command == "unwrap")
    assert os.listdir(target.parent) == ["mcp.json"]
    backup = min(home.glob("backups/*/*.bak"))
    assert (backup.read_text(), backup.stat().st_mode & 0o777) == (PLAIN, 0o600)


@pytest.mark.parametrize("content", ["", "\n", "// nothing yet\n", "{}", '{"mcpServers": null}'])
def test_a_file_without_servers_is_not_touched(content):
    path = put("~/.cursor/mcp.json", content)
    assert audit("wrap", "--yes") == (
        0,
        "Found no MCP servers. If your client keeps them elsewhere: mcp-audit wrap FILE\n",
    )
    assert path.read_text() == content


@pytest.mark.parametrize(
    ("place", "content", "cause"),
    [
        (
            "~/.claude.json",
            '{\n"mcpServers": {\n"a": {"command": "x"}\n"b": {}}}',
            ".claude.json:4: expected ','",
        ),
        ("~/.claude.json", "[]", "expected an object"),
        ("~/.codex/config.toml", "a = 1\n[mcp_servers\n", "line 2"),
    ],
)
def test_a_malformed_file_is_left_alone_and_the_others_are_wrapped(place, content, cause):
    broken, good = put(place, content), put("~/.cursor/mcp.json", PLAIN)
    code, output = audit("wrap", "--yes")
    assert (code, broken.read_text()) == (2, content)
    assert cause in output
    assert servers(good)["time"]["command"] == MCP_AUDIT


def test_it_shows_the_diff_masked_and_writes_only_after_a_yes():
    token = "ghp_" + "a1B2" * 9
    path = put(
        "any name.json",
        original := PLAIN.replace("uvx", "uvx\\u001b").replace("]", f'], "env": {{"T": "{token}"}}'),
    )
    original = original.replace('"time"', '"ti\\u001bme"')
    put(path, original)
    for flags, answer, expected in [(["--dry-run"], "", 0), ([], "n\n", 0), ([], "", 2)]:
        code, output = audit("wrap", path, *flags, input=answer)
        assert (code, path.read_text()) == (expected, original)
        assert '\n+{"mcpServers"' in output
        assert token not in output and "\x1b" not in output
    assert audit("wrap", path, input="y\n")[0] == 0
    assert path.read_text() != original


def test_a_file_that_changes_while_it_asks_is_left_alone(monkeypatch):
    path = put("~/.claude.json", PLAIN)
    monkeypatch.setattr("click.confirm", lambda _: put(path, PLAIN + "\n"))
    code, output = audit("wrap")
    assert (code, path.read_text()) == (2, PLAIN + "\n")
    assert "another program changed it" in output


def test_json_output():
    path = put("~/.cursor/mcp.json", PLAIN)
    (file,) = json.loads(audit("wrap", "--yes", "--json")[1])["files"]
    assert (file["path"], file["client"], file["written"]) == (str(path), "cursor", True)
    assert file["servers"] == [{"name": "time", "action": "wrapped", "detail": ""}]


def name_in(path):
    return servers(path)["time"]["args"][2]


def test_only_different_servers_that_share_a_name_are_qualified():
    cursor, gemini = put("~/.cursor/mcp.json", PLAIN), put("~/.gemini/settings.json", PLAIN)
    audit("wrap", "--yes")
    assert name_in(cursor) == name_in(gemini) == "time"
    claude = put("~/.claude.json", PLAIN.replace("mcp-server-time", "another"))
    audit("wrap", "--yes", claude)
    assert (name_in(cursor), name_in(claude)) == ("time", "time@claude-code")


def test_one_command_is_another_server_in_each_project_and_unwrap_finds_them_all(tmp_path, monkeypatch):
    paths = []
    for project in ("shop", "blog"):
        put(tmp_path / project / "mcp-server-time", "")
        paths.append(put(tmp_path / project / ".mcp.json", PLAIN))
        monkeypatch.chdir(tmp_path / project)
        audit("wrap", "--yes")
    assert list(map(name_in, paths)) == ["time", "time@claude-code-blog"]
    audit("unwrap", "--yes")
    assert [path.read_text() for path in paths] == [PLAIN, PLAIN]


def test_an_entry_wrapped_by_hand_is_not_wrapped_again():
    by_hand = {"command": "uvx", "args": ["mcp-audit@0.2", "run", "--quiet", "--", "srv"]}
    path = put("~/.cursor/mcp.json", json.dumps({"mcpServers": {"s": by_hand}}))
    assert "already wrapped" in audit("wrap", "--yes")[1]
    audit("unwrap", "--yes")
    assert servers(path) == {"s": {"command": "srv"}}


def test_wrap_repairs_the_path_of_an_install_that_has_moved(tmp_path):
    path = put("~/.cursor/mcp.json", COMMENTED)
    audit("wrap", "--yes")
    wrapped = path.read_text("utf-8")
    put(path, wrapped.replace(json.dumps(MCP_AUDIT), json.dumps(str(tmp_path / "gone" / "mcp-audit"))))
    assert "updated" in audit("wrap", "--yes")[1]
    assert path.read_text("utf-8") == wrapped


def test_a_broken_config_of_ours_stops_wrap_but_not_unwrap(home):
    path = put("~/.cursor/mcp.json", PLAIN)
    audit("wrap", "--yes")
    put(home / "config.yaml", "polcy: {}\n")
    assert audit("wrap", "--yes")[0] == 2
    assert audit("unwrap", "--yes")[0] == 0
    assert path.read_text() == PLAIN


def test_an_undo_record_of_version_1_still_restores(home):
    sample = ROOT / "tests" / "samples" / "v1" / "clients"
    path = put("~/.cursor/mcp.json", PLAIN)
    audit("wrap", "--yes")
    shutil.copy(sample / "undo.json", next(home.glob("backups/*/undo.json")))
    put(path, json.dumps(json.loads((sample / "wrapped.json").read_text())))
    audit("unwrap", "--yes", path)
    assert path.read_text() == '{"mcpServers": {"time": {"args": [], "command": "clock"}}}\n\n'
