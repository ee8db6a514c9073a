import click

from mcp_audit.cli.options import config_option, echo_json, json_option, log_option
from mcp_audit.cli.team_flags import open_reader, team_options
from mcp_audit.cli.views.call import print_call
from mcp_audit.index.detail import detail


@click.command("show")
@click.argument("event_id", metavar="ID")
@json_option
@team_options
@log_option
@config_option
def command(
    event_id: str, as_json: bool, team: bool, machine: tuple[str, ...], log: str | None, config: str | None
) -> None:
    """Show one call: its request, reply, findings and decision.

    ID is the `event_id` of the request or the reply; its start will do.
    """
    found = open_reader(config, log, team, machine)[1].run(detail, event_id, machine)
    if as_json:
        echo_json(found)
    else:
        print_call(found)
