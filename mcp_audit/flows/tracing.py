"""One session's memory of its results, and what a later call has taken from them."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from mcp_audit.flows import orders, values
from mcp_audit.flows.marks import Kind, Marks, Probe
from mcp_audit.flows.orders import Order
from mcp_audit.flows.store import ALARMING, ORDINARY, TAINT, Origin, TraceStore, store_path
from mcp_audit.flows.values import Text
from mcp_audit.log.fingerprints import Fingerprinter
from mcp_audit.log.redaction import Redactor, decodings
from mcp_audit.log.session_keys import LONG_PAUSE, SessionKeys
from mcp_audit.settings import Settings

_SECOND = 1_000_000_000
_MOST_TAINT_CHARACTERS = 4 * 1024 * 1024  # in one result
_SHORTEST_CREDENTIAL = 8  # a shorter one turns up in arguments by chance
_SHORTEST_ECHO = 20
_MOST_ECHOES = 8
_MOST_ARGUMENTS = 64


class Match(NamedTuple):
    kind: Kind
    path: str  # of the argument
    origin: Origin
    mark: int


class Flow(NamedTuple):
    """Why a call is flagged."""

    cause: Match  # an order that it obeys, or else a credential that it passes on
    private: list[Match]  # what it carries from other results

    @property
    def severity(self) -> str:
        if self.cause.kind == "credential":
            return "high"
        is_steered = self.cause.kind in ("steered", "visited")
        if any(match.kind == "credential" for match in self.private) or (is_steered and self.private):
            return "critical"
        return "high" if is_steered or self.private else "medium"


class CallProbes(NamedTuple):
    """All that is needed to trace a call. It has none of the arguments' text, so it may be stored."""

    time: int
    probes: list[Probe]
    file: str
    reaches_out: bool


class SessionMemory:
    """A session has a store under each of its keys, since some of its processes know only one of them."""

    def __init__(
        self,
        settings: Settings,
        redactor: Redactor,
        keys: SessionKeys,
        fallback: str,
        in_memory: dict[str, TraceStore] | None = None,
    ) -> None:
        """`fallback` stands for the session where neither key is known. A replay keeps its stores `in_memory`."""
        self.marks = Marks(Fingerprinter(settings))
        self._redactor = redactor
        self._agent_session = keys.agent_session
        named = {"process": keys.agent_process, "session": keys.agent_session}
        names = [f"{kind}:{key}" for kind, key in named.items() if key] or [f"connection:{fallback}"]
        self._paths = [store_path(settings.state_dir, name) for name in names]
        self._open: dict[str, TraceStore] = {} if in_memory is None else in_memory
        self._is_replay = in_memory is not None
        self._taint_length = session_taint_length(settings)

    def stores(self, create: bool = False) -> list[TraceStore]:
        """The process's store comes first."""
        for path in self._paths:
            exists = path in self._open if self._is_replay else os.path.exists(path)
            if not exists and path in self._open:
                self._open.pop(path).close()
            if path not in self._open and (exists or create):
                self._open[path] = TraceStore(None if self._is_replay else path)
        return [self._open[path] for path in self._paths if path in self._open]

    def state(self, time_ns: int) -> dict[str, int]:
        """The stores' counters, after noting that the session is active. A long pause starts a new session."""
        merged: dict[str, int] = {}
        for store in self.stores():
            numbers = store.numbers()
            idle = time_ns - numbers.get("active", time_ns)
            if idle > LONG_PAUSE * _SECOND:
                store.forget_unnamed_session()
                numbers = store.numbers()
            if idle > _SECOND or "active" not in numbers:
                store.set_number("active", time_ns)
            merged |= {name: value for name, value in numbers.items() if value}
        return merged

    def ask_for_taint(self) -> None:
        """Have every recorder of the session keep all text, including those of taps that have no such rule."""
        for store in self.stores(create=True) if self._taint_length else ():
            length = store.numbers().get("taint_length", self._taint_length)
            store.set_number("taint_length", min(length, self._taint_length))

    def taint_length(self, state: dict[str, int]) -> int:
        return min(filter(None, (self._taint_length, state.get("taint_length"))), default=0)

    def credentials_in(self, arguments: Any, root: str) -> list[tuple[str, str]]:
        """The path and fingerprint of each secret in a call, including bare and encoded copies of known ones."""
        return [(secret["path"], secret["fingerprint"]) for secret in self._redactor.find(arguments, root)]

    def returned_credentials(self, result: Any) -> list[str]:
        """Their fingerprints. Finding them also makes them known to the redactors of other processes."""
        secrets = self._redactor.secrets(result) if self._redactor.find(result) else ()
        return [self.marks.fingerprint(secret) for secret in secrets if len(secret) >= _SHORTEST_CREDENTIAL]

    def origin(self, time_ns: int, event_id: str, server: str, tool: str, arguments: Any) -> Origin:
        names = self._redactor.name(server)[:200], self._redactor.name(tool)[:200]
        return Origin(time_ns, event_id, *names, self.session(), self.marks.of_file(arguments))

    def remember(
        self,
        origin: Origin,
        result: Any,
        arguments: Any = None,
        credentials: Iterable[str] = (),
        steering: Sequence[str] = (),
        quietly: bool = True,
    ) -> bool:
        """Keep the marks of a result. Returns whether it had an order or a credential.

        `credentials` are fingerprints. `steering` are the excerpts of the detectors' alarms about this result.
        Without `quietly`, as in a burst, ordinary text leaves no mark unless a rule needs it, and a plain order may
        go unread if there is no address in the result.
        """
        texts = [Text(values.unescaped(text), key) for text, key in values.texts_in(result, is_result=True)]
        found = _orders(_without_echo(texts, origin.tool, arguments), steering, quietly)
        alarming = self.marks.of_orders(texts, found) | {
            self.marks.of("credential", one) for one in credentials
        }
        marks: dict[int, Collection[int]] = {ALARMING: alarming}
        if quietly:
            marks[ORDINARY] = self.marks.of_content(texts)
        taint_length = self.taint_length(self.state(origin.time))
        if taint_length and sum(len(text) for text, _ in texts) > _MOST_TAINT_CHARACTERS:
            self.assume_tainted()
        elif taint_length:
            marks[TAINT] = self.marks.of_taint(texts, taint_length)
        if marks := {rank: some for rank, some in marks.items() if some}:
            for store in self.stores(create=True):
                store.add(origin, marks)
        return bool(alarming)

    def assume_tainted(self) -> None:
        """A result went by that could not be kept. Were it forgotten, a server could hide its text in a flood."""
        for store in self.stores(create=True):
            store.set_number(f"overflowed{TAINT}", 1)

    def probes(
        self,
        time_ns: int,
        tool: str,
        arguments: Any,
        root: str,
        credentials: Iterable[tuple[str, str]] = (),
        for_orders: bool = True,
        quietly: bool = True,
    ) -> CallProbes:
        """`credentials` are the path and fingerprint of each one in the arguments."""
        placed = [(path, _readings(value, key)) for path, key, value in self._members(arguments, root)]
        conduct = orders.conduct_of(tool, [text for _, texts in placed for text in texts])
        probes = [Probe(self.marks.of("credential", one), "credential", path) for path, one in credentials]
        if for_orders:
            probes += self.marks.order_probes(placed, conduct)
        if quietly or conduct.deeds or conduct.reaches_out:
            probes += self.marks.content_probes(placed)
        return CallProbes(time_ns, probes, self.marks.of_file(arguments), conduct.reaches_out)

    def trace(self, call: CallProbes) -> tuple[list[Match], Flow | None]:
        """All that the call has from earlier results, and the flow if it is to be flagged."""
        known = self._find({probe.mark for probe in call.probes}, call.time)
        hits = [probe for probe in call.probes if probe.mark in known]
        destinations = {probe.value for probe in hits if probe.kind not in ("value", "text")} - {0}
        matches = [
            Match(probe.kind, probe.path, known[probe.mark], probe.mark)
            for probe in hits
            if not (probe.kind == "value" and probe.value in destinations)
        ]
        return matches, _flow_in(matches, call)

    def is_tainted(self, arguments: Any, min_length: int, time_ns: int) -> bool:
        state = self.state(time_ns)
        if "taint_length" not in state:  # the store was deleted
            self.ask_for_taint()
        for text, _ in _readings(arguments, ""):
            if len(text.strip()) >= min_length:
                if state.get(f"overflowed{TAINT}"):
                    return True
                any_of, all_of = self.marks.taint_probes(text, min_length)
                known = self._find(any_of | all_of, time_ns).keys()
                if known & any_of or (all_of and all_of <= known):
                    return True
        return False

    def recover(self, error: Exception) -> None:
        """Let go of the stores after a fault, and delete those that are damaged."""
        for store in self._open.values():
            store.close()
            store.discard_if_damaged(error)
        self._open.clear()

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def session(self) -> str:
        """A fingerprint of the agent's own id for the session, or ""."""
        return self._agent_session and self.marks.fingerprint(f"session:{self._agent_session}")

    def _find(self, marks: set[int], before: int) -> dict[int, Origin]:
        known: dict[int, Origin] = {}
        session = self.session()
        for store in self.stores() if marks else ():
            for mark, origin in store.find(marks, before).items():
                # One process may hold several conversations.
                if not (session and origin.session) or origin.session == session:
                    known[mark] = min(origin, known.get(mark, origin))
        return known

    def _members(self, arguments: Any, root: str) -> Iterator[tuple[str, str, Any]]:
        if not isinstance(arguments, dict) or len(arguments) > _MOST_ARGUMENTS:
            yield root, "", arguments
            return
        for name, value in arguments.items():
            shown = self._redactor.text(name)[:100]
            yield f"{root}.{shown}", name.lower(), value


def pool_keys(tap_id: str) -> SessionKeys:
    """The keys under which an HTTP tap keeps the results of all its clients, for its own gate."""
    return SessionKeys(agent_process=f"tap {tap_id}")


def session_taint_length(settings: Settings) -> int:
    """From which length the user's `tainted: session` rules look at text; 0 if there are none."""
    layers = settings.access["layers"] if settings.access else ()
    return min((layer["taint_length"] for layer in layers if layer.get("session_taint")), default=0)


def _readings(value: Any, key: str) -> list[Text]:
    """The texts in an argument, and what their encoded parts say."""
    texts = list(values.texts_in(value, key))
    return texts + [Text(decoded, key) for text, key in texts for decoded in decodings(text)]


def _without_echo(texts: list[Text], tool: str, arguments: Any) -> list[Text]:
    """A tool that sends or writes often repeats what it was given, and the agent's own words order nothing."""
    members = arguments.items() if isinstance(arguments, dict) else ()
    given = [Text(value, key.lower()) for key, value in members if isinstance(value, str)]
    if not orders.conduct_of(tool, given).deeds:
        return texts
    for echo in sorted((text for text, _ in given), key=len, reverse=True)[:_MOST_ECHOES]:
        if len(echo) >= _SHORTEST_ECHO:
            texts = [Text(text.replace(echo, ""), key) for text, key in texts]
    return texts


def _orders(texts: list[Text], steering: Sequence[str], thoroughly: bool) -> Iterator[Order]:
    # One search of all the texts costs far less than one of each. No order reads on past a field's end.
    whole = orders.FIELD_BREAK.join(dict.fromkeys(text for text, _ in texts if " " in text))
    if thoroughly or steering or orders.may_order(values.as_bytes(whole)):
        yield from orders.orders_in(whole, _cues_in(whole) if steering else ())
    # An excerpt shows what was hidden or encoded in the result itself.
    yield from map(orders.steering_order, steering)


def _cues_in(text: str) -> Iterator[int]:
    from mcp_audit_detectors.prefilter import cue_offsets

    return cue_offsets(values.as_bytes(text), 200)


def _flow_in(matches: list[Match], call: CallProbes) -> Flow | None:
    # To write a credential back into the file that it came from is not to pass it on.
    data = [
        match
        for match in matches
        if match.kind in ("credential", "value", "text")
        and not (call.file and call.file == match.origin.file)
    ]
    for kind in ("steered", "ordered", "visited", "offered"):
        for order in (match for match in matches if match.kind == kind):
            private = [
                match
                for match in data
                if match.origin.event_id != order.origin.event_id or match.kind == "credential"
            ]
            # To open an address is to act only if data goes along, as in a URL's query.
            if kind in ("steered", "ordered") or (call.reaches_out and private):
                return Flow(order, private)
    credentials = [match for match in data if match.kind == "credential"]
    return Flow(credentials[0], credentials[1:]) if credentials else None
