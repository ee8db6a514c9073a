"""Which servers and agents are recorded, and whether their entries would start."""

import os
import shutil
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from mcp_audit.clients.discovery import Server, discover
from mcp_audit.clients.entries import HOME_VARIABLE
from mcp_audit.clients.launcher import is_gone
from mcp_audit.clients.plugins import OutsideServers
from mcp_audit.clients.server_names import name_of_command
from mcp_audit.clients.skipping import SkipRules
from mcp_audit.clients.wrapping import newer_bridge
from mcp_audit.config.load import load_settings
from mcp_audit.doctor import Check
from mcp_audit.doctor.last_seen import SourceFilter, last_heard
from mcp_audit.errors import AuditError
from mcp_audit.hooks.activation import obstacle_to, reaches_subfolders, subfolder_fix
from mcp_audit.hooks.install import STARTER_UPGRADE, Installed, installed, newer_starter
from mcp_audit.settings import Settings, absolute
from mcp_audit.text import count_of


class Covered(NamedTuple):
    """A server, or an agent's hook."""

    name: str
    client: str
    file: str
    state: str  # covered, broken, not covered, cannot be covered or disabled; for a hook, also records or enforces
    detail: str = ""
    log: str | None = None
    last_heard: str | None = None


class Coverage:
    def __init__(self, home: str) -> None:
        self.checks: list[Check] = []
        found = discover(home)
        for problem in found.problems:
            self._problem("servers", problem, "correct the file; until then its servers are not checked")
        self._skip_rules = SkipRules(found.servers)
        self._settings_files = [os.path.join(home, "policy.yaml")]
        self.servers = _with_times([self._server(server) for server in found.servers])
        if missing := [server.name for server in self.servers if server.state == "not covered"]:
            self._problem(
                "servers",
                f"{count_of(len(missing), 'server')} not covered: {', '.join(missing)}",
                "mcp-audit wrap",
            )
        for server, row in zip(found.servers, self.servers, strict=True):
            if row.state == "covered" and not row.last_heard and _is_not_on_path(server):
                message = f"{row.name} has never answered, and {server.command[0]} is not on this PATH"
                self._note("servers", message, "install it, or give its full path")
        self.servers += self._outside_servers(
            {os.path.realpath(config.place.path) for config in found.configs}
        )
        if not self.servers:
            self._note("servers", "none is configured", "mcp-audit wrap FILE, for a file elsewhere")
        elif all(check.status != "problem" for check in self.checks):
            covered = sum(server.state == "covered" for server in self.servers)
            self.checks.append(Check("servers", "ok", f"{covered} of {len(self.servers)} covered"))

        hooks = []
        found_hooks = list(installed(home, os.getcwd()))
        self._agents_hooked_here = {
            hook.place.agent.id for hook in found_hooks if isinstance(hook, Installed) and _runs_here(hook)
        }
        for hook in found_hooks:
            if isinstance(hook, str):
                self._problem("hooks", hook, "correct the file; the agent cannot read it either")
            else:
                hooks.append(self._hook(hook))
        self.hooks = _with_times(hooks)
        if not any(check.area == "hooks" for check in self.checks):
            none = Check(
                "hooks", "note", "none, so agents' own tools are not recorded", "mcp-audit hook install"
            )
            self.checks.append(Check("hooks", "ok", f"{len(hooks)} installed") if hooks else none)
        for message in filter(None, map(newer_starter, dict.fromkeys(self._settings_files))):
            self._note("hooks", message, STARTER_UPGRADE)

    def _outside_servers(self, known_files: set[str]) -> list[Covered]:
        """`wrap` cannot put these right, so they are no problem, but they count as not covered."""
        outside = OutsideServers()
        for problem in outside.problems:
            self._note("servers", problem, "correct the file; until then its servers are not listed")
        rows = [
            Covered(one.name, one.client, one.file, "not covered" if one.enabled else "disabled", one.origin)
            for one in outside.servers
            if os.path.realpath(one.file) not in known_files
        ]
        if names := [row.name for row in rows if row.state == "not covered"]:
            message = (
                f"{count_of(len(names), 'server')} not covered, out of `wrap`'s reach: {', '.join(names)}"
            )
            self._note(
                "servers", message, "mcp-audit hook install, which records an agent's calls to any server"
            )
        return rows

    def _server(self, server: Server) -> tuple[Covered, SourceFilter | None]:
        row = Covered(server.name, server.client.title, server.file, "not covered")
        if not server.enabled:
            return row._replace(state="disabled"), None
        tap, reason = server.tap, self._skip_rules.reason(server)
        if tap is None:
            return (row._replace(state="cannot be covered", detail=reason) if reason else row), None
        warning = f"{server.name} in {server.file} should not be wrapped: {reason}"
        if reason and tap.is_from_wrap:
            self._problem("servers", warning, "mcp-audit wrap, which takes the tap off it")
            return row._replace(state="broken"), None
        if reason:
            self._note("servers", warning, "remove the tap from it, unless you meant this")
        if newer_bridge(server):
            lack = "with a key in its command line, or without the fallback to SSE"
            self._note("servers", f"{server.name} in {server.file} was wrapped {lack}", "mcp-audit wrap")
        subject = f"{server.name} in {server.file} cannot start"
        if is_gone(tap.launcher[0]):
            self._problem("servers", f"{subject}: {tap.launcher[0]} is gone", "mcp-audit wrap")
            return row._replace(state="broken"), None
        if is_gone(program := _program_of(server)):
            self._problem("servers", f"{subject}: {program} is gone", "install it, or correct its `command`")
            return row._replace(state="broken"), None
        try:
            settings = _settings_of(tap.home, server.project, *map(tap.flag, ("config", "log", "policy")))
        except AuditError as error:
            self._problem("servers", f"{subject}: {error}", "correct that file, or: mcp-audit unwrap")
            return row._replace(state="broken"), None
        self._settings_files += settings.sources
        name = tap.server_name or name_of_command(server.command)
        row = row._replace(
            state="covered", log=settings.log_path, detail=f"as {name}" * (name != server.name)
        )
        return row, SourceFilter(name, tap.flag("client-id"), "stdio", "response")

    def _hook(self, hook: Installed) -> tuple[Covered, SourceFilter | None]:
        place, options, agent = hook.place, hook.options, hook.place.agent
        row = Covered(agent.id, agent.title, place.path, "broken")
        reinstall = hook.reinstall_command
        if is_gone(hook.program):
            self._problem(
                "hooks", f"the hook in {place.path} cannot start: {hook.program} is gone", reinstall
            )
            return row, None
        try:
            settings = _settings_of(options.home, place.project, options.config, options.log, options.policy)
            obstacle = obstacle_to(hook)
        except AuditError as error:
            fix = f"correct that file, or: mcp-audit hook uninstall{place.flags}"
            self._problem("hooks", f"the hook in {place.path} fails on every call: {error}", fix)
            return row, None
        self._settings_files += settings.sources
        if absent := hook.lacking(agent.needed_events(bool(settings.access))):
            self._problem("hooks", f"{place.path} has no hook of ours for {', '.join(absent)}", reinstall)
        elif settings.access and not (options.policy or options.fail_closed):
            message = f"the hook in {place.path} is older than your rules, and calls would run if it could not start"
            self._problem("hooks", message, reinstall)
        elif hook.lacks_conversation:
            self._note("hooks", f"the hook in {place.path} does not record prompts and sessions", reinstall)
        row = row._replace(state="enforces" if settings.access else "records", log=settings.log_path)
        limits = [] if reaches_subfolders(place) else ["not if started in a subfolder"]
        if agent.id in ("gemini", "copilot") and place.scope != "user":
            limits.append("only in a folder that you trust")
        if options.no_prompts:
            limits.append("without prompts")
        row = row._replace(detail=", ".join(limits))
        is_below = Path(place.project) in Path.cwd().parents
        if obstacle:
            self._problem("hooks", *obstacle)
            row = row._replace(state="not covered")
        elif is_below and not _runs_here(hook):
            row = row._replace(state="not covered")
            if agent.id not in self._agents_hooked_here:
                message = f"{agent.title} does not read {place.path} when it is started here, in a subfolder"
                self._problem("hooks", message, subfolder_fix(place) + hook.policy_flag)
        return row, SourceFilter(None, agent.client_id, "hook", "request")

    def _note(self, area: str, message: str, advice: str) -> None:
        self.checks.append(Check(area, "note", message, advice))

    def _problem(self, area: str, message: str, fix: str) -> None:
        self.checks.append(Check(area, "problem", message, fix))


def _program_of(server: Server) -> str:
    """Empty if it has none, or if the client has yet to fill in a variable."""
    return server.command[0] if server.command and "$" not in server.command[0] else ""


def _is_not_on_path(server: Server) -> bool:
    """Only a hint, since the client may have another PATH."""
    program = _program_of(server)
    is_bare_name = bool(program) and program == os.path.basename(program)
    return is_bare_name and "PATH" not in server.env and shutil.which(program) is None


def _runs_here(hook: Installed) -> bool:
    """Whether an agent that is started in the working directory reads the hook's file."""
    place, here = hook.place, Path.cwd()
    if place.scope == "user" or Path(place.project) == here:
        return True
    return Path(place.project) in here.parents and reaches_subfolders(place)


def _settings_of(home: str | None, project: str | None, *paths: str | None) -> Settings:
    """The settings that an entry would load, from its config, log and policy flags and without our environment."""
    config, log, policy = (path and absolute(path, project or "") for path in paths)
    ours = dict(os.environ)
    try:
        os.environ.pop("MCP_AUDIT_CONFIG", None)
        os.environ[HOME_VARIABLE] = home or ""
        return load_settings(config, log=log, policy=policy)
    finally:
        os.environ.pop(HOME_VARIABLE)
        os.environ.update(ours)


def _with_times(rows: list[tuple[Covered, SourceFilter | None]]) -> list[Covered]:
    source_filters = defaultdict(set)
    for row, source_filter in rows:
        if row.log and source_filter:
            source_filters[row.log].add(source_filter)
    times = {
        (log, who): time
        for log, sought in source_filters.items()
        for who, time in last_heard(log, sought).items()
    }
    return [
        row._replace(last_heard=times.get((row.log, who)) if row.log and who else None) for row, who in rows
    ]
