"""Going through a session's lines, a few at a time, and keeping a bounded summary of them."""

from collections.abc import Mapping
from typing import Any, get_args

from mcp_audit.effects.model import ACTS, Destination, Effects
from mcp_audit.effects.places import UNKNOWN_HOST
from mcp_audit.index.dismissals import Reviews
from mcp_audit.index.entry import ERRORS, rank_of, refs_of
from mcp_audit.index.joining import AgentSession
from mcp_audit.index.listing import copies_of
from mcp_audit.index.membership import condition, find_session, members_of
from mcp_audit.index.sessions import as_row
from mcp_audit.index.sql import Sql
from mcp_audit.index.view import View
from mcp_audit.log.event import Event
from mcp_audit.log.findings import CALL_PLACES, with_hold, with_outcome
from mcp_audit.log.sources import is_model_request
from mcp_audit.story import bounded
from mcp_audit.story.bounded import Bounded
from mcp_audit.story.calls import KnownEffects, SeenCall, calls_where, event_on, objects_in
from mcp_audit.story.changes import Changing
from mcp_audit.story.model import LOSSES, REMOVALS, Gap, Story, StoryFinding, Topic, Touched
from mcp_audit.story.passing import Passing
from mcp_audit.story.sending import Sending
from mcp_audit.story.turns import Turns
from mcp_audit.text import shorten, text_of

_LONGEST_SENTENCE = 700
# Most lines have none of these.
_NOTED = frozenset({"unscanned", "secrets", "redacted", "findings", "data_from", "content"})
_GAPS = {
    "gap": "Some traffic is missing from the log",
    "torn": "A line of the log was cut short by a crash",
    "unparsed": "A message could not be read",
    "unreadable": "A line of the log is damaged",
    "unanswered": "A call has no reply in the log, so it may or may not have run",
    "no_outcome": "The agent did not report whether a call succeeded",
    "unscanned": "A message was not searched in full by the detectors",
    "secrets_cut": "A message had more secrets than its line lists",
    "lines_missing": "Some lines can no longer be read from the log",
    "output_not_kept": "The output of the agent's own tools was not recorded, only its hashes",
    "no_end": "A connection has no last line: it is still open, or its tap was killed",
    "erased": "The content of a line was erased, so what it named, sent or returned is not known",
    "expired": "The content of a line was erased for its age, so what it named, sent or returned is not known",
    "withheld": "The content of a line was withheld, so what it named, sent or returned is not known",
}


def story_of(view: View, session: AgentSession, diff_lines: int = 0) -> Story:
    """With `diff_lines`, the story has `changes` of up to that length.

    Find the session with `index.membership.find_session`, or `index.sessions.matching_sessions`.
    """
    builder = _Builder(view, session, diff_lines)
    for where in condition(members_of([session])), Sql("ref IN ?", _gaps_of_shared_taps(view, session)):
        for calls in calls_where(view, where):
            builder.add(calls)
    return builder.finish(session)


def story_named(view: View, prefix: str, machines: tuple[str, ...], diff_lines: int = 0) -> Story:
    return story_of(view, find_session(view, prefix, machines), diff_lines)


def _gaps_of_shared_taps(view: View, session: AgentSession) -> list[int]:
    """An HTTP tap or a model proxy does not know whose traffic it lost, so it may have been this session's."""
    kinds = "SELECT id FROM series WHERE machine = ? AND kind = 'gap' AND source IN ('http', 'model') AND server IN ?"
    query = f"SELECT ref, origin FROM entries WHERE series IN ({kinds}) AND at BETWEEN ? AND ? LIMIT ?"
    found = view.store.rows(
        query, session.machine, session.servers, session.started, session.ended, bounded.MOST_ITEMS
    )
    return [ref for ref, origin in found if origin not in session.refs]


class _Builder:
    def __init__(self, view: View, session: AgentSession, diff_lines: int) -> None:
        machine = session.machine
        self._turns = Turns(view, members_of([session]))
        self._changing = Changing(session.cwd, diff_lines) if diff_lines else None
        self._view, self._machine, self._reviews = view, machine, Reviews(view)
        self._answers: dict[str, str] = {}  # by a held call's id, how its request for approval ended
        self._touched: dict[Topic, Bounded[Touched]] = {topic: Bounded() for topic in get_args(Topic)}
        self._findings: Bounded[StoryFinding] = Bounded()
        self._gaps: Bounded[Gap] = Bounded()
        self._passing, self._sending = Passing(view, machine), Sending()
        self._sources: set[str] = set()
        self._open_connections: dict[str, SeenCall] = {}
        self._known = KnownEffects()
        self._host = self._user = ""
        self._pages: dict[str, Destination] = {}  # the host that each server opened last
        self._counted: set[object] = set()  # within a page, the findings that a call has been counted for

    def add(self, calls: list[SeenCall]) -> None:
        """A call's copies are read along with it, so that what they found is put down to that one call."""
        self._counted.clear()
        self._sources.update({call.names.source for call in calls})
        by_first_line = {call.refs[0]: call for call in calls if not (call.twin and call.owner)}
        own_lines = {ref: call for call in by_first_line.values() for ref in call.refs}
        copied_lines: dict[int, SeenCall] = {}
        for copy in copies_of(
            self._view, [ref for ref, call in by_first_line.items() if call.owner or call.flagged]
        ):
            call = by_first_line[copy.twin]
            call.flags += [flag for flag in copy.flags.split() if flag not in call.flags]
            call.severity = max(call.severity, copy.severity)
            if copy.owner:
                copied_lines |= dict.fromkeys(refs_of(copy.ref, copy.more_refs, copy.last_ref), call)
        if flagged := [ref for ref, call in by_first_line.items() if call.flagged]:
            for ref in self._reviews.dismissed_entries(Sql("ref IN ?", flagged)) & by_first_line.keys():
                by_first_line[ref].flagged, by_first_line[ref].flags = False, []
        # What a copy notes needs the effects of the call, so the call's own lines are read first.
        for unread, is_own in (own_lines, True), (copied_lines, False):
            for ref, line in self._view.lines.read(list(unread)):
                self._read_line(unread.pop(ref), line, is_own)
        for call in by_first_line.values():
            self._add_row(call)
        for call in (*own_lines.values(), *copied_lines.values()):
            self._add_gap("lines_missing", call)

    def _read_line(self, call: SeenCall, line: bytes, is_own: bool) -> None:
        event = event_on(line)
        if is_own and call.read(event, self._known):
            self._add_effects(call)
            self._sending.add_call(call)
        call.read_any(event)
        if not self._host and "host" in event:
            self._host, self._user = text_of(event["host"]), text_of(event.get("user"))
        if isinstance(approval := event.get("approval"), dict) and approval.get("status") != "pending":
            held = call.event_id if call.kind == "call" else text_of(event.get("request_event_id"))
            self._answers[held] = text_of(approval.get("status"))
        if call.kind in ("session", "prompt", "answer"):
            self._turns.add_conversation(event)
        if not _NOTED.isdisjoint(event) or call.kind in _GAPS:
            self._add_line(call, event, line)
        if "receipt" in event and "result" not in event and is_own:
            self._add_gap("output_not_kept", call)

    def finish(self, session: AgentSession) -> Story:
        for start in self._open_connections.values():
            self._add_gap("no_end", start)
        self._sending.finish(session.cwd)
        touched = self._touched
        lists: dict[str, Bounded[Any]] = {
            **{str(topic): items for topic, items in touched.items()},
            "sent": self._sending.sent,
            "secrets": self._sending.secrets,
            "findings": self._findings,
            "flows": self._passing.flows,
            "gaps": self._gaps,
        }
        prompts, unprompted = self._turns.finish()
        return {
            **as_row(self._view, session),
            "machine": session.machine,
            "host": _as_claimed(self._host, session.machine),
            "user": _as_claimed(self._user, session.machine),
            "sources": sorted(self._sources - {""}),
            "agent": self._turns.facts,
            "prompts": prompts,
            "unprompted": unprompted,
            "changes": self._changing.finish() if self._changing else None,
            "sent": self._sending.sent.by_time(),
            "acts": touched["acts"].by_time(),
            "revisions": touched["revisions"].by_time(),
            "files_read": touched["files_read"].by_time(),
            "files_written": touched["files_written"].by_time(),
            "files_deleted": touched["files_deleted"].by_time(),
            "repositories_read": touched["repositories_read"].by_time(),
            "commands": touched["commands"].by_time(),
            "hosts": touched["hosts"].by_time(),
            "recipients": touched["recipients"].by_time(),
            "secrets": self._sending.secrets.by_time(),
            "findings": sorted(self._findings.by_time(), key=lambda found: -rank_of(found["severity"])),
            "flows": self._passing.finish(),
            "gaps": self._gaps.by_time(),
            "left_out": {name: items.left_out for name, items in lists.items() if items.left_out},
        }

    def _add_row(self, call: SeenCall) -> None:
        if call.kind == "call":
            if call.outcome == "unknown":
                self._add_gap("unanswered" if len(call.refs) == 1 else "no_outcome", call)
            # A request to a model is how the agent thinks, and no step of its work.
            if call.flagged or not is_model_request(call.names.source, call.names.method):
                self._turns.add(call)
            if self._changing:
                self._changing.add(call)
        elif call.kind == "start" and call.names.source == "stdio":
            self._open_connections[call.connection] = call
        elif call.kind == "end":
            self._open_connections.pop(call.connection, None)
        if call.outcome == "denied":
            answer = self._answers.pop(call.event_id, "")
            self._add_finding(call, {"rule": "denied", "severity": "medium", "why": call.error}, answer)
        elif not call.severity:
            for flag in call.flags:  # the Go tool's, and `would_deny`
                self._add_finding(call, {"rule": flag, "severity": "medium"})

    def _add_effects(self, call: SeenCall) -> None:
        if not call.effects.lines:
            self._place_browser_step(call)
        for topic, name in _named_in(call.effects):
            items = self._touched[topic]
            item = items.items.get(name)
            if item is None and items.has_room(call.flagged):
                item = Touched(name=name, calls=0, denied=0, held=0, failed=0, flagged=False, first=call.ref)
                items.items[name] = item
            if item:
                item["calls"] += 1
                if call.outcome != "ok" or call.hold or call.flagged:
                    item["denied"] += call.hold == "refused"
                    item["held"] += call.hold == "held"
                    item["failed"] += call.outcome in ERRORS
                    item["flagged"] |= call.flagged

    def _place_browser_step(self, call: SeenCall) -> None:
        """What is typed into a browser names no host. It is put down to the page that was opened last."""
        sends, server = call.effects.sends, call.names.server
        for send in sends:
            if send.to == UNKNOWN_HOST and server in self._pages:
                placed = (one._replace(to=self._pages[server]) if one is send else one for one in sends)
                call.effects = call.effects._replace(sends=tuple(placed))
            elif send.to.kind in ("host", "local") and send.to.name and send.to in call.effects.origins:
                self._pages[server] = send.to

    def _add_line(self, call: SeenCall, event: Event, line: bytes) -> None:
        if call.kind in _GAPS:
            self._add_gap(call.kind, call, text_of(event.get("cause") or event.get("reason")))
        if event.get("unscanned"):
            self._add_gap("unscanned", call, text_of(event["unscanned"]))
        if event.get("secrets_cut"):
            self._add_gap("secrets_cut", call)
        if (removal := text_of(event.get("content"))) in REMOVALS and call.kind == "call":
            self._add_gap(removal, call)
        self._sending.add_line(call, event, line)
        findings = self._reviews.findings_on(self._machine, event, line)
        for finding in findings:
            self._add_finding(call, finding)
        self._passing.add_line(call, objects_in(event.get("data_from")), findings)

    def _add_finding(self, call: SeenCall, finding: Mapping[str, Any], approval: str = "") -> None:
        place = text_of(finding.get("place"))
        # In a listing, the tool that a finding is about says more than the method does.
        tool = text_of(finding.get("tool")) if call.kind != "call" else ""
        new = StoryFinding(
            id=text_of(finding.get("id")),
            rule=text_of(finding.get("rule")),
            severity=text_of(finding.get("severity")),
            why=text_of(finding.get("why")),
            excerpt=text_of(finding.get("excerpt"), _LONGEST_SENTENCE),
            place=place if place in CALL_PLACES else "",
            held=bool(call.hold),
            approval=approval,
            dismissed=bool(finding.get("dismissal")),
            dismissal=text_of(finding.get("dismissal"), _LONGEST_SENTENCE),
            resolution=text_of(finding.get("resolution"), _LONGEST_SENTENCE),
            calls=0,
            first=call.ref | {"tool_name": tool or call.ref["tool_name"]},
        )
        key: object = (
            call.names.server,
            tool or call.names.tool,
            new["rule"],
            approval,
            new["excerpt"] or new["why"],
        )
        if new["place"]:
            new["excerpt"] = with_outcome(with_hold(new["excerpt"], call.hold), call.outcome)
            key = (new["id"], call.hold)
        if (call, key) in self._counted:
            return
        self._counted.add((call, key))
        if item := self._findings.keep(key, new, rank_of(new["severity"]) >= rank_of("high")):
            if _gravity(new) > _gravity(item):
                item.update(new | {"calls": item["calls"]})
            item["calls"] += 1

    def _add_gap(self, kind: str, call: SeenCall, cause: str = "") -> None:
        text = f"{_GAPS[kind]}: {cause.rstrip('.')}." if cause else f"{_GAPS[kind]}."
        if kind in (*LOSSES, *REMOVALS, "unparsed"):
            self._sending.add_unknown(call)
        new = Gap(kind=kind, text=text, count=0, first=call.ref)
        if gap := self._gaps.keep(text, new, kind in LOSSES + REMOVALS):
            gap["count"] += 1


def _gravity(finding: StoryFinding) -> tuple[bool, int]:
    return not finding["dismissed"], rank_of(finding["severity"])


def _named_in(effects: Effects) -> dict[tuple[Topic, str], None]:
    """Each thing once, in the order of the call."""
    named: list[tuple[Topic, str]] = [("files_read", path) for path in effects.reads]
    named += [("files_written", path) for path in effects.writes + effects.deletes]
    named += [("files_deleted", path) for path in effects.deletes]
    named += [("commands", line) for line in effects.lines]
    named += [("revisions", revision) for revision in effects.revisions]
    for send in effects.sends:
        if send.to.kind == "recipient":
            named.append(("recipients", send.to.name))
        elif send.to.kind == "host" or (send.to.kind == "local" and send.to in effects.origins):
            named.append(("hosts", send.to.name))
    for origin in effects.origins:
        if origin.kind == "repository" and not any(one.is_upload for one in effects.sent_away):
            named.append(("repositories_read", origin.name))
    for kind, subject in effects.acts:
        if kind in ("changes_data", "deletes_data", "destroys_data"):
            subject = _statement_about(subject, effects)
        named.append(("acts", f"{ACTS[kind]}: {subject}" if subject else ACTS[kind]))
    return dict.fromkeys([(topic, text_of(name)) for topic, name in named if name])


def _statement_about(table: str, effects: Effects) -> str:
    """The query says more than its table: `DELETE FROM users` may or may not have a `WHERE`."""
    texts = (*effects.lines, *(text for send in effects.sends for text in send.data.texts))
    return next((" ".join(text[:2000].split()) for text in texts if table in text and " " in text), table)


def _as_claimed(name: str, machine: str) -> str:
    """A team server knows a machine by its token, but has only its word for the host and the user."""
    return f"{shorten(name, 40)} (unverified)" if name and machine else name
