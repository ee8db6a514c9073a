"""Cutting the body of `POST /v1/events` into its events, each with its bytes as sent. Pure."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import islice

import msgspec

from mcp_audit.errors import AuditError

MAX_EVENTS = 10_000

_START = re.compile(rb'\s*+\{\s*+"events"\s*+:\s*+\[')
# The quantifiers are possessive and a string may lack its closing quote, so no byte is read twice.
_MARK = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)
_MAX_MARKS = 2_000_000
_TOO_MANY = f"a batch holds at most {MAX_EVENTS:,} events"
# A body with no more commas has no more events, and a list of that many takes only a few megabytes.
_FEW_COMMAS = 100_000


class TooLarge(AuditError):
    """The sender should try again with fewer or smaller events."""


class _Batch(msgspec.Struct):
    events: msgspec.Raw


_decode_batch = msgspec.json.Decoder(_Batch).decode
_decode_events = msgspec.json.Decoder(list[msgspec.Raw] | None).decode


def split(body: bytes) -> list[bytes]:
    """Split a body into events. Only a bad envelope raises AuditError; an event that is not JSON is returned."""
    events: Sequence[bytes | msgspec.Raw]
    try:
        array = _decode_batch(body).events
        if body.count(b",") > _FEW_COMMAS and _has_too_many(array):
            raise TooLarge(_TOO_MANY)
        events = _decode_events(array) or []
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        events = _by_brackets(body)
    if len(events) > MAX_EVENTS:
        raise TooLarge(_TOO_MANY)
    return list(map(bytes, events))


def _has_too_many(array: msgspec.Raw) -> bool:
    try:
        msgspec.json.decode(array, type=_overlong_array())
    except msgspec.ValidationError:
        return False
    return True


@cache
def _overlong_array() -> type[msgspec.Struct]:
    """A type that only an array of too many events fits. Its decoder skips the rest without building them."""
    fields = [(f"event_{number}", msgspec.Raw) for number in range(MAX_EVENTS + 1)]
    return msgspec.defstruct("OverlongArray", fields, array_like=True)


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
            if len(events) > MAX_EVENTS:
                raise TooLarge(_TOO_MANY)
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
