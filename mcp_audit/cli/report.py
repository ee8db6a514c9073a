import click

from mcp_audit import diagnostics
from mcp_audit.cli.export import echo_how_to_verify, key_option
from mcp_audit.cli.options import config_option, echo_json, echo_text, json_option, log_option
from mcp_audit.cli.team_flags import open_reader, team_options
from mcp_audit.reports.local import format_for, write_report
from mcp_audit.text import count_of


@click.command("report")
@click.argument("session_id", metavar="ID")
@click.option(
    "--out",
    "-o",
    default="report.html",
    metavar="FILE",
    help="A name that ends in .html or .md (report.html).",
)
@click.option("--force", is_flag=True, help="Replace FILE if it exists.")
@key_option
@json_option
@team_options
@config_option
@log_option
def command(
    session_id: str,
    out: str,
    force: bool,
    key: str | None,
    as_json: bool,
    team: bool,
    machine: tuple[str, ...],
    config: str | None,
    log: str | None,
) -> None:
    """Write up one session for a colleague who has no mcp-audit, as one page or as Markdown.

    A signed receipt of the session and your public key are written beside it.
    ID is a session's id or the start of one; the id of one of its calls will do too.
    """
    form = format_for(out, force)
    settings, reader = open_reader(config, log, team, machine)
    done = write_report(reader, settings, session_id, machine, out, form, key)
    if not done.log_verified:
        where = f"the page of {done.machine} on the team server" if team else "`mcp-audit verify`"
        diagnostics.say("warning", f"the log does not verify, and the report says so; see {where}")
    if done.receipt_has_secrets:
        diagnostics.say(
            "warning",
            f"the log has secrets that were not masked. The report masks them, but {done.receipt} cannot",
        )
    if as_json:
        echo_json(done._asdict())
        return
    echo_text(f"{done.path}: {done.headline}.")
    echo_text(f"{done.receipt}: {count_of(done.events, 'event')}, signed with key {done.key_id}")
    echo_how_to_verify(done.receipt, done.public_key)
