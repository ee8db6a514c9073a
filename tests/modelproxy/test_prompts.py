"""The prompts and answers in a model's traffic. The real agents' are in tests/agents."""

import json

import pytest

from tests.modelproxy.test_recording import CHAT, Recorder, answer, said, sent_by
from tests.support.definitions import TOKEN

TOOLS = [{"type": "function", "function": {"name": "task"}}]


def conversation(recorder):
    return [(event["kind"], event["text"]) for event in recorder.events if "text" in event]


def calling(arguments):
    function = {"name": "task", "arguments": json.dumps(arguments)}
    return said("assistant", "Wait.") | {
        "tool_calls": [{"id": "c1", "type": "function", "function": function}]
    }


def test_each_prompt_is_logged_once_masked_and_named_by_its_calls():
    recorder, history = Recorder(), [said("user", f"<system-reminder>x</system-reminder>\nuse {TOKEN}")]
    recorder.exchange(CHAT, {"messages": history, "model": "m"}, {"error": {"message": "busy"}}, status=529)
    recorder.exchange(CHAT, {"messages": history}, {"choices": [{"message": calling({})}]})
    history += [calling({}), said("tool", "fine") | {"tool_call_id": "c1"}]
    recorder.exchange(CHAT, {"messages": history}, answer("done"))
    first = {event.get("prompt_id") for event in recorder.events}
    history += [said("assistant", "done"), said("user", "again")]
    for _ in range(2):
        recorder.exchange(CHAT, {"messages": history}, answer("ok"))
    (kind, text), *later = conversation(recorder)
    assert kind == "prompt" and text.startswith("use ") and TOKEN not in text
    assert later == [("answer", "done"), *[("prompt", "again"), ("answer", "ok")] * 2]
    assert recorder.events[0]["timestamp"] < recorder.events[1]["timestamp"]
    assert first == {recorder.events[0]["event_id"]} and recorder.events[0]["model"] == "m"


def test_a_subagents_task_and_an_agents_own_question_are_not_the_users_prompts():
    recorder = Recorder(sent_by("opencode/1.19.5"))
    delegating = {"choices": [{"message": calling({"prompt": "dig"})}]}
    recorder.exchange(CHAT, {"messages": [said("user", "go")], "tools": TOOLS}, delegating)
    recorder.exchange(
        CHAT, {"messages": [said("system", "Find a title."), said("user", "a page")]}, answer("Title")
    )
    recorder.exchange(CHAT, {"messages": [said("user", "dig")], "tools": TOOLS}, answer("found"))
    assert conversation(recorder) == [("prompt", "go"), ("prompt", "dig"), ("answer", "found")]
    own, task = (event for event in recorder.events if event["kind"] == "prompt")
    assert (task["prompt_id"], task["subagent_id"], task["prompted_by"]) == (own["prompt_id"], "c1", "agent")


@pytest.mark.parametrize("headers", [{}, sent_by("OpenAI/Python 2.8.0") | {b"session-id": b"s-1"}])
def test_a_plain_chat_has_its_prompts_even_beside_a_program_with_tools(headers):
    recorder = Recorder(headers)
    recorder.exchange(CHAT, {"messages": [said("user", "go")], "tools": TOOLS}, answer("done"))
    recorder.exchange(CHAT, {"messages": [said("system", "Be brief."), said("user", "hi")]}, answer("hello"))
    assert conversation(recorder)[2:] == [("prompt", "hi"), ("answer", "hello")]


def test_input_that_is_one_string():
    recorder, text = Recorder(), {"type": "output_text", "text": "hello"}
    thought = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "hm"}]}
    recorder.exchange(
        "/v1/responses", {"input": "hi"}, {"output": [thought, {"type": "message", "content": [text]}]}
    )
    assert conversation(recorder) == [("prompt", "hi"), ("answer", "hello")]
