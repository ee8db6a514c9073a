import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import IO

import click

from mcp_audit import diagnostics
from mcp_audit.cli.options import config_option, json_option, log_option, settings_for
from mcp_audit.config.load import Sources, resolve_here
from mcp_audit.errors import AuditError
from mcp_audit.policy.verdict import STRICTNESS
from mcp_audit.replay.calls import read_calls, team_calls
from mcp_audit.replay.check import Checked, check
from mcp_audit.settings import absolute
from mcp_audit.teamclient import admin_client
from mcp_audit.text import count_of, shorten, visible
from mcp_audit.wire import exact

_COLOURS = {"allow": "green", "ask": "yellow", "deny": "red"}


def _decisions(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> set[str]:
    decisions = set(" ".join(values).lower().replace(",", " ").split()) - {"never"}
    if not decisions <= {"deny", "ask"}:
        raise click.BadParameter("it is deny, ask, deny,ask or never")
    return decisions


@click.command()
@click.option("--policy", metavar="FILE", type=click.Path(), help="The policy, added to the config's rules.")
@click.option(
    "--calls",
    "--call",
    metavar="FILE",
    type=click.Path(allow_dash=True),
    help="Lines of {id, tool, arguments}, or of a log; - is stdin (default: the log).",
)
@click.option(
    "--fail-on", metavar="deny,ask", multiple=True, callback=_decisions, help="Exit 1 on these decisions."
)
@click.option("--client-id", metavar="ID", help="Judge the calls as this client's.")
@click.option("--server-name", metavar="NAME", help="Judge the calls as made to this server.")
@click.option("--team", is_flag=True, help="Try --policy alone on the team's recorded calls.")
@click.option(
    "--machine", "machines", multiple=True, metavar="NAME", help="With --team: only this machine's."
)
@config_option
@log_option
@json_option
def command(
    policy: str | None,
    calls: str | None,
    fail_on: set[str],
    client_id: str | None,
    server_name: str | None,
    team: bool,
    machines: tuple[str, ...],
    config: str | None,
    log: str | None,
    as_json: bool,
) -> None:
    """Show the verdict that each recorded call would get. Nothing is run, asked or logged."""
    if (machines and not team) or (team and (calls or log or not policy)):
        raise click.UsageError(
            "--machine needs --team, which needs --policy and takes neither --calls nor --log"
        )
    settings = settings_for(config, log, policy)
    if team and policy:
        entries, origin = team_calls(admin_client(settings), machines), "the team's record"
        # The rules of the admin's own machine say nothing about the team's.
        settings = resolve_here(Sources(None, None, absolute(policy), ()))
    else:
        entries, origin = read_calls(calls, settings.log_path), calls or settings.log_path
    if settings.access is None:
        raise AuditError("there are no access rules to try; name a file with --policy")
    with TemporaryFile("w+") as file:
        results = _Results(check(entries, settings, client_id, server_name), file)
        first = next(iter(results), None)
        if first is None:
            diagnostics.say("warning", f"{origin} holds no calls")
        elif not any(result.is_call for result in results):
            raise AuditError(f"{origin}: no line is a call, as JSON in UTF-8; {first.id}: {first.reason}")
        if as_json:
            _print_array(results)
        else:
            _print_table(results)
    sys.exit(1 if fail_on & results.decisions.keys() else 0)


class _Results:
    """Verdicts kept in a file, since a log may hold millions and nothing is printed until all are known."""

    def __init__(self, results: Iterable[Checked], file: IO[str]) -> None:
        self._file = file
        self.decisions = Counter[str]()
        self.left_open = 0
        for result in results:
            file.write(json.dumps(result) + "\n")
            self.decisions[result.decision] += 1
            self.left_open += bool(result.masked)

    def __iter__(self) -> Iterator[Checked]:
        self._file.seek(0)
        return (Checked(*json.loads(line)) for line in self._file)


def _print_array(results: _Results) -> None:
    sys.stdout.write("[")
    for number, result in enumerate(results):
        sys.stdout.write(("," if number else "") + exact.dumps_ascii(result.as_json()))
    click.echo("]")


def _rows(results: _Results) -> Iterator[tuple[str, str, str, str]]:
    if results.decisions:
        yield "ID", "TOOL", "DECISION", "REASON"
    for one in results:
        id_ = f"{one.machine} {shorten(one.id, 36)}".strip()
        yield visible(id_), visible(shorten(one.tool, 40)), one.decision, visible(one.reason)


def _print_table(results: _Results) -> None:
    id_width = tool_width = 0
    for id_, tool, _, _ in _rows(results):
        id_width, tool_width = max(id_width, len(id_)), max(tool_width, len(tool))
    for id_, tool, decision, reason in _rows(results):
        shown = click.style(f"{decision:<8}", fg=_COLOURS.get(decision))
        click.echo(f"{id_:<{id_width}}  {tool:<{tool_width}}  {shown}  {reason}")
    parts = [f"{results.decisions[decision]} {decision}" for decision in STRICTNESS]
    if results.left_open:
        parts.append(f"{results.left_open} left open by masking")
    click.echo(f"{count_of(results.decisions.total(), 'call', zero='no')}: {', '.join(parts)}")
