"""Joining lines into sessions, and counting once a call that several sources saw."""

import random
from itertools import chain

import pytest

from mcp_audit.errors import AuditError
from mcp_audit.index.detail import detail
from mcp_audit.index.filters import Filter
from mcp_audit.index.membership import find_session
from mcp_audit.index.sessions import around, as_row, matching_sessions
from mcp_audit.index.stats import stats
from tests.support.logbook import Logbook, as_filter, call, event

HOUR = 3600


def tapped(tool, at, server="files", process="p1", session=None, call_id=None, **more):
    fields = {"server_name": server, "session_id": f"{server}-{process}", "client_id": "agent"} | more
    request, reply = call(tool, at, **fields)
    keys = {"agent_process": process, "agent_session": session}
    request |= {name: value for name, value in keys.items() if value}
    if call_id:
        request["params"] = {"_meta": {"claudecode/toolUseId": call_id}}
    return [request, reply]


def hooked(tool, at, session="A", process="p1", call_id=None, server="builtin", **more):
    fields = {"source": "hook", "session_id": session, "agent_session": session, "agent_process": process}
    fields |= {"client_id": "agent", "server_name": server, "mcp_call": server != "builtin", "cwd": "/app"}
    return call(tool, at, ms=900, tool_use_id=call_id, **fields | more)


def modelled(tool, at, session=None, call_id=None, **more):
    """A turn of the model, and the tool call in its reply if there is one."""
    fields = {"source": "model", "session_id": "proxy", "server_name": "api", "agent_session": session}
    turn = call("a-model", at - 0.1, method="messages", **fields)
    return turn + (call(tool, at, ms=2000, tool_use_id=call_id, **fields | more) if tool else [])


def sessions(book, **wanted):
    rows = book.ask(lambda view: [as_row(view, one) for one in matching_sessions(view, as_filter(**wanted))])
    return sorted(rows, key=lambda row: row["started"])


def counts(book):
    return [(row["id"] if len(row["id"]) < 30 else "…", row["calls"]) for row in sessions(book)]


def tool_calls(book):
    return book.rows("source", "tool_name", method="tools/call")


def test_taps_of_one_process_are_one_session_and_another_process_is_another(book):
    book.write(*tapped("fetch", 0, "web"), *tapped("read", 1, process="p2"), *tapped("send", 2, "mail"))
    assert [(row["servers"], row["calls"]) for row in sessions(book)] == [
        (["mail", "web"], 2),
        (["files"], 1),
    ]
    assert book.rows("tool_name", session=sessions(book)[0]["id"][:8]) == ["fetch", "send"]
    assert book.rows("tool_name", session="web-p1") == ["fetch"]


def test_a_long_pause_splits_a_process_but_no_conversation_and_no_old_connection(book):
    for at in 0, 600, 2 * HOUR:
        book.write(*tapped("a", at), *tapped("b", at + 1, process="p2", session="A"))
        book.write(*tapped("c", at + 2, process=None, session_id="old"))
    book.write(*chain(*(tapped(None, at, method="ping") for at in range(900, 2 * HOUR, 900))))
    assert counts(book) == [("…", 2), ("A", 3), ("old", 3), ("…", 1)]
    assert book.rows("tool_name", session=sessions(book)[-1]["id"]) == ["a"]


def test_after_continue_the_taps_new_id_gives_way_to_the_hooks(book):
    book.write(
        *hooked("Bash", 0, process="p0"), event("start", 50, session_id="files-p1", agent_process="p1")
    )
    book.write(*tapped(None, 51, session="B", method="tools/list"), *tapped(None, 52, "idle", session="B"))
    book.write(
        *hooked("read", 60, server="files", call_id="t1"), *tapped("read", 60.5, session="B", call_id="t1")
    )
    assert [(row["id"], row["servers"]) for row in sessions(book)] == [("A", ["builtin", "files", "idle"])]
    assert book.ask(find_session, "B").id == "A"


def test_conversations_of_one_process_stay_apart_though_they_share_a_tap(book):
    for at, name in (0, "A"), (10, "C"), (20, "A"):
        book.write(*hooked("read", at, name, server="files", call_id=f"t{at}"))
        book.write(
            *tapped("read", at + 0.5, session="A", call_id=f"t{at}"), *tapped(f"in {name}", at + 2, "web")
        )
    assert counts(book) == [("A", 4), ("C", 2)]
    assert book.rows("tool_name", session="C") == ["read", "in C"]


def test_an_http_tap_joins_by_a_call_and_its_other_clients_do_not(book):
    http = {"source": "http", "process": None}
    book.write(*tapped("list", 0, session_id="c1", **http), *tapped("list", 1, session_id="c2", **http))
    book.write(*hooked("read", 2, server="files", call_id="t"))
    book.write(*tapped("read", 2.5, session_id="c1", call_id="t", **http))
    assert counts(book) == [("A", 2), ("c2", 1)]


def test_a_model_proxy_without_ids_does_not_merge_the_agents_that_it_serves(book):
    for at, name in (0, "A"), (10, "B"):
        book.write(*modelled("run", at), *hooked("run", at + 0.1, name, f"p{name}"), *modelled(None, at + 3))
    book.write(*modelled(None, 20))
    assert counts(book) == [("A", 3), ("B", 3), ("proxy", 1)]


def test_each_connection_of_the_go_tools_log_is_a_session(book):
    def line(at, method):
        return {
            name: value
            for name, value in event("x", at, method=method, session_id=None).items()
            if name != "kind"
        }

    book.write(*(line(at, method) for at, method in enumerate(["initialize", "tools/call"] * 2)))
    assert counts(book) == [("…", 1), ("…", 1)]


@pytest.mark.parametrize("call_id", ["toolu_1", None])
@pytest.mark.parametrize(
    ("real", "in_hook", "in_model"),
    [
        ("files.read", "files_read", "mcp__my-files_v2__files_read"),
        ("files.read", "files.read", "mcp_my-files.v2_files.read"),
        ("files.read", "files-read", "my-files-v2-files-read"),
        ("x" * 70 + "end", "x" * 70 + "end", f"mcp_files_{'x' * 20}...{'x' * 27}end"),
        ("x" * 70 + "end", "x" * 58, "files-" + "x" * 58),
    ],
)
def test_a_call_that_three_sources_saw_is_one_row_with_all_their_flags(
    book, real, in_hook, in_model, call_id
):
    finding = {"rule": "override", "severity": "high", "excerpt": "ignore"}
    book.write(*modelled(in_model, 0, "A", call_id, reply={"policy_flags": ["injection_suspect"]}))
    book.write(
        *hooked(in_hook, 0.1, server="files", call_id=call_id, policy_flags=["data_flow"], findings=[finding])
    )
    request, _ = book.write(*tapped(real, 0.5, call_id=call_id))
    assert tool_calls(book) == [("stdio", real)]
    assert book.rows("policy_flags", "severity", flagged=True) == [
        (["injection_suspect", "data_flow"], "high")
    ]
    total = book.ask(stats, Filter(method=("tools/call",)))["total"]
    assert (total["calls"], total["flagged"]) == (1, 1)
    assert [(row["id"], row["calls"], row["flagged"]) for row in sessions(book)] == [("A", 2, 1)]
    [shown] = book.ask(detail, request["event_id"])["findings"]
    assert finding.items() <= shown.items()


@pytest.mark.parametrize("is_hook_first", [True, False])
@pytest.mark.parametrize("outcome, errors", [("ok", 0), ("tool_error", 1)])
def test_an_outcome_that_the_hook_was_not_told_comes_from_another_copy(book, outcome, errors, is_hook_first):
    in_hook = hooked("Bash", 0.1, call_id="c1", reply={"outcome": "unknown"})
    in_model = modelled("Bash", 0, "A", "c1", reply={"outcome": outcome})
    for lines in (in_hook, in_model) if is_hook_first else (in_model, in_hook):
        book.write(*lines)
        tool_calls(book)
    assert book.rows("source", "outcome", method="tools/call") == [("hook", outcome)]
    total = book.ask(stats, Filter(method=("tools/call",)))["total"]
    assert (total["errors"], total["unknown"]) == (errors, 0)


def test_equal_calls_of_two_agents_or_with_two_ids_are_two_calls(book):
    book.write(*hooked("read", 0, server="files"), *tapped("read", 0.5, process="p2", session="B"))
    book.write(*hooked("list", 9, server="files", call_id="t1"), *tapped("list", 9.5, call_id="t2"))
    assert len(tool_calls(book)) == 4


def test_a_call_id_holds_however_long_the_user_took_to_allow_the_call(book):
    book.write(hooked("read", 0, server="files", call_id="t")[0])
    assert len(tool_calls(book)) == 1
    book.write(*tapped("read", 2 * HOUR, call_id="t", arguments={"changed": "by the user"}))
    assert tool_calls(book) == [("stdio", "read")]


def test_a_refused_call_counts_once_as_the_hooks(book):
    refused = hooked("Bash", 0.1, call_id="t", decision={"verdict": "deny", "reason": "no"})[0]
    book.write(*modelled("Bash", 0, "A", "t"), refused)
    assert book.rows("source", "outcome", method="tools/call") == [("hook", "denied")]


def test_a_flow_that_is_found_after_the_reply_flags_its_call(book):
    request, _ = book.write(*tapped("send", 0))
    assert book.rows("flagged") == [False]
    book.write(event("flow", 2, request_event_id=request["event_id"], policy_flags=["data_flow"]))
    assert book.rows("tool_name", "outcome", "policy_flags", everything=True) == [
        ("send", "ok", ["data_flow"])
    ]


@pytest.mark.parametrize("seed", range(4))
def test_neither_batches_nor_the_order_across_sources_change_anything(tmp_path, seed):
    chance, streams = random.Random(seed), {}
    for step in range(30):
        at, agent = step * chance.choice([1, 1, 200]), chance.choice("12")
        session, call_id = agent + chance.choice("AB"), chance.choice([None, f"t{step}"])
        at += step / 1000
        lines = [
            *modelled("mcp__files__read", at, session, call_id),
            *hooked(
                "read", at + 0.1, session, agent, call_id, "files", reply={"policy_flags": ["x"] * (step % 2)}
            ),
            *tapped("read", at + 0.5, process=agent, call_id=call_id),
        ]
        for line in lines:
            streams.setdefault((line["source"], line["session_id"]), []).append(line)
    whole, shuffled = Logbook(tmp_path / "whole"), Logbook(tmp_path / "shuffled")
    whole.write(*sorted(chain(*streams.values()), key=lambda line: line["timestamp"]))
    while streams := {key: lines for key, lines in streams.items() if lines}:
        lines, count = chance.choice(list(streams.values())), chance.randint(1, 15)
        shuffled.write(*lines[:count])
        del lines[:count]
        shuffled.rows("event_id")
    assert len(tool_calls(whole)) == 30
    assert sessions(shuffled) == sessions(whole)
    assert shuffled.rows("event_id", "policy_flags") == whole.rows("event_id", "policy_flags")


def test_filters_keep_the_sessions_in_which_something_matches(book):
    book.write(*hooked("Bash", 0, "A"), *hooked("Read", 5, "A"), *hooked("Read", 9, "B", text="a needle"))
    assert [(row["id"], row["calls"]) for row in sessions(book, tool="Bash")] == [("A", 2)]
    assert [row["id"] for row in sessions(book, text="needle")] == ["B"]
    assert sessions(book, flagged=True) == []


def test_a_prefix_must_name_one_session(book):
    book.write(*hooked("a", 0, "run"), *hooked("b", 1, "run-2"))
    assert book.rows("tool_name", session="run") == ["a"]
    assert book.ask(find_session, "run-").id == "run-2"
    for prefix, complaint in ("ru", "several sessions"), ("walk", "no session"), (" ", "no session"):
        with pytest.raises(AuditError, match=complaint):
            book.ask(find_session, prefix)


def test_around_keeps_to_the_calls_session(book):
    lines = book.write(*chain(*(tapped(f"t{n}", n, f"s{n % 3}", f"p{n % 2}") for n in range(12))))
    rows, _ = book.ask(around, lines[12]["event_id"][:8], Filter(), 2)
    assert [row["tool_name"] for row in rows] == ["t2", "t4", "t6", "t8", "t10"]
