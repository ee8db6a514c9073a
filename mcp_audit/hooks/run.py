"""One run of a hook: a payload in, lines in the log, and exactly one answer out, whatever goes wrong."""

import os
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from mcp_audit import diagnostics, journal
from mcp_audit.config.load import load_settings, may_block
from mcp_audit.detection.triage import DetectorInput, Unparsed
from mcp_audit.effects.call import BUILTIN, Call
from mcp_audit.errors import AuditError
from mcp_audit.hooks import events, state
from mcp_audit.hooks.actions import call_of
from mcp_audit.hooks.dialects import NAMES, agent_named, conversation_kind, sender_of
from mcp_audit.hooks.dialects.agent import CONVERSATION_KINDS, Payload, ToolUse
from mcp_audit.hooks.options import HookOptions
from mcp_audit.log import owed
from mcp_audit.log.event import Event
from mcp_audit.log.session_keys import SessionKeys, usable_id
from mcp_audit.pipeline.events import Caller, machine_fields, unparsed_event, verdict_fields
from mcp_audit.pipeline.recording import Pipeline
from mcp_audit.policy.verdict import Verdict
from mcp_audit.settings import MIB, Settings, absolute, defaults, home_dir
from mcp_audit.system.ancestry import starter_key
from mcp_audit.text import shorten, visible
from mcp_audit.wire import exact

# A payload with this member is `hook install` trying the hook; no model can put it there.
TRIAL = "mcp_audit_trial"
TRIAL_PASSED = "the hook works"

_MAX_PAYLOAD = 256 * MIB
# In these phases the hook only records, so nothing that fails in one may block.
_ONLY_RECORDED = ("post", "other", *CONVERSATION_KINDS)


class HookRun:
    def __init__(self, options: HookOptions) -> None:
        self._options = options
        self._agent = agent_named(options.agent if options.agent in NAMES else "claude")
        self._phase = options.event
        self._settings: Settings | None = None
        self._load_error: AuditError | None = None
        self._must_block = options.policy is not None or options.fail_closed
        self._is_trial = self._is_recorded = False
        self._ending = threading.Lock()
        self._began = time.monotonic()
        self._timer: threading.Timer | None = None

    def run(self, mistake: str | None) -> NoReturn:
        if self._options.home:
            os.environ["MCP_AUDIT_HOME"] = self._options.home
        if not mistake:
            self._set_deadline(float(self._options.deadline))
        try:
            self._end(*self._handle(mistake))
        except (AuditError, OSError) as error:
            self._fail(str(error))
        except BaseException as error:
            self._fail(f"internal error: {error!r}")

    def _set_deadline(self, seconds: float) -> None:
        if self._timer:
            self._timer.cancel()
        left = self._began + seconds - time.monotonic()
        self._timer = threading.Timer(left, self._fail, [f"no answer within {seconds:g} s"])
        self._timer.start()

    def _handle(self, mistake: str | None) -> tuple[str, str]:
        """Returns deny, ask, approve or pass, and the reason."""
        data = b"" if mistake and sys.stdin.isatty() else sys.stdin.buffer.read(_MAX_PAYLOAD + 1)
        try:
            payload, use = self._read(data)
        except ValueError as error:
            cause = mistake or f"cannot read {self._agent.title}'s input as UTF-8 JSON: {error}"
            if (
                self._phase in CONVERSATION_KINDS
            ):  # an `unparsed` line could quote the prompt, and go to sinks
                raise AuditError(cause) from None
            self._load_settings(None)
            event = unparsed_event(Caller("hook", "", self._agent.client_id, BUILTIN), data, cause)
            self._record(event, [Unparsed(data, str(error) if isinstance(error, exact.TooComplex) else "")])
            raise AuditError(cause) from None
        if mistake:
            raise AuditError(mistake)
        if self._phase in CONVERSATION_KINDS:
            self._record_conversation(payload)
        if use is None:
            return "pass", ""
        settings = self._load_settings(use.project)
        if not use.prompt_id:
            use = use._replace(prompt_id=state.current_prompt(settings.home, settings.log_path, use.session))
        call = call_of(self._agent, use)
        if settings.access is None:
            call = call._replace(actions=())  # they repeat the arguments, and only explain a verdict
        event = events.before_call(self._agent, use, call)
        report = self._note_report(use, event, settings)
        self._is_recorded = report.is_repeat
        if use.phase == "post":
            keeps_content = self._options.content
            if not report.is_repeat or (keeps_content and not report.has_same_rules):
                # The agent's id pairs the first result with its call.
                request_id = None if use.id and not report.is_repeat else report.request_id
                self._record(*events.after_call(self._agent, event, use, settings, keeps_content, request_id))
            return "pass", ""
        if report.is_repeat and report.request_id:
            events.as_decision(event, report.request_id)
        if self._load_error:
            refusal = verdict_fields(Verdict("deny", "broken-policy", str(self._load_error)))
            self._record(event | refusal if self._fails_closed() else event)
            raise self._load_error
        if settings.access is None:
            if not report.is_repeat:
                self._record(event)
            return "pass", ""
        try:
            verdict = self._judge(use, call, event, settings)
        except Exception as error:
            cause = f"the call could not be judged: {type(error).__name__}"
            self._record(event | verdict_fields(Verdict("deny", "hook-failed", cause)))
            raise
        if not report.has_same_rules:
            self._record(event | verdict_fields(verdict))
        if verdict.verdict == "ask" and _asks_team(settings) and not self._is_trial:
            if report.has_same_rules:  # the other hook has asked, and gives the answer
                return "pass", ""
            from mcp_audit.hooks.asking import ask_team

            wait = int(self._options.wait)
            self._set_deadline(float(self._options.deadline) + wait)
            verdict = ask_team(settings, event, use.arguments, verdict, wait)
        reason = f"mcp-audit: {visible(shorten(events.masked(settings, verdict.reason), 1000))}"
        if verdict.verdict != "allow":
            return verdict.verdict, reason
        return ("approve", reason) if self._options.approve and verdict.rule != "deferred" else ("pass", "")

    def _read(self, data: bytes) -> tuple[Payload, ToolUse | None]:
        if len(data) > _MAX_PAYLOAD:
            raise exact.TooComplex(f"it is over {_MAX_PAYLOAD // MIB} MiB")
        payload: Payload = exact.parse(data.decode("utf-8-sig", "replace").encode())[0]
        if not isinstance(payload, dict):
            raise ValueError("it is not a JSON object")
        self._is_trial = payload.get(TRIAL) is True
        self._agent = sender_of(payload, self._agent)
        kind = conversation_kind(payload, self._agent, self._options.event)
        use = None if kind else self._agent.read(payload, self._options.event)
        self._phase = use.phase if use else kind or "other"
        return payload, use

    def _record_conversation(self, payload: Payload) -> None:
        from mcp_audit.hooks.conversation import events_of, start_addon_check

        settings = self._load_settings(self._agent.actor(payload).get("project"))
        for event in events_of(self._agent, self._phase, payload, settings, not self._options.no_prompts):
            self._record(event)
            if self._phase == "session" and not self._is_trial:
                start_addon_check(settings, event)

    def _note_report(self, use: ToolUse, event: Event, settings: Settings) -> state.Report:
        if not (use.is_echo or self._is_trial):
            rules = settings.access["hash"] if settings.access else ""
            if use.phase == "post":  # what matters about a result is whether the other hook kept its content
                rules = "content" * self._options.content
            # Without its notes the hook still records the call, though perhaps twice.
            with suppress(OSError):
                hook = self._options.words()
                return state.note_report(
                    settings.home, use, event["event_id"], hook, settings.log_path, rules
                )
        return state.Report()

    def _load_settings(self, project: str | None) -> Settings:
        options = self._options
        config, log, policy = (
            path and _found(path, project) for path in (options.config, options.log, options.policy)
        )
        # The project's own mcp-audit.yaml applies wherever the agent has started us.
        with suppress(OSError, ValueError):
            os.chdir(project or ".")
        try:
            self._settings = load_settings(config, log=log, policy=policy, cached=True)
        except AuditError as error:
            self._must_block |= may_block(config)
            if self._is_trial:
                raise
            # Neither a broken policy nor a repository's broken mcp-audit.yaml may keep calls off the record.
            os.chdir(os.path.dirname(__file__))
            self._settings, self._load_error = load_settings(config, log=log, cached=True), error
        if self._settings.team and not self._is_trial:
            from mcp_audit.join.following import refresh_if_due

            refresh_if_due(self._settings)
        for warning in self._settings.warnings:
            diagnostics.say("warning", warning)
        return self._settings

    def _judge(self, use: ToolUse, call: Call, event: Event, settings: Settings) -> Verdict:
        from mcp_audit.hooks.judging import judge
        from mcp_audit.pipeline.verdicts import engine_for, with_session

        with with_session(settings, _keys(event), call) as judged:
            verdict = judge(engine_for(settings, "hook"), self._agent, judged, use.is_echo)
        if self._agent.call_ids == "unique" and not self._is_trial:
            earlier = state.note_call(settings.home, use, event["event_id"])
            if earlier.is_reused:
                reason = "this tool-use id was seen before with other input"
                verdict = verdict._replace(verdict="deny", rule="reused-id", reason=reason)
            if use.is_echo and earlier.event_id:
                events.as_decision(event, earlier.event_id)
        if verdict.verdict == "ask" and not (use.can_ask or _asks_team(settings)):
            reason = (
                f"a person must approve this, and {self._agent.title} cannot ask one here: {verdict.reason}"
            )
            verdict = verdict._replace(verdict="deny", reason=reason)
        return verdict

    def _record(self, event: Event, outputs: Sequence[DetectorInput] | None = None) -> None:
        assert self._settings
        if self._is_trial:
            from mcp_audit.log.append import LogWriter

            LogWriter(self._settings).append([])
            diagnostics.say("warning", TRIAL_PASSED)
            return
        lines: list[Event] = []
        pipeline = Pipeline(self._settings, event["server_name"] or "", lines.append, keys=_keys(event))
        with state.missed_calls(self._settings.home) as gaps:
            for gap in gaps:
                pipeline.add(gap)
            pipeline.add(event | machine_fields(), outputs)
            journal.append(self._settings, lines)
        self._is_recorded = True
        pipeline.close()  # or the journals of the flow stores would stay on the disk

    def _fails_closed(self) -> bool:
        if self._must_block:
            return True
        if self._settings:
            return self._settings.access is not None or self._settings.on_log_failure == "block"
        return may_block(self._options.config)

    def _fail(self, cause: str) -> NoReturn:
        cause = visible(shorten(cause, 1000))
        if not (self._is_recorded or self._is_trial):
            self._note_missed(cause)
        if self._phase not in _ONLY_RECORDED and self._fails_closed():
            reason = f"blocked, because the hook failed: {cause}"
            diagnostics.say("error", reason)
            # PowerShell turns status 2 into 1, after which the call would run.
            goes_by_answer = self._agent.blocks_on_exit or self._agent.uses_powershell
            self._end("deny", f"mcp-audit: {reason}", 0 if goes_by_answer else 2)
        what = self._phase if self._phase in CONVERSATION_KINDS else "call"
        diagnostics.say("error", cause if self._is_recorded else f"this {what} is not recorded: {cause}")
        self._end("pass", "")

    def _note_missed(self, cause: str) -> None:
        cause = events.masked(self._settings or defaults(), cause)
        if self._settings:
            owed.leave_hook_run(self._settings, cause)
        # Without settings the log is not known, so the note is for the next hook, whichever log that writes.
        elif not state.note_missed(home_dir(), cause):
            owed.leave_hook_run(defaults(), cause)

    def _end(self, verdict: str, reason: str, status: int = 0) -> NoReturn:
        # Whichever comes second, the deadline or the answer, waits here until the process is gone.
        self._ending.acquire()
        agent, phase = self._agent, self._phase
        answer = agent.neutral_answer(phase) if phase in _ONLY_RECORDED else agent.answer(verdict, reason)
        with suppress(OSError):
            if answer is not None:
                os.write(1, exact.dumps(answer) + b"\n")
        diagnostics.flush()
        os._exit(status)


def _keys(event: Event) -> SessionKeys:
    return SessionKeys(usable_id(event.get("session_id")), starter_key(through_any_shell=True))


def _asks_team(settings: Settings) -> bool:
    return "server" in (settings.approvals or {})


def _found(path: str, project: str | None) -> str:
    """A relative path, as a committed entry has, is in the project or above it, wherever the agent has gone."""
    folder = os.path.abspath(project) if project and not os.path.isabs(path) else None
    while folder:
        if os.path.exists(candidate := absolute(path, folder)):
            return candidate
        folder = parent if (parent := os.path.dirname(folder)) != folder else None
    return absolute(path)
