"""Finding where a log file's chain ends, whatever a crash or another program left after it."""

import os
from hashlib import sha256
from typing import NamedTuple

from mcp_audit.log import chain, reading, segments
from mcp_audit.log.event import Event, decode, new_event

_BLOCK = 1024 * 1024


class Tail(NamedTuple):
    head: chain.ChainLink | None  # None if no line is chained
    needs_newline: bool
    fence: Event | None  # the `torn` line to write next


def read_at(fd: int, offset: int, size: int) -> bytes:
    os.lseek(fd, offset, os.SEEK_SET)
    return os.read(fd, size)


def find_tail(fd: int, size: int) -> Tail:
    if not size:
        return Tail(None, False, None)
    ending = read_at(fd, max(0, size - chain.LINK_SIZE), chain.LINK_SIZE)
    if ending.endswith(b"\n") and (link := chain.link_of(ending[:-1])):
        return Tail(link, False, None)
    head, end = _last_link(fd, size)
    if ending.endswith(b"\n"):
        return Tail(head, False, None)
    # A crash while fencing can leave several torn lines in a row.
    start = end if head else _line_start(fd, size)
    rest = read_at(fd, start, size - start).split(b"\n")
    if chain.is_intact(rest[-1]):
        return Tail(chain.link_of(rest[-1]), True, None)
    torn = [line for line in rest if decode(line) is None]
    fence = new_event("torn", bytes=sum(map(len, torn)), sha256=[sha256(line).hexdigest() for line in torn])
    return Tail(head, True, fence if torn else None)


def last_link_of(old: segments.Segment) -> chain.ChainLink | None:
    last = None
    file = segments.open_file(old.path)
    if file is None:
        return None
    with file:
        try:
            for block in reading.blocks_of(old.path, file):
                last = next(filter(None, map(chain.link_of, reversed(block.split(b"\n")))), last)
        except reading.DamagedSegment:
            return None
    return last


def _last_link(fd: int, size: int) -> tuple[chain.ChainLink | None, int]:
    """The last chained line that has its newline, and the offset after it."""
    for end in range(size, 0, -_BLOCK):
        start = max(0, end - _BLOCK - chain.LINK_SIZE)
        block = read_at(fd, start, end - start)
        if b',"log_id":"' not in block:
            continue
        newline = len(block)
        while (newline := block.rfind(b"\n", 0, newline)) >= 0:
            if link := chain.link_of(block[max(0, newline - chain.LINK_SIZE) : newline]):
                return link, start + newline + 1
    return None, 0


def _line_start(fd: int, size: int) -> int:
    for end in range(size, 0, -_BLOCK):
        start = max(0, end - _BLOCK)
        if newline := read_at(fd, start, end - start).rfind(b"\n") + 1:
            return start + newline
    return 0
