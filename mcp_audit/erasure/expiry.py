"""Retention by age: old content is erased and old events are pruned, unless something still needs them."""

import os
import re
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import msgspec

from mcp_audit.config.load import load_settings
from mcp_audit.erasure.evidence import open_findings_by_event
from mcp_audit.erasure.plan import LogLine, Plan, lines_in
from mcp_audit.erasure.stores import clear_index, clear_stores
from mcp_audit.errors import AuditError
from mcp_audit.log import chain, reading, retention, rewriting, segments
from mcp_audit.log.content import has_content
from mcp_audit.log.erasures import SparedDigest, stub_digest
from mcp_audit.log.event import Event, decode, new_event
from mcp_audit.log.verify import verify
from mcp_audit.pipeline.events import machine_fields
from mcp_audit.settings import Settings
from mcp_audit.shipper.reach import reaches
from mcp_audit.system.files import open_shared, write_atomic
from mcp_audit.text import count_of
from mcp_audit.units import format_time, parse_time

_TIMESTAMP = re.compile(rb'"timestamp": ?"([^"]{20,40})"')
_BOOKKEEPING = ("prune", "checkpoint")
_SHOWN_FINDINGS = 5


class Report(msgspec.Struct):
    """How the latest expiry went, for `doctor`."""

    at: str
    kept: list[str] = []
    error: str = ""


class Cut(NamedTuple):
    """The end of what is pruned."""

    line: LogLine
    link: chain.ChainLink | None
    lines: int


class Expiry:
    """What has expired by now. Make it and carry it out within `rewriting.exclusively`."""

    def __init__(self, settings: Settings) -> None:
        self.plan = Plan(settings, "expired")
        self.cut: Cut | None = None
        self._settings = settings
        self._sinks = reaches(settings)
        self._kept_for_sinks: Counter[str] = Counter()
        self._kept_for_findings = 0
        self._keeping_findings: set[str] = set()
        self._findings_of: dict[str, set[str]] | None = None
        self._edited = 0
        self._spared_name = os.path.basename(segments.segment(settings.log_path, segments.SPARED).path)
        self._unsound = ""  # says which failure of `verify` has ended the pruning
        self._pruned = 0
        self._last_link: chain.ChainLink | None = None
        self._spared: dict[str, tuple[int, int]] = {}  # by its hash, each line's file and offset
        self._spared_digest = SparedDigest()
        self._held_up = 0  # lines that are old enough to be pruned, but come after one that is kept
        now = time.time_ns()
        events_before, content_before = (
            now - int(period * 1e9) if period else 0
            for period in (settings.retain_events, settings.retain_content)
        )
        self._survey(events_before, max(content_before, events_before))

    def kept(self) -> list[str]:
        """A sentence for each reason that something expired is kept."""
        hints = {
            sink.name: "; if it is gone, use `ship --forget`"
            for sink in self._sinks
            if not sink.is_configured
        }
        said = [
            f"{count_of(count, 'expired line')} kept, which the sink {name} still lacks{hints.get(name, '')}"
            for name, count in self._kept_for_sinks.items()
        ]
        if findings := sorted(self._keeping_findings):
            ids = ", ".join(findings[:_SHOWN_FINDINGS]) + ", …" * (len(findings) > _SHOWN_FINDINGS)
            open_ones = count_of(len(findings), "open finding")
            said.append(f"{count_of(self._kept_for_findings, 'expired line')} kept for {open_ones} ({ids})")
        if self._edited:
            said.append(f"{count_of(self._edited, 'expired line')} kept as evidence of an edit; see `verify`")
        if self._unsound:
            said.append(self._unsound)
        if self._held_up:
            said.append(
                f"{count_of(self._held_up, 'later line')} not pruned meanwhile, since only the start of the chain "
                "can be; their content expires all the same"
            )
        return said

    def carry_out(self, reason: str = "retention") -> None:
        """Raises OSError and AuditError."""
        try:
            if self.plan.count:
                self.plan.announce(machine_fields() | {"reason": reason, "state": "expired"})
            if self.plan.event_ids:
                clear_stores(self.plan)
            self.plan.rewrite()
        finally:
            # A disk that has no room to rewrite a file may still get some from pruning.
            if self.cut:
                self._prune(self.cut)
        _save(self._settings.log_path, Report(format_time(time.time_ns()), self.kept()))

    def _survey(self, events_before: int, content_before: int) -> None:
        """Only the start of a chain can be pruned, so a line that can neither go nor be spared ends the pruning."""
        is_pruning = bool(events_before)
        for line, at in _dated(lines_in(self._settings.log_path)):
            is_due, was_spared = at < events_before, line.file == segments.SPARED
            is_pruning = is_pruning and (is_due or was_spared)
            if not is_pruning and (at >= content_before or not has_content(line.text)):
                self._held_up += is_due
                continue
            event = decode(line.text) or {}
            # An edited line is evidence, and nothing that runs by itself may remove that.
            is_edited = chain.was_edited(line.text)
            self._edited += is_edited
            must_stay = is_edited or (not was_spared and self._is_owed(line, event))
            is_evidence = not chain.removal_of(line.text) and self._is_evidence(event)
            self._held_up += is_due and not (is_pruning or must_stay or is_evidence)
            is_pruning = is_pruning and not must_stay and self._may_prune_past(line, is_evidence)
            is_pruned = is_pruning and is_due and not is_evidence
            if is_pruning:
                self._extend_cut(line, event, is_pruned)
            if at < content_before and not (is_pruned or must_stay or is_evidence):
                self.plan.add(line, event)

    def _may_prune_past(self, line: LogLine, is_evidence: bool) -> bool:
        """A `prune` line vouches for what it spares, so it must not spare a line that was slipped in."""
        if line.file == segments.SPARED:
            if self._spared_name in self._faulty_files:
                self._unsound = f"nothing is pruned, since {self._spared_name} fails `verify`; move it away"
        elif self._is_unread(line):
            return False
        elif is_evidence and self._faulty_files - {self._spared_name}:
            self._unsound = "nothing is pruned past what a finding rests on, since the log fails `verify`"
        return not self._unsound

    def _extend_cut(self, line: LogLine, event: Event, is_pruned: bool) -> None:
        if is_pruned:
            self._pruned += 1
            self.plan.note(event)
        else:
            self._spare(line)
        if line.file != segments.SPARED:
            self._last_link = chain.link_of(line.text) or self._last_link
        # A record of pruning is not worth another one.
        if self.cut or (is_pruned and event.get("kind") not in _BOOKKEEPING):
            self.cut = Cut(line, self._last_link, self._pruned)

    def _spare(self, line: LogLine) -> None:
        """After a crash a line may be both spared and in its old place."""
        link = chain.link_of(line.text)
        key = link.hash if link else stub_digest(line.text)
        if key not in self._spared:
            self._spared[key] = line.file, line.offset
            self._spared_digest.add(link)

    @cached_property
    def _faulty_files(self) -> set[str | None]:
        return {problem.file for problem in verify(self._settings.log_path).problems}

    def _is_unread(self, line: LogLine) -> bool:
        """A sink that wants none of a line's content may still want the line."""
        waiting = [sink.name for sink in self._sinks if sink.is_before(line.file, line.offset)]
        self._kept_for_sinks.update(waiting)
        return bool(waiting)

    def _is_owed(self, line: LogLine, event: Event) -> bool:
        place = line.file, line.offset
        # What a sink of `--sink` or of another config wants is not known, so it may be everything.
        waiting = [
            sink.name
            for sink in self._sinks
            if (sink.lacks(*place, event) if sink.is_configured else sink.is_before(*place))
        ]
        self._kept_for_sinks.update(waiting)
        return bool(waiting)

    def _is_evidence(self, event: Event) -> bool:
        if self._findings_of is None:
            self._findings_of = open_findings_by_event(self._settings)
        ids = map(str, [event.get("event_id"), event.get("request_event_id")])
        findings = {finding for event_id in ids for finding in self._findings_of.get(event_id, ())}
        self._keeping_findings |= findings
        self._kept_for_findings += bool(findings)
        return bool(findings)

    def _prune(self, cut: Cut) -> None:
        """Each step leaves a log that verifies: the `prune` line, then the spared lines, and only then the cut."""
        log_path, end = self._settings.log_path, cut.line.offset + len(cut.line.text) + 1
        last, number = cut.link, cut.line.file
        _, found = next(files := reading.numbered_files(log_path, number))
        if number == segments.SPARED:  # the chain stays as it is
            is_whole = True
        else:
            is_whole = found.path != log_path and not any(reading.blocks_of(found.path, found.file, end))
        files.close()
        if last is None and (number == segments.SPARED or self._spared):
            last = retention.link_before(log_path, number)
        if self._spared_name in self._faulty_files:
            # It is gone, and after the next `prune` line nothing else would show that.
            cause = f"{self._spared_name} was deleted, moved away or emptied, with the lines of open findings"
            self.plan.record([new_event("gap", reason="spared_removed", cause=cause)])
        doomed = [old for old in segments.list_segments(log_path) if old.number < number + is_whole]
        self.plan.record([retention.prune_event(doomed, last, self._spared_digest.value())])
        rewriting.replace_spared(log_path, self._spared_lines())
        for old in doomed:
            segments.remove(old)
        if not is_whole:
            number = next((old.number for old in segments.list_segments(log_path)), 1)
            rewriting.rewrite(
                self._settings, number, cut.line.file_name, lambda block, at: block[max(end - at, 0) :]
            )
        clear_index(self._settings)

    def _spared_lines(self) -> Iterator[bytes]:
        places = set(self._spared.values())
        for line in lines_in(self._settings.log_path) if places else ():
            if (place := (line.file, line.offset)) in places:
                yield line.text
                places.remove(place)
            if not places:
                return


def expire_unattended(config: str | None, log_path: str) -> None:
    """Never raises. A failure is kept for `doctor`, and the next turn tries again.

    The config is read here, and must be free of mistakes: what an old or a partial reading of it says is no ground
    for erasing.
    """
    try:
        settings = load_settings(config, log=log_path)
        with suppress(TimeoutError), rewriting.exclusively(log_path, 0):  # else a person is erasing
            Expiry(settings).carry_out()
    except (OSError, AuditError) as error:
        with suppress(OSError):
            _save(log_path, Report(format_time(time.time_ns()), error=str(error)))


def latest_report(settings: Settings) -> Report | None:
    with (
        suppress(OSError, msgspec.DecodeError),
        open_shared(retention.report_path(settings.log_path)) as file,
    ):
        return msgspec.json.decode(file.read(), type=Report)
    return None


def _save(log_path: str, report: Report) -> None:
    if os.path.exists(log_path):
        write_atomic(retention.report_path(log_path), msgspec.json.encode(report))


def _dated(lines: Iterator[LogLine]) -> Iterator[tuple[LogLine, int]]:
    """A line that has no time, such as a torn one, is as old as the line before it."""
    at = time.time_ns()
    for line in lines:
        if stamp := _TIMESTAMP.search(line.text, 0, reading.NAMING_BYTES):
            with suppress(ValueError):
                at = parse_time(stamp[1].decode())
        yield line, at
