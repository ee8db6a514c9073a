"""Putting the hook into an agent's settings, finding it there, and taking it out."""

import json
import math
import os
import shlex
import shutil
import subprocess
from collections.abc import Iterator
from importlib import resources
from itertools import takewhile
from typing import NamedTuple

from mcp_audit.approvals.queue import timeout_of
from mcp_audit.clients import backups, savedfile
from mcp_audit.clients.backups import FileChange
from mcp_audit.clients.catalog import changed_files, user_path
from mcp_audit.clients.launcher import launcher, named_config, unusual_home
from mcp_audit.clients.savedfile import SavedFile
from mcp_audit.errors import AuditError
from mcp_audit.hooks.dialects import NAMES, agent_named
from mcp_audit.hooks.dialects.agent import AGENT_TIMEOUT, Agent
from mcp_audit.hooks.options import HookOptions, parse
from mcp_audit.hooks.run import TRIAL, TRIAL_PASSED
from mcp_audit.hooks.settingsfile import our_commands, with_hooks
from mcp_audit.settings import Settings, absolute
from mcp_audit.system.files import write_atomic
from mcp_audit.system.shell import command_line, or_else

_LONGEST_WAIT = 3600


class HookLocation(NamedTuple):
    agent: Agent
    scope: str  # project, shared (the project's, to be committed) or user
    project: str

    @property
    def path(self) -> str:
        if self.scope == "user":
            return user_path(self.agent.user_file)
        name = self.scope == "shared" and self.agent.shared_file
        return os.path.join(self.project, os.path.normpath(name or self.agent.project_file))

    @property
    def flags(self) -> str:
        """Those that name this place to `hook install` and `hook uninstall`."""
        words = [f"--{name}" for name in (self.agent.id, self.scope) if name not in ("claude", "project")]
        elsewhere = self.scope != "user" and self.project != os.getcwd()
        return (
            "".join(f" {word}" for word in words) + f" --project {command_line([self.project])}" * elsewhere
        )


class Installed(NamedTuple):
    place: HookLocation
    commands: dict[str, str]  # by event
    program: str
    options: HookOptions
    is_switched_off: bool


def entry_options(place: HookLocation, settings: Settings, asked: HookOptions) -> HookOptions:
    """What the hook must be told, since the agent will not start it with our environment."""

    def located(path: str | None) -> str | None:
        if path and place.scope == "shared" and absolute(path).startswith(os.path.join(place.project, "")):
            return os.path.relpath(absolute(path), place.project)
        return path and absolute(path)

    if "server" in (settings.approvals or {}):
        asked = asked._replace(wait=str(math.ceil(min(timeout_of(settings) or _LONGEST_WAIT, _LONGEST_WAIT))))
    return asked._replace(
        agent=place.agent.id,
        home=None if place.scope == "shared" else unusual_home(settings.home),
        config=located(named_config(asked.config)),
        policy=located(asked.policy),
        # Said here too, since a config that no longer loads cannot say that it had rules.
        fail_closed=settings.access is not None and not asked.policy,
    )


def commands_for(place: HookLocation, options: HookOptions, program: str | None) -> dict[str, str]:
    """The command for each event. A shared entry finds mcp-audit on each user's PATH."""
    agent, enforces = place.agent, bool(options.policy or options.fail_closed)
    portable = place.scope == "shared" and shutil.which("mcp-audit")
    start = program or command_line(["mcp-audit"] if portable else launcher())
    start += "" if " hook run" in start else " hook run"
    commands = {}
    for event in agent.events + agent.policy_events * enforces:
        is_post = event.lower().startswith("post")
        line = f"{start} {command_line(options.words())}"
        # The fallbacks are for a hook that cannot even start, or is killed.
        if agent.blocks_on_exit:
            line += f" --event {'post' if is_post else 'pre'}"
            before = agent.answer("deny", "mcp-audit could not run") if enforces else agent.answer("pass", "")
            line = or_else(line, ["echo", json.dumps(agent.after_call if is_post else before)])
        elif enforces and not is_post:
            line = or_else(line, ["exit", "2"])
        commands[event] = line
    return commands


def plan_install(place: HookLocation, commands: dict[str, str], home: str) -> FileChange:
    file = savedfile.read(place.path, missing_ok=True)
    return FileChange(file, _with(file, place.agent, commands), "hook", _without_us(file, place.agent, home))


def plan_uninstall(place: HookLocation, home: str) -> FileChange:
    file = backups.read_for_undo(home, place.path, missing_ok=True, purpose="hook")
    return FileChange(file, _without_us(file, place.agent, home), "hook")


def try_hook(place: HookLocation, commands: dict[str, str]) -> str | None:
    """Run the hook as the agent would, on a call that is judged but not recorded. Returns what went wrong."""
    payload = place.agent.example(place.project) | {TRIAL: True}
    try:
        done = subprocess.run(
            commands[place.agent.events[0]],
            shell=True,
            input=json.dumps(payload).encode(),
            capture_output=True,
            cwd=place.project,
            timeout=AGENT_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        return f"it gave no answer in {AGENT_TIMEOUT} s"
    said = done.stderr.decode(errors="replace").strip()
    if done.returncode == 0 and TRIAL_PASSED in said:
        return None
    return said.rpartition("\n")[2] or f"it exited with {done.returncode} and did not reach mcp-audit"


def installed(home: str, project: str) -> Iterator[Installed | str]:
    """Our hooks for the user, this project and any other where we put one; or why a file cannot be read."""
    seen = set()
    for place in _places(home, project):
        if (target := os.path.realpath(place.path)) in seen:
            continue
        seen.add(target)
        try:
            data = savedfile.read(place.path, missing_ok=True).data
            if commands := our_commands(data, place.agent):
                words = shlex.split(commands.get(place.agent.events[0]) or next(iter(commands.values())))
                flags = takewhile(
                    lambda word: word != "||", words[words.index("run", words.index("hook")) + 1 :]
                )
                is_off = (
                    data.get("disableAllHooks") is True or data[place.agent.table].get("enabled") is False
                )
                yield Installed(place, commands, words[0], parse(list(flags))[0], is_off)
        except AuditError as error:
            yield str(error)
        except ValueError:
            yield f"{place.path}: our hook's command is not a valid command line"


def starter_policy(place: HookLocation, home: str, write: bool) -> str:
    """The path of the user's own copy of the starter policy. An edited one is never overwritten."""
    shared = os.path.join(place.project, "mcp-audit.policy.yaml")
    path = shared if place.scope == "shared" else os.path.join(home, "policy.yaml")
    shipped = resources.files(__package__) / "starter.yaml"
    if write and not os.path.lexists(path):
        write_atomic(path, shipped.read_bytes())
    return path if os.path.lexists(path) else str(shipped)


def _places(home: str, project: str) -> Iterator[HookLocation]:
    changed = list(changed_files(home, "hook"))
    for agent in map(agent_named, NAMES):
        yield from (HookLocation(agent, scope, project) for scope in ("user", "project", "shared"))
        for path in changed:
            elsewhere = (
                HookLocation(agent, scope, os.path.dirname(os.path.dirname(path)))
                for scope in ("project", "shared")
            )
            yield from (place for place in elsewhere if place.path == path)


def _with(file: SavedFile, agent: Agent, commands: dict[str, str]) -> SavedFile:
    try:
        data = with_hooks(file.data, agent, commands)
    except ValueError as error:
        raise AuditError(f"{file.path}: {error}; correct it and try again") from None
    return file if data == file.data else file.edited({(): data})


def _without_us(file: SavedFile, agent: Agent, home: str) -> SavedFile:
    undo = backups.undo_for(home, file.path, "hook")
    return undo.original_file() if undo and undo.fits(file) else _with(file, agent, {})
