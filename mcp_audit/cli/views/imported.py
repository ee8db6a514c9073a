"""What `import history` tells a person before it starts, and when it is done."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from mcp_audit.imports.history import Summary
from mcp_audit.imports.transcripts.records import DAMAGED, LONGEST_LINE, TOO_LONG, TORN, UNKNOWN, Transcript
from mcp_audit.log.event import SEVERITIES
from mcp_audit.settings import MIB, Settings
from mcp_audit.shipper.reach import reaches
from mcp_audit.text import count_of, shorten
from mcp_audit_sinks.catalog import CHATS

_MOST_FINDINGS, _MOST_SECRETS, _MOST_FILES = 10, 30, 3
_SKIPPED = {
    UNKNOWN: "of a kind that is not known, and skipped",
    DAMAGED: "damaged, and skipped",
    TOO_LONG: f"over {LONGEST_LINE // MIB} MiB, and skipped",
    TORN: "not finished, and left for next time",
}
_LEFT_OUT = {
    "erased": "left out, since content of their sessions was erased from the log",
    "expired": "left out, since they are older than the log keeps events",
}


def plan_lines(settings: Settings, transcripts: Sequence[Transcript]) -> Iterator[str]:
    counts = Counter(one.agent.title for one in transcripts)
    whose = ", ".join(f"{count:,} of {title}" for title, count in counts.items())
    size = sum(one.size for one in transcripts) / 1e6
    yield f"Found {count_of(len(transcripts), 'transcript')} ({size:,.1f} MB): {whose}."
    secrets = "masked" if settings.redact else "in clear, since redaction is off"
    yield f"What is new in them goes into {settings.log_path}, with secrets {secrets}."
    sinks = [
        sink
        for sink in reaches(settings)
        if sink.is_configured and not (sink.destination and sink.destination.type in CHATS)
    ]
    for sink in sinks:
        destination = sink.destination  # None if its settings cannot be read
        has_content = destination is None or destination.content
        has_prompts = destination and destination.content and destination.prompts
        what = "with prompts" if has_prompts else "without prompts" if has_content else "without content"
        which = "the flagged lines" if destination and destination.send == "flagged" else "the lines"
        yield f"The sink {sink.name} will get {which}, {what}."
    if not sinks:
        yield "No sink will get the lines."


def summary_lines(summary: Summary) -> Iterator[str]:
    if sessions := {agent: len(ids) for agent, ids in summary.sessions.items()}:
        whose = ", ".join(f"{count:,} of {agent}" for agent, count in sessions.items())
        counts = (
            f"{count_of(summary.lines['prompt'], 'prompt')} and {count_of(summary.lines['request'], 'call')}"
        )
        yield f"Imported {counts} in {count_of(sum(sessions.values()), 'session')} ({whose})."
    else:
        yield "Nothing new to import."
    for counts_by_cause, wording in (summary.skipped, _SKIPPED), (summary.left_out, _LEFT_OUT):
        yield from (
            f"{count_of(count, 'line')}: {wording[cause]}." for cause, count in counts_by_cause.items()
        )
    if findings := _gravest_first(summary):
        yield from ("", f"{count_of(len(findings), 'finding')}:")
        for one in findings[:_MOST_FINDINGS]:
            yield f"  {one['id']}  {one['severity']:8}  {one['rule']}  {shorten(one.get('excerpt', ''), 70)}"
        yield "  `mcp-audit findings` lists them all."
    elif low := len(summary.low_findings):
        yield f"{count_of(low, 'finding')} of low severity, and none worse. See `mcp-audit findings`."
    elif sessions:
        yield "No findings."
    if summary.secrets:
        yield from ("", f"{count_of(len(summary.secrets), 'secret')} in clear in these transcripts:")
        for name, _, files in summary.secrets[:_MOST_SECRETS]:
            yield f"  {name}"
            yield from (f"    {file}" for file in files[:_MOST_FILES])
            if more := len(files[_MOST_FILES:]):
                yield f"    and {count_of(more, 'more file')}"
        if more := len(summary.secrets[_MOST_SECRETS:]):
            yield f"  and {more:,} more; --json lists them all"
        yield "Replace those that are still valid: whatever can read these files can read them."
    else:
        yield "No secret was found in these transcripts."
    if sessions:
        yield from ("", "Next: `mcp-audit sessions`, or `mcp-audit ui`.")


def summary_json(summary: Summary) -> dict[str, Any]:
    return {
        "sessions": sum(map(len, summary.sessions.values())),
        "prompts": summary.lines["prompt"],
        "calls": summary.lines["request"],
        "lines": summary.lines.total(),
        "findings": _gravest_first(summary),
        "secrets": [secret._asdict() for secret in summary.secrets],
        "skipped": dict(summary.skipped),
        "left_out": dict(summary.left_out),
        "bad_files": [bad._asdict() for bad in summary.bad_files],
    }


def _gravest_first(summary: Summary) -> list[Any]:
    return sorted(summary.findings.values(), key=lambda finding: -SEVERITIES.index(finding["severity"]))
