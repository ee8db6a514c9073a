"""Asking on the controlling terminal, one question at a time across all processes."""

import os
from contextlib import ExitStack, closing, suppress

from mcp_audit.approvals.formatting import describe
from mcp_audit.approvals.request import ApprovalRequest
from mcp_audit.system.files import locked
from mcp_audit.system.terminal import Terminal
from mcp_audit.text import visible


class Prompt:
    def __init__(self, request: ApprovalRequest, state_dir: str) -> None:
        self._request = request
        self._state_dir = state_dir
        self._terminal: Terminal | None = None  # once the question is on it
        self._resources = ExitStack()

    def poll(self, timeout: float) -> tuple[bool, str | None] | None:
        """The answer and its reason, if one is typed in time. Returns None at once if no terminal is free."""
        try:
            if self._terminal is None:
                self._ask()
            line = self._terminal.read_line(timeout) if self._terminal else None
        except OSError:
            return None
        if line is None:
            return None
        word, _, why = line.partition(" ")
        word = word.lower().rstrip(",:")
        return word in ("y", "yes"), (why if word in ("y", "yes", "n", "no") else line).strip() or None

    def close(self, ended: ApprovalRequest) -> None:
        with self._resources, suppress(OSError):
            if self._terminal and self._terminal.is_free():
                self._terminal.write(f"\nmcp-audit: {visible(ended.outcome())}\n")

    def _ask(self) -> None:
        with ExitStack() as resources:
            terminal = resources.enter_context(closing(Terminal()))
            if not terminal.is_free():
                return
            resources.enter_context(
                locked(os.path.join(self._state_dir, "held", f"terminal-{terminal.name}.lock"), 0)
            )
            # A yes that was typed for an earlier question must not answer this one.
            terminal.discard_input()
            lines = "\n".join(describe(self._request))
            name = visible(self._request.tool_name[:100])
            terminal.write(f"\nmcp-audit: {lines}\napprove {name} [{self._request.id[:8]}]? (y/N) ")
            self._terminal, self._resources = terminal, resources.pop_all()
