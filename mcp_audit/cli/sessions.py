import sys
from typing import Any

import click

from mcp_audit.cli.options import config_option, echo_json, log_option
from mcp_audit.cli.reading import csv_option, filter_options, output_format
from mcp_audit.cli.team_flags import open_reader, team_options
from mcp_audit.cli.views.changes import print_changes
from mcp_audit.cli.views.sessions import print_sessions, print_story
from mcp_audit.index.filters import parse_filter
from mcp_audit.index.queries import session_rows, why_nothing


@click.command("sessions")
@click.argument("session_id", required=False, metavar="[ID]")
@filter_options
@click.option(
    "--search",
    "--grep",
    "text",
    multiple=True,
    metavar="TEXT",
    help="Only with this text in a call or a prompt.",
)
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0, 10**12),
    default=100,
    metavar="N",
    help="The latest N (100); 0 for all.",
)
@click.option("-a", "--all", "in_full", is_flag=True, help="With ID: print each list in full.")
@click.option("--diff", is_flag=True, help="With ID: print what the agent's edits changed, file by file.")
@click.option("--judge", is_flag=True, help="With ID: send it to the model in your config, for its verdict.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each session, or the story.")
@csv_option
@team_options
@log_option
@config_option
def command(
    session_id: str | None,
    limit: int,
    in_full: bool,
    diff: bool,
    judge: bool,
    as_json: bool,
    as_csv: bool,
    team: bool,
    machine: tuple[str, ...],
    log: str | None,
    config: str | None,
    **filters: Any,
) -> None:
    """List sessions, oldest first, or tell what the agent did in one.

    A session is one agent's work, on all its servers and with its own tools.
    Filters keep the sessions in which something matches them.
    ID is a session's id or the start of one; the id of one of its calls will do too.
    """
    form = output_format(as_json, as_csv)
    wanted = parse_filter(filters | {"machine": machine})
    if session_id is not None and (as_csv or any(filters.values())):
        raise click.UsageError(
            "Filters and --csv are for the list. To filter one session, use `log --session ID`."
        )
    if diff and session_id is None:
        raise click.UsageError("--diff needs the ID of a session; `mcp-audit sessions` lists them.")
    if judge and (session_id is None or diff or team):
        raise click.UsageError("--judge needs the ID of a session, and goes without --diff and --team.")
    settings, reader = open_reader(config, log, team, machine)
    if judge and session_id is not None:
        from mcp_audit.cli.judging import judge_session

        # A log that was named may be somebody else's, or sealed.
        judge_session(settings, reader, session_id, as_json, may_log=log is None)
    elif session_id is not None:
        from mcp_audit.story.building import story_named

        story = reader.run(story_named, session_id, wanted.machine, sys.maxsize if diff else 0)
        if as_json:
            echo_json(story)
        elif diff:
            print_changes(story)
        else:
            print_story(story, in_full)
        return
    most = limit + 1 if limit else None
    rows = reader.run(session_rows, wanted, most)
    print_sessions(sorted(rows[: limit or None], key=lambda row: (row["started"], row["id"])), form, team)
    if not rows:
        print(reader.run(why_nothing, wanted, "No session matches."), file=sys.stderr)
    elif len(rows) == most:
        print(f"These are the latest {limit:,}; -n 0 prints all.", file=sys.stderr)
