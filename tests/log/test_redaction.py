import json

import pytest

from mcp_audit.log.redaction import Redactor, compile_pattern, mask_command
from mcp_audit.settings import defaults
from mcp_audit.wire import exact

BODY = "Zk3vQ9xT7mB2nR5cW8yH4jL6pD1sF0gA"
# Put together here, so that no scanner takes this file for a leak.
SHAPES = {
    "aws_access_key": "AKIA" + BODY[:16].upper(),
    "google_api_key": "AIza" + BODY + "abc",
    "google_token": "ya29." + BODY,
    "digitalocean_token": "dop_v1_" + "ab12" * 16,
    "mcp_audit_token": "mcpa_" + "ab12" * 16,
    "github_token": "ghp_" + BODY + "abcd",
    "gitlab_token": "glpat-" + BODY,
    "atlassian_token": "ATATT" + BODY,
    "anthropic_api_key": "sk-ant-api03-" + BODY,
    "openai_api_key": "sk-proj-" + BODY,
    "model_provider_key": "hf_" + BODY,
    "slack_token": "xoxb-123-" + BODY,
    "discord_token": "M" + BODY[:24] + ".abcdef." + BODY,
    "telegram_token": "123456789:AA" + BODY + "a",
    "stripe_key": "sk_live_" + BODY,
    "package_token": "npm_" + BODY + "abcd",
    "sendgrid_key": "SG." + BODY[:22] + "." + BODY,
    "jwt": "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0." + BODY,
    "private_key": f"-----BEGIN RSA PRIVATE KEY-----\n{BODY}\n{BODY}\n-----END RSA PRIVATE KEY-----",
}


@pytest.fixture
def redactor(tmp_path):
    return Redactor(defaults(str(tmp_path)))


def logged(redactor, arguments):
    """The way the recorder does it: the walk happens only if the one-pass check asks for it."""
    event = {"arguments": arguments}
    if redactor.may_hold_secret(exact.dumps(arguments)):
        redactor.event(event)
    return event


@pytest.mark.parametrize("name", SHAPES)
def test_known_shapes(redactor, name):
    event = logged(redactor, {"notes": [f"use\n{SHAPES[name]} today"]})
    assert event.pop("secrets")[0]["name"] == name
    assert event == {
        "arguments": {"notes": [f"use\n[REDACTED:{name}] today"]},
        "redacted": ["arguments.notes[0]"],
    }
    assert (
        json.loads(redactor.text(json.dumps(f"use\n{SHAPES[name]} today"))) == f"use\n[REDACTED:{name}] today"
    )


@pytest.mark.parametrize(
    "text",
    [
        "postgres://app:hunter2x@db/main",
        "redis://:hun@hunter2x@db",
        "curl -H 'Authorization: Basic hunter2x' example.com",
        "DB_PASSWORD=hunter2x\nPORT=1",
        "export AWS_SECRET_ACCESS_KEY='hunter2x'",
        'password = "my hunter2x"',
        "password: hunter2x",
        '{"clientSecret": "hunter2x"}',
        json.dumps('{"api_key":"hunter2x"}'),
        "https://example.com/?access_token=hunter2x&a=1",
        "login --password hunter2x",
        "https://hooks.slack.com/services/T1/B1/hunter2x",
        "https://discord.com/api/webhooks/1/hunter2xhunter",
        "-----BEGIN OPENSSH PRIVATE KEY-----\nhunter2xhunter2xhunter2x",
    ],
)
def test_secrets_in_text(redactor, text):
    assert "hunter2x" not in logged(redactor, text)["arguments"]


@pytest.mark.parametrize(
    "key", ["password", "Password", "apiKey", "X-API-Key", "token", "refresh_token", "dbpassword"]
)
@pytest.mark.parametrize(
    "value", ["hunter2", 481516, ["hunter2"], {"user": "hunter2"}, "hunter2 " + SHAPES["jwt"]]
)
def test_values_under_secret_keys(redactor, key, value):
    written = json.dumps(logged(redactor, {"a": {key: value}}))
    assert "hunter2" not in written and "481516" not in written and f"arguments.a.{key}" in written


def test_a_secret_used_as_a_key(redactor):
    event = logged(redactor, {SHAPES["jwt"]: 1, SHAPES["jwt"] + "x": 2})
    assert BODY not in json.dumps(event) and sorted(event["arguments"].values()) == [1, 2]


@pytest.mark.parametrize(
    "value",
    [
        {
            "max_tokens": 100,
            "progressToken": "abc",
            "nextPageToken": "abc",
            "token_count": 3,
            "has_password": True,
        },
        {"properties": {"password": {"type": "string", "description": "The password: keep it safe."}}},
        {"required": ["password", "token"], "password": "", "secret": None, "pwd": "/home/me"},
        "3f2504e0-4f89-41d3-9a0c-0305e82c3301 da39a3ee5e6b4b0d3255bfef95601890afd80709 " + "ab12" * 16,
        "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
        "token: the thing to send. Use a Bearer token. The task-runner-configuration-file-name is risk-free.",
        "connect(token=token, password=get_password()); API_KEY=$API_KEY; secret: ${{ secrets.X }}",
        "https://example.com:8443/a@b and git@example.com:org/repo.git",
    ],
)
def test_ordinary_data_is_left_alone(redactor, value):
    event = {"arguments": value}
    redactor.event(event)
    assert event == {"arguments": value}


def test_own_patterns_and_keys_but_never_our_ids():
    redactor = Redactor(
        defaults()._replace(redact_patterns=(("staff", r"^\d{4}"),), redact_keys=("social-id",))
    )
    event = {
        "timestamp": "2026-01-01",
        "arguments": {"who": "1234 x", "socialId": 5},
        "raw": '{"social_id": "77"',
    }
    redactor.event(event)
    assert event["timestamp"] == "2026-01-01"
    assert event["arguments"] == {"who": "[REDACTED:staff] x", "socialId": "[REDACTED:social_id]"}
    assert "77" not in event["raw"]


def test_a_pattern_that_rereads_the_text_for_every_match_is_cut_short():
    masked = Redactor(defaults()._replace(redact_patterns=(("a", "a*b|a"),))).text("a" * 2_000_000)
    assert "a" not in masked.replace("[REDACTED:a]", "") and len(masked) < 2_000_000


def test_backtracking_syntax_is_refused():
    with pytest.raises(ValueError, match="RE2"):
        compile_pattern(r"(a)\1")


def test_command_lines(redactor):
    words = [
        "srv",
        "--token=F1",
        "--password",
        "F2",
        "--key",
        "F3",
        "-e",
        "GH_PAT=F4",
        "--url=https://h/s/F6a1b2c3d4e5f6g7h8/mcp?k=F5",
        "--port",
        "80",
    ]
    masked = mask_command(redactor, words)
    assert not any(f"F{n}" in " ".join(masked) for n in range(1, 7))
    assert masked[-2:] == ["--port", "80"]
    namespaced = ["srv", "key=database:name", "--key", "user:42:profile"]
    assert mask_command(redactor, namespaced) == namespaced


def test_it_can_be_turned_off():
    assert logged(Redactor(defaults()._replace(redact=False)), {"password": "x"}) == {
        "arguments": {"password": "x"}
    }


def test_a_whole_member_is_a_password_however_short():
    masked = Redactor(defaults()).value({"password": "密码", "pwd": "x", "code": "password = pw"})
    assert masked == {"password": "[REDACTED:password]", "pwd": "[REDACTED:pwd]", "code": "password = pw"}


@pytest.mark.parametrize("pattern", [r"MA-\w+", r"MA-[\w-]+", r"MA-\w{4,30}"])
def test_a_word_in_an_own_pattern_has_letters_of_any_script(pattern):
    redactor = Redactor(defaults()._replace(redact_patterns=(("staff", pattern),)))
    assert redactor.text("MA-Müller, MA-Özil.") == "[REDACTED:staff], [REDACTED:staff]."
