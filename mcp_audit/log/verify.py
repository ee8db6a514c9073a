"""Checking a log: its chain, its signatures, and what it says it lacks."""

import os
import re
from codecs import BOM_UTF8
from contextlib import suppress
from hashlib import sha256
from typing import Any, NamedTuple

from mcp_audit.errors import AuditError
from mcp_audit.log import chain, reading, segments, signing
from mcp_audit.log.erasures import SparedDigest
from mcp_audit.log.event import Event, decode
from mcp_audit.log.verification import MAX_NOTES, LineLocation, Note, Verification, span
from mcp_audit.log.verify_erasures import ErasureCheck
from mcp_audit.text import count_of

_OWN_KIND = re.compile(rb'"kind":"(?:start|end|gap|torn|checkpoint|prune|erase|receipt)"')
_TIMESTAMP = re.compile(rb'\{"timestamp":"([0-9]{4}-[0-9T:.Z+-]{14,30})"')
_MOST_WALKS = 3


def parse_head(head: str | None) -> str | None:
    if head is not None and not re.fullmatch("[0-9a-f]{64}", head := head.strip().lower()):
        raise AuditError("--head takes the 64 hex digits that an earlier `verify` printed as the head")
    return head


def verify(log_path: str, pubkey: str | None = None, head: str | None = None) -> Verification:
    """`pubkey` is a PEM file; `head` is the hash of a line that the log once ended in."""
    log_path = os.fspath(log_path)
    head = parse_head(head)
    key = signing.load_public_key(pubkey) if pubkey else None
    for _ in range(_MOST_WALKS):
        before = _identity_of(log_path)
        report = _walk(log_path, key, head)
        # If a file was replaced meanwhile, we may have seen an erasure or a pruning without the line that records it.
        if report.ok or _identity_of(log_path) == before:
            break
    return report


def _identity_of(path: str) -> object:
    with suppress(OSError):
        return os.stat(path).st_ino, reading.segment_ids(path)
    return None


def _walk(log_path: str, key: Any, head: str | None) -> Verification:
    walk = _Walk(os.path.basename(log_path), key, head)
    for path, file, _ in reading.open_files(log_path):
        walk.file(os.path.basename(path), reading.blocks_of(path, file))
    if not walk.report.files:
        if not os.path.exists(log_path) and not head:
            raise AuditError(f"there is no log at {log_path}; record something first, or name one with --log")
        if os.path.exists(log_path):
            with open(log_path, "rb") as short:
                walk.file(os.path.basename(log_path), filter(None, [short.read(reading.NAMING_BYTES)]))
    return walk.finish()


class _Stray(NamedTuple):
    """A line that is not part of the chain."""

    place: LineLocation
    sha256: str
    is_json: bool


class _Walk:
    def __init__(self, log_name: str, key: Any, head: str | None) -> None:
        self.report = Verification()
        self._log_name = log_name
        self._files: list[str] = []
        self._key, self._sought = key, head
        self._found_head: chain.ChainLink | None = None
        self._erasures = ErasureCheck(self.report)
        self._last: chain.ChainLink | None = None
        self._first: tuple[chain.ChainLink, LineLocation] | None = None
        self._strays: list[_Stray] = []  # since the last chained line
        self._stray_count = 0
        self._skipped: list[tuple[range, int]] = []  # numbers found missing, and the problem that says so
        self._pruned: list[tuple[dict[str, Any], int]] = []  # each `prune` line's `through` and own `n`
        self._spared = SparedDigest()
        self._unsigned_prune: LineLocation | None = None
        self._sessions: dict[str, tuple[Any, LineLocation]] = {}  # begun and not ended
        self._has_signatures = self._is_receipt = self._sealed = self._ends_torn = False

    def file(self, name: str, blocks: Any) -> None:
        self.report.files += 1
        is_spared = segments.number_of(self._log_name, name) == segments.SPARED
        self._files += [] if is_spared else [name]
        number, check = 0, self._spared_line if is_spared else self._line
        try:
            for block in blocks:
                self._ends_torn = not block.endswith(b"\n")
                for line in block.removesuffix(b"\n").split(b"\n"):
                    number += 1
                    check(line.removeprefix(BOM_UTF8) if number == 1 else line, LineLocation(name, number))
        except reading.DamagedSegment as error:
            self.report.add_problem("damaged_segment", str(error), LineLocation(name, number + 1))
        self.report.lines += number

    def _line(self, line: bytes, place: LineLocation) -> None:
        link = chain.link_of(line)
        self._sealed = False
        self._note_time(line)
        is_emptied = b',"content":"' in line and chain.removal_of(line) is not None
        if is_emptied and link is None:
            self._erasures.stub(line, None, place)
            if self._last or b'"event_id":' not in line:
                return  # it stands for a torn line, and not for one of the Go tool's
        if link is None or (self._ends_torn and not chain.is_intact(line)):
            self._stray_count += 1
            if self._stray_count <= MAX_NOTES:
                self._strays.append(_Stray(place, sha256(line).hexdigest(), decode(line) is not None))
            return
        event = (decode(line) if _OWN_KIND.search(line, 0, 200) else None) or {}
        edited_strays = self._settle_strays(link, event, place)
        self._check_hash(line, link, place, is_emptied)
        if edited_strays or self._follows(link, event, place):
            self._last = link
        if not self._found_head and self._sought in (link.hash, link.prev):
            self._found_head = link if self._sought == link.hash else link._replace(n=link.n - 1)
        self.report.unsigned_lines += 1
        if event:
            self._own_line(event, link, place)

    def _spared_line(self, line: bytes, place: LineLocation) -> None:
        """Its neighbours in the chain are gone, so a `prune` line vouches for it in their place."""
        link, is_emptied = chain.link_of(line), chain.removal_of(line) is not None
        self._spared.add(link)
        if link:
            self._check_hash(line, link, place, is_emptied)
        elif is_emptied:
            self._erasures.stub(line, None, place)

    def _check_hash(self, line: bytes, link: chain.ChainLink, place: LineLocation, is_emptied: bool) -> None:
        if is_emptied and chain.is_stub(line):
            self._erasures.stub(line, link, place)
        elif not chain.is_intact(line):
            self.report.add_problem("edited", f"{place} was edited: it does not match its hash", place)
        elif self._is_receipt and line.endswith(b"\r"):
            self.report.add_problem("edited", f"{place} was edited: its line ending was changed", place)
        elif is_emptied:
            self._erasures.emptied(link, place)

    def _note_time(self, line: bytes) -> None:
        if stamp := _TIMESTAMP.match(line):
            time = stamp[1].decode()
            self.report.since = min(self.report.since or time, time)
            self.report.until = max(self.report.until or time, time)

    def _settle_strays(self, link: chain.ChainLink, event: Event, place: LineLocation) -> bool:
        """Judge the unchained lines before `link`; returns whether they stand where chained ones should."""
        strays, count, last = self._strays, self._stray_count, self._last
        self._strays, self._stray_count = [], 0
        if event.get("kind") == "torn" and isinstance(fenced := event.get("sha256"), list):
            for torn in [stray for stray in strays if stray.sha256 in fenced]:
                message = f"{torn.place} was torn by a crash; the chain goes on after it"
                self.report.add_note("torn", message, torn.place)
                strays.remove(torn)
                count -= 1
        if not count:
            return False
        first = strays[0].place if strays else place
        if last is None and link.n == 1:
            self._note_partial(count, first)
            return False
        if link.n - (last.n if last else 0) - 1 == count:
            self.report.add_problem("edited", f"{first} was edited: its chain fields are gone", first)
            return True
        self.report.add_problem("inserted", f"{first} was inserted: it is not part of the chain", first)
        return False

    def _follows(self, link: chain.ChainLink, event: Event, place: LineLocation) -> bool:
        """Check a line against the one before; returns whether the chain goes on from it."""
        last = self._last
        if last is None:
            self._first = link, place
        elif link.log_id != last.log_id:
            if not (link.n == 1 and event.get("reason") == "log_removed"):
                self.report.add_problem("inserted", f"{place} was inserted: it belongs to another log", place)
                return link.n == 1
        elif link.n > last.n + 1:
            self._skipped.append((range(last.n + 1, link.n), len(self.report.problems)))
            lines = span(last.n + 1, link.n - 1)
            if place.line == 1:
                missing = self._missing_before(place.file)
                self.report.add_problem(
                    "missing_segment", f"{missing} is missing: no {lines} before {place}", place
                )
            else:
                self.report.add_problem("removed", f"{lines} removed before {place}", place)
        elif link.n <= last.n:
            self._out_of_turn(link, place)
            return False
        elif link.prev != last.hash:
            before = LineLocation(place.file, place.line - 1) if place.line > 1 else place
            message = (
                f"{before} was edited or replaced, with a new hash: the next line does not follow from it"
            )
            self.report.add_problem("edited", message, before)
        return True

    def _out_of_turn(self, link: chain.ChainLink, place: LineLocation) -> None:
        problems = self.report.problems
        for numbers, index in self._skipped[-10:]:
            if link.n in numbers and index < len(problems):
                early = LineLocation(problems[index].file or "", problems[index].line or 0)
                message = f"lines were reordered from {early}: line n={link.n} comes later, at {place}"
                if problems[index].kind != "reordered":
                    problems[index] = Note("reordered", message, *early)
                return
        self.report.add_problem(
            "inserted", f"{place} was inserted: the log already has a line n={link.n}", place
        )

    def _own_line(self, event: Event, link: chain.ChainLink, place: LineLocation) -> None:
        kind, report = event.get("kind"), self.report
        if kind == "start":
            self._sessions[str(event.get("session_id"))] = event.get("server_name"), place
        elif kind == "end":
            self._sessions.pop(str(event.get("session_id")), None)
        elif kind == "receipt":
            self._is_receipt = self._is_receipt or link.n == 1
        elif kind == "gap":
            size = event["bytes"] if isinstance(event.get("bytes"), int) else None
            report.missing_bytes += size or 0
            amount = {0: "; nothing was lost", None: ""}.get(size, f"; {size} bytes of traffic are missing")
            self.report.add_note("gap", f"gap at {place}: {event.get('cause')}{amount}", place)
        elif kind == "prune" and isinstance(through := event.get("through"), dict):
            self._pruned.append((through, link.n))
            del self._pruned[:-100]
            self._unsigned_prune = place
        elif kind == "erase":
            self._erasures.erase_line(event, link, place)
        elif kind == "checkpoint":
            self._has_signatures, self._sealed = True, event.get("reason") == "seal"
            if self._key and signing.is_signed_by(self._key, event, link):
                report.checkpoints += 1
                report.unsigned_lines, self._unsigned_prune = 0, None
                self._erasures.signed()
            elif self._key and event.get("key_id") == signing.key_id(self._key):
                message = f"the signature at {place} does not match: the log was rewritten before it"
                self.report.add_problem("bad_signature", message, place)
            elif self._key and not any(note.kind == "other_key" for note in report.notes):
                self.report.add_note(
                    "other_key", f"checkpoints from {place} on include some signed with another key", place
                )

    def finish(self) -> Verification:
        report = self.report
        self._check_end()
        self._check_start()
        self._check_spared()
        self._erasures.finish(self._first and self._first[0], self._found_head, bool(self._key))
        report.head = self._last.hash if self._last else None
        for server, place in self._sessions.values() if not self._is_receipt else ():
            self.report.add_note(
                "no_end",
                f"the connection to {server} from {place} has no end: it is running, or was killed",
                place,
            )
        if self._is_receipt and (
            self._ends_torn or not self._sealed or (self._key and report.unsigned_lines)
        ):
            self.report.add_problem(
                "unsealed", "this receipt does not end in its seal: it was cut off or added to"
            )
        if self._key and not report.checkpoints:
            self.report.add_problem(
                "unsigned", "no checkpoint is signed with this key: it is the wrong one, or they were removed"
            )
        elif self._key and report.unsigned_lines:
            self.report.add_note(
                "unsigned_tail", f"no signature covers the last {report.unsigned_lines} lines"
            )
        elif not self._key:
            fix = (
                "give --pubkey"
                if self._has_signatures
                else "sign the log (`keygen`, --sign-key) and give --pubkey"
            )
            report.unchecked.append(f"a rewrite with every later hash recomputed: {fix}")
        if self._sought and not self._found_head:
            self.report.add_problem(
                "head_missing", "no line has the given head: the log was cut off, rewritten or pruned past it"
            )
        elif not self._sought and not self._is_receipt:
            report.unchecked.append(
                "lines cut off the end: keep the head elsewhere, and give it as --head next time"
            )
        return report

    def _check_end(self) -> None:
        strays, count = self._strays, self._stray_count
        if self._ends_torn and strays and count <= MAX_NOTES and not strays[-1].is_json:
            place, count = strays.pop().place, count - 1
            self.report.add_note("torn", f"{place} is unfinished: torn by a crash, or being written", place)
        if count and self._last is None and strays[0].is_json:
            self._note_partial(count, strays[0].place)
        elif count:
            message = f"{strays[0].place} was edited or inserted: it is not part of the chain"
            self.report.add_problem("inserted", message, strays[0].place)

    def _check_start(self) -> None:
        if self._first is None or self._first[0].n == 1:
            return None
        link, place = self._first
        lines = span(1, link.n - 1)
        for through, _ in self._pruned:
            n = through.get("n")
            if through.get("log_id") != link.log_id or not isinstance(n, int):
                continue
            # A crash after the `prune` line may have left more than it names.
            if n >= link.n or (n == link.n - 1 and through.get("hash") == link.prev):
                unsigned = self._key and self._unsigned_prune
                doubt = f"; no signature covers the prune line at {unsigned}" if unsigned else ""
                return self.report.add_note("pruned", f"{lines} pruned by retention{doubt}", place)
        missing = f", or {self._missing_before(place.file)} is missing" if place.line == 1 else ""
        message = f"{lines} removed before {place}{missing}; no prune line accounts for it"
        return self.report.problems.insert(0, Note("missing_segment", message, *place))

    def _check_spared(self) -> None:
        """After a crash, the file may be as any `prune` line left it that accounts for the start of the chain."""
        start = self._first[0].n if self._first else 1
        vouched = {
            str(through.get("spared", "")): prune_n
            for through, prune_n in reversed(self._pruned)
            if isinstance(n := through.get("n", 0), int) and n >= start - 1
        }
        name = segments.segment(self._log_name, segments.SPARED).path
        if self._spared.count and (prune_n := vouched.get(self._spared.value())):
            message = f"{name} has {count_of(self._spared.count, 'line')} that pruning spared"
            if self._found_head and self._found_head.n < prune_n:
                message += "; the given head is older, so it does not vouch for them; save the new head"
            self.report.add_note("spared", message)
        elif self._spared.count or (vouched and "" not in vouched and start > 1):
            message = f"{name} is missing or was changed: it does not hold the lines that pruning spared"
            self.report.add_problem("edited", message, LineLocation(name, 1))

    def _missing_before(self, name: str) -> str:
        """Name the segments that would hold the lines that are missing before this file."""
        position = self._files.index(name)
        previous = self._files[position - 1] if position else None
        before = segments.number_of(self._log_name, previous) if previous else None
        number = segments.number_of(self._log_name, name)

        def named(number: int) -> str:
            return f"segment {segments.segment(self._log_name, number).path}"

        if before is None:
            return named(number - 1) if number and number > 1 else f"every segment before {name}"
        if number is None:
            return f"{named(before + 1)} or the end of {previous}"
        if number == before + 1:
            return f"the end of {previous} or the start of {name}"
        if number == before + 2:
            return named(before + 1)
        return f"everything from {named(before + 1)} to {named(number - 1)}"

    def _note_partial(self, count: int, first: LineLocation) -> None:
        self.report.partial = True
        self.report.add_note(
            "partial",
            f"partial: the first {count} lines have no chain, as in a log begun by the Go tool",
            first,
        )
