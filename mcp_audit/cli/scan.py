import sys

import click
from rich.console import Console
from rich.text import Text

from mcp_audit.cli.options import config_option, echo_json, echo_text, json_option, settings_for
from mcp_audit.cli.views.findings import print_finding
from mcp_audit.errors import AuditError
from mcp_audit.judge.items import SECOND_OPINION
from mcp_audit.log.event import SEVERITIES
from mcp_audit.pins import lockfile
from mcp_audit.scan import check, installed, sarif
from mcp_audit.scan.targets import ScanTarget, Targets
from mcp_audit.text import count_of, shorten, visible
from mcp_audit.units import parse_duration


class ScanCommand(click.Command):
    """Click drops `--`, which here parts the files from the command."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["argv"] = args[at + 1 :]
        if args[at:] == ["--"]:
            ctx.fail("a command must follow --")
        return rest


@click.command(cls=ScanCommand)
@click.argument("files", nargs=-1, metavar="[PATH]... [-- CMD...]")
@click.option("--url", metavar="URL", help="Scan an HTTP server; env:VAR for a URL that holds a key.")
@click.option("--header", multiple=True, metavar="NAME=VAR", help="Send a header with the value of $VAR.")
@click.option("--bearer", metavar="VAR", help="Send $VAR as a bearer token.")
@click.option(
    "--server-name", metavar="NAME", help="Its name in the pins or lock file; alone, one configured server."
)
@click.option("--log", metavar="FILE", help="Run today's rules over a log or a receipt, and start nothing.")
@click.option("--lock", metavar="FILE", help="Fail on any drift from a file that `pins export` wrote.")
@click.option(
    "--fail-on",
    type=click.Choice([*SEVERITIES, "never"], case_sensitive=False),
    default="medium",
    show_default=True,
    help="Exit 1 on a finding of this severity or higher.",
)
@click.option(
    "--timeout", type=parse_duration, default="30s", metavar="TIME", help="For each server (default: 30s)."
)
@click.option(
    "--format", "style", type=click.Choice(["text", "json", "sarif"], case_sensitive=False), default="text"
)
@json_option
@click.option("--sarif", "as_sarif", is_flag=True, help="Print SARIF.")
@click.option("--judge", "is_judged", is_flag=True, help="Also ask the model in your config about each item.")
@click.option("--yes", "-y", is_flag=True, help="Start the configured servers without asking.")
@config_option
def command(
    files: tuple[str, ...],
    argv: list[str],
    url: str | None,
    header: tuple[str, ...],
    bearer: str | None,
    server_name: str | None,
    log: str | None,
    lock: str | None,
    fail_on: str,
    timeout: float,
    style: str,
    as_json: bool,
    as_sarif: bool,
    is_judged: bool,
    yes: bool,
    config: str | None,
) -> None:
    """Check skills, saved tools/list results, a command, a URL, a log, or else all that your clients load.

    A PATH is a skill, a plugin, a rules file, a whole repository or a saved listing; nothing in it is run.
    A server is only asked for its lists. A command runs with your rights, as it would for a client.
    """
    if (header or bearer) and not url:
        raise click.UsageError("--header and --bearer go with --url")
    if as_json and as_sarif:
        raise click.UsageError("choose one of --json and --sarif")
    if log is not None and (files or argv or url or lock or is_judged):
        raise click.UsageError("--log goes without files, a command, --url, --lock and --judge")
    settings = settings_for(config)
    judge = None
    if is_judged:
        from mcp_audit.judge.asking import Judge

        judge = Judge(settings)
    problems: list[str] = []
    if log is not None:
        from mcp_audit.scan.logs import scan_log

        outcomes = scan_log(settings, log, server_name)
    else:
        locked = lockfile.load(lock) if lock else None
        make = Targets(settings, min(timeout, 86400))
        targets = [make.file(path, server_name) for path in files]
        targets += [make.command(argv, server_name)] if argv else []
        targets += [make.url(url, server_name, header, bearer)] if url else []
        outcomes = []
        if not targets:
            targets, problems = make.configured(server_name)
            outcomes = [] if server_name or lock else installed.scan_here(settings)
            if not (targets or outcomes):
                advice = "name a PATH, a command after --, or a --url"
                raise AuditError(
                    "\n".join([*problems, f"no client's config has an enabled server; {advice}"])
                )
            if targets and not (yes or _is_confirmed(targets)):
                targets = []
                problems.append("nothing was started; pass --yes to scan without being asked")
        outcomes = check.scan(settings, targets, locked) + outcomes
    if judge:
        from mcp_audit.cli.judging import judge_outcomes

        outcomes = judge_outcomes(settings, judge, outcomes)

    if as_json or style == "json":
        echo_json(check.as_json(outcomes))
    elif as_sarif or style == "sarif":
        echo_json(sarif.as_sarif(outcomes, lock))
    else:
        _print_outcomes(Console(soft_wrap=True), outcomes)
    problems += [f"{outcome.name}: {outcome.error}" for outcome in outcomes if outcome.error]
    if problems:
        raise AuditError("\n".join(map(visible, problems)))
    if any(outcome.drift or (fail_on != "never" and outcome.reaches(fail_on)) for outcome in outcomes):
        sys.exit(1)


def _print_outcomes(console: Console, outcomes: list[check.Outcome]) -> None:
    if not outcomes:
        console.print("There was nothing to scan.")
    for outcome in outcomes:
        counts = ", ".join(
            count_of(count, kind[:-1].replace("_", " ")) for kind, count in outcome.counts.items() if count
        )
        source = "" if outcome.target.source == outcome.name else f"  {shorten(outcome.target.source, 200)}"
        console.print(Text.assemble((visible(outcome.name), "bold"), (visible(source), "dim")))
        for finding, fingerprint in outcome.findings.items():
            print_finding(console, finding, fingerprint)
            if finding.rule != SECOND_OPINION and (verdict := outcome.verdicts.get(finding.tool)):
                console.print(Text(" " * 11 + visible(str(verdict))))
            if occurrences := outcome.occurrences.get(finding):
                console.print(Text(" " * 11 + visible(_where(occurrences))))
        if counts or not outcome.error:
            drift = "; it differs from the lock file" if outcome.drift else ""
            read = counts or ("nothing that an agent loads" if "skills" in outcome.counts else "no tools")
            console.print(Text(f"  {count_of(len(outcome.findings), 'finding', zero='no')} in {read}{drift}"))
        if outcome.error:
            console.print(Text("  The scan failed.", "red"))
        console.print()


def _where(occurrences: check.Occurrences) -> str:
    shown = occurrences["event_ids"][:3]
    more = f" and {occurrences['count'] - len(shown):,} more" if occurrences["count"] > len(shown) else ""
    source = f", from event {occurrences['source_event_id']}" if "source_event_id" in occurrences else ""
    return f"In event {', '.join(shown)}{more}; first at {occurrences['first_seen']}{source}"


def _is_confirmed(targets: list[ScanTarget]) -> bool:
    for target in targets:
        echo_text(f"{target.name}: {target.source}  (in {target.file})", err=True)
    try:
        return click.confirm(f"Start {count_of(len(targets), 'server')} to scan?", err=True)
    except click.Abort:
        return False
