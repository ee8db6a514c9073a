import sys
from itertools import groupby

import click

from mcp_audit.cli.options import config_option, echo_json, json_option, log_option
from mcp_audit.doctor.coverage import Covered
from mcp_audit.doctor.report import examine
from mcp_audit.text import visible

_COLOURS = {
    "problem": "red",
    "broken": "red",
    "not covered": "red",
    "note": "yellow",
    "cannot be covered": "yellow",
}


@click.command()
@config_option
@log_option
@json_option
def command(config: str | None, log: str | None, as_json: bool) -> None:
    """Say which servers and agents are covered, what is not healthy, and how to fix it.

    Exits 1 if there is a problem. It changes nothing, and starts nothing.
    """
    report = examine(config, log)
    if as_json:
        echo_json(report.as_json())
    else:
        _print_rows(report.servers, "")
        _print_rows(report.hooks, " hook")
        for check in report.checks:
            click.echo(f"{_coloured(check.status, 7)}  {check.area:<8}  {visible(check.message)}")
            if check.fix:
                click.echo(f"{'':19}{'fix' if check.status == 'problem' else 'try'}: {visible(check.fix)}")
    sys.exit(0 if report.ok else 1)


def _print_rows(rows: list[Covered], kind: str) -> None:
    width = min(30, max((len(visible(row.name)) for row in rows), default=0))
    for (client, file), group in groupby(rows, lambda row: (row.client, row.file)):
        click.secho(visible(f"{client}{kind}: {file}"), bold=True)
        for row in group:
            heard = (
                f"last heard {row.last_heard[:19].replace('T', ' ')} UTC"
                if row.last_heard
                else "not heard yet"
            )
            notes = ", ".join(filter(None, [row.log and heard, row.detail]))
            click.echo(
                f"  {visible(row.name):<{width}}  {_coloured(row.state, 11)}  {visible(notes)}".rstrip()
            )
    if rows:
        click.echo()


def _coloured(word: str, width: int) -> str:
    return click.style(word, fg=_COLOURS.get(word, "green")) + " " * (width - len(word))
