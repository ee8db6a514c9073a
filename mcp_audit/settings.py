"""What a process needs to know once config and flags are resolved.

Settings are plain data that survive JSON, so that a tap can get them from a short-lived loader and hand
them to its recorder without importing pydantic or YAML. They may be cached on disk, so they hold no secret
but `sink_urls`, with which they never are.
"""

import os
from typing import Any, NamedTuple, NotRequired, TypedDict

MIB = 1024 * 1024
TEAM_POLICY_FILE = "team-policy.yaml"
DEFAULT_HOME = "~/.mcp-audit"


class Access(TypedDict):
    """The access rules, compiled."""

    hash: str
    layers: list[dict[str, Any]]  # each in the shape that its class in `policy` reads
    refusal: str  # error or tool_error
    unclear: str  # what the built-in protections say to a call that they cannot work out
    protect: NotRequired[bool]  # whether those apply; if it is not set, that depends on the source


class Approvals(TypedDict, total=False):
    timeout: float
    terminal: bool
    dashboard_url: str
    server: str
    token_file: str
    token_env: str
    ca_file: str


class DetectorRule(TypedDict):
    id: str
    pattern: str
    severity: str
    why: str
    applies_to: list[str]


class Silence(TypedDict):
    tool: str
    rule: str
    fingerprint: str
    server: str | None


class CredentialHome(TypedDict):
    name: str
    belongs_to: list[str]


class Detectors(TypedDict, total=False):
    credentials: list[CredentialHome]
    rules: list[DetectorRule]
    silence: list[Silence]


class JudgeSettings(TypedDict):
    """It has either a `url` or a `command`."""

    url: NotRequired[str]
    command: NotRequired[list[str]]
    api: str
    model: str
    token_env: NotRequired[str]
    token_file: NotRequired[str]
    timeout: float
    max_requests: int
    part_size: int


class ListedSink(TypedDict):
    """A sink without its secrets, which the shipper reads from the config for itself."""

    name: str
    key: str  # names its files beside the log
    type: NotRequired[str]  # not there for a sink that has left the config
    history: NotRequired[bool]
    in_home_config: NotRequired[bool]
    flag: NotRequired[int]  # its place in `Settings.sink_urls`
    url_file: NotRequired[str | None]


class Sinks(TypedDict):
    listed: list[ListedSink]


class Team(TypedDict):
    """The team server that this machine has joined."""

    server: str
    token_file: NotRequired[str]  # with it, the machine sends its log and follows the team's policy
    admin_token_file: NotRequired[str]
    ca_file: NotRequired[str]


class Settings(NamedTuple):
    home: str
    log_path: str
    pins_path: str
    config_path: str | None = None
    sources: tuple[str, ...] = ()  # every file that these settings were read from
    warnings: tuple[str, ...] = ()

    on_log_failure: str = "continue"
    stall_timeout: float = 5.0
    max_message_size: int = 64 * MIB
    rotate_size: int = 256 * MIB  # 0: never
    rotate_age: float = 0.0  # 0: never
    keep_segments: int = 0  # 0: all
    retain_content: float = 0.0  # seconds; 0: for ever
    retain_events: float = 0.0
    compress: bool = True
    fsync: bool = False
    sign_key: str | None = None

    redact: bool = True
    redact_patterns: tuple[tuple[str, str], ...] = ()  # name, RE2 pattern
    redact_keys: tuple[str, ...] = ()

    detects: bool = True  # the detectors, risky actions and flows; `poisoning_heuristics` in the config
    rug_pulls: bool = True
    raises_alarms: bool = True  # false only while stored events are replayed
    notify_desktop: bool = True

    # Each of these is made by the config module of the same name, and is None when nothing is configured.
    access: Access | None = None
    approvals: Approvals | None = None
    detectors: Detectors | None = None
    judge: JudgeSettings | None = None
    sinks: Sinks | None = None
    team: Team | None = None
    sink_urls: tuple[str, ...] = ()  # as given to --sink

    secret_env: tuple[str, ...] = ()  # variables that hold our secrets, kept from wrapped servers

    @property
    def state_dir(self) -> str:
        return os.path.join(self.home, "state")

    @property
    def needs_gate(self) -> bool:
        """Whether a tap may have to stop a call, now or when the team's policy changes."""
        return bool(self.access or self.on_log_failure == "block" or self.team_policy_path)

    @property
    def team_policy_path(self) -> str | None:
        """Where the copy of the team's policy is, on a machine that follows one. It is empty if the team has none."""
        return os.path.join(self.state_dir, TEAM_POLICY_FILE) if "token_file" in (self.team or {}) else None


def home_dir() -> str:
    return absolute(os.environ.get("MCP_AUDIT_HOME") or DEFAULT_HOME)


def absolute(path: str, base: str = "") -> str:
    """Expand `~`, then resolve against `base` or else the working directory."""
    return os.path.abspath(os.path.join(base, os.path.expanduser(path)))


def defaults(home: str | None = None) -> Settings:
    home = home or home_dir()
    return Settings(
        home=home,
        log_path=os.path.join(home, "logs", "events.jsonl"),
        pins_path=os.path.join(home, "state", "tools.json"),
    )


def from_plain(plain: dict[str, Any]) -> Settings:
    """The inverse of `Settings._asdict` after a trip through JSON."""
    restored: dict[str, Any] = {name: _tuples(value) for name, value in plain.items()}
    return Settings(**restored)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
