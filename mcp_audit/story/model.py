"""A story and its parts. They are dicts of JSON's own types. Times are written as in the log."""

from typing import Literal, NotRequired, TypedDict

from mcp_audit.index.sessions import SessionRow

Topic = Literal[
    "acts",
    "revisions",
    "files_read",
    "files_written",
    "files_deleted",
    "repositories_read",
    "commands",
    "hosts",
    "recipients",
]

# The kinds of gap that stand for missing lines, and for lines without their content.
LOSSES = ("gap", "torn", "unreadable", "lines_missing")
REMOVALS = ("erased", "expired", "withheld")


class CallRef(TypedDict):
    """A call, by the id that `log` lists and `show` takes."""

    event_id: str
    timestamp: str  # "" if the call is no longer in the log
    server_name: str
    tool_name: str
    # What it is about, as in "reads" ".env". Only the ends of a flow and a secret's first call have these.
    verb: NotRequired[str]
    subject: NotRequired[str]


def name_of(call: CallRef) -> str:
    return "/".join(filter(None, (call["server_name"], call["tool_name"]))) or call["event_id"][:8]


def within(folder: str | None, path: str) -> str:
    """A path as a person who works in the session's folder would write it."""
    return path[len(folder) + 1 :] if folder and path.startswith((f"{folder}/", f"{folder}\\")) else path


class Touched(TypedDict):
    """A file, repository, command, host or recipient, a commit, or a notable act such as a forced push."""

    name: str
    calls: int
    denied: int  # how many of those calls were refused
    held: int  # how many waited for approval, and are not known to have run
    failed: int  # how many ran and reported an error
    flagged: bool
    first: CallRef


class Sent(TypedDict):
    """A place off this machine, and what went there. Calls that were refused or held are not counted."""

    name: str  # "" if it was only known when the call ran
    kind: str  # host, recipient, repository or server
    label: str  # both, in words
    calls: int
    unsure: int  # how many of those calls failed or have no reply
    flagged: bool
    is_remote: bool  # False for an MCP server that may keep what it gets on this machine
    is_upload: bool  # False if the calls only asked for something
    secrets: list[str]  # by their titles
    possible_secrets: list[str]
    files: list[str]
    variables: list[str]
    data_from: list[str]  # the other places whose text went along
    sample: str  # some text of the call in `first`
    first: CallRef  # the first that was flagged, else the first upload, else the first of all


class SecretSeen(TypedDict):
    name: str  # its kind, such as aws-access-key
    fingerprint: str  # "" in an old log, where all secrets of one kind count as one
    variable: str  # such as GITHUB_TOKEN_PROD; "" if it had no name
    title: str  # as in "GITHUB_TOKEN_PROD from .env"; no other secret of the story has the same
    origins: list[str]  # it was read from one of these files, hosts or repositories
    first: CallRef
    read_from: list[str]  # tools, as server/tool
    sent_to: list[str]
    went_to: list[str]  # places off this machine, as `Sent.label`
    may_have_gone_to: list[str]
    could_have_left: bool  # by a way that the log does not show


class StoryFinding(TypedDict):
    id: str  # as `findings` lists it; "" for a refusal, and in an old log
    rule: str
    severity: str
    why: str
    excerpt: str
    place: str  # for `flow` and `action`, the excerpt is our own sentence; "" for any other
    held: bool  # its call was refused, or waited for approval
    approval: str  # for a refusal, how the request for approval ended; "" if no person was asked
    dismissed: bool
    dismissal: str  # by whom and why, as a sentence
    resolution: str  # the same for one that was dealt with
    calls: int
    first: CallRef


class DataPassed(TypedDict):
    """Data from the result of `source` was in the arguments of `target`."""

    source: CallRef
    target: CallRef
    kind: str  # credential, ordered, value or text; "" if not recorded
    path: str  # where in the target's request
    alarm: bool
    names: list[str]  # of the secrets or other data, where known
    order: str  # the words in the source that the agent obeyed
    outcome: str  # of the target, as `log` lists it; or "held" if it waited for approval and is not known to have run
    private: list[CallRef]  # other calls whose results went along


def is_telling(flow: DataPassed) -> bool:
    """Honest work passes values and text from call to call all the time. Those flows are only in the JSON."""
    return flow["alarm"] or flow["kind"] not in ("value", "text")


class Gap(TypedDict):
    """Something that the log cannot tell."""

    kind: str
    text: str  # a whole sentence
    count: int
    first: CallRef


class Step(CallRef):
    summary: str  # its command, path or address; "" if it names none
    outcome: str  # as `DataPassed` has it
    flagged: bool


class Turn(TypedDict):
    """A prompt and the work that it led to; or, with `subagent_id`, a subagent's task and its work."""

    event_id: str  # "" if the log has no line for the prompt
    prompt_id: str
    timestamp: str
    text: str
    content: str | None  # why it has no text: erased, expired or withheld
    prompted_by: str  # "" for a person
    subagent_id: str
    subagent_type: str
    answer: str  # the agent's last words; "" if they are not known
    call_count: int  # this and the next two leave out the calls of its subagents
    flagged: int
    calls: list[Step]  # the first ones, and those that were flagged
    subagents: list["Turn"]


class AgentFacts(TypedDict, total=False):
    model: str
    permission_mode: str
    headless: bool
    started_by: str
    install_script: str
    agent_version: str
    earlier: dict[str, list[str]]  # for each of those that changed during the session, its other values


class Change(TypedDict):
    call: CallRef
    note: str  # what the diff does not say, or why there is none
    diff: list[str]  # the lines of a unified diff, with its two headers
    lines_cut: int


class ChangedFile(TypedDict):
    path: str
    added: int  # lines, over all its changes
    removed: int
    changes: list[Change]


class Changes(TypedDict):
    files: list[ChangedFile]
    failed: int  # calls that are left out, since they failed or were refused
    other_commands: int  # those that name no file, and are not known to only read
    left_out: int  # calls for which there was no more room


class Story(SessionRow):
    """Each list is in order of time, but that findings begin with the worst."""

    machine: str  # as a team server knows it
    host: str  # as the lines say; "" in an old log
    user: str
    sources: list[str]
    agent: AgentFacts
    prompts: list[Turn]
    unprompted: Turn | None  # the work before the first prompt that is known
    changes: Changes | None  # only if they were asked for
    sent: list[Sent]
    acts: list[Touched]
    revisions: list[Touched]  # commits and pushes
    files_read: list[Touched]
    files_written: list[Touched]  # a deletion counts too
    files_deleted: list[Touched]
    repositories_read: list[Touched]
    commands: list[Touched]
    hosts: list[Touched]
    recipients: list[Touched]
    secrets: list[SecretSeen]
    findings: list[StoryFinding]
    flows: list[DataPassed]
    gaps: list[Gap]
    left_out: dict[str, int]  # by the name of a list that is full: how many more mentions there were


def is_imported(story: Story) -> bool:
    """A transcript names no user or machine, so such a story has those of whoever imported it."""
    return story["sources"] == ["import"]
