"""Noticing that one tool is called over and over, so that following those calls costs next to nothing. Pure."""

from mcp_audit.effects.vocabulary import role_of
from mcp_audit.flows.sources import Step

_LOOP = 200  # calls in a row


class Loop:
    """Only an idle call counts: its tool has no verb that acts, and no argument can hold a file, command or address."""

    def __init__(self) -> None:
        self._tool, self._names, self._count = "", [""], 0

    def goes_on_with(self, step: Step) -> bool:
        """Count the call, and return whether it is a part of a loop."""
        call, effects, _ = step
        names = list(call.arguments) if isinstance(call.arguments, dict) else []
        is_repeat = (call.name, names) == (self._tool, self._names)
        self._tool, self._names = call.name, names
        is_idle = is_repeat and not (effects.deeds or effects.commands or effects.reads or effects.runs)
        is_idle = is_idle and all(send.to.kind == "server" for send in effects.sends)
        is_idle = is_idle and all(role_of(name) in (None, "content") for name in names)
        self._count = self._count + 1 if is_idle else 0
        return self._count >= _LOOP

    def is_calling(self, tool: str) -> bool:
        return self._count >= _LOOP and tool == self._tool
