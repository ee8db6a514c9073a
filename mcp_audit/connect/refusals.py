"""What a server says along with an error status: whether the session is gone, and what to tell the client. No I/O."""

import html
import re
from collections.abc import Mapping
from typing import Any

from mcp_audit.connect.message import Message, object_at

# Where APIs and gateways put the sentence that is meant for a person, the most telling first.
_TELLING_KEYS = ("message", "error_description", "detail", "error", "errors", "title", "reason", "msg")
_MAX_NESTING = 4
_HTML_TITLE = re.compile(r"(?i)<title>([^<]*)<")
_CHALLENGE_TEXT = re.compile(r'error_description="([^"]*)"')

# The specification asks for a 404, but the SDKs' examples and older releases answer a 400 in these words.
_SESSION = r"(?:mcp[- ])?session(?:[- ]?id)?"
_LOST_SESSION = re.compile(
    rf"(?i)(?:bad request: )?(?:(?:no valid|unknown|(?:invalid|expired|missing)(?: or \w+)?) {_SESSION}(?: provided)?"
    rf"|{_SESSION} (?:is |has )?(?:not found|expired|invalid|terminated)|server not initialized)[.!]?"
)
_INVALID_PARAMS = -32602


def said_in(body: bytes, reply: Message, headers: Mapping[str, str]) -> str:
    """The server's own explanation, on one line; empty if it gave none. `reply` is the body as parsed."""
    text = body.decode(errors="replace").strip()
    if reply.members:
        text = _sentence_in(reply.members[0], _MAX_NESTING)
    elif text.startswith("<"):
        title = _HTML_TITLE.search(text)
        text = html.unescape(title[1]) if title else ""
    if not text and (challenge := _CHALLENGE_TEXT.search(headers.get("www-authenticate", ""))):
        text = challenge[1]
    return " ".join(text.split())


def is_session_lost(status: int, said: str, reply: Message) -> bool:
    """Whether the server refused a message for its session alone, so that it is safe to send it again."""
    # A tool can have a "session id" among its own arguments, and then the call has been looked at.
    is_about_arguments = object_at(reply.body, "error").get("code") == _INVALID_PARAMS
    return status == 404 or (status == 400 and not is_about_arguments and bool(_LOST_SESSION.fullmatch(said)))


def _sentence_in(value: Any, depth: int) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        folded = {key.lower(): member for key, member in value.items()}
        value = [folded.get(key) for key in _TELLING_KEYS]
    found = (_sentence_in(member, depth - 1) for member in value) if isinstance(value, list) and depth else ()
    return next(filter(None, found), "")
