"""What a report says of a session: its story, and as much of its timeline as a person will read."""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from mcp_audit.index import listing
from mcp_audit.index.filters import Filter
from mcp_audit.index.joining import AgentSession
from mcp_audit.index.listing import Row
from mcp_audit.index.membership import find_session, members_of
from mcp_audit.index.sessions import line_refs
from mcp_audit.index.view import Lines, View
from mcp_audit.log import chain
from mcp_audit.log.event import decode
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.sealed import unlinked
from mcp_audit.settings import Settings, defaults
from mcp_audit.story.building import story_of
from mcp_audit.story.course import outcome_in_words
from mcp_audit.story.model import Story
from mcp_audit.story.picture import arrows_of
from mcp_audit.text import shorten, text_of
from mcp_audit.wire import exact

_ENDING = re.compile(
    rb',"content_hash":"\w{64}","log_id":"[\w-]{36}","n":\d+,"prev":"\w{64}","hash":"\w{64}"\}'
)
_WHOLE_TIMELINE = 200  # a session of up to this many rows is listed in full
_ROWS_AT_EACH_END = 20
_MOST_FLAGGED_ROWS = 40
_NEIGHBOURS = 2
_DIFF_LINES = 1000
_LONGEST_ARGUMENTS = 240


class TimelineRow(NamedTuple):
    skipped: int  # how many rows before this one are left out
    event_id: str
    timestamp: str
    name: str
    arguments: str
    removal: str  # why the call has no content: erased, expired or withheld
    outcome: str
    flags: list[str]
    dismissed: bool


class ReportContents(NamedTuple):
    story: Story
    timeline: list[TimelineRow]
    has_unmasked_secrets: bool  # in the log, and so in a receipt; never in the story or the timeline


class ReportedSession(NamedTuple):
    contents: ReportContents
    refs: list[int]  # of all its lines, for the receipt


class _MaskedLines:
    """Lines as they would be logged today. The log may be older than a rule, or written with redaction off."""

    def __init__(self, lines: Lines, redactor: Redactor) -> None:
        self._lines, self._redactor = lines, redactor
        self.has_masked = False

    def read(
        self, refs: Iterable[int], wanted: Callable[[bytes], object] | None = None
    ) -> Iterator[tuple[int, bytes]]:
        for ref, line in self._lines.read(refs, wanted):
            # Most lines are passed without being parsed. An escape could hide a secret from that quick look.
            if b"\\u" in line or self._redactor.may_hold_secret(_without_own_fields(line)):
                event = unlinked(decode(line) or {})
                masked = self._redactor.masked(event.copy())
                if masked != event:
                    line, self.has_masked = exact.dumps(masked), True
            yield ref, line


def _without_own_fields(line: bytes) -> bytes:
    """Our hashes look like secrets and these ids are named like them, so with them every line would be slow."""
    if (end := line.rfind(b',"content_hash":"', -chain.GROWTH)) > 0 and _ENDING.fullmatch(line, end):
        line = line[:end].replace(b',"salt":', b',"":', 1)
    return line.replace(b',"session_id":', b',"":', 1).replace(b',"agent_session":', b',"":', 1)


def contents_of(view: View, session: AgentSession, settings: Settings) -> ReportContents:
    """`settings` supply the user's own patterns for secrets."""
    redactor = Redactor(settings._replace(redact=True))
    lines = _MaskedLines(view.lines, redactor)
    view = view._replace(lines=lines)
    story = story_of(view, session, _DIFF_LINES)
    for finding in story["findings"]:
        finding["why"] = redactor.text(finding["why"])  # that of a refusal comes from the index
    drawn = {call["event_id"] for arrow in arrows_of(story) for call in (arrow.source, arrow.target)}
    where = listing.conditions(view, Filter(members=members_of([session])))
    entries = view.store.stream("SELECT ref, event_id, flagged FROM entries WHERE ? ORDER BY at, ref", where)
    chosen = _chosen_entries(entries, drawn)
    rows, previous = [], -1
    for place, row in zip(
        sorted(chosen), listing.rows_at(view, [chosen[at] for at in sorted(chosen)]), strict=True
    ):
        rows.append(_timeline_row(row, place - previous - 1, lines))
        previous = place
    return ReportContents(story, rows, lines.has_masked)


def report_on(
    view: View,
    prefix: str,
    machines: tuple[str, ...],
    secret_keys: tuple[str, ...],
    patterns: tuple[tuple[str, str], ...],
) -> ReportedSession:
    """`contents_of` as a query, which a team server can run with the reader's own rules for secrets."""
    session = find_session(view, prefix, machines)
    settings = defaults()._replace(redact_keys=secret_keys, redact_patterns=patterns)
    refs = list(line_refs(view, Filter(members=members_of([session]))))
    return ReportedSession(contents_of(view, session, settings), refs)


def _chosen_entries(entries: Iterable[tuple[int, str, int]], drawn: set[str]) -> dict[int, int]:
    """Refs by their place: all of a short session; else its ends, and what is flagged or drawn, with neighbours."""
    chosen: dict[int, int] = {}
    latest: deque[tuple[int, int]] = deque(maxlen=_WHOLE_TIMELINE)
    flagged, keep_through, place = 0, _ROWS_AT_EACH_END - 1, -1
    for place, (ref, event_id, is_flagged) in enumerate(entries):
        latest.append((place, ref))
        flagged += is_flagged
        if event_id in drawn or (is_flagged and flagged <= _MOST_FLAGGED_ROWS):
            chosen.update(list(latest)[-1 - _NEIGHBOURS :])
            keep_through = max(keep_through, place + _NEIGHBOURS)
        elif place <= keep_through:
            chosen[place] = ref
    chosen.update(latest if place < _WHOLE_TIMELINE else list(latest)[-_ROWS_AT_EACH_END:])
    return chosen


def _timeline_row(row: Row, skipped: int, lines: Lines) -> TimelineRow:
    # The index's preview may end in the middle of a secret, which could then no longer be recognised.
    event = next((decode(line) for _, line in lines.read(row["refs"][:1])), None) or {}
    arguments = event.get("arguments")
    return TimelineRow(
        skipped,
        row["event_id"],
        row["timestamp"],
        "/".join(filter(None, (row["server_name"], row["tool_name"] or row["method"] or row["kind"]))),
        shorten(exact.dumps(arguments).decode(errors="replace"), _LONGEST_ARGUMENTS) if arguments else "",
        text_of(event.get("content")),
        outcome_in_words(row["server_name"], row["outcome"] or ""),
        row["policy_flags"],
        row["dismissed"],
    )
