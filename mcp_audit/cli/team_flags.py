"""`--team` and `--machine`, which turn a reading command to a team server's record."""

from collections.abc import Callable, Sequence
from typing import Any

import click

from mcp_audit import diagnostics
from mcp_audit.cli.options import reading_settings
from mcp_audit.cli.reading import open_index
from mcp_audit.index.queries import machine_names
from mcp_audit.index.readers import LocalReader, Reader, TeamReader
from mcp_audit.settings import Settings

_team_option = click.option(
    "--team", is_flag=True, help="Use the team server's record; needs an admin token."
)
_machine_option = click.option(
    "--machine", multiple=True, metavar="NAME", help="With --team: only this machine."
)


def team_options(function: Callable[..., Any]) -> Callable[..., Any]:
    return _team_option(_machine_option(function))


def open_reader(
    config: str | None, log: str | None, team: bool, machines: Sequence[str], may_appear: bool = False
) -> tuple[Settings, Reader]:
    if team:
        return open_team(config, log, machines)
    refuse_without_team(machines)
    settings, index = open_index(config, log, may_appear)
    return settings, LocalReader(index)


def refuse_without_team(machines: Sequence[str]) -> None:
    if machines:
        raise click.UsageError("--machine chooses among a team's machines; add --team.")


def open_team(config: str | None, log: str | None, machines: Sequence[str]) -> tuple[Settings, TeamReader]:
    from mcp_audit.teamclient import admin_client

    if log:
        raise click.UsageError("Choose one of --log and --team.")
    settings = reading_settings(config)
    reader = TeamReader(admin_client(settings))
    known = reader.run(machine_names) if machines else []
    for name in sorted(set(machines) - set(known)):
        others = ", ".join(known[:20]) or "none"
        diagnostics.say("warning", f"the team server has no events of a machine {name!r}; it has: {others}")
    return settings, reader
