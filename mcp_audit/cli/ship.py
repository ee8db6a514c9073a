from contextlib import suppress

import click
import msgspec

from mcp_audit import diagnostics
from mcp_audit.cli.options import config_option, echo_json, echo_text, json_option, log_option, settings_for
from mcp_audit.errors import AuditError
from mcp_audit.settings import Settings
from mcp_audit.shipper import ship
from mcp_audit.shipper.log_check import LogCheck
from mcp_audit.shipper.status import SinkStatus
from mcp_audit.text import count_of
from mcp_audit.units import parse_duration


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option(
    "--sink", "urls", multiple=True, metavar="URL", help="One more sink; also env:VAR or file:PATH."
)
@click.option("--follow", is_flag=True, help="Keep sending new events until interrupted.")
@click.option("--history", is_flag=True, help="Send the whole log from its first event, even if sent before.")
@click.option("--test", is_flag=True, help="Send each sink a sample, and say what came back.")
@click.option("--status", is_flag=True, help="Show each sink's lag and last error.")
@click.option("--forget", is_flag=True, help="Drop the cursors of named sinks that are no longer configured.")
@click.option(
    "--timeout",
    default="15s",
    show_default=True,
    type=parse_duration,
    metavar="TIME",
    help="Give up on a sink after this long without progress.",
)
@config_option
@log_option
@json_option
def command(
    names: tuple[str, ...],
    urls: tuple[str, ...],
    follow: bool,
    history: bool,
    test: bool,
    status: bool,
    forget: bool,
    timeout: float,
    config: str | None,
    log: str | None,
    as_json: bool,
) -> None:
    """Verify the log and send it to the sinks now: to all, or to those named.

    Exits 1 if one did not take everything, or if the log fails verification.
    """
    if test + status + forget + (follow or history) > 1:
        raise click.UsageError(
            "--test, --status and --forget go neither together nor with --follow or --history"
        )
    if forget and not names:
        raise click.UsageError("--forget needs the name of a sink; --status lists them")
    settings = settings_for(config, log, sinks=urls)
    if forget:
        ship.forget(settings, names)
    elif status:
        _show_status(ship.statuses(settings, names), as_json)
    elif test:
        _show_trials(ship.try_out(ship.followers_of(settings, names)), as_json)
    else:
        followers = ship.followers_of(settings, names)
        if history:
            ship.rewind(followers)
        if settings.team_policy_path:
            _take_up_reviews(settings)
        check = ship.check_log(settings, followers)
        if follow:
            with suppress(KeyboardInterrupt):
                ship.follow(settings, followers)
        else:
            _show_shipped(ship.ship(followers, timeout), check, as_json)


def _take_up_reviews(settings: Settings) -> None:
    from mcp_audit.join.reviews import take_up_reviews

    try:
        take_up_reviews(settings)
    except (AuditError, OSError) as error:
        diagnostics.say("warning", f"the team's reviews of findings were not fetched: {error}")


def _show_status(statuses: list[SinkStatus], as_json: bool) -> None:
    if as_json:
        echo_json({"sinks": [status._asdict() for status in statuses]})
        return
    if not statuses:
        click.echo("No sink is configured.")
    for status in statuses:
        age = f" (the oldest is {status.lag_seconds:,.0f} s old)" if status.lag_events else ""
        counts = f"{status.sent:,} sent, {status.cut:,} of them cut, {status.skipped:,} skipped"
        click.echo(f"{_title(status.name, status.type)}: {status.state}")
        click.echo(f"  lag: {count_of(status.lag_events, 'event')}{age}\n  so far: {counts}")
        if status.open_calls:
            click.echo(f"  calls that have not ended: {status.open_calls:,}")
        if status.last_error:
            echo_text(f"  last error: {status.last_error} (at {status.last_error_at})")


def _show_trials(trials: list[ship.Trial], as_json: bool) -> None:
    if as_json:
        echo_json({"sinks": [trial._asdict() for trial in trials]})
    else:
        for name, type, ok, answer in trials:
            echo_text(f"{_title(name, type)}: {'ok' if ok else 'FAILED'}, {answer}")
    raise SystemExit(0 if all(trial.ok for trial in trials) else 1)


def _show_shipped(shipped: list[ship.Shipped], check: LogCheck | None, as_json: bool) -> None:
    if as_json:
        sinks = [{**status._asdict(), "ok": ok, "sent_now": sent} for ok, sent, status in shipped]
        echo_json({"sinks": sinks, "check": msgspec.to_builtins(check)})
    else:
        for ok, sent, status in shipped:
            line = f"{_title(status.name, status.type)}: sent {count_of(sent, 'event')}"
            if not ok:
                line += f", {status.lag_events:,} still waiting"
                line += f": {status.last_error}" if status.state == "retrying" else ""
            elif status.open_calls:
                line += f"; calls that have not ended: {status.open_calls:,}"
            elif not status.sent:
                line += " (a sink starts with new events; --history sends the older ones)"
            echo_text(line)
    raise SystemExit(0 if all(one.ok for one in shipped) and not (check and check.failure) else 1)


def _title(name: str, type: str) -> str:
    return name if type in ("", "auto") or name.startswith(type) else f"{name} ({type})"
