"""Cutting the body of `POST /v1/events` into its events, each with its bytes as sent. Pure."""

import re
from collections.abc import Sequence
from itertools import islice

import msgspec

from mcp_audit.errors import AuditError

MAX_EVENTS = 10_000

_START = re.compile(rb'\s*+\{\s*+"events"\s*+:\s*+\[')
# The quantifiers are possessive and a string may lack its closing quote, so no byte is read twice.
_MARK = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)
_MAX_MARKS = 2_000_000


class TooLarge(AuditError):
    """The sender should try again with fewer or smaller events."""


class _Batch(msgspec.Struct):
    events: list[msgspec.Raw] | None


_decode = msgspec.json.Decoder(_Batch).decode


def split(body: bytes) -> list[bytes]:
    """Split a body into events. Only a bad envelope raises AuditError; an event that is not JSON is returned."""
    body = body.removeprefix(b"\xef\xbb\xbf")
    events: Sequence[bytes | msgspec.Raw]
    try:
        events = _decode(body).events or []
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        events = _by_brackets(body)
    if len(events) > MAX_EVENTS:
        raise TooLarge(f"a batch holds at most {MAX_EVENTS:,} events")
    return list(map(bytes, events))


def _by_brackets(body: bytes) -> list[bytes]:
    """Split by counting brackets, if an event is not strict JSON: a lone surrogate, a NUL, NaN, deep nesting."""
    opening = _START.match(body)
    events, depth, start = [], 0, opening.end() if opening else len(body)
    marks = _MARK.finditer(body, start)
    for mark in islice(marks, _MAX_MARKS):
        byte = body[mark.start()]
        if byte in b"[{":
            depth += 1
        elif depth:
            depth -= byte in b"]}"
        elif byte in b",]":
            if event := body[start : mark.start()].strip():
                events.append(event)
            start = mark.end()
            if byte in b"]" and body[start:].strip() == b"}":
                return events
            if byte in b"]":
                break
    else:
        if next(marks, None):
            raise TooLarge(
                f"a batch that is not strict JSON holds at most {_MAX_MARKS:,} strings and brackets"
            )
    raise AuditError('the body should be {"events":[…]}, and is something else or cut short')
