"""Dividing entries among sessions. Pure: it goes through them in order of time, however they were indexed.

docs/sessions.md has the rules. In short, the agent's own id for a conversation decides; an entry without one goes
to whatever its process was last doing; and one with neither stays with its connection.
"""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from mcp_audit.index.entry import CALL_KINDS, CONVERSATION_KINDS, EXCHANGE, Origin, Series
from mcp_audit.log.session_keys import LONG_PAUSE
from mcp_audit.log.sources import MIXING_AGENTS, TAPS

# A `changes` or `opinion` line is about a folder, or about a server that has other lines too.
_ABOUT_NO_SERVER = (*CONVERSATION_KINDS, "loaded", "changes", "opinion")
_PAUSE = LONG_PAUSE * 1_000_000
_ACTIVE_KINDS = frozenset({"start", "prompt", "answer", "session"})  # besides calls
_IN_MODEL_RUN = frozenset({*CALL_KINDS, "prompt", "answer"})
# A hook knows the agent's name and folder best. A tap has what its entry in a config file says.
_TRUST = {"hook": 0, "import": 1, "sdk": 2, "stdio": 3, "http": 4}
_UNKNOWN = (len(_TRUST) + 1, 0, "")


class Step(NamedTuple):
    """The columns of an entry that matter here."""

    ref: int
    event_id: str
    at: int
    origin: int
    owner: int
    series: int
    counted: int
    flagged: int
    twin: int
    ended: int
    duration_ms: float


class AgentSession:
    """One agent's work. Times are in microseconds."""

    def __init__(self, name: str, machine: str, at: int, has_agents_id: bool = False) -> None:
        self.id = name
        self.machine = machine
        self.has_agents_id = has_agents_id
        self.is_confirmed = False  # some source other than a tap has given this id
        self.is_connection = False  # the id is a `session_id`, and nothing else belongs to the session
        self.is_listed = False  # false if it is only our own lines, such as a proxy's start and end
        self.started = self.ended = self.last_active = at
        self.calls = self.flagged = 0
        self.servers: set[str] = set()
        self.refs: dict[int, array[int]] = defaultdict(lambda: array("q"))  # its entries, by origin
        self.shared_origins: set[int] = set()  # those of which other sessions have entries too
        self.absorbed_by: AgentSession | None = None
        self._client = self._cwd = _UNKNOWN  # the best so far: its source's trust, its time, itself
        self._seen: set[tuple[int, int]] = set()

    @property
    def client(self) -> str:
        return self._client[2] or "unknown"

    @property
    def cwd(self) -> str:
        return self._cwd[2]

    def add(self, step: Step, origin: Origin, names: Series, is_active: bool) -> None:
        self.refs[step.origin].append(step.ref)
        self.calls += step.counted
        self.flagged += step.flagged
        is_soon = is_active or self.is_connection or step.at - self.last_active <= _PAUSE
        if is_soon and names.kind != "opinion":  # a session may be judged long after it has ended
            ended = step.ended or step.at + int(max(step.duration_ms, 0) * 1000)
            self.ended = max(self.ended, ended)
            if is_active:
                self.last_active = max(self.last_active, ended)
        # A copy of a call has the server's name as the agent rewrote it.
        if names.server and not (step.twin and step.owner) and names.kind not in _ABOUT_NO_SERVER:
            self.servers.add(names.server)
        self.is_listed = self.is_listed or bool(step.flagged)
        if (step.origin, step.series) not in self._seen:
            self._seen.add((step.origin, step.series))
            self.is_listed |= names.kind in (*CALL_KINDS, EXCHANGE, "prompt") or names.source == "stdio"
            trust = _TRUST.get(names.source, len(_TRUST))
            if names.client not in ("", "unknown"):
                self._client = min(self._client, (trust, step.at, names.client))
            if origin.cwd:
                self._cwd = min(self._cwd, (trust, step.at, origin.cwd))

    def absorb(self, other: "AgentSession") -> None:
        if other is self:
            return
        for origin, refs in other.refs.items():
            self.refs[origin] += refs
        self.started, self.ended = min(self.started, other.started), max(self.ended, other.ended)
        self.last_active = max(self.last_active, other.last_active)
        self.calls += other.calls
        self.flagged += other.flagged
        self.servers |= other.servers
        self.is_listed |= other.is_listed
        self._client, self._cwd = min(self._client, other._client), min(self._cwd, other._cwd)
        other.absorbed_by, other.refs = self, {}


def join(
    steps: Iterable[Step], origins: Mapping[int, Origin], series: Mapping[int, Series]
) -> list[AgentSession]:
    """`steps` are all the entries of `origins`, oldest first."""
    joiner = _Joiner(_with_keys_of_connection(origins))
    for step in steps:
        joiner.add(step, series[step.series])
    return joiner.finish()


def _with_keys_of_connection(origins: Mapping[int, Origin]) -> dict[int, Origin]:
    """A tap's first and last lines may lack keys that its calls have. A model proxy's lines are many agents'."""
    conversations: dict[tuple[str, str], set[str]] = defaultdict(set)
    processes: dict[tuple[str, str], str] = {}
    for one in origins.values():
        if one.connection and one.source not in MIXING_AGENTS:
            if one.conversation:
                conversations[one.machine, one.connection].add(one.conversation)
            if one.process and one.source == "stdio":
                processes[one.machine, one.connection] = one.process
    completed = {}
    for key, one in origins.items():
        given = conversations.get((one.machine, one.connection), ())
        completed[key] = one._replace(
            conversation=one.conversation or (min(given) if len(given) == 1 else ""),
            process=one.process or processes.get((one.machine, one.connection), ""),
        )
    return completed


class _Joiner:
    def __init__(self, origins: dict[int, Origin]) -> None:
        self._origins = origins
        self._sessions: list[AgentSession] = []
        # Where entries go now. A key is a kind of scope, a machine, and what names the scope.
        self._current: dict[tuple[str, ...], AgentSession] = {}
        self._model_has_finished: dict[tuple[str, ...], bool] = {}
        self._model_runs: dict[AgentSession, Origin] = {}

    def add(self, step: Step, names: Series) -> None:
        origin = self._origins[step.origin]
        # The origin that knew the agent best may have been pruned since.
        owner = self._origins.get(step.owner, origin)
        is_active = bool(step.counted or step.flagged or step.twin) or names.kind in _ACTIVE_KINDS
        if origin.source in MIXING_AGENTS and not origin.conversation and names.kind in _IN_MODEL_RUN:
            run = self._model_run(step, origin, names)
            session = run if owner is origin else self._session_of(owner, step, names, is_active)
        else:
            session = self._session_of(owner, step, names, is_active)
        if owner is not origin:
            self._follow(origin, session, step.at)
        session.add(step, origin, names, is_active)

    def finish(self) -> list[AgentSession]:
        for run, origin in self._model_runs.items():
            if not run.absorbed_by:
                self._of_connection(origin, run.started).absorb(run)
        sessions = [session for session in self._sessions if session.refs]
        holders = Counter(origin for session in sessions for origin in session.refs)
        for session in sessions:
            session.shared_origins = {origin for origin in session.refs if holders[origin] > 1}
        return sessions

    def _session_of(self, origin: Origin, step: Step, names: Series, is_active: bool) -> AgentSession:
        if origin.conversation:
            session = self._of_conversation(origin, step.at)
            if origin.process and is_active:
                self._take_over_process(origin, session, step.at)
            return session
        if origin.process:
            scope: tuple[str, ...] = ("process", origin.machine, origin.process)
            current = self._at(scope)
            is_over = current is not None and is_active and step.at - current.last_active > _PAUSE
        elif origin.connection:
            return self._of_connection(origin, step.at)
        else:
            # The Go tool logs no `session_id`, but each of its connections begins with `initialize`.
            scope = ("names", origin.machine, names.client, names.server)
            current, is_over = self._at(scope), names.method == "initialize"
        if current is None or is_over:
            current = self._current[scope] = self._begin(step.event_id, origin, step.at)
        return current

    def _of_conversation(self, origin: Origin, at: int) -> AgentSession:
        if origin.source in TAPS and (moved := self._at(_stale_id(origin))):
            return moved
        scope = ("conversation", origin.machine, origin.conversation)
        session = self._current.get(scope)
        if session is None or session.absorbed_by:
            session = self._current[scope] = self._begin(origin.conversation, origin, at, has_agents_id=True)
        session.is_confirmed |= origin.source not in TAPS
        return session

    def _of_connection(self, origin: Origin, at: int) -> AgentSession:
        scope = ("connection", origin.machine, origin.connection)
        session = self._at(scope)
        if session is None:
            session = self._current[scope] = self._begin(origin.connection, origin, at)
            session.is_connection = True
        return session

    def _model_run(self, step: Step, origin: Origin, names: Series) -> AgentSession:
        """A model's turns belong together until it answers without calling a tool. Then another agent may be next."""
        scope = ("model", origin.machine, origin.connection)
        is_turn = names.method != "tools/call"
        run = self._at(scope)
        if run is None or (is_turn and names.kind != "answer" and self._model_has_finished[scope]):
            run = self._current[scope] = self._begin(step.event_id, origin, step.at)
            self._model_runs[run] = origin
        self._model_has_finished[scope] = is_turn and names.kind != "prompt"
        return run

    def _follow(self, origin: Origin, session: AgentSession, at: int) -> None:
        """A copy of a call has shown that `origin` works for `session` now."""
        if origin.conversation and origin.source in TAPS:
            # The tap got its id when it started. After `--continue` nobody else ever uses that id.
            named = self._current.get(("conversation", origin.machine, origin.conversation))
            if named and not (named.is_confirmed or named.absorbed_by):
                session.absorb(named)
            self._current[_stale_id(origin)] = session
        if origin.process:
            self._take_over_process(origin, session, at)
        elif not origin.conversation:
            kind = "model" if origin.source in MIXING_AGENTS else "connection"
            scope = (kind, origin.machine, origin.connection)
            current = self._at(scope)
            if current and (current.is_connection or current in self._model_runs):
                session.absorb(current)
            self._current[scope] = session

    def _take_over_process(self, origin: Origin, session: AgentSession, at: int) -> None:
        scope = ("process", origin.machine, origin.process)
        current = self._at(scope)
        if current and not current.has_agents_id and at - current.last_active <= _PAUSE:
            session.absorb(current)
        self._current[scope] = session

    def _at(self, scope: tuple[str, ...]) -> AgentSession | None:
        session = self._current.get(scope)
        while session and session.absorbed_by:
            session = session.absorbed_by
        return session

    def _begin(self, name: str, origin: Origin, at: int, has_agents_id: bool = False) -> AgentSession:
        self._sessions.append(AgentSession(name, origin.machine, at, has_agents_id))
        return self._sessions[-1]


def _stale_id(origin: Origin) -> tuple[str, ...]:
    """The scope of the taps that one process started under one id."""
    return "stale id", origin.machine, origin.process or origin.connection, origin.conversation
