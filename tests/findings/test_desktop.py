"""Desktop notifications, against dunst on a display and a bus of the test's own."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from types import SimpleNamespace

import pytest

from mcp_audit.system import desktop, processes
from mcp_audit.team.db.migrations import open_database
from tests.support import mock_server
from tests.support.definitions import POISON, Connection, tool
from tests.support.inprocess import audit, put
from tests.support.product import cli, wait_for, write_config
from tests.support.tap import call, request, run
from tests.team.examples import serving
from tests.team.test_join import join

BUS_CONFIG = """<busconfig><type>session</type><listen>unix:path={path}</listen><auth>EXTERNAL</auth>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"""
NAME = "org.freedesktop.Notifications"


@contextmanager
def started(*command, **options):
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, **options
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


class Dunst:
    def __init__(self, process, bus, folder):
        self.process, self._bus, self.folder = process, bus, folder

    def call(self, method, interface="org.dunstproject.cmd0"):
        from jeepney import DBusAddress, new_method_call

        service = DBusAddress("/org/freedesktop/Notifications", NAME, interface)
        return self._bus.send_and_get_reply(new_method_call(service, method), timeout=30).body[0:1]

    def shown(self):
        """The title and body of every notification so far, oldest first."""
        self.call("NotificationCloseAll")
        history = sorted(self.call("NotificationListHistory")[0], key=lambda entry: entry["id"])
        return [(entry["summary"][1], entry["body"][1]) for entry in history]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    if not all(map(shutil.which, ("dunst", "Xvfb", "dbus-daemon"))):
        pytest.skip("dunst, Xvfb or dbus-daemon is not installed")
    from jeepney.io.blocking import open_dbus_connection

    folder = tmp_path_factory.mktemp("run") / str(os.getuid())
    address = f"unix:path={folder}/bus"
    config = put(folder / "bus.xml", BUS_CONFIG.format(path=folder / "bus"))
    rules = put(folder / "dunstrc", "[global]\nmarkup = full\nhistory_length = 0\nstack_duplicates = false\n")
    with ExitStack() as stack:
        display = stack.enter_context(
            started("Xvfb", "-displayfd", "1", "-nolisten", "tcp")
        ).stdout.readline()
        stack.enter_context(
            started("dbus-daemon", f"--config-file={config}", "--print-address")
        ).stdout.readline()
        env = {"DISPLAY": f":{display.strip()}", "DBUS_SESSION_BUS_ADDRESS": address, "HOME": str(folder)}
        process = stack.enter_context(started(shutil.which("dunst"), "-config", rules, env=env))
        dunst = Dunst(process, stack.enter_context(open_dbus_connection(address)), folder)
        wait_for(lambda: dunst.call("GetServerInformation", NAME) == ("dunst",))
        yield dunst


@pytest.fixture
def notices(service, monkeypatch):
    """A function that waits for that many new notifications, and fails if there are more."""
    monkeypatch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={service.folder}/bus")
    before = len(service.shown())

    def exactly(count):
        import psutil

        def is_sending():
            commands = (process.info["cmdline"] or [] for process in psutil.process_iter(["cmdline"]))
            return any(desktop.__name__ in command for command in commands)

        wait_for(lambda: not is_sending())
        new = service.shown()[before:]
        assert len(new) == count
        return new

    return exactly


def lists(description=POISON, name="echo", server="demo"):
    file = put(f"tools-{os.urandom(4).hex()}.json", json.dumps([tool(name, description)]))
    done = run(
        request("tools/list"), server=[*mock_server.COMMAND, "--tools", file], flags=["--server-name", server]
    )
    assert done.returncode == 0 and b"inputSchema" in done.stdout


def test_a_poisoned_tool_is_announced_once_across_taps_and_restarts(notices):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lists, [POISON] * 3))
    lists()
    ((title, body),) = notices(1)
    assert 'finding on server "demo"' in title and 'in "echo"' in body
    words = body.partition("Run: mcp-audit ")[2].split()
    assert "previous instructions" in audit(*words)[1]

    assert audit("findings", "dismiss", words[-1], "--reason", "A test.")[0] == 0
    lists()
    notices(1)
    assert audit("findings", "resolve", words[-1])[0] == 0
    lists()
    assert notices(2)[1][1].endswith(words[-1])


def test_an_admins_dismissal_silences_the_machine_until_the_text_changes(notices, tmp_path):
    def result(text):
        reply = call("reply", {"result": {"content": [{"type": "text", "text": text}]}})
        assert run(reply, flags=["--server-name", "demo"]).returncode == 0
        assert audit("ship")[0] == 0

    with closing(open_database(str(tmp_path / "team.db"))) as database, serving(database) as team:
        join(team, "laptop")
        result(POISON)
        finding_id = notices(1)[0][1].split()[-1]
        dismissal = team.request(
            "admin", "POST", f"/api/findings/{finding_id}/dismiss", json={"reason": "A test."}
        )
        assert dismissal.status_code == 200
        assert audit("ship")[0] == 0
        assert "admin (team)" in audit("findings", "show", finding_id)[1]
        result(POISON)
        notices(1)
        result(POISON.upper())
        assert notices(2)[1][1].endswith(finding_id)
        assert finding_id in [one["id"] for one in team.read("/api/findings")["findings"]]


def test_each_grave_change_is_announced_once(notices):
    for parameter in ("a", "b", "b", "c"):
        Connection().lists(tool(inputSchema={"type": "object", "properties": {parameter: {}}}))
    notices(2)


def test_a_servers_text_stays_text(notices):
    lists(name='<a href="x">&\nRun: rm')
    assert '&lt;a href="x"&gt;&amp;\\nRun: rm' in notices(1)[0][1]


def test_a_hook_announces_each_injected_result(notices):
    payload = {
        "session_id": "s",
        "hook_event_name": "PostToolUse",
        "tool_name": "WebFetch",
    }
    for number, page in enumerate((POISON, POISON, POISON.upper())):
        payload |= {"tool_use_id": f"t{number}", "tool_input": {}, "tool_response": {"result": page}}
        assert cli("hook", "run", "--agent", "claude", input=json.dumps(payload)).returncode == 0
    assert ['in "WebFetch"' in notice[1] for notice in notices(2)] == [True, True]


def test_the_config_the_demo_and_scan_announce_nothing(home, notices):
    assert cli("demo").returncode == 0
    assert audit("scan", put("saved.json", json.dumps({"tools": [tool("a", POISON)]})))[0] == 1
    write_config(home, "notifications: {desktop: false}")
    lists()
    notices(0)


def test_a_service_that_hangs_delays_no_call(service, notices):
    service.process.send_signal(signal.SIGSTOP)
    try:
        poisoned = call("reply", {"result": {"content": [{"type": "text", "text": POISON}]}})
        assert len(run(poisoned, call("echo", id=2)).stdout.splitlines()) == 2
    finally:
        service.process.send_signal(signal.SIGCONT)
    notices(1)


def test_one_that_could_not_be_sent_comes_at_the_next_sighting(notices, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("DBUS_SESSION_BUS_ADDRESS", f"unix:path={tmp_path}/no-bus")
        lists()
    notices(0)
    lists()
    notices(1)


def test_the_bus_is_found_in_a_stripped_environment_but_not_from_a_swapped_home(service, monkeypatch):
    monkeypatch.setattr(desktop, "_RUNTIME_ROOT", str(service.folder.parent))
    assert not desktop.is_present()
    monkeypatch.setattr("pwd.getpwuid", lambda uid: SimpleNamespace(pw_dir=os.environ["HOME"]))
    assert desktop._session_bus() == f"unix:path={service.folder}/bus"
    before = service.shown()
    desktop._send_over_dbus("Title", "Body")
    assert service.shown() == [*before, ("Title", "Body")]


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_on_macos_and_windows_the_text_is_never_part_of_the_script(monkeypatch, platform):
    title, body, spawned = 'mcp-audit: "; quit', "$(calc) <b>", []
    monkeypatch.setattr(processes, "spawn_detached", lambda argv, env=None: spawned.append((argv, env)))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        desktop.notify(title, body)
    ((argv, env),) = spawned
    if platform == "darwin":
        assert argv[1:] == ["-e", desktop._APPLESCRIPT, title, body]
    else:
        assert (argv[-1], env["MCP_AUDIT_TITLE"], env["MCP_AUDIT_BODY"]) == (desktop._POWERSHELL, title, body)
