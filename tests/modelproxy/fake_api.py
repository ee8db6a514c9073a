"""A local model API. Each one answers a question with a call to `read`, and that call's result with text."""

import gzip
import json
from http.server import BaseHTTPRequestHandler

TEXT = "It says héllo 🚀."
ARGUMENTS = '{"path": "notes.txt"}'


def pieces(text):
    return [text[start : start + 4] for start in range(0, len(text), 4)]


def chat(is_final):
    call = {"id": "call_1", "type": "function", "function": {"name": "read", "arguments": ARGUMENTS}}
    message = {"role": "assistant", "content": TEXT if is_final else None} | (
        {} if is_final else {"tool_calls": [call]}
    )
    ending = {"index": 0, "finish_reason": "stop" if is_final else "tool_calls"}
    usage = {"prompt_tokens": 11, "completion_tokens": 7, "total_tokens": 18}
    head = {"id": "chat_1", "created": 1, "model": "m"}
    if is_final:
        deltas = [{"content": piece} for piece in pieces(TEXT)]
    else:
        deltas = [{"tool_calls": [call | {"index": 0, "function": {"name": "read", "arguments": ""}}]}]
        deltas += [
            {"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in pieces(ARGUMENTS)
        ]
    parts = [{"index": 0, "delta": delta} for delta in [{"role": "assistant"}, *deltas]] + [
        ending | {"delta": {}}
    ]
    chunks = [{"choices": [part]} for part in parts] + [{"choices": [], "usage": usage}]
    whole = head | {"object": "chat.completion", "choices": [ending | {"message": message}], "usage": usage}
    return whole, [head | {"object": "chat.completion.chunk"} | chunk for chunk in chunks]


def responses(is_final):
    if is_final:
        part = {"type": "output_text", "text": TEXT, "annotations": []}
        item = {
            "type": "message",
            "id": "msg_1",
            "role": "assistant",
            "status": "completed",
            "content": [part],
        }
        steps = [{"type": "response.output_item.added", "item": item | {"content": []}}]
        steps += [{"type": "response.content_part.added", "part": part | {"text": ""}}]
        steps += [
            {"type": "response.output_text.delta", "delta": piece, "logprobs": []} for piece in pieces(TEXT)
        ]
    else:
        item = {
            "type": "function_call",
            "id": "fc_1",
            "call_id": "call_1",
            "name": "read",
            "arguments": ARGUMENTS,
        }
        steps = [{"type": "response.output_item.added", "item": item | {"arguments": ""}}]
        steps += [
            {"type": "response.function_call_arguments.delta", "delta": piece} for piece in pieces(ARGUMENTS)
        ]
    steps.append({"type": "response.output_item.done", "item": item})
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}
    whole = head | {
        "status": "completed",
        "output": [item],
        "usage": {"input_tokens": 11, "output_tokens": 7},
    }
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    events += [step | {"output_index": 0, "content_index": 0, "item_id": item["id"]} for step in steps]
    events += [{"type": "response.completed", "response": whole}]
    return whole, [event | {"sequence_number": number} for number, event in enumerate(events)]


def messages(is_final):
    if is_final:
        block, empty = {"type": "text", "text": TEXT}, {"text": ""}
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces(TEXT)]
    else:
        block, empty = (
            {"type": "tool_use", "id": "call_1", "name": "read", "input": json.loads(ARGUMENTS)},
            {"input": {}},
        )
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces(ARGUMENTS)]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m"}
    stop = {"stop_reason": "end_turn" if is_final else "tool_use"}
    events = [
        {
            "type": "message_start",
            "message": head | {"content": [], "usage": {"input_tokens": 11, "output_tokens": 1}},
        },
        {"type": "content_block_start", "index": 0, "content_block": block | empty},
        {"type": "ping"},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 7}},
        {"type": "message_stop"},
    ]
    return head | stop | {"content": [block], "usage": {"input_tokens": 11, "output_tokens": 7}}, events


def gemini(is_final):
    call = {"functionCall": {"name": "read", "args": json.loads(ARGUMENTS)}}
    thought = {"text": "Let me see.", "thought": True}
    streamed = [thought, *({"text": piece} for piece in pieces(TEXT))] if is_final else [thought, call]

    def reply(parts, **ending):
        return {"candidates": [{"content": {"role": "model", "parts": parts}} | ending], "modelVersion": "m"}

    usage = {"usageMetadata": {"promptTokenCount": 11, "candidatesTokenCount": 7}}
    events = [reply([part]) for part in streamed] + [reply([], finishReason="STOP") | usage]
    return reply([thought, {"text": TEXT} if is_final else call], finishReason="STOP") | usage, events


def as_stream(events):
    return [(f"event: {e['type']}\n" if "type" in e else "") + f"data: {json.dumps(e)}\n\n" for e in events]


class Handler(BaseHTTPRequestHandler):
    """The model's name scripts it: `refuse` gets a 401, `cut` half a stream, `slow` waits for `server.go_on`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.send(200, {"object": "list", "data": [{"id": "m"}]})

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"]))
        request = json.loads(sent)
        api = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": messages}[self.path]
        whole, events = api(b"call_1" in sent)
        if request["model"] == "refuse":
            key = self.headers["x-api-key"] or self.headers["authorization"].split()[-1]
            self.send(401, {"error": {"message": f"{key} is wrong"}})
        elif request.get("stream"):
            self.stream(as_stream(events) + ["data: [DONE]\n\n"] * (api is chat), request["model"])
        else:
            self.send(200, whole)

    def send(self, status, value):
        body = gzip.compress(json.dumps(value).encode())
        self.head(status, "application/json", {"content-encoding": "gzip", "content-length": len(body)})
        self.wfile.write(body)

    def stream(self, events, model):
        self.head(200, "text/event-stream", {"transfer-encoding": "chunked"})
        for number, event in enumerate([*events, ""]):
            if number == 4 and model == "cut":
                self.close_connection = True
                return
            if number == 1 and model == "slow":
                assert self.server.go_on.wait(120)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event.encode()))

    def head(self, status, content_type, headers):
        self.send_response(status)
        for name, value in {"content-type": content_type, **headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass
