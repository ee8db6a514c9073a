"""What a server said about itself, wherever we got it from."""

from typing import Any, NamedTuple

# The member of each listing's result that holds its entries.
MEMBERS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}


class Reply(NamedTuple):
    method: str
    result: dict[str, Any]
    cursor: Any = None  # the one that was asked for
    omits: str = ""  # the start of a path in a whole reply that a saved file lacks


class Listing(NamedTuple):
    replies: list[Reply]
    error: str | None = None  # why there is not more

    def entries(self, method: str) -> list[Any]:
        pages = [reply.result.get(MEMBERS[method]) for reply in self.replies if reply.method == method]
        return [entry for page in pages if isinstance(page, list) for entry in page]
