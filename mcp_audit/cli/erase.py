import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager

import click
import msgspec

from mcp_audit.cli.options import config_option, echo_text, log_option, settings_for
from mcp_audit.cli.reading import read_secret
from mcp_audit.cli.team_flags import open_team, refuse_without_team, team_options
from mcp_audit.cli.views import cells
from mcp_audit.erasure import stores
from mcp_audit.erasure.choice import Choice, event_ids_of
from mcp_audit.erasure.copies import Copy
from mcp_audit.erasure.expiry import Expiry
from mcp_audit.erasure.run import Request
from mcp_audit.erasure.scrubbing import Holds
from mcp_audit.erasure.team import TeamErasure, TeamExtent
from mcp_audit.errors import AuditError
from mcp_audit.index.readers import WHOLE_RECORD_SECONDS, TeamReader
from mcp_audit.index.secret_search import SecretSearch
from mcp_audit.log import rewriting
from mcp_audit.log.event import Event
from mcp_audit.log.reading import read_events
from mcp_audit.pipeline.events import machine_fields
from mcp_audit.settings import Settings, absolute
from mcp_audit.system.terminal import Terminal
from mcp_audit.text import count_of, shorten

_LONGEST_REASON = 1000
_SHOWN = 10
_ANSWER_WAIT = 600.0
_NOTHING_LEFT = "Those lines have no content left to erase."


@click.command("erase")
@click.option(
    "--secret", is_flag=True, help="Every line that holds a value, which is read from stdin or a prompt."
)
@click.option("--event", "events", multiple=True, metavar="ID", help="The lines of this call or event.")
@click.option("--session", "sessions", multiple=True, metavar="ID", help="The lines of this session.")
@click.option("--expired", is_flag=True, help="Apply the config's `retention` now.")
@click.option("--reason", metavar="TEXT", help="Why. It is needed, and stays in the log.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@click.option(
    "--sign-key", metavar="FILE", type=click.Path(), help="Sign with this key (default: the config's)."
)
@team_options
@log_option
@config_option
@click.argument("words", nargs=-1, metavar="")
def command(
    secret: bool,
    events: tuple[str, ...],
    sessions: tuple[str, ...],
    expired: bool,
    reason: str | None,
    yes: bool,
    sign_key: str | None,
    team: bool,
    machine: tuple[str, ...],
    log: str | None,
    config: str | None,
    words: tuple[str, ...],
) -> None:
    """Erase content from the log and from all that quotes it. The calls stay, and `verify` still proves the rest.

    It shows what it will do, and asks. If it is interrupted, run it again. Exits 1 if you say no, or if a file that
    it may not change still holds the secret.
    """
    if words:
        raise click.UsageError(
            "erase takes no value, since a command line is kept in the shell's history. "
            "Give --secret, and type the value at the prompt or pipe it in."
        )
    if expired == bool(secret or events or sessions):
        raise click.UsageError("Choose lines with --secret, --event or --session; or give --expired alone.")
    reason = (reason or "").strip().encode(errors="backslashreplace").decode()
    if not (reason or expired) or len(reason) > _LONGEST_REASON:
        raise click.UsageError(f"Say why with --reason TEXT, in at most {_LONGEST_REASON:,} characters.")
    if team and (expired or sign_key):
        raise click.UsageError("--team takes neither --sign-key nor --expired; see `collect --retention`.")
    if not team:
        refuse_without_team(machine)
    value = read_secret() if secret else None
    if team:
        wanted = TeamErasure(reason, value or "", events, sessions, machine)
        return _erase_on_team(open_team(config, log, machine)[1], wanted, yes)
    settings = _settings(config, log, sign_key)
    with _explaining_failure():
        if expired:
            return _expire(settings, reason or "retention", yes)
        holds = SecretSearch(value, settings, masked=False).is_in if value else None
        if holds and holds(reason.encode()):
            raise AuditError(
                "--reason holds the value itself, and would put it back into the log; leave it out"
            )
        choice = Choice(holds, event_ids_of(settings, events, sessions))
        with Request(settings, choice, in_every_log=secret and not log) as request:
            return _erase(settings, request, holds, reason, yes)


def _settings(config: str | None, log: str | None, sign_key: str | None) -> Settings:
    settings = settings_for(config, log)
    if log and not os.path.isfile(settings.log_path):
        raise AuditError(f"there is no log at {settings.log_path}; check --log")
    if log and next(read_events(settings.log_path), Event()).get("kind") == "receipt":
        raise AuditError(
            f"{log} is a sealed receipt; erase in the log that it came from, and export it again"
        )
    return settings._replace(sign_key=absolute(sign_key)) if sign_key else settings


@contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise AuditError(
            f"erasing is not finished: {error}. Nothing else is lost. It needs room for a copy of one file of the "
            "log; remove the cause, and run the same command again"
        ) from None


def _erase(settings: Settings, request: Request, holds: Holds | None, reason: str, yes: bool) -> None:
    plan = list(_plan_of(settings, request))
    unfound = "No line or file holds that value. `log --secret` also lists the calls in which it was masked."
    echo_text(*plan or [unfound if holds else _NOTHING_LEFT])
    if not yes:
        if not plan:
            return
        _confirm(is_stdin_used=holds is not None and not sys.stdin.isatty())
    # Even with nothing to show, this clears what an interrupted run has left, and stores that cannot be searched.
    outcome = request.carry_out(machine_fields() | {"reason": reason})
    if outcome.lines:
        echo_text(f"Erased the content of {count_of(outcome.lines, 'line')}.")
        copies = list(map(_copy_sentence, outcome.copies))
        echo_text(*copies or ["No sink or known receipt has a copy."])
    if outcome.has_old_lines:
        echo_text(
            "Releases up to 0.3.0 kept no list of receipts, so one that they sealed may have a copy too."
        )
    for path in outcome.still_holding:
        echo_text(f"The value is still in {path}, which is not ours to change; edit or delete it yourself.")
    sys.exit(1 if outcome.still_holding else 0)


def _plan_of(settings: Settings, request: Request) -> Iterator[str]:
    for erasure in request.erasures:
        if erasure.lines:
            yield f"To erase in {erasure.plan.settings.log_path}: the content of {count_of(len(erasure.lines), 'line')}"
        for _, _, event in erasure.lines[:_SHOWN]:
            what = event.get("tool_name") or event.get("method")
            names = str(event.get("event_id", ""))[:8], event.get("server_name"), what, event.get("kind")
            time = cells.local_time(str(event["timestamp"])) if "timestamp" in event else "(unreadable line)"
            yield "  " + "  ".join(shorten(str(name), 60) for name in (time, *names) if name)
        if len(erasure.lines) > _SHOWN:
            yield f"  and {len(erasure.lines) - _SHOWN:,} more"
        if erasure.plan.stubs:
            yield _stubs_sentence(erasure.plan.stubs)
    for path in request.files:
        yield f"{'To delete' if stores.is_disposable(settings, path) else 'Also holds it'}: {path}"


def _stubs_sentence(count: int) -> str:
    return (
        f"Stubs will stand for {count_of(count, 'line')} whose hash covers what must go. A head that you saved "
        "earlier then no longer vouches for the log up to there; save a new one."
    )


def _copy_sentence(copy: Copy) -> str:
    if copy.lines is None:
        return f"A receipt that was sealed as {copy.name}, and has been moved since, may have a copy."
    has = f"has a copy of {count_of(copy.lines, 'line')}"
    if copy.kind == "receipt":
        return f"The receipt {copy.name} {has}; delete it and any report beside it, or export it again."
    advice = (
        "an admin erases it there with `mcp-audit erase --team`" if copy.kind == "team" else "remove it there"
    )
    return f"The sink {copy.name} {has}; {advice}."


def _erase_on_team(server: TeamReader, wanted: TeamErasure, yes: bool) -> None:
    def ask(dry_run: bool) -> TeamExtent:
        body = msgspec.structs.asdict(wanted) | {"dry_run": dry_run}
        return msgspec.convert(server.call("/v1/erase", body, WHOLE_RECORD_SECONDS), TeamExtent)

    plan = ask(dry_run=True)
    if not (plan.lines or plan.other_records or plan.is_unfinished):
        return echo_text("The team server does not hold that value." if wanted.secret else _NOTHING_LEFT)
    for name, count in plan.lines.items():
        echo_text(f"To erase on the team server: the content of {count_of(count, 'line')} of {name}")
    if plan.other_records:
        echo_text(
            f"To clear there: {count_of(plan.other_records, 'record')} of findings, approvals and names"
        )
    if plan.stubs:
        echo_text(f"Stubs will stand for {count_of(plan.stubs, 'line')} whose hash covers what must go.")
    echo_text("The server will then rewrite its database's files, and others wait for it meanwhile.")
    if not yes:
        _confirm(is_stdin_used=bool(wanted.secret) and not sys.stdin.isatty())
    erased = sum(ask(dry_run=False).lines.values())
    return echo_text(
        f"Erased the content of {count_of(erased, 'line')}. Each machine's own log, and backups, are as they were."
    )


def _expire(settings: Settings, reason: str, yes: bool) -> None:
    if not (settings.retain_content or settings.retain_events):
        return echo_text(
            "Nothing expires: the config has no `retention`, such as {content: 30d, events: 400d}."
        )
    with rewriting.exclusively(settings.log_path):
        expiry = Expiry(settings)
        pruned = count_of(expiry.cut.lines if expiry.cut else 0, "line")
        erased = f"the content of {count_of(expiry.plan.count, 'line')}"
        is_due = bool(expiry.cut or expiry.plan.count)
        echo_text(
            f"To prune: {pruned}. To erase: {erased}." if is_due else "Nothing is due to be erased or pruned."
        )
        if expiry.plan.stubs:
            echo_text(_stubs_sentence(expiry.plan.stubs))
        echo_text(*expiry.kept())
        if is_due and not yes:
            _confirm(is_stdin_used=False)
        expiry.carry_out(reason)
    return echo_text(f"Pruned {pruned}, and erased {erased}.") if is_due else None


def _confirm(is_stdin_used: bool) -> None:
    """Exits unless the answer is yes."""
    question = "This cannot be undone. Go on? [y/N] "
    try:
        if is_stdin_used:
            with closing(Terminal()) as terminal:
                terminal.write(question)
                answer = terminal.read_line(_ANSWER_WAIT) or ""
        else:
            answer = input(question)
    except (OSError, EOFError):
        raise AuditError("there is nobody to ask, so nothing was erased; add --yes") from None
    if answer.strip().lower() not in ("y", "yes"):
        echo_text("Nothing was erased.")
        sys.exit(1)
