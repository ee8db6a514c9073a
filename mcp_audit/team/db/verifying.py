"""`verify --team`: reading a machine's stored lines again, to see that they are still what arrived.

What was wrong with a line when it arrived is one of the server's own findings, and is reported as that.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, select

from mcp_audit.errors import AuditError
from mcp_audit.index.envelope import read_envelope
from mcp_audit.index.filters import format_moment
from mcp_audit.log import chain
from mcp_audit.log.chain import ChainLink
from mcp_audit.log.erasures import LineNumbers
from mcp_audit.log.event import decode
from mcp_audit.log.signing import is_signed_by, key_id
from mcp_audit.log.verification import Verification, span
from mcp_audit.team.db import own_findings, signatures
from mcp_audit.team.db.arrival import Arrival, arrivals_of
from mcp_audit.team.db.continuity import read_spans
from mcp_audit.team.db.own_findings import BAD_SIGNATURE, EDIT, FORK, REWIND
from mcp_audit.team.db.store import stored_lines
from mcp_audit.team.db.tables import chains, lines, machines, unfinished_erasures
from mcp_audit.text import count_of


def verify(connection: Connection, names: Sequence[str]) -> dict[str, Verification]:
    """A report on each of these machines, or on all. Its `files` are the machine's logs."""
    known = connection.scalars(select(machines.c.name).order_by(machines.c.name)).all()
    if unknown := sorted(set(names) - set(known)):
        raise AuditError(f"the team server has no events of a machine {unknown[0]!r}")
    # The heads are read first, so that every line which they name has been committed.
    heads = connection.execute(select(chains)).all()
    found = own_findings.open_by_machine(connection), own_findings.closed_by_machine(connection)
    walks = {
        name: _Walk(signatures.enrolled_key(connection, name), found[0][name] + found[1][name])
        for name in known
        if name in names or not names
    }
    for row in stored_lines(connection, *([lines.c.machine.in_(names)] if names else [])):
        if row.machine in walks:
            walks[row.machine].line(arrivals_of([row.body])[0], row.author, is_followed=bool(row.chain))
    # Retention may have gone on meanwhile.
    pruned = dict(connection.execute(select(chains.c.id, chains.c.pruned)).all())
    for row in heads:
        if row.machine in walks:
            walks[row.machine].compare(row.log_id, row.spans, pruned[row.id])
    is_unfinished = connection.scalar(select(unfinished_erasures).limit(1)) is not None
    return {name: walk.finish(is_unfinished) for name, walk in walks.items()}


class _Walk:
    def __init__(self, key: Any, found: list[own_findings.ListedFinding]) -> None:
        self._report = Verification()
        self._key, self._found = key, found
        self._latest: dict[str, ChainLink] = {}  # the line of each log that arrived last
        self._ends: dict[str, dict[int, str]] = defaultdict(
            dict
        )  # the hashes at which each log's runs of lines end
        self._held, self._emptied, self._named = LineNumbers(), LineNumbers(), LineNumbers()
        self._withheld = self._unchained = 0

    def line(self, arrival: Arrival, author: str, is_followed: bool) -> None:
        report, link, envelope = self._report, arrival.link, read_envelope(arrival.line)
        if envelope.kind == "erase" and (author or link):
            self._erase_line(arrival, author)
        is_admins = author or (envelope.kind == "review" and not link)  # 0.3.0 kept no author for a review
        if is_admins or arrival.is_sample:
            return
        report.lines += 1
        if envelope.at is not None:
            at = format_moment(envelope.at)
            report.since, report.until = min(report.since or at, at), max(report.until or at, at)
        removal = chain.removal_of(arrival.line)
        self._withheld += removal == "withheld"
        report.erased_lines += removal in ("erased", "expired")
        report.stubs += arrival.is_stub
        self._unchained += not is_followed
        if link:
            self._follow(link, arrival, is_followed)
            if removal in ("erased", "expired"):
                self._emptied.add(link)

    def compare(self, log_id: str, spans: str, pruned: int) -> None:
        """Hold the lines of one log against what the server noted as they arrived."""
        self._report.files += 1
        arrived = LineNumbers()
        kept = [one for one in read_spans(spans) if one.last > pruned]
        arrived.ranges[log_id] = [[max(one.first, pruned + 1), one.last] for one in kept]
        for _, first, last in arrived.without(self._held):
            self._report.add_problem(
                "removed", f"{span(first, last)} of log {log_id} arrived, but is gone from the database"
            )
        for one in kept:
            if self._ends[log_id].get(one.last, one.hash) != one.hash:
                self._fault(
                    "edited",
                    log_id,
                    f"line n={one.last} does not have the hash that it arrived with",
                    FORK,
                    REWIND,
                )
        if pruned:
            self._report.add_note("pruned", f"{span(1, pruned)} of log {log_id} pruned by retention")

    def finish(self, is_unfinished: bool) -> Verification:
        report = self._report
        report.partial = bool(self._unchained)
        for log_id, first, last in self._emptied.without(self._named):
            message = f"the content of {span(first, last)} of log {log_id} is missing; no erase line has arrived for it"
            report.add_problem("content_missing", message)
        for one in self._found:
            if one["closed_at"] and one["closed_by"]:
                report.add_note(
                    "acknowledged", f"{one['why']} Acknowledged by {one['closed_by']}: {one['reason']}"
                )
            elif not one["closed_at"]:
                (report.add_problem if one["is_break"] else report.add_note)(one["rule"], one["why"])
        notes = {
            "withheld": (
                self._withheld,
                "came without content: a sink withholds prompts by default, and all with `content: false`",
            ),
            "stubs": (
                report.stubs,
                "cannot be checked against a hash: cut to size, or of format 1 and without content",
            ),
            "partial": (
                self._unchained,
                "came with no chain to follow, from a filtered sink or version 0.1.0",
            ),
        }
        for kind, (count, what) in notes.items():
            if count:
                report.add_note(kind, f"{count_of(count, 'line')} {what}")
        if is_unfinished:
            report.add_note(
                "unfinished_erasure", "an erasure is under way or was interrupted; run `erase --team` again"
            )
        if not self._key:
            report.unchecked.append(
                "signatures: the machine has enrolled no key, which `mcp-audit join` does"
            )
        return report

    def _follow(self, link: ChainLink, arrival: Arrival, is_followed: bool) -> None:
        log_id, last, ends = link.log_id, self._latest.get(link.log_id), self._ends[link.log_id]
        if not (arrival.is_intact or arrival.is_stub):
            self._fault("edited", log_id, f"line n={link.n} does not match its hash", EDIT)
        elif ends.get(link.n - 1, link.prev) != link.prev:
            self._fault(
                "edited", log_id, f"line n={link.n} does not follow from the line before", FORK, REWIND
            )
        ends.pop(link.n - 1, None)
        ends[link.n] = link.hash
        self._held.add(link)
        if is_followed:
            self._report.head = link.hash if not last or link.n > last.n else self._report.head
            self._latest[log_id] = max(link, last or link, key=lambda one: one.n)
        if self._key and arrival.label.kind == "checkpoint" and (checkpoint := decode(arrival.line)):
            if is_signed_by(self._key, checkpoint, link):
                self._report.checkpoints += 1
            elif checkpoint.get("key_id") == key_id(self._key):
                self._fault(
                    "bad_signature", log_id, f"the signature on line n={link.n} does not match", BAD_SIGNATURE
                )

    def _erase_line(self, arrival: Arrival, author: str) -> None:
        event = decode(arrival.line) or {}
        self._named.add_logged(event.get("lines"), arrival.link or chain.new_chain())
        count = event.get("count")
        what = f"erased the content of {count_of(count, 'line') if isinstance(count, int) else 'lines'}"
        who = (
            f"{author} {what} on this server"
            if author
            else f"the machine says that {event.get('user')} {what} there"
        )
        self._report.add_note("erased", f"{who}, on {event.get('timestamp')}: {event.get('reason')}")

    def _fault(self, kind: str, log_id: str, what: str, *rules: str) -> None:
        """A problem, unless a finding of one of these rules says that the log arrived that way."""
        is_known = any(one["rule"] in rules and log_id in one["log"] for one in self._found)
        (self._report.add_note if is_known else self._report.add_problem)(kind, f"in log {log_id}, {what}")
