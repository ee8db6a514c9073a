"""An event: a dict with the fields of docs/log-format.md."""

import time
from codecs import BOM_UTF8
from collections.abc import Container
from typing import Any, Literal, NotRequired, TypedDict, Unpack, cast

from mcp_audit.log.ids import new_id
from mcp_audit.units import format_time
from mcp_audit.wire import exact
from mcp_audit.wire.jsonrpc import MessageKind
from mcp_audit.wire.jsonrpc import Outcome as Outcome

SCHEMA_VERSION = 2
SEVERITIES = ("info", "low", "medium", "high", "critical")

Source = Literal["stdio", "http", "hook", "sdk", "model", "import"]
Direction = Literal["request", "response"]
Kind = Literal[
    MessageKind,
    "unparsed",
    "start",
    "package",
    "end",
    "http",
    "stderr",
    "gap",
    "torn",
    "checkpoint",
    "prune",
    "erase",
    "accept",
    "changes",
    "loaded",
    "opinion",
    "flow",
    "review",
    "approval",
    "sink",
    "team",
    "verify_failed",
    "decision",
    "receipt",
    "activity",
    "session",
    "prompt",
    "answer",
    "usage",
]
Flag = Literal[
    "poisoning_suspect",
    "injection_suspect",
    "data_flow",
    "risky_action",
    "rug_pull",
    "poisoned_tool",
    "rbac_denied",
    "policy_denied",
    "would_deny",
    "audit_violation",
]


class Decision(TypedDict, total=False):
    verdict: str
    rule: str
    reason: str
    policy_hash: str
    checks: list[str]
    skipped: list[str]
    dry_run: bool
    audit: bool  # an imported sandbox would have refused, but only reported


class Action(TypedDict, total=False):
    """One thing that an agent's own tool does, such as `run_command`."""

    tool: str
    arguments: Any
    cwd: str
    project: str
    search: bool


class DataSource(TypedDict):
    """An earlier result from which a call's argument has something."""

    event_id: str
    server: str
    tool: str
    path: str
    kind: str  # credential, ordered, value or text
    name: NotRequired[str]  # of a secret's variable
    origin: NotRequired[str]  # the file, host or repository that the data was read from
    fingerprint: NotRequired[str]  # of a secret, as in `secrets`
    destination: NotRequired[str]  # where the call takes the data, if that is off the machine


class Dismissal(TypedDict):
    by: str
    reason: str
    at: str


class ServerVersions(TypedDict):
    """What a server claimed as its version. Either may be empty."""

    before: str
    after: str


class LoggedChange(TypedDict):
    kind: str
    name: str
    status: str
    previous: str
    fingerprint: str


class LoggedAddon(TypedDict):
    """A skill, plugin or other file that a session loaded."""

    kind: str
    name: str
    version: str  # may be empty
    pin_name: str
    fingerprint: str


class LoggedFinding(TypedDict, total=False):
    id: str
    evidence: str
    dismissed: Dismissal  # a person had closed it as a false alarm, so it raised no alarm
    rule: str
    severity: str
    tool: str
    path: str
    excerpt: str
    why: str
    fingerprint: str
    enforced: bool
    # What differs from the pins.
    changes: list[LoggedChange]
    server_version: ServerVersions
    # What a flow or a risky action is about; see `log.findings.About`.
    place: str
    data: str
    data_origin: str
    destination: str
    order: str
    order_origin: str
    held: bool  # the call was refused, or had to wait for approval
    # Where the data of a flow came from.
    source_event_id: str
    source_server: str
    source_tool: str
    private_event_ids: list[str]


class FindingReview(TypedDict, total=False):
    id: str
    status: str  # dismissed, resolved or open
    rule: str
    evidence: list[str]  # what a dismissal covers


class LoggedSecret(TypedDict):
    """A secret that was masked."""

    name: str
    path: str
    fingerprint: str
    variable: NotRequired[str]
    vendor: NotRequired[str]
    hosts: NotRequired[list[str]]
    placeholder: NotRequired[bool]


class Withheld(TypedDict):
    """Stands for the content of a message that could not be masked."""

    error: str
    size: int
    fingerprint: str


class Event(TypedDict, total=False):
    """Where a field may be None, that is for `new_event`, which then leaves it out.

    A line that was read from a log may be foreign or damaged, and is not checked against these types.
    """

    timestamp: str
    event_id: str
    schema_version: int
    kind: Kind
    source: Source
    session_id: str | None
    agent_session: str
    agent_process: str | None
    client_id: str | None
    server_name: str | None
    redacted: list[str]
    secrets: list[LoggedSecret]
    secrets_cut: bool
    withheld: Withheld

    # A message.
    direction: Direction
    method: str
    tool_name: str | None
    arguments: Any
    params: Any
    result: Any
    error: str | None
    error_code: int
    error_data: Any
    extra: dict[str, Any]
    rpc_id: Any
    request_event_id: str | None
    poll_event_id: str | None
    duration_ms: float | None
    outcome: Outcome | None
    bytes: int
    offset: int
    batch_index: int
    synthetic: bool
    http_method: str | None
    http_path: str | None
    http_status: int | None

    # What the detectors and the rules made of it.
    findings: list[LoggedFinding]
    data_from: list[DataSource]
    unscanned: str
    policy_flags: list[Flag] | None
    decision: Decision | None
    justification: str

    # A message that could not be read, or was too large.
    reason: str | None
    raw: str
    raw_base64: str
    head: str
    size: int
    sha256: str | list[str]

    # Hooks, the SDK and the model proxy.
    tool_use_id: str | None
    mcp_call: bool
    agent_name: dict[str, str | list[str]]
    cwd: str | None
    project: str
    actions: list[Action]
    receipt: dict[str, Any]
    mcp_server: str | None
    agent: str  # that sent a model call, as its headers say
    reply_event_id: str
    usage: dict[str, int] | None
    streamed: bool | None
    truncated: bool
    unreadable_events: int
    not_understood: list[str]  # the types of the blocks and stream events that are only kept as they came
    enforced: bool

    # Who asked and who acted; `session`, `prompt` and `usage`.
    prompt_id: str
    prompted_by: str
    subagent_id: str
    subagent_type: str
    parent_call_id: str  # the call that started a subagent
    model: str | None
    permission_mode: str
    headless: bool
    started_by: str
    install_script: str
    start_cause: str
    agent_version: str
    cost_usd: float | None

    # `loaded`.
    folder: str
    loaded: list[LoggedAddon]

    # What the peers claim when they meet, and `package`.
    client_version: str
    server_version: str
    package: str
    launcher: str
    unpinned: bool

    # `start` and `end`.
    host: str
    user: str
    version: str
    command: list[str]
    target: str
    exit_code: int
    signal: str
    traffic: dict[str, int]
    unanswered: list[dict[str, Any]] | None
    unanswered_count: int | None

    # `stderr`, `prompt` and `answer`.
    text: str
    dropped: int | None

    # `gap`.
    cause: str
    since: str
    missing: list[dict[str, Any]] | None
    previous: dict[str, Any]
    hook_runs: int

    # The chain, `checkpoint`, `prune` and `erase`.
    content: str  # why the line has none: erased, expired or withheld
    kept: dict[str, Any]
    salt: str
    content_hash: str
    log_id: str
    n: int
    prev: str
    hash: str
    key_id: str
    signature: str
    segments: list[str]
    through: dict[str, Any] | None
    unshipped: list[str] | None
    lines: dict[str, list[list[int]]] | None
    stubs: list[str] | None

    # `accept`, `review`, `approval` and `sink`.
    pin: dict[str, Any]
    review: FindingReview
    approval: dict[str, Any]
    sink: str
    policy_version: str
    state: str
    count: int
    event_ids: list[Any]

    # Sealed copies and imports.
    receipt_version: int
    subject: dict[str, Any]
    events: int
    supersedes: dict[str, Any] | None
    origin: dict[str, Any]
    log_verified: bool
    sources: list[dict[str, Any]]
    ocsf: dict[str, Any]
    undated: bool


def new_event(kind: Kind, /, **fields: Unpack[Event]) -> Event:
    """An event stamped now, unless `fields` has a timestamp; fields that are None are left out."""
    event: Event = {
        "timestamp": format_time(time.time_ns()),
        "event_id": new_id(),
        "schema_version": SCHEMA_VERSION,
        "kind": kind,
    }
    return event | cast(Event, {name: value for name, value in fields.items() if value is not None})


def add_flag(event: Event, flag: Flag) -> None:
    if flag not in (flags := event.get("policy_flags") or []):
        event["policy_flags"] = [*flags, flag]


def only(event: Event, names: Container[str]) -> Event:
    return cast(Event, {name: value for name, value in event.items() if name in names})


def decode(line: bytes) -> Event | None:
    """The event on a line of the log, with exact values; None for a torn or foreign line."""
    return cast("Event | None", decode_object(line))


def decode_object(line: bytes) -> dict[str, Any] | None:
    """`decode` for a reader that goes by names which are not known in advance."""
    try:
        event = exact.loads(line.removeprefix(BOM_UTF8))
    except UnicodeDecodeError:
        # The Go tool copied invalid UTF-8 from the wire into its log.
        return decode_object(line.decode(errors="replace").encode())
    except ValueError:
        return None
    return event if isinstance(event, dict) else None
