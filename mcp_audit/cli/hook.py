import os
import sys
from collections.abc import Callable
from typing import Any

import click

from mcp_audit import diagnostics
from mcp_audit.cli.changes import dry_run_option, show_diff, yes_option
from mcp_audit.cli.options import config_option, echo_text, log_option, settings_for
from mcp_audit.clients import backups
from mcp_audit.clients.backups import FileChange
from mcp_audit.clients.launcher import launcher_warning
from mcp_audit.hooks import install as installing
from mcp_audit.hooks.activation import reaches_subfolders, subfolder_fix
from mcp_audit.hooks.dialects import NAMES, agent_named
from mcp_audit.hooks.dialects.agent import DEADLINE, DEFAULT_WAIT
from mcp_audit.hooks.install import HookLocation, Installed
from mcp_audit.hooks.options import EVENTS, HookOptions
from mcp_audit.settings import home_dir

_policy_option = click.option("--policy", metavar="FILE", type=click.Path(), help="Access rules to enforce.")
_approve_option = click.option(
    "--approve", is_flag=True, help="What --policy allows skips the agent's own permission prompt."
)
_content_option = click.option(
    "--content", is_flag=True, help="Record tools' output too, not only its hashes."
)
_no_prompts_option = click.option(
    "--no-prompts", is_flag=True, help="Record neither your prompts nor the agent's answers."
)


def _place_options(function: Callable[..., None]) -> Callable[..., None]:
    folder = click.Path(exists=True, file_okay=False)
    options = [
        *(click.option(f"--{name}", is_flag=True, help=f"For {agent_named(name).title}.") for name in NAMES),
        click.option("--user", is_flag=True, help="In your own settings, for every project."),
        click.option("--shared", is_flag=True, help="In the project's committed settings, for the team."),
        click.option(
            "--project", default=".", metavar="DIR", type=folder, help="The project (default: here)."
        ),
    ]
    for option in reversed(options):
        function = option(function)
    return function


def _places(user: bool, shared: bool, project: str, **agents: bool) -> list[HookLocation]:
    if user and shared:
        raise click.UsageError("choose one of --user and --shared")
    scope = "user" if user else "shared" if shared else "project"
    names = [name for name in NAMES if agents[name]] or ["claude"]
    return [HookLocation(agent_named(name), scope, os.path.abspath(project)) for name in names]


def _make(change: FileChange, yes: bool, dry_run: bool) -> bool:
    """Show the change and make it. A person at a terminal is asked first."""
    show_diff(change)
    if dry_run or not (yes or not sys.stdin.isatty() or click.confirm("Make this change?")):
        click.echo("Nothing was changed.")
        return False
    backup = backups.apply(change, home_dir())
    done = "Removed" if change.after.content is None else "Wrote"
    echo_text(f"{done} {change.before.path}" + (f" (backup: {backup})" if backup else ""))
    return True


def _is_beside(other: HookLocation, place: HookLocation) -> bool:
    """Whether it is another settings file of the same agent and project."""
    return (other.agent, other.project) == (place.agent, place.project) and other.path != place.path


def _name_others(place: HookLocation, saying: str) -> None:
    for other in installing.installed(home_dir(), place.project):
        if isinstance(other, Installed) and _is_beside(other.place, place):
            echo_text(f"{other.place.path} {saying}: mcp-audit hook uninstall{other.place.flags}")


@click.group()
def command() -> None:
    """Record, and with a policy govern, a coding agent's own tool calls."""


@command.command()
@_place_options
@_policy_option
@click.option("--starter", is_flag=True, help="Enforce a copy of the starter policy, made for you to edit.")
@_approve_option
@_content_option
@_no_prompts_option
@click.option("--command", "program", metavar="CMD", help="How the agent is to start mcp-audit.")
@config_option
@yes_option
@dry_run_option
def install(
    policy: str | None,
    starter: bool,
    approve: bool,
    content: bool,
    no_prompts: bool,
    program: str | None,
    config: str | None,
    yes: bool,
    dry_run: bool,
    **where: Any,
) -> None:
    """Add the hook to an agent's settings (Claude Code's by default), and try it once.

    Without a policy it only records. An older entry of ours is replaced.
    """
    places = _places(**where)
    if starter and policy:
        raise click.UsageError("choose one of --policy and --starter")
    if approve and not policy:
        raise click.UsageError("--approve needs a --policy that allows only what you would say yes to")
    if starter:
        policy = installing.starter_policy(places[0], home_dir(), write=not dry_run)
        if newer := installing.newer_starter(policy):
            echo_text(f"{newer}. Yours is kept. To change: {installing.STARTER_UPGRADE}.")
    settings = settings_for(config, policy=policy)
    if not program and (warning := launcher_warning()):
        diagnostics.say("warning", warning)
    asked = HookOptions(config=config, policy=policy, approve=approve, content=content, no_prompts=no_prompts)
    works = True
    for place in places:
        commands = installing.commands_for(place, installing.entry_options(place, settings, asked), program)
        change = installing.plan_install(place, commands, settings.home)
        if not change.is_needed:
            echo_text(f"{place.path} has this hook already.")
        elif not _make(change, yes, dry_run):
            continue
        if problem := installing.try_hook(place, commands):
            works = False
            echo_text(f"The hook is installed, but failed when tried: {problem}", err=True)
            echo_text(f"Fix that, or take it out: mcp-audit hook uninstall{place.flags}", err=True)
            continue
        job = f"enforces {policy or 'the rules in your config'}" if settings.access else "blocks nothing"
        echo_text(f"Tried it: it records {place.agent.title}'s tool calls and {job}. {place.agent.note}")
        if place.agent.conversation_events and not no_prompts:
            click.echo(
                "It records prompts and answers too. Their text stays on this machine, unless a sink says "
                "`prompts: true`. To leave them out, install with --no-prompts."
            )
        if note := installing.version_note(place, commands):
            click.echo(note)
        if not reaches_subfolders(place):
            limit = f"It does not cover {place.agent.title} started in a subfolder. For that"
            echo_text(f"{limit}: {subfolder_fix(place)}, with the same policy.")
        _name_others(place, "has one too, and both judge each call")
    sys.exit(0 if works else 1)


@command.command()
@_place_options
@yes_option
@dry_run_option
def uninstall(yes: bool, dry_run: bool, **where: Any) -> None:
    """Take the hook out of an agent's settings, leaving all else."""
    for place in _places(**where):
        change = installing.plan_uninstall(place, home_dir())
        if change.is_needed:
            _make(change, yes, dry_run)
        else:
            echo_text(f"{place.path} has no hook of ours.")
        _name_others(place, "still has one")


@command.command()
@click.option("--agent", required=True, type=click.Choice(NAMES), help="Whose payload is on stdin.")
@click.option("--event", type=click.Choice(EVENTS), help="For an agent whose payloads do not say.")
@_policy_option
@_approve_option
@_content_option
@_no_prompts_option
@click.option("--fail-closed", is_flag=True, help="Block if the hook fails, as it does under any policy.")
@click.option("--deadline", metavar="SECONDS", help=f"Give up after this long (default: {DEADLINE}).")
@click.option(
    "--wait", metavar="SECONDS", help=f"And this long for a team's answer (default: {DEFAULT_WAIT})."
)
@click.option("--home", metavar="DIR", help="In place of $MCP_AUDIT_HOME.")
@config_option
@log_option
def run(**_: Any) -> None:
    """Handle one tool call or prompt: what the agent's settings run."""
    raise click.UsageError("write `hook run` first, and its flags after it")
