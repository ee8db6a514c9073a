"""Our own files: the log, its chain, the pins and the sinks' progress."""

import os
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

from mcp_audit.doctor import Check
from mcp_audit.erasure.expiry import latest_report
from mcp_audit.erasure.stores import files_in
from mcp_audit.log import owed, reading, signing
from mcp_audit.log.gaps import cause_of
from mcp_audit.log.verify import verify
from mcp_audit.pins.files import PinFiles
from mcp_audit.recorder.frames import FAILED
from mcp_audit.settings import MIB, Settings
from mcp_audit.shipper.status import sink_statuses
from mcp_audit.system.folders import is_open_to_others
from mcp_audit.system.processes import own_command
from mcp_audit.system.shell import command_line
from mcp_audit.text import count_of
from mcp_audit.units import format_duration

_LITTLE_SPACE = 256 * MIB
_LONG_LAG = 300  # seconds


def config_checks(settings: Settings) -> Iterator[Check]:
    rules = "access rules are on" if settings.access else "nothing is blocked"
    yield Check("config", "ok", f"{', '.join(settings.sources) or 'no config file'}; {rules}")
    for warning in settings.warnings:
        yield Check("config", "note", warning)
    if not settings.redact:
        yield Check(
            "config", "note", "redaction is off, so secrets reach the log", "remove redaction.enabled"
        )


def log_checks(settings: Settings) -> Iterator[Check]:
    yield from _file_checks(settings)
    yield from _size_checks(settings)
    yield from _recorder_checks()
    yield from _owed_checks(settings)


def _size_checks(settings: Settings) -> Iterator[Check]:
    size = 0
    for path in files_in(settings.home):
        with suppress(FileNotFoundError):
            size += os.path.getsize(path)
    periods = {"content": settings.retain_content, "events": settings.retain_events}
    limits = [f"{what} for {format_duration(period)}" for what, period in periods.items() if period]
    keeps = (
        f"retention keeps {' and '.join(limits)}"
        if limits
        else "nothing expires, since no `retention` is set"
    )
    yield Check("log", "ok", f"the home's size is {size / MIB:,.1f} MiB; {keeps}")
    if limits and (report := latest_report(settings)):
        if report.error:
            yield Check("log", "problem", f"retention failed: {report.error}", "mcp-audit erase --expired")
        yield from (Check("log", "note", kept) for kept in report.kept)


def _recorder_checks() -> Iterator[Check]:
    """Given no input, a recorder loads its code and exits."""
    trial = subprocess.run(own_command("mcp_audit.recorder"), input=b"", capture_output=True)
    if trial.returncode:
        said = (trial.stdout.removeprefix(FAILED) or trial.stderr).decode(errors="replace").strip()
        cause = said.rpartition("\n")[2] or f"exit {trial.returncode}"
        message = f"the recorder cannot start, so taps record nothing: {cause}"
        yield Check("log", "problem", message, "install mcp-audit again")


def _owed_checks(settings: Settings) -> Iterator[Check]:
    fix = "remove the cause, or restart the client; the next writer then logs what was kept, and a gap for the rest"
    causes: Counter[str] = Counter()
    for path in owed.waiting(settings):
        if path.endswith(owed.LINES):
            causes["a tap ended while the log could not be written"] += 1
        elif found := owed.read_shortfall(path):
            shortfall, details = found
            whose = f"traffic of {shortfall.server_name}" if shortfall.server_name else "a hook's call"
            causes[f"{whose} is not in the log: {cause_of(shortfall, details)}"] += 1
    for cause, times in causes.items():
        yield Check("log", "problem", cause + (f" ({times:,} times)" if times > 1 else ""), fix)


def _file_checks(settings: Settings) -> Iterator[Check]:
    path = nearest = settings.log_path
    while not os.path.exists(nearest) and nearest != os.path.dirname(nearest):
        nearest = os.path.dirname(nearest)
    folder = os.path.dirname(path) if nearest == path else nearest
    is_blocked = os.path.isdir(path) or not os.path.isdir(folder)
    if is_blocked or not (os.access(nearest, os.W_OK) and os.access(folder, os.W_OK)):
        fix = (
            f"move {nearest} away"
            if is_blocked
            else f"give your user write access to {nearest} and its folder"
        )
        yield Check("log", "problem", f"{path} cannot be written", fix)
    elif (free := shutil.disk_usage(folder).free) < _LITTLE_SPACE:
        fix = "free some space, or limit the log with `retention` in the config"
        yield Check("log", "problem", f"only {free // MIB} MiB are free for {path}", fix)
    elif nearest == path and is_open_to_others(path):
        yield Check("log", "problem", f"other users can read {path}", command_line(["chmod", "600", path]))
    else:
        yield Check("log", "ok", path + ("" if nearest == path else " (nothing is recorded yet)"))


def chain_checks(settings: Settings) -> Iterator[Check]:
    if settings.sign_key:
        signing.load_signer(settings.sign_key)
    if not os.path.isfile(settings.log_path) or not reading.segment_ids(settings.log_path):
        yield Check("chain", "ok", "there is nothing to verify yet")
        return
    report = verify(settings.log_path, settings.sign_key)
    if report.ok:
        signed = f"{count_of(report.checkpoints, 'signed checkpoint')}" if settings.sign_key else "not signed"
        yield Check("chain", "ok", f"intact over {count_of(report.lines, 'line')}; {signed}")
    else:
        fix = (
            "mcp-audit verify lists all that is wrong. Keep a copy of the files as evidence; recording goes on. If you "
            "edited a line yourself to remove a secret, have that recorded: mcp-audit erase --event ID --reason TEXT"
        )
        yield Check("chain", "problem", report.problems[0].message, fix)
    for note in report.notes:
        if note.kind == "unfinished_erasure":
            yield Check("chain", "problem", note.message, "mcp-audit erase, as before")
    if losses := [note for note in report.notes if note.kind in ("gap", "torn")]:
        yield Check(
            "chain",
            "note",
            f"the log says in {count_of(len(losses), 'place')} that it lacks something",
            "mcp-audit verify",
        )


def pin_checks(settings: Settings) -> Iterator[Check]:
    health = PinFiles(settings.pins_path).health()
    for problem in health.problems:
        yield Check(
            "pins",
            "problem",
            problem,
            "restore the file, or move it away to trust the tools as they are next seen",
        )
    for path in health.set_aside:
        yield Check(
            "pins",
            "problem",
            f"damaged pins were set aside as {path}",
            "review `mcp-audit pins list`, then delete it",
        )
    if health.pending:
        message = f"{count_of(health.pending, 'change')} to tools not yet reviewed"
        yield Check("pins", "problem", message, "mcp-audit pins diff, then mcp-audit pins accept")
    elif not health.problems and not health.set_aside:
        yield Check("pins", "ok", f"{count_of(health.pins, 'pin')} on {count_of(health.servers, 'server')}")
    if not settings.rug_pulls:
        yield Check("pins", "note", "changed tools are not detected", "remove policy.rug_pull_detection")


def sink_checks(settings: Settings) -> Iterator[Check]:
    sinks = sink_statuses(settings)
    for sink in sinks:
        waiting, name = f"{count_of(sink.lag_events, 'event')} waiting", command_line([sink.name])
        if sink.state in ("paused", "retrying"):
            message = f"{sink.name} is {sink.state}, with {waiting}: {sink.last_error}"
            yield Check(
                "sinks", "problem", message, f"check its address and key, then: mcp-audit ship {name}"
            )
        elif sink.state == "unconfigured":
            yield Check(
                "sinks", "note", f"{sink.name} is not in this config", f"mcp-audit ship --forget {name}"
            )
        elif sink.state == "behind" and sink.lag_seconds > _LONG_LAG:
            yield Check(
                "sinks", "problem", f"{sink.name} is behind, with {waiting}", f"mcp-audit ship {name}"
            )
        else:
            yield Check("sinks", "ok", f"{sink.name}: {sink.sent:,} sent, {waiting}")
    if not sinks:
        yield Check("sinks", "ok", "none is configured")
