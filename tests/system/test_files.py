import os

import pytest

from mcp_audit.system.files import HeldFile, locked, open_shared


def test_an_open_file_with_any_name_can_be_renamed_and_deleted(tmp_path):
    path = tmp_path / "Zoë 日本"
    path.write_bytes(b"a\r\n\x1ab")
    with open_shared(path) as file:
        path.rename(tmp_path / "moved").unlink()
        assert file.read() == b"a\r\n\x1ab"
    with pytest.raises(FileNotFoundError, match="Zoë"):
        open_shared(path)


def test_a_busy_lock_times_out_and_is_free_afterwards(tmp_path):
    with locked(tmp_path / "lock", 0), pytest.raises(TimeoutError), locked(tmp_path / "lock", 0.01):
        pass
    with locked(tmp_path / "lock", 0):
        pass


def test_a_held_file_has_one_holder_under_every_name_and_can_be_read(tmp_path):
    file = HeldFile.create(str(tmp_path), "first", b"a\nb")
    file.rename("second")
    assert HeldFile.take(file.path) is None and (tmp_path / "second").read_bytes() == b"a\nb"
    file.release()
    taken = HeldFile.take(file.path)
    assert HeldFile.take(file.path) is None
    taken.remove()
    assert os.listdir(tmp_path) == []
