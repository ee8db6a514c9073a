import click

from mcp_audit.approvals.mcp_server import gate_server
from mcp_audit.approvals.queue import timeout_of
from mcp_audit.cli.options import config_option, log_option, settings_for


@click.command()
@click.option(
    "--approval-timeout", metavar="TIME", help="How long a request may wait (default: 10m; 0: for ever)."
)
@click.option(
    "--timeout-ms",
    envvar="AGENTGATE_TIMEOUT_MS",
    type=click.IntRange(0),
    hidden=True,
    help="AgentGate's setting.",
)
@click.option("--client-id", metavar="ID", default="", help="Who is asking, as shown in the queue.")
@config_option
@log_option
def command(
    approval_timeout: str | None, timeout_ms: int | None, client_id: str, config: str | None, log: str | None
) -> None:
    """Run an MCP server, on stdio, through which an agent can ask a person before it acts."""
    settings = settings_for(config, log)
    timeout = timeout_of(settings, approval_timeout or (None if timeout_ms is None else f"{timeout_ms}ms"))
    gate_server(settings, timeout, client_id).run("stdio")
