import itertools
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import click
from rich.console import Console
from rich.text import Text

from mcp_audit import diagnostics
from mcp_audit.addons.folders import outlines, read
from mcp_audit.cli.options import config_option, echo_json, echo_text, json_option, log_option, settings_for
from mcp_audit.cli.views.findings import COLOURS, print_finding
from mcp_audit.cli.views.history import print_history
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.judge.items import SECOND_OPINION, Verdict
from mcp_audit.log.event import SEVERITIES
from mcp_audit.log.redaction import Redactor
from mcp_audit.pins import addons, diff, history, lockfile, review
from mcp_audit.pins.files import DamagedPins, PinFiles
from mcp_audit.pins.folder_history import read_folder_history
from mcp_audit.pins.pin import KINDS, plural
from mcp_audit.pins.review import Review, Upgrade
from mcp_audit.pins.upgrade import describe_versions, summary
from mcp_audit.text import count_of, visible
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
            "--kind",
            type=click.Choice(KINDS, case_sensitive=False),
            multiple=True,
            help="Only pins of this kind.",
        ),
        click.argument("tool", required=False),
        click.argument("server", required=False),
    ):
        function = decorate(function)
    return function


@click.group()
def command() -> None:
    """Review what changed since it was first seen: servers' tools, and the skills and rules that agents load."""


@command.command("list")
@selection
def list_(
    server: str | None, tool: str | None, kind: tuple[str, ...], as_json: bool, config: str | None
) -> None:
    """List the pins and their status; with a SERVER, its findings too."""
    settings = settings_for(config)
    pins = review.reviews(settings, PoisonCheck, *review.resolved(settings, server, tool), kind)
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
def diff_(
    server: str | None, tool: str | None, kind: tuple[str, ...], as_json: bool, config: str | None
) -> None:
    """Show what was changed, added or removed, word by word. Exits 1 if there is anything."""
    settings = settings_for(config)
    pins = review.reviews(settings, PoisonCheck, *review.resolved(settings, server, tool), kind, pending=True)
    if as_json:
        upgrades = [upgrade.as_json() for upgrade in review.upgrades(pins)]
        echo_json({"changes": [pin.as_json() for pin in pins], "upgrades": upgrades})
    else:
        _print_changes(Console(soft_wrap=True), pins)
    sys.exit(1 if pins else 0)


@command.command()
@selection
@click.option("--fingerprint", metavar="HEX", help="Only if this is still the new one, as `diff` showed it.")
@click.option("--clean", is_flag=True, help="Only the changes that brought no poisoning finding.")
@log_option
def accept(
    server: str | None,
    tool: str | None,
    kind: tuple[str, ...],
    fingerprint: str | None,
    clean: bool,
    as_json: bool,
    config: str | None,
    log: str | None,
) -> None:
    """Trust what a server now sends. Each acceptance is a line in the log."""
    settings = settings_for(config, log)
    server, tool = review.resolved(settings, server, tool)
    if clean:
        settings = settings._replace(detects=True)
    waiting = review.reviews(settings, PoisonCheck, server, tool, kind, pending=True)
    left = [pin for pin in waiting if clean and not pin.clean]
    if len(left) < len(waiting) and sys.stdin.isatty():
        if clean:
            _confirm_clean([pin for pin in waiting if pin.clean])
        elif server is None:
            click.confirm("Accept every change of every server?", abort=True, err=True)
    # What a server changes while the question is open must not be accepted with the rest.
    reviewed = {pin.current_fingerprint for pin in waiting}
    accepted = review.accept(
        settings, PoisonCheck, server, tool, kind, fingerprint=fingerprint, clean=clean, reviewed=reviewed
    )
    if as_json:
        echo_json({"accepted": [pin.as_json() for pin in accepted], "left": [pin.as_json() for pin in left]})
        return
    for pin in accepted:
        echo_text(f"Accepted {_title(pin)}, {pin.status}: {diff.summary(pin.diff)}")
    for pin in left:
        echo_text(f"Left {_title(pin)}, {pin.status}: {_why_left(pin)}; see `mcp-audit pins diff`")
    if not (accepted or left):
        click.echo(_NOTHING_WAITS)


@command.command("history")
@click.argument("server")
@click.argument("tool", required=False)
@json_option
@config_option
@log_option
def history_(server: str, tool: str | None, as_json: bool, config: str | None, log: str | None) -> None:
    """Show each version of a definition, when it was in force, and the calls or sessions under it."""
    settings = settings_for(config, log)
    is_folder = False
    with suppress(DamagedPins):  # history is read from the log, and needs no pins
        named, tool = review.resolved(settings, server, tool)
        server = named or server
        is_folder = PinFiles(settings.pins_path).read(server).is_folder
    periods = (read_folder_history if is_folder else history.read_history)(settings, server, tool)
    if as_json:
        echo_json({"server": server, "versions": [period.as_json() for period in periods]})
    else:
        print_history(Console(soft_wrap=True), server, periods)


@command.command()
@click.argument("servers", nargs=-1, metavar="[SERVER|PATH]...")
@click.option("--out", "--output", "-o", metavar="FILE", help="Write the lock file here (default: print it).")
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
@config_option
def export(servers: tuple[str, ...], out: str | None, config: str | None) -> None:
    """Write the trusted definitions as a lock file for `scan --lock`. A PATH's add-ons are locked as they are."""
    settings = settings_for(config)
    index = PinFiles(settings.pins_path).index()
    paths = [name for name in servers if (name not in index or os.path.isabs(name)) and os.path.exists(name)]
    named = [name for name in servers if name not in paths]
    pinned = review.pinned(settings, named) if named or not paths else {}
    # The user's own rules and plugins do not belong in a file that a team shares.
    pinned = {server: state for server, state in pinned.items() if not state.is_folder}
    pinned |= {
        path: addons.pins_of(list(map(read, outlines(path))), path, Redactor(settings)) for path in paths
    }
    if waiting := sum(pin.status != "trusted" for state in pinned.values() for pin in state.pins.values()):
        diagnostics.say(
            "warning", f"left out {count_of(waiting, 'change')} not yet accepted; see `mcp-audit pins diff`"
        )
    text = lockfile.export(pinned)
    if out and out != "-":
        Path(out).write_bytes(text.encode())
        echo_text(f"Wrote {count_of(len(pinned), 'server', zero='no')} to {out}")
    else:
        click.echo(text.encode(), nl=False)


def _confirm_clean(clean: list[Review]) -> None:
    for (server, kind), group in itertools.groupby(clean, lambda pin: (pin.server, pin.kind)):
        pins = {pin.name: pin.pin for pin in group}
        echo_text(f"{server}: {summary(kind, pins)}", err=True)
    click.confirm(f"Accept {count_of(len(clean), 'change')}?", abort=True, err=True)


def _why_left(pin: Review) -> str:
    rules = {finding["rule"] for finding in pin.findings}
    if pin.is_judged_bad:
        rules.add(SECOND_OPINION)
    return ", ".join(sorted(rules)) or "too large to check"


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
        name = pin.name if pin.kind in ("tool", "instructions") else f"{pin.name} ({pin.kind})"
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


def _print_changes(console: Console, pins: list[Review]) -> None:
    """What stands alone comes first, the gravest at the top. Each upgrade follows as one item."""
    upgrades = review.upgrades(pins)
    grouped = {(upgrade.server, upgrade.kind) for upgrade in upgrades}
    for pin in _gravest_first(pins):
        if not (pin.clean and (pin.server, pin.kind) in grouped):
            _print_change(console, pin, describe_versions(pin.server_version))
    for upgrade in upgrades:
        console.print(Text(_upgrade_title(upgrade), "bold"))
        console.print(Text(f"  {upgrade.summary}\n"))
        for pin in _gravest_first(upgrade.reviews):
            _print_change(console, pin)
    if any(pin.clean for pin in pins):
        click.echo("To trust every change that brought no poisoning finding: mcp-audit pins accept --clean")
    click.echo("To trust a change: mcp-audit pins accept SERVER [TOOL]" if pins else _NOTHING_WAITS)


def _gravest_first(pins: list[Review]) -> list[Review]:
    return sorted(pins, key=lambda pin: (pin.clean, -SEVERITIES.index(pin.severity or "info")))


def _upgrade_title(upgrade: Upgrade) -> str:
    hashes = f"{upgrade.fingerprint[:12]} -> {upgrade.current_fingerprint[:12]}"
    parts = [
        f"{upgrade.server}: its {plural(upgrade.kind)} changed",
        describe_versions(upgrade.server_version),
        hashes,
    ]
    return visible("  ".join(filter(None, parts)))


def _print_change(console: Console, pin: Review, versions: str = "") -> None:
    hashes = f"  {pin.fingerprint[:12]} -> {pin.current_fingerprint[:12]}" if pin.status == "changed" else ""
    hashes += f"  {versions}" if versions else ""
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
        print_finding(console, Finding(**finding), pin.pin.latest.steady_fingerprint)
    if pin.opinion:
        console.print(Text(f"  {visible(str(Verdict(**pin.opinion)))}"))
