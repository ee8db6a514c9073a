"""Blocks and streams beyond text and function calls, shaped as in the providers' own SDKs."""

import json

import pytest

from mcp_audit.log.content import envelope_of, holds_conversation
from tests.modelproxy.test_recording import CHAT, GEMINI, Recorder, said
from tests.support.definitions import POISON, TOKEN

MESSAGES, RESPONSES, INTERACTIONS = "/v1/messages", "/v1/responses", "/v1beta/interactions"
TOOL = {"name": "find", "description": POISON, "input_schema": {}}
ADDITION = {"type": "tool_addition", "tool": {"type": "tool_definition", "definition": TOOL}}
HELLO = {"messages": [said("user", "Hi")]}


@pytest.mark.parametrize(
    ("block", "place"),
    [
        ({"type": "mcp_tool_listing", "mcp_server_name": "wiki", "tools": [TOOL]}, "tools[0]"),
        (ADDITION, "tool.definition"),
        ({"type": "compaction", "tool_changes": [ADDITION]}, "tool_changes[0].tool.definition"),
    ],
)
def test_a_poisoned_tool_in_a_block_is_found(block, place):
    history = [said("user", "Hi"), said("assistant", "Yes?"), said("system", [block])]
    ask, _ = Recorder().exchange(MESSAGES, {"messages": history}, {"content": []})
    _, reply = Recorder().exchange(MESSAGES, HELLO, {"content": [block]})
    assert ask["findings"][0]["path"] == f"arguments.messages[2].content[0].{place}.description"
    assert reply["findings"][0]["path"] == f"result.content[0].{place}.description"


@pytest.mark.parametrize(
    ("content", "outcome"),
    [
        ({"type": "web_fetch_tool_result_error", "error_code": "url_not_allowed"}, "tool_error"),
        ({"type": "bash_code_execution_result", "return_code": 2}, "tool_error"),
        ({"type": "bash_code_execution_result", "return_code": 0}, "ok"),
    ],
)
def test_a_tool_that_anthropic_runs_has_its_outcome(content, outcome):
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "hosted", "input": {}},
        {"type": "hosted_tool_result", "tool_use_id": "s", "content": content},
        {"type": "text", "text": "Done."},
    ]
    recorder = Recorder()
    assert recorder.exchange(MESSAGES, HELLO, {"content": blocks})[-1]["outcome"] == outcome
    assert recorder.events[-1]["kind"] == "answer"


@pytest.mark.parametrize(
    ("item", "arguments"),
    [
        ({"type": "code_interpreter_call", "code": "print(1)", "outputs": []}, "print(1)"),
        ({"type": "file_search_call", "queries": ["a"]}, ["a"]),
        ({"type": "computer_call", "action": None, "actions": [{"type": "wait"}]}, [{"type": "wait"}]),
        ({"type": "future_call", "target": "x", "result": "y"}, {"target": "x"}),
    ],
)
def test_each_kind_of_call_has_its_arguments(item, arguments):
    assert Recorder().exchange(RESPONSES, {}, {"output": [item | {"id": "c"}]})[2]["arguments"] == arguments


def test_geminis_calls_in_pieces_are_put_together():
    def more(path, **value):
        return {"partialArgs": [{"jsonPath": path, **value}], "willContinue": True}

    pieces = [
        {"name": "write", "willContinue": True},
        more("$.files[0].name", stringValue="a.", willContinue=True),
        more("$.files[0].name", stringValue="txt"),
        more("$.files[1]['a b']", numberValue=0),
        more("$.force", boolValue=False) | {"name": "write"},
        more("$.files[7]", stringValue="out of order"),
        {},
        {"name": "list", "args": {"path": "."}},
    ]
    stream = [{"candidates": [{"content": {"parts": [{"functionCall": piece}]}}]} for piece in pieces]
    _, reply, *calls = Recorder().exchange(GEMINI, {}, [*stream, {"candidates": [{"finishReason": "STOP"}]}])
    assert [(call["tool_name"], call["arguments"]) for call in calls] == [
        ("write", {"files": [{"name": "a.txt"}, {"a b": 0}], "force": False}),
        ("list", {"path": "."}),
    ]
    assert reply["not_understood"] == ["partialArgs"] and "out of order" in json.dumps(reply["result"])


def test_an_interaction_gives_a_prompt_calls_results_and_an_answer():
    def stream(step, *deltas):
        usage = {"total_input_tokens": 7, "total_output_tokens": 2, "total_thought_tokens": 1}
        return [
            {"event_type": "interaction.created", "interaction": {"id": "i"}},
            {"event_type": "step.start", "index": 0, "step": step},
            *({"event_type": "step.delta", "index": 0, "delta": delta} for delta in deltas),
            {"event_type": "step.stop", "index": 0},
            {"event_type": "interaction.completed", "interaction": {"usage": usage}},
        ]

    recorder = Recorder()
    step = {"type": "function_call", "id": "c", "name": "find", "arguments": {}}
    pieces = [{"type": "arguments_delta", "arguments": piece} for piece in ('{"q":', "1}")]
    _, reply, call = recorder.exchange(INTERACTIONS, {"input": "Look it up"}, stream(step, *pieces))
    assert (reply["usage"], call["arguments"]) == ({"input_tokens": 7, "output_tokens": 3}, {"q": 1})
    failure = {"type": "function_result", "call_id": "c", "result": "no", "is_error": True}
    words = [{"type": "text", "text": piece} for piece in ("Not ", "found")]
    again = {"previous_interaction_id": "i", "input": [failure]}
    result, _, reply = recorder.exchange(INTERACTIONS, again, stream({"type": "model_output"}, *words))
    assert (result["request_event_id"], result["outcome"]) == (call["event_id"], "tool_error")
    assert (reply["outcome"], reply.get("not_understood")) == ("ok", None)
    for kind, text in ("prompt", "Look it up"), ("answer", "Not found"):
        holders = [event for event in recorder.events if text in json.dumps(event)]
        assert kind in [event["kind"] for event in holders] and all(map(holds_conversation, holders))


NEW = {"type": "hologram", "said": f"private words {TOKEN}"}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        *((path, [NEW]) for path in (CHAT, MESSAGES, RESPONSES, GEMINI, INTERACTIONS, "/v2/other")),
        ("/api/chat", f"{json.dumps(NEW)}\n{json.dumps(NEW)}\n".encode()),
        (MESSAGES, {"content": [NEW]}),
        (MESSAGES, [{"type": "content_block_delta", "delta": NEW}, {"type": "message_stop"}]),
        (RESPONSES, {"output": [NEW]}),
        (INTERACTIONS, {"steps": [NEW]}),
        (GEMINI, {"candidates": [{"content": {"parts": [{"hologram": NEW}]}}]}),
    ],
)
def test_what_is_not_understood_is_kept_and_marked_as_conversation(path, body):
    _, reply = Recorder().exchange(path, {}, body)
    assert reply["outcome"] == "unknown" and reply["not_understood"] in (
        ["hologram"],
        ["content_block_delta"],
    )
    assert "private words" in json.dumps(reply["result"]) and TOKEN not in json.dumps(reply)
    assert holds_conversation(reply) and "private" not in json.dumps(envelope_of(reply))


@pytest.mark.parametrize("body", [f"private words {TOKEN}\n\n", json.dumps(NEW)])
def test_a_stream_without_any_event_is_kept(body):
    _, reply = Recorder().exchange(MESSAGES, HELLO, body.encode(), chunk_size=7, is_stream=True)
    assert (reply["outcome"], reply["not_understood"]) == ("unknown", ["body"])
    assert "private words" in json.dumps(reply["result"]) and TOKEN not in json.dumps(reply)


def test_an_answer_beside_an_unknown_block_is_ok():
    _, reply = Recorder().exchange(MESSAGES, HELLO, {"content": [NEW, {"type": "text", "text": "Hello."}]})
    assert (reply["outcome"], reply["not_understood"]) == ("ok", ["hologram"])


def test_a_secret_that_an_unknown_stream_cuts_up_is_masked():
    pieces = ["It is ", *(TOKEN[start : start + 6] for start in range(0, len(TOKEN), 6)), " now"]
    _, reply = Recorder().exchange("/v2/other", {}, [{"delta": [{"text": piece}]} for piece in pieces])
    text = "".join(event["data"]["delta"][0]["text"] for event in reply["result"]["raw_events"])
    assert text.startswith("It is [REDACTED") and text.endswith("] now")


ASSIST = "/v1internal:streamGenerateContent?alt=sse"


@pytest.mark.parametrize("is_streamed", [True, False])
def test_code_assists_wrapped_bodies_are_read_as_geminis(is_streamed):
    tools = [{"functionDeclarations": [{"name": "mcp_notes_add", "description": POISON}]}]
    inner = {"contents": [{"role": "user", "parts": [{"text": "go"}]}], "tools": tools}
    parts = [{"functionCall": {"name": "read_file", "args": {"path": "a"}}}]
    reply = {"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]}
    wrapped = {"response": reply | {"usageMetadata": {"promptTokenCount": 7}}, "traceId": "t"}
    recorder = Recorder()
    ask, answer, call = recorder.exchange(
        ASSIST if is_streamed else "/v1internal:generateContent",
        {"model": "gemini-2.5-pro", "project": "p", "request": inner},
        [wrapped] if is_streamed else wrapped,
    )
    assert recorder.events[0]["text"] == "go"
    assert (ask["tool_name"], ask["arguments"]["project"]) == ("gemini-2.5-pro", "p")
    assert ask["policy_flags"] == ["poisoning_suspect"]
    assert (answer["outcome"], answer["usage"], answer["result"]["traceId"]) == (
        "ok",
        {"input_tokens": 7},
        "t",
    )
    assert (call["tool_name"], call["arguments"]) == ("read_file", {"path": "a"})


def test_claude_on_vertex_is_read_as_anthropics():
    path = "/v1/projects/p/locations/l/publishers/anthropic/models/claude-x@1:rawPredict"
    use = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "ls"}}
    ask, _, call = Recorder().exchange(path, {"messages": []}, {"role": "assistant", "content": [use]})
    assert (ask["method"], ask["tool_name"], call["tool_name"]) == ("messages", "claude-x@1", "Bash")


@pytest.mark.parametrize(
    ("path", "reply", "named"),
    [
        (CHAT, {"choices": [{"message": {"role": "assistant", "hologram": "x"}}]}, "hologram"),
        (CHAT, [{"choices": [{"delta": {"hologram": {"a": "x"}}, "finish_reason": "stop"}]}], "hologram"),
        (CHAT, {"choices": [{"message": {"content": [{"type": "hologram", "a": "x"}]}}]}, "hologram"),
        (
            RESPONSES,
            {"output": [{"type": "message", "content": [{"type": "hologram", "a": "x"}]}]},
            "hologram",
        ),
        (CHAT, [{"choices": [{"hologram": "x"}]}, {"choices": [{"finish_reason": "stop"}]}], "hologram"),
        (GEMINI, [{"candidates": [{"hologram": "x", "finishReason": "STOP"}]}], "hologram"),
        (CHAT, {"message": {"content": "x"}}, "body"),
        (MESSAGES, b"", "body"),
        (MESSAGES, [], "body"),
    ],
)
def test_a_reply_of_which_nothing_is_understood_is_never_ok(path, reply, named):
    answer = Recorder().exchange(path, HELLO, reply)[1]
    assert (answer["outcome"], answer["not_understood"]) == ("unknown", [named])
    assert ('"x"' in json.dumps(answer.get("result"))) == bool(reply)


@pytest.mark.parametrize(
    "reply",
    [{"promptFeedback": {"blockReason": "SAFETY"}}, {"candidates": [{"finishReason": "RECITATION"}]}],
)
def test_a_reply_that_gemini_withholds_is_an_error(reply):
    for sent in reply, [reply]:
        answer = Recorder().exchange(GEMINI, {"contents": []}, sent)[1]
        assert answer["outcome"] == "error" and answer["error"].endswith(("(SAFETY)", "(RECITATION)"))
