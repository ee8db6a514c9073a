import click

from mcp_audit.cli.options import config_option, echo_json, json_option, log_option
from mcp_audit.cli.reading import open_index
from mcp_audit.cli.views.call import print_call
from mcp_audit.index.detail import detail


@click.command("show")
@click.argument("event_id", metavar="ID")
@json_option
@log_option
@config_option
def command(event_id: str, as_json: bool, log: str | None, config: str | None) -> None:
    """Show one call: its request, reply, findings and decision.

    ID is the `event_id` of the request or the reply; its start will do.
    """
    found = open_index(config, log)[1].ask(lambda view: detail(view, event_id))
    if as_json:
        echo_json(found)
    else:
        print_call(found)
