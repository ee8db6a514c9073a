"""Nothing is sent here: the hosts in these URLs are only parsed."""

import json

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.config.schema import read_config
from mcp_audit.config.sinks import destination_for
from mcp_audit.errors import AuditError
from mcp_audit_sinks.catalog import destination_of
from tests.sinks.examples import configure
from tests.support.product import write_config

GO_CONFIG = """
mode: stdio
sinks:
  jsonl: {path: ~/.mcp-audit/logs/events.jsonl}
  webhook: {enabled: %s, url: "%s", format: auto, send: ""}
  hosted: {enabled: %s, api_key: "%s", endpoint: "%s"}
"""


def destinations(home, flags=()):
    section = read_config(str(home / "config.yaml"))[0].sinks
    listed = load_settings(sinks=flags).sinks["listed"]
    return {listing["name"]: destination_for(listing, section, str(home), flags) for listing in listed}


@pytest.mark.parametrize(
    ("url", "type", "send"),
    [
        ("https://hooks.slack.com/services/T/B/x", "slack", "flagged"),
        ("https://relay.example/hooks.slack.com/x", "slack", "flagged"),
        ("https://discord.com/api/webhooks/1/x", "discord", "flagged"),
        ("https://discordapp.com/api/v10/webhooks/1/x", "discord", "flagged"),
        ("https://prod-1.westus.logic.azure.com:443/workflows/x?sig=y", "teams", "flagged"),
        ("https://a.b.environment.api.powerplatform.com/powerautomate/x?sig=y", "teams", "flagged"),
        ("https://siem.example/in", "webhook", "all"),
        ("https://splunk.example:8088/services/collector/event", "splunk", "all"),
        ("https://search.example/_bulk", "elasticsearch", "all"),
        ("opensearch+https://search.example", "elasticsearch", "all"),
        ("http://localhost:4318/v1/logs", "otlp", "all"),
        ("hosted+https://:key@audit.example", "hosted", "all"),
        ("syslog://logs.example", "syslog", "all"),
        ("SYSLOG+TLS://logs.example:6514", "syslog", "all"),
        ("tcp://[::1]:514", "syslog", "all"),
    ],
)
def test_the_type_is_detected_from_the_url(url, type, send):
    destination = destination_of(url)
    assert (destination.type, destination.send) == (type, send)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("http://siem.example/in", {"token": "t"}),
        ("http://siem.example/in", {"headers": {"X-Key": "k"}}),
        ("http://ann:pw@siem.example/in", {}),
        ("http://siem.example/in?key=k", {}),
        ("http://siem.example/hooks/9f8e7d6c5b4a39281706f5e4", {}),
        ("http://hooks.slack.com/services/x", {}),
        ("http://127.0.0.1.example/in", {"token": "t"}),
    ],
)
def test_credentials_never_go_over_plain_http_off_loopback(url, options):
    with pytest.raises(ValueError, match="plain HTTP"):
        destination_of(url, **options)


def test_plain_http_without_credentials_works_with_a_warning(home):
    (warning,) = configure(home, {"url": "http://siem.example/in"}).warnings
    assert "plain HTTP" in warning


def test_the_go_tools_config_works_unchanged(home):
    write_config(home, GO_CONFIG % ("false", "", "false", "", ""))
    assert load_settings().sinks is None
    hook, endpoint = "https://hooks.slack.com/services/T/B/x", "https://audit.example/v1/events"
    write_config(home, GO_CONFIG % ("true", hook, "true", "key", endpoint))
    webhook, hosted = destinations(home).values()
    assert (webhook.type, webhook.url, webhook.send) == ("slack", hook, "flagged")
    assert (hosted.type, hosted.url, hosted.token, hosted.send) == ("hosted", endpoint, "key", "all")


def test_the_go_tools_webhook_stays_generic_whatever_its_path(home):
    configure(home, webhook={"enabled": True, "url": "https://siem.example/v1/logs"})
    assert destinations(home)["webhook"].type == "webhook"


def test_secrets_come_from_files_and_variables_and_settings_hold_none(home, monkeypatch):
    monkeypatch.setenv("HOOK", "https://hooks.slack.com/services/SECRET-1")
    monkeypatch.setenv("KEY", "SECRET-2")
    monkeypatch.setenv("FLAG", "https://siem.example/SECRET-3")
    configure(
        home,
        {"name": "Chat", "url_env": "HOOK"},
        {"type": "HEC", "url": "https://splunk.example/SECRET-4", "token_file": "token.txt"},
        {
            "type": "otlp",
            "url": "https://otel.example",
            "headers_env": {"X-Key": "KEY"},
            "headers": {"A": "SECRET"},
        },
        {"enabled": False, "url_env": "UNUSED"},
    )
    (home / "token.txt").write_text("SECRET-5\r\n", encoding="utf-8-sig")
    flags = ("env:FLAG", "https://ann:SECRET-6@siem.example/SECRET-7")
    chat, splunk, otlp, first, second = destinations(home, flags).values()
    assert (chat.type, splunk.token, otlp.headers["X-Key"]) == ("slack", "SECRET-5", "SECRET-2")
    assert (first.url, second.password) == ("https://siem.example/SECRET-3", "SECRET-6")
    settings = load_settings(sinks=flags)
    assert settings.secret_env == ("HOOK", "KEY", "UNUSED", "FLAG")
    assert "SECRET" not in json.dumps(settings._replace(sink_urls=())._asdict())
    # The flags' own URLs travel with the settings, which are then never cached.
    assert load_settings(sinks=flags, cached=True) == settings and not (home / "cache").exists()


def test_a_secret_file_that_is_not_utf_8_is_named_with_the_fix(home):
    write_config(home, "sinks:\n  destinations:\n    - {url: https://x.example, token_file: token.txt}\n")
    (home / "token.txt").write_text("SECRET\r\n", encoding="utf-16")
    with pytest.raises(AuditError, match=r"token\.txt:1: not UTF-8; save it as UTF-8"):
        destinations(home, ())


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("url: htps://x.example/SECRET", "the URL is not valid"),
        ("url: https://x.example:SECRET/", "the URL is not valid"),
        ("url: https://[SECRET/", "the URL is not valid"),
        ("type: syslog\n      url: https://x.example/SECRET", "udp://"),
        ("type: splunk", "needs a url"),
        ("type: splonk", "should be auto or one of"),
        ("uri: https://x.example/SECRET", "did you mean url"),
        ("url_env: https://x.example/SECRET", "name of an environment variable"),
        ("url_env: A\n      url: https://x.example/SECRET", "only one of"),
        ("url: http://x.example\n      token: SECRET", "plain HTTP"),
        ('url: https://x.example\n      token: "SECRET\\nX: y"', "one line of ASCII"),
        ("url: https://hooks.slack.com/SECRET\n      format: ocsf", "cannot send OCSF"),
        ("name: ../SECRET", "letters, digits"),
        ("url: https://x.example/SECRET\n    - url: https://y.example", "give this one a `name`"),
    ],
)
def test_a_bad_sink_is_named_by_line_without_its_secret(home, lines, cause):
    write_config(home, f"sinks:\n  destinations:\n    - {lines}\n")
    with pytest.raises(AuditError, match=r"config.yaml:[34]: sinks.destinations\[") as error:
        load_settings()
    assert cause in str(error.value) and "SECRET" not in str(error.value)


@pytest.mark.parametrize(
    "flag", ["SECRET", "ftp://x.example/SECRET", "env:SECRET=1", "http://x.example/?SECRET", ""]
)
def test_a_bad_flag_is_refused_without_being_quoted(flag):
    with pytest.raises(AuditError, match=r"^--sink: ") as error:
        load_settings(sinks=[flag])
    assert "SECRET" not in str(error.value)


def test_the_hosted_sink_has_no_default_endpoint(home):
    with pytest.raises(AuditError, match="needs an endpoint"):
        configure(home, hosted={"enabled": True, "api_key": "k"})


def test_two_config_files_do_not_share_a_cursor(home, tmp_path):
    usual = configure(home, {"url": "https://a.example"})
    write_config(tmp_path, "sinks: {destinations: [{url: 'https://b.example'}]}")
    other = load_settings(str(tmp_path / "config.yaml"))
    assert usual.sinks["listed"][0]["key"] != other.sinks["listed"][0]["key"]
