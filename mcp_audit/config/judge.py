"""The `judge:` section."""

import os
from typing import Literal, Self, cast
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from mcp_audit.config.base import Duration, Section
from mcp_audit.config.inputs import Inputs
from mcp_audit.config.sinks import Variable
from mcp_audit.settings import JudgeSettings, Settings, absolute
from mcp_audit.wire.address import is_loopback


class JudgeSection(Section):
    url: str | None = None
    api: Literal["openai", "anthropic"] = "openai"
    command: list[str] | None = Field(None, min_length=1)
    model: str | None = Field(None, min_length=1)
    # There is no key for the token itself, since settings are cached on disk.
    token_env: Variable | None = None
    token_file: str | None = None
    timeout: Duration = Field(120.0, gt=0, le=3600)
    max_requests: int = Field(500, ge=1)
    part_size: int = Field(8000, ge=2000)

    @field_validator("url")
    @classmethod
    def _is_base_address(cls, url: str) -> str:
        parts = urlsplit(url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("should be the API's address, such as http://127.0.0.1:11434/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("should have no password or query; give a key with token_env or token_file")
        # People copy the address of the endpoint.
        path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/messages")
        return parts._replace(path=path or "/v1").geturl()

    @model_validator(mode="after")
    def _is_one_judge(self) -> Self:
        has_token = self.token_env or self.token_file
        if bool(self.url) == bool(self.command):
            raise ValueError("give one of url and command")
        if self.command and (has_token or "api" in self.model_fields_set):
            raise ValueError("api, token_env and token_file go with url; a command signs in by itself")
        if self.url and not self.model:
            raise ValueError("with a url, give the model's name as model")
        if self.token_env and self.token_file:
            raise ValueError("give only one of token_env and token_file")
        parts = urlsplit(self.url or "")
        if has_token and parts.scheme == "http" and not is_loopback(parts.hostname or ""):
            raise ValueError("url would send the token across the network in the clear; use https://")
        return self


def apply(settings: Settings, section: JudgeSection | None, inputs: Inputs) -> Settings:
    if section is None:
        return settings
    judge = cast(JudgeSettings, section.model_dump(exclude_none=True))
    if section.token_file:
        judge["token_file"] = absolute(section.token_file, inputs.base_dir)
    if section.command:
        program = section.command[0]
        judge.setdefault("model", os.path.basename(program))
        if os.path.dirname(program):
            judge["command"][0] = absolute(program, inputs.base_dir)
    variables = filter(None, (*settings.secret_env, section.token_env))
    return settings._replace(judge=judge, secret_env=tuple(dict.fromkeys(variables)))
