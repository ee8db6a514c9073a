"""The interface of a model API. Bodies come from any "compatible" peer, so no shape is assumed."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from mcp_audit.wire import exact

Json = dict[str, Any]


class ToolCall(NamedTuple):
    id: str
    name: str
    arguments: Any
    server: str = ""  # for a call that the provider makes to an MCP server


class ToolResult(NamedTuple):
    call_id: str
    block: Json  # the object in the body itself, not a copy
    is_error: bool = False
    name: str = ""  # of the tool, in an API whose calls need have no id

    @property
    def output(self) -> Any:
        """What the tool returned, under whichever name the API has for that."""
        holder = object_in(object_in(self.block, "functionResponse"), "response") or self.block
        return holder.get("output", holder.get("content", holder.get("result")))


class Assembler(Protocol):
    """Puts a stream's events together into what the reply would have been without streaming."""

    @property
    def finished(self) -> bool: ...

    def add(self, event: Json) -> bool:
        """Whether the event was understood. The caller keeps one that was not."""

    def reply(self) -> Json: ...


class Api(NamedTuple):
    method: str  # how its URL ends, and its name in the log
    history: str  # the member of a request that holds the conversation
    assembler: Callable[[], Assembler]
    outputs: Callable[[Json], list[Json]]  # a reply's items, as the next request sends them back
    tool_calls: Callable[[Json], Iterable[ToolCall]]  # in one item
    tool_results: Callable[[Json], Iterable[ToolResult]]  # in one item
    unknown_blocks: Callable[[Json], Iterable[str]] = lambda item: ()  # their types, in one item
    blocks: str = "content"  # the member of an item that lists its parts


class Fragments(list[str]):
    """A string that arrives in pieces. Adding to a `str` would copy it for each one."""


def extend(target: Json, key: str, piece: str) -> None:
    if not isinstance(known := target.get(key), Fragments):
        target[key] = known = Fragments([known] if isinstance(known, str) else [])
    known.append(piece)


def joined(value: Any) -> Any:
    """A copy in which all fragments are strings again."""
    if isinstance(value, Fragments):
        # A server may cut between the halves of a surrogate pair.
        return "".join(value).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    if isinstance(value, dict):
        return {key: joined(item) for key, item in value.items()}
    return list(map(joined, value)) if isinstance(value, list) else value


def parsed(arguments: Any) -> Any:
    """Arguments come as JSON in a string. If that is invalid or cut off, the text is kept."""
    try:
        return exact.parse(arguments.encode()).value if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def role_of(item: Json) -> Any:
    """In Google's APIs, what the user says need have no role."""
    return item.get("role", "user" if "parts" in item or item.get("type") in ("user_input", "text") else None)


def unknown_parts(message: Json) -> Iterator[str]:
    """The types of those parts of a message that neither of OpenAI's APIs is known to have."""
    kinds = (text_in(part, "type") for part in objects_in(message, "content"))
    return (kind for kind in kinds if kind not in ("text", "output_text", "reasoning_text", "refusal"))


def object_in(value: Json, key: str) -> Json:
    member = value.get(key)
    return member if isinstance(member, dict) else {}


def objects_in(value: Json, key: str) -> list[Json]:
    members = value.get(key)
    return [member for member in members if isinstance(member, dict)] if isinstance(members, list) else []


def text_in(value: Json, key: str) -> str:
    member = value.get(key)
    return member if isinstance(member, str) else ""


def index_in(value: Json, key: str, default: int = 0) -> int:
    member = value.get(key)
    return member if isinstance(member, int) else default
