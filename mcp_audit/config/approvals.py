"""The `approvals:` section."""

import re
from typing import Self, cast
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from mcp_audit.config.base import Duration, Section
from mcp_audit.config.inputs import Inputs
from mcp_audit.config.sinks import Variable
from mcp_audit.settings import Approvals, Settings, absolute
from mcp_audit.wire.address import is_loopback

_URL = r"^https?://[^\s@?#]+$"


def safe_server_url(url: str) -> str:
    """A team server's address. Raises ValueError unless a token can safely be sent there."""
    parts = urlsplit(url.strip())
    if not (re.match(_URL, url := parts.geturl()) and url.isascii() and parts.hostname and parts.port != 0):
        raise ValueError("should be the team server's address, such as https://audit.example.com")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise ValueError("would send the token across the network in the clear; use https://")
    # People copy the hosted sink's endpoint.
    return url.rstrip("/").removesuffix("/v1/events")


class ApprovalsSection(Section):
    timeout: Duration | None = Field(None, le=365 * 86400)
    terminal: bool = True
    dashboard_url: str | None = Field(None, pattern=_URL)

    # A team server. There is no key for the token itself, since settings are cached on disk.
    server: str | None = None
    token_file: str | None = None
    token_env: Variable | None = None
    ca_file: str | None = None

    _is_safe_for_a_token = field_validator("server")(safe_server_url)

    @model_validator(mode="after")
    def _has_one_token(self) -> Self:
        if self.server and bool(self.token_file) == bool(self.token_env):
            raise ValueError("with a server, give one of token_file and token_env")
        if not self.server and (self.token_file or self.token_env or self.ca_file):
            raise ValueError("token_file, token_env and ca_file need a server")
        return self


def apply(settings: Settings, section: ApprovalsSection, inputs: Inputs) -> Settings:
    approvals = section.model_dump(exclude_defaults=True)
    if section.server:
        files = {
            name: absolute(approvals[name], inputs.base_dir) for name in approvals if name.endswith("_file")
        }
        # A machine's token cannot answer, so a prompt on its terminal would be of no use.
        approvals = {"dashboard_url": section.server, **approvals, **files, "terminal": False}
    if section.token_env:
        settings = settings._replace(
            secret_env=tuple(dict.fromkeys((*settings.secret_env, section.token_env)))
        )
    return settings._replace(approvals=cast(Approvals, approvals) or None)
