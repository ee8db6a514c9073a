"""Working out what `wrap` and `unwrap` would change. Nothing here writes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from mcp_audit.clients import backups, entries, remote
from mcp_audit.clients.backups import FileChange
from mcp_audit.clients.discovery import ClientConfig, Found, Server, config_of, discover
from mcp_audit.clients.entries import Entry, Tap
from mcp_audit.clients.launcher import is_gone, launcher, launcher_length, may_stop_python, unusual_home
from mcp_audit.clients.launching import holds_arguments
from mcp_audit.clients.naming import pin_names
from mcp_audit.clients.savedfile import SavedFile
from mcp_audit.errors import AuditError

_EARLIER = "it was wrapped before `wrap` ran; unwrap again to take it out too"


class Step(NamedTuple):
    """What happens to one server: it is `wrapped`, `updated`, `unwrapped`, `unchanged` or `skipped`."""

    server: Server
    action: str
    detail: str = ""


class FilePlan(NamedTuple):
    config: ClientConfig
    change: FileChange
    steps: list[Step]


class Plan(NamedTuple):
    files: list[FilePlan]
    problems: list[str]

    def advice(self) -> list[str]:
        """What is left for the user to do once the servers are wrapped."""
        wrapped = [step.server for file in self.files for step in file.steps if step.action == "wrapped"]
        advice = ["Restart your clients; `mcp-audit doctor` then shows which servers have been heard."]
        if any(server.url for server in wrapped):
            advice.append(
                "A remote server that needs a login opens your browser on first use. If it does not:"
            )
            advice.append("  mcp-audit connect --login URL")
        if any(server.project and len(server.keys) == 2 for server in wrapped):
            advice.append(
                "A project's file now names a path on this machine; unwrap it before you commit it."
            )
        return advice

    def as_json(self, backups_by_path: Mapping[str, str | None]) -> dict[str, Any]:
        files = [
            {
                "path": config.place.path,
                "client": config.place.client.id,
                "written": config.place.path in backups_by_path,
                "backup": backups_by_path.get(config.place.path),
                "servers": [{"name": s.server.name, "action": s.action, "detail": s.detail} for s in steps],
            }
            for config, _, steps in self.files
        ]
        return {"files": files, "problems": self.problems}


def plan_wrap(home: str, files: Sequence[str], config_path: str | None) -> Plan:
    found = discover(home, files)
    # Servers that are already wrapped in other files keep their names, so those names are taken.
    others = [server for server in discover(home).servers if server.tap] if files else []
    servers = [server for server in [*found.servers, *others] if not server.obstacle]
    names = {(s.file, s.keys): name for s, name in zip(servers, pin_names(servers), strict=True)}

    def plan_file(config: ClientConfig) -> FilePlan:
        steps, changes = [], {}
        for server in config.servers:
            if reason := server.obstacle or holds_arguments(server):
                steps.append(Step(server, *(("unchanged",) if server.tap else ("skipped", reason))))
                continue
            name = names[server.file, server.keys]
            entry = _wrapped(server, name, unusual_home(home), config_path)
            if entry == server.entry:
                steps.append(Step(server, "unchanged", "already wrapped"))
                continue
            changes[server.keys] = entry
            steps.append(
                Step(server, "updated" if server.tap else "wrapped", f"as {name}" * (name != server.name))
            )
        again = changes and backups.undo_for(home, config.place.path)
        original = _without_us(config, home) if again else config.file
        return FilePlan(config, FileChange(config.file, config.file.edited(changes), "wrap", original), steps)

    return _plan(found, plan_file)


def plan_unwrap(home: str, files: Sequence[str]) -> Plan:
    def plan_file(config: ClientConfig) -> FilePlan:
        after = _without_us(config, home)
        left = {server.keys for server in config_of(config.place, after).servers if server.tap}
        steps = [
            Step(server, "skipped", _EARLIER) if server.keys in left else Step(server, "unwrapped")
            for server in config.servers
            if server.tap
        ]
        return FilePlan(config, FileChange(config.file, after, "wrap"), steps)

    return _plan(discover(home, files, partial(backups.read_for_undo, home)), plan_file)


def _plan(found: Found, plan_file: Callable[[ClientConfig], FilePlan]) -> Plan:
    plan = Plan([], list(found.problems))
    for config in found.configs:
        try:
            plan.files.append(plan_file(config))
        except AuditError as error:
            plan.problems.append(str(error))
    return plan


def _wrapped(server: Server, name: str, home: str | None, config_path: str | None) -> Entry:
    variables = entries.env_of(server.entry)
    program = tuple(launcher(variables))
    if server.tap is None:
        client_id = ("--client-id", server.client.id) if server.client.id else ()
        tap = Tap(program, ("--server-name", name, *client_id))
        bare = remote.add_bridge(server.entry, server.client, program) if server.url else server.entry
    else:
        tap, bare = server.tap, entries.remove_tap(server.entry, server.tap)
        if is_gone(tap.launcher[0]) or (may_stop_python(variables) and _is_ours(tap)):
            argv = entries.argv_of(bare)
            if length := launcher_length(argv, "connect"):
                bare = entries.with_command(bare, [*program, *argv[length:]], entries.env_of(bare))
            tap = tap._replace(launcher=program)
        elif not _is_ours(tap):
            return server.entry
    if config_path:
        tap = tap.with_flag("config", config_path)
    tap = tap._replace(home=home or tap.home)
    return server.entry if tap == server.tap else entries.add_tap(bare, tap)


def _is_ours(tap: Tap) -> bool:
    """Whether `wrap` wrote this command line, rather than a person."""
    return tap.flags[:1] == ("--server-name",) and tap.launcher[0] not in ("mcp-audit", "uvx", "pipx")


def _without_us(config: ClientConfig, home: str) -> SavedFile:
    """The bytes from before `wrap` if nobody has edited the file since; otherwise the file with our taps removed."""
    undo = backups.undo_for(home, config.place.path)
    if undo and undo.fits(config.file):
        return undo.original_file()
    earlier = {s.keys: s.entry for s in config_of(config.place, undo.original_file()).servers} if undo else {}
    changes = {
        server.keys: _unwrapped(server, server.tap, earlier.get(server.keys))
        for server in config.servers
        if server.tap and earlier.get(server.keys) != server.entry
    }
    return config.file.edited(changes)


def _unwrapped(server: Server, tap: Tap, earlier: Entry | None) -> Entry:
    """The entry without the tap. `earlier` restores details that wrapping loses, such as `"args": []`."""
    bare = entries.remove_tap(server.entry, tap)
    if earlier and not entries.tap_of(earlier):
        stdio = remote.add_bridge(earlier, server.client, tap.launcher) if remote.url_of(earlier) else earlier
        if entries.add_tap(stdio, tap) == server.entry:
            return earlier
    entry = bare if earlier and entries.argv_of(earlier) else server.original
    if entry.get("args") == [] and "args" not in (earlier or {}):
        return {key: value for key, value in entry.items() if key != "args"}
    return entry
