import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from mcp_audit.log import fingerprints
from mcp_audit.log.fingerprints import Fingerprinter, key_path
from mcp_audit.settings import defaults


def test_a_fingerprint_depends_on_the_value_and_the_home(tmp_path):
    here, there = defaults(str(tmp_path / "a")), defaults(str(tmp_path / "b"))
    first = Fingerprinter(here).of("pässword")
    assert first == Fingerprinter(here).of("pässword".encode())
    assert first not in (Fingerprinter(here).of("password"), Fingerprinter(there).of("pässword"))
    assert sys.platform == "win32" or os.stat(key_path(here)).st_mode & 0o777 == 0o600


def test_many_first_users_agree_on_one_key(tmp_path):
    settings = defaults(str(tmp_path))
    with ThreadPoolExecutor(16) as pool:
        assert len(set(pool.map(lambda _: Fingerprinter(settings).of("x"), range(16)))) == 1


def test_a_stand_in_key_serves_until_the_home_can_be_written(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "_RETRY_SECONDS", 0)
    (tmp_path / "state").write_text("a file where the folder should be")
    settings = defaults(str(tmp_path))
    fingerprinter = Fingerprinter(settings)
    assert fingerprinter.of("x") == fingerprinter.of("x") != Fingerprinter(settings).of("x")
    (tmp_path / "state").unlink()
    assert fingerprinter.of("x") == Fingerprinter(settings).of("x")


def test_a_damaged_key_is_replaced(tmp_path):
    settings = defaults(str(tmp_path))
    (tmp_path / "state").mkdir()
    Path(key_path(settings)).write_bytes(b"")
    assert Fingerprinter(settings).of("x") == Fingerprinter(settings).of("x")
