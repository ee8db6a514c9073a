"""Erasing beside others, when it is killed, and on a full disk: nothing else is lost."""

# ruff: noqa: F811
import itertools
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcp_audit.cli.erase import command
from mcp_audit.log.verify import verify
from tests.erasure.homes import SECRET, erase, fill_home, holders, hook, logged, notes, verified
from tests.sinks.receivers import Receiver
from tests.support import logbook
from tests.support.browser import dashboard
from tests.support.logbook import Logbook
from tests.support.product import cli, wait_for, write_config
from tests.support.tap import accounted, call, is_gone, posix_only, stdio_tap
from tests.tap.test_outages import disk  # noqa: F401

WORDS = ["--secret", "--reason", "a password", "--yes"]


@pytest.mark.parametrize("rotation", ["256MiB", "32KiB"])
def test_beside_taps_hooks_the_shipper_and_the_dashboard(home, rotation):
    receiver, stop = Receiver(), threading.Event()
    sink = f"{{type: hosted, url: '{receiver.url}'}}"
    write_config(home, f"sinks: {{jsonl: {{max_size: {rotation}}}, destinations: [{sink}]}}")
    secrets = [f"{SECRET} number {number}" for number in range(3)]

    def talk(name):
        with stdio_tap("--server-name", name) as tap:
            for number, secret in enumerate(secrets):
                tap.ask(call("echo", {"text": secret}, -number - 1))
            count = 0
            while count < 5000 and not stop.wait(0.01):
                tap.ask(call("echo", {"text": f"harmless {count}"}, count := count + 1))
            recorder = tap.recorder()
            tap.finish()
            wait_for(lambda: is_gone(recorder))
        return count

    def run_hooks():
        return sum(1 for number in range(100) if not stop.is_set() and hook("ls", f"use-{number}"))

    with ThreadPoolExecutor() as pool, dashboard("--log", home / "logs" / "events.jsonl", "--head", "0" * 64):
        try:
            taps, hooks = [pool.submit(talk, name) for name in "ab"], pool.submit(run_hooks)
            wait_for(lambda: sum(SECRET in str(event) for event in logged(home)) == 12)
            for secret in secrets:
                assert "Erased the content of 4 lines" in erase(input=secret)
        finally:
            stop.set()
    assert cli("ship").returncode == 0 and not holders(home)
    log = logged(home)
    assert verified("--strict")["erased_lines"] == 12
    for name, tap in zip("ab", taps, strict=True):
        own = [event for event in log if event.get("server_name") == name]
        assert sum("harmless" in str(event) for event in own) == 2 * tap.result() > 0
        assert accounted(own, "request") == own[-1]["traffic"]["request"]
    assert sum(event.get("source") == "hook" for event in log) == hooks.result()
    assert receiver.ids() == [event["event_id"] for event in log]
    assert "went back" not in cli("ship", "--status").stdout
    receiver.close()


@posix_only
def test_killed_at_any_point_it_loses_nothing_and_a_second_run_finishes(home, tmp_path):
    fill_home(home, tmp_path)
    shutil.copytree(home, tmp_path / "before")
    log, key, head = home / "logs" / "events.jsonl", home / "keys" / "signing.pub", verified()["head"]
    before, was_unfinished = logged(home), False
    for point in itertools.count(1):
        killing = [sys.executable, Path(__file__).with_name("killing.py"), str(point), "erase", *WORDS]
        done = subprocess.run(killing, input=SECRET, text=True, capture_output=True)
        report = verify(log, key, head)
        assert report.ok and done.returncode in (0, -9), (point, report.problems, done.stderr)
        was_unfinished |= bool(notes(report.as_json(), "unfinished_erasure"))

        assert CliRunner().invoke(command, WORDS, SECRET).exit_code == 0
        report, after = verify(log, key, head), logged(home)
        assert report.ok and not holders(home) and not notes(report.as_json(), "unfinished_erasure"), point
        assert sum(old != new for old, new in zip(before, after, strict=False)) == report.erased_lines == 12
        assert not list(home.rglob("*.draft"))
        if done.returncode == 0:
            break
        shutil.rmtree(home)
        shutil.copytree(tmp_path / "before", home)
    assert point > 12 and was_unfinished


@pytest.mark.skipif(sys.platform != "linux", reason="needs mount namespaces")
@pytest.mark.parametrize("room", [0, 64 * 1024])
def test_on_a_full_disk_it_says_so_and_finishes_once_there_is_room(disk, room):
    Logbook(disk.home).write(*logbook.call(arguments={"text": SECRET}), *logbook.call(text="x" * 200_000))
    before = logged(disk.home)
    (disk.path / "room").write_bytes(bytes(room))
    disk.fill()
    (disk.path / "room").unlink()
    done = cli("erase", *WORDS, input=SECRET)
    assert (
        done.returncode == 2
        and "No space left" in done.stderr
        and "run the same command again" in done.stderr
    )
    assert logged(disk.home)[:4] == before and verify(disk.home / "logs" / "events.jsonl").ok
    assert not list(disk.home.rglob("*.draft"))
    disk.clear()
    erase()
    assert not holders(disk.home) and verified("--strict")["erased_lines"] == 1
    assert logged(disk.home)[1:4] == before[1:]


def test_a_damaged_review_line_does_not_stop_it(home):
    lines = logbook.call(arguments={"text": SECRET})
    Logbook(home).write(*lines, lines[0] | {"kind": "review", "review": {"evidence": 7}, "arguments": None})
    erase("--event", lines[0]["event_id"])
    assert not holders(home)
