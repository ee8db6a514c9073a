import click

from mcp_audit.cli.changes import carry_out, dry_run_option, fail_on_problems, files_argument, yes_option
from mcp_audit.cli.options import json_option
from mcp_audit.clients.wrapping import plan_unwrap
from mcp_audit.settings import home_dir


@click.command()
@files_argument
@yes_option
@dry_run_option
@json_option
def command(files: tuple[str, ...], yes: bool, dry_run: bool, as_json: bool) -> None:
    """Take the recorder out of your clients' configs, or out of each FILE.

    A file that nobody changed since `wrap` gets its original bytes back; later edits are kept.
    """
    # Our own config is not read: a broken one must not stand in the way of getting out.
    plan = plan_unwrap(home_dir(), files)
    if carry_out(plan, home_dir(), yes=yes, dry_run=dry_run, as_json=as_json) and not as_json:
        click.echo("Restart your clients to finish.")
    fail_on_problems(plan)
