import json
import shutil
import subprocess
import sys

import pytest

from mcp_audit.config.load import load_settings
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.pins import review, watch
from mcp_audit.pins.files import PinFiles
from mcp_audit.pins.fingerprint import go_hash
from mcp_audit.system.files import locked
from tests.support.definitions import Connection, rules, tool
from tests.support.inprocess import put
from tests.support.product import ROOT

CHANGED = tool(description="Echo any text.")
FIRST_SEEN = "2026-01-02T03:04:05.123456789Z"


@pytest.fixture
def index(home):
    return home / "state" / "tools.json"


def go_file(*tools):
    entry = {"first_seen": FIRST_SEEN, "last_seen": FIRST_SEEN, "changes": 2}
    return json.dumps(
        {"version": 1, "servers": {"demo": {t["name"]: {"hash": go_hash(t), **entry} for t in tools}}}
    )


def test_tools_json_has_the_go_shape_and_keeps_the_trusted_hash(index):
    Connection("z").lists(tool("b"), tool())
    Connection("a").lists(tool("c"))
    Connection("z").lists(tool("b"), CHANGED)
    text = index.read_text()
    document = json.loads(text)
    assert text == json.dumps(document, indent=2)
    assert (list(document), list(document["servers"])) == (["version", "servers"], ["a", "z"])
    entry = document["servers"]["z"]["echo"]
    assert list(entry) == ["hash", "first_seen", "last_seen", "changes"]
    assert (entry["hash"], entry["changes"]) == (go_hash(tool()), 1)
    assert entry["first_seen"] < entry["last_seen"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_go_pin_that_matches_gains_its_definition(index, encoding):
    put(index, go_file(tool()).encode(encoding))
    assert rules(Connection().lists(tool(title="Echo"))) == []
    assert rules(Connection().lists(tool(title="Other"))) == [("rug_pull", "echo")]
    assert json.loads(index.read_text())["servers"]["demo"]["echo"]["first_seen"] == FIRST_SEEN


def test_a_go_pin_that_differs_is_a_rug_pull(index):
    put(index, go_file(tool()))
    for _ in range(2):
        assert Connection().lists(CHANGED)["policy_flags"] == ["rug_pull"]
    (pending,) = review.accept(load_settings(None), PoisonCheck, "demo")
    assert (pending.trusted, pending.current) == (None, CHANGED)
    assert "Echo any text." in [change.after for change in pending.diff]
    assert rules(Connection().lists(CHANGED)) == []


@pytest.mark.parametrize(
    "damage",
    [
        b'{"version": 1, "serv',
        b"",
        b"\xff\x00\x01",
        b"[]",
        b"[" * 9999,
        b'{"version":2}',
        b'{"version":1,"servers":{"a":{"b":1}}}',
    ],
    ids=range(7),
)
def test_a_damaged_index_is_set_aside_and_rebuilt(index, said, damage):
    Connection().lists(tool())
    index.write_bytes(damage)
    assert "damaged" in PinFiles(str(index)).health().problems[0]
    Connection("other").lists(tool("b"))
    (aside,) = index.parent.glob("tools.json.damaged-*")
    assert aside.read_bytes() == damage
    assert said[0].startswith("alert: pin file") and str(aside) in said[0]
    assert rules(Connection().lists(CHANGED)) == [("rug_pull", "echo")]
    assert PinFiles(str(index)).health() == (2, 2, 1, [], [str(aside)])


def test_damaged_definitions_leave_the_go_hashes_in_force(index, said):
    Connection().lists(tool())
    (definitions,) = (index.parent / "tools.definitions").iterdir()
    definitions.write_text("{")
    assert rules(Connection().lists(CHANGED)) == [("rug_pull", "echo")]
    assert said[0].startswith(f"alert: pin file {definitions} is damaged")


def test_an_empty_index_is_a_fresh_one(index, said):
    put(index, "")
    Connection().lists(tool())
    assert said == []


def test_deleting_the_index_forgets_pins_but_not_silently(index, said):
    Connection().lists(tool())
    index.unlink()
    assert rules(Connection().lists(CHANGED)) == []
    assert "pinning it afresh" in said[0]


def test_a_held_lock_delays_saving_but_not_checking(index, said, monkeypatch):
    monkeypatch.setattr(watch, "LOCK_WAIT", 0.05)
    Connection().lists(tool())
    connection = Connection()
    with locked(f"{index}.lock", 1):
        assert "changed: echo; added: b" in connection.lists(CHANGED, tool("b"))["findings"][0]["excerpt"]
        assert "changed: b, echo" in connection.lists(CHANGED, tool("b", "Other."))["findings"][0]["excerpt"]
    assert sum("cannot save pins" in line for line in said) == 1
    connection.pipeline.close()
    assert [(pin.name, pin.status) for pin in review.reviews(load_settings(None), PoisonCheck)] == [
        ("b", "changed"),
        ("echo", "changed"),
    ]


def test_pins_that_cannot_be_written_are_kept_until_they_can(index, said):
    put(index.parent, "a file where the folder should be")
    connection = Connection()
    connection.lists(tool())
    assert rules(connection.lists(CHANGED)) == [("rug_pull", "echo")]
    assert said[0].startswith("warning: cannot save pins")
    assert "not a writable folder" in PinFiles(str(index)).health().problems[0]
    index.parent.unlink()
    connection.lists(CHANGED)
    assert json.loads(index.read_text())["servers"]["demo"]["echo"]["hash"] == go_hash(tool())


def test_sixteen_processes_lose_no_pin(index):
    script = """if True:
        import sys
        from tests.support.definitions import Connection, tool
        own, shared = Connection("own" + sys.argv[1]), Connection("shared")
        print(flush=True)
        input()
        for page in range(3):
            for connection in (own, shared):
                connection.lists(tool(f"t{sys.argv[1]}x{page}"), cursor="some")
        own.pipeline.close()
        shared.pipeline.close()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT}
    children = [subprocess.Popen([sys.executable, "-c", script, str(n)], **pipes) for n in range(16)]
    for child in children:
        child.stdout.readline()
    for child in children:
        child.stdin.write(b"\n")
        child.stdin.flush()
    for child in children:
        child.communicate()
        assert child.returncode == 0
    pins = review.reviews(load_settings(None), PoisonCheck)
    assert len(pins) == 2 * 16 * 3
    assert all(pin.trusted for pin in pins)


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_any_server_name_gives_a_private_file_in_the_folder(index):
    for name in ("../../x", "https://host/" + "a" * 500, "A", "a", "\ud800"):
        Connection(name).lists(tool())
    folder = index.parent / "tools.definitions"
    assert [path.stat().st_mode & 0o777 for path in [folder, index, *folder.iterdir()]] == [0o700] + [
        0o600
    ] * 6


def test_version_1_files_open(home):
    shutil.copytree(ROOT / "tests" / "samples" / "v1" / "pins" / "state", home / "state")
    found = [(pin.kind, pin.name, pin.status) for pin in review.reviews(load_settings(None), PoisonCheck)]
    assert found == [
        ("instructions", "instructions", "trusted"),
        ("tool", "echo", "changed"),
        ("tool", "new", "added"),
        ("tool", "old", "removed"),
        ("prompt", "greet", "trusted"),
    ]
    assert rules(Connection().lists(tool(), tool("new"))) == []
