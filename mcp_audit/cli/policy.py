import json

import click

from mcp_audit.cli.options import config_option, echo_text, log_option, settings_for
from mcp_audit.config.policy_format import json_schema
from mcp_audit.errors import AuditError
from mcp_audit.index.filters import parse_filter
from mcp_audit.replay.draft import draft_policy
from mcp_audit.replay.selection import Chosen, choose_calls
from mcp_audit.text import shorten
from mcp_audit.wire import exact


@click.group()
def command() -> None:
    """Draft access rules."""


@command.command()
@click.option(
    "--output", "--out", "-o", metavar="FILE", type=click.Path(), help="Write it here, not to stdout."
)
@click.option("--force", is_flag=True, help="Replace the file if it exists.")
@click.option("--server-name", metavar="NAME", multiple=True, help="Only this server's calls.")
@click.option("--since", metavar="TIME", help="Only calls from 2h ago, yesterday, 2026-01-31T14:30 …")
@click.option("--until", metavar="TIME", help="Only calls up to that time; a date includes its whole day.")
@config_option
@log_option
def init(
    output: str | None,
    force: bool,
    server_name: tuple[str, ...],
    since: str | None,
    until: str | None,
    config: str | None,
    log: str | None,
) -> None:
    """Draft a policy that allows what the log shows was used, and denies the rest.

    Flagged calls are left out, and listed on stderr.
    """
    times = parse_filter({"since": since, "until": until})
    chosen = choose_calls(settings_for(config, log).log_path, server_name, times.since, times.until)
    text = draft_policy(chosen, _say_left_out)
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


def _say_left_out(flagged: Chosen) -> None:
    entry, flags = flagged
    arguments = shorten(exact.dumps(entry.call.arguments).decode(), 200)
    line = f"Left out {entry.id}: {entry.call.server} {entry.call.name} {arguments} [{' '.join(flags)}]"
    echo_text(line, err=True)
