from typing import Any

import click

from mcp_audit.cli.taps import GoStyleCommand, tap_options
from mcp_audit.clients.tap_flags import TapOptions
from mcp_audit.tap.http.server import Listening, serve


@click.command("serve", cls=GoStyleCommand)
@click.option("--target", required=True, metavar="URL", help="The MCP server's URL.")
@click.option(
    "--listen", default="127.0.0.1:9000", show_default=True, metavar="ADDR", help="Where to listen."
)
@click.option(
    "--auth-token",
    envvar="MCP_AUDIT_AUTH_TOKEN",
    show_envvar=True,
    metavar="TOKEN",
    help="Require this in X-MCP-Audit-Token.",
)
@click.option("--allow-remote", is_flag=True, help="Listen beyond loopback with no token.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Accept this Host header too.")
@click.option(
    "--allow-origin", multiple=True, metavar="ORIGIN", help="Accept web pages from this origin too."
)
@tap_options()
def command(
    target: str,
    listen: str,
    auth_token: str | None,
    allow_remote: bool,
    allow_host: tuple[str, ...],
    allow_origin: tuple[str, ...],
    **options: Any,
) -> None:
    """Stand in front of an HTTP MCP server and record every message.

    Point the client at the listening address instead of the server.
    """
    serve(
        target, Listening(listen, auth_token, allow_remote, allow_host, allow_origin), TapOptions(**options)
    )
