"""What `findings` and `findings show` print. Everything is printed as text, never as markup."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

from mcp_audit.cli.views.cells import console, local_time
from mcp_audit.cli.views.findings import COLOURS
from mcp_audit.index.findings import FindingDetail, FoldedFinding, SeenEvidence
from mcp_audit.log.event import LoggedFinding
from mcp_audit.log.findings import CALL_PLACES
from mcp_audit.text import shorten, visible

_MAX_NAME = 32
_PLACES = {
    "tool": "the tool's definition",
    "prompt": "the prompt's definition",
    "resource": "the resource",
    "instructions": "the server's instructions",
    "skill": "the skill's front matter",
    "addon": "a file that agents load",
    "result": "what the server sent back",
    "flow": "data that went from one call to another",
    "action": "what a call does",
    "change": "a change to what was trusted",
}


def print_findings(found: Sequence[FoldedFinding], with_status: bool) -> None:
    """A row for each finding. Under a flow or a risky action is its sentence, which a table could not span."""
    rows = [_cells(finding) for finding in found]
    unwanted = {"STATUS": not with_status}
    unwanted |= {title: not any(row[title] for row in rows) for title in ("MACHINE", "ARRIVED")}
    widths = {
        title: max(cell_len(text) for text in (title, *(row[title] for row in rows)))
        for title in rows[0]
        if not unwanted.get(title)
    }
    out = console()
    out.print(_aligned({title: title for title in widths}, widths, ""), style="dim", soft_wrap=True)
    for finding, row in zip(found, rows, strict=True):
        out.print(_aligned(row, widths, COLOURS[finding["severity"]]), soft_wrap=True)
        if finding["place"] in CALL_PLACES:
            out.print(Text("  " + visible(finding["excerpt"] or finding["why"])), soft_wrap=True)


def _cells(finding: FoldedFinding) -> dict[str, str]:
    cells = {
        "ID": finding["id"],
        "STATUS": finding["status"],
        "SEVERITY": finding["severity"],
        "RULE": finding["rule"],
        "MACHINE": finding["machine"],
        "SERVER": finding["server"] or "-",
        "TOOL": finding["tool"] or ("(instructions)" if finding["place"] == "instructions" else "-"),
        "SEEN": f"{finding['count']:,}",
        "LAST": local_time(finding["last_seen"])[:16],
        "ARRIVED": local_time(finding["arrived_at"])[:16] if finding["arrived_at"] else "",
    }
    return {title: shorten(visible(text), _MAX_NAME) for title, text in cells.items()}


def _aligned(row: dict[str, str], widths: dict[str, int], colour: str) -> Text:
    cells = {title: Text(row[title], colour if title == "SEVERITY" else "") for title in widths}
    for title, cell in cells.items():
        cell.align("right" if title == "SEEN" else "left", widths[title])
    line = Text(" ").join(cells.values())
    line.rstrip()
    return line


def print_detail(finding: FindingDetail) -> None:
    out = console()
    severity = (finding["severity"], COLOURS[finding["severity"]])
    out.print(Text.assemble(finding["id"], "  ", severity, "  ", (visible(finding["rule"]), "bold")))
    for label, value in _facts(finding):
        if value:
            out.print(Text.assemble((f"  {label:<8}", "dim"), visible(value)), soft_wrap=True)
    out.print(Text("\nEvidence", "bold"))
    for evidence in finding["evidence"]:
        out.print(Text("  " + visible(_heading(evidence)), "dim"))
        for match in evidence["matches"]:
            for line in _lines_of(match):
                out.print(Text("    " + visible(line)), soft_wrap=True)
    if not any(evidence["matches"] for evidence in finding["evidence"]) and finding["excerpt"]:
        out.print(Text(f'    "{visible(finding["excerpt"])}"'))
    if earlier := finding["evidence_count"] - len(finding["evidence"]):
        out.print(Text(f"  and {earlier:,} earlier; `mcp-audit log --flagged` lists their events", "dim"))
    out.print(Text("\nNext step", "bold"))
    out.print(Text("  " + finding["next_step"]))
    for command in finding["commands"]:
        out.print(Text("    " + visible(command)), soft_wrap=True)


def _facts(finding: FindingDetail) -> Iterator[tuple[str, str]]:
    yield "What", finding["excerpt"] if finding["place"] in CALL_PLACES else ""
    yield "Status", finding["status"]
    yield "Machine", finding["machine"]
    yield "Server", finding["server"]
    yield "Tool", finding["tool"]
    yield "In", _PLACES.get(finding["place"], "")
    yield "Why", finding["why"]
    first, last = local_time(finding["first_seen"]), local_time(finding["last_seen"])
    yield (
        "Seen",
        f"once, {last}" if finding["count"] == 1 else f"{finding['count']:,} times, {first} to {last}",
    )
    yield "Arrived", local_time(finding["arrived_at"]) if finding["arrived_at"] else ""
    if review := finding["review"]:
        said = f": {review['reason']}" if review["reason"] else ""
        yield "Review", f"by {review['by']}, {local_time(review['at'])}{said}"
    if note := finding.get("owner_note"):
        said = f": {note['reason']}" if note["reason"] else ""
        yield "Owner", f"marked it {note['status']} on the machine, {local_time(note['at'])}{said}"


def _heading(evidence: SeenEvidence) -> str:
    where = f"event {evidence['event_id']}" if evidence["event_id"] else "its line is no longer in the log"
    severity = "".join(f"{match.get('severity')}, " for match in evidence["matches"][:1])
    return f"{local_time(evidence['last_seen'])}, {severity}{where}{' (dismissed)' * evidence['dismissed']}"


def _lines_of(match: LoggedFinding) -> Iterator[str]:
    if match.get("path"):
        yield str(match["path"])
    if "place" in match:
        yield str(match.get("excerpt") or match.get("why"))
    else:
        yield f'"{match["excerpt"]}"' if match.get("excerpt") else str(match.get("why", ""))
    if match.get("source_event_id") and "place" in match:
        what = "The order" if "order" in match else "It"
        yield f"{what} was read in event {match['source_event_id']}."
    elif match.get("source_event_id"):
        source = f'tool "{match.get("source_tool")}" of server "{match.get("source_server")}"'
        yield f"It came from {source}, in event {match['source_event_id']}."
    if isinstance(private := match.get("private_event_ids"), list) and private:
        yield f"Private data went along, from event {', '.join(map(str, private))}."
