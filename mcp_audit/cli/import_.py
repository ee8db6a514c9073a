import sys

import click

from mcp_audit.cli.export import echo_how_to_verify, key_option
from mcp_audit.cli.options import config_option, echo_json, echo_text, json_option, log_option, settings_for
from mcp_audit.cli.views.imported import plan_lines, summary_json, summary_lines
from mcp_audit.cli.views.progress import progress_bar
from mcp_audit.imports.history import Summary, import_history
from mcp_audit.imports.openshell import import_logs
from mcp_audit.imports.transcripts.catalog import FORMATS, find_transcripts
from mcp_audit.index.filters import parse_moment
from mcp_audit.text import count_of


@click.group()
def command() -> None:
    """Read agents' transcripts into the log, or seal a sandbox's logs into signed receipts."""


@command.command()
@click.argument("paths", nargs=-1, metavar="[PATH...]", type=click.Path())
@click.option(
    "--agent",
    "agents",
    multiple=True,
    type=click.Choice([*FORMATS], case_sensitive=False),
    help="Only this agent's transcripts. May be repeated.",
)
@click.option("--since", metavar="TIME", help="From 7d ago, yesterday, 2026-01-31, 2026-01-31T14:30 …")
@click.option(
    "--content", is_flag=True, help="Keep the output of the agents' own tools, not only its hashes."
)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
@json_option
@config_option
@log_option
def history(
    paths: tuple[str, ...],
    agents: tuple[str, ...],
    since: str | None,
    content: bool,
    yes: bool,
    as_json: bool,
    config: str | None,
    log: str | None,
) -> None:
    """Read the transcripts of Claude Code, Codex, Gemini CLI, Copilot CLI and OpenCode into the log.

    They are read from where the agents keep them, or from the files and folders given, and are never changed.
    Importing again adds only what is new. Exits 1 if a file could not be read.
    """
    settings, start = settings_for(config, log), parse_moment(since) * 1000 if since else 0
    found, bad_files = find_transcripts(paths, agents)
    summary, transcripts = Summary(bad_files), [one for one in found if one.changed >= start]
    if transcripts:
        echo_text(*plan_lines(settings, transcripts), err=True)
        if not yes and sys.stdin.isatty():
            click.confirm("Import them?", abort=True, err=True)
        with progress_bar("Importing") as progress:
            import_history(settings, transcripts, summary, start, content, progress)
    for bad in summary.bad_files:
        echo_text(f"Cannot read {bad.file}: {bad.cause}", err=True)
    if as_json:
        echo_json(summary_json(summary))
    elif transcripts:
        echo_text(*summary_lines(summary))
    elif found:
        click.echo("No transcript has changed since then.")
    else:
        click.echo("Found no transcript." + " If they are kept elsewhere, name their folder." * (not paths))
    sys.exit(1 if summary.bad_files else 0)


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
            echo_text(f"{bad.file}:{bad.line}: {bad.cause}", err=True)
        for one in done.receipts:
            counts = f"{one.added} new, {one.denied} denied, {one.audit} allowed in audit mode"
            echo_text(f"{one.path}: {one.name}, {count_of(one.events, 'event')} ({counts})")
        totals = {
            "receipt": len(done.receipts),
            "duplicate": done.duplicates,
            "bad line": len(done.bad_lines),
        }
        click.echo(
            ", ".join(count_of(count, noun, zero="no") for noun, count in totals.items()).capitalize() + "."
        )
        if done.receipts:
            echo_how_to_verify(done.receipts[0].path, done.public_key)
    sys.exit(1 if done.bad_lines else 0)
