"""What every agent's transcript is read into, and the reading of a file of JSON lines."""

import os
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.hooks.dialects.agent import Agent, Payload, ToolUse
from mcp_audit.log.event import decode_object
from mcp_audit.pipeline.conversation import SessionFacts
from mcp_audit.settings import MIB
from mcp_audit.system.files import open_shared

LONGEST_LINE = 16 * MIB
LARGEST_DOCUMENT = 64 * MIB
# What reading raises where a line has a known type but not the members that go with it.
MALFORMED = (LookupError, TypeError, ValueError, AttributeError, OverflowError)

# Why a line is skipped.
UNKNOWN, DAMAGED, TOO_LONG, TORN = "unknown", "damaged", "too_long", "torn"
Skipped = Counter[str]


class Actor(NamedTuple):
    session: str  # for a subagent, that which the user started
    cwd: str | None = None
    prompt_id: str | None = None  # None if the agent does not say; it is then the latest prompt
    subagent_id: str | None = None
    subagent_type: str | None = None


class Prompt(NamedTuple):
    text: str
    prompted_by: str = ""
    task: str = ""  # a subagent's task as the call that started it has it, if that is not `text`


class Said(NamedTuple):
    """Words of the agent's. Only the last for each prompt are logged."""

    text: str


class Result(NamedTuple):
    call_id: str
    output: Any
    error: str | None = None
    change: Payload | None = None  # an edit's patch and the file before it, which the model was not shown


class Usage(NamedTuple):
    model: str
    tokens: dict[str, int]  # used since the last such record
    cost_usd: float = 0.0


class Cost(NamedTuple):
    model: str
    total_usd: float
    account: str  # names what this is the running total of


class Aside(NamedTuple):
    """Text that gets no line in the log, but may hold a secret."""

    value: Any


Body = Prompt | Said | ToolUse | Result | Usage | Cost | SessionFacts | Aside


class Record(NamedTuple):
    key: str  # the same at every reading, and in every copy of the conversation
    at: int  # nanoseconds
    actor: Actor
    body: Body


class Transcript(NamedTuple):
    agent: Agent
    path: str
    part: str  # which of a file's sessions, if it has several
    stamp: str  # changes when the transcript does
    changed: int  # nanoseconds
    size: int
    read: Callable[[Skipped], Iterator[Record]]


class UnknownLine(Exception):
    pass


class LineReader(ABC):
    """Reads one file from its start, and remembers what its later lines depend on."""

    agent: Agent

    def __init__(self, path: str) -> None:
        self.path = path

    @abstractmethod
    def read(self, line: Payload) -> Iterable[Record]:
        """Raises UnknownLine, and those of `MALFORMED`."""

    def lines(self, skipped: Skipped) -> Iterator[Payload]:
        return json_lines(self.path, skipped)

    @classmethod
    def transcripts(cls, path: str) -> list[Transcript]:
        found = os.stat(path)
        stamp, read = f"{found.st_size} {found.st_mtime_ns}", partial(cls._records, path)
        return [Transcript(cls.agent, path, "", stamp, found.st_mtime_ns, found.st_size, read)]

    @classmethod
    def _records(cls, path: str, skipped: Skipped) -> Iterator[Record]:
        reader = cls(path)
        return records_in(reader.lines(skipped), reader.read, skipped)


def records_in(
    items: Iterable[Any], read: Callable[[Any], Iterable[Record]], skipped: Skipped
) -> Iterator[Record]:
    """An item that cannot be read costs only itself."""
    for item in items:
        try:
            yield from read(item)
        except UnknownLine:
            skipped[UNKNOWN] += 1
        except MALFORMED:
            skipped[DAMAGED] += 1


def json_lines(path: str, skipped: Skipped) -> Iterator[Payload]:
    with open_shared(path) as file:
        while line := file.readline(LONGEST_LINE):
            if len(line) == LONGEST_LINE and not line.endswith(b"\n"):
                skipped[TOO_LONG] += 1
                while (rest := file.readline(MIB)) and not rest.endswith(b"\n"):
                    pass
            elif (found := decode_object(line)) is not None:
                line = b""  # it may be large, and this generator waits while `found` is worked on
                yield found
            elif line.strip():
                skipped[DAMAGED if line.endswith(b"\n") else TORN] += 1


def json_document(path: str) -> Payload:
    """Raises AuditError unless the whole file is one JSON object."""
    with open_shared(path) as file:
        data = file.read(LARGEST_DOCUMENT + 1)
    if len(data) > LARGEST_DOCUMENT:
        raise AuditError(f"it is over {LARGEST_DOCUMENT // MIB} MiB")
    if (found := decode_object(data)) is None:
        raise AuditError("it is not one whole JSON object; if the agent is writing it, import again")
    return found


def tool_use(agent: Agent, before_call: Payload, call_id: str) -> ToolUse:
    """A call, read by the agent's dialect from the payload that its hook would have got."""
    use = agent.read(before_call, "pre")
    assert use
    return use._replace(id=call_id)


def text_in(content: Any) -> str:
    """The text of a message, which is a string or a list of parts."""
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join(text for text in texts if isinstance(text, str) and text)


def tokens_in(
    counts: Payload, inputs: str, outputs: str, cache_read: str, cache_write: str = ""
) -> Counter[str]:
    """Each argument lists the agent's counts that add up to one of ours. Our input includes the cached tokens."""
    theirs = {"input": inputs, "output": outputs, "cache_read": cache_read, "cache_write": cache_write}
    return Counter(
        {
            f"{ours}_tokens": sum(int(counts.get(one) or 0) for one in names.split())
            for ours, names in theirs.items()
        }
    )
