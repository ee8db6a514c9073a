"""Finding the lines that a person has asked to erase."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mcp_audit.erasure.plan import LogLine, Plan, lines_in
from mcp_audit.erasure.scrubbing import Holds
from mcp_audit.index.detail import find_entry
from mcp_audit.index.entry import refs_of
from mcp_audit.index.envelope import read_envelope
from mcp_audit.index.filters import Filter
from mcp_audit.index.listing import copies_of, entry_at
from mcp_audit.index.local import LocalIndex
from mcp_audit.index.membership import members_of, selected_by, session_of
from mcp_audit.index.sessions import lines_of
from mcp_audit.index.view import NotFound, View
from mcp_audit.log.content import envelope_of, fields_holding, holds_conversation
from mcp_audit.log.event import Event, decode, only
from mcp_audit.log.findings import is_digest
from mcp_audit.pins.definitions import KIND_OF_METHOD, definitions_in
from mcp_audit.pins.fingerprint import fingerprint
from mcp_audit.settings import Settings
from mcp_audit.wire import exact

_REVIEW = b'"kind":"review"'
_SHOWN_DIGITS = 12  # of a fingerprint, in a finding's words


class Choice(NamedTuple):
    """A line is chosen if any of these applies to it."""

    holds: Holds | None = None
    event_ids: frozenset[str] = frozenset()


class Chosen(NamedTuple):
    file: int
    offset: int
    envelope: Any


class Erasure:
    """What a choice comes to in one log."""

    def __init__(self, settings: Settings, choice: Choice) -> None:
        self.plan = Plan(settings, "erased")
        self.lines: list[Chosen] = []
        # The digests of erased excerpts. A dismissal repeats them, where they would confirm a guess.
        self.evidence: set[str] = set()
        # So would the fingerprints of definitions that hold the secret, which a change or its acceptance repeats.
        self._fingerprints: set[bytes] = set()
        self._choice = choice
        for line in lines_in(settings.log_path, self._may_choose):
            if self._may_choose(line.text):
                self._consider(line, decode(line.text) or {})

    def _may_choose(self, text: bytes) -> bool:
        holds, event_ids = self._choice
        may_repeat = (self.evidence and _REVIEW in text) or self._has_fingerprint(text)
        return bool(event_ids or may_repeat or (holds and holds(text)))

    def _consider(self, line: LogLine, event: Event) -> None:
        holds, event_ids = self._choice
        without = fields_holding(line.text, holds) if holds else None
        ids = [event.get("event_id"), event.get("request_event_id")]
        if event.get("kind") == "opinion":  # it goes with the line that it quotes
            ids += [finding.get("source_event_id") for finding in _dicts(event.get("findings"))]
        is_named = not event_ids.isdisjoint(map(str, ids))
        has_digest = self._repeats_evidence(event) or self._has_fingerprint(line.text)
        if without is None and not (is_named or has_digest):
            return
        if not self.plan.add(line, event, without or frozenset()):
            return
        left = {name: value for name, value in envelope_of(event).items() if name not in (without or ())}
        self.lines.append(Chosen(line.file, line.offset, left | only(event, ("log_id", "n"))))
        self._note_digests(event, is_named, str(left))

    def _note_digests(self, event: Event, is_named: bool, left: str) -> None:
        """Remember the digests of what this line loses. Those in what is `left` of it reveal nothing."""
        holds = self._choice.holds
        kind, result = KIND_OF_METHOD.get(str(event.get("method"))), event.get("result")
        if holds and kind and isinstance(result, dict):
            holding = (one for one in definitions_in(kind, result).values() if holds(exact.dumps(one)))
            self._fingerprints.update(fingerprint(one)[:_SHOWN_DIGITS].encode() for one in holding)
        for finding in _dicts(event.get("findings")):
            text, digest = exact.dumps(finding), str(finding.get("evidence"))
            is_revealing = is_named or (holds and holds(text)) or self._has_fingerprint(text)
            if is_revealing and is_digest(digest) and digest not in left:
                self.evidence.add(digest)

    def _has_fingerprint(self, text: bytes) -> bool:
        return any(one in text for one in self._fingerprints)

    def _repeats_evidence(self, event: Event) -> bool:
        review = event.get("review")
        digests = review.get("evidence") if isinstance(review, dict) else None
        return isinstance(digests, list) and not self.evidence.isdisjoint(map(str, digests))


def event_ids_of(settings: Settings, events: Sequence[str], sessions: Sequence[str]) -> frozenset[str]:
    """The ids of all lines of these calls, from every source that saw them, and of these sessions."""

    def look_up(view: View) -> frozenset[str]:
        found = [one for prefix in events for one in _ids_of_call(view, prefix)]
        for prefix in sessions:
            selected = selected_by(view, prefix.strip()) if prefix.strip() else None
            if not selected or not selected.id:
                raise NotFound(
                    f"no session has an id that begins with {prefix!r}; `mcp-audit sessions` lists them"
                )
            found += [
                read_envelope(line).event_id for line in lines_of(view, Filter(members=selected.members))
            ]
        return frozenset(filter(None, found))

    return LocalIndex(settings).ask(look_up) if events or sessions else frozenset()


def _ids_of_call(view: View, prefix: str) -> Iterator[str]:
    entry = find_entry(view, prefix)
    entry = entry_at(view, entry.twin) or entry
    for one in entry, *copies_of(view, [entry.ref]):
        yield from (one.event_id, one.reply_id)
        for ref, text in view.lines.read(refs_of(one.ref, one.more_refs, one.last_ref)):
            # A connection's `end` is the last line of each call that it cut short, but has no content of theirs.
            if (line := read_envelope(text)).kind != "end" or ref == one.ref:
                yield line.event_id
            if line.kind in ("prompt", "answer"):
                yield from _ids_repeating(view, ref, (decode(text) or {}).get("text"))


def _ids_repeating(view: View, ref: int, said: str | None) -> Iterator[str]:
    """The session's lines that have these words too: those of another source, and the model proxy's bodies."""
    if not said:
        return
    # In a body they are a whole string, or the end of one whose first lines the agent wrote.
    ending = exact.dumps(said.strip())[1:-1]
    repeat = re.compile(rb'(?:"|\\n)(?: |\\[nrt])*%b(?: |\\[nrt])*"' % re.escape(ending))
    for line in lines_of(view, Filter(members=members_of([session_of(view, ref)]))):
        if ending in line and holds_conversation(event := decode(line) or {}) and repeat.search(line):
            yield event["event_id"]


def _dicts(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
