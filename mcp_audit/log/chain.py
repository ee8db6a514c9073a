"""The hash chain. It lives in a line's last members, so it can be followed and checked without parsing JSON.

A line has three forms, all with the same hash:

    hashed    {envelope,kept members                        ,"content_hash":"…",link
    whole     {envelope,"kept":{kept members},"salt":"…",…  ,"content_hash":"…",link,"hash":"…"}
    detached  {envelope,kept members,"content":"erased"     ,"content_hash":"…",link,"hash":"…"}

The content is all that stands between the envelope and `content_hash`, which is its digest. The salt goes with it,
so the digest cannot confirm a guess. A line that has no `content_hash` is hashed as it stands: either it never had
content, or it is of format 1. `log.content` says which fields are content.
"""

import os
import re
from binascii import hexlify
from codecs import BOM_UTF8
from collections.abc import Iterable
from hashlib import sha256
from typing import Literal, NamedTuple, cast

from mcp_audit.log.ids import new_id

Removal = Literal["erased", "expired", "withheld"]

# Every chain ending fits in this many bytes. They are the same in the whole and the detached form of a line.
LINK_SIZE = 256
# `extend` makes an event at most this much longer.
GROWTH = LINK_SIZE + 128
NO_HASH = "0" * 64
# The members that `extend` adds to an event.
FIELDS = frozenset({"kept", "salt", "content_hash", "log_id", "n", "prev", "hash"})

_SALT_BYTES = 16
_TAB = ord("\t")
_SALT, _KEPT = b',"salt":"', b',"kept":{'
_HASH_MEMBER = len(',"hash":""}') + 64
_DIGEST_MEMBER = len(',"content_hash":""') + 64
_DIGEST = re.compile(rb',"content_hash":"([0-9a-f]{64})"')
_SALT_MEMBER = re.compile(rb',"salt":"[0-9a-f]{32}"')
_REMOVAL = re.compile(rb',"content":"(erased|expired|withheld)"\Z')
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
    """Turn encoded events into the lines that follow `head`, newlines included; returns the new head too.

    An encoded event is compact JSON with a tab before the comma at which its content begins.
    """
    events, n, prev, last = list(events), head.n, head.prev.encode(), head.hash.encode()
    link = b',"log_id":"%b","n":%%d,"prev":"%%b"' % head.log_id.encode()
    digest_and_link = b',"content_hash":"%b"' + link
    salts = hexlify(os.urandom(_SALT_BYTES * len(events)), b" ", _SALT_BYTES).split()
    lines = []
    for event, salt in zip(events, salts, strict=True):
        n, prev = n + 1, last
        envelope, _, content = event.partition(b"\t")
        if not content:
            hashed = envelope = event[:-1]
            ending = link % (n, prev)
        else:
            if _TAB in content:
                kept, _, content = content.partition(b"\t")
                hashed = _unwrapped(envelope + kept)
                content = b'%b,"salt":"%b"%b' % (kept, salt, content[:-1])
            else:
                hashed, content = envelope, b',"salt":"%b"%b' % (salt, content[:-1])
            ending = digest_and_link % (hexlify(sha256(content).digest()), n, prev)
        last = hexlify(sha256(hashed + ending).digest())
        lines.append(b"".join((envelope, content, ending, b',"hash":"', last, b'"}\n')))
    return lines, ChainLink(head.log_id, n, prev.decode(), last.decode())


def encoded_again(line: bytes) -> bytes | None:
    """A whole line as `extend` takes it, with its place in the chain as `origin`. None for a line of another form."""
    end = line.rfind(b',"content_hash":"', -GROWTH)
    link = _LINK.match(line, end + _DIGEST_MEMBER) if end > 0 else None
    salt = link and _SALT_MEMBER.match(line, max(line.find(_SALT), 0), end)
    if not (link and salt) or _TAB in line:
        return None
    envelope, has_kept, kept = line[: salt.start()].partition(_KEPT)
    if b',"origin":' in envelope:
        return None
    origin = b',"origin":{"log_id":"%b","n":%b,"hash":"%b"}' % link.group(1, 2, 4)
    return b"".join(
        (envelope, origin, has_kept and b"\t" + has_kept, kept, b"\t", line[salt.end() : end], b"}")
    )


def link_of(line: bytes) -> ChainLink | None:
    """What a line, without its newline, says of its place in the chain."""
    match = _LINK.search(line[-LINK_SIZE:].removesuffix(b"\r"))
    return (
        ChainLink(match[1].decode(), int(match[2]), match[3].decode(), match[4].decode()) if match else None
    )


def is_intact(line: bytes) -> bool:
    """Whether a line, without its newline, is what its own hash says. Its content may have been detached."""
    line = line.removesuffix(b"\r")
    return line.endswith(b',"hash":"%b"}' % _hash_of(line).encode())


def link_after(last: ChainLink, line: bytes) -> ChainLink | None:
    """The link of a line that is intact and follows `last`, as nearly all do. This is quicker than `link_of`."""
    log_id, n, digest = last.log_id, last.n + 1, _hash_of(line)
    ending = f',"log_id":"{log_id}","n":{n},"prev":"{last.hash}","hash":"{digest}"}}'
    return ChainLink(log_id, n, last.hash, digest) if digest and line.endswith(ending.encode()) else None


def removal_of(line: bytes) -> Removal | None:
    """Why a line has no content; None if none was taken from it. It is for `verify` to check the claim."""
    found = _removal_before(line, _ending_at(line))
    return cast(Removal, found[1].decode()) if found else None


def is_stub(line: bytes) -> bool:
    """Whether a line's content was taken although its hash covers that, so that it can no longer be checked."""
    return removal_of(line) is not None and not _DIGEST.match(line, _ending_at(line)) and not is_intact(line)


def was_edited(line: bytes) -> bool:
    """Whether a line has a hash that it does not match. Whether a stub is genuine, only `verify` can tell."""
    line = line.removeprefix(BOM_UTF8)
    return link_of(line) is not None and not is_intact(line) and not is_stub(line)


def detached(line: bytes, why: Removal, keep_size: bool) -> bytes | None:
    """The detached form of a line that has a `content_hash`; else None. A detached line keeps its first reason."""
    end = _ending_at(line)
    if not _DIGEST.match(line, end):
        return None
    if (salt := line.find(_SALT, 0, end)) >= 0:
        start = _unwrapped(line[:salt]) + removal_member(why)
    elif _removal_before(line, end):
        start = line[:end].rstrip(b" ")
    else:
        return None
    return (start.ljust(end) if keep_size else start) + line[end:]


def removal_member(why: Removal) -> bytes:
    return b',"content":"%b"' % why.encode()


def _hash_of(line: bytes) -> str:
    """The hash that a line should have; "" if its content is not what `content_hash` says."""
    end = line.rfind(b',"log_id":"', -LINK_SIZE) - _DIGEST_MEMBER
    digest = _DIGEST.match(line, end) if end > 0 else None
    if not digest:
        return sha256(line[:-_HASH_MEMBER]).hexdigest()
    if (salt := line.find(_SALT, 0, end)) >= 0:
        kept = line.find(_KEPT, 0, salt)
        if hexlify(sha256(line[salt if kept < 0 else kept : end]).digest()) != digest[1]:
            return ""
        envelope = line[:salt] if kept < 0 else _unwrapped(line[:salt])
    elif removal := _removal_before(line, end):
        envelope = line[: removal.start()]
    else:
        return ""
    return sha256(envelope + line[end:-_HASH_MEMBER]).hexdigest()


def _unwrapped(start: bytes) -> bytes:
    """The start of a line up to its salt, with the members of `kept` in the place of `kept`."""
    envelope, _, members = start.partition(_KEPT)
    return b"%b,%b" % (envelope, members[:-1]) if members else start


def _ending_at(line: bytes) -> int:
    """Where `content_hash` begins, or else the link, or else the closing brace."""
    link = _LINK.search(line, max(len(line) - LINK_SIZE, 0), len(line) - line.endswith(b"\r"))
    if not link:
        return max(line.rfind(b"}"), 0)
    digest_at = link.start() - _DIGEST_MEMBER
    return digest_at if digest_at > 0 and _DIGEST.match(line, digest_at) else link.start()


def _removal_before(line: bytes, end: int) -> re.Match[bytes] | None:
    if line[end - 1 : end] == b" ":
        end = len(line[:end].rstrip(b" "))
    return _REMOVAL.search(line, max(end - len(removal_member("withheld")), 0), end)
