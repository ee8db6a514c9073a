"""What the rules ask about a call's session: `tainted: session` and `data_flow`."""

import threading
import time
from collections.abc import Callable, Sequence
from functools import cache

from mcp_audit import diagnostics
from mcp_audit.effects.call import Call, SessionFacts
from mcp_audit.effects.reading import effects_of
from mcp_audit.flows.memory import STORE_FAULTS, SessionMemory
from mcp_audit.flows.progress import Recorders
from mcp_audit.flows.sources import Step
from mcp_audit.log.redaction import Redactor, Secret
from mcp_audit.log.session_keys import SessionKeys
from mcp_audit.settings import Settings

_LONGEST_WAIT = 3.0


class LiveSession:
    """A session whose results may still be on their way through recorders."""

    def __init__(self, settings: Settings, keys: SessionKeys, own_tap: str = "") -> None:
        """A gate names its `own_tap`. It reads that tap's results for taint itself, and need not wait for them."""
        self._redactor, self._keys = Redactor(settings), keys
        self._memory = SessionMemory(settings, self._redactor, keys, "")
        self._all = Recorders(settings.state_dir, keys.agent_process)
        self._others = Recorders(settings.state_dir, keys.agent_process, but_for=own_tap)
        self._lock = threading.Lock()  # a gate judges an approved call again, on another thread
        self._timeout = min(settings.stall_timeout, _LONGEST_WAIT)
        self._ask_or_assume_yes(self._memory.ask_for_taint)

    def facts(self, call: Call) -> SessionFacts:
        now = time.time_ns()

        def is_tainted(min_length: int) -> bool:
            return self._ask_after(
                self._others, now, lambda: is_tainted_call(self._memory, call, min_length, now)
            )

        def is_flow() -> bool:
            def ask() -> bool:
                secrets = self._redactor.find(call.given, "arguments", self._keys)
                return is_flow_call(self._memory, call, secrets, now)

            return self._ask_after(self._all, now, ask)

        return SessionFacts(cache(is_tainted), cache(is_flow))

    def close(self) -> None:
        self._memory.close()

    def _ask_after(self, recorders: Recorders, now: int, question: Callable[[], bool]) -> bool:
        """Wait for the recorders, and then ask. Unlike a recorder, a gate cannot leave a call for later."""
        if not recorders.wait(now, self._timeout):
            diagnostics.say(
                "warning", "a recorder is behind, so rules on the session's results assume the worst"
            )
            return True
        with self._lock:
            return self._ask_or_assume_yes(question) is True

    def _ask_or_assume_yes(self, question: Callable[[], bool | None]) -> bool | None:
        try:
            return self._memory.guarded(question)
        except STORE_FAULTS as error:
            diagnostics.say(
                "warning", f"cannot read the session's results, so rules assume the worst: {error}"
            )
            return True


def is_tainted_call(memory: SessionMemory, call: Call, min_length: int, time_ns: int) -> bool:
    memory.catch_up(time_ns)
    return memory.is_tainted(call.given, min_length)


def is_flow_call(memory: SessionMemory, call: Call, secrets: Sequence[Secret], time_ns: int) -> bool:
    """`secrets` are those in the call's arguments. If results were lost, any call that sends may be a flow."""
    memory.catch_up(time_ns)
    step = Step(call, effects_of(call))
    if memory.has_lost_results and step.effects.sent_away:
        return True
    flows = memory.trace(memory.conduct(time_ns, step, "arguments", secrets))[1] if memory.history else ()
    return any(flow.severity != "low" for flow in flows)
