"""An admin's review of a finding.

It is stored as a `review` line among the machine's lines, with the admin as its author. The index folds it in, and the
machine fetches it. The line belongs to no chain, and does not count as something that the machine sent.
"""

from collections.abc import Iterator

from sqlalchemy import Connection

from mcp_audit import diagnostics
from mcp_audit.detection.reviews import MAX_REASON, Reviewed, ReviewStatus, review_event
from mcp_audit.errors import AuditError
from mcp_audit.index import findings
from mcp_audit.index.findings import FoldedFinding
from mcp_audit.join.reviews import TeamReview
from mcp_audit.team.db import own_findings, signatures, tables
from mcp_audit.team.db.database import Database
from mcp_audit.team.db.indexing import view_of
from mcp_audit.team.db.intake import store_for_admin
from mcp_audit.team.db.notes import checked_reason, masked
from mcp_audit.team.db.store import TeamStore
from mcp_audit.wire import exact


def review(
    database: Database,
    id_start: str,
    machines: tuple[str, ...],
    status: ReviewStatus,
    by: str,
    reason: str,
    last_seen_evidence: str = "",
) -> list[FoldedFinding]:
    """Review a finding on these machines, or on all that have it. Returns it as it was on each."""
    with database.reading() as connection:
        view = view_of(connection)
        found = findings.findings_named(view, id_start, machines)
        reviewed = [findings.to_review(view, one["id"], one["machine"], last_seen_evidence) for one in found]
    events = [review_event(one, status, by, reason) for one in reviewed]
    # One machine's false alarm must not hide other text on another. An id and its evidence are only the machine's
    # word, so what the admin is shown must agree too.
    shown = {
        (
            one["rule"],
            one["server"],
            one["tool"],
            status == "dismissed" and (said.evidence[0], one["excerpt"]),
        )
        for one, said in zip(found, reviewed, strict=True)
    }
    if status != "open" and not machines and len(shown) > 1:
        names = ", ".join(sorted(one["machine"] for one in found)[:20])
        raise AuditError(f"the evidence differs between {names}; look at each, and name it with --machine")
    if not found[0]["place"]:
        _acknowledge(database, found[0], status, by, reason)
        return found
    with database.writing(*(f"machine {one['machine']}" for one in found)) as connection:
        for one, event in zip(found, events, strict=True):
            if "reason" in event:
                event["reason"] = masked(reason)
            store_for_admin(database, connection, one["machine"], event, by)
    return found


def made_for(connection: Connection, machine: str, after: int) -> Iterator[TeamReview]:
    """The admins' reviews of one machine's findings, in order, from a ref on. An erased one has nothing to say."""
    query = "SELECT ref, author, body FROM lines WHERE author <> '' AND machine = ? AND ref > ? ORDER BY ref"
    for ref, author, line in TeamStore(connection).rows(query, machine, after):
        event = exact.loads(bytes(line))
        if event["kind"] == "review" and "content" not in event:
            said, place = event["review"], (event.get("server_name", ""), event.get("tool_name", ""))
            finding = Reviewed(said["id"], *place, said["rule"], said.get("evidence", []))
            yield TeamReview(ref, finding, said["status"], author, event.get("reason", "")[:MAX_REASON])


def acknowledge(
    database: Database, machine: str, by: str, reason: str, until: int = 0, public_id: str = ""
) -> int:
    """Close one of the server's own findings on a machine, or all up to the latest that was seen. Returns how many."""
    seen = tables.findings.c.public_id == public_id if public_id else tables.findings.c.at <= until
    if not reason.strip():
        raise AuditError("acknowledging a finding needs a reason; say why this is in order")
    reason = checked_reason(reason)
    with database.writing(f"machine {machine}") as connection:
        closed = own_findings.close(connection, seen & (tables.findings.c.machine == machine), by, reason)
        signatures.adopt_offered_key(connection, machine, closed)
    if closed:
        said = f'{by} acknowledged the findings on machine "{machine}": {reason}'
        diagnostics.say("info", said, machine=machine, user=by)
    return len(closed)


def _acknowledge(
    database: Database, found: FoldedFinding, status: ReviewStatus, by: str, reason: str
) -> None:
    if status == "open" or found["status"] != "open":
        raise AuditError(
            f"finding {found['id']} is the server's own: it is closed once, and that is kept as it is"
        )
    acknowledge(database, found["machine"], by, reason, public_id=found["id"])
