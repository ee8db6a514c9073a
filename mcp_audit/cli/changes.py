"""Showing a change to another program's file, asking, and making it: shared by wrap, unwrap and hook."""

from collections.abc import Sequence

import click

from mcp_audit.cli.options import echo_json, echo_text
from mcp_audit.clients import backups
from mcp_audit.clients.backups import FileChange
from mcp_audit.clients.wrapping import Plan
from mcp_audit.errors import AuditError
from mcp_audit.log.redaction import Redactor
from mcp_audit.settings import defaults
from mcp_audit.text import count_of, shorten, visible

files_argument = click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path())
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show what would change, and change nothing.")

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def show_diff(change: FileChange) -> None:
    """Client configs hold keys, and terminals are recorded and shared, so the diff is masked."""
    redactor = Redactor(defaults())
    for line in change.diff():
        click.secho(shorten(visible(redactor.text(line), keep="\t"), 500), fg=_COLOURS.get(line[:1]))


def carry_out(plan: Plan, home: str, *, yes: bool, dry_run: bool, as_json: bool) -> bool:
    """Returns whether any file was written. Files with problems are reported last, and end in exit 2."""
    changes = [file.change for file in plan.files if file.change.is_needed]
    if as_json and not (yes or dry_run):
        raise AuditError("--json cannot ask; add --yes or --dry-run")
    if not as_json:
        _show(plan, changes)
    written: dict[str, str | None] = {}
    if changes and not dry_run and (yes or _confirm(len(changes))):
        for change in changes:
            try:
                written[change.before.path] = backups.apply(change, home)
            except AuditError as error:
                plan.problems.append(str(error))
    if as_json:
        echo_json(plan.as_json(written))
    else:
        for path, backup in written.items():
            echo_text(f"Wrote {path} (backup: {backup})")
        if not written:
            click.echo("Nothing was changed." if changes or plan.problems else "Nothing to change.")
    return bool(written)


def fail_on_problems(plan: Plan) -> None:
    if plan.problems:
        raise AuditError("left alone:\n" + "\n".join(f"  {visible(problem)}" for problem in plan.problems))


def _show(plan: Plan, changes: Sequence[FileChange]) -> None:
    for change in changes:
        show_diff(change)
        click.echo()
    for file in plan.files:
        if file.steps:
            click.secho(visible(f"{file.config.place.client.title}: {file.config.place.path}"), bold=True)
        for step in file.steps:
            detail = f" ({step.detail})" if step.detail else ""
            echo_text(f"  {step.action:<9}  {step.server.name}{detail}")


def _confirm(count: int) -> bool:
    try:
        return click.confirm(f"Change {count_of(count, 'file')}?")
    except click.Abort:
        click.echo()
        raise AuditError("no answer, so nothing was changed; pass --yes to go ahead without one") from None
