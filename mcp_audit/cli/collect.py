from typing import Any

import click

from mcp_audit import diagnostics
from mcp_audit.cli.tokens import database_option
from mcp_audit.team.routes.limits import DEFAULT_RATE
from mcp_audit.team.server import DEFAULT_SILENCE, Options, collect


@click.command("collect")
@click.option(
    "--listen", default="127.0.0.1:7879", show_default=True, metavar="ADDR", help="Where to listen."
)
@database_option
@click.option(
    "--policy", metavar="FILE", type=click.Path(), help="Access rules for every machine that has joined."
)
@click.option(
    "--tls-cert", metavar="FILE", type=click.Path(), help="Serve HTTPS with this PEM certificate chain."
)
@click.option("--tls-key", metavar="FILE", type=click.Path(), help="Its private key.")
@click.option("--behind-proxy", is_flag=True, help="A proxy provides TLS, so plain HTTP may leave loopback.")
@click.option(
    "--retention",
    metavar="TIME",
    envvar="MCP_AUDIT_RETENTION",
    show_envvar=True,
    help="Delete events this long after they arrive, such as 90d (default: forever).",
)
@click.option(
    "--silence",
    default=DEFAULT_SILENCE,
    show_default=True,
    metavar="TIME",
    envvar="MCP_AUDIT_SILENCE",
    show_envvar=True,
    help="A machine that sends nothing for this long is a finding; or never.",
)
@click.option(
    "--sink",
    "sinks",
    multiple=True,
    metavar="URL",
    help="Send the server's own findings to this chat or other sink; env:VAR or file:PATH keeps the URL secret.",
)
@click.option(
    "--rate",
    default=DEFAULT_RATE,
    show_default=True,
    metavar="N",
    type=click.IntRange(min=0),
    help="Events a second that one machine may send to this replica; 0 for no limit.",
)
@click.option(
    "--log-format", type=click.Choice(["text", "json"]), default="text", help="Of the lines on stderr."
)
def command(log_format: str, **options: Any) -> None:
    """Receive many machines' logs, and serve one dashboard and one approval queue for them all.

    `mcp-audit tokens create` lets a machine in, and `mcp-audit join` sets it up.
    """
    diagnostics.configure(log_format=log_format)
    collect(Options(**options))
