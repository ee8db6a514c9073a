"""When a server or an agent last appeared in a log, found without parsing every line."""

from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.log.event import decode
from mcp_audit.log.reading import read_blocks
from mcp_audit.wire import exact


class SourceFilter(NamedTuple):
    """The field values that identify one server's or agent's lines. None matches any value."""

    server_name: str | None
    client_id: str | None
    source: str
    direction: str  # a tap logs the client's side even if the server never starts


def last_heard(log_path: str, source_filters: Collection[SourceFilter]) -> dict[SourceFilter, str]:
    times: dict[SourceFilter, str] = {}
    # Another check reports a log that cannot be read.
    with suppress(AuditError, OSError):
        for block, _ in read_blocks(log_path) if source_filters else ():
            times |= {
                source_filter: time
                for source_filter in source_filters
                if (time := _last_in(block, source_filter))
            }
    return times


def _last_in(block: bytes, source_filter: SourceFilter) -> str | None:
    fields = {name: value for name, value in source_filter._asdict().items() if value is not None}
    marks = [exact.dumps({name: value})[1:-1] for name, value in fields.items()]
    end = len(block) if all(mark in block for mark in marks) else 0
    while (at := block.rfind(marks[0], 0, end)) >= 0:
        end = block.rfind(b"\n", 0, at) + 1
        line = block[end : block.index(b"\n", at)]
        event = decode(line) if all(mark in line for mark in marks) else None
        if event and fields.items() <= event.items() and not event.get("synthetic"):
            return str(event.get("timestamp"))
    return None
