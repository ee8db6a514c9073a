import sys

import click

from mcp_audit.cli.export import echo_how_to_verify, key_option
from mcp_audit.cli.options import config_option, echo_json, json_option, log_option, settings_for
from mcp_audit.cli.views.findings import count_of
from mcp_audit.imports.openshell import import_logs
from mcp_audit.text import visible


@click.group()
def command() -> None:
    """Seal another tool's logs into signed receipts."""


@command.command()
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--out", required=True, metavar="DIR", help="The folder for the receipts.")
@key_option
@click.option("--no-record", is_flag=True, help="Only write receipts; add nothing to the log.")
@json_option
@config_option
@log_option
def openshell(
    files: tuple[str, ...],
    out: str,
    key: str | None,
    no_record: bool,
    as_json: bool,
    config: str | None,
    log: str | None,
) -> None:
    """Turn NVIDIA OpenShell's OCSF logs into one receipt for each sandbox.

    Importing again adds only what is new. Exits 1 if a line could not be read.
    """
    done = import_logs(settings_for(config, log), files, out, key, record=not no_record)
    if as_json:
        echo_json(done.as_json())
    else:
        for bad in done.bad_lines:
            click.echo(visible(f"{bad.file}:{bad.line}: {bad.cause}"), err=True)
        for one in done.receipts:
            counts = f"{one.added} new, {one.denied} denied, {one.audit} allowed in audit mode"
            click.echo(visible(f"{one.path}: {one.name}, {count_of(one.events, 'event')} ({counts})"))
        totals = {
            "receipt": len(done.receipts),
            "duplicate": done.duplicates,
            "bad line": len(done.bad_lines),
        }
        click.echo(", ".join(count_of(count, noun) for noun, count in totals.items()).capitalize() + ".")
        if done.receipts:
            echo_how_to_verify(done.receipts[0].path, done.public_key)
    sys.exit(1 if done.bad_lines else 0)
