import sys
from typing import NoReturn
from urllib.parse import urlencode

import click

from mcp_audit.cli.options import config_option, echo_json, json_option, log_option, reading_settings
from mcp_audit.cli.team_flags import open_team, refuse_without_team, team_options
from mcp_audit.index.readers import WHOLE_RECORD_SECONDS
from mcp_audit.log import owed
from mcp_audit.log.verification import Note, Verification
from mcp_audit.log.verify import verify
from mcp_audit.settings import absolute, defaults
from mcp_audit.text import count_of, shorten, visible

_SHOWN = 10
_INCOMPLETE = ("gap", "owed", "torn", "partial", "unsigned_tail", "unfinished_erasure", "weakened_head")


@click.command("verify")
@log_option
@click.option(
    "--pubkey", metavar="FILE", type=click.Path(), help="Check the signatures with this public key."
)
@click.option(
    "--head", metavar="HASH", help="A head that an earlier run printed; the log must still hold it."
)
@click.option(
    "--strict", is_flag=True, help="Also fail on gaps, torn lines, and lines with no chain or signature."
)
@team_options
@config_option
@json_option
def command(
    log: str | None,
    pubkey: str | None,
    head: str | None,
    strict: bool,
    team: bool,
    machine: tuple[str, ...],
    config: str | None,
    as_json: bool,
) -> None:
    """Prove that no line of the log was edited, removed, inserted or reordered.

    Exits 1 if one was. Crashes, gaps, erasures and pruning that the log itself records are noted.
    """
    if team:
        if pubkey or head:
            raise click.UsageError(
                "--team goes by the keys and heads that the server holds; drop --pubkey and --head."
            )
        _verify_team(config, log, machine, strict, as_json)
    refuse_without_team(machine)
    settings = defaults()._replace(log_path=absolute(log)) if log else reading_settings(config)
    report = verify(log or settings.log_path, pubkey, head)
    if waiting := owed.waiting(settings):
        message = f"lines or gaps are still owed to the log ({len(waiting):,}); `mcp-audit doctor` says why"
        report.notes.append(Note("owed", message))
    if strict:
        _make_strict(report)
    if as_json:
        echo_json(report.as_json())
    else:
        _print(report, count_of(report.files, "file"))
    sys.exit(0 if report.ok else 1)


def _verify_team(
    config: str | None, log: str | None, machines: tuple[str, ...], strict: bool, as_json: bool
) -> NoReturn:
    _, server = open_team(config, log, ())
    path = "/v1/verify?" + urlencode([("machine", name) for name in machines])
    sent = server.call(path, patience=WHOLE_RECORD_SECONDS)["machines"]
    reports = {name: Verification() for name in sent}
    for name, report in reports.items():
        vars(report).update({field: sent[name][field] for field in vars(report).keys() & sent[name]})
        report.problems, report.notes = (
            [Note(**note) for note in sent[name][part]] for part in ("problems", "notes")
        )
        if strict:
            _make_strict(report)
    is_ok = all(report.ok for report in reports.values())
    if as_json:
        echo_json({"ok": is_ok, "machines": {name: report.as_json() for name, report in reports.items()}})
    elif not reports:
        click.echo("No machine has sent anything yet.")
    else:
        for name, report in reports.items():
            _print(report, f"{count_of(report.files, 'log')} of {visible(name)}")
    sys.exit(0 if is_ok else 1)


def _make_strict(report: Verification) -> None:
    report.problems += [note for note in report.notes if note.kind in _INCOMPLETE]
    report.notes = [note for note in report.notes if note.kind not in _INCOMPLETE]


def _print(report: Verification, where: str) -> None:
    size = f"{report.lines:,} lines in {where}"
    if not report.ok:
        click.secho(f"FAILED: {size}", fg="red", bold=True)
    else:
        counts = f", {count_of(report.checkpoints, 'signed checkpoint')}" if report.checkpoints else ""
        state = "the chain is intact" if report.head else "none is chained"
        if report.erased_lines:
            counts += f", {report.erased_lines:,} without content"
        click.secho(
            f"{'PARTIAL' if report.partial else 'OK'}: {size}, {state}{counts}", fg="green", bold=True
        )
    if report.since and report.until:
        click.echo(f"period: {report.since} to {report.until}")
    _print_notes("problem", report.problems)
    for kind in dict.fromkeys(note.kind for note in report.notes):
        _print_notes("note", [note for note in report.notes if note.kind == kind])
    for what in report.unchecked:
        click.echo(f"not checked: {what}")
    if report.head:
        click.echo(f"head: {report.head}")


def _print_notes(label: str, notes: list[Note]) -> None:
    for note in notes[:_SHOWN]:
        click.echo(f"{label}: {visible(shorten(note.message, 500))}")
    if len(notes) > _SHOWN:
        click.echo(f"{label}: and {len(notes) - _SHOWN} more; --json lists them")
