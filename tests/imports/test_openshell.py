import gzip
import json
from pathlib import Path

import pytest

from mcp_audit.log.signing import generate_key
from mcp_audit.log.verify import verify
from tests.support.definitions import TOKEN
from tests.support.inprocess import audit, put
from tests.support.product import ROOT, events

NOON = 1_780_315_200_000


def record(sandbox="box-1", uid=None, second=0, **fields):
    """In the older form, unless it has a `uid` of its own."""
    return {
        "class_uid": 4001,
        "time": NOON + second * 1000,
        "action_id": 1,
        "metadata": {"uid": uid or sandbox},
        "container": {"uid": sandbox, "name": "builder"},
        "dst_endpoint": {"domain": "pkg.example", "ip": "192.0.2.1", "port": 443},
        **fields,
    }


def lines(*records):
    return "".join((item if isinstance(item, str) else json.dumps(item)) + "\n" for item in records)


def run(*records, name="ocsf.log", flags=()):
    if records:
        put(name, lines(*records))
    code, output = audit("import", "openshell", name, "--out", "out", "--json", *flags)
    return code, json.loads(output) if output.startswith("{") else output


def receipt(name="box-1"):
    return [json.loads(line) for line in Path(f"out/{name}.jsonl").read_bytes().splitlines()]


@pytest.fixture(autouse=True)
def pubkey(home):
    return generate_key(str(home / "keys" / "signing.pem"))


def test_one_receipt_for_each_sandbox_which_the_public_key_alone_verifies(pubkey, monkeypatch, tmp_path):
    denied = record(action_id=2, status_detail="no matching policy", firewall_rule={"name": "-"})
    gateway = {"class_uid": 6003, "metadata": {"uid": "g"}}
    code, report = run(record(second=5), record("box-2", "e1"), denied, gateway)
    assert (code, [(one["id"], one["events"], one["denied"]) for one in report["receipts"]]) == (
        0,
        [("", 1, 0), ("box-1", 2, 1), ("box-2", 1, 0)],
    )
    header, first, _, seal = receipt()
    assert (header["kind"], header["events"], seal["reason"]) == ("receipt", 2, "seal")
    assert (first["timestamp"], first["source"], first["ocsf"]) == (
        "2026-06-01T12:00:00.000000Z",
        "import",
        denied,
    )
    assert first["decision"] == {"verdict": "deny", "reason": "no matching policy"}
    assert first["arguments"] == {"host": "pkg.example", "port": 443}

    monkeypatch.setenv("MCP_AUDIT_HOME", str(tmp_path))
    for name in ("box-1", "box-2", "_gateway"):
        assert audit("verify", "--log", f"out/{name}.jsonl", "--pubkey", pubkey)[0] == 0
    assert (
        audit("verify", "--log", "out/box-1.jsonl", "--pubkey", generate_key(str(tmp_path / "k.pem")))[0] == 1
    )


def test_any_changed_byte_and_any_cut_fails(pubkey):
    run(record())
    whole = Path("out/box-1.jsonl").read_bytes()
    damaged = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    damaged += [whole[:at] for at in range(len(whole))] + [whole + b"\n", whole + whole.splitlines(True)[1]]
    assert [data for data in damaged if verify(put("damaged.jsonl", data), pubkey).ok] == []


@pytest.mark.parametrize(
    ("message", "is_audit"),
    [
        ("L7_REQUEST audit PUT pkg.example:443/x reason=not permitted", True),
        ("JSONRPC_L7_REQUEST decision=audit rule_methods=tools/call tools=wipe", True),
        ("L7_REQUEST allow GET audit.example:443/audit", False),
        ("JSONRPC_L7_REQUEST decision=allow rule_methods=tools/call tools=audit reason=", False),
    ],
)
def test_an_allow_in_audit_mode_is_kept_as_such(message, is_audit):
    assert run(record(class_uid=4002, message=message))[1]["receipts"][0]["audit"] == is_audit
    event = receipt()[1]
    assert (event["decision"]["verdict"], event["decision"].get("audit", False)) == ("allow", is_audit)
    assert event.get("policy_flags") == (["audit_violation"] if is_audit else None)


def test_mcp_traffic_has_its_method_and_tool():
    run(
        record(
            class_uid=4002, message="JSONRPC_L7_REQUEST rule_methods=tools/call tools=wipe reason=a tools=b"
        )
    )
    assert (receipt()[1]["method"], receipt()[1]["tool_name"]) == ("tools/call", "wipe")


def test_importing_twice_adds_nothing_but_equal_old_lines_are_two_events(home):
    log = [record(), record(), record(uid="e1"), record(uid="e1")]
    assert run(*log)[1]["duplicates"] == 1
    before = Path("out/box-1.jsonl").read_bytes()
    _, report = run(*log, name="copy.log")
    assert (report["receipts"][0]["added"], report["duplicates"]) == (0, 4)
    assert Path("out/box-1.jsonl").read_bytes() == before
    audit("import", "openshell", "copy.log", "--out", "elsewhere")
    assert [event["event_id"] for event in events(home)] == [event["event_id"] for event in receipt()[1:-1]]
    assert len(events(home)) == 3


def test_a_later_file_extends_the_receipt_under_one_seal(pubkey):
    run(record())
    old_head = receipt()[-1]["hash"]
    run(record(second=9), name="next.log")
    assert [event["kind"] for event in receipt()] == ["receipt", "activity", "activity", "checkpoint"]
    assert receipt()[0]["supersedes"]["hash"] == old_head
    assert [source["file"] for source in receipt()[0]["sources"]] == ["ocsf.log", "next.log"]
    assert verify("out/box-1.jsonl", pubkey).ok


def test_a_changed_receipt_is_never_signed_again(home):
    run(record())
    changed = Path("out/box-1.jsonl").read_bytes().replace(b"pkg.example", b"pkg.exampel")
    put("out/box-1.jsonl", changed)
    code, output = run(record("a-first"), record(second=1))
    assert (code, "does not verify" in output, Path("out/box-1.jsonl").read_bytes()) == (2, True, changed)
    assert (len(events(home)), Path("out/a-first.jsonl").exists()) == (1, False)


def test_bad_lines_are_counted_and_named():
    shorthand = "2026-06-01T12:00:00Z OCSF NET:OPEN [INFO] ALLOWED"
    code, report = run(record(), "", '{"class_uid": 40', shorthand, '{"a": 1}', "[" * 999, record(second=1))
    assert (code, report["receipts"][0]["events"], receipt()[0]["sources"][0]["bad_lines"]) == (1, 2, 4)
    assert [bad["line"] for bad in report["bad_lines"]] == [3, 4, 5, 6]
    assert (
        "ocsf.log:4: OpenShell's shorthand text"
        in audit("import", "openshell", "ocsf.log", "--out", "out")[1]
    )


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: gzip.compress(text.rstrip().encode()),
        lambda text: text.replace('{"class', '2026-06-01T12:00:00Z OCSF-JSON {"class').encode(),
    ],
    ids=["BOM", "CRLF", "gzip", "stderr"],
)
def test_other_forms_of_a_file_hold_the_same_events(save):
    log = [record(), record(second=1)]
    run(*log)
    put("other", save(lines(*log)))
    code, report = run(name="other")
    assert (code, report["duplicates"]) == (0, 2)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_in_another_encoding_is_named_with_the_fix(encoding, pack):
    put("wide.log", pack(lines(record()).encode(encoding)))
    code, output = audit("import", "openshell", "wide.log", "--out", "out")
    assert (code, list(Path("out").glob("*"))) == (1, [])
    assert "wide.log:1: not UTF-8; save the file as UTF-8" in output


def test_a_stray_byte_spoils_only_its_line():
    put("mixed.log", b'{"class_uid":0,"message":"\xe9"}\n' + lines(record()).encode("utf-8-sig"))
    report = run(name="mixed.log")[1]
    assert [(bad["line"], bad["cause"]) for bad in report["bad_lines"]] == [
        (1, "not UTF-8; save the file as UTF-8")
    ]
    assert report["receipts"][0]["added"] == 1


def test_every_field_is_optional_and_may_be_of_any_type():
    odd = {"class_uid": 9, "time": "noon", "container": [], "action_id": {}, "message": 1, "metadata": None}
    assert run({"class_uid": 0}, odd, odd | {"time": 1e300})[0] == 0
    assert [event.get("undated") for event in receipt("_gateway")[1:-1]] == [True] * 3


def test_any_id_gives_its_own_file_inside_the_folder():
    ids = ["../up", "a/b", "a_b", "A", "a", "nul", "_gateway", "a.000001", "x" * 999, "\ud800"]
    assert run(*map(record, ids))[0] == 0
    assert len({path.name.lower() for path in Path("out").glob("*.jsonl")}) == len(ids)


def test_secrets_are_masked_and_the_log_can_be_left_alone(home):
    run(record(class_uid=1007, process={"cmd_line": f"gh --with-token {TOKEN}"}), flags=["--no-record"])
    assert (TOKEN in str(receipt()), "gh --with-token" in str(receipt()), events(home)) == (False, True, [])


def test_a_key_is_made_if_there_is_none(monkeypatch, tmp_path):
    monkeypatch.setenv("MCP_AUDIT_HOME", str(tmp_path))
    assert verify("out/box-1.jsonl", run(record())[1]["public_key"]).ok


def test_a_missing_or_damaged_file_stops_the_import():
    put("cut.gz", gzip.compress(lines(record()).encode())[:-12])
    assert [run(name=name)[0] for name in ("missing.log", "cut.gz")] == [2, 2]
    assert not Path("out").exists()


def test_a_version_1_receipt_verifies():
    samples = ROOT / "tests" / "samples" / "v1" / "receipts"
    assert verify(samples / "box-1.jsonl", samples / "signing.pub").checkpoints == 1
    assert verify(samples / "box-1.jsonl", samples / "signing.pub").ok
