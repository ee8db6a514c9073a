"""The config file's keys, and how they become `Settings`."""

import os
import re
from contextlib import suppress
from typing import Literal

from pydantic import Field, field_validator

from mcp_audit.config import access, approvals, detectors, judge, sinks, team
from mcp_audit.config.approvals import ApprovalsSection
from mcp_audit.config.base import Duration, Section, Size, fold_key
from mcp_audit.config.detectors import DetectorsSection
from mcp_audit.config.inputs import Inputs
from mcp_audit.config.judge import JudgeSection
from mcp_audit.config.team import TeamSection
from mcp_audit.config.yamlfile import Document, load_yaml
from mcp_audit.errors import AuditError
from mcp_audit.log.redaction import compile_pattern
from mcp_audit.settings import MIB, Settings, absolute, defaults


class JsonlSection(Section):
    path: str = ""
    max_size: Size = 256 * MIB
    max_age: Duration = 0
    keep: int = Field(default=0, ge=0)
    compress: bool = True
    fsync: bool = False


class Sinks(sinks.SinksSection):
    jsonl: JsonlSection = JsonlSection()


class PolicySection(access.AccessSection):
    rug_pull_detection: bool = True
    poisoning_heuristics: bool = True
    state_path: str = ""


class PatternSection(Section):
    name: str = Field(pattern=r"^[\w.-]{1,64}$")
    regex: str

    @field_validator("regex")
    @classmethod
    def _compiles(cls, regex: str) -> str:
        compile_pattern(regex)
        return regex


class RedactionSection(Section):
    enabled: bool = True
    patterns: list[PatternSection] = Field(default_factory=list)
    keys: list[str] = Field(default_factory=list)


class NotificationsSection(Section):
    desktop: bool = True


class RetentionSection(Section):
    content: Duration = 0
    events: Duration = 0

    @field_validator("content", "events", mode="before")
    @classmethod
    def _has_unit(cls, period: object) -> object:
        """Other durations may be bare seconds. Here, a `30` that was meant as days would erase everything."""
        if re.fullmatch(r"[0-9.]*[1-9][0-9.]*", str(period).strip()):
            raise ValueError(f"{period} has no unit; write it like {period}d")
        return period


class Config(Section):
    mode: str = ""  # the Go tool's; it never had an effect
    on_log_failure: Literal["continue", "block"] = "continue"
    stall_timeout: Duration = Field(default=5.0, ge=0.1)
    max_message_size: Size = Field(default=64 * MIB, ge=1024)
    sign_key: str = ""
    redaction: RedactionSection = RedactionSection()
    retention: RetentionSection = RetentionSection()
    policy: PolicySection = PolicySection()
    approvals: ApprovalsSection = ApprovalsSection()
    detectors: DetectorsSection = DetectorsSection()
    judge: JudgeSection | None = None
    notifications: NotificationsSection = NotificationsSection()
    sinks: Sinks = Sinks()
    team: TeamSection | None = None

    def spelt_out(self) -> "Config":
        """With the sink, the key and the queue that the `team` section stands for."""
        if self.team is None:
            return self
        return self.model_copy(
            update={
                "sinks": self.team.added_to(self.sinks),
                "sign_key": self.sign_key or self.team.sign_key,
                "approvals": self.team.queue(self.approvals),
            }
        )


def read_config(path: str) -> tuple[Config, Document]:
    document = load_yaml(path, strings=True)
    return document.validate(Config).spelt_out(), document


def resolve(
    path: str | None, local_path: str | None, policy: str | None, sink_urls: tuple[str, ...]
) -> Settings:
    config, document = read_config(path) if path else (Config(), None)
    local = read_config(local_path)[1] if local_path else None
    base_dir = os.path.dirname(path) if path else os.getcwd()
    settings = _plain_keys(config, path, base_dir)._replace(
        sink_urls=tuple(sink_urls),
        sources=tuple(filter(None, [path, local_path])),
        warnings=(
            *(warning for file in (document, local) if file for warning in file.warnings()),
            *(_ignored_in(local) if local else ()),
        ),
    )
    inputs = Inputs(document, base_dir, local, policy, sink_urls)
    settings = team.apply(settings, config.team, inputs)
    settings = access.apply(settings, config.policy, inputs)
    settings = approvals.apply(settings, config.approvals, inputs)
    settings = detectors.apply(settings, config.detectors, inputs)
    settings = judge.apply(settings, config.judge, inputs)
    settings = sinks.apply(settings, config.sinks, inputs)
    return team.connect_as_home_does(settings, config.team, config.approvals, inputs)


def salvage(path: str) -> Settings:
    """The plain keys and the detectors' section of a config, less whatever is wrong in it."""
    try:
        document = load_yaml(path, strings=True)
    except AuditError:
        return defaults()
    config, base_dir = document.valid_part(Config), os.path.dirname(path)
    inputs = Inputs(document, base_dir, None, None, ())
    settings = team.apply(_plain_keys(config, path, base_dir), config.team, inputs)
    with suppress(AuditError):
        settings = detectors.apply(settings, config.detectors, inputs)
    return settings


def _plain_keys(config: Config, path: str | None, base_dir: str) -> Settings:
    jsonl, default = config.sinks.jsonl, defaults()
    return default._replace(
        log_path=absolute(jsonl.path or default.log_path, base_dir),
        pins_path=absolute(config.policy.state_path or default.pins_path, base_dir),
        config_path=path,
        on_log_failure=config.on_log_failure,
        stall_timeout=config.stall_timeout,
        max_message_size=config.max_message_size,
        rotate_size=jsonl.max_size,
        rotate_age=jsonl.max_age,
        keep_segments=jsonl.keep,
        retain_content=config.retention.content,
        retain_events=config.retention.events,
        compress=jsonl.compress,
        fsync=jsonl.fsync,
        sign_key=absolute(config.sign_key, base_dir) if config.sign_key else None,
        redact=config.redaction.enabled,
        redact_patterns=tuple((pattern.name, pattern.regex) for pattern in config.redaction.patterns),
        redact_keys=tuple(config.redaction.keys),
        detects=config.policy.poisoning_heuristics,
        rug_pulls=config.policy.rug_pull_detection,
        notify_desktop=config.notifications.desktop,
    )


def _ignored_in(local: Document) -> tuple[str, ...]:
    top = {fold_key(key): value for key, value in (local.data or {}).items()}
    ignored = [key for key in top if key not in ("mode", "policy")]
    policy_keys = map(fold_key, top.get("policy") or {})
    ignored += [f"policy.{key}" for key in policy_keys if key not in access.AccessSection.model_fields]
    if not ignored:
        return ()
    return (
        f"{local.path} may have come with a repository, so it can only add access rules; "
        f"ignoring {', '.join(ignored)}. To trust all of it, name it with --config",
    )
