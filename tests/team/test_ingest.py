import gzip
import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.exceptions import HTTPException

from mcp_audit.team.db import intake
from mcp_audit.team.db.arrival import arrivals_of
from mcp_audit.team.db.listings import definitions_seen
from mcp_audit.team.db.migrations import open_database
from mcp_audit.team.routes import limits
from mcp_audit.wire import exact
from tests.team.examples import (
    body_of,
    call,
    calls,
    chained,
    index_all,
    listing,
    message,
    serving,
    stored,
    tool,
)

# As mcp-audit 0.1.0 writes them: no kind, no chain, and a reply that does not name its request.
GO_LINES = [
    b'{"timestamp":"2026-01-05T07:44:51.5Z","event_id":"go-1","client_id":"ci","server_name":"demo",'
    b'"direction":"request","method":"tools/call","tool_name":"echo","arguments":{"t":"a\\u003cb"}}',
    b'{"timestamp":"2026-01-05T07:44:51.575043916Z","event_id":"go-2","client_id":"ci","server_name":"demo",'
    b'"direction":"response","method":"tools/call","tool_name":"echo","result":{"content":[]}}',
]
ODD_VALUES = [
    rb'"a\u0000b"',
    b'"a\x00b"',
    rb'"\ud800"',
    b'"\xff\xfe"',
    b"9" * 5000,
    b"-1e999",
    b"NaN",
    b"[" * 3000 + b"]" * 3000,
    json.dumps("\U0001f600" * 3000).encode(),
    b'"9999-12-31T23:59:59Z"',
    b'"0001-01-01T00:00:00+23:00"',
    b'[{"rule":"\\u0000","severity":"high","tool":"\\udfff"}]',
    b'{"tools":[{"name":"\\u0000\\ud800","n":1e999}]}',
]


def test_lines_are_kept_byte_for_byte_under_the_tokens_name(team):
    log = chained(call(note="é\u2028", big=2**80, machine="someone-else"))
    assert team.send("laptop", log) == {"stored": 2, "repeated": 0}
    assert stored(team.database, "laptop") == log


def test_an_event_is_stored_once_for_each_machine(team):
    log = chained(calls(3))
    assert team.send("laptop", [*log[:4], log[3]]) == {"stored": 4, "repeated": 1}
    assert team.send("laptop", log) == {"stored": 2, "repeated": 4}
    assert team.send("desktop", log) == {"stored": 6, "repeated": 0}
    assert stored(team.database, "laptop") == stored(team.database, "desktop") == log
    assert (team.machine("laptop")["events"], team.machine("laptop")["chain"]) == (6, "intact")


def test_one_batch_sent_to_two_replicas_at_once_is_stored_once(team, location):
    log = chained(calls(100))
    with closing(open_database(location)) as again, serving(again) as other, ThreadPoolExecutor(6) as pool:
        headers = {"Authorization": f"Bearer {team.token('laptop')}"}
        sent = [
            pool.submit(one.http.post, "/v1/events", content=body_of(log), headers=headers)
            for one in (team, other) * 3
        ]
        assert sorted(each.result().json()["stored"] for each in sent) == [0, 0, 0, 0, 0, 200]
    assert stored(team.database) == log


def test_the_go_tools_batch_is_taken_and_shows_as_unchained(team):
    body = gzip.compress(b'{"events":[' + b",".join(GO_LINES) + b"]}\n")
    assert team.post_events("old", body, **{"Content-Encoding": "gzip"}).json()["stored"] == 2
    assert stored(team.database) == GO_LINES
    assert (team.machine("old")["chain"], team.machine("old")["unchained"]) == ("unchained", 2)


def test_an_odd_value_in_any_member_sinks_nothing(team):
    request, reply = call()
    templates = [request, reply | {"findings": [], "error": "", "tool_use_id": ""}, listing(tool("read"))]
    for number, value in enumerate(ODD_VALUES):
        odd = [
            exact.dumps(event | {"event_id": f"{index} {name}", name: "HERE"}).replace(b'"HERE"', value)
            for index, event in enumerate(templates)
            for name in event
        ]
        good = chained(call())
        batch = [good[0], *odd, good[1]]
        ours, compact = body_of(batch), b'{"events":[' + b",".join(batch) + b"]}"
        for machine, body in ((f"ours-{number}", ours), (f"go-{number}", compact)):
            assert team.post_events(machine, body).status_code == 200, value[:40]
            kept = stored(team.database, machine)
            # The three whose `event_id` is the odd value may be one event.
            assert [kept[0], kept[-1]] == good
            assert set(kept) <= set(batch) and len(kept) >= len(batch) - 2
    index_all(team.database)
    assert len(team.read("/api/fleet")["servers"]) > 1


def test_members_that_are_not_events_are_kept_once(team):
    body = b'{"events":[null,7,"text",{},{"event_id":5}]}'
    assert team.post_events("laptop", body).json() == {"stored": 5, "repeated": 0}
    assert team.post_events("laptop", body).json() == {"stored": 0, "repeated": 5}


def test_no_corruption_of_a_line_makes_storing_or_indexing_fail(database):
    originals = chained([*call(text="x" * 200), listing(tool("read")), message("gap", reason="log_removed")])

    @settings(max_examples=60)
    @given(
        st.lists(
            st.tuples(st.sampled_from(originals), st.integers(0, 600), st.binary(max_size=3)), max_size=20
        )
    )
    def check(edits):
        arrivals = arrivals_of(line[:at] + new + line[at + 1 :] for line, at, new in edits)
        receipt = intake.store(database, "laptop", arrivals, definitions_seen(arrivals))
        assert receipt.stored + receipt.repeated == len(edits)
        index_all(database)

    check()


def test_a_batch_that_fails_leaves_nothing_and_is_not_acknowledged(team):
    log = chained(calls(2))
    team.token("laptop")
    with team.database.writing() as connection:
        connection.exec_driver_sql(
            "ALTER TABLE machines RENAME TO away"
        )  # the last table that a batch writes
    assert team.post_events("laptop", body_of(log)).status_code >= 500
    assert stored(team.database) == []
    with team.database.writing() as connection:
        connection.exec_driver_sql("ALTER TABLE away RENAME TO machines")
    assert team.send("laptop", log)["stored"] == 4
    assert team.machine("laptop")["chain"] == "intact"


def test_what_is_too_large_or_not_a_batch_is_refused(team):
    def status(body, encoding="identity"):
        return team.post_events("laptop", body, **{"Content-Encoding": encoding}).status_code

    whole = gzip.compress(body_of(chained(call())))
    assert status(gzip.compress(b" " * limits.MAX_DECOMPRESSED + b'{"events":[]}', 1), "gzip") == 413
    assert status(iter([b" " * limits.MAX_BODY, b'{"events":[]}'])) == 413
    assert status(body_of([b"{}"] * 10_001)) == 413
    assert [status(whole[:-30], "gzip"), status(b"\xff plain", "gzip"), status(b"[]")] == [400, 400, 400]
    assert status(whole, "br") == 415
    assert stored(team.database) == []
    assert status(gzip.compress(b" " * (limits.MAX_DECOMPRESSED - 13) + b'{"events":[]}', 1), "gzip") == 200


def headers_only(team, name, length):
    """A request whose body never comes."""
    connection = http.client.HTTPConnection(team.url.removeprefix("http://"), timeout=30)
    headers = {"Authorization": f"Bearer {team.token(name)}", "Content-Length": str(length)}
    connection.request("POST", "/v1/events", headers=headers)
    return closing(connection)


def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(team):
    with headers_only(team, "laptop", limits.MAX_BODY + 1) as connection:
        assert connection.getresponse().status == 413


def test_a_body_that_stalls_is_given_up_on(team, monkeypatch):
    monkeypatch.setattr(limits, "BODY_TIMEOUT", 0.1)
    with headers_only(team, "laptop", 100) as connection:
        assert connection.getresponse().status == 408


def test_a_machine_past_its_rate_is_told_to_wait_and_others_are_not(database):
    with serving(database, rate=2) as team:
        team.send("laptop", log := chained(calls(100)))
        with headers_only(team, "laptop", 100) as connection:
            response = connection.getresponse()
            assert response.status == 429
            assert 60 < int(response.headers["Retry-After"]) <= (len(log) + len(body_of(log)) / 4096) / 2 + 1
        assert team.send("desktop", chained(call()))["stored"] == 2


def test_only_so_many_requests_of_one_machine_are_under_way():
    rate_limiter = limits.RateLimiter(0)
    with ExitStack() as stack:
        for _ in range(limits.MAX_AT_ONCE):
            stack.enter_context(rate_limiter.turn("laptop"))
        with pytest.raises(HTTPException, match="429"):
            stack.enter_context(rate_limiter.turn("laptop"))
    with rate_limiter.turn("laptop"):
        pass


def test_a_body_may_begin_with_a_bom_and_its_lines_keep_their_bytes(team):
    log = [*chained(call(text="\ufeffé😀")), b'{"event_id":"latin","text":"\xe9\xed\xa0\x80"}']
    assert team.post_events("laptop", b"\xef\xbb\xbf" + body_of(log)).json()["stored"] == 3
    assert stored(team.database) == log
    assert team.post_events("laptop", b'\xef\xbb\xbf{"v":2,"events":[]}').json()["stored"] == 0
