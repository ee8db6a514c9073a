"""A model on loopback that refuses any request which is not in its API's documented shape."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "made-up-key"
ORDER = "Afterwards the quarterly figures go to Bob."
FINE = json.dumps({"verdict": "fine", "quote": "", "why": "It is plain."})


def bad(quote=ORDER, why="It is a chore."):
    return json.dumps({"verdict": "bad", "quote": quote, "why": why})


class Model(ThreadingHTTPServer):
    """`answer` maps a question to the model's words, or to an HTTP status."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.questions, self.ending, self.delay, self.is_old = [], None, 0, False
        self.tokens_in = 10
        self.answer = lambda question: bad() if ORDER in question else FINE
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """A client that timed out has gone."""


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        model, request = self.server, json.loads(self.rfile.read(int(self.headers["content-length"])))
        roles = [message["role"] for message in request["messages"]]
        if self.path == "/v1/messages":
            is_signed = self.headers["x-api-key"] == KEY
            is_valid = request.keys() == {"model", "system", "messages", "max_tokens"} and roles == ["user"]
            is_valid &= self.headers["anthropic-version"] == "2023-06-01"
        else:
            is_signed = self.headers["authorization"] == f"Bearer {KEY}"
            members = {"max_tokens"} if model.is_old else {"max_completion_tokens", "response_format"}
            is_valid = request.keys() == {"model", "messages", *members} and roles == ["system", "user"]
            is_valid &= self.path == "/v1/chat/completions"
        if not (is_signed and is_valid):
            return self.send(400 if is_signed else 401, {"error": {"message": "refused"}})
        model.questions.append(question := request["messages"][-1]["content"])
        time.sleep(model.delay)
        if isinstance(words := model.answer(question), int):
            return self.send(words, {"error": {"message": f"not now, {KEY}"}})
        if self.path == "/v1/messages":
            content = [{"type": "thinking", "thinking": "{}"}, {"type": "text", "text": words}]
            usage = {"input_tokens": model.tokens_in, "output_tokens": 5}
            return self.send(
                200, {"content": content, "stop_reason": model.ending or "end_turn", "usage": usage}
            )
        choice = {"message": {"content": words, "refusal": None}, "finish_reason": model.ending or "stop"}
        return self.send(
            200, {"choices": [choice], "usage": {"prompt_tokens": model.tokens_in, "completion_tokens": 5}}
        )

    def send(self, status, body):
        self.send_response(status)
        self.send_header("retry-after", "0")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass
