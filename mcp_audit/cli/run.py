"""`run` for help and shell completion; a real start goes through `run_fast`."""

from typing import Any

import click

from mcp_audit.cli.taps import tap_options
from mcp_audit.clients.tap_flags import TapOptions
from mcp_audit.tap import stdio


@click.command("run", context_settings={"allow_interspersed_args": False})
@tap_options()
@click.argument("server", nargs=-1, required=True, metavar="-- COMMAND [ARGS]...")
def command(server: tuple[str, ...], **options: Any) -> None:
    """Start a stdio MCP server, pass every byte on untouched, and record every message.

    Exits as the server did. With no config, nothing is blocked.
    """
    stdio.run(list(server), TapOptions(**options))
