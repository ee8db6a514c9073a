from typing import Any

import click

from mcp_audit.cli.taps import tap_options
from mcp_audit.clients.tap_flags import TapOptions
from mcp_audit.errors import AuditError
from mcp_audit.modelproxy.upstream import ModelTarget
from mcp_audit.tap.http.server import Listening, serve
from mcp_audit.wire.address import is_loopback, parse_address


@click.command()
@click.option("--upstream", required=True, metavar="URL", help="The API, such as https://api.openai.com.")
@click.option(
    "--listen", default="127.0.0.1:9001", show_default=True, metavar="ADDR", help="Where to listen."
)
@click.option("--allow-remote", is_flag=True, help="Listen beyond loopback.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="Accept this Host header too.")
@click.option(
    "--allow-origin", multiple=True, metavar="ORIGIN", help="Accept web pages from this origin too."
)
@tap_options("policy", "dry-run", "no-interactive", "approval-timeout")
def command(
    upstream: str,
    listen: str,
    allow_remote: bool,
    allow_host: tuple[str, ...],
    allow_origin: tuple[str, ...],
    **options: Any,
) -> None:
    """Record prompts, completions, tool calls and usage on their way to an OpenAI, Anthropic or Gemini API.

    It never blocks or changes anything. Point the client's base URL at the listening address.
    """
    if not (allow_remote or is_loopback(parse_address(listen)[0])):
        raise AuditError(f"{listen} can be reached from other machines; add --allow-remote to accept that")
    listening = Listening(listen, None, allow_remote, allow_host, allow_origin)
    recorder = "mcp_audit.modelproxy"
    serve(
        upstream,
        listening,
        TapOptions(**options),
        source="model",
        recorder_module=recorder,
        target=ModelTarget(upstream),
    )
