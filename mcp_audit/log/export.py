"""Exporting one session of our own log as a sealed receipt."""

import os
from typing import NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event, decode
from mcp_audit.log.reading import read_lines
from mcp_audit.log.sealed import Sealer, file_name, link_in, unlinked
from mcp_audit.log.verify import verify
from mcp_audit.settings import Settings
from mcp_audit.wire import exact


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
    events: list[Event] | None = None,
) -> Exported:
    """Write a session's receipt. `out` is a folder or a .jsonl file.

    `events` are those of a session that the index has joined. Without them, `session` is a `session_id` or its start.
    """
    if events is None:
        session, events = _events_of(settings.log_path, session)
    is_whole = verify(settings.log_path, settings.sign_key).ok
    if not (is_whole or force):
        raise BrokenLog(
            f"{settings.log_path} does not verify, and a signature would hide that; see `mcp-audit verify`, "
            "or pass --force for a receipt that says so"
        )
    path = (
        out
        if out.lower().endswith(".jsonl") and not os.path.isdir(out)
        else os.path.join(out, file_name(session))
    )
    sealer, subject = Sealer(settings, key), {"session_id": session}
    earlier = sealer.reopen(path, subject)
    if earlier and len(earlier.events) > len(events):
        raise AuditError(
            f"{path} has events that the log no longer has; it was left alone. Choose another --out"
        )
    copies = [unlinked(event) | {"origin": link_in(event)} for event in events]
    if not earlier or earlier.events != copies or earlier.header.get("log_verified") != is_whole:
        sealer.seal(path, subject, copies, earlier, log_verified=is_whole)
    kinds = [event.get("kind") for event in events]
    has_ended = kinds.count("end") >= max(kinds.count("start"), 1)
    return Exported(session, path, len(events), has_ended, is_whole, sealer.public_key)


def _events_of(log_path: str, start: str) -> tuple[str, list[Event]]:
    member = b'"session_id":' + exact.dumps(start)[:-1]
    sessions: dict[str, list[Event]] = {}
    for line, _ in read_lines(log_path) if start else ():
        event = decode(line) if member in line else None
        if event and isinstance(session := event.get("session_id"), str) and session.startswith(start):
            sessions.setdefault(session, []).append(event)
    if start in sessions or len(sessions) == 1:
        session = start if start in sessions else next(iter(sessions))
        return session, sessions[session]
    if sessions:
        raise AuditError(f'{len(sessions)} sessions begin with "{start}"; give more of the id')
    raise AuditError(f'no session "{start}" in {log_path}; `mcp-audit sessions` lists them')
