"""The hash chain. It lives in a line's last four members, so it can be followed without parsing JSON."""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import NamedTuple

from mcp_audit.log.ids import new_id

# Every chain ending fits in this many bytes.
LINK_SIZE = 256
NO_HASH = "0" * 64

_HASH_MEMBER = len(',"hash":""}') + 64
_LINK = re.compile(
    rb',"log_id":"([0-9a-f-]{36})","n":([0-9]{1,19}),"prev":"([0-9a-f]{64})","hash":"([0-9a-f]{64})"\}\Z'
)


class ChainLink(NamedTuple):
    log_id: str
    n: int
    prev: str
    hash: str


def new_chain() -> ChainLink:
    """What the first line of a new log follows."""
    return ChainLink(new_id(), 0, NO_HASH, NO_HASH)


def extend(head: ChainLink, events: Iterable[bytes]) -> tuple[list[bytes], ChainLink]:
    """Turn encoded events into the lines that follow `head`, newlines included; returns the new head too."""
    log_id, n, prev, last = head.log_id.encode(), head.n, head.prev.encode(), head.hash.encode()
    lines = []
    for event in events:
        n, prev = n + 1, last
        body = b'%b,"log_id":"%b","n":%d,"prev":"%b"' % (event[:-1], log_id, n, prev)
        last = sha256(body).hexdigest().encode()
        lines.append(b'%b,"hash":"%b"}\n' % (body, last))
    return lines, ChainLink(head.log_id, n, prev.decode(), last.decode())


def link_of(line: bytes) -> ChainLink | None:
    """What a line, without its newline, says of its place in the chain."""
    match = _LINK.search(line[-LINK_SIZE:].removesuffix(b"\r"))
    return (
        ChainLink(match[1].decode(), int(match[2]), match[3].decode(), match[4].decode()) if match else None
    )


def is_intact(line: bytes) -> bool:
    """Whether a line, without its newline, is what its own hash says."""
    line = line.removesuffix(b"\r")
    return line.endswith(b',"hash":"%b"}' % sha256(line[:-_HASH_MEMBER]).hexdigest().encode())
