"""Going through a session's lines, a few at a time, and keeping a bounded summary of them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar, get_args

from mcp_audit.index import listing
from mcp_audit.index.entry import ERRORS, rank_of, refs_of
from mcp_audit.index.envelope import read_envelope, storable
from mcp_audit.index.filters import Filter
from mcp_audit.index.finding_rows import findings_in
from mcp_audit.index.joining import AgentSession
from mcp_audit.index.listing import Row
from mcp_audit.index.membership import members_of
from mcp_audit.index.questions import one_session
from mcp_audit.index.sessions import as_row
from mcp_audit.index.view import View
from mcp_audit.log.event import Event, decode
from mcp_audit.pipeline.events import call_in
from mcp_audit.story.effects import Topic, effects_of
from mcp_audit.story.model import CallRef, DataPassed, Gap, SecretSeen, Story, StoryFinding, Touched
from mcp_audit.text import shorten

T = TypeVar("T")

MOST_ITEMS = 500  # in each list; as many again are kept for what was flagged
_PAGE = 500
_LONGEST_TEXT = 400
_MOST_PLACES = 20
_MASK = re.compile(rb"\[REDACTED:([\w.-]{1,64})\]")
_GAPS = {
    "gap": "Some traffic is missing from the log",
    "torn": "A line of the log was cut short by a crash",
    "unparsed": "A message could not be read",
    "unreadable": "A line of the log is damaged",
    "unanswered": "A call has no reply in the log, so it may or may not have run",
    "unscanned": "A message was not searched in full by the detectors",
    "lines_missing": "Some lines can no longer be read from the log",
    "output_not_kept": "The output of the agent's own tools was not recorded, only its hashes",
    "no_end": "A connection has no last line: it is still open, or its tap was killed",
}


def story_of(view: View, session: AgentSession) -> Story:
    """Find the session with `index.membership.find_session`, or `index.sessions.matching_sessions`."""
    builder = _Builder(view)
    for rows in timeline(view, session, everything=True):
        builder.add(rows)
    builder.add(listing.rows_at(view, _gaps_of_shared_taps(view, session)))
    return builder.finish(session)


def story_named(view: View, prefix: str, machines: tuple[str, ...]) -> Story:
    return story_of(view, one_session(view, prefix, machines))


def timeline(view: View, session: AgentSession, everything: bool = False) -> Iterator[list[Row]]:
    """The session's rows as `log` lists them, oldest first, a page at a time."""
    wanted, after = Filter(members=members_of([session]), everything=everything), None
    while True:
        rows, after = listing.page(view, wanted, _PAGE, after, oldest_first=True)
        yield rows
        if after is None:
            return


def _gaps_of_shared_taps(view: View, session: AgentSession) -> list[int]:
    """An HTTP tap or a model proxy does not know whose traffic it lost, so it may have been this session's."""
    kinds = "SELECT id FROM series WHERE machine = ? AND kind = 'gap' AND source IN ('http', 'model') AND server IN ?"
    query = (
        f"SELECT ref, origin FROM entries WHERE series IN ({kinds}) AND at BETWEEN ? AND ? LIMIT {MOST_ITEMS}"
    )
    found = view.store.rows(query, session.machine, session.servers, session.started, session.ended)
    return [ref for ref, origin in found if origin not in session.refs]


class _Builder:
    def __init__(self, view: View) -> None:
        self._view = view
        self._touched: dict[Topic, dict[object, Touched]] = {topic: {} for topic in get_args(Topic)}
        self._secrets: dict[object, SecretSeen] = {}
        self._findings: dict[object, StoryFinding] = {}
        self._flows: dict[object, DataPassed] = {}
        self._gaps: dict[object, Gap] = {}
        self._left_out: Counter[str] = Counter()
        self._sources: set[str] = set()
        self._open_connections: dict[str, CallRef] = {}
        self._counted: set[object] = set()  # within a page, what a call has been counted for already

    def add(self, rows: list[Row]) -> None:
        """A call's copies are read along with it, so that what they found is put down to that one call."""
        self._counted.clear()
        self._sources.update(row["source"] for row in rows)
        by_first_line = {row["refs"][0]: row for row in rows}
        query = "SELECT ref FROM entries WHERE ref IN ? AND twin + 0 <> 0 AND owner + 0 <> 0"
        for ref in self._view.store.column(query, by_first_line.keys()):
            del by_first_line[ref]
        row_of = {ref: row for row in by_first_line.values() for ref in row["refs"]}
        own_lines = set(row_of)
        for copy in listing.copies_of(self._view, list(by_first_line)):
            if copy.owner:
                row_of |= dict.fromkeys(
                    refs_of(copy.ref, copy.more_refs, copy.last_ref), by_first_line[copy.twin]
                )
        for row in by_first_line.values():
            self._add_row(row)
        for ref, line in self._view.lines.read(list(row_of)):
            self._add_line(row_of.pop(ref), line, ref in own_lines)
        for row in row_of.values():
            self._add_gap("lines_missing", row)

    def finish(self, session: AgentSession) -> Story:
        for start in self._open_connections.values():
            self._add_gap("no_end", start)
        for flow in self._flows.values():
            flow["source"] = self._call_with_result(flow["source"], session.machine)
            flow["private"] = [self._call_with_result(one, session.machine) for one in flow["private"]]
        flows = _without_repeats(list(self._flows.values()))
        return {
            **as_row(session),
            "machine": session.machine,
            "sources": sorted(self._sources - {""}),
            "files_read": _by_time(self._touched["files_read"]),
            "files_written": _by_time(self._touched["files_written"]),
            "commands": _by_time(self._touched["commands"]),
            "hosts": _by_time(self._touched["hosts"]),
            "recipients": _by_time(self._touched["recipients"]),
            "secrets": _by_time(self._secrets),
            "findings": sorted(_by_time(self._findings), key=lambda found: -rank_of(found["severity"])),
            "flows": sorted(
                flows, key=lambda flow: (flow["target"]["timestamp"], flow["source"]["timestamp"])
            ),
            "gaps": _by_time(self._gaps),
            "left_out": dict(self._left_out),
        }

    def _add_row(self, row: Row) -> None:
        if row["kind"] == "start" and row["source"] == "stdio":
            self._open_connections[row["session_id"]] = _call_ref(row)
        elif row["kind"] == "end":
            self._open_connections.pop(row["session_id"], None)
        elif row["kind"] == "call" and row["outcome"] == "unknown":
            self._add_gap("unanswered", row)
        if row["outcome"] == "denied":
            self._add_finding(row, {"rule": "denied", "severity": "medium", "why": row["error"]})

    def _add_line(self, row: Row, line: bytes, is_own: bool) -> None:
        event = decode(line) or {}
        if row["kind"] in _GAPS:
            self._add_gap(row["kind"], row, _text(event.get("cause") or event.get("reason")))
        if event.get("unscanned"):
            self._add_gap("unscanned", row, _text(event["unscanned"]))
        if "receipt" in event and "result" not in event and is_own:
            self._add_gap("output_not_kept", row)
        if is_own and row["kind"] == "call":
            self._add_effects(row, event)
        self._add_secrets(row, event, line)
        findings = _objects(event.get("findings"))
        # The lines of an earlier release name no ids, so these are worked out as the index does.
        ids = {at: identity.id for identity, _, at in findings_in(read_envelope(line))} if findings else {}
        for position, finding in enumerate(findings):
            self._add_finding(row, {"id": ids.get(position), **finding})
        if not findings and is_own and row["outcome"] != "denied" and not row["severity"]:
            for flag in row["policy_flags"]:  # the Go tool's, and `would_deny`
                self._add_finding(row, {"rule": flag, "severity": "medium"})
        for passed in _objects(event.get("data_from")):
            source = _result_ref(passed.get("event_id"), passed.get("server"), passed.get("tool"))
            self._add_flow(row, source, passed)
        for alarm in (finding for finding in findings if "source_event_id" in finding):
            source = _result_ref(
                alarm["source_event_id"], alarm.get("source_server"), alarm.get("source_tool")
            )
            if flow := self._add_flow(row, source, alarm):
                private = alarm.get("private_event_ids")
                flow["private"] = [_result_ref(one) for one in private] if isinstance(private, list) else []
                flow["alarm"] = True

    def _add_effects(self, row: Row, event: Event) -> None:
        # Some hooks report only the end of a call, and the model proxy sees a call in a response.
        if "arguments" not in event or not self._is_new(row, "effects"):
            return
        call = call_in(event | {"kind": "request", "direction": "request"})
        for topic, name in effects_of(call) if call else ():
            name = _text(name)
            new = Touched(name=name, calls=0, denied=0, failed=0, flagged=False, first=_call_ref(row))
            if item := self._keep(topic, self._touched[topic], name, new, row["flagged"]):
                item["calls"] += 1
                item["denied"] += row["outcome"] == "denied"
                item["failed"] += row["outcome"] in ERRORS
                item["flagged"] |= row["flagged"]
                item["first"] = _earlier(item["first"], row)

    def _add_secrets(self, row: Row, event: Event, line: bytes) -> None:
        secrets = _objects(event.get("secrets"))
        if not secrets and isinstance(paths := event.get("redacted"), list):
            names = dict.fromkeys(name.decode() for name in _MASK.findall(line))
            secrets = [{"name": name, "path": path} for name in names for path in paths[:_MOST_PLACES]]
        # A server's own command line is masked too, but no call carried that.
        for secret in secrets if row["kind"] != "start" else ():
            name, fingerprint = _text(secret.get("name")), _text(secret.get("fingerprint"))
            new = SecretSeen(
                name=name, fingerprint=fingerprint, first=_call_ref(row), read_from=[], sent_to=[]
            )
            if item := self._keep("secrets", self._secrets, fingerprint or name, new, row["flagged"]):
                item["first"] = _earlier(item["first"], row)
                is_sent = _text(secret.get("path")).startswith(("arguments", "params", "actions"))
                places = item["sent_to"] if is_sent else item["read_from"]
                place = f"{row['server_name']}/{row['tool_name'] or row['method']}"
                if (
                    place not in places
                    and len(places) < _MOST_PLACES
                    and not (is_sent and row["outcome"] == "denied")
                ):
                    places.append(place)

    def _add_finding(self, row: Row, finding: Mapping[str, Any]) -> None:
        new = StoryFinding(
            id=_text(finding.get("id")),
            rule=_text(finding.get("rule")),
            severity=_text(finding.get("severity")),
            why=_text(finding.get("why")),
            excerpt=_text(finding.get("excerpt")),
            dismissed=bool(finding.get("dismissed")),
            calls=0,
            first=_call_ref(row),
        )
        key = (row["server_name"], row["tool_name"], new["rule"], new["excerpt"] or new["why"])
        is_grave = rank_of(new["severity"]) >= rank_of("high")
        if self._is_new(row, key) and (item := self._keep("findings", self._findings, key, new, is_grave)):
            item["calls"] += 1
            item["first"] = _earlier(item["first"], row)

    def _add_flow(self, row: Row, source: CallRef, details: Mapping[str, Any]) -> DataPassed | None:
        kind, path = _text(details.get("kind")), _text(details.get("path"))
        new = DataPassed(
            source=source,
            target=_call_ref(row),
            kind=kind,
            path=path,
            alarm=False,
            outcome=row["outcome"] or "",
            private=[],
        )
        return self._keep("flows", self._flows, (source["event_id"], row["event_id"]), new, row["flagged"])

    def _add_gap(self, kind: str, row: Mapping[str, Any], cause: str = "") -> None:
        text = f"{_GAPS[kind]}: {cause.rstrip('.')}." if cause else f"{_GAPS[kind]}."
        new = Gap(kind=kind, text=text, count=0, first=_call_ref(row))
        if gap := self._keep("gaps", self._gaps, text, new, kind == "gap"):
            gap["count"] += 1

    def _keep(self, topic: str, items: dict[object, T], key: object, new: T, is_urgent: bool) -> T | None:
        if key in items or len(items) < MOST_ITEMS * (2 if is_urgent else 1):
            return items.setdefault(key, new)
        self._left_out[topic] += 1
        return None

    def _is_new(self, row: Row, what: object) -> bool:
        key = (row["refs"][0], what)
        is_new = key not in self._counted
        self._counted.add(key)
        return is_new

    def _call_with_result(self, result: CallRef, machine: str) -> CallRef:
        """Flows name the line of a result, but a person knows a call by the id of its request."""
        query = "SELECT ref, twin FROM entries WHERE reply_id = ? AND machine || '' = ?"
        found = self._view.store.first(query, result["event_id"], machine) if result["event_id"] else None
        rows = listing.rows_at(self._view, [found.twin or found.ref]) if found else []
        return _call_ref(rows[0]) if rows else result


def _without_repeats(flows: list[DataPassed]) -> list[DataPassed]:
    """A hook and a tap may each have noted one flow, from their own copy of its source."""
    by_ends: dict[tuple[str, str], list[DataPassed]] = defaultdict(list)
    for flow in flows:
        by_ends[flow["source"]["event_id"], flow["target"]["event_id"]].append(flow)
    return [max(same, key=lambda flow: flow["alarm"]) for same in by_ends.values()]


def _call_ref(row: Mapping[str, Any]) -> CallRef:
    tool = row["tool_name"] or row.get("method") or row.get("kind") or ""
    return CallRef(
        event_id=row["event_id"], timestamp=row["timestamp"], server_name=row["server_name"], tool_name=tool
    )


def _result_ref(event_id: object, server: object = "", tool: object = "") -> CallRef:
    return CallRef(
        event_id=storable(_text(event_id)), timestamp="", server_name=_text(server), tool_name=_text(tool)
    )


def _earlier(known: CallRef, row: Row) -> CallRef:
    return _call_ref(row) if row["timestamp"] < known["timestamp"] else known


def _by_time(items: Mapping[object, Any]) -> list[Any]:
    return sorted(items.values(), key=lambda item: item["first"]["timestamp"])


def _objects(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _text(value: object) -> str:
    """A line may be foreign or damaged, so any field may have another type."""
    return shorten(value, _LONGEST_TEXT) if isinstance(value, str) else ""
