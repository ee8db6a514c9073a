from typing import Any
from urllib.parse import quote

import click

from mcp_audit.cli.options import config_option, echo_json, echo_text, json_option, log_option, settings_for
from mcp_audit.cli.team_flags import open_reader, open_team, team_options
from mcp_audit.cli.views.open_findings import print_detail, print_findings
from mcp_audit.detection.reviews import Reviewed
from mcp_audit.index import findings
from mcp_audit.log.event import SEVERITIES
from mcp_audit.log.findings import CALL_PLACES
from mcp_audit.system.machine import host_and_user
from mcp_audit.text import some_of

_DONE = {
    "dismiss": "Dismissed {}. It raises no alarm until its evidence changes.",
    "resolve": "Resolved {}. It reopens if it is seen again.",
    "reopen": "Reopened {}.",
}
_NAMED_MACHINES = 10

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
@team_options
@log_option
@config_option
@click.pass_context
def command(
    ctx: click.Context, /, as_json: bool, team: bool, log: str | None, config: str | None, **filters: Any
) -> None:
    """List the open findings, gravest first, with repeats folded.

    The subcommands take an ID from this list; its first four digits or more will do.
    """
    if ctx.invoked_subcommand:
        given: dict[str, Any] = {"log": log, "config": config, "as_json": as_json}
        ctx.default_map = {ctx.invoked_subcommand: given | {"team": team, "machine": filters["machine"]}}
        return
    wanted = findings.parse_finding_filter(filters)
    _, reader = open_reader(config, log, team, wanted.machine)
    found = reader.run(findings.list_findings, wanted)
    own = "mcp-audit findings --team" if team else "mcp-audit findings"
    if as_json:
        fields = (*findings.SUMMARY_FIELDS, "machine") if team else findings.SUMMARY_FIELDS
        for finding in found:
            said = {"excerpt": finding["excerpt"]} if finding["place"] in CALL_PLACES else {}
            late = {"arrived_at": finding["arrived_at"]} if finding["arrived_at"] else {}
            echo_json({name: finding.get(name) for name in fields} | said | late)
    elif found:
        print_findings(found, with_status=wanted.status != ("open",))
        click.echo(f"\n`{own} show ID` gives the evidence and the next step.", err=True)
    elif wanted == findings.FindingFilter():
        click.echo(f"No open findings. `{own} --all` lists those that are closed.")
    else:
        click.echo("No finding matches.")


@command.command()
@_id_argument
@json_option
@team_options
@log_option
@config_option
def show(
    finding_id: str, as_json: bool, team: bool, machine: tuple[str, ...], log: str | None, config: str | None
) -> None:
    """Show a finding's evidence, and the next step."""
    settings, reader = open_reader(config, log, team, machine)
    first, *others = reader.run(findings.findings_named, finding_id, machine)
    finding = reader.run(findings.finding_detail, first["id"], first["machine"])
    if as_json:
        echo_json(finding)
    else:
        print_detail(finding)
        if settings.judge and not team:
            from mcp_audit.judge.referrals import verdict_beside

            if verdict := verdict_beside(settings, finding):
                echo_text("", str(verdict))
    if others:
        machines = some_of(sorted(one["machine"] for one in others), _NAMED_MACHINES)
        echo_text("", f"It is also on {machines}; see --machine.", err=True)


@command.command()
@_id_argument
@click.option("--reason", metavar="TEXT", required=True, help="Why it is a false alarm. It is logged.")
@team_options
@log_option
@config_option
def dismiss(**given: Any) -> None:
    """Close a false alarm. It raises no alarm until its evidence changes."""
    _review("dismiss", **given)


@command.command()
@_id_argument
@click.option("--reason", metavar="TEXT", default="", help="What was done about it. It is logged.")
@team_options
@log_option
@config_option
def resolve(**given: Any) -> None:
    """Close a finding that was dealt with. It reopens if it is seen again."""
    _review("resolve", **given)


@command.command()
@_id_argument
@click.option("--reason", metavar="TEXT", default="", help="Why. It is logged.")
@team_options
@log_option
@config_option
def reopen(**given: Any) -> None:
    """Undo `dismiss` or `resolve`."""
    _review("reopen", **given)


def _review(
    action: str,
    finding_id: str,
    reason: str,
    team: bool,
    machine: tuple[str, ...],
    log: str | None,
    config: str | None,
) -> None:
    if team:
        _, server = open_team(config, log, machine)
        first, *_ = server.run(findings.findings_named, finding_id, machine)
        done = server.call(
            f"/api/findings/{quote(first['id'])}/{action}", {"reason": reason, "machine": machine}
        )
        finding = Reviewed(first["id"], first["server"], first["tool"], first["rule"], ())
        where = f" on {some_of(sorted(done['machines']), _NAMED_MACHINES)}"
    else:
        # Unlike reading, writing a line needs a config that loads: it says how to redact and sign.
        settings, by = settings_for(config, log), host_and_user()[1]
        _, reader = open_reader(config, log, team, machine)
        finding, where = reader.run(findings.review_locally, settings, finding_id, action, by, reason), ""
        if settings.team_policy_path:
            click.echo("For your team this is only a note: an admin decides its status there.", err=True)
    place = "/".join(filter(None, [finding.server, finding.tool]))
    name = f"{finding.id} ({finding.rule}{place and f' on {place}'}){where}"
    echo_text(_DONE[action].format(name))
