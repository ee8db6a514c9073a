"""Every server, skill, plugin and agent that was seen, with a row for each version.

No table holds versions. They are read from the few lines that state them, so the answer also covers what an earlier
release logged or indexed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

from mcp_audit.clients.launchers import LoggedPackage
from mcp_audit.effects.call import BUILTIN
from mcp_audit.index.entry import CALL_KINDS, EXCHANGE, Series
from mcp_audit.index.filters import format_moment
from mcp_audit.index.joining import AgentSession
from mcp_audit.index.membership import SessionsByEntry, on_machines
from mcp_audit.index.relinking import load_series
from mcp_audit.index.statements import Statement, statements_by_entry
from mcp_audit.index.view import View
from mcp_audit.log import sources

KINDS = ("server", "skill", "plugin", "agent")

_VERSIONED = re.compile(r"(.+?)(?:[@:]|==)v?(\d[\w.+!-]*)(?:@sha256:\w+)?")
_NOTHING = Statement()


class InventoryRow(TypedDict):
    kind: str
    name: str
    version: str | None  # as it states it; for a skill or plugin that states none, its fingerprint
    package: str | None  # what a server's launcher started, with the version if that is known
    first_seen: str
    last_seen: str
    calls: int
    sessions: int
    launcher: str | None
    unpinned: bool  # the launcher takes whatever is newest
    machines: list[str]  # of a team


class _Seen(NamedTuple):
    """An entry, with what its lines state."""

    at: int
    counted: int
    names: Series
    connection: str
    session: AgentSession
    stated: Statement


@dataclass
class _Run:
    """One thing under one version. The version may be stated only after the first entries."""

    kind: str
    name: str
    version: str = ""
    package: LoggedPackage = field(default_factory=LoggedPackage)
    first_at: int = 0
    last_at: int = 0
    calls: int = 0
    sessions: set[AgentSession] = field(default_factory=set)
    clues: set[str] = field(default_factory=set)  # a server's command, and what it calls itself
    is_proxy_only: bool = False  # an HTTP tap's own start and end say nothing of the server behind it

    def add(self, seen: _Seen, calls: int) -> None:
        self.first_at = self.first_at if self.sessions else seen.at
        self.last_at = seen.at
        self.calls += calls
        self.sessions.add(seen.session)


def inventory(view: View, name: str = "", machines: tuple[str, ...] = ()) -> list[InventoryRow]:
    """By kind and name, the oldest version first. `name` may be a package's, and may end in a version."""
    runs = _Runs()
    for seen in _entries(view, machines):
        runs.add(seen)
    versions: dict[tuple[str, ...], list[_Run]] = defaultdict(list)
    for run in runs.all:
        if not run.is_proxy_only:
            versions[run.kind, run.name, run.version, run.package.package].append(run)
    rows = [(_as_row(runs), runs) for runs in versions.values()]
    wanted, version = _without_version(name.strip().casefold())
    found = [row for row, _ in rows if not wanted or wanted in _names_of(row)] or [
        row for row, _ in rows if any(wanted in one for one in _names_of(row))
    ]
    listed = [row for row in found if not version or _may_be(row, version)]
    listed += [row for row, runs in rows if wanted and row not in found and _hints_at(runs, wanted)]
    return sorted(
        listed,
        key=lambda row: (KINDS.index(row["kind"]), row["name"].casefold(), row["name"], row["first_seen"]),
    )


def _without_version(text: str) -> tuple[str, str]:
    parts = _VERSIONED.fullmatch(text)
    return (parts[1], parts[2]) if parts else (text, "")


def _names_of(row: InventoryRow) -> set[str]:
    """`wrap` may have added `@client` to a server's name, and a package is known with or without its scope."""
    whole = (row["name"], row["package"] or "")
    bare = [re.sub(r"(?<=.)[@:][^/]*$", "", one) for one in whole]
    return {form.casefold() for one in (*whole, *bare) for form in (one, one.rpartition("/")[2])}


def _hints_at(runs: list[_Run], package: str) -> bool:
    """Whether a server that no launcher started may be this package, in a version that nothing tells."""
    clues = " ".join(clue for run in runs if not run.package.package for clue in run.clues)
    return package.rpartition("/")[2].replace("_", "-") in clues.casefold().replace("_", "-")


def _may_be(row: InventoryRow, version: str) -> bool:
    """A row whose version is unknown cannot be ruled out, and a claim does not say which package ran."""
    claimed = (row["version"] or "").casefold().removeprefix("v")
    known = _without_version(row["package"].casefold())[1] if row["package"] else claimed
    return not known or version in (known, claimed)


def _as_row(runs: list[_Run]) -> InventoryRow:
    latest = max(runs, key=lambda run: run.last_at)
    sessions = {session for run in runs for session in run.sessions}
    return {
        "kind": latest.kind,
        "name": latest.name,
        "version": latest.version or None,
        "package": latest.package.package or None,
        "first_seen": format_moment(min(run.first_at for run in runs)),
        "last_seen": format_moment(latest.last_at),
        "calls": sum(run.calls for run in runs),
        "sessions": len(sessions),
        "launcher": latest.package.launcher or None,
        "unpinned": any(run.package.is_unpinned for run in runs),
        "machines": sorted({session.machine for session in sessions} - {""}),
    }


def _entries(view: View, machines: tuple[str, ...]) -> Iterator[_Seen]:
    """Oldest first. Of a call that several sources saw, only the copy that is counted."""
    scope = on_machines(machines)
    sessions = SessionsByEntry()
    sessions.load(view, view.store.column("SELECT id FROM origins WHERE ?", scope))
    series = load_series(view.store, "?", scope)
    stated = statements_by_entry(view, series)
    query = (
        "SELECT ref, at, counted, series, session, origin FROM entries WHERE twin = 0 AND ? ORDER BY at, ref"
    )
    for ref, at, counted, key, connection, origin in view.store.stream(query, scope):
        # A team's index may have gained entries since the sessions were worked out.
        if (found := sessions.of(origin, ref)) and key in series:
            yield _Seen(at, counted, series[key], connection, found, stated.get(ref, _NOTHING))


class _Runs:
    def __init__(self) -> None:
        self.all: list[_Run] = []
        self._current: dict[tuple[Any, ...], _Run] = {}  # by a kind, a name, and a connection or a session
        self._stated_by_agent: set[AgentSession] = set()
        self._plugins: dict[AgentSession, set[str]] = defaultdict(set)

    def add(self, seen: _Seen) -> None:
        self._add_server(seen)
        self._add_agent(seen)
        self._add_addons(seen)

    def _add_server(self, seen: _Seen) -> None:
        names = seen.names
        is_message = names.kind in CALL_KINDS or names.kind == EXCHANGE
        is_tapped = names.source in sources.TAPS_AND_GO_TOOL
        if is_tapped:
            is_seen = is_message or names.kind in ("start", "package", "end")
        else:
            is_seen = is_message and names.source in sources.REPORTERS and names.server != BUILTIN
        if not (is_seen and names.server):
            return
        # The Go tool's connections have no ids, but each is a session of its own.
        scope = (names.machine, seen.connection) if is_tapped and seen.connection else seen.session
        run = self._run("server", names.server, scope, seen.stated.server_version)
        # A call that only a hook saw, such as one that it refused, was meant for the session's tapped server.
        self._current["server", names.server, seen.session] = run
        run.is_proxy_only = (
            names.source == "http" and not is_message and (run.is_proxy_only or not run.sessions)
        )
        run.package = seen.stated.package or run.package
        run.clues.update((seen.stated.command, seen.stated.server_claim))
        run.add(seen, seen.counted)

    def _add_agent(self, seen: _Seen) -> None:
        session, stated = seen.session, seen.stated
        if session.client == "unknown" or (seen.names.source in sources.PROXIES and not session.is_listed):
            return
        version = stated.agent_version
        if version and session not in self._stated_by_agent:
            # An agent may give its servers the version of its MCP library, so what it tells a hook counts for more.
            self._stated_by_agent.add(session)
            self._run("agent", session.client, session).version = version
        elif session not in self._stated_by_agent:
            version = stated.client_version
        self._run("agent", session.client, session, version).add(seen, seen.counted)

    def _add_addons(self, seen: _Seen) -> None:
        """Claude Code calls a plugin's skill `PLUGIN:SKILL`, and its server `plugin_PLUGIN_SERVER`."""
        for addon in seen.stated.loaded:
            self._run(addon.kind, addon.name, seen.session, addon.version).add(seen, 0)
            if addon.kind == "plugin":
                self._plugins[seen.session].add(addon.name)
        if seen.stated.skill_called:
            name, colon, _ = seen.stated.skill_called.partition(":")
            self._run("plugin" if colon else "skill", name, seen.session).add(seen, seen.counted)
        elif seen.counted and seen.names.server.startswith("plugin_"):
            loaded = self._plugins[seen.session]
            if owners := [name for name in loaded if seen.names.server.startswith(f"plugin_{name}_")]:
                self._run("plugin", max(owners, key=len), seen.session).add(seen, 1)

    def _run(self, kind: str, name: str, scope: object, version: str = "") -> _Run:
        """The scope's current run, or a new one if that has another version."""
        run = self._current.get((kind, name, scope))
        if run is None or (version and run.version not in ("", version)):
            package = run.package if run else LoggedPackage()
            run = self._current[kind, name, scope] = _Run(kind, name, package=package)
            self.all.append(run)
        run.version = version or run.version
        return run
