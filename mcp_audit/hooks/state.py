"""The little that one run of a hook leaves for the next, in `state/hooks`. All of it may be deleted."""

import os
import re
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import NamedTuple

from mcp_audit.hooks.dialects.agent import ToolUse
from mcp_audit.log.event import Event, new_event
from mcp_audit.system.files import locked
from mcp_audit.units import format_time
from mcp_audit.wire import exact

_KEPT_SECONDS = 30 * 86400
_LOCK_TIMEOUT = 3
_ID_LENGTH = 36  # each note ends in the id of its call's event


class PriorCall(NamedTuple):
    is_reused: bool  # the call's id has been seen with other input
    event_id: str | None  # of the last report of the same tool with the same input


class _Noted(NamedTuple):
    """What one run of a hook has noted. All but the first and the last are digests."""

    role: str  # call, result or repeat
    stamp: str
    hook: str
    rules: str
    tool: str
    request_id: str


class Report(NamedTuple):
    request_id: str | None = None  # the event that began this call, if an earlier run of a hook wrote one
    is_repeat: bool = False  # another hook of ours has logged this very report
    has_same_rules: bool = False  # and judged it by the same rules


def note_report(home: str, use: ToolUse, event_id: str, hook: object, log: str, rules: str) -> Report:
    """Notice a report that two of our hooks get, and pair a result with its call if the agent gives no call ids.

    `hook` tells our hooks apart. Each line of the session's file is the digest of a call's input and a `_Noted`.
    """
    path = os.path.join(_folder(home), f"calls-unnumbered-v1-{_digest([use.session, log]).decode()}")
    call = [use.id, use.agent_name and use.agent_name.tool, use.server, _sorted(use.arguments)]
    content = _digest(call).decode()
    stamp, own, rules = (
        _digest(value).decode()[:12] for value in ([use.phase, use.reported_ms], hook, rules)
    )
    tool = _digest(use.tool).decode()[:12]
    with locked(path, _LOCK_TIMEOUT) as fd, open(fd, "r+b", closefd=False) as file:
        file.seek(0)
        seen = file.read().decode(errors="replace")
        lines = (line.split()[1:] for line in re.findall(f"{content} .*", seen))
        earlier = [_Noted(*fields) for fields in lines if len(fields) == len(_Noted._fields)]
        # Two like calls in one millisecond are two reports to each hook.
        same = [
            noted for noted in earlier if noted.stamp == stamp and (use.id or use.reported_ms is not None)
        ]
        logged = [noted for noted in same if noted.role != "repeat"]
        count = sum(noted.hook == own for noted in same)
        if count < len(logged):
            first = logged[count]
            role, report = "repeat", Report(first.request_id, True, first.rules == rules)
        elif use.phase == "pre":
            role, report = "call", Report()
        else:
            # The latest comes first, since a call that was refused never gets a result.
            answered = {noted.request_id for noted in earlier if noted.role == "result"}
            calls = [noted.request_id for noted in earlier if (noted.role, noted.tool) == ("call", tool)]
            role, report = "result", Report(next((id for id in reversed(calls) if id not in answered), None))
        noted = _Noted(role, stamp, own, rules, tool, report.request_id or event_id)
        file.write(f"\n{content} {' '.join(noted)}".encode())
    if not seen:
        _forget_old_sessions(home)
    return report


def note_call(home: str, use: ToolUse, event_id: str) -> PriorCall:
    """Each session has a file with a line per call, so the size of the log does not matter."""
    path = os.path.join(_folder(home), f"calls-v1-{_digest(use.session).decode()}")
    call_id, content = _digest(use.id), _digest([use.tool, use.server and "mcp", _sorted(use.arguments)])
    whole = _digest([content.decode(), use.server])
    with locked(path, _LOCK_TIMEOUT) as fd, open(fd, "r+b", closefd=False) as file:
        file.seek(0)
        seen = file.read()
        if not use.is_echo:
            file.write(b"\n%s=%s %s>%s" % (call_id, whole, content, event_id.encode()))
    if not seen:
        _forget_old_sessions(home)
    first = _after(seen, seen.find, call_id + b"=", len(whole)) if use.id else None
    return PriorCall(
        first not in (None, whole.decode()), _after(seen, seen.rfind, content + b">", len(event_id))
    )


def note_conversation(home: str, log: str, session: str, report: object, prompt_id: str | None) -> bool:
    """Note the prompt that a session now serves, if one is given. True if another hook has had the same `report`.

    `report` is what tells one report from another, or None if nothing does. It must not hold a prompt's words.
    """
    mark = _digest(report) if report else b"-"
    with locked(_prompts(home, log, session), _LOCK_TIMEOUT) as fd, open(fd, "r+b", closefd=False) as file:
        seen = file.read()
        if report and b"\n" + mark in seen:
            return True
        file.write(b"\n" + mark + (b" " + prompt_id.encode() if prompt_id else b""))
    if not seen:
        _forget_old_sessions(home)
    return False


def current_prompt(home: str, log: str, session: str) -> str | None:
    """The id of a session's latest prompt, for a report that does not name one."""
    with suppress(OSError), open(_prompts(home, log, session), "rb") as file:
        _, found, rest = file.read().rpartition(b" ")
        return rest.partition(b"\n")[0].decode(errors="replace") if found else None
    return None


def forget_calls(home: str, event_ids: Container[str]) -> None:
    """Drop the notes on erased calls, since their digests would confirm a guess at the arguments."""
    folder = _folder(home)
    for name in os.listdir(folder) if os.path.isdir(folder) else ():
        if not name.startswith("calls-"):
            continue
        with locked(os.path.join(folder, name), _LOCK_TIMEOUT) as fd, open(fd, "r+b", closefd=False) as file:
            notes = file.read().split(b"\n")
            kept = [note for note in notes if note[-_ID_LENGTH:].decode(errors="replace") not in event_ids]
            if kept != notes:
                file.seek(0)
                file.write(b"\n".join(kept))
                file.truncate()


def note_missed(home: str, cause: str) -> bool:
    """Remember a call that could not be recorded, for the next hook that can to say so. False if that fails too."""
    note = b"\n" + exact.dumps([format_time(time.time_ns()), cause]) + b"\n"
    with suppress(OSError), locked(_missed(home), 1) as fd:
        os.lseek(fd, 0, os.SEEK_END)
        return os.write(fd, note) == len(note)
    return False


@contextmanager
def missed_calls(home: str) -> Iterator[list[Event]]:
    """A `gap` event, if calls were missed. They are forgotten once the block has recorded it."""
    if not os.path.exists(_missed(home)) or not os.path.getsize(_missed(home)):
        yield []
        return
    with locked(_missed(home), _LOCK_TIMEOUT) as fd, open(fd, "r+b", closefd=False) as file:
        file.seek(0)
        missed = []
        for line in file:
            with suppress(ValueError):
                missed.append(exact.loads(line))
        gap = new_event("gap", source="hook", reason="hook_failed", hook_runs=len(missed))
        yield [gap | {"since": missed[0][0], "cause": missed[-1][1]}] if missed else []
        file.truncate(0)


def _after(seen: bytes, find: Callable[[bytes], int], mark: bytes, length: int) -> str | None:
    at = find(mark)
    return None if at < 0 else seen[at + len(mark) :][:length].decode(errors="replace")


def _sorted(value: object) -> object:
    if isinstance(value, dict):
        return {key: _sorted(value[key]) for key in sorted(value)}
    return list(map(_sorted, value)) if isinstance(value, list) else value


def _digest(value: object) -> bytes:
    return sha256(exact.dumps(value)).hexdigest()[:32].encode()


def _forget_old_sessions(home: str) -> None:
    with suppress(OSError), os.scandir(_folder(home)) as entries:
        for entry in entries:
            if entry.name.startswith("calls-") and entry.stat().st_mtime < time.time() - _KEPT_SECONDS:
                os.remove(entry.path)


def _folder(home: str) -> str:
    return os.path.join(home, "state", "hooks")


def _prompts(home: str, log: str, session: str) -> str:
    return os.path.join(_folder(home), f"calls-prompts-v1-{_digest([session, log]).decode()}")


def _missed(home: str) -> str:
    return os.path.join(_folder(home), "missed-v1")
