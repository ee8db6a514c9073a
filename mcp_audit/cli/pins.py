import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click
from rich.console import Console
from rich.text import Text

from mcp_audit import diagnostics
from mcp_audit.cli.findings import COLOURS, count_of, print_finding
from mcp_audit.cli.options import config_option, echo_json, json_option, log_option, settings_for
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.pins import diff, lockfile, review
from mcp_audit.pins.pin import KINDS
from mcp_audit.pins.review import Review
from mcp_audit.text import visible
from mcp_audit_detectors import Finding

_WORD_COLOURS = {"same": "", "removed": "red", "added": "green"}
_BULKY = ("trusted", "current", "diff")
_NOTHING_WAITS = "Nothing waits for review."

Command = TypeVar("Command", bound=Callable[..., None])


def selection(function: Command) -> Command:
    for decorate in (
        config_option,
        json_option,
        click.option(
            "--kind", type=click.Choice(KINDS, case_sensitive=False), help="Only pins of this kind."
        ),
        click.argument("tool", required=False),
        click.argument("server", required=False),
    ):
        function = decorate(function)
    return function


@click.group()
def command() -> None:
    """Review what servers changed since their tools, prompts and instructions were first seen."""


@command.command("list")
@selection
def list_(server: str | None, tool: str | None, kind: str | None, as_json: bool, config: str | None) -> None:
    """List the pins and their status; with a SERVER, its findings too."""
    pins = review.reviews(settings_for(config), PoisonCheck, server, tool, kind)
    if as_json:
        brief = [{key: value for key, value in pin.as_json().items() if key not in _BULKY} for pin in pins]
        echo_json({"pins": brief})
    elif pins:
        console = Console(soft_wrap=True)
        _print_table(console, pins)
        for pin in pins if server else ():
            _print_findings(console, pin)
    else:
        click.echo("Nothing is pinned yet. A server's tools are pinned when it lists them through a tap.")


@command.command("diff")
@selection
def diff_(server: str | None, tool: str | None, kind: str | None, as_json: bool, config: str | None) -> None:
    """Show what was changed, added or removed, word by word. Exits 1 if there is anything."""
    pins = review.reviews(settings_for(config), PoisonCheck, server, tool, kind, pending=True)
    if as_json:
        echo_json({"changes": [pin.as_json() for pin in pins]})
    else:
        console = Console(soft_wrap=True)
        for pin in pins:
            _print_change(console, pin)
        click.echo("To trust a change: mcp-audit pins accept SERVER [TOOL]" if pins else _NOTHING_WAITS)
    sys.exit(1 if pins else 0)


@command.command()
@selection
@click.option("--fingerprint", metavar="HEX", help="Only if this is still the new one, as `diff` showed it.")
@log_option
def accept(
    server: str | None,
    tool: str | None,
    kind: str | None,
    fingerprint: str | None,
    as_json: bool,
    config: str | None,
    log: str | None,
) -> None:
    """Trust what a server now sends. Each acceptance is a line in the log."""
    if server is None and sys.stdin.isatty():
        click.confirm("Accept every change of every server?", abort=True, err=True)
    accepted = review.accept(
        settings_for(config, log), PoisonCheck, server, tool, kind, fingerprint=fingerprint
    )
    if as_json:
        echo_json({"accepted": [pin.as_json() for pin in accepted]})
        return
    for pin in accepted:
        click.echo(visible(f"Accepted {_title(pin)}, {pin.status}: {diff.summary(pin.diff)}"))
    if not accepted:
        click.echo(_NOTHING_WAITS)


@command.command()
@click.argument("servers", nargs=-1, metavar="[SERVER]...")
@click.option("--out", "--output", "-o", metavar="FILE", help="Write the lock file here (default: print it).")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@config_option
def export(servers: tuple[str, ...], out: str | None, config: str | None) -> None:
    """Write the trusted definitions as a lock file for `scan --lock`."""
    pinned = review.pinned(settings_for(config), servers)
    if waiting := sum(pin.status != "trusted" for state in pinned.values() for pin in state.pins.values()):
        diagnostics.say(
            "warning", f"left out {count_of(waiting, 'change')} not yet accepted; see `mcp-audit pins diff`"
        )
    text = lockfile.export(pinned)
    if out and out != "-":
        Path(out).write_bytes(text.encode())
        click.echo(visible(f"Wrote {count_of(len(pinned), 'server')} to {out}"))
    else:
        click.echo(text.encode(), nl=False)


def _title(pin: Review) -> str:
    return (
        f"{pin.server}: instructions"
        if pin.kind == "instructions"
        else f"{pin.server}: {pin.kind} {pin.name}"
    )


def _status(pin: Review) -> str:
    return f"{pin.status} ({pin.severity})" if pin.severity else pin.status


def _print_table(console: Console, pins: list[Review]) -> None:
    """One line a pin at any width, so that it can be grepped; rich's tables fold or cut long names."""
    rows = [["SERVER", "NAME", "STATUS", "FINDINGS", "FINGERPRINT", "FIRST SEEN"]]
    for pin in pins:
        name = f"{pin.name} (prompt)" if pin.kind == "prompt" else pin.name
        cells = [
            pin.server,
            name,
            _status(pin),
            str(len(pin.findings) or ""),
            pin.fingerprint[:12],
            pin.first_seen[:10],
        ]
        rows.append(list(map(visible, cells)))
    widths = [min(max(map(len, column)), 50) for column in zip(*rows, strict=True)]
    styles = ["bold", *(COLOURS.get(pin.severity or "", "") for pin in pins)]
    for row, style in zip(rows, styles, strict=True):
        console.print(Text("  ".join(map(str.ljust, row, widths)).rstrip(), style))


def _print_change(console: Console, pin: Review) -> None:
    hashes = f"  {pin.fingerprint[:12]} -> {pin.current_fingerprint[:12]}" if pin.status == "changed" else ""
    status = (_status(pin), COLOURS[pin.severity or "info"])
    console.print(Text.assemble((visible(_title(pin)), "bold"), "  ", status, (visible(hashes), "dim")))
    console.print(Text(f"  {pin.why}", "dim"))
    for change in pin.diff:
        words = [(diff.marked([word]), _WORD_COLOURS[word[0]]) for word in change.words]
        console.print(Text.assemble("  ", (f"{change.path}: ", "bold"), *words))
    _print_findings(console, pin)
    console.print()


def _print_findings(console: Console, pin: Review) -> None:
    for finding in pin.findings:
        print_finding(console, Finding(**finding), pin.current_fingerprint)
