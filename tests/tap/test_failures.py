"""A failure looks like one, from a real tap to the commands and the dashboard."""

import json
import signal
import sys

import httpx
import pytest

from tests.support.browser import browser, dashboard, page  # noqa: F401
from tests.support.product import cli, events, wait_for
from tests.support.tap import call, http_tap, request, run, stdio_tap
from tests.support.upstream import upstream

CRASHES = [sys.executable, "-c", "input(); raise KeyError('<b>no such table</b>')"]


def failures():
    return [json.loads(row) for row in cli("log", "--errors", "--all", "--json").stdout.splitlines()]


def test_a_crash_is_shown_with_its_exit_code_and_stderr(home, page):  # noqa: F811
    run(call("query"), server=CRASHES)
    (row,) = failures()
    assert (row["outcome"], row["error"]) == ("crashed", "the server exited with code 1")
    assert events(home)[-1]["outcome"] == "crashed"
    assert "| KeyError: '<b>no such table</b>'" in cli("show", row["event_id"]).stdout
    with dashboard() as url:
        page.goto(f"{url}#/calls/{row['event_id']}")
        page.get_by_text("KeyError: '<b>no such table</b>'").wait_for()
        assert page.locator(".outcome.bad", has_text="crashed").count()


@pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_call_is_cancelled_when_the_client_stops_the_tap(home, name):
    with stdio_tap() as tap:
        tap.send(call("hang"))
        tap.ask(call("echo", id=2))
        tap.process.send_signal(getattr(signal, name))
        tap.wait()
    assert [(row["outcome"], row["error"]) for row in failures()] == [("cancelled", "the tap was stopped")]
    assert events(home)[-1]["outcome"] == "cancelled"


@pytest.mark.parametrize(
    ("status", "outcome", "why"),
    [
        (0, "cancelled", "the client closed the connection"),
        (3, "crashed", "the server exited with code 3"),
    ],
)
def test_a_server_that_ends_well_when_its_client_leaves_has_not_crashed(home, status, outcome, why):
    run(call("query"), server=[sys.executable, "-c", f"import sys; sys.stdin.read(); sys.exit({status})"])
    assert [(row["outcome"], row["error"]) for row in failures()] == [(outcome, why)]


def test_a_cancelled_call_fails_and_a_refused_probe_does_not(home):
    cancel = {"method": "notifications/cancelled", "params": {"requestId": 2, "reason": "Request timed out"}}
    run(request("server/discover"), call("hang", id=2), cancel)
    assert [(row["outcome"], row["error"]) for row in failures()] == [
        ("cancelled", "cancelled by the client: Request timed out")
    ]
    outcomes = {event.get("method"): event["outcome"] for event in events(home) if "outcome" in event}
    assert outcomes == {"server/discover": "ok", "notifications/cancelled": "cancelled"}


def test_a_client_that_times_out_over_http(home):
    def never_answer(handler):
        handler.rfile.read(1)

    with upstream(never_answer) as server, http_tap(server.origin) as tap:
        with pytest.raises(httpx.ReadTimeout):
            httpx.post(tap.url, json=call("slow"), timeout=0.5)
        wait_for(lambda: any(event["kind"] == "http" for event in events(home)))
    assert [(row["tool_name"], row["outcome"]) for row in failures()] == [("slow", "cancelled")]
