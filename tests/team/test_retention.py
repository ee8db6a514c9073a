from mcp_audit.approvals.request import new_request
from mcp_audit.index.filters import now
from mcp_audit.team.db import retention
from mcp_audit.team.db.queue import TeamQueue
from tests.team.examples import call, calls, chained, index_all, listing, stored, tool


def prune(team, before):
    return sum(iter(lambda: retention.prune_some(team.database, before), 0))


def test_what_arrived_before_the_cutoff_goes_with_all_that_was_made_of_it(team, monkeypatch):
    monkeypatch.setattr(retention, "_SLICE", 3)
    finding = {"rule": "concealment", "severity": "high", "tool": "read"}
    log = chained([listing(tool("read"), findings=[finding]), *calls(3), *call("kept")])
    team.send("laptop", log[:7])
    team.send("desktop", earlier := chained(call(server="time")))
    index_all(team.database)
    team.send("desktop", chained(call("never-indexed"), after=earlier[-1]))
    queue = TeamQueue(team.database, "laptop")
    decided, waiting = (queue.submit(new_request("t", "", {}, risk="low", timeout=0)) for _ in range(2))
    queue.cancel(decided.id, "")
    cutoff = now()
    backdated = chained(
        [event | {"timestamp": "2001-01-01T00:00:00Z"} for event in call("backdated")], after=log[-1]
    )
    team.send("laptop", [*log[7:], *backdated])

    assert prune(team, cutoff) == 11
    assert stored(team.database) == [*log[7:], *backdated]
    assert [row["tool_name"] for row in team.read("/api/calls", everything=1)["rows"]] == [
        "kept",
        "backdated",
    ]
    overview = team.read("/api/overview")
    assert [one["rule"] for one in overview["findings"]] == ["clock_set_back"]
    assert [(one["server_name"], one["calls"]) for one in overview["servers"]] == [("files", 2)]
    assert team.read("/api/fleet/server", name="files")["items"] == []
    assert (queue.history(), queue.pending()) == ([], [waiting])


def test_heads_and_open_breaks_outlast_their_lines(team):
    log = chained(calls(4))
    team.send("honest", log[:6])
    team.send("rewound", log)
    team.send("gappy", [log[0], log[5]])
    prune(team, now())
    assert stored(team.database) == []
    team.send("honest", log)
    team.send("rewound", chained(calls(2), after=log[3]))
    found = {
        name: [one["rule"] for one in team.machine(name)["breaks"]] for name in ("honest", "rewound", "gappy")
    }
    assert found == {"honest": [], "rewound": ["chain_rewind"], "gappy": ["chain_gap"]}
