"""A process that outlives an upgrade keeps its connection, and is told to restart by the helpers that it starts."""

import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

import mcp_audit
from mcp_audit._version import OTHER_VERSION, RESTART
from mcp_audit.journal.feed import feeds_of
from tests.sinks.examples import configure
from tests.sinks.receivers import Receiver
from tests.support.product import cli, events, messages, wait_for
from tests.support.tap import CAT, call, line, stdio_tap

CALL = line(call("echo"))


@pytest.fixture
def install(tmp_path):
    return shutil.copytree(
        Path(mcp_audit.__file__).parent,
        tmp_path / "site" / "mcp_audit",
        ignore=shutil.ignore_patterns("__pycache__"),
    )


def tap_of(install):
    return stdio_tap(server=CAT, env=os.environ | {"PYTHONPATH": str(install.parent)})


def upgrade(install):
    with open(install / "_version.py", "a") as file:
        file.write('__version__ = "99.0"\n')


def test_a_new_recorder_says_restart_and_the_log_says_what_is_missing(home, install):
    with tap_of(install) as tap:
        tap.ask(CALL)
        wait_for(lambda: messages(home))
        upgrade(install)
        tap.recorder().kill()
        wait_for(lambda: RESTART in tap.stderr())
        assert tap.ask(CALL)["params"]["name"] == "echo"
        tap.finish()
    assert "Traceback" not in tap.stderr()
    cli("run", "--", *CAT)
    assert [event for event in events(home) if event["kind"] == "gap"]


def test_a_new_shipper_says_restart(home, install):
    program = f"""
import time
from mcp_audit import background, diagnostics, settings
open({str(install / "_version.py")!r}, "a").write('__version__ = "99.0"')
for _ in range(3):
    shipper = background.start("mcp_audit.shipper", settings.defaults())
    while shipper.returncode is None:
        time.sleep(0.01)
diagnostics.flush()
"""
    environment = os.environ | {"PYTHONPATH": str(install.parent)}
    done = subprocess.run(
        [sys.executable, "-P", "-c", program], env=environment, capture_output=True, text=True
    )
    assert done.stderr == f"mcp-audit: ALERT {RESTART}\n"


@pytest.mark.parametrize("module", ["mcp_audit.recorder", "mcp_audit.has_moved"])
def test_a_starter_that_gives_no_version_is_told_too(module):
    done = subprocess.run([sys.executable, "-m", module], input="", capture_output=True, text=True)
    assert (done.returncode, RESTART in done.stdout, done.stderr) == (OTHER_VERSION, True, "")


def test_a_busy_shipper_leaves_after_an_upgrade(home, install):
    with closing(Receiver()) as receiver:
        [feed] = feeds_of(configure(home, {"url": receiver.url}))
        with tap_of(install) as tap:
            wait_for(lambda: tap.ask(CALL) and receiver.taken)
            assert feed.is_watched()
            upgrade(install)
            wait_for(lambda: tap.ask(CALL) and not feed.is_watched())
            tap.finish()
