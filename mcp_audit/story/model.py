"""A story and its parts. They are dicts of JSON's own types. Times are written as in the log."""

from typing import TypedDict

from mcp_audit.index.sessions import SessionRow


class CallRef(TypedDict):
    """A call, by the id that `log` lists and `show` takes."""

    event_id: str
    timestamp: str  # "" if the call is no longer in the log
    server_name: str
    tool_name: str


def name_of(call: CallRef) -> str:
    return "/".join(filter(None, (call["server_name"], call["tool_name"]))) or call["event_id"][:8]


class Touched(TypedDict):
    """A file, command, host or recipient."""

    name: str
    calls: int
    denied: int  # how many of those calls were refused
    failed: int  # how many ran and reported an error
    flagged: bool
    first: CallRef


class SecretSeen(TypedDict):
    name: str  # its kind, such as aws-access-key
    fingerprint: str  # "" in an old log, where all secrets of one kind count as one
    first: CallRef
    read_from: list[str]  # as server/tool
    sent_to: list[str]


class StoryFinding(TypedDict):
    id: str  # as `findings` lists it; "" for a refusal, and in an old log
    rule: str
    severity: str
    why: str
    excerpt: str
    dismissed: bool
    calls: int
    first: CallRef


class DataPassed(TypedDict):
    """Data from the result of `source` was in the arguments of `target`."""

    source: CallRef
    target: CallRef
    kind: str  # credential, ordered, value or text; "" if not recorded
    path: str  # where in the target's request
    alarm: bool
    outcome: str  # of the target, as `log` lists it
    private: list[CallRef]  # other calls whose results went along


class Gap(TypedDict):
    """Something that the log cannot tell."""

    kind: str
    text: str  # a whole sentence
    count: int
    first: CallRef


class Story(SessionRow):
    """Each list is in order of time, but that findings begin with the worst."""

    machine: str
    sources: list[str]
    files_read: list[Touched]
    files_written: list[Touched]
    commands: list[Touched]
    hosts: list[Touched]
    recipients: list[Touched]
    secrets: list[SecretSeen]
    findings: list[StoryFinding]
    flows: list[DataPassed]
    gaps: list[Gap]
    left_out: dict[str, int]  # by the name of a list that is full: how many more mentions there were
