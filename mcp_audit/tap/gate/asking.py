"""Calls that wait for a person, each on a thread of its own so that everything else flows."""

import os
import threading
from collections.abc import Callable
from typing import Any

from mcp_audit.approvals.request import RISKS, ApprovalRequest, new_request
from mcp_audit.approvals.waiting import CancelSignal, wait_for_answer
from mcp_audit.journal import record
from mcp_audit.recorder.frames import RecorderSetup
from mcp_audit.settings import Settings
from mcp_audit.tap.gate.rulings import Question

MOST_HELD = 64
_JOIN_SECONDS = 10


class Asker:
    def __init__(self, settings: Settings, setup: RecorderSetup, timeout: float) -> None:
        self._settings, self._setup, self._timeout = settings, setup, timeout
        # Someone who types messages by hand has the terminal as stdin.
        self._terminal = setup.source != "stdio" or not os.isatty(0)
        self._held: dict[threading.Thread, tuple[object, Question, CancelSignal]] = {}

    def ask(
        self, question: Question, session: object, then: Callable[[ApprovalRequest, CancelSignal], None]
    ) -> CancelSignal:
        """`then` is called on another thread, with the request as it ended."""
        cancel_signal = CancelSignal()
        crowded = len(self._held) >= MOST_HELD

        def wait() -> None:
            try:
                then(self._wait(self._request_for(question), cancel_signal, crowded), cancel_signal)
            finally:
                del self._held[thread]

        thread = threading.Thread(target=wait, name="ask", daemon=True)
        self._held[thread] = session, question, cancel_signal
        thread.start()
        return cancel_signal

    def cancel(self, session: object, rpc_id: Any) -> None:
        for its_session, question, cancel_signal in list(self._held.values()):
            if its_session == session and any(member.get("id", ()) == rpc_id for member in question.members):
                cancel_signal.withdraw("the client cancelled the call")

    def close(self, why: str) -> None:
        """Withdraw every question, and wait until that is on record."""
        held = dict(self._held)
        for _, _, cancel_signal in held.values():
            cancel_signal.withdraw(why)
        for thread in held:
            thread.join(_JOIN_SECONDS)

    def _wait(self, request: ApprovalRequest, cancel_signal: CancelSignal, crowded: bool) -> ApprovalRequest:
        if crowded:
            return request._replace(status="cancelled", note=f"{MOST_HELD} calls are already waiting")
        return wait_for_answer(request, self._settings, record, cancel_signal, self._terminal)

    def _request_for(self, question: Question) -> ApprovalRequest:
        calls = [call for _, call, _ in question.asked]
        verdicts = [verdict for _, _, verdict in question.asked]
        contexts = [
            {"uri": call.name} if call.method == "resources/read" else call.arguments for call in calls
        ]
        numbered = {f"{n + 1}. {call.name}": contexts[n] for n, call in enumerate(calls)}
        return new_request(
            ", ".join(dict.fromkeys(call.name for call in calls)),
            "; ".join(dict.fromkeys(verdict.reason for verdict in verdicts)),
            numbered if len(calls) > 1 else contexts[0],
            risk=max((verdict.risk for verdict in verdicts), key=RISKS.index),
            timeout=self._timeout,
            source=self._setup.source,
            client_id=calls[0].client,
            server_name=calls[0].server,
            session_id=self._setup.session_id,
            request_event_id=question.event_id,
            rule=verdicts[0].rule,
        )
