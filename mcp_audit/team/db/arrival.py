"""The little that must be read from a line before it is stored: its id, and its place in a chain. Pure."""

from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Annotated

import msgspec
import orjson

from mcp_audit.index.envelope import NAME_LIMIT, Envelope, read_envelope
from mcp_audit.log import chain
from mcp_audit.log.chain import ChainLink, link_after, link_of
from mcp_audit.log.event import decode_object

_LARGEST_N = 2**62


class Label(msgspec.Struct, gc=False):
    """The members of an `Envelope` that storing needs. They decode in a third of the time."""

    event_id: str = ""
    kind: str = ""
    method: str = ""
    source: str = ""
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class Arrival(msgspec.Struct, gc=False):
    line: bytes
    label: Label | Envelope  # its `event_id` is the line's SHA-256 if it has none that a database could hold
    link: ChainLink | None
    is_intact: bool  # its bytes have the hash that it names
    # It names the original's hash but cannot prove it: a cut copy, or a line of format 1 without its content.
    is_stub: bool = False

    @property
    def is_sample(self) -> bool:
        """Whether it is what `ship --test` sends, which is no line of a log."""
        return self.link is None and self.label.kind == "test"


_read_label = msgspec.json.Decoder(Label).decode


def arrivals_of(batch: Iterable[bytes]) -> list[Arrival]:
    arrivals = []
    link = None
    for line in batch:
        label: Label | Envelope
        try:
            label = _read_label(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            label = read_envelope(line)
        if not 0 < len(label.event_id) < NAME_LIMIT or "\0" in label.event_id:
            label.event_id = sha256(line).hexdigest()
        if link and (link := link_after(link, line)):
            arrivals.append(Arrival(line, label, link, True))
            continue
        link = link_of(line)
        is_cut = link is None and b'"stub":true' in line and bool(link := _link_of_stub(line))
        link = link if link and 0 < link.n < _LARGEST_N else None
        is_intact = link is not None and chain.is_intact(line)
        is_stub = is_cut or (link is not None and not is_intact and chain.is_stub(line))
        arrivals.append(Arrival(line, label, link, is_intact, is_stub))
    return arrivals


def _link_of_stub(line: bytes) -> ChainLink | None:
    event = decode_object(line) or {}
    try:
        ending = orjson.dumps({name: event[name] for name in ChainLink._fields})
    except (KeyError, TypeError):
        return None
    return link_of(b"," + ending[1:]) if event.get("stub") is True else None
