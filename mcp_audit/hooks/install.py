"""Putting the hook into an agent's settings, finding it there, and taking it out."""

import json
import math
import os
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

from mcp_audit.approvals.queue import timeout_of
from mcp_audit.clients import backups, savedfile
from mcp_audit.clients.backups import FileChange
from mcp_audit.clients.catalog import changed_files, user_path
from mcp_audit.clients.launcher import launcher, named_config, unusual_home
from mcp_audit.clients.savedfile import SavedFile
from mcp_audit.errors import AuditError
from mcp_audit.hooks.dialects import NAMES, agent_named
from mcp_audit.hooks.dialects.agent import AGENT_TIMEOUT, Agent, Payload
from mcp_audit.hooks.options import HookOptions, parse
from mcp_audit.hooks.run import TRIAL, TRIAL_PASSED
from mcp_audit.hooks.settingsfile import (
    is_released_plugin,
    our_commands,
    plugin_settings,
    plugin_text,
    with_hooks,
)
from mcp_audit.hooks.versions import too_old
from mcp_audit.settings import Settings, absolute
from mcp_audit.system import shell
from mcp_audit.system.files import write_atomic
from mcp_audit.system.shell import command_line
from mcp_audit.textfile import decode_utf8

STARTER_UPGRADE = (
    "move your copy away, run `mcp-audit hook install --starter` as before, and carry your edits over"
)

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
    def is_for_powershell(self) -> bool:
        return self.agent.uses_powershell and shell.HAS_POWERSHELL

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
    settings: Payload  # all that the file holds
    is_altered: bool  # it is a plugin, and not as any release wrote it

    @property
    def lacks_conversation(self) -> bool:
        """Whether it is without a hook for prompts or sessions that `reinstall_command` would add."""
        return bool(self.lacking(_conversation_events(self.place.agent, self.options)))

    def lacking(self, events: Iterable[str]) -> list[str]:
        """Those of these events that `reinstall_command` would add."""
        absent = [event for event in events if event not in self.commands]
        unsafe = _unsafe_events(self.place, self.options) if absent else []
        return [event for event in absent if event not in unsafe]

    @property
    def policy_flag(self) -> str:
        policy = self.options.policy
        return f" --policy {command_line([absolute(policy, self.place.project)])}" if policy else ""

    @property
    def reinstall_command(self) -> str:
        options, project = self.options, self.place.project
        config = f" --config {command_line([absolute(options.config, project)])}" if options.config else ""
        switches = " --approve" * options.approve + " --content" * options.content
        switches += " --no-prompts" * options.no_prompts
        return f"mcp-audit hook install{self.place.flags}{self.policy_flag}{config}{switches}"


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
    quoted = shell.powershell_words if place.is_for_powershell else command_line
    start = program or quoted(["mcp-audit"] if portable else launcher())
    start += "" if " hook run" in start else " hook run"

    def command(words: list[str], fallback: list[str] | None) -> str:
        line = f"{start} {quoted(words)}"
        if place.is_for_powershell:
            return shell.powershell_line(line, fallback)
        return shell.or_else(line, fallback) if fallback else line

    commands = {}
    for event in agent.needed_events(enforces):
        is_post = event in agent.events[1:]
        phase = ["--event", "post" if is_post else "pre"] * agent.blocks_on_exit
        words = options._replace(no_prompts=False).words() + phase
        commands[event] = command(words, _fallback(place, enforces, is_post))
    for event, kind in _conversation_events(agent, options).items():
        # These get no rules, and succeed even if mcp-audit cannot start, since a status of 2 would block a prompt.
        recording = HookOptions(agent.id, kind, options.home, options.config, no_prompts=options.no_prompts)
        answer = agent.neutral_answer(kind)
        fallback = ["exit", "0"] if answer is None else ["echo", json.dumps(answer)]
        commands[event] = command(recording.words(), None if agent.plugin else fallback)
    unsafe = _unsafe_events(place, options)
    return {event: line for event, line in commands.items() if event not in unsafe}


def version_note(place: HookLocation, commands: dict[str, str]) -> str | None:
    """What to tell the user about the events that only newer versions of the agent take."""
    agent = place.agent
    if old := too_old(agent):
        return (
            f"{agent.title} {old.version} would skip the whole file for {', '.join(old.events)}, so the hook "
            f"goes without. After updating to {old.needed} or later, run `hook install` again."
        )
    if place.scope != "shared" or not agent.other_pre_events:
        return None
    event = agent.other_pre_events[0]
    if event in commands:
        return f"Whoever uses this file needs {agent.title} {agent.safe_since[event]} or later: older ones skip it."
    return (
        f"It leaves out {event}, for which a colleague's older {agent.title} would skip the whole file. "
        "To record commands in skills, also install without --shared."
    )


def _unsafe_events(place: HookLocation, options: HookOptions) -> list[str]:
    """Nobody knows which versions will read a committed file, so it takes that risk only to enforce rules."""
    old = too_old(place.agent)
    only_records = place.scope == "shared" and not (options.policy or options.fail_closed)
    return [*(old.events if old else ()), *(place.agent.other_pre_events if only_records else ())]


def _conversation_events(agent: Agent, options: HookOptions) -> dict[str, str]:
    """Even without prompts an answer's event is needed, since only that may name the model."""
    events = agent.conversation_events.items()
    return {event: kind for event, kind in events if not (options.no_prompts and kind == "prompt")}


def _fallback(place: HookLocation, enforces: bool, is_post: bool) -> list[str] | None:
    """What the shell runs in place of a hook that cannot even start, or is killed."""
    agent, blocks = place.agent, enforces and not is_post
    if agent.plugin:
        return None
    if agent.blocks_on_exit or (blocks and place.is_for_powershell):
        before = agent.answer("deny", "mcp-audit could not run") if enforces else agent.answer("pass", "")
        return ["echo", json.dumps((agent.after_call if is_post else before) or {})]
    if blocks:
        return ["exit", "2"]
    # Copilot CLI runs this entry too, and refuses every call of a teammate who has no mcp-audit.
    return ["exit", "0"] if (agent.id, place.scope, is_post) == ("claude", "shared", False) else None


def plan_install(place: HookLocation, commands: dict[str, str], home: str) -> FileChange:
    file = _read(place)
    return FileChange(file, _with(file, place.agent, commands), "hook", _without_us(file, place.agent, home))


def plan_uninstall(place: HookLocation, home: str) -> FileChange:
    file = _read(place) if place.agent.plugin else backups.read_for_undo(home, place.path, True, "hook")
    return FileChange(file, _without_us(file, place.agent, home), "hook")


def try_hook(place: HookLocation, commands: dict[str, str]) -> str | None:
    """Run the hook as the agent would, on a call that is judged but not recorded. Returns what went wrong."""
    payload = place.agent.example(place.project) | {TRIAL: True}
    line = commands[place.agent.events[0]]
    try:
        done = subprocess.run(
            shell.in_powershell(line) if place.is_for_powershell else line,
            shell=not place.is_for_powershell,
            input=json.dumps(payload).encode(),
            capture_output=True,
            cwd=place.project,
            timeout=AGENT_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        return f"it gave no answer in {AGENT_TIMEOUT} s"
    except OSError as error:
        return f"its shell did not start: {error.strerror}"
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
            file, agent = _read(place), place.agent
            if commands := our_commands(file.data, agent):
                words = shell.words_of(commands.get(agent.events[0]) or next(iter(commands.values())))
                options = parse(words[words.index("run", words.index("hook")) + 1 :])[0]
                options = options._replace(
                    no_prompts=any(" --no-prompts" in one for one in commands.values())
                )
                is_altered = bool(agent.plugin) and not is_released_plugin(agent, file.text, file.data)
                yield Installed(place, commands, words[0], options, file.data, is_altered)
        except AuditError as error:
            yield str(error)
        except ValueError:
            yield f"{place.path}: our hook's command is not a valid command line"


def starter_policy(place: HookLocation, home: str, write: bool) -> str:
    """The path of the user's own copy of the starter policy. An edited one is never overwritten."""
    shared = os.path.join(place.project, "mcp-audit.policy.yaml")
    path = shared if place.scope == "shared" else os.path.join(home, "policy.yaml")
    shipped = _shipped_starter()
    if write and not os.path.lexists(path):
        write_atomic(path, shipped.read_bytes())
    return path if os.path.lexists(path) else str(shipped)


def newer_starter(path: str) -> str | None:
    """What to tell the user, if this file is a copy of an earlier edition of the starter policy."""
    with suppress(AuditError):
        copy = decode_utf8(path, savedfile.content_of(path) or b"")
        edition, newest = _edition(copy), _edition(_shipped_starter().read_text("utf-8"))
        if 0 < edition < newest:
            return f"{path} is a copy of edition {edition} of the starter policy, and edition {newest} exists"
    return None


def _shipped_starter() -> Traversable:
    return resources.files(__package__) / "starter.yaml"


def _edition(policy: str) -> int:
    """0 for a policy that is no copy of the starter. The first edition has the opening comment and no number."""
    if match := re.search(r"^# Starter edition: (\d{1,6})", policy, re.MULTILINE):
        return int(match[1])
    return 1 if "# A starting point for a coding agent's hook" in policy else 0


def _places(home: str, project: str) -> Iterator[HookLocation]:
    changed = list(changed_files(home, "hook"))
    folders = [project, *map(str, Path(project).parents)]
    repository = next((folder for folder in folders if os.path.exists(os.path.join(folder, ".git"))), project)
    for agent in map(agent_named, NAMES):
        yield from (HookLocation(agent, scope, project) for scope in ("user", "project", "shared"))
        yield from (HookLocation(agent, scope, repository) for scope in ("project", "shared"))
        depth = agent.project_file.count("/") + 1
        for path in changed:
            folder = os.path.normpath(os.path.join(path, *[os.pardir] * depth))
            elsewhere = (HookLocation(agent, scope, folder) for scope in ("project", "shared"))
            yield from (place for place in elsewhere if place.path == path)


def _read(place: HookLocation) -> SavedFile:
    path = place.path
    content = savedfile.content_of(path, missing_ok=True) if place.agent.plugin else None
    if content is None:
        return savedfile.read(path, missing_ok=True)
    text = decode_utf8(path, content)
    try:
        return SavedFile(path, content, text, plugin_settings(text))
    except ValueError:
        raise AuditError(f"{path}: this is not a plugin that mcp-audit wrote; rename or delete it") from None


def _with(file: SavedFile, agent: Agent, commands: dict[str, str]) -> SavedFile:
    if agent.plugin:
        data = with_hooks({}, agent, commands)
        text = plugin_text(agent, data) if commands else ""
        return SavedFile(file.path, text.encode() or None, text, data)
    try:
        data = with_hooks(file.data, agent, commands)
    except ValueError as error:
        raise AuditError(f"{file.path}: {error}; correct it and try again") from None
    return file if data == file.data else file.edited({(): data})


def _without_us(file: SavedFile, agent: Agent, home: str) -> SavedFile:
    undo = backups.undo_for(home, file.path, "hook")
    return undo.original_file() if undo and undo.fits(file) else _with(file, agent, {})
