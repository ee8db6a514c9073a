"""What `findings` and `findings show` print. Everything is printed as text, never as markup."""

from collections.abc import Iterator, Sequence

from rich.table import Table
from rich.text import Text

from mcp_audit.cli.views.cells import console, local_time
from mcp_audit.cli.views.findings import COLOURS, count_of
from mcp_audit.index.findings import FindingDetail, FoldedFinding, SeenEvidence
from mcp_audit.log.event import LoggedFinding
from mcp_audit.text import shorten, visible

_MAX_NAME = 32
_PLACES = {
    "tool": "the tool's definition",
    "prompt": "the prompt's definition",
    "resource": "the resource's description",
    "instructions": "the server's instructions",
    "result": "what the server sent back",
    "flow": "data that went from one call to another",
    "change": "a change to what was trusted",
}


def print_findings(found: Sequence[FoldedFinding], with_status: bool) -> None:
    table = Table(box=None, pad_edge=False, header_style="dim", padding=(0, 1, 0, 0))
    table.add_column("ID", no_wrap=True, min_width=12)
    for title in ("STATUS", "SEVERITY") if with_status else ("SEVERITY",):
        table.add_column(title, no_wrap=True)
    with_machine = any(finding["machine"] for finding in found)
    for title in ("RULE", *["MACHINE"] * with_machine, "SERVER", "TOOL"):
        table.add_column(title, overflow="fold")
    table.add_column("SEEN", justify="right", no_wrap=True)
    table.add_column("LAST")
    for finding in found:
        tool = finding["tool"] or ("(instructions)" if finding["place"] == "instructions" else "-")
        names = (finding["rule"], *[finding["machine"]] * with_machine, finding["server"] or "-", tool)
        table.add_row(
            finding["id"],
            *([finding["status"]] if with_status else []),
            Text(finding["severity"], COLOURS[finding["severity"]]),
            *(Text(shorten(visible(name), _MAX_NAME)) for name in names),
            f"{finding['count']:,}",
            local_time(finding["last_seen"])[:16],
        )
    console().print(table)


def print_detail(finding: FindingDetail) -> None:
    out = console()
    severity = (finding["severity"], COLOURS[finding["severity"]])
    out.print(Text.assemble(finding["id"], "  ", severity, "  ", (visible(finding["rule"]), "bold")))
    for label, value in _facts(finding):
        if value:
            out.print(Text.assemble((f"  {label:<8}", "dim"), visible(value)))
    out.print(Text("\nEvidence", "bold"))
    for evidence in finding["evidence"]:
        out.print(Text("  " + visible(_heading(evidence)), "dim"))
        for match in evidence["matches"]:
            for line in _lines_of(match):
                out.print(Text("    " + visible(line)))
    if not any(evidence["matches"] for evidence in finding["evidence"]) and finding["excerpt"]:
        out.print(Text(f'    "{visible(finding["excerpt"])}"'))
    if earlier := finding["evidence_count"] - len(finding["evidence"]):
        out.print(Text(f"  and {earlier:,} earlier; `mcp-audit log --flagged` lists their events", "dim"))
    out.print(Text("\nNext step", "bold"))
    out.print(Text("  " + finding["next_step"]))
    for command in finding["commands"]:
        out.print(Text("    " + visible(command)), soft_wrap=True)


def _facts(finding: FindingDetail) -> Iterator[tuple[str, str]]:
    yield "Status", finding["status"]
    yield "Machine", finding["machine"]
    yield "Server", finding["server"]
    yield "Tool", finding["tool"]
    yield "In", _PLACES.get(finding["place"], "")
    yield "Why", finding["why"]
    first, last = local_time(finding["first_seen"]), local_time(finding["last_seen"])
    yield (
        "Seen",
        f"once, {last}"
        if finding["count"] == 1
        else f"{count_of(finding['count'], 'time')}, {first} to {last}",
    )
    if review := finding["review"]:
        said = f": {review['reason']}" if review["reason"] else ""
        yield "Review", f"by {review['by']}, {local_time(review['at'])}{said}"


def _heading(evidence: SeenEvidence) -> str:
    where = f"event {evidence['event_id']}" if evidence["event_id"] else "its line is no longer in the log"
    return f"{local_time(evidence['last_seen'])}, {where}{' (dismissed)' * evidence['dismissed']}"


def _lines_of(match: LoggedFinding) -> Iterator[str]:
    if match.get("path"):
        yield str(match["path"])
    yield f'"{match["excerpt"]}"' if match.get("excerpt") else str(match.get("why", ""))
    if match.get("source_event_id"):
        source = f'tool "{match.get("source_tool")}" of server "{match.get("source_server")}"'
        yield f"It came from {source}, in event {match['source_event_id']}."
    if isinstance(private := match.get("private_event_ids"), list) and private:
        yield f"Private data went along, from event {', '.join(map(str, private))}."
