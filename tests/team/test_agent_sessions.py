"""Sessions and their stories in the team's database."""

import pytest

from mcp_audit.errors import AuditError
from mcp_audit.index.filters import Filter
from mcp_audit.index.findings import finding_detail
from mcp_audit.index.membership import find_session
from mcp_audit.index.sessions import matching_sessions
from mcp_audit.log.findings import digest
from mcp_audit.story.building import story_of
from mcp_audit.team.db.indexing import view_of
from tests.support.logbook import call
from tests.team.examples import chained, index_all


def test_equal_keys_on_two_machines_are_two_sessions(team, database):
    for machine in "ann", "bob":
        keys = {"agent_process": "p", "arguments": {"path": f"/{machine}"}}
        hook = call(
            source="hook", session_id="talk", agent_session="talk", mcp_call=True, tool_use_id="t", **keys
        )
        log = chained([*hook, *call(at=0.001, **keys), *call("write", 9, session_id="s-2", **keys)])
        for batch in log[:2], log[2:]:
            team.send(machine, batch)
            index_all(database)
    with database.reading() as connection:
        view = view_of(connection)
        found = sorted((one.machine, one.id, one.calls) for one in matching_sessions(view, Filter()))
        assert found == [("ann", "talk", 2), ("bob", "talk", 2)]
        story = story_of(view, find_session(view, "talk", ("bob",)))
        assert [item["name"] for item in story["files_read"] + story["files_written"]] == ["/bob", "/bob"]
        with pytest.raises(AuditError, match="talk on ann and talk on bob"):
            find_session(view, "talk")
    assert len(team.read("/api/calls", session="talk", machine="ann")["rows"]) == 2


def test_a_leak_keeps_its_worst_severity_and_each_sighting(team, database):
    for second, (severity, outcome) in enumerate([("critical", "denied"), ("low", "ok")]):
        found = {"id": "f" * 12, "evidence": digest(severity), "rule": "data_flow", "place": "flow"}
        request, reply = call("post", second, outcome=outcome)
        request["findings"] = [found | {"severity": severity, "excerpt": "KEY went to a.example"}]
        team.send("ann", chained([request, reply]))
        index_all(database)
    with database.reading() as connection:
        detail = finding_detail(view_of(connection), "ffff", "ann")
    assert (detail["severity"], detail["excerpt"]) == ("critical", "Refused: KEY was to go to a.example")
    assert [seen["matches"][0]["severity"] for seen in detail["evidence"]] == ["low", "critical"]
