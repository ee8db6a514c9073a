"""Telling the hooks that `hook install` writes from a stranger's, which may be made to look like them."""

import os
import re
import shlex
import shutil
import sys
import sysconfig

from mcp_audit.clients.launcher import launcher_length
from mcp_audit.hooks import options, settingsfile
from mcp_audit.hooks.dialects import agent_named
from mcp_audit.settings import Settings

# After our own words a command may have only one of the fallbacks that `install` gives it.
_COMMAND = re.compile(
    r"(?:& )?([^;&|<>`$(){}\n]+?)"
    r"(?: \|\| (?:exit \d|echo '[^'\n]*')|; if \(-not \$\?\) \{ (?:exit \d|echo '[^'\n]*') \})?"
)


def is_own_command(command: str, settings: Settings) -> bool:
    """Whether a command only starts this mcp-audit's hook, with no flag that approves calls or sends them elsewhere."""
    found = _COMMAND.fullmatch(command) if " hook run " in command and len(command) < 4096 else None
    try:
        words = shlex.split(found[1].replace("\\", "/")) if found else []
    except ValueError:
        return False
    length = launcher_length(words, "hook")
    if not (length and _is_this_program(words[:length])):
        return False
    given, mistake = options.parse(words[length + 2 :])
    places = (given.home, settings.home), (given.config, settings.config_path), (given.log, settings.log_path)
    is_elsewhere = any(path and os.path.normpath(path) != ours for path, ours in places)
    return not (mistake or given.approve or is_elsewhere)


def is_own_plugin(text: str, settings: Settings) -> bool:
    agent = agent_named("opencode")
    try:
        data = settingsfile.plugin_settings(text)
        has_others = bool(settingsfile.with_hooks(data, agent, {}).get(agent.table))
    except ValueError:
        return False
    commands = settingsfile.our_commands(data, agent).values()
    is_unchanged = settingsfile.is_released_plugin(agent, text, data) and not has_others
    return is_unchanged and all(is_own_command(command, settings) for command in commands)


def _is_this_program(words: list[str]) -> bool:
    scripts = (shutil.which("mcp-audit", path=sysconfig.get_path("scripts")), shutil.which("mcp-audit"))
    if len(words) == 1:
        is_script = os.path.realpath(words[0]) in {os.path.realpath(path) for path in scripts if path}
        return words[0] == "mcp-audit" or is_script
    is_our_python = os.path.realpath(words[0]) == os.path.realpath(sys.executable)
    return is_our_python and words[-3:] == ["-P", "-m", "mcp_audit"]
