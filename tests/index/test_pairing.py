import json
from pathlib import Path

import pytest

from mcp_audit.index import overview
from mcp_audit.index.detail import detail
from mcp_audit.index.filters import Filter
from mcp_audit.index.stats import stats
from tests.support.logbook import call, event


@pytest.fixture(params=["at once", "line by line"])
def write(request, book):
    """However lines are cut into batches, they must give the same rows and counts."""

    def write(*events):
        for batch in [events] if request.param == "at once" else [[one] for one in events]:
            Path(book.settings.log_path).parent.mkdir(parents=True, exist_ok=True)
            with open(book.settings.log_path, "a") as log:
                log.writelines(json.dumps(one, separators=(",", ":")) + "\n" for one in batch)
            book.ask(overview.entry_count)
        total = book.ask(stats, Filter())["total"]
        for name in "calls", "errors", "denied":
            assert sum(server[name] for server in book.ask(overview.servers)) == total[name]

    return write


def go(stamp, direction, method="tools/call", **fields):
    head = {
        "timestamp": f"2026-01-05T10:{stamp}Z",
        "event_id": f"go-{stamp}",
        "client_id": "",
        "server_name": "old",
    }
    return head | {"direction": direction, "method": method, **fields}


def hook(kind, at, use="u1", **fields):
    return event(
        kind, at, **{"source": "hook", "session_id": "h", "tool_use_id": use, "tool_name": "read"} | fields
    )


def test_replies_find_their_own_requests(book, write):
    slow, quick = call("slow", 0, ms=900), call("quick", 0.1, ms=2, outcome="tool_error")
    write(slow[0], quick[0], quick[1], slow[1], call("hung", 1)[0])
    assert book.rows("tool_name", "outcome", "duration_ms", "bytes") == [
        ("slow", "ok", 900, 150),
        ("quick", "tool_error", 2, 150),
        ("hung", "unknown", None, 100),
    ]


def test_a_reply_finds_its_request_behind_many_unanswered_ones(book):
    first = call("first")
    book.write(first[0], *(call("hung", n)[0] for n in range(1, 400)))
    book.ask(overview.entry_count)
    book.write(first[1])
    assert book.rows("outcome", tool="first") == ["ok"]


def test_a_task_is_one_call_that_ends_with_its_later_result(book, write):
    request, accepted = call("build", outcome="pending")
    poll = event("request", 50, method="tasks/result")
    links = {"request_event_id": request["event_id"], "poll_event_id": poll["event_id"]}
    final = event(
        "result", 60, method="tasks/result", outcome="tool_error", duration_ms=60_000, result={}, **links
    )
    write(request, accepted)
    assert book.rows("outcome") == ["pending"]
    write(poll, final)
    assert book.rows("tool_name", "outcome", "duration_ms") == [("build", "tool_error", 60_000)]
    assert book.rows("outcome", method="tasks/result") == ["ok"]
    shown = book.ask(detail, final["event_id"])
    assert (shown["request"], shown["other"], shown["reply"]) == (request, [accepted], final)


def test_refusals_are_denied_and_dry_runs_are_not(book, write):
    deny = {"verdict": "deny", "rule": "r", "reason": "no"}
    refused = call("wipe", outcome="error", decision=deny, reply={"synthetic": True})
    tried = call("try", 1, decision=deny | {"dry_run": True})
    asked = call("ask", 2, outcome="error", decision={"verdict": "ask"}, reply={"synthetic": True})
    approval = event("approval", 2, request_event_id=asked[0]["event_id"], approval={"status": "rejected"})
    write(*refused, *tried, asked[0], approval, asked[1])
    assert book.rows("tool_name", "outcome", everything=True) == [
        ("wipe", "denied"),
        ("try", "ok"),
        ("ask", "denied"),
    ]
    assert book.ask(detail, asked[0]["event_id"])["other"] == [approval]


def test_go_lines_pair_by_order_even_when_the_reply_is_written_first(book, write):
    write(
        go("00:01.55", "response", tool_name="a", result={"isError": True}),
        go("00:01.5", "request", tool_name="a", arguments={"n": 1}),
        go("00:01.512345678", "request", tool_name="b"),
        go("00:02", "response", "sampling/createMessage", arguments={}),
        go("00:02.1", "request", "sampling/createMessage", result={}),
        go("00:03.512345678", "response", tool_name="b", error="bad (code -32602)"),
        go("00:04", "request", tool_name="b", policy_flags=["rbac_denied"]),
        go("00:05", "request", "notifications/initialized"),
    )
    assert book.rows("tool_name", "outcome", "duration_ms", everything=True) == [
        ("a", "tool_error", 50),
        ("b", "error", 2000),
        ("", "ok", 100),
        ("b", "denied", None),
        ("", "", None),
    ]


@pytest.mark.parametrize(
    ("stamp", "between"), [("05:00", []), ("00:09", [go("00:05", "request", "initialize")])]
)
def test_a_lost_go_reply_does_not_shift_later_pairs(book, write, stamp, between):
    lost, later = go("00:01", "request", tool_name="a"), go(stamp, "request", tool_name="a")
    write(lost, *between, later, go(stamp + ".2", "response", tool_name="a", result={}))
    assert book.rows("outcome", "duration_ms") == [("unknown", None), ("ok", 200)]


def test_a_lone_hook_event_is_kept_and_a_lone_pre_is_not_a_success(book, write):
    write(
        hook("request", 0, "pre only"),
        hook("result", 1, "post only", outcome="ok"),
        hook("request", 2, "both"),
        hook("error", 5, "both", error="exit 1"),
        hook("request", 6, "refused", decision={"verdict": "deny", "reason": "no"}),
    )
    assert book.rows("outcome", "duration_ms") == [
        ("unknown", None),
        ("ok", None),
        ("error", 3000),
        ("denied", None),
    ]


@pytest.mark.parametrize("padding", ["", "x" * 300])
@pytest.mark.parametrize("order", ["PTRQ", "PQTR", "TRQ", "PTR"])
def test_a_call_seen_by_hook_and_tap_counts_once(book, write, order, padding):
    seen = {"mcp_call": True, "server_name": "its own name", "arguments": {"b": padding, "a": 1}}
    tapped = call("read", 30, {"a": 1, "b": padding})
    lines = {"P": hook("request", 0, **seen), "Q": hook("result", 31, **seen), "T": tapped[0], "R": tapped[1]}
    write(*(lines[letter] for letter in order))
    assert book.ask(stats, Filter())["total"]["calls"] == 1
    assert book.rows("source") == ["stdio"]
    assert book.rows("source", session="h") == ["hook"]


@pytest.mark.parametrize(("at", "arguments"), [(0.5, {"a": 2, "b": 1}), (90, {"a": 1, "b": 2})])
def test_other_arguments_or_another_moment_are_another_call(book, write, at, arguments):
    seen = {"mcp_call": True, "arguments": {"a": 1, "b": 2}}
    write(hook("request", 0, **seen), hook("result", 1, **seen), *call("read", at, arguments))
    assert book.ask(stats, Filter())["total"]["calls"] == 2


def test_one_hook_event_stands_for_one_tapped_call(book, write):
    seen = {"mcp_call": True, "arguments": {}}
    write(
        hook("request", 0, "declined", **seen),
        hook("request", 9, **seen),
        *call("read", 10),
        hook("result", 11),
    )
    assert book.rows("source", "outcome") == [("hook", "unknown"), ("stdio", "ok")]


def test_model_calls_and_gaps_are_listed_and_other_lines_on_request(book, write):
    write(
        event("start", 0, method=None),
        *call("a-model", 1, source="model", method="messages"),
        *call(None, 2, method="ping"),
        event("activity", 3, source="import", method=None),
        event("gap", 4, method=None),
        event("from the future", 5, method=None),
    )
    assert book.rows("kind") == ["call", "gap"]
    assert book.rows("kind", everything=True) == [
        "start",
        "call",
        "exchange",
        "activity",
        "gap",
        "from the future",
    ]


def asked(rpc_id, direction="request", at=0, **fields):
    return event("request", at, direction=direction, rpc_id=rpc_id, **fields)


def cancel(rpc_id, **fields):
    arguments = {"requestId": rpc_id, "reason": "timed out"}
    return event(
        "notification",
        2,
        method="notifications/cancelled",
        direction="request",
        arguments=arguments,
        **fields,
    )


def end(requests, **fields):
    named = [{"event_id": request["event_id"]} for request in requests[-100:]]
    return event("end", 3, method="", unanswered=named, unanswered_count=len(requests), **fields)


def test_a_cancellation_finds_its_request_by_session_side_and_id(book, write):
    ours = asked(1)
    late = event("error", 2.5, request_event_id=ours["event_id"], outcome="error", error="no (code 0)")
    write(ours, asked("1"), asked(1, "response"), asked(1, session_id="other"), cancel(1), cancel(9), late)
    assert book.rows("outcome") == ["cancelled", "unknown", "unknown", "unknown"]
    assert book.rows("error", errors=True) == ["cancelled by the client: timed out"]


@pytest.mark.parametrize(
    ("fields", "outcome", "error"),
    [
        ({"exit_code": 0}, "crashed", "the server exited with code 0"),
        ({"signal": "SIGSEGV"}, "crashed", "the server was killed by SIGSEGV"),
        ({"reason": "tap_killed"}, "cancelled", "the tap was killed"),
    ],
)
def test_the_end_of_a_connection_ends_its_open_calls(book, write, fields, outcome, error):
    left = [asked(1), asked(2), asked(3, method="subscriptions/listen"), asked(4, "response", method="ping")]
    write(*left, cancel(2), end(left, **fields))
    assert book.rows("outcome", "error", errors=True)[0] == (outcome, error)
    assert book.rows("outcome", errors=True, everything=True) == [outcome, "cancelled"]
    assert book.ask(stats, Filter())["total"]["errors"] == 2


def test_a_crash_ends_more_calls_than_its_line_names(book):
    left = book.write(*(asked(number) for number in range(400)))
    assert len(book.rows("outcome", outcome="unknown")) == 400
    book.write(cancel(0), end(left, exit_code=1))
    assert book.rows("outcome") == ["cancelled"] + ["crashed"] * 399


def test_older_lines_about_a_probe_and_a_client_that_left_read_as_today(book, write):
    probe, cut = asked(1, method="server/discover"), asked(2, at=1)
    refusal = {"method": "server/discover", "outcome": "error", "error": "Method not found (code -32601)"}
    write(probe, event("error", request_event_id=probe["event_id"], **refusal), cut)
    write(
        event("http", 2, request_event_id=cut["event_id"], outcome="error", error="the client disconnected")
    )
    assert book.rows("outcome", everything=True) == ["ok", "cancelled"]
