"""What the server's replies mean for later calls. The gate reads them itself, because the recorder may lag."""

import threading
from typing import Any

from mcp_audit import diagnostics
from mcp_audit.errors import AuditError
from mcp_audit.policy.taint import Taint
from mcp_audit.settings import Settings


class ReplyHistory:
    """The engine's `History` for one tap."""

    def __init__(self, settings: Settings, server: str, needs_pins: bool, taint_length: int) -> None:
        self._lock = threading.Lock()
        self._taint = Taint(taint_length) if taint_length else None
        self._tools = None
        if needs_pins:
            from mcp_audit.pins.changed import ChangedTools

            self._tools = ChangedTools(settings, server)
        self._changed: dict[str, Any] = {}
        self._missed_one = False
        self._unindexed: list[dict[str, Any]] = []

    def saw(self, message: dict[str, Any]) -> None:
        result = message.get("result")
        tools = result.get("tools") if isinstance(result, dict) else None
        with self._lock:
            if self._taint:
                self._unindexed.append(message)
            for tool in tools if self._tools and isinstance(tools, list) else ():
                if (
                    isinstance(tool, dict)
                    and isinstance(tool.get("name"), str)
                    and self._differs(tool["name"], tool)
                ):
                    self._changed[tool["name"]] = tool

    def index_replies(self) -> None:
        """Indexing is slow, so it is done once a reply has been passed on, or else by the verdict that needs it."""
        with self._lock:
            while self._taint and self._unindexed:
                had_room = not self._taint.overflowed
                self._taint.remember(self._unindexed.pop(0))
                if had_room and self._taint.overflowed:
                    diagnostics.say(
                        "warning", "too much text to remember: until a restart, long arguments are tainted"
                    )

    def missed(self) -> None:
        """A reply that could not be read may have held anything."""
        with self._lock:
            if not self._missed_one:
                diagnostics.say(
                    "warning",
                    "a reply could not be read: until a restart, rules on taint and pins assume the worst",
                )
            self._missed_one = True
            if self._taint:
                self._taint.give_up()

    def pin_state(self, tool: str) -> str:
        # A changed definition counts until it is accepted, or a server could send the old one again, unasked.
        with self._lock:
            return (
                "changed" if self._missed_one or self._differs(tool, self._changed.get(tool)) else "trusted"
            )

    def is_tainted(self, text: str) -> bool:
        self.index_replies()
        with self._lock:
            return self._taint is not None and self._taint.is_tainted(text)

    def _differs(self, name: str, definition: Any) -> bool:
        assert self._tools
        try:
            if definition:
                self._tools.saw({"tools": [definition]})
            return self._tools.is_changed(name)
        except AuditError:
            return True
