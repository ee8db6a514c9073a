"""The `sinks:` section, and `--sink`.

`Settings` gets only a list of names. The URLs and tokens stay where the user put them until a shipper
asks for them with `destination_for`.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from mcp_audit.config.base import Duration, Section, Size
from mcp_audit.config.inputs import Inputs
from mcp_audit.config.yamlfile import Location, read_bytes
from mcp_audit.errors import AuditError
from mcp_audit.settings import ListedSink, Settings, absolute
from mcp_audit.textfile import decode_utf8
from mcp_audit_sinks import catalog
from mcp_audit_sinks.destination import Destination

_SECRETS = ("url", "token", "password")
_FILES = ("ca_file", "cert_file", "key_file")


def _known_type(name: str) -> str | None:
    name = catalog.SYNONYMS.get(name.lower(), name.lower())
    if name not in ("", "auto", *catalog.TYPES):
        raise ValueError(f"should be auto or one of {', '.join(catalog.TYPES)}")
    return name if name in catalog.TYPES else None


def _file_name(name: str) -> str:
    if not (name.isascii() and name.replace("-", "").replace("_", "").isalnum() and len(name) <= 40):
        raise ValueError("should be up to 40 letters, digits, - and _")
    return name.lower()


def _variable_name(name: str) -> str:
    if not (name.isascii() and name.isidentifier()):
        raise ValueError("should be the name of an environment variable, without a $")
    return name


Type = Annotated[str, AfterValidator(_known_type)]
Variable = Annotated[str, AfterValidator(_variable_name)]
Text = Annotated[str, BeforeValidator(lambda value: value.strip() if isinstance(value, str) else value)]


class Common(Section):
    send: Literal["", "all", "flagged"] = ""
    min_severity: Literal["info", "low", "medium", "high", "critical"] = "info"
    content: bool | None = None  # by default, every type but `otlp-traces` gets it
    prompts: bool = False
    history: bool = False
    timeout: Duration = Field(10.0, ge=0.1, le=600)
    max_event_size: Size | None = Field(None, ge=1024)
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""


class SinkSection(Common):
    """One entry of `destinations`. The Go tool's two sinks and `--sink` become one too."""

    enabled: bool = True
    name: Annotated[str, AfterValidator(_file_name)] | None = None
    type: Type | None = None
    format: Literal["json", "ocsf"] = "json"
    url: Text = Field("", repr=False)
    url_env: Variable | None = None
    url_file: str = ""
    token: Text = Field("", repr=False)
    token_env: Variable | None = None
    token_file: str = ""
    username: str = ""
    password: str = Field("", repr=False)
    password_env: Variable | None = None
    password_file: str = ""
    headers: dict[str, Text] = Field(default_factory=dict, repr=False)
    headers_env: dict[str, Variable] = Field(default_factory=dict)
    headers_file: dict[str, str] = Field(default_factory=dict)
    index: str | None = None
    batch_size: int | None = Field(None, ge=1, le=1000)
    fold: Duration = 3600.0

    @model_validator(mode="after")
    def _one_source_each(self) -> Self:
        for secret in _SECRETS:
            if sum(map(bool, self.sources_of(secret))) > 1:
                raise ValueError(f"give only one of {secret}, {secret}_env and {secret}_file")
        return self

    def sources_of(self, secret: str) -> tuple[str, str | None, str]:
        return getattr(self, secret), getattr(self, f"{secret}_env"), getattr(self, f"{secret}_file")

    def variables(self) -> list[str]:
        return [*filter(None, (self.url_env, self.token_env, self.password_env)), *self.headers_env.values()]

    def apparent_type(self) -> str:
        """What can be told without reading a secret."""
        return self.type or (catalog.split_type(self.url)[0] if self.url else "auto")


class GoWebhook(Common):
    enabled: bool = False
    url: Text = Field("", repr=False)
    url_env: Variable | None = None
    url_file: str = ""
    format: Literal["", "auto", "generic", "slack", "discord", "teams", "ocsf"] = ""

    def as_target(self) -> SinkSection:
        type: str | None = self.format if self.format in catalog.CHATS else None
        # To the Go tool, whatever is no chat is a generic webhook, whichever path it has.
        if self.format in ("generic", "ocsf") or (
            not type and self.url and catalog.split_type(self.url)[0] not in catalog.CHATS
        ):
            type = "webhook"
        format = "ocsf" if self.format == "ocsf" else "json"
        return SinkSection.model_validate(
            self.model_dump() | {"name": "webhook", "type": type, "format": format}
        )

    @model_validator(mode="after")
    def _is_a_target(self) -> Self:
        if sum(map(bool, (self.url, self.url_env, self.url_file))) > 1:
            raise ValueError("give only one of url, url_env and url_file")
        return self


class GoHosted(Common):
    enabled: bool = False
    endpoint: Text = Field("", repr=False)
    api_key: Text = Field("", repr=False)
    api_key_env: Variable | None = None
    api_key_file: str = ""
    batch_size: int | None = Field(None, ge=1, le=1000)

    def as_target(self) -> SinkSection:
        renamed = {key.replace("api_key", "token").replace("endpoint", "url"): value for key, value in self}
        return SinkSection.model_validate(renamed | {"name": "hosted", "type": "hosted"})

    @model_validator(mode="after")
    def _is_a_target(self) -> Self:
        keys = sum(map(bool, (self.api_key, self.api_key_env, self.api_key_file)))
        if keys > 1 or (self.enabled and not keys):
            raise ValueError("give one of api_key, api_key_env and api_key_file")
        if self.enabled and not self.endpoint:
            raise ValueError("needs an endpoint, such as https://audit.example.com/v1/events")
        return self


class Named(NamedTuple):
    name: str
    target: SinkSection
    location: Location


class SinksSection(Section):
    webhook: GoWebhook = GoWebhook()
    hosted: GoHosted = GoHosted()
    destinations: list[SinkSection] = Field(default_factory=list)

    def targets(self) -> Iterator[Named]:
        yield Named("webhook", self.webhook.as_target(), ("sinks", "webhook"))
        yield Named("hosted", self.hosted.as_target(), ("sinks", "hosted"))
        for position, target in enumerate(self.destinations):
            # Never the URL or the position: a sink keeps its cursor when either changes.
            name = target.name or target.apparent_type().replace("auto", "webhook")
            yield Named(name, target, ("sinks", "destinations", position))


def apply(settings: Settings, section: SinksSection, inputs: Inputs) -> Settings:
    listed: dict[str, ListedSink] = {}
    variables, warnings = list(settings.secret_env), list(settings.warnings)
    for name, target, location in section.targets():
        variables += target.variables()
        if not (target.enabled and inputs.document):
            continue
        if name in listed:
            inputs.document.fail(location, f"another sink is called {name}; give this one a `name`")
        try:
            warnings += _check(name, target)
        except ValueError as error:
            inputs.document.fail(location, str(error))
        listed[name] = _in_config(_listing(name, target), inputs.document.path, settings.home)
    for position, flag in enumerate(inputs.sink_flags):
        try:
            name, target = _from_flag(flag)
            warnings += _check(name, target)
        except ValueError as error:
            raise AuditError(f"--sink: {error}") from None
        variables += target.variables()
        listed[name] = _listing(name, target) | {"flag": position, "url_file": target.url_file}
    return settings._replace(
        sinks={"listed": list(listed.values())} if listed else None,
        secret_env=tuple(dict.fromkeys(variables)),
        warnings=tuple(warnings),
    )


def _listing(name: str, target: SinkSection) -> ListedSink:
    return {"name": name, "key": name, "type": target.apparent_type(), "history": target.history}


def _in_config(listing: ListedSink, config_path: str, home: str) -> ListedSink:
    """Two config files may share a log and each have a `webhook`; those must not share a cursor."""
    folder, file = os.path.split(config_path)
    if os.path.realpath(folder) == os.path.realpath(home) and file in ("config.yaml", "config.yml"):
        return listing | {"in_home_config": True}
    return listing | {"key": f"{listing['name']}@{_digest(os.path.realpath(config_path))}"}


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:8]


def _from_flag(flag: str) -> tuple[str, SinkSection]:
    kind, _, rest = flag.partition(":")
    if kind == "env":
        return f"env-{_digest(rest)}", SinkSection(url_env=_variable_name(rest))
    if kind == "file":
        return f"file-{_digest(absolute(rest))}", SinkSection(url_file=absolute(rest))
    # Its URL has lost any `user:password@`, so correcting a password keeps the cursor.
    destination = catalog.destination_of(flag)
    return f"{destination.type}-{_digest(destination.url)}", SinkSection(url=flag)


def _check(name: str, target: SinkSection) -> list[str]:
    """Raises ValueError for what is wrong whatever the secrets turn out to be. Returns warnings."""
    if not any(target.sources_of("url")):
        raise ValueError("needs a url, url_env or url_file")
    if not target.url:
        return []
    destination = _destination(
        target, "", lambda inline, variable, file: inline or ("?" if variable or file else "")
    )
    if (
        destination.parts.scheme in ("https", "tls")
        or destination.is_loopback
        or destination.type == "syslog"
    ):
        return []
    return [f"sink {name} sends events across the network in plain HTTP; prefer https://"]


def destination_for(
    listing: ListedSink, section: SinksSection, base_dir: str, flags: Sequence[str]
) -> Destination | None:
    """A sink of `Settings.sinks` with its secrets; None if `section` no longer has it. Raises AuditError."""
    if "flag" in listing:
        file = listing["url_file"]
        found = [SinkSection(url_file=file) if file else _from_flag(flags[listing["flag"]])[1]]
    else:
        found = [
            target for name, target, _ in section.targets() if name == listing["name"] and target.enabled
        ]
    try:
        return _destination(found[0], base_dir, partial(_read_secret, base_dir)) if found else None
    except ValueError as error:
        raise AuditError(str(error)) from None


def _read_secret(base_dir: str, inline: str, variable: str | None, file: str) -> str:
    if variable:
        if value := os.environ.get(variable, "").strip():
            return value
        raise AuditError(f"${variable} is not set; set it for the program that starts mcp-audit")
    if file:
        path = absolute(file, base_dir)
        if value := decode_utf8(path, read_bytes(path)).strip():
            return value
        raise AuditError(f"{path} is empty; put the secret in it")
    return inline


def _destination(
    target: SinkSection, base_dir: str, read: Callable[[str, str | None, str], str]
) -> Destination:
    url, token, password = (read(*target.sources_of(secret)) for secret in _SECRETS)
    headers = target.headers | {name: read("", variable, "") for name, variable in target.headers_env.items()}
    headers |= {name: read("", None, file) for name, file in target.headers_file.items()}
    files = {name: absolute(path, base_dir) for name in _FILES if (path := getattr(target, name))}
    options = {"username", "min_severity", "fold", "index", "batch_size", "max_event_size", "timeout"}
    return catalog.destination_of(
        url,
        target.type,
        target.send,
        target.content,
        token=token,
        password=password,
        headers=headers,
        prompts=target.prompts,
        ocsf=target.format == "ocsf",
        **files,
        **{name: getattr(target, name) for name in options},
    )
