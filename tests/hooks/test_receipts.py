import base64
import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest

from mcp_audit import record
from mcp_audit.log.content import detach
from mcp_audit.log.fingerprints import key_path
from mcp_audit.settings import defaults
from tests.hooks.agents import Claude, Cursor
from tests.support.inprocess import audit, put
from tests.support.product import ROOT, events

LINES = [f"    setting_{n} = {hashlib.sha256(bytes([n])).hexdigest()[: 10 + n % 30]}" for n in range(200)]
TEXT = "\n".join(LINES) + "\n"


def seen(content, *flags):
    code, output = audit("receipts", "--file", put("looked for", content), "--json", *flags)
    assert code == 0, output
    return [(sighting["match"], sighting["lines"]) for sighting in json.loads(output)["sightings"]]


def show(output, agent=Claude):
    agent = agent().install()
    agent.finish(agent.payload("Read", {"file_path": "/some/other/name"}), output)


def test_the_log_has_hashes_and_they_say_when_a_file_was_seen(home):
    show({"type": "text", "file": {"filePath": "/x", "content": TEXT}})
    (event,) = events(home)
    assert "setting_" not in json.dumps(event)
    output = audit("receipts", "--file", put("a.ini", TEXT))[1]
    assert f"{event['timestamp']}  claude-code  Read  all of it" in output
    assert audit("receipts", "--file", put("b.ini", TEXT.upper()))[1].startswith("Not seen")
    assert seen(TEXT, "--session", "s1") == [("exact", 200)]
    assert seen(TEXT, "--session", "other") == []


@pytest.mark.parametrize(
    "output",
    [{"stdout": TEXT.strip()}, "".join(f"{n:6}\t{line}\n" for n, line in enumerate(LINES, 1))],
    ids=["trimmed", "numbered"],
)
def test_the_way_that_a_tool_shows_a_file_or_an_editor_saves_it_does_not_matter(output):
    show(output, Cursor)
    for saved in (TEXT.encode(), TEXT.replace("\n", "\r\n").encode("utf-8-sig")):
        assert seen(saved) == [("same-text", 200)]


def test_a_file_that_is_not_utf_8_is_found_as_tools_show_it_or_named_with_the_fix(capfd):
    show("caf\ufffd\n" + TEXT)
    assert seen(("café\n" + TEXT).encode("cp1252")) == [("same-text", 201)]
    assert audit("receipts", "--file", put("wide.ini", TEXT.encode("utf-16")))[1].startswith("Not seen")
    assert "wide.ini is not UTF-8; if it is text, save it as UTF-8" in capfd.readouterr().err


def test_a_short_excerpt_is_found_line_for_line():
    show("\n".join(LINES[50:53]))
    assert seen(TEXT) == [("part", 3)]


@pytest.mark.parametrize(
    ("output", "really"),
    [
        ("\n".join(LINES[40:160]), 120),
        (f"==> a <==\n{TEXT}==> b <==\nmore", 200),
        (TEXT.replace("_100 ", "_x "), 199),
    ],
    ids=["a range", "among other output", "edited since"],
)
def test_an_overlap_is_found_and_never_overstated(output, really):
    show(output)
    ((match, lines),) = seen(TEXT)
    assert match == "part" and really * 0.7 < lines <= really


def test_an_image_and_a_result_that_was_recorded_whole():
    image = bytes(range(256)) * 4
    show({"type": "image", "file": {"base64": base64.b64encode(image).decode()}})
    record("mcp:files/read_file", result={"content": [{"type": "text", "text": TEXT}]})
    assert [match for match, _ in seen(image)] == ["exact"]
    assert seen(TEXT) == [("exact", 200)]


@pytest.mark.parametrize("text", ["password = Hx7pQw92LmZk4\n", "[db]\nhost = a\npassword = Hx7pQw92LmZk4\n"])
def test_a_recorded_result_is_found_although_its_secrets_were_masked(text, home):
    record("mcp:files/read_file", result={"content": [{"type": "text", "text": text}]})
    assert "Hx7pQw92LmZk4" not in json.dumps(events(home))
    assert seen(text) == [("masked", text.count("\n"))]
    assert seen(text.replace("password", "passphrase")) == []


def test_the_log_alone_cannot_confirm_a_guess(home, capfd):
    show(guess := "DB_PASSWORD=Summer2026!")
    assert hashlib.sha256(guess.encode()).hexdigest()[:12] not in json.dumps(events(home))
    assert seen(guess) == [("exact", 1)]
    os.unlink(key_path(defaults()))
    assert seen(guess) == []
    assert "incomplete: some outputs (1) cannot be searched" in capfd.readouterr().err


def test_lines_without_content_are_not_passed_over_in_silence(capfd):
    show(TEXT)
    log = put(
        "cut.jsonl", detach(Path(defaults().log_path).read_bytes().splitlines()[-1], "withheld") + b"\n"
    )
    assert seen(TEXT, "--log", log) == []
    assert "some lines (1) have no content left" in capfd.readouterr().err


def test_output_hashes_of_version_1_are_still_understood(tmp_path):
    log = shutil.copy(ROOT / "tests" / "samples" / "v1" / "hooks" / "events.jsonl", tmp_path)
    assert seen(TEXT, "--log", log) == [("exact", 200)]
    assert [match for match, _ in seen("\n".join(LINES[:100]), "--log", log)] == ["part"]


def test_keyed_output_hashes_of_version_2_are_understood_in_a_log_and_sealed_in_a_receipt(home):
    sample = ROOT / "tests" / "samples" / "v2"
    put(home / "state" / "fingerprint.key", (sample / "hooks" / "fingerprint.key").read_bytes())
    assert seen(TEXT, "--log", shutil.copy(sample / "hooks" / "events.jsonl", home)) == [("exact", 200)]
    receipt = shutil.copy(sample / "receipts" / "s1.jsonl", home)
    assert audit("verify", "--log", receipt, "--pubkey", sample / "receipts" / "signing.pub")[0] == 0


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), ("empty", "nothing to look for")])
def test_a_file_that_cannot_be_looked_for(name, cause):
    put("empty", "\n")
    code, output = audit("receipts", "--file", name)
    assert code == 2 and cause in output
