"""Exporting one session of our own log as a sealed receipt."""

import os
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.log import chain
from mcp_audit.log.content import encode
from mcp_audit.log.event import Event, decode
from mcp_audit.log.reading import read_lines
from mcp_audit.log.sealed import SealedLog, Sealer, file_name, link_in, unlinked
from mcp_audit.log.verify import verify
from mcp_audit.settings import Settings
from mcp_audit.system.files import private_dir
from mcp_audit.wire import exact

_START_OR_END = re.compile(rb'"kind":"(start|end)"')


class Exported(NamedTuple):
    session_id: str
    path: str
    events: int
    ended: bool  # it has the `end` line of each connection
    log_verified: bool
    public_key: str


class BrokenLog(AuditError):
    pass


def export_session(
    settings: Settings,
    session: str,
    out: str,
    key: str | None,
    force: bool,
    lines: Iterable[bytes] | None = None,
    is_whole: bool | None = None,
) -> Exported:
    """Write a session's receipt. `out` is a folder or a .jsonl file.

    `lines` are those of a session that the index has joined. Without them, `session` is a `session_id` or its start.
    For lines from a team server, `is_whole` stands in for verifying this machine's log.
    """
    if lines is None:
        session = _connection_named(settings.log_path, session)
        lines = (
            line for line, event in _lines_like(settings.log_path, session) if event["session_id"] == session
        )
    if is_whole is None:
        is_whole = verify(settings.log_path, settings.sign_key).ok
    if not (is_whole or force):
        raise BrokenLog(
            f"{settings.log_path} does not verify, and a signature would hide that; see `mcp-audit verify`, "
            "or pass --force for a receipt that says so"
        )
    names_file = out.lower().endswith(".jsonl") and not os.path.isdir(out)
    path = out if names_file else os.path.join(out, file_name(session))
    sealer, subject = Sealer(settings, key), {"session_id": session}
    earlier = sealer.reopen(path, subject)
    kinds: Counter[bytes] = Counter()
    folder = os.path.dirname(os.path.abspath(path))
    private_dir(folder)
    # A receipt's first line has the number of events, so they wait in a file until all are counted.
    with tempfile.TemporaryFile(dir=folder) as copies:
        for line in lines:
            # A line that has passed verification need not be parsed to be copied.
            if copy := (is_whole and chain.encoded_again(line)) or _parsed_copy(line):
                kind = _START_OR_END.search(copy.partition(b"\t")[0])
                kinds[kind[1] if kind else b""] += 1
                copies.write(copy + b"\n")
        count = kinds.total()
        if earlier and earlier.size > count:
            raise AuditError(
                f"{path} has events that the log no longer has; it was left alone. Choose another --out"
            )
        is_alike = earlier and earlier.size == count and earlier.header.get("log_verified") == is_whole
        if not (earlier and is_alike and _has_same_events(earlier, copies)):
            sealer.seal(path, subject, _from_start(copies), count, earlier, log_verified=is_whole)
    has_ended = kinds[b"end"] >= max(kinds[b"start"], 1)
    return Exported(session, path, count, has_ended, is_whole, sealer.public_key)


def _parsed_copy(line: bytes) -> bytes | None:
    """A line as an encoded event that names its place in the log."""
    event = decode(line)
    return encode(unlinked(event) | {"origin": link_in(event)}) if event else None


def _from_start(copies: IO[bytes]) -> Iterator[bytes]:
    copies.seek(0)
    return (line[:-1] for line in copies)


def _has_same_events(earlier: SealedLog, copies: IO[bytes]) -> bool:
    return all(old == decode(new) for old, new in zip(earlier.events(), _from_start(copies), strict=False))


def _lines_like(log_path: str, start: str) -> Iterator[tuple[bytes, Event]]:
    """The lines whose `session_id` begins with `start`."""
    member = b'"session_id":' + exact.dumps(start)[:-1]
    for line, _ in read_lines(log_path) if start else ():
        event = decode(line) if member in line else None
        if event and isinstance(session := event.get("session_id"), str) and session.startswith(start):
            yield line, event


def _connection_named(log_path: str, start: str) -> str:
    sessions = set()
    for _, event in _lines_like(log_path, start):
        if event["session_id"] == start:
            return start
        sessions.add(str(event["session_id"]))
    if len(sessions) == 1:
        return sessions.pop()
    if sessions:
        raise AuditError(f'{len(sessions)} sessions begin with "{start}"; give more of the id')
    raise AuditError(f'no session "{start}" in {log_path}; `mcp-audit sessions` lists them')
