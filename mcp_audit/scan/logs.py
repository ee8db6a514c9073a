"""Running today's rules over an old log. It is read once, and nothing in it or in the home is changed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from hashlib import sha256
from tempfile import TemporaryDirectory
from typing import cast

from mcp_audit import diagnostics
from mcp_audit.detection.poisoning import PoisonCheck
from mcp_audit.detection.triage import DetectorInput
from mcp_audit.errors import AuditError
from mcp_audit.log.event import SEVERITIES, Event, LoggedFinding, decode
from mcp_audit.log.reading import DamagedSegment, blocks_of, open_files
from mcp_audit.log.redaction import Redactor
from mcp_audit.log.segments import list_segments
from mcp_audit.log.session_keys import SessionKeys, usable_id
from mcp_audit.pins.files import PinFiles
from mcp_audit.pins.pages import LoggedRequests
from mcp_audit.pipeline.replaying import Replay
from mcp_audit.scan.check import Occurrences, Outcome, gravest_first
from mcp_audit.scan.stored import as_received, inputs_in
from mcp_audit.scan.targets import ScanTarget
from mcp_audit.settings import Settings, defaults
from mcp_audit.wire import exact
from mcp_audit_detectors import Finding
from mcp_audit_detectors.finding import unread

MAX_FINDINGS = 10_000
MAX_EVENTS_NAMED = 20  # for each finding
_MAX_SERVERS = 1000
# These rest on secrets and hook outputs that the log does not hold, so the recorded ones count too.
_RECORDED_RULES = ("credential_reuse", "data_flow")


def scan_log(settings: Settings, path: str, server_name: str | None) -> list[Outcome]:
    """An outcome for each server in the log, or for the one that is named."""
    if os.path.isdir(path):
        raise AuditError(f"{path} is a folder; name the log in it, such as events.jsonl")
    if not (os.path.exists(path) or list_segments(path)):
        raise AuditError(f"there is no log at {path}; check --log")
    with TemporaryDirectory(prefix="mcp-audit-scan-") as home:
        # The pipeline keeps flows, pins, secrets and a key on disk, and none of them may touch the user's own.
        settings = settings._replace(home=home, pins_path=defaults(home).pins_path, detects=True)
        with closing(_LogScan(settings, server_name)) as scan:
            return _read(scan, path, server_name)


def _read(scan: "_LogScan", path: str, server_name: str | None) -> list[Outcome]:
    unreadable, emptied, damage = 0, 0, list[str]()
    for line in _lines(path, damage):
        event = decode(line)
        if event is None or "event_id" not in event:
            unreadable += 1
        else:
            emptied += "content" in event
            scan.add(event)
    scan.close()  # it may bring the changes of a listing that was never finished
    if not scan.servers and (unreadable or server_name or damage):
        what = f'no event of server "{server_name}"' if server_name else "no events"
        raise AuditError(
            "\n".join(damage) or f"{path} has {what}; --log takes a log or a receipt of mcp-audit"
        )
    if unreadable:
        diagnostics.say("warning", f"{unreadable:,} line(s) of {path} are not events, and were passed over")
    if emptied:
        diagnostics.say("warning", f"{emptied:,} line(s) of {path} have no content left to scan")
    target = ScanTarget(None, path, path)
    outcomes = [server.outcome(target) for _, server in sorted(scan.servers.items())]
    if problems := damage + scan.problems():
        outcomes.append(Outcome(target, path, {}, {}, False, "; ".join(problems)))
    return outcomes


def _lines(path: str, damage: list[str]) -> Iterator[bytes]:
    """A damaged segment is noted in `damage`, and the reading goes on with the next."""
    for name, file, _ in open_files(path):
        try:
            for block in blocks_of(name, file):
                yield from filter(bytes.strip, block.split(b"\n"))
        except DamagedSegment as error:
            damage.append(str(error))


class _LogScan:
    def __init__(self, settings: Settings, server_name: str | None) -> None:
        self.servers: dict[str, _Server] = {}
        self.replay = Replay(settings, self._take, has_own_home=True)
        self._settings, self._wanted = settings, server_name
        self._requests = LoggedRequests()
        self._logged: Event = {}  # the line in hand
        self._unscanned = 0
        self._room = MAX_FINDINGS

    def add(self, logged: Event) -> None:
        """An event of a server that is not wanted is replayed too, since a flow may begin there."""
        name = logged.get("server_name")
        if not isinstance(name, str):
            return
        if self._wanted in (None, name) and name not in self.servers and len(self.servers) < _MAX_SERVERS:
            self.servers[name] = _Server(self._settings, name, self.replay.redactor)
        self._logged = logged
        try:
            self._replay(as_received(logged), self.servers.get(name))
        except Exception:
            # A line may be foreign or damaged in any way, and must not end the scan of the rest.
            self._unscanned += 1

    def close(self) -> None:
        self.replay.close()

    def problems(self) -> list[str]:
        problems = [f"{self._unscanned:,} event(s) could not be scanned"] if self._unscanned else []
        if self._room <= 0:
            problems.append(
                f"only the first {MAX_FINDINGS:,} findings are shown; narrow it with --server-name"
            )
        return problems

    def _replay(self, event: Event, server: "_Server | None") -> None:
        if server:
            server.events += 1
        if event["kind"] == "accept":
            self._accept(event, server)
            return
        if event["kind"] == "request":
            self._requests.note(event)
        params = self._requests.params_for(event)
        inputs: list[DetectorInput] = list(inputs_in(event, params))
        if event["kind"] == "unparsed" and event.get("direction") != "request":
            event["kind"] = "result"  # as which a client would have taken it
        elif server and event["method"] == "tools/list" and "result" in event:
            # A client asks for the same listing at every start, so what was found in it is remembered.
            listing = sha256(exact.dumps([event["result"], params or {}])).digest()
            if listing == server.listing and not server.poison.has_silences:
                inputs, event["findings"] = [], server.found_in_listing
            server.listing = listing
        # A reply does not repeat the keys of its request.
        keys = SessionKeys(usable_id(event.get("agent_session")), usable_id(event.get("agent_process")))
        self.replay.add(event, keys if any(keys) else None, inputs)

    def _take(self, event: Event) -> None:
        """Gets each replayed event, and those that the pipeline makes for a listing that was never finished."""
        self._unscanned += event.get("unscanned") not in (None, "oversized_text", "too_many_orders", "loop")
        if (server := self.servers.get(event.get("server_name") or "")) is None:
            return
        found, logged = event.get("findings", []), self._logged
        if event["kind"] == "changes" and event["event_id"] != logged["event_id"]:
            logged = server.latest_listing
        elif event["method"] in ("tools/list", "prompts/list") and "result" in event:
            server.latest_listing = {"event_id": event["event_id"], "timestamp": event.get("timestamp", "")}
            if event["method"] == "tools/list":
                server.found_in_listing = found
        if recorded := [one for one in logged.get("findings", ()) if one.get("rule") in _RECORDED_RULES]:
            found = [one for one in found if one["rule"] not in _RECORDED_RULES] + server.unsilenced(recorded)
        if cause := _why_unreadable(logged):
            not_read = unread(str(logged.get("tool_name") or ""), "", cause)
            found = [*found, cast(LoggedFinding, not_read._asdict())]
        self._room -= server.note(logged, found, has_room=self._room > 0)

    def _accept(self, event: Event, server: "_Server | None") -> None:
        key = str(event["pin"].get("kind")), str(event.get("tool_name"))
        with PinFiles(self._settings.pins_path).editing(event["server_name"] or "", 0) as pins:
            if key in pins.pins:
                pins.accept(key)
        if server:
            server.accept(key)


class _Server:
    """What was found in one server's events."""

    def __init__(self, settings: Settings, name: str, redactor: Redactor) -> None:
        self.events = 0
        self.poison = PoisonCheck(settings, name, redactor)
        self.latest_listing: Event = {}
        self.listing = b""  # a digest of its latest page of tools
        self.found_in_listing: list[LoggedFinding] = []
        self._name = name
        self._findings: dict[Finding, Occurrences] = {}
        self._fingerprints: dict[Finding, str] = {}  # those by which a finding can be silenced
        self._unaccepted: dict[Finding, set[tuple[str, str]]] = {}  # for a change, the kinds and names

    def unsilenced(self, recorded: list[LoggedFinding]) -> list[LoggedFinding]:
        valid = (one for one in recorded if one.get("severity") in SEVERITIES)
        return [one for one in valid if self.poison.unsilenced([_finding(one)])]

    def note(self, event: Event, found: Iterable[LoggedFinding], has_room: bool) -> int:
        """Returns how many of the findings are new."""
        before, timestamp = len(self._findings), str(event.get("timestamp", ""))
        for finding, logged in {_finding(one): one for one in found}.items():
            if finding not in self._findings:
                if not has_room:
                    continue
                self._findings[finding] = Occurrences(
                    count=0, first_seen=timestamp, last_seen="", event_ids=[]
                )
            seen = self._findings[finding]
            seen["count"] += 1
            seen["last_seen"] = timestamp
            if len(seen["event_ids"]) < MAX_EVENTS_NAMED:
                seen["event_ids"].append(str(event["event_id"]))
            if "source_event_id" in logged:
                seen.setdefault("source_event_id", str(logged["source_event_id"]))
            elif "changes" not in logged and "fingerprint" in logged:
                self._fingerprints[finding] = logged["fingerprint"]
            # Accepting a later, harmless definition must not take away the evidence of a poisoned one.
            if "changes" in logged and finding.severity != "critical":
                self._unaccepted[finding] = {(one["kind"], one["name"]) for one in logged["changes"]}
        return len(self._findings) - before

    def accept(self, key: tuple[str, str]) -> None:
        """A change that a person has accepted is no longer a finding."""
        self.listing = b""
        for finding, waiting in list(self._unaccepted.items()):
            waiting.discard(key)
            if not waiting:
                del self._unaccepted[finding], self._findings[finding]

    def outcome(self, target: ScanTarget) -> Outcome:
        findings = gravest_first({finding: self._fingerprints.get(finding) for finding in self._findings})
        return Outcome(target, self._name, {"events": self.events}, findings, False, None, self._findings)


def _finding(logged: LoggedFinding) -> Finding:
    return Finding._make(str(logged.get(name, "")) for name in Finding._fields)


def _why_unreadable(event: Event) -> str:
    """Empty if the line holds all that there was to scan, in a form that can be read."""
    if event.get("kind") == "unparsed":
        is_cut_short = "head" in event and event.get("direction") == "response"
        return str(event.get("reason")) if is_cut_short or "unscanned" in event else ""
    if "unscanned" in event and not any(member in event for member in ("result", "error", "arguments")):
        return f"it was not scanned at the time ({event['unscanned']}), and its content is not in the log"
    return ""
