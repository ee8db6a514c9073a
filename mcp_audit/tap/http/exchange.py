"""One request and its response, as the client's connection and the target's both see it."""

from typing import TYPE_CHECKING

from mcp_audit.tap.http.heads import RequestHead

if TYPE_CHECKING:
    from mcp_audit.tap.http.gate import HeldRequest, ReplyReader


class Exchange:
    __slots__ = ("answered", "answering", "asked", "head", "held", "number", "path", "replies")

    def __init__(self, number: int, head: RequestHead, path: bytes) -> None:
        self.number, self.head, self.path = number, head, path
        # This is set while the gate waits for the whole request, or for a person's answer.
        self.held: HeldRequest | None = None
        self.replies: ReplyReader | None = None  # if the gate must see the response
        self.asked = self.answering = self.answered = False
