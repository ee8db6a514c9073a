import click

from mcp_audit.cli.options import config_option, log_option
from mcp_audit.cli.reading import open_index
from mcp_audit.dashboard import server
from mcp_audit.dashboard.local import LocalBackend


@click.command("ui")
@click.option(
    "--listen", metavar="ADDR", help=f"A port or loopback address (default: {server.DEFAULT_ADDRESS})."
)
@click.option("--no-open", "--no-browser", "no_open", is_flag=True, help="Only print the link.")
@click.option(
    "--pubkey", metavar="FILE", type=click.Path(exists=True), help="Check the log's signatures with this key."
)
@log_option
@config_option
def command(
    listen: str | None, no_open: bool, pubkey: str | None, log: str | None, config: str | None
) -> None:
    """Open the dashboard: activity, calls, tools and their changes, approvals, and the state of the chain.

    It listens on this machine only. The link that it prints holds a token, which lasts until it stops.
    """
    with server.listen(listen) as listener:
        settings, index = open_index(config, log)
        server.serve(LocalBackend(settings, index, pubkey), listener, _announce, browse=not no_open)


def _announce(url: str) -> None:
    click.echo(url)
    click.echo("The dashboard is at the link above. Press Ctrl+C to stop it.", err=True)
