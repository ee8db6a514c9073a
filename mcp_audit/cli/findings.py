from typing import Any

import click

from mcp_audit.cli.options import config_option, echo_json, json_option, log_option, settings_for
from mcp_audit.cli.reading import open_index
from mcp_audit.cli.views.open_findings import print_detail, print_findings
from mcp_audit.index import findings
from mcp_audit.log.event import SEVERITIES
from mcp_audit.system.processes import host_and_user
from mcp_audit.text import visible

_id_argument = click.argument("finding_id", metavar="ID")


@click.group("findings", invoke_without_command=True)
@click.option("-a", "--all", "everything", is_flag=True, help="Also those that are closed.")
@click.option(
    "--status",
    multiple=True,
    type=click.Choice(findings.STATUSES, case_sensitive=False),
    help="Only those with this status.",
)
@click.option(
    "--severity", type=click.Choice(SEVERITIES, case_sensitive=False), help="Only this severity or worse."
)
@click.option("--server", multiple=True, metavar="NAME", help="Only this server.")
@click.option("--tool", multiple=True, metavar="NAME", help="Only this tool.")
@click.option("--rule", multiple=True, metavar="NAME", help="Only this rule.")
@click.option("--since", metavar="TIME", help="Only those seen since 2h ago, yesterday, 2026-01-31 …")
@click.option("--until", metavar="TIME", help="Only those first seen by then.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object on each line.")
@log_option
@config_option
@click.pass_context
def command(
    ctx: click.Context, /, as_json: bool, log: str | None, config: str | None, **filters: Any
) -> None:
    """List the open findings, gravest first, with repeats folded.

    The subcommands take an ID from this list; its first four digits or more will do.
    """
    if ctx.invoked_subcommand:
        ctx.default_map = {ctx.invoked_subcommand: {"log": log, "config": config, "as_json": as_json}}
        return
    wanted = findings.parse_finding_filter(filters)
    _, index = open_index(config, log)
    found = index.ask(lambda view: findings.list_findings(view, wanted))
    if as_json:
        for finding in found:
            echo_json({name: finding.get(name) for name in findings.SUMMARY_FIELDS})
    elif found:
        print_findings(found, with_status=wanted.status != ("open",))
        click.echo("\n`mcp-audit findings show ID` gives the evidence and the next step.", err=True)
    elif wanted == findings.FindingFilter():
        click.echo("No open findings. `mcp-audit findings --all` lists those that are closed.")
    else:
        click.echo("No finding matches.")


@command.command()
@_id_argument
@json_option
@log_option
@config_option
def show(finding_id: str, as_json: bool, log: str | None, config: str | None) -> None:
    """Show a finding's evidence, and the next step."""
    _, index = open_index(config, log)
    finding = index.ask(lambda view: findings.finding_detail(view, finding_id))
    if as_json:
        echo_json(finding)
    else:
        print_detail(finding)


@command.command()
@_id_argument
@click.option("--reason", metavar="TEXT", required=True, help="Why it is a false alarm. It is logged.")
@log_option
@config_option
def dismiss(finding_id: str, reason: str, log: str | None, config: str | None) -> None:
    """Close a false alarm. It raises no alarm until its evidence changes."""
    name = _review("dismiss", finding_id, reason, log, config)
    click.echo(f"Dismissed {name}. It raises no alarm until its evidence changes.")


@command.command()
@_id_argument
@click.option("--reason", metavar="TEXT", default="", help="What was done about it. It is logged.")
@log_option
@config_option
def resolve(finding_id: str, reason: str, log: str | None, config: str | None) -> None:
    """Close a finding that was dealt with. It reopens if it is seen again."""
    click.echo(
        f"Resolved {_review('resolve', finding_id, reason, log, config)}. It reopens if it is seen again."
    )


@command.command()
@_id_argument
@click.option("--reason", metavar="TEXT", default="", help="Why. It is logged.")
@log_option
@config_option
def reopen(finding_id: str, reason: str, log: str | None, config: str | None) -> None:
    """Undo `dismiss` or `resolve`."""
    click.echo(f"Reopened {_review('reopen', finding_id, reason, log, config)}.")


def _review(action: str, finding_id: str, reason: str, log: str | None, config: str | None) -> str:
    """Record the review, and return words that name the finding."""
    # Unlike reading, writing a line needs a config that loads: it says how to redact and sign.
    settings = settings_for(config, log)
    _, index = open_index(config, log)
    by = host_and_user()[1]
    finding = index.ask(lambda view: findings.review_locally(view, settings, finding_id, action, by, reason))
    return visible(
        f"{finding.id} ({finding.rule} on {'/'.join(filter(None, [finding.server, finding.tool]))})"
    )
