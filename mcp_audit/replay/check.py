"""The verdict that each recorded call would get."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from mcp_audit.hooks.judging import judge
from mcp_audit.log.event import Event
from mcp_audit.log.redaction import Redactor
from mcp_audit.policy.engine import Engine
from mcp_audit.policy.taint import Taint
from mcp_audit.policy.verdict import Call, Verdict
from mcp_audit.replay.calls import BadLine, Entry, Recorded
from mcp_audit.settings import Settings
from mcp_audit.system.disk import LocalDisk
from mcp_audit.wire import exact

_MASK = b"[REDACTED:"


class Checked(NamedTuple):
    id: str
    tool: str
    decision: str
    reason: str
    masked: tuple[str, ...] = ()  # arguments that the rules look at, but that the log no longer has whole
    is_call: bool = True

    def as_json(self) -> dict[str, Any]:
        item = {"id": self.id, "tool": self.tool, "decision": self.decision, "reason": self.reason}
        return item | ({"open": True, "masked": list(self.masked)} if self.masked else {})


class LoggedReplies(Taint):
    """The engine's `History`, as far as a log can tell it."""

    def pin_state(self, tool: str) -> None:
        return None


def check(
    entries: Iterable[Entry], settings: Settings, client: str | None, server: str | None
) -> Iterator[Checked]:
    """`client` and `server`, if given, take the place of those that the calls name."""
    engine, redactor = Engine(settings.access, LocalDisk()), Redactor(settings)
    histories: dict[str, LoggedReplies] = defaultdict(lambda: LoggedReplies(engine.taint_length))
    names = {key: name for key, name in (("client", client), ("server", server)) if name is not None}

    def history_of(event: Event | None) -> LoggedReplies | None:
        if not (event and engine.taint_length and event.get("source") in ("stdio", "http")):
            return None
        return histories[_tap_of(event)]

    for entry in entries:
        if isinstance(entry, BadLine):
            yield Checked(f"line-{entry.number}", "", "deny", f"{entry.cause} (parse_error)", is_call=False)
        elif isinstance(entry, Recorded):
            call = entry.call._replace(**names)  # type: ignore[arg-type]
            verdict, calls = (
                _judge_hook(entry, settings)
                if entry.hook
                else (engine.decide(call, history_of(entry.event)), [])
            )
            yield _checked(entry, verdict, calls or [call], redactor)
        elif entry.get("kind") in ("start", "end"):
            histories.pop(_tap_of(entry), None)
        elif (
            entry.get("direction") == "response"
            and not entry.get("synthetic")
            and (history := history_of(entry))
        ):
            history.remember(
                {"result": entry.get("result"), "params": entry.get("arguments"), "error": entry.get("error")}
            )


def _tap_of(event: Event) -> str:
    """An HTTP tap keeps one history for all its clients."""
    return str(event.get("server_name" if event.get("source") == "http" else "session_id"))


def _judge_hook(entry: Recorded, settings: Settings) -> tuple[Verdict, list[Call]]:
    assert entry.hook
    try:
        return judge(*entry.hook, settings)
    except ValueError as error:
        return Verdict("deny", "unreadable", str(error)), []


def _checked(entry: Recorded, verdict: Verdict, calls: list[Call], redactor: Redactor) -> Checked:
    read = {name.casefold() for name in verdict.read}
    read |= {name.partition(".")[0] for name in read}
    masked = {
        name: None
        for call in calls
        for name, value in (call.arguments.items() if isinstance(call.arguments, dict) else ())
        if read & {"*", name.casefold()} and _MASK in exact.dumps(value)
    }
    if _MASK.decode() in entry.call.name:
        masked["name"] = None
    reason = redactor.text(verdict.reason)
    if masked:
        reason += f" [open: the verdict may differ, because the log has masked {', '.join(masked)}]"
    if verdict.skipped:
        reason += f" [not checked here: {', '.join(verdict.skipped)}]"
    return Checked(entry.id, redactor.text(entry.call.name), verdict.verdict, reason, tuple(masked))
