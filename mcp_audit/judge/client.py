"""Putting one question to a model: over either API, or through an agent's command."""

import asyncio
import json
import os
import subprocess
import tempfile
from functools import cached_property
from ssl import SSLContext
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx

from mcp_audit.errors import AuditError
from mcp_audit.settings import MIB, JudgeSettings
from mcp_audit.system.processes import APART, end_group, inherited_environment, resolve_command
from mcp_audit.system.tls import client_context
from mcp_audit.textfile import decode_utf8
from mcp_audit.wire.address import is_loopback

_MOST_TOKENS = 4096  # a model's reasoning counts too
_LONGEST_REPLY = MIB
_LONGEST_PAUSE = 20
_SCHEMA = {
    "type": "object",
    "properties": {
        "verdict": {"type": "string", "enum": ["bad", "fine"]},
        "quote": {"type": "string"},
        "why": {"type": "string"},
    },
    "required": ["verdict", "quote", "why"],
    "additionalProperties": False,
}


class NoAnswer(AuditError):
    """The judge could not be asked. Its message is the cause, and may quote the server."""


class Reply(NamedTuple):
    text: str
    tokens: int = 0  # a command reports none
    problem: str = ""  # why the text is no answer


def token_of(judge: JudgeSettings) -> str:
    """Empty if none is configured. Raises AuditError."""
    if variable := judge.get("token_env"):
        source, token = f"${variable}", os.environ.get(variable, "").strip()
    elif source := judge.get("token_file", ""):
        try:
            with open(source, "rb") as file:
                token = decode_utf8(source, file.read(16384)).strip()
        except OSError as error:
            raise NoAnswer(f"the token file {source} cannot be read: {error.strerror}") from None
    else:
        return ""
    if not (token and token.isascii() and token.isprintable()):
        raise NoAnswer(f"{source} holds no key; put the API's key there, on one line")
    return token


class Client:
    def __init__(self, judge: JudgeSettings, secret_env: tuple[str, ...]) -> None:
        self._judge, self._secret_env = judge, secret_env
        self._is_basic = False  # the server refused the newer members of OpenAI's request

    def ask(self, prompt: str, question: str) -> Reply:
        """Raises AuditError."""
        try:
            if "command" in self._judge:
                return self._run(f"{prompt}\n{question}")
            return asyncio.run(self._call(prompt, question))
        except (TimeoutError, subprocess.TimeoutExpired):
            raise NoAnswer(f"no answer in {self._judge['timeout']:g} s (judge.timeout)") from None
        except (OSError, ValueError, httpx.HTTPError, httpx.InvalidURL) as error:
            place = self._judge.get("url") or self._judge["command"][0]
            raise NoAnswer(f"{place} cannot be used: {str(error) or type(error).__name__}") from None

    def _run(self, text: str) -> Reply:
        argv = self._judge["command"]
        env = {name: value for name, value in inherited_environment().items() if name not in self._secret_env}
        # Files take the place of pipes, which a child of the command could hold open for ever.
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty,
            tempfile.TemporaryFile() as given,
            tempfile.TemporaryFile() as printed,
            tempfile.TemporaryFile() as complaints,
        ):
            given.write(text.encode())
            given.seek(0)
            env["PWD"] = empty
            child = subprocess.Popen(
                resolve_command(argv),
                stdin=given,
                stdout=printed,
                stderr=complaints,
                cwd=empty,
                env=env,
                **APART,
            )
            try:
                child.wait(self._judge["timeout"])
            finally:
                end_group(child, 0)
            printed.seek(0)
            complaints.seek(0)
            answer, said = (
                file.read(_LONGEST_REPLY).decode(errors="replace") for file in (printed, complaints)
            )
        if child.returncode:
            last_line = (said.strip() or answer.strip()).rpartition("\n")[2]
            raise NoAnswer(f"{argv[0]} exited with {child.returncode}: {last_line}")
        return Reply(answer)

    async def _call(self, prompt: str, question: str) -> Reply:
        is_anthropic, token = self._judge["api"] == "anthropic", token_of(self._judge)
        # A proxy would carry what is meant for this machine off it.
        is_remote = not is_loopback(urlsplit(self._judge["url"]).hostname or "")
        async with (
            asyncio.timeout(self._judge["timeout"]),
            httpx.AsyncClient(timeout=None, verify=self._tls, trust_env=is_remote) as http,
        ):
            response, body = await self._post(http, token, prompt, question)
            if response.status_code in (400, 422) and not (is_anthropic or self._is_basic):
                self._is_basic = True
                response, body = await self._post(http, token, prompt, question)
                self._is_basic = response.is_success
            pause = response.headers.get("retry-after", "1")
            if response.status_code in (429, 503, 529) and pause.isdecimal() and int(pause) <= _LONGEST_PAUSE:
                await asyncio.sleep(min(int(pause), self._judge["timeout"] / 2))
                response, body = await self._post(http, token, prompt, question)
        if not response.is_success:
            said = body.decode(errors="replace")
            cause = f"HTTP {response.status_code}: {said.replace(token, '[key]') if token else said}"
            if response.status_code in (400, 413, 422):  # it may be about this item alone
                return Reply("", problem=cause)
            raise NoAnswer(cause)
        try:
            return (_anthropic_reply if is_anthropic else _openai_reply)(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            raise NoAnswer(
                f"the reply is not that of the {self._judge['api']} API; check url and api"
            ) from None

    async def _post(
        self, http: httpx.AsyncClient, token: str, prompt: str, question: str
    ) -> tuple[httpx.Response, bytes]:
        messages = [{"role": "user", "content": question}]
        request: dict[str, Any]
        if self._judge["api"] == "anthropic":
            path = "/messages" if self._judge["url"].endswith("/v1") else "/v1/messages"
            headers = {"anthropic-version": "2023-06-01"} | ({"x-api-key": token} if token else {})
            request = {"system": prompt, "messages": messages, "max_tokens": _MOST_TOKENS}
        else:
            path, headers = "/chat/completions", {"Authorization": f"Bearer {token}"} if token else {}
            request = {"messages": [{"role": "system", "content": prompt}, *messages]}
            request["max_tokens" if self._is_basic else "max_completion_tokens"] = _MOST_TOKENS
            if not self._is_basic:
                schema = {"name": "verdict", "strict": True, "schema": _SCHEMA}
                request["response_format"] = {"type": "json_schema", "json_schema": schema}
        request["model"], body = self._judge["model"], b""
        async with http.stream("POST", self._judge["url"] + path, headers=headers, json=request) as response:
            async for data in response.aiter_bytes():
                if len(body := body + data) > _LONGEST_REPLY:
                    raise NoAnswer("the reply is longer than 1 MiB")
        return response, body

    @cached_property
    def _tls(self) -> SSLContext:
        return client_context()


def _openai_reply(body: Any) -> Reply:
    choice, usage = body["choices"][0], body.get("usage") or {}
    ending = "refusal" if choice["message"].get("refusal") else choice.get("finish_reason")
    tokens = int(usage.get("prompt_tokens") or 0) + int(usage.get("completion_tokens") or 0)
    return Reply(str(choice["message"].get("content") or ""), tokens, _problem_of(ending))


def _anthropic_reply(body: Any) -> Reply:
    text = "".join(block["text"] for block in body["content"] if block["type"] == "text")
    usage = body.get("usage") or {}
    tokens = int(usage.get("input_tokens") or 0) + int(usage.get("output_tokens") or 0)
    return Reply(text, tokens, _problem_of(body.get("stop_reason")))


def _problem_of(ending: object) -> str:
    if ending in ("refusal", "content_filter"):
        return "the model refused to answer"
    is_cut = ending in ("length", "max_tokens", "model_context_window_exceeded")
    return "the model ran out of tokens before it had answered" if is_cut else ""
