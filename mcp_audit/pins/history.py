"""Every version that a server's definitions have had, and the calls made under each.

It is read from the log, not from the pins, so a version that the server has taken back keeps its evidence.
"""

from bisect import insort
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from mcp_audit.clients.launchers import logged_package
from mcp_audit.errors import AuditError
from mcp_audit.log.event import Event, LoggedFinding, decode
from mcp_audit.log.peers import logged_version
from mcp_audit.log.reading import read_lines
from mcp_audit.pins import diff, review
from mcp_audit.pins.definitions import KIND_OF_METHOD, definitions_in
from mcp_audit.pins.fingerprint import Definition, fingerprint
from mcp_audit.pins.pages import LoggedRequests, Pages
from mcp_audit.pins.pin import Key, Version, in_shown_order
from mcp_audit.pins.severity import is_change
from mcp_audit.settings import Settings
from mcp_audit.text import ERASED
from mcp_audit.units import seconds_of
from mcp_audit.wire import exact

_KIND_OF_CALL = {"tools/call": "tool", "prompts/get": "prompt"}
_MAX_CONNECTIONS = 1000


class LoggedCall(NamedTuple):
    event_id: str
    timestamp: str
    session_id: str
    client_id: str


class Release(NamedTuple):
    """Which build of a server a connection spoke to. Either part may be unknown."""

    server_version: str = ""  # as the server claims it
    package: str = ""  # as its launcher has it


@dataclass
class Period:
    """The time for which one version of one definition was in force, under one release of its server."""

    kind: str
    name: str
    fingerprint: str
    definition: Definition | None  # None for calls that came before any listing in the log
    server_version: str
    since: str
    last_seen: str
    event_id: str  # the reply that first listed it
    diff: str = ""  # from the version before
    until: str | None = None
    ended_by: str | None = None  # "changed", "removed", or "release" if only the server's release changed
    accepted_at: str | None = None
    accepted_by: str | None = None
    content: str | None = None  # "erased" or "expired", if the listings have lost their content
    findings: list[LoggedFinding] = field(default_factory=list)
    calls: list[LoggedCall] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)  # the ids of those that ran under an add-on
    package: str = ""

    @property
    def release(self) -> Release:
        return Release(self.server_version, self.package)

    def as_json(self) -> dict[str, Any]:
        return asdict(self) | {"calls": [call._asdict() for call in self.calls]}


def read_history(settings: Settings, server: str, name: str | None) -> list[Period]:
    """By definition, and oldest first. Raises AuditError if the log has nothing on the server or the name."""
    history = _History(name)
    # The Go tool escapes some characters that we do not, so only a plain name can be looked for in the bytes.
    is_plain = server.isascii() and not set(server) & set("<>&")
    needle = exact.dumps(server) if is_plain else b""
    for line, _ in read_lines(settings.log_path):
        event = decode(line) if needle in line else None
        if event and event.get("server_name") == server:
            history.add(event)
    history.finish()
    if not (history.periods or history.unknown):
        review.pinned(settings, [server])  # which says so if the name is misspelt
        what = f'"{name}" on server "{server}"' if name else f'server "{server}"'
        cause = " that still has its content" if history.has_emptied_listings else ""
        raise AuditError(f"{settings.log_path} has no listing of {what}{cause}; see `mcp-audit pins list`")
    for (key, _), unknown in history.unknown.items():
        insort(history.periods.setdefault(key, []), unknown, key=lambda period: period.since)
    return [period for key in in_shown_order(history.periods) for period in history.periods[key]]


class _History:
    def __init__(self, name: str | None) -> None:
        self.periods: dict[Key, list[Period]] = {}
        # Which version these calls were made under cannot be told, so they neither end a period nor join one.
        self.unknown: dict[tuple[Key, Release], Period] = {}
        self.has_emptied_listings = False
        self._name = name
        self._requests = LoggedRequests()
        self._pages = Pages()
        # A connection goes by what it was sent, even while a newer one has been sent something else.
        self._listed: dict[str, dict[Key, Period]] = {}
        self._releases: dict[str, Release] = {}
        # By connection, the calls that were sent before `initialize` was answered, so before the release was known.
        self._early: dict[str, list[Event]] = {}
        # By connection and kind, the latest listing, if it has lost its content.
        self._emptied: dict[str, dict[str, Event]] = {}

    def add(self, event: Event) -> None:
        method, result = str(event.get("method")), event.get("result")
        self._note_release(event)
        connection = str(event.get("session_id"))
        if method == "initialize" or event.get("kind") == "end":
            self._count_early(connection)
            if event.get("kind") == "request":
                self._early[connection] = []
        if event.get("kind") == "accept":
            self._accept(event)
        elif method in KIND_OF_METHOD and isinstance(result, dict):
            self._listing(event, KIND_OF_METHOD[method], result)
        elif method in KIND_OF_METHOD and event.get("kind") == "result" and "content" in event:
            self.has_emptied_listings = True
            self._emptied.setdefault(self._connection(event), {})[KIND_OF_METHOD[method]] = event
        elif event.get("direction") == "request" and event.get("kind") in (None, "request"):
            self._requests.note(event)
            # A hook's line would count a second time what the tap saw.
            if method in _KIND_OF_CALL and event.get("source") in (None, "stdio", "http"):
                if connection in self._early:
                    self._early[connection].append(event)
                else:
                    self._call(event)

    def finish(self) -> None:
        for connection in list(self._early):
            self._count_early(connection)

    def _count_early(self, connection: str) -> None:
        for event in self._early.pop(connection, ()):
            self._call(event)

    def _note_release(self, event: Event) -> None:
        package, claimed = logged_package(event), logged_version(event, "server")
        # The Go tool's connections have no ids, so each one must forget what the one before claimed.
        if package or claimed or event.get("method") == "initialize":
            connection = self._connection(event)
            known = self._releases.get(connection, Release())
            self._releases[connection] = (
                known._replace(package=package.package) if package else known._replace(server_version=claimed)
            )

    def _release_of(self, event: Event) -> Release:
        return self._releases.get(str(event.get("session_id")), Release())

    def _connection(self, event: Event) -> str:
        """Only the latest connections are remembered."""
        connection = str(event.get("session_id"))
        self._listed.setdefault(connection, {})
        if len(self._listed) > _MAX_CONNECTIONS:
            oldest = next(iter(self._listed))
            for notes in self._listed, self._releases, self._emptied:
                notes.pop(oldest, None)
        return connection

    def _listing(self, event: Event, kind: str, result: dict[str, Any]) -> None:
        connection, now = self._connection(event), str(event.get("timestamp"))
        listed = self._listed[connection]
        self._emptied.get(connection, {}).pop(kind, None)
        definitions = definitions_in(kind, result)
        findings = _findings_by_name(event, kind)
        for name, definition in definitions.items():
            is_blank = definition == {"instructions": ""} and (kind, name) not in self.periods
            if self._name in (None, name) and not is_blank:
                period = listed[kind, name] = self._period_for(event, (kind, name), definition)
                period.last_seen = now
                period.findings = period.findings or findings.get(name, [])
        names = dict.fromkeys(definitions, Version("", "", None))
        page = self._pages.add(kind, names, result, self._requests.params_for(event))
        for (each_kind, name), periods in self.periods.items() if page.completes else ():
            if each_kind == kind and name not in names and name not in page.earlier and not periods[-1].until:
                periods[-1].until, periods[-1].ended_by = now, "removed"

    def _period_for(self, event: Event, key: Key, definition: Definition) -> Period:
        periods, now = self.periods.setdefault(key, []), str(event.get("timestamp"))
        last = periods[-1] if periods else None
        whole = fingerprint(definition)
        if last and last.until is None:
            if last.fingerprint == whole or _is_same_but_for_itself(last, definition, now):
                return self._under_release(event, key, last)
            last.until, last.ended_by = now, "changed"
        periods.append(self._begin(event, key, whole, definition))
        if last and last.definition:
            periods[-1].diff = diff.summary(diff.compare(last.definition, definition))
        return periods[-1]

    def _begin(self, event: Event, key: Key, whole: str = "", definition: Definition | None = None) -> Period:
        now, (claimed, package) = str(event.get("timestamp")), self._release_of(event)
        return Period(*key, whole, definition, claimed, now, now, str(event.get("event_id")), package=package)

    def _under_release(self, event: Event, key: Key, period: Period) -> Period:
        """The period, or if the event is of another release, one that goes on with the same definition."""
        if period.release == self._release_of(event):
            return period
        following = self._begin(event, key, period.fingerprint, period.definition)
        following.findings = period.findings
        if period.until is None:
            period.until, period.ended_by = following.since, "release"
        else:
            following.until, following.ended_by = following.since, period.ended_by
        periods = self.periods[key]
        periods.insert(next(n for n, one in enumerate(periods) if one is period) + 1, following)
        return following

    def _call(self, event: Event) -> None:
        kind, arguments = _KIND_OF_CALL[event["method"]], event.get("arguments")
        named = arguments.get("name") if kind == "prompt" and isinstance(arguments, dict) else None
        key = (kind, str(named or event.get("tool_name", ERASED if "content" in event else None)))
        if self._name not in (None, key[1]):
            return
        call = LoggedCall._make(str(event.get(name, "")) for name in LoggedCall._fields)
        if listing := self._emptied.get(call.session_id, {}).get(kind):
            period = self.unknown.setdefault((key, self._release_of(event)), self._begin(listing, key))
            period.content = listing["content"]
            period.until = period.last_seen = call.timestamp
            period.calls.append(call)
            return
        if key not in self.periods:
            self.periods[key] = [self._begin(event, key)]
        # A client that remembers the tools calls them without a listing, perhaps on a new release.
        listed = self._listed[self._connection(event)]
        own = listed.get(key)
        period = own if own and own.release == self._release_of(event) else self.periods[key][-1]
        period = self._under_release(event, key, period)
        period.calls.append(call)
        if period.release != Release():
            listed[key] = period

    def _accept(self, event: Event) -> None:
        pin = event.get("pin")
        if not isinstance(pin, dict) or pin.get("was") == "removed":
            return
        periods = self.periods.get((str(pin.get("kind")), str(event.get("tool_name"))), [])
        # What is accepted is the server's latest definition.
        for period in periods[-1:]:
            period.accepted_at, period.accepted_by = event.get("timestamp"), event.get("user")


def _is_same_but_for_itself(period: Period, definition: Definition, now: str) -> bool:
    seen = Version("", "", None, sent=definition, sent_at=seconds_of(now))
    return Version(period.fingerprint, "", period.definition).differs_only_by_itself(seen)


def _findings_by_name(event: Event, kind: str) -> dict[str, list[LoggedFinding]]:
    """A listing's findings on the text of each definition. Those on its changes are left out."""
    logged = event.get("findings")
    by_name: dict[str, list[LoggedFinding]] = {}
    for found in logged if isinstance(logged, list) else ():
        if (
            isinstance(found, dict)
            and isinstance(found.get("path"), str)
            and not is_change(str(found.get("rule")))
        ):
            by_name.setdefault(kind if kind == "instructions" else str(found.get("tool")), []).append(found)
    return by_name
