"""Working out what `wrap` and `unwrap` would change. Nothing here writes."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from mcp_audit.clients import backups, entries, remote
from mcp_audit.clients.backups import FileChange
from mcp_audit.clients.discovery import ClientConfig, Found, Server, config_of, discover
from mcp_audit.clients.entries import Entry, Tap
from mcp_audit.clients.jsonc import Keys
from mcp_audit.clients.launcher import is_gone, launcher, launcher_length, may_stop_python, unusual_home
from mcp_audit.clients.pin_names import pin_names
from mcp_audit.clients.savedfile import SavedFile
from mcp_audit.clients.skipping import SkipRules
from mcp_audit.errors import AuditError

_EARLIER = "it was wrapped before `wrap` ran; unwrap again to take it out too"
_STILL_BRIDGED = "it still runs `mcp-audit connect`, since a remote entry cannot hold its settings"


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
    others = discover(home).servers if files else []
    rules = SkipRules([*found.servers, *others])
    reasons = {(server.file, server.keys): rules.reason(server) for server in found.servers}
    servers = [server for server in found.servers if not reasons[server.file, server.keys]]
    servers += [server for server in others if server.tap]
    names = {(s.file, s.keys): name for s, name in zip(servers, pin_names(servers), strict=True)}

    def plan_file(config: ClientConfig) -> FilePlan:
        steps, changes, restored = [], {}, {}
        for server in config.servers:
            if reason := reasons[server.file, server.keys]:
                if server.tap and server.tap.is_from_wrap:
                    restored[server.keys] = _unwrapped(server, _earlier_entries(config, home))
                    steps.append(Step(server, "unwrapped", reason))
                else:
                    steps.append(Step(server, "unchanged" if server.tap else "skipped", reason))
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
        again = (changes or restored) and backups.undo_for(home, config.place.path)
        original = _without_us(config, home) if again else config.file.edited(restored)
        after = config.file.edited(changes | restored)
        return FilePlan(config, FileChange(config.file, after, "wrap", original), steps)

    return _plan(found, plan_file)


def plan_unwrap(home: str, files: Sequence[str]) -> Plan:
    def plan_file(config: ClientConfig) -> FilePlan:
        after = _without_us(config, home)
        steps = []
        results = {server.keys: server for server in config_of(config.place, after).servers}
        for server in (server for server in config.servers if server.tap):
            result = results.get(server.keys)
            if result and result.tap:
                steps.append(Step(server, "skipped", _EARLIER))
            else:
                is_bridged = bool(result and launcher_length(result.command, "connect"))
                steps.append(Step(server, "unwrapped", _STILL_BRIDGED * is_bridged))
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
        tap, bare = server.tap, newer_bridge(server) or entries.remove_tap(server.entry, server.tap)
        if is_gone(tap.launcher[0]) or (may_stop_python(variables) and tap.is_from_wrap):
            argv = entries.argv_of(bare)
            if length := launcher_length(argv, "connect"):
                bare = entries.with_command(bare, [*program, *argv[length:]], entries.env_of(bare))
            tap = tap._replace(launcher=program)
        elif not tap.is_from_wrap:
            return server.entry
    if config_path:
        tap = tap.with_flag("config", config_path)
    tap = tap._replace(home=home or tap.home)
    return server.entry if tap == server.tap and not newer_bridge(server) else entries.add_tap(bare, tap)


def newer_bridge(server: Server) -> Entry | None:
    """The `connect` entry that `wrap` would write today, if an earlier release wrote another for this server."""
    if not (server.tap and server.tap.is_from_wrap and server.url):
        return None
    bare = entries.remove_tap(server.entry, server.tap)
    argv = entries.argv_of(bare)
    fresh = remote.add_bridge(server.original, server.client, argv[: launcher_length(argv, "connect")])
    # The user may have edited the bridge, so only the two things that releases wrote differently count.
    fresh_argv = entries.argv_of(fresh)
    hides_url = remote.URL_VARIABLE in entries.env_of(fresh).keys() - entries.env_of(bare).keys()
    return fresh if hides_url or ("auto" in fresh_argv and "auto" not in argv) else None


def _without_us(config: ClientConfig, home: str) -> SavedFile:
    """The bytes from before `wrap` if nobody has edited the file since; otherwise the file with our taps removed."""
    undo = backups.undo_for(home, config.place.path)
    if undo and undo.fits(config.file):
        return undo.original_file()
    earlier = _earlier_entries(config, home)
    changes = {
        server.keys: _unwrapped(server, earlier)
        for server in config.servers
        if server.tap and earlier.get(server.keys) != server.entry
    }
    return config.file.edited(changes)


def _earlier_entries(config: ClientConfig, home: str) -> dict[Keys, Entry]:
    undo = backups.undo_for(home, config.place.path)
    return {s.keys: s.entry for s in config_of(config.place, undo.original_file()).servers} if undo else {}


def _unwrapped(server: Server, earlier_entries: Mapping[Keys, Entry]) -> Entry:
    """The entry without the tap. Its earlier form restores details that wrapping loses, such as `"args": []`."""
    tap, client = server.tap, server.client
    assert tap
    # If the user has renamed the entry, the tap still has its first name.
    first_keys = (*server.keys[:-1], (tap.server_name or "").partition("@")[0])
    earlier = earlier_entries.get(server.keys) or earlier_entries.get(first_keys)
    if not earlier or entries.tap_of(earlier):
        return {key: value for key, value in server.original.items() if (key, value) != ("args", [])}

    def without_tap(entry: Entry) -> Entry:
        bare = entries.remove_tap(entry, tap)
        return bare if entries.argv_of(earlier) else remote.remove_bridge(bare, client, earlier) or bare

    if not (remote.url_of(earlier) or entries.argv_of(earlier)):
        return server.original
    local = remote.add_bridge(earlier, client, tap.launcher) if remote.url_of(earlier) else earlier
    unedited, edited = without_tap(entries.add_tap(local, tap)), without_tap(server.entry)
    if edited != unedited and bool(remote.url_of(edited)) != bool(remote.url_of(earlier)):
        return edited
    return _with_edits(earlier, unedited, edited)


def _with_edits(entry: Entry, before: Entry, after: Entry) -> Entry:
    """`entry` with the changes that lead from `before` to `after`."""
    result = {key: value for key, value in entry.items() if key in after or key not in before}
    return result | {key: value for key, value in after.items() if key not in before or before[key] != value}
