"""Exchanges as the tap hands them to the recorder, with no sockets."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_audit.clients.tap_flags import TapOptions
from mcp_audit.modelproxy.traffic import ModelTraffic
from mcp_audit.recorder import frames
from mcp_audit.recorder.context import Context
from mcp_audit.tap.http.heads import RequestHead
from mcp_audit.tap.options import prepare
from tests.modelproxy import fake_api
from tests.support.definitions import POISON, TOKEN, rules
from tests.support.product import write_config

CHAT = "/v1/chat/completions"
GEMINI = "/v1beta/models/gemini-2.5-pro:streamGenerateContent?alt=sse"


def sent_by(program):
    return {b"user-agent": program.encode()}


class Recorder:
    def __init__(self, headers=()):
        self.headers = [(b"host", b"localhost"), *dict(headers).items()]
        context = Context(prepare(TapOptions(), "model", target="https://api.example")[1])
        self.events = []
        context.backlog.add = lambda line, *_: self.events.append(json.loads(line))
        self.traffic, self.numbers = ModelTraffic(context), itertools.count(1)

    def exchange(self, path, request, reply, status=200, chunk_size=1 << 20, time_ns=1, is_stream=False):
        """`reply` is a body, or a list of stream events. Returns the new events that are about a call."""
        number, before = next(self.numbers), len(self.events)
        kind = "text/event-stream" if is_stream or isinstance(reply, list) else "application/json"
        reply = "".join(fake_api.as_stream(reply)).encode() if isinstance(reply, list) else reply
        request_head = RequestHead(b"POST", path.encode(), "1.1", self.headers, True)
        heads = (
            request_head.for_recorder(1, "127.0.0.1", path.encode()),
            json.dumps([status, kind, "", ""]).encode(),
        )
        for direction, body in enumerate((request, reply)):
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.traffic.frame(frames.OPEN, direction, number, 0, time_ns, heads[direction])
            for start in range(0, len(data), chunk_size):
                chunk = data[start : start + chunk_size]
                self.traffic.frame(frames.DATA, direction, number, len(chunk), time_ns, chunk)
            self.traffic.frame(frames.EOF, direction, number, 0, time_ns, b"")
        return [event for event in self.events[before:] if event["kind"] not in ("prompt", "answer")]


def said(role, text):
    return {"role": role, "content": text}


def answer(text):
    return {"choices": [{"message": said("assistant", text)}]}


def deltas(*parts):
    return [{"choices": [{"index": 0, "delta": part}]} for part in parts] + [
        {"choices": [{"finish_reason": "stop"}]}
    ]


def restored(events, items):
    """Follows the pointers, as the docs describe them."""
    whole = []
    for item in items:
        if "recorded_in" not in item:
            whole.append(item)
            continue
        home = next(event for event in events if event["event_id"] == item["recorded_in"])
        if home["kind"] == "request":
            there = restored(events, home["arguments"]["messages"])
        else:
            there = [choice["message"] for choice in home["result"]["choices"]]
        whole += there[item["start"] : item["start"] + item["count"]]
    return whole


@settings(max_examples=30)
@given(
    st.lists(
        st.lists(st.builds(said, st.sampled_from(["user", "assistant"]), st.sampled_from("abc"))), max_size=5
    )
)
def test_any_history_can_be_restored_from_the_log(conversations):
    recorder = Recorder()
    for sent in conversations:
        ask, _ = recorder.exchange(CHAT, {"messages": sent}, answer("a"))
        assert restored(recorder.events, ask["arguments"]["messages"]) == sent


def test_a_long_conversation_costs_the_same_for_each_turn():
    recorder, history, system = Recorder(), [], "Be brief. " * 50
    for _ in range(40):
        history.append(said("user", "Go on."))
        ask, _ = recorder.exchange(CHAT, {"system": system, "messages": history}, answer("Done."))
        history.append(said("assistant", "Done."))
    assert [item.get("count", item) for item in ask["arguments"]["messages"]] == [
        77,
        1,
        said("user", "Go on."),
    ]
    assert json.dumps(recorder.events).count(system) == 1


def test_instructions_that_a_reply_repeats_are_recorded_once():
    body = {"instructions": "Be brief. " * 50}
    assert json.dumps(Recorder().exchange("/v1/responses", body, body)).count(body["instructions"]) == 1


def test_a_moved_cache_marker_is_no_news_but_an_edit_is():
    recorder = Recorder()
    marked = said("user", [{"type": "text", "text": "One", "cache_control": {"type": "ephemeral"}}])
    recorder.exchange("/v1/messages", {"messages": [marked, said("user", "Two"), said("user", "End")]}, {})
    sent = [said("user", "One"), said("user", "Two!"), said("user", "End")]
    recorded = recorder.exchange("/v1/messages", {"messages": sent}, {})[0]["arguments"]["messages"]
    assert (recorded[0]["count"], recorded[1:]) == (1, sent[1:])


def test_a_retry_does_not_repeat_a_tool_result():
    recorder, request = Recorder(), {"messages": [{"role": "tool", "tool_call_id": "c", "content": "42"}]}
    assert [len(recorder.exchange(CHAT, request, {}, status)) for status in (529, 200)] == [3, 2]


@pytest.mark.parametrize(
    ("path", "api"),
    [(CHAT, fake_api.chat), ("/responses", fake_api.responses), ("/messages", fake_api.messages)],
)
@pytest.mark.parametrize("is_final", [False, True])
def test_a_stream_gives_the_unstreamed_reply_in_any_chunking_and_a_part_if_cut(path, api, is_final):
    whole, events = api(is_final)
    for chunk_size in (1, 7):
        assert Recorder().exchange(path, {}, events, chunk_size=chunk_size)[1]["result"] == whole
    cut = Recorder().exchange(path, {}, events[:5])[1]
    assert (cut["outcome"], cut["error"]) == ("error", "the stream ended before the reply did")
    assert ("It says " if is_final else '{\\"path\\"') in json.dumps(cut["result"])


@pytest.mark.parametrize("index", [lambda n: {"index": n}, lambda n: {"index": 0}, lambda n: {}])
def test_parallel_calls_however_a_compatible_server_numbers_them(index):
    fragments = [
        {"id": "a", "function": {"name": "one", "arguments": '{"x"'}} | index(0),
        {"function": {"arguments": ":1}"}} | index(0),
        {"id": "b", "function": {"name": "two", "arguments": {"y": 2}}} | index(1),
    ]
    events = Recorder().exchange(CHAT, {}, deltas({"tool_calls": fragments}))
    calls = [(event["tool_use_id"], event["tool_name"], event["arguments"]) for event in events[2:]]
    assert calls == [("a", "one", {"x": 1}), ("b", "two", {"y": 2})]


def test_a_secret_or_a_character_split_over_deltas_is_whole_before_it_is_logged():
    parts = [TOKEN[:9], TOKEN[9:], " \ud83d", "\ude80"]
    reply = Recorder().exchange(CHAT, {}, deltas(*({"content": part} for part in parts)))[1]
    text = reply["result"]["choices"][0]["message"]["content"]
    assert text.startswith("[REDACTED") and text.endswith("] 🚀")


def test_tools_that_the_provider_runs():
    output = [
        {
            "type": "mcp_list_tools",
            "server_label": "wiki",
            "tools": [{"name": "find", "description": POISON}],
        },
        {
            "type": "mcp_call",
            "id": "m1",
            "server_label": "wiki",
            "name": "find",
            "arguments": "{}",
            "error": "no",
        },
        {"type": "shell_call", "call_id": "s1", "action": {"commands": ["ls"]}},
        {"type": "invented"},
    ]
    _, reply, call, result, shell = Recorder().exchange("/v1/responses", {"input": "Hi"}, {"output": output})
    assert (reply["result"]["output"], reply["findings"][0]["path"]) == (
        output,
        "result.output[0].tools[0].description",
    )
    assert (call["mcp_server"], result["request_event_id"], result["outcome"]) == (
        "wiki",
        call["event_id"],
        "tool_error",
    )
    assert (shell["tool_name"], shell["arguments"]) == ("shell", {"commands": ["ls"]})


def test_a_credential_from_a_result_in_a_later_call():
    request = {"messages": [said("user", [{"type": "tool_result", "tool_use_id": "a", "content": TOKEN}])]}
    reply = {"content": [{"type": "tool_use", "id": "b", "name": "post", "input": {"body": TOKEN}}]}
    events = Recorder().exchange("/v1/messages", request, reply)
    assert rules(events[-1]) == [("data_flow", "post")]
    assert TOKEN not in json.dumps(events)


def test_an_error_inside_a_stream():
    events = [*fake_api.messages(True)[1][:4], {"type": "error", "error": {"message": "Overloaded"}}]
    assert Recorder().exchange("/v1/messages", {}, events)[1]["error"] == "Overloaded"


def test_what_is_not_json_or_too_large_is_summed_up(home):
    write_config(home, "max_message_size: 2000")
    ask, reply = Recorder().exchange(CHAT, {"messages": ["x" * 3000]}, f"<h1>Bad {TOKEN}</h1>".encode(), 502)
    assert (ask["size"] > 3000, "arguments" in ask, reply["outcome"]) == (True, False, "error")
    assert reply["head"].startswith("<h1>Bad [REDACTED")
    assert Recorder().exchange(CHAT, {}, deltas(*[{"content": "word "}] * 99))[1]["truncated"] is True


@pytest.mark.parametrize("is_final", [False, True])
def test_a_gemini_reply_is_the_same_whole_as_events_and_as_an_array(is_final):
    whole, events = fake_api.gemini(is_final)
    unstreamed = "/v1/projects/p/locations/l/publishers/google/models/gemini-2.5-pro%3AgenerateContent"
    for path, sent in [(GEMINI, events), (GEMINI, json.dumps(events).encode()), (unstreamed, whole)]:
        ask, reply, *calls = Recorder().exchange(path, {"contents": []}, sent, chunk_size=7)
        assert (ask["tool_name"], reply["result"], reply["outcome"]) == ("gemini-2.5-pro", whole, "ok")
        assert reply["usage"] == {"input_tokens": 11, "output_tokens": 7}
        assert [call["arguments"] for call in calls] == ([] if is_final else [{"path": "notes.txt"}])
    assert Recorder().exchange(GEMINI, {}, events[:2])[1]["error"] == "the stream ended before the reply did"
    assert (
        Recorder().exchange(GEMINI, {}, b'[{"error": {"message": "No"}}]', 429)[1]["error"] == "No (HTTP 429)"
    )


def test_a_gemini_conversation_is_recorded_once_and_its_results_find_their_calls():
    def calling(*paths, **made_up):
        parts = [{"functionCall": {"name": "read", "args": {"path": path}} | made_up} for path in paths]
        return {"role": "model", "parts": parts}

    def result(**response):
        return {"functionResponse": {"id": "read_1", "name": "read", "response": response}}

    recorder, prompt = Recorder(), {"role": "user", "parts": [{"text": "Read them"}]}
    request = {"contents": [prompt], "systemInstruction": {"parts": [{"text": "Be brief."}]}}
    recorder.exchange(GEMINI, {}, {"candidates": [{"content": calling("given up")}]})
    *_, first, second = recorder.exchange(GEMINI, request, {"candidates": [{"content": calling("a", "b")}]})
    results = {"role": "user", "parts": [result(output="A"), result(error="gone")]}
    request["contents"] = [prompt, calling("a", "b", id="read_1"), results]
    one, two, ask, _ = recorder.exchange(GEMINI, request, {})
    assert (one["request_event_id"], one["outcome"]) == (first["event_id"], "ok")
    assert (two["request_event_id"], two["outcome"]) == (second["event_id"], "tool_error")
    assert not any(text in json.dumps(ask) for text in ("Read them", "Be brief", "functionCall", "gone"))


@pytest.mark.parametrize(
    "usage",
    [
        {"usage": {"input_tokens": 510, "cache_read_input_tokens": 9000, "output_tokens": 5}},
        {
            "usage": {
                "input_tokens": 9510,
                "input_tokens_details": {"cached_tokens": 9000},
                "output_tokens": 5,
            }
        },
        {
            "usage": {
                "prompt_tokens": 9510,
                "prompt_tokens_details": {"cached_tokens": 9000},
                "completion_tokens": 5,
            }
        },
        {"usage": {"prompt_tokens": 9510, "cache_read_input_tokens": 9000, "completion_tokens": 5}},
        {
            "usageMetadata": {"promptTokenCount": 9510, "cachedContentTokenCount": 9000}
            | {"candidatesTokenCount": 2, "thoughtsTokenCount": 3}
        },
    ],
)
def test_cached_tokens_are_counted_alike_in_every_api(usage):
    counted = Recorder().exchange(CHAT, {}, usage)[1]["usage"]
    assert counted == {"input_tokens": 9510, "output_tokens": 5, "cache_read_tokens": 9000}


def test_tokens_written_to_the_cache_are_input_too():
    usage = {"input_tokens": 10, "cache_creation_input_tokens": 500, "cache_read_input_tokens": 0}
    counted = Recorder().exchange("/v1/messages", {}, {"usage": usage})[1]["usage"]
    assert counted == {"input_tokens": 510, "cache_write_tokens": 500}


GROUP = {
    "type": "namespace",
    "name": "wiki",
    "tools": [{"name": "ok"}, {"name": "find", "description": POISON}],
}


@pytest.mark.parametrize(
    ("path", "request_body", "place"),
    [
        ("/v1/responses", {"tools": [GROUP]}, "tools[0].tools[1]"),
        (
            "/v1/responses",
            {"input": [{"type": "additional_tools", "role": "developer", "tools": [GROUP]}]},
            "input[0].tools[0].tools[1]",
        ),
        (
            "/v1/responses",
            {"input": [said("user", "Hi"), {"type": "tool_search_output", "call_id": "c", "tools": [GROUP]}]},
            "input[1].tools[0].tools[1]",
        ),
        (GEMINI, {"tools": [{"functionDeclarations": GROUP["tools"]}]}, "tools[0].functionDeclarations[1]"),
        (GEMINI, {"tools": [{"function_declarations": GROUP["tools"]}]}, "tools[0].function_declarations[1]"),
    ],
)
def test_a_poisoned_tool_is_found_wherever_it_is_offered(path, request_body, place):
    ask = Recorder().exchange(path, request_body, {})[-2]
    assert "poisoning_suspect" in ask["policy_flags"]
    places = {(finding["tool"], finding["path"]) for finding in ask["findings"]}
    assert places == {("find", f"arguments.{place}.description")}


def test_tools_in_a_conversation_are_reported_once_for_each_conversation():
    recorder = Recorder()
    opening = [{"type": "additional_tools", "role": "developer", "tools": [GROUP]}, said("user", "Hi")]
    turns = [opening, [*opening, said("assistant", "Yes?"), said("user", "Go on")], opening]
    asks = [recorder.exchange("/v1/responses", {"input": items}, {})[0] for items in turns]
    assert ["findings" in ask for ask in asks] == [True, False, True]


WORDS = st.sampled_from(
    [
        *(
            "messages",
            "input",
            "tools",
            "function",
            "content",
            "role",
            "tool",
            "type",
            "choices",
            "delta",
            "message",
        ),
        *(
            "tool_calls",
            "index",
            "id",
            "output",
            "item",
            "response",
            "usage",
            "error",
            "tool_result",
            "tool_use",
        ),
        *(
            "name",
            "arguments",
            "function_call",
            "mcp_list_tools",
            "content_block_delta",
            "message_delta",
            "system",
        ),
        *(
            "contents",
            "candidates",
            "parts",
            "text",
            "functionCall",
            "functionResponse",
            "functionDeclarations",
        ),
    ]
)
OBJECTS = st.dictionaries(
    WORDS,
    st.recursive(
        st.none() | st.integers(0, 1) | WORDS,
        lambda inner: (
            st.lists(st.dictionaries(WORDS, inner, max_size=3) | inner, max_size=2)
            | st.dictionaries(WORDS, inner, max_size=3)
        ),
        max_leaves=8,
    ),
    max_size=4,
)


@settings(max_examples=80)
@given(
    st.sampled_from([CHAT, "/responses", "/messages", "/interactions", GEMINI]),
    OBJECTS,
    OBJECTS | st.lists(OBJECTS, max_size=3),
)
def test_any_shape_of_body_leaves_its_request_and_reply(path, request, reply):
    events = Recorder().exchange(path, request, reply)
    assert [event["direction"] for event in events if event["method"] != "tools/call"] == [
        "request",
        "response",
    ]
    assert not any("unscanned" in event for event in events)


def test_a_system_prompt_is_written_anew_each_day_so_that_retention_leaves_a_copy():
    recorder, hour, request = Recorder(), 3600 * 10**9, {"system": "Be brief. " * 30, "messages": []}
    asked = [recorder.exchange("/v1/messages", request, {}, time_ns=n * hour)[0] for n in (1, 2, 25, 26)]
    assert [ask["arguments"] == request for ask in asked] == [True, False, True, False]
