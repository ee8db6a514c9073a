import codecs
import os

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.errors import AuditError
from tests.support.product import write_config

GO_CONFIG = """\
mode: stdio  # as the Go tool wrote it
policy:
  rbac:
    default: deny
    rules:
      - client: "*"
        allow: [read, 404, no]
        deny: []
  rug_pull_detection: false
  poisoning_heuristics: true
  state_path: ~/pins.json
sinks:
  jsonl:
    path: logs/mine.jsonl
  webhook: {enabled: false, url: "", format: auto, send: ""}
  hosted: {enabled: false, api_key: "", endpoint: ""}
"""


@pytest.mark.parametrize("how", [{}, {"isolated": True}, {"cached": True}])
def test_the_go_tools_config(home, how):
    write_config(home, GO_CONFIG)
    settings = load_settings(**how)
    assert (settings.rug_pulls, settings.detects, settings.sinks) == (False, True, None)
    assert (settings.pins_path, settings.log_path) == (
        str(home.parent / "pins.json"),
        str(home / "logs" / "mine.jsonl"),
    )
    assert settings.access["layers"][0]["rules"][0]["allow"] == ["read", "404", "no"]
    assert load_settings(**how) == settings


@pytest.mark.parametrize(
    "saved",
    [
        codecs.BOM_UTF8 + GO_CONFIG.encode(),
        GO_CONFIG.replace("\n", "\r\n").encode("utf-16"),
        GO_CONFIG.replace("\n", "\r").encode(),
        codecs.BOM_UTF16_BE + ("# café\n---\n" + GO_CONFIG).encode("utf-16-be"),
        GO_CONFIG.replace("policy", "Policy").replace(": deny", ": DENY").replace("false", "No").encode(),
        GO_CONFIG.replace("state_path", "state-path").replace("deny: []", "deny:").encode(),
    ],
    ids=range(6),
)
def test_it_reads_the_same_however_it_was_saved(home, saved):
    write_config(home, GO_CONFIG)
    clean = load_settings()
    (home / "config.yaml").write_bytes(saved)
    assert load_settings() == clean


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "policy:\n  rbac:\n    rules:\n      - denny: [a]",
            ":4: policy.rbac.rules[0].denny: unknown key; did you mean deny?",
        ),
        ("mode: a\non_log_failure: stop", ":2: on_log_failure: should be 'continue' or 'block'"),
        ("stall_timeout: soon", ":1: stall_timeout: 'soon' is not a duration"),
        ("policy: {}\npolicy: {}", ":2: policy is given twice"),
        ("policy:\n\trbac: {}", "use spaces, not tabs"),
        ("policy: {rbac: {rules: [{deny: [*]}]}}", "in quotes"),
        ("redaction:\n  patterns:\n  - {name: a, regex: '(?=x)'}", ":3: redaction.patterns[0].regex"),
        ("- a", ":1: should be `key: value` lines"),
        ("a: &a [*a]", "nested more than"),
        ("a: " + "[" * 5000, "nested more than"),
        ("a: !!python/object/apply:os.getpid []", ":1: could not determine a constructor"),
        ("#" * 2_000_000, "larger than 1 MiB"),
    ],
    ids=range(12),
)
def test_errors_give_file_line_and_cause(home, text, expected):
    write_config(home, text)
    with pytest.raises(AuditError) as caught:
        load_settings(isolated=True)
    assert str(caught.value).startswith(str(home / "config.yaml")) and expected in str(caught.value)


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        ("mode: a\n# café\n".encode("cp1252"), ":2: not UTF-8; save it as UTF-8"),
        ("mode: a\n".encode("utf-16-le"), ":1: not UTF-8; save it as UTF-8"),
        ("mode: a\n".encode("utf-32"), ":1: not UTF-8; save it as UTF-8"),
        ("# éééééééé\n\n\x1b\n".encode(), ":3: holds a control character; remove it"),
        ("mode: a\n\n\x1b\n".encode("utf-16"), ":3: holds a control character; remove it"),
    ],
    ids=range(5),
)
def test_bytes_that_yaml_cannot_read_are_named_with_the_fix(home, saved, expected):
    write_config(home, "")
    (home / "config.yaml").write_bytes(saved)
    with pytest.raises(AuditError) as caught:
        load_settings()
    assert str(caught.value) == f"{home / 'config.yaml'}{expected}"


def test_the_flag_beats_the_variable_beats_the_home(home, tmp_path, monkeypatch):
    write_config(home, "stall_timeout: 1")
    for name, seconds in (("variable", 2), ("flag", 3)):
        (tmp_path / name).write_text(f"stall_timeout: {seconds}")
    found = [load_settings().stall_timeout]
    monkeypatch.setenv("MCP_AUDIT_CONFIG", str(tmp_path / "variable"))
    assert [*found, load_settings().stall_timeout, load_settings(str(tmp_path / "flag")).stall_timeout] == [
        1,
        2,
        3,
    ]


def test_the_cache_goes_by_content_not_by_time(home):
    for seconds in (1, 2):
        write_config(home, f"stall_timeout: {seconds}")
        os.utime(home / "config.yaml", (1, 1))
        assert load_settings(cached=True).stall_timeout == seconds
    assert len(list((home / "cache").iterdir())) == 1
