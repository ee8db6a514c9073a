"""The `team:` section, which `join` writes. It stands for a sink, a signing key, a policy and perhaps the queue."""

import os
from contextlib import suppress
from typing import NamedTuple, TypeVar, cast

from pydantic import field_validator

from mcp_audit.config import approvals, sinks
from mcp_audit.config.approvals import ApprovalsSection, safe_server_url
from mcp_audit.config.base import Section
from mcp_audit.config.inputs import Inputs
from mcp_audit.config.locations import has_team_policy, home_config
from mcp_audit.config.sinks import Common, SinkSection, SinksSection
from mcp_audit.config.yamlfile import load_yaml
from mcp_audit.errors import AuditError
from mcp_audit.settings import ListedSink, Settings, Team, absolute
from mcp_audit_sinks.catalog import split_type

SINK_NAME = "team-server"

AnySink = TypeVar("AnySink", bound=Common)


class TeamSection(Section):
    server: str
    token_file: str = ""  # this machine's agent token
    admin_token_file: str = ""  # a person's token, for `--team`
    ca_file: str = ""
    sign_key: str = ""  # used if the config names no other
    approvals: bool = False
    content: bool = True  # false: the server gets no arguments, results or excerpts
    prompts: bool = False  # true: it also gets the text of prompts and answers

    _is_safe_for_a_token = field_validator("server")(safe_server_url)

    def added_to(self, own: SinksSection) -> SinksSection:
        """With the sink for the server, unless one of the user's own sends the whole log there already."""
        if not self.content:
            hosted = self._without_content(own.hosted, own.hosted.endpoint)
            listed = [self._without_content(sink, sink.url) for sink in own.destinations]
            own = own.model_copy(update={"hosted": hosted, "destinations": listed})
        is_there = any(
            sink.enabled and sink.send != "flagged" and self.is_server(sink.url)
            for _, sink, _ in own.targets()
        )
        if is_there or not self.token_file:
            return own
        sink = {
            "name": SINK_NAME,
            "type": "hosted",
            "url": self.server,
            "history": True,
            "content": self.content,
            "prompts": self.prompts,
        }
        added = SinkSection.model_validate(sink | {"token_file": self.token_file, "ca_file": self.ca_file})
        return own.model_copy(update={"destinations": [*own.destinations, added]})

    def is_server(self, url: str) -> bool:
        return split_type(url)[1].rstrip("/").removesuffix("/v1/events") == self.server

    def _without_content(self, sink: AnySink, url: str) -> AnySink:
        """`content: false` here also holds for a sink of the user's own that sends to the server."""
        return sink.model_copy(update={"content": False}) if self.is_server(url) else sink

    def queue(self, own: ApprovalsSection) -> ApprovalsSection:
        if own.server or not (self.approvals and self.token_file):
            return own
        return own.model_copy(
            update={"server": self.server, "token_file": self.token_file, "ca_file": self.ca_file or None}
        )


class _HomeConfig(Section):
    sign_key: str = ""
    sinks: SinksSection = SinksSection()
    team: TeamSection | None = None


class _JoinedHome(NamedTuple):
    team: TeamSection
    config: _HomeConfig
    inputs: Inputs


def apply(settings: Settings, section: TeamSection | None, inputs: Inputs) -> Settings:
    """A machine that has joined keeps to the team's policy and signs its log, whichever config is named."""
    if section:
        settings = settings._replace(team=_with_paths(section, inputs.base_dir))
    if path := _passed_over_home_config(section, inputs):
        settings = settings._replace(sources=(*settings.sources, path))
        with suppress(AuditError):  # `connect_as_home_does` reports it
            if home := _joined_home(path):
                key, base_dir = home.config.sign_key or home.team.sign_key, home.inputs.base_dir
                sign_key = settings.sign_key or (absolute(key, base_dir) if key else None)
                return settings._replace(team=_with_paths(home.team, base_dir), sign_key=sign_key)
    return settings


def connect_as_home_does(
    settings: Settings, section: TeamSection | None, own_queue: ApprovalsSection, inputs: Inputs
) -> Settings:
    """Under another config, add the sink and the queue that the machine got by joining."""
    path = _passed_over_home_config(section, inputs)
    if not (path and (home := _joined_home(path))):
        return settings
    if (queue := home.team.queue(own_queue)) is not own_queue:
        settings = approvals.apply(settings, queue, home.inputs)
    of_home = home.team.added_to(home.config.sinks)
    to_server = {name for name, sink, _ in of_home.targets() if home.team.is_server(sink.url)}
    with_home = sinks.apply(settings, of_home, home.inputs)
    added = [one for one in _listed(with_home) if one["name"] in to_server]
    return settings._replace(sinks={"listed": [*_listed(settings), *added]}, secret_env=with_home.secret_env)


def _listed(settings: Settings) -> list[ListedSink]:
    return settings.sinks["listed"] if settings.sinks else []


def _passed_over_home_config(section: TeamSection | None, inputs: Inputs) -> str | None:
    """The home's config, if another one is in use that has not joined a team itself."""
    path = home_config()
    if not (path and inputs.document) or (section and section.token_file):
        return None
    return None if os.path.realpath(inputs.document.path) == os.path.realpath(path) else path


def _joined_home(path: str) -> _JoinedHome | None:
    """Raises AuditError if the file does not parse on a machine with a team's policy, which a slip must not lift."""
    try:
        document = load_yaml(path, strings=True)
    except AuditError:
        if has_team_policy():
            raise
        return None
    config = document.valid_part(_HomeConfig)
    if not (config.team and config.team.token_file):
        return None
    return _JoinedHome(config.team, config, Inputs(document, os.path.dirname(path), None, None, ()))


def _with_paths(section: TeamSection, base_dir: str) -> Team:
    files = {name: absolute(path, base_dir) for name, path in section if name.endswith("_file") and path}
    return cast(Team, {"server": section.server, **files})
