import re

import pytest

from tests.support.inprocess import audit
from tests.support.logbook import Logbook, call, event
from tests.support.product import cli


def fetch(host, at=0, reply=None, flags=None, **both):
    url = {"url": f"https://{host}.test/"}
    request, answer = call("fetch", at, url, direction="request", reply={"direction": "response"}, **both)
    return [request | ({"policy_flags": flags} if flags else {}), answer | (reply or {})]


def allowed(*flags):
    assert audit("policy", "init", "--force", "-o", "draft.yaml", *flags)[0] == 0
    with open("draft.yaml") as draft:
        return set(re.findall(r"https://(\w+)\.test", draft.read()))


def test_flagged_calls_are_left_out_and_listed(home):
    late = fetch("late")
    dismissed = {"policy_flags": ["injection_suspect"], "findings": [{"rule": "x", "dismissed": {}}]}
    Logbook(home).write(
        *fetch("fine"),
        *fetch("trial", flags=["would_deny"]),
        *fetch("dismissed", reply=dismissed),
        *fetch("drop", flags=["data_flow"]),
        *fetch("drop", source="sdk", mcp_call=True),
        *fetch("page", reply={"policy_flags": ["injection_suspect"]}),
        *late,
        event("flow", request_event_id=late[0]["event_id"], policy_flags=["data_flow"]),
    )
    assert allowed() == {"fine", "trial", "dismissed"}
    done = cli("policy", "init")
    assert re.findall(r"Left out .*https://(\w+)", done.stderr) == ["drop", "drop", "page", "late"]
    assert "drop.test" not in done.stdout


@pytest.mark.parametrize(
    ("flags", "hosts"),
    [
        (["--since", "150m"], {"second", "third"}),
        (["--until", "90m"], {"first", "second"}),
        (["--since", "150m", "--until", "90m"], {"second"}),
        (["--server-name", "a", "--server-name", "c"], {"first", "third"}),
    ],
)
def test_times_and_servers_choose_the_calls(home, flags, hosts):
    calls = [("first", 0, "a"), ("second", 3600, "b"), ("third", 7200, "c")]
    Logbook(home).write(*(line for host, at, server in calls for line in fetch(host, at, server_name=server)))
    assert allowed(*flags) == hosts
