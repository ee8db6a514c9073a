"""Fingerprints in events, copies of a secret that was seen before, and `log --secret`."""

import base64
import json
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest

from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import defaults

SECRET = "Plum7/orchard+41"
TOKEN = "ghp_" + "Zk3vQ9xT7mB2nR5cW8yH4jL6pD1sF0gAabcd"
ENCODINGS = {
    "bare": lambda text: f"note {text}.",
    "hex": lambda text: text.encode().hex(),
    "URL": lambda text: "https://example.com/?q=" + "".join(f"%{byte:02X}" for byte in text.encode()),
    "query": lambda text: "https://example.com/?q=" + quote(f"x={text}", safe=""),
    "wrapped": lambda text: base64.encodebytes(f"{'a b ' * 12}{text} and more".encode()).decode(),
    **{
        f"base64+{n}": lambda text, n=n: base64.b64encode(b" " * n + text.encode()).decode() for n in range(3)
    },
    "url-safe": lambda text: "/x/" + base64.urlsafe_b64encode(b"?>? " + text.encode()).decode().rstrip("="),
}


def logged(arguments, settings=None, **fields):
    """Each call has a redactor of its own, as another process would."""
    return Redactor(settings or defaults()).masked({"arguments": arguments, **fields})


def fingerprints(event):
    return {secret["fingerprint"] for secret in event.get("secrets", ())}


@pytest.mark.parametrize(
    "value",
    [
        {"password": SECRET},
        {"Authorization": f"Bearer {SECRET}"},
        f"TOKEN='{SECRET}'",
        f'curl -H "Authorization: Bearer {SECRET}"',
        json.dumps({"token": SECRET}).replace("/", "\\/"),
        f"postgres://me:{quote(SECRET, safe='')}@db",
    ],
)
def test_a_secret_has_one_fingerprint_however_it_is_written(value):
    assert fingerprints(logged(value)) == {Fingerprinter(defaults()).of(SECRET)}


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("secret", [SECRET, "Tr0ub4d!", TOKEN])
def test_a_copy_is_masked_in_another_process(encoding, secret):
    copy = ENCODINGS[encoding](secret)
    if secret != TOKEN:
        assert logged(copy)["arguments"] == copy
        logged({"password": secret})
    event = logged(copy)
    assert "[REDACTED:" in event["arguments"]
    assert Fingerprinter(defaults()).of(secret) in fingerprints(event)
    assert not any(secret[:5].encode() in path.read_bytes() for path in Path(defaults().state_dir).iterdir())


def test_an_encoded_command_stays_beside_its_secret():
    command = base64.b64encode(f"T={TOKEN} ; rm -rf data".encode()).decode()
    assert base64.b64decode(logged(command)["arguments"][-16:]) == b"rm -rf data"


@pytest.mark.parametrize("word", ["./payload7x.sh", "evil7host.example.com", "/opt/x7y/run", "shutdown"])
def test_calling_something_a_password_does_not_hide_it(word):
    logged({"password": word})
    assert logged(f"nohup {word}")["arguments"] == f"nohup {word}"


def test_a_value_under_a_users_key_is_masked_where_the_event_repeats_it():
    event = logged(
        {"file_path": "/home/me/diary"},
        defaults()._replace(redact_keys=("file_path",)),
        actions=[{"tool": "read_file", "arguments": {"path": "/home/me/diary"}}],
        decision={"reason": "reads /home/me/diary, which is denied"},
    )
    assert "diary" not in json.dumps(event)


def test_a_text_full_of_secrets_keeps_its_commands():
    lines = [f"token={number:08}ab" for number in range(2000)]
    lines[1500] += ";reboot password=Plum7orchard"
    masked = logged("\n".join(lines))["arguments"].splitlines()
    assert masked.pop(1500) == "token=[REDACTED:token];reboot password=[REDACTED:password]"
    assert masked == ["token=[REDACTED:token]"] * 1999


def cli(*arguments, stdin):
    command = [sys.executable, "-m", "mcp_audit", *arguments]
    return subprocess.run(command, input=stdin, capture_output=True, text=True, check=False)


def test_log_lists_the_calls_that_carried_a_secret():
    def hook(tool, arguments, output):
        payload = {
            "hook_event_name": "PostToolUse",
            "session_id": "s",
            "tool_use_id": tool,
            "tool_name": tool,
        }
        payload |= {"tool_input": arguments, "tool_response": output}
        assert cli("hook", "run", "--agent", "claude", stdin=json.dumps(payload)).returncode == 0

    hook("Grep", {"pattern": ENCODINGS["base64+1"](SECRET)}, "")  # it is not known yet, so it is not masked
    hook("Read", {"file_path": ".env"}, f"DB_PASSWORD={SECRET}")
    hook("Glob", {"pattern": "*"}, "TOKEN=Other7value")
    hook("Bash", {"command": f"echo {SECRET}"}, "")
    assert SECRET not in Path(defaults().log_path).read_text()

    def tools(*filters):
        done = cli("log", "--secret", "--json", *filters, stdin=f"Bearer {SECRET}\r\n")
        return [json.loads(line)["tool_name"] for line in done.stdout.splitlines()]

    assert tools() == ["Grep", "Read", "Bash"]
    assert tools("--search", "echo") == ["Bash"]
    refused = cli("log", "--secret", SECRET, stdin="")
    assert refused.returncode == 2 and SECRET not in refused.stderr
