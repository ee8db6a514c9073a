"""Deciding on one whole client message, whatever the transport."""

import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from mcp_audit.approvals.queue import timeout_of
from mcp_audit.clients.tap_flags import TapOptions
from mcp_audit.config.load import load_settings
from mcp_audit.effects.call import Call
from mcp_audit.flows.progress import rules_read_session
from mcp_audit.log.ids import new_id
from mcp_audit.pipeline.verdicts import decide, engine_for
from mcp_audit.policy.engine import Engine, call_of
from mcp_audit.policy.verdict import Verdict
from mcp_audit.recorder.frames import RecorderSetup
from mcp_audit.settings import Settings
from mcp_audit.tap.gate import reading, rulings
from mcp_audit.tap.gate.continuations import Continuations
from mcp_audit.tap.gate.rulings import UNJUDGED, GateResult, Question, Verdicts
from mcp_audit.wire import exact, lenient
from mcp_audit.wire.framing import Oversize, Pieces

if TYPE_CHECKING:
    from mcp_audit.approvals.request import ApprovalRequest
    from mcp_audit.approvals.waiting import CancelSignal
    from mcp_audit.flows.facts import LiveSession
    from mcp_audit.tap.gate.asking import Asker
    from mcp_audit.tap.gate.history import ReplyHistory

Headers = list[tuple[bytes, bytes]]

_NOT_RECORDING = Verdict(
    "deny", "on_log_failure", "the audit log cannot be written, and on_log_failure is block"
)


class Gate:
    def __init__(
        self, settings: Settings, setup: RecorderSetup, options: TapOptions, is_recording: Callable[[], bool]
    ) -> None:
        self.limit = settings.max_message_size
        # A dry run may refuse nothing, so it must keep even an oversize message whole in order to forward it.
        self.hold_limit = sys.maxsize if options.dry_run else self.limit
        self._client = setup.client_id
        self._needs_log = settings.on_log_failure == "block"
        self._is_recording = is_recording
        self._settings, self._setup, self._options = settings, setup, options
        self._timeout = timeout_of(settings, options.approval_timeout)
        self._asker: Asker | None = None
        self._continuations = Continuations()
        self._history: ReplyHistory | None = None
        self._history_needs: tuple[bool, int] = (False, 0)
        self._session: LiveSession | None = None
        self._use_rules(settings)
        if settings.team_policy_path:
            from mcp_audit.join.following import follow

            follow(
                settings,
                partial(load_settings, options.config, log=options.log, policy=options.policy, isolated=True),
                self._use_rules,
            )

    def _use_rules(self, settings: Settings) -> None:
        """The team's policy can change while another thread judges, so what the engine needs is in place before it."""
        engine, setup = engine_for(settings, self._setup.source), self._setup
        self._as_tool_error = settings.access is not None and settings.access["refusal"] == "tool_error"
        is_named = engine.reads_arguments or settings.team_policy_path
        self._server = setup.name_of_server() if is_named else setup.server_name or ""
        needs = engine.needs_pins, engine.taint_length
        if any(needs) and needs != self._history_needs:
            self._history, self._history_needs = _history(settings, self._server, engine), needs
        if self._session is None and rules_read_session(settings):
            self._session = _live_session(settings, setup)
        # What may refuse a call. A dry run lifts only the user's own rules.
        self._binding = (
            engine_for(_with_team_rules_only(settings), setup.source) if self._options.dry_run else engine
        )
        self._engine = engine
        self.has_rules = engine.has_rules

    def is_open(self) -> bool:
        """Whether messages may pass unread for now."""
        return not self.has_rules and self._is_recording()

    def judge(
        self,
        data: bytes | Oversize,
        headers: Headers | None = None,
        exchange: int = 0,
        session: object = None,
    ) -> GateResult:
        """`data` is a stdio line without its newline, or, with `headers`, a decoded HTTP body."""
        if self.is_open():
            return UNJUDGED
        if isinstance(data, Oversize):
            return self.refuse_unreadable(data, "is larger than max_message_size")
        try:
            if headers is None:
                reading.check_line(data)
            blank = not data or data.isspace()
            members, is_batch = ([], False) if blank else reading.read(data, self._engine.reads_arguments)
            if headers is not None:
                reading.check_headers(members, headers)
            verdicts = tuple([self._decide(member, self._engine) for member in members])
        except reading.Unreadable as error:
            return self.refuse_unreadable(data, str(error), error.code)
        if self._asker:
            self._follow(members, exchange, session)
        for verdict in verdicts:
            if verdict and verdict.verdict != "allow":
                return self._stop(members, is_batch, verdicts, exchange)
        return rulings.passed(verdicts[0]) if len(verdicts) == 1 else GateResult(rulings.note(verdicts))

    def clip(self, data: bytes | Oversize) -> bytes | Oversize:
        """A held message as it is judged and logged."""
        if isinstance(data, Oversize) or len(data) <= self.limit:
            return data
        pieces = Pieces(self.limit)
        pieces.add(data)
        return pieces.take()

    def refuse_unreadable(self, data: bytes | Oversize, why: str, code: int | None = None) -> GateResult:
        """Forwarding what we cannot read would be a way round the rules."""
        verdict = Verdict(
            "deny", "unreadable", f"the message {why}", self._engine.policy_hash, code or self._engine.code
        )
        if not self.has_rules or (self._needs_log and not self._is_recording()):
            verdict = _NOT_RECORDING
        elif not self._binding.has_rules:
            return rulings.dry_run((verdict,))
        value = lenient.leading_members(data.head) if isinstance(data, Oversize) else lenient.read(data)
        members = [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, dict)]
        ruling = rulings.refused(members, isinstance(value, list), (verdict,) * max(1, len(members)), verdict)
        return ruling._replace(reply=ruling.reply or exact.dumps(rulings.error_reply(None, verdict)))

    def ask(
        self, question: Question, session: object, then: Callable[["ApprovalRequest", "CancelSignal"], None]
    ) -> "CancelSignal":
        """Have a person asked. `then` runs on another thread, and passes its arguments on to `settle`."""
        if self._asker is None:
            from mcp_audit.tap.gate.asking import Asker

            self._asker = Asker(self._settings, self._setup, self._timeout)
        return self._asker.ask(question, session, then)

    def settle(
        self, question: Question, request: "ApprovalRequest", cancel_signal: "CancelSignal", exchange: int = 0
    ) -> GateResult:
        """The last word on a held message, to be acted on at once."""
        asked = question.asked[0][2]
        if request.status != "approved":
            ending = "approval timeout" if request.status == "expired" else request.outcome()
            refusal = asked._replace(verdict="deny", reason=f"{asked.reason} ({ending})")
        elif cancel_signal.is_set():
            refusal = asked._replace(
                verdict="deny", reason=f"{asked.reason} (approved, but {cancel_signal.why})"
            )
        else:
            # While the person thought it over, a path may have become a link to somewhere that is denied.
            again = (self._decide(member, self._binding) for member in question.members)
            if not (denied := next((one for one in again if one and one.verdict == "deny"), None)):
                for member, call, _ in question.asked:
                    self._continuations.approved(exchange, member, call, request.id)
                return UNJUDGED
            refusal = denied
        verdicts = (refusal,) * len(question.members)
        return rulings.refused(question.members, question.is_batch, verdicts, refusal, self._as_tool_error)

    def close(self, why: str) -> None:
        """Refuse whatever still waits. This blocks."""
        if self._asker:
            self._asker.close(why)

    def reads_replies(self) -> bool:
        return self._history is not None or bool(self._continuations.running)

    def read_reply(self, data: bytes | Oversize | None, exchange: int = 0) -> None:
        """Take in a server's message before the client can have it. None is one that could not be decoded."""
        if not isinstance(data, bytes):
            return self._history.missed() if self._history else None
        try:
            value = exact.loads(data)
        except ValueError:
            value = lenient.read(data)
        for message in lenient.messages_in(value):
            if self._history:
                self._history.saw(message)
            if "method" not in message:
                self._continuations.saw(exchange, message)
        return None

    def reply_passed_on(self) -> None:
        if self._history:
            self._history.index_replies()

    def _call_in(self, member: reading.Message) -> Call | None:
        try:
            return call_of(self._client, self._server, member.get("method", ""), member.get("params"))
        except ValueError as error:
            raise reading.Unreadable(f"does not say what it calls: {error}") from None

    def _decide(self, member: reading.Message, engine: Engine) -> Verdict | None:
        call = self._call_in(member)
        if call is None:
            return None
        if self._needs_log and not self._is_recording():
            return _NOT_RECORDING
        if self._session:
            call = call._replace(session=self._session.facts(call))
        return decide(engine, call, self._history) if engine.has_rules else None

    def _follow(self, members: list[reading.Message], exchange: int, session: object) -> None:
        """Notice what a client's message means for calls that are held or were approved."""
        assert self._asker
        for member in members:
            params = member.get("params")
            if member.get("method") == "notifications/cancelled" and isinstance(params, dict):
                self._asker.cancel(session, params.get("requestId"))
            elif "method" in member and "id" in member:
                self._continuations.saw(exchange, {"id": member["id"]})

    def _stop(
        self, members: list[reading.Message], is_batch: bool, verdicts: Verdicts, exchange: int
    ) -> GateResult:
        if self._options.dry_run and _NOT_RECORDING not in verdicts:
            binding = tuple(self._decide(member, self._binding) for member in members)
            if all(verdict is None or verdict.verdict == "allow" for verdict in binding):
                return rulings.dry_run(verdicts)
            verdicts = binding
        if self._options.no_interactive:
            verdicts = tuple(map(_unasked, verdicts))
        if refusal := next((verdict for verdict in verdicts if verdict and verdict.verdict == "deny"), None):
            return rulings.refused(members, is_batch, verdicts, refusal, self._as_tool_error)
        asked = [
            (member, call, verdict)
            for member, verdict in zip(members, verdicts, strict=True)
            if verdict and verdict.verdict == "ask" and (call := self._call_in(member))
        ]
        if is_batch:
            return GateResult(rulings.note(verdicts), question=Question(members, True, asked, ""))
        member, call, verdict = asked[0]
        if request_id := self._continuations.claim(member, call):
            self._continuations.approved(exchange, member, call, request_id)
            return rulings.passed(
                verdict._replace(verdict="allow", reason=f"it continues approved request {request_id}")
            )
        question = Question(members, False, asked, new_id())
        return GateResult(rulings.note(verdicts, fields={"event_id": question.event_id}), question=question)


def _with_team_rules_only(settings: Settings) -> Settings:
    if not settings.access:
        return settings
    # `config.access` gives these keys to the team's layer alone.
    layers = [layer for layer in settings.access["layers"] if "only_restricts" in layer]
    protect = any("protects" in layer for layer in layers)
    unclear = "allow" if all(layer.get("unclear") == "allow" for layer in layers) else "ask"
    return settings._replace(
        access={**settings.access, "layers": layers, "protect": protect, "unclear": unclear}
    )


def _unasked(verdict: Verdict | None) -> Verdict | None:
    if verdict and verdict.verdict == "ask":
        return verdict._replace(verdict="deny", reason=f"{verdict.reason} (non-interactive: ask auto-denied)")
    return verdict


def _history(settings: Settings, server: str, engine: Engine) -> "ReplyHistory":
    from mcp_audit.tap.gate.history import ReplyHistory

    return ReplyHistory(settings, server, engine.needs_pins, engine.taint_length)


def _live_session(settings: Settings, setup: RecorderSetup) -> "LiveSession":
    """A gate goes by the agent's process, or over HTTP by all its clients together."""
    from mcp_audit.flows.facts import LiveSession
    from mcp_audit.flows.memory import pool_keys
    from mcp_audit.log.session_keys import SessionKeys

    keys = (
        SessionKeys(agent_process=setup.agent_process) if setup.agent_process else pool_keys(setup.session_id)
    )
    return LiveSession(settings, keys, own_tap=setup.session_id)
