"""The Python SDK, which `mcp_audit` exports. It has no daemon: it reads the config and appends to the log."""

import asyncio
import math
import os
from collections import OrderedDict
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import asdict, dataclass, field, is_dataclass
from enum import Enum
from functools import cache
from itertools import islice
from typing import Any, Literal, cast

from mcp_audit import diagnostics, journal
from mcp_audit.config.load import load_settings
from mcp_audit.effects.call import BUILTIN, Call
from mcp_audit.errors import AuditError
from mcp_audit.join.following import refresh_if_due
from mcp_audit.log import reading
from mcp_audit.log.event import Event
from mcp_audit.log.ids import new_id
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.session_keys import SessionKeys, usable_id
from mcp_audit.pipeline.conversation import prompt_event
from mcp_audit.pipeline.events import Caller, machine_fields, reply_event, request_event, verdict_fields
from mcp_audit.pipeline.recording import Pipeline
from mcp_audit.pipeline.verdicts import decide, engine_for, with_session
from mcp_audit.policy import verdict as policy_verdict
from mcp_audit.settings import Settings
from mcp_audit.system.ancestry import own_key
from mcp_audit.system.disk import LocalDisk
from mcp_audit.wire.jsonrpc import TOOL_CALL

StrPath = str | os.PathLike[str]

_MAX_DEPTH = 200
_MOST_SESSIONS = 10_000

_prompt_ids: OrderedDict[str, str] = OrderedDict()  # of each session's latest prompt


@dataclass(frozen=True)
class Verdict:
    """What the access rules say about an action. It is true only if the action is allowed."""

    verdict: Literal["allow", "ask", "deny"]
    rule: str
    reason: str
    policy_hash: str = ""
    checks: tuple[str, ...] = ()  # the checks that ran
    skipped: tuple[str, ...] = ()  # those that need a live connection
    justification: str | None = None
    # For `record`: which kind of rule refused, and the folder in which the action was judged.
    _code: int = field(default=policy_verdict.POLICY_CODE, repr=False, compare=False)
    _folder: str | None = field(default=None, repr=False, compare=False)

    @property
    def allowed(self) -> bool:
        return self.verdict == "allow"

    def __bool__(self) -> bool:
        return self.allowed

    def raise_if_denied(self) -> None:
        """Raise `Denied` unless the action is allowed. That includes `ask`, since nobody has said yes."""
        if not self.allowed:
            raise Denied(self)


class Denied(Exception):
    """The access rules do not allow an action; `verdict` says why."""

    def __init__(self, verdict: Verdict) -> None:
        super().__init__(verdict)
        self.verdict = verdict

    def __str__(self) -> str:
        return "a person must approve this: " * (self.verdict.verdict == "ask") + self.verdict.reason


def verify_intent(
    action: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    justification: str | None = None,
    session_id: str | None = None,
    client_id: str = "sdk",
    cwd: StrPath | None = None,
    policy: StrPath | None = None,
    config: StrPath | None = None,
) -> Verdict:
    """Ask the access rules about an action. Nothing is run or recorded; with no rules, all is allowed.

    `action` is `run_command`, `read_file`, `write_file`, `fetch`, `mcp:SERVER/TOOL` or a name of your own.
    `justification` has no effect on the verdict, but is logged if you pass the verdict to `record`.
    `session_id` is the one that you give `record`, for rules about the session's earlier results.
    Raises `AuditError` if the config or the policy does not load.
    """
    settings = load_settings(_path(config), policy=_path(policy))
    refresh_if_due(settings)
    call = _call(action, arguments, client_id, cwd)
    with with_session(settings, _keys(session_id), call) as judged:
        said = decide(engine_for(settings, "sdk"), judged)
    answer, reason = cast(Any, said.verdict), Redactor(settings).text(said.reason)
    details = said.policy_hash, said.checks, said.skipped, justification
    return Verdict(answer, said.rule, reason, *details, _code=said.code, _folder=call.project)


def record(
    action: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    result: Any = None,
    error: str | BaseException | None = None,
    duration_ms: float | None = None,
    verdict: Verdict | None = None,
    session_id: str | None = None,
    client_id: str = "sdk",
    log: StrPath | None = None,
    config: StrPath | None = None,
) -> str:
    """Append an action to the log, redacted, and return its event id.

    With `result` or `error`, a second event has the outcome. Raises `AuditError` if it cannot be recorded.
    """
    settings = load_settings(_path(config), log=_path(log), cached=True)
    call = _call(action, arguments, client_id, None if verdict is None else verdict._folder)
    session = _plain(session_id) or _session_of(os.getpid())
    caller = Caller("sdk", session, call.client, call.server, call.project, _prompt_ids.get(session))
    request = request_event(caller, call)
    request |= machine_fields()
    if verdict is not None:
        said = verdict.verdict, verdict.rule, verdict.reason, verdict.policy_hash, verdict._code
        request |= verdict_fields(policy_verdict.Verdict(*said, verdict.checks, verdict.skipped))
        if verdict.justification:
            request["justification"] = _plain(verdict.justification)
    events = [request]
    if result is not None or error is not None:
        failure = f"{type(error).__name__}: {error}" if isinstance(error, BaseException) else _plain(error)
        events.append(reply_event(request, _plain(result), failure, _plain(duration_ms)))
    _append(settings, call.server, events, session_id)
    return request["event_id"]


def record_prompt(
    text: str,
    *,
    session_id: str | None = None,
    client_id: str = "sdk",
    log: StrPath | None = None,
    config: StrPath | None = None,
) -> str:
    """Append what the user asked for to the log, redacted, and return its event id.

    The session's later actions are logged as serving it. Raises `AuditError` if it cannot be recorded.
    """
    if not isinstance(text, str):
        raise AuditError(f"a prompt must be text, not {type(text).__name__}")
    settings = load_settings(_path(config), log=_path(log), cached=True)
    session = _plain(session_id) or _session_of(os.getpid())
    caller = Caller("sdk", session, _plain(client_id), BUILTIN, os.path.abspath(LocalDisk().cwd))
    event = prompt_event(caller, _plain(text)) | machine_fields()
    _append(settings, BUILTIN, [event], session_id)
    _prompt_ids[session] = event["event_id"]
    _prompt_ids.move_to_end(session)
    if len(_prompt_ids) > _MOST_SESSIONS:
        _prompt_ids.popitem(last=False)
    return event["event_id"]


def _append(settings: Settings, server: str, events: list[Event], session_id: str | None) -> None:
    lines: list[Event] = []
    pipeline = Pipeline(settings, server, lines.append, keys=_keys(session_id))
    for event in events:
        pipeline.add(event)
    pipeline.close()
    try:
        journal.append(settings, lines)
    except OSError as failure:
        raise AuditError(f"cannot write {settings.log_path}: {failure.strerror or failure}") from failure
    finally:
        diagnostics.flush()


def read_events(log: StrPath | None = None, *, config: StrPath | None = None) -> Iterator[dict[str, Any]]:
    """Every event of a log, oldest first and across rotations. Lines torn by a crash are passed over."""
    path = _path(log) or load_settings(_path(config)).log_path
    if log and not os.path.exists(path):
        raise AuditError(f"{path}: no such log")
    return cast(Iterator[dict[str, Any]], reading.read_events(path))


async def verify_intent_async(
    action: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    justification: str | None = None,
    session_id: str | None = None,
    client_id: str = "sdk",
    cwd: StrPath | None = None,
    policy: StrPath | None = None,
    config: StrPath | None = None,
) -> Verdict:
    """`verify_intent` in a thread."""
    return await asyncio.to_thread(
        verify_intent,
        action,
        arguments,
        justification=justification,
        session_id=session_id,
        client_id=client_id,
        cwd=cwd,
        policy=policy,
        config=config,
    )


async def record_async(
    action: str,
    arguments: Mapping[str, Any] | None = None,
    *,
    result: Any = None,
    error: str | BaseException | None = None,
    duration_ms: float | None = None,
    verdict: Verdict | None = None,
    session_id: str | None = None,
    client_id: str = "sdk",
    log: StrPath | None = None,
    config: StrPath | None = None,
) -> str:
    """`record` in a thread."""
    return await asyncio.to_thread(
        record,
        action,
        arguments,
        result=result,
        error=error,
        duration_ms=duration_ms,
        verdict=verdict,
        session_id=session_id,
        client_id=client_id,
        log=log,
        config=config,
    )


async def record_prompt_async(
    text: str,
    *,
    session_id: str | None = None,
    client_id: str = "sdk",
    log: StrPath | None = None,
    config: StrPath | None = None,
) -> str:
    """`record_prompt` in a thread."""
    return await asyncio.to_thread(
        record_prompt, text, session_id=session_id, client_id=client_id, log=log, config=config
    )


async def read_events_async(
    log: StrPath | None = None, *, config: StrPath | None = None
) -> AsyncIterator[dict[str, Any]]:
    """`read_events`, a batch at a time in a thread."""
    events = await asyncio.to_thread(read_events, log, config=config)
    while batch := await asyncio.to_thread(list, islice(events, 256)):
        for event in batch:
            yield event


def _call(action: str, arguments: Any, client_id: str, cwd: StrPath | None) -> Call:
    if not isinstance(action, str) or not action:
        raise AuditError("the action must be a name, such as run_command or mcp:SERVER/TOOL")
    folder = os.path.abspath(cwd or LocalDisk().cwd)
    call = Call(_plain(client_id), BUILTIN, TOOL_CALL, action, _plain(arguments), project=folder)
    if not action.startswith("mcp:"):
        return call._replace(cwd=folder, is_builtin=True)
    server, _, tool = action[4:].rpartition("/")
    if not server or not tool:
        raise AuditError(f"write an MCP tool as mcp:SERVER/TOOL, not {action!r}")
    return call._replace(server=server, name=tool)


def _plain(value: Any, depth: int = 0) -> Any:
    """JSON's own types only, which are all that rules and redaction look into."""
    if depth > _MAX_DEPTH:
        raise AuditError(f"the value is nested more than {_MAX_DEPTH} deep, or holds itself")
    if value is None or type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value)):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    elif hasattr(type(value), "model_dump"):
        value = value.model_dump(by_alias=True, exclude_none=True)
    elif isinstance(value, Enum):
        return _plain(value.value, depth + 1)
    if isinstance(value, Mapping):
        return {str(key): _plain(member, depth + 1) for key, member in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(item, depth + 1) for item in value]
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _path(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)


def _keys(session_id: str | None) -> SessionKeys:
    return SessionKeys(usable_id(_plain(session_id)), _key_of(os.getpid()))


@cache
def _key_of(pid: int) -> str:
    """The program that uses the SDK is the agent, so the taps that it starts have the same key."""
    return own_key()


@cache
def _session_of(pid: int) -> str:
    """One for each process, forked ones included."""
    return new_id()
