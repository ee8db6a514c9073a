from contextlib import closing

import click

from mcp_audit.cli.options import echo_json, json_option
from mcp_audit.team.db import tokens
from mcp_audit.team.db.migrations import open_database

database_option = click.option(
    "--database",
    metavar="URL",
    envvar="MCP_AUDIT_DATABASE",
    show_envvar=True,
    help="postgresql://… or a SQLite file (default: team/team.db in the home).",
)


@click.group("tokens")
def command() -> None:
    """Manage the team server's tokens. Run it where the database can be reached."""


@command.command()
@click.argument("name")
@click.option(
    "--role",
    required=True,
    type=click.Choice(tokens.ROLES, case_sensitive=False),
    help="agent: sends events and asks for approval as the machine NAME. admin: reads and answers.",
)
@database_option
def create(name: str, role: str, database: str | None) -> None:
    """Make a token and print it. Only its hash is kept, so it cannot be shown again."""
    with closing(open_database(database)) as opened:
        click.echo(tokens.create(opened, name, role))


@command.command("list")
@database_option
@json_option
def list_(database: str | None, as_json: bool) -> None:
    """List the tokens, with when each was last used."""
    with closing(open_database(database)) as opened:
        listed = tokens.listed(opened)
    if as_json:
        echo_json({"tokens": [token._asdict() for token in listed]})
    elif not listed:
        click.echo(f"No tokens in {opened}. Make one with `mcp-audit tokens create NAME --role agent`.")
    else:
        width = max(len(name) for name in ("NAME", *(token.name for token in listed)))
        click.echo(f"{'NAME':{width}}  ROLE   {'CREATED (UTC)':16}  {'LAST USED':16}  REVOKED")
        for name, role, *moments in listed:
            times = "  ".join(f"{(moment or '-')[:16].replace('T', ' '):16}" for moment in moments)
            click.echo(f"{name:{width}}  {role}  {times}".rstrip())


@command.command()
@click.argument("name")
@database_option
def revoke(name: str, database: str | None) -> None:
    """Make a token useless at once, on every replica. What it sent stays."""
    with closing(open_database(database)) as opened:
        tokens.revoke(opened, name)
    click.echo(f"Revoked the token of {name}.")
