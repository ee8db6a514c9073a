import sys
from collections import Counter

import click

from mcp_audit import diagnostics
from mcp_audit.cli.options import config_option, echo_json, json_option, log_option, settings_for
from mcp_audit.cli.views.findings import count_of
from mcp_audit.config.load import Sources, resolve_here
from mcp_audit.errors import AuditError
from mcp_audit.policy.verdict import STRICTNESS
from mcp_audit.replay.calls import read_calls, team_calls
from mcp_audit.replay.check import Checked, check
from mcp_audit.settings import absolute
from mcp_audit.teamclient import admin_client
from mcp_audit.text import shorten, visible

_COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}


def _decisions(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> set[str]:
    decisions = set(" ".join(values).lower().replace(",", " ").split()) - {"never"}
    if not decisions <= {"deny", "ask"}:
        raise click.BadParameter("it is deny, ask, deny,ask or never")
    return decisions


@click.command()
@click.option("--policy", metavar="FILE", type=click.Path(), help="The policy, added to the config's rules.")
@click.option(
    "--calls",
    "--call",
    metavar="FILE",
    type=click.Path(allow_dash=True),
    help="Lines of {id, tool, arguments}, or of a log; - is stdin (default: the log).",
)
@click.option(
    "--fail-on", metavar="deny,ask", multiple=True, callback=_decisions, help="Exit 1 on these decisions."
)
@click.option("--client-id", metavar="ID", help="Judge the calls as this client's.")
@click.option("--server-name", metavar="NAME", help="Judge the calls as made to this server.")
@click.option("--team", is_flag=True, help="Try --policy alone on the team's recorded calls.")
@click.option(
    "--machine", "machines", multiple=True, metavar="NAME", help="With --team: only this machine's."
)
@config_option
@log_option
@json_option
def command(
    policy: str | None,
    calls: str | None,
    fail_on: set[str],
    client_id: str | None,
    server_name: str | None,
    team: bool,
    machines: tuple[str, ...],
    config: str | None,
    log: str | None,
    as_json: bool,
) -> None:
    """Show the verdict that each recorded call would get. Nothing is run, asked or logged."""
    if (machines and not team) or (team and (calls or log or not policy)):
        raise click.UsageError(
            "--machine needs --team, which needs --policy and takes neither --calls nor --log"
        )
    settings = settings_for(config, log, policy)
    if team and policy:
        entries, origin = team_calls(admin_client(settings), machines), "the team's record"
        # The rules of the admin's own machine say nothing about the team's.
        settings = resolve_here(Sources(None, None, absolute(policy), ()))
    else:
        entries, origin = read_calls(calls, settings.log_path), calls or settings.log_path
    if settings.access is None:
        raise AuditError("there are no access rules to try; name a file with --policy")
    results = list(check(entries, settings, client_id, server_name))
    if results and not any(result.is_call for result in results):
        raise AuditError(f"{origin}: no line is a call; {results[0].id}: {results[0].reason}")
    if not results:
        diagnostics.say("warning", f"{origin} holds no calls")
    if as_json:
        echo_json([result.as_json() for result in results])
    else:
        _print_table(results)
    sys.exit(1 if any(result.decision in fail_on for result in results) else 0)


def _print_table(results: list[Checked]) -> None:
    rows = [("ID", "TOOL", "DECISION", "REASON")] if results else []
    rows += [
        (
            visible(f"{one.machine} {shorten(one.id, 36)}".strip()),
            visible(shorten(one.tool, 40)),
            one.decision,
            visible(one.reason),
        )
        for one in results
    ]
    id_width, tool_width = (max((len(row[column]) for row in rows), default=0) for column in (0, 1))
    for id_, tool, decision, reason in rows:
        shown = click.style(f"{decision:<8}", fg=_COLOURS.get(decision))
        click.echo(f"{id_:<{id_width}}  {tool:<{tool_width}}  {shown}  {reason}")
    counts = Counter(result.decision for result in results)
    parts = [f"{counts[decision]} {decision}" for decision in STRICTNESS]
    if left_open := sum(bool(result.masked) for result in results):
        parts.append(f"{left_open} left open by masking")
    click.echo(f"{count_of(len(results), 'call')}: {', '.join(parts)}")
