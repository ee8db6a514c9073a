"""An agent may run two of our hooks: the user's and the project's, or its own and Claude Code's."""

import json
import subprocess

import pytest

from tests.hooks.agents import Claude, Codex, Cursor
from tests.support.inprocess import audit
from tests.support.product import MCP_AUDIT, events


def to_hook(payload, *flags):
    subprocess.run(
        [MCP_AUDIT, "hook", "run", *flags], input=json.dumps(payload).encode(), capture_output=True
    )


@pytest.mark.parametrize("agent", [Claude(), Codex(), Cursor()], ids=lambda agent: agent.name)
def test_a_call_is_recorded_once(agent, home):
    other = ["--agent", "claude"] if agent.name == "cursor" else ["--agent", agent.name, "--home", str(home)]
    for _ in range(2):
        payload = agent.payload(agent.shell_tool[0], {"command": "ls"})
        for event in agent.pre, agent.post:
            for flags in ["--agent", agent.name], other:
                to_hook(payload | {"hook_event_name": event, "tool_response": "a"}, *flags)
    assert [line["kind"] for line in events(home)] == ["request", "result"] * 2


def test_the_second_hook_still_judges_it_and_keeps_its_content(home):
    agent = Claude().install("--starter", "--content")
    denied, allowed = (agent.payload("Bash", {"command": one}) for one in ("cat ~/.aws/credentials", "ls"))
    for payload, reaction in (denied, "deny"), (allowed, "usual"):
        to_hook(payload, "--agent", "claude")
        assert agent.send(payload) == reaction
    to_hook(allowed | {"hook_event_name": agent.post, "tool_response": "a.txt"}, "--agent", "claude")
    agent.finish(allowed, "a.txt")
    rows = [json.loads(line) for line in audit("log", "--json")[1].splitlines()]
    assert [row["outcome"] for row in rows] == ["denied", "ok"]
    assert events(home)[-1]["result"] == "a.txt"
