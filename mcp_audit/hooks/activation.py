"""Why an agent would not run a hook that is in its settings. Agents skip such a hook without a word."""

import json
import os
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from mcp_audit.clients import savedfile
from mcp_audit.clients.catalog import user_path
from mcp_audit.hooks.dialects.agent import Payload, object_at
from mcp_audit.hooks.install import HookLocation, Installed
from mcp_audit.hooks.settingsfile import is_ours
from mcp_audit.hooks.versions import too_old

_CODEX_EVENTS = {
    "PreToolUse": "pre_tool_use",
    "PostToolUse": "post_tool_use",
    "SessionStart": "session_start",
    "UserPromptSubmit": "user_prompt_submit",
    "Stop": "stop",
    "SubagentStop": "subagent_stop",
}
_CODEX_DEFAULT_TIMEOUT = 600


class Obstacle(NamedTuple):
    message: str
    fix: str


def obstacle_to(hook: Installed) -> Obstacle | None:
    """Raises AuditError if a file that decides this cannot be read."""
    agent, path, data = hook.place.agent, hook.place.path, hook.settings
    if data.get("disableAllHooks") is True or data[agent.table].get("enabled") is False:
        return Obstacle(f"{path} switches its hooks off", "remove disableAllHooks, or enabled: false")
    if hook.place.is_for_powershell and any(line.startswith('"') for line in hook.commands.values()):
        message = f"the hook in {path} never starts, since PowerShell takes its quoted path for a string"
        return Obstacle(message, hook.reinstall_command)
    if (old := too_old(agent)) and (unknown := [event for event in old.events if event in hook.commands]):
        message = f"{agent.title} {old.version} skips all of {path}, since it does not know {unknown[0]}"
        return Obstacle(message, f"update it to {old.needed} or later, or: {hook.reinstall_command}")
    if agent.id == "codex":
        return _codex_obstacle(hook)
    if agent.id == "gemini":
        return _gemini_obstacle(hook)
    if hook.is_altered:
        message = f"{path} is not the plugin that this version writes"
        return Obstacle(message, hook.reinstall_command)
    return None


def reaches_subfolders(place: HookLocation) -> bool:
    """Whether the agent finds the hook when it is started in a folder below the project's."""
    if place.scope == "user":
        return True
    if place.agent.id == "claude":
        return place.scope == "project" and os.path.exists(os.path.join(place.project, ".git"))
    return place.agent.id != "gemini"


def subfolder_fix(place: HookLocation) -> str:
    """The `hook install` command whose hook does reach them."""
    local = place._replace(scope="project")
    return f"mcp-audit hook install{(local if reaches_subfolders(local) else place._replace(scope='user')).flags}"


def _codex_obstacle(hook: Installed) -> Obstacle | None:
    config_path = user_path("<CODEX_HOME|~/.codex>/config.toml")
    config, path = savedfile.read(config_path, missing_ok=True).data, hook.place.path
    features = object_at(config, "features")
    if features.get("hooks", features.get("codex_hooks")) is False:
        return Obstacle(f"{config_path} switches Codex's hooks off", "remove `hooks = false` from [features]")
    states = object_at(object_at(config, "hooks"), "state")
    for position, digest in _codex_hashes(hook.settings):
        state = object_at(states, f"{path}:{position}") or object_at(
            states, f"{os.path.realpath(path)}:{position}"
        )
        if state.get("trusted_hash") != digest:
            since = ", as it has changed since you trusted it" if "trusted_hash" in state else ""
            message = f"the hook in {path} is not trusted{since}, so Codex skips it"
            return Obstacle(message, "run /hooks in Codex, and trust it")
        if state.get("enabled") is False:
            return Obstacle(
                f"the hook in {path} is switched off in Codex", "run /hooks in Codex, and enable it"
            )
    return None


def _codex_hashes(settings: Payload) -> Iterator[tuple[str, str]]:
    """For each hook of ours, its position and the hash under which Codex remembers that it is trusted."""
    for event, name in _CODEX_EVENTS.items():
        groups = settings["hooks"].get(event)
        for group_number, group in enumerate(groups if isinstance(groups, list) else ()):
            hooks = group.get("hooks") if isinstance(group, dict) else None
            for number, hook in enumerate(hooks if isinstance(hooks, list) else ()):
                if is_ours(hook, "command"):
                    whole = {"async": False, "timeout": _CODEX_DEFAULT_TIMEOUT} | hook
                    identity = group | {"event_name": name, "hooks": [whole]}
                    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
                    digest = sha256(text.encode(errors="replace")).hexdigest()
                    yield f"{name}:{group_number}:{number}", f"sha256:{digest}"


def _gemini_obstacle(hook: Installed) -> Obstacle | None:
    user_file = hook.place._replace(scope="user").path
    files = {hook.place.path: hook.settings, user_file: savedfile.read(user_file, missing_ok=True).data}
    configs = {path: object_at(data, "hooksConfig") for path, data in files.items()}
    # The project's `enabled` overrides the user's, while their `disabled` lists add up.
    deciding = next((path for path, config in configs.items() if "enabled" in config), None)
    if deciding and configs[deciding]["enabled"] is False:
        return Obstacle(f"{deciding} switches Gemini CLI's hooks off", "remove hooksConfig.enabled")
    for path, config in configs.items():
        disabled = config.get("disabled")
        if isinstance(disabled, list) and any(command in disabled for command in hook.commands.values()):
            return Obstacle(f"{path} switches our hook off", "take it out of hooksConfig.disabled")
    return None
