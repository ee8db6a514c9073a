import json

import click

from mcp_audit.cli.options import config_option, log_option, settings_for
from mcp_audit.config.policy_format import json_schema
from mcp_audit.errors import AuditError
from mcp_audit.replay.calls import read_calls
from mcp_audit.replay.draft import draft_policy


@click.group()
def command() -> None:
    """Draft access rules."""


@command.command()
@click.option(
    "--output", "--out", "-o", metavar="FILE", type=click.Path(), help="Write it here, not to stdout."
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--server-name", metavar="NAME", help="Only this server's calls.")
@config_option
@log_option
def init(
    output: str | None, force: bool, server_name: str | None, config: str | None, log: str | None
) -> None:
    """Draft a policy that allows what the log shows was used, and denies the rest."""
    text = draft_policy(read_calls(None, settings_for(config, log).log_path), server_name)
    if output is None:
        return click.echo(text, nl=False)
    try:
        with open(output, "w" if force else "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise AuditError(f"{output} exists; choose another file, or add --force to replace it") from None
    return click.echo(f"Wrote {output}. Read it, then try it: mcp-audit check --policy {output}")


@command.command()
def schema() -> None:
    """Print the JSON Schema of policy files, for an editor."""
    click.echo(json.dumps(json_schema(), indent=2))
