import sys

import click

from mcp_audit.cli.options import config_option, echo_text
from mcp_audit.join import setup
from mcp_audit.settings import Settings
from mcp_audit.shipper import ship

_LONGEST_TOKEN = 1024
_LAST_SHIPMENT_SECONDS = 10


@click.command("join")
@click.argument("url", required=False)
@click.option("--approvals", is_flag=True, help="Also send calls that wait for a person to the team's queue.")
@click.option("--content/--no-content", default=None, help="Whether to send arguments, results and excerpts.")
@click.option(
    "--ca-file", metavar="FILE", type=click.Path(), help="Trust this CA for the server's certificate."
)
@click.option("--leave", is_flag=True, help="Undo it. The server sees that the machine has left.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@config_option
def command(
    url: str | None,
    approvals: bool,
    content: bool | None,
    ca_file: str | None,
    leave: bool,
    yes: bool,
    config: str | None,
) -> None:
    """Join the team server at URL, with a token from stdin or a hidden prompt.

    An agent token has this machine send its log, sign it, and follow the team's policy. An admin token sets up
    reading with --team.
    """
    if leave:
        echo_text(
            *setup.leave(config, _ship), "Left the team. The log and the signing key stay on this machine."
        )
        return
    if url is None:
        raise click.UsageError("give the team server's URL, or --leave")
    server, at_terminal = setup.server_url(url), sys.stdin.isatty()
    if at_terminal:
        token = click.prompt("Token", hide_input=True, err=True)
    else:
        token = click.open_file("-", encoding="utf-8-sig", errors="replace").read(_LONGEST_TOKEN)
    plan = setup.plan_join(server, token.strip(), config, ca_file, approvals, content)
    echo_text(
        f"The token is {'the agent' if plan.is_agent else 'the admin'} token {plan.name}. Joining {server} will:"
    )
    echo_text(*(f"  - {step}" for step in _steps(plan, approvals)))
    if at_terminal and not yes:
        click.confirm("Go ahead?", abort=True)
    echo_text(*setup.join(plan))
    if not plan.is_agent:
        echo_text("Done. Try `mcp-audit log --team`.")
        return
    echo_text("Joined. Restart your MCP clients, so that the servers they have running take this up.")
    if approvals:
        echo_text(
            "If you use hooks, run `mcp-audit hook install` again, so that the agent waits for an answer."
        )


def _ship(settings: Settings, sink: str) -> bool:
    return ship.ship(ship.followers_of(settings, [sink]), _LAST_SHIPMENT_SECONDS)[0].ok


def _steps(plan: setup.JoinPlan, approvals: bool) -> list[str]:
    kept = f"keep the token in {plan.token_path}, and add a `team` section to {plan.config_path}"
    if not plan.is_agent:
        return ["let the reading commands take --team", kept]
    return [
        f"send this machine's log there, {'with' if plan.sends_content else 'without'} arguments and results: "
        "what it holds now, and all that follows",
        "sign the log, and enrol the signing key with the server",
        "apply the team's policy, which can only restrict" + ("" if plan.has_policy else "; it has none yet"),
        *(
            ["send calls that wait for a person to the team's queue, with their arguments"]
            if approvals
            else []
        ),
        kept,
    ]
