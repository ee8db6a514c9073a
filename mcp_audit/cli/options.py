"""Options and output that many commands share."""

from collections.abc import Sequence
from typing import Any

import click

from mcp_audit import diagnostics
from mcp_audit.config.load import load_settings, salvage_settings
from mcp_audit.errors import AuditError
from mcp_audit.settings import Settings
from mcp_audit.text import visible
from mcp_audit.wire import exact

config_option = click.option(
    "--config", metavar="FILE", type=click.Path(), help="Config file (default: config.yaml in the home)."
)
log_option = click.option(
    "--log", metavar="FILE", type=click.Path(), help="The log (default: from the config)."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def settings_for(
    config: str | None,
    log: str | None = None,
    policy: str | None = None,
    cached: bool = False,
    sinks: Sequence[str] = (),
) -> Settings:
    settings = load_settings(config, log=log, policy=policy, cached=cached, sinks=sinks)
    for warning in settings.warnings:
        diagnostics.say("warning", warning)
    return settings


def reading_settings(config: str | None, log: str | None = None, cached: bool = False) -> Settings:
    """For a command that only reads: a mistake in a config is a warning, and the rest of that config still counts."""
    try:
        return settings_for(config, log, cached=cached)
    except AuditError as error:
        settings = salvage_settings(config, log)
        for line in str(error).splitlines():
            diagnostics.say("warning", line)
        diagnostics.say(
            "warning", f"no tap starts until that is corrected; reading {settings.log_path} anyway"
        )
        return settings


def echo_json(value: Any) -> None:
    click.echo(exact.dumps_ascii(value))


def echo_text(*lines: str, err: bool = False) -> None:
    """Print lines that may quote a server or a user. A terminal shows their control characters, and obeys none."""
    for line in lines:
        click.echo(visible(line), err=err)
