"""What `scan --judge` and `sessions --judge` show while and after they ask."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from mcp_audit.cli.options import echo_json, echo_text
from mcp_audit.cli.views.findings import print_finding
from mcp_audit.detection import opinions
from mcp_audit.errors import AuditError
from mcp_audit.index.readers import Reader
from mcp_audit.judge import referrals
from mcp_audit.judge.asking import Judge
from mcp_audit.judge.items import Item, Verdict
from mcp_audit.log.event import only
from mcp_audit.scan.check import Outcome
from mcp_audit.scan.opinions import with_opinions
from mcp_audit.settings import Settings
from mcp_audit.story.transcript import transcript_of
from mcp_audit.text import count_of, visible
from mcp_audit_detectors import reveal


@contextmanager
def asking(judge: Judge, total: int) -> Iterator[Callable[[Item], Verdict]]:
    """Yields a function that judges one of `total` items, under a progress bar. A summary follows."""
    console = Console(stderr=True)
    columns = BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.fields[judge].cost}")
    verdicts: list[Verdict] = []
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task("Judging", total=total, judge=judge)

        def verdict_on(item: Item) -> Verdict:
            verdicts.append(judge.verdict_on(item))
            progress.advance(task)
            return verdicts[-1]

        yield verdict_on
    counts = Counter(verdict.verdict for verdict in verdicts)
    told = ", ".join(f"{count:,} {name}" for name, count in sorted(counts.items())) or "nothing to judge"
    echo_text(f"{judge.destination}: {told} ({judge.cost})", err=True)


def judge_outcomes(settings: Settings, judge: Judge, outcomes: list[Outcome]) -> list[Outcome]:
    with asking(judge, sum(len(outcome.items) for outcome in outcomes)) as verdict_on:
        outcomes = [with_opinions(settings, outcome, verdict_on) for outcome in outcomes]
    referrals.note_failures(settings, judge.causes)
    if not judge.causes:  # the judge works, so what failed in the background need not wait
        referrals.wake(settings, retry_now=True)
    return outcomes


def judge_session(settings: Settings, reader: Reader, prefix: str, as_json: bool, may_log: bool) -> None:
    """Exits 1 on a bad verdict, which is logged as a finding if `may_log`."""
    judge, transcript = Judge(settings), reader.run(transcript_of, prefix)
    if not transcript.passages:
        raise AuditError("not judged: the log has no prompt, call or result of that session")
    item = transcript.as_item()
    what = f"this session's prompts, calls and results from outside ({len(item.text):,} characters, masked)"
    echo_text(f"Sending {what} to {judge.destination}.", err=True)
    if transcript.unseen:
        missing = count_of(transcript.unseen, "message")
        click.echo(f"The judge cannot see {missing}, whose content is not in the log.", err=True)
    with asking(judge, 1) as verdict_on:
        verdict = verdict_on(item)
    referrals.note_failures(settings, judge.causes)
    finding_id = None
    if verdict.verdict == "bad" and may_log:
        quoted = (one for one in transcript.passages if verdict.quote in " ".join(reveal(one.text).split()))
        line = next(quoted, transcript.passages[0]).line
        item = item._replace(name=line.get("tool_name") or "")
        about = only(line, line.keys() - {"event_id", "tool_name"})
        event = opinions.record(
            settings, about, [(item, verdict)], {"source_event_id": line["event_id"]}, transcript.session_id
        )
        finding_id = event["findings"][0]["id"]
    if as_json:
        facts = {"session": transcript.session_id, "finding": finding_id, "unseen": transcript.unseen}
        echo_json(verdict._asdict() | facts)
    elif verdict.verdict == "bad":
        print_finding(Console(soft_wrap=True), verdict.finding(item), None)
        if finding_id:
            click.echo(f"Run: mcp-audit findings show {finding_id}")
    elif verdict.verdict == "fine":
        echo_text(str(verdict))
    if verdict.verdict == "not judged":
        raise AuditError(visible(f"not judged: {verdict.why}"))
    sys.exit(1 if verdict.verdict == "bad" else 0)
