"""Which events must stay out of an agent's settings, because the installed version would skip the whole file.

That would switch off our hook, and the user's own permissions and variables with it.
"""

import glob
import os
import re
import shutil
import subprocess
from contextlib import suppress
from typing import NamedTuple

from mcp_audit.clients.catalog import user_path
from mcp_audit.hooks.dialects.agent import Agent

_VERSION_TIMEOUT = 10
_TRANSCRIPT_END = 256 * 1024


class TooOld(NamedTuple):
    version: str
    events: list[str]
    needed: str  # the first version that takes them all


def too_old(agent: Agent) -> TooOld | None:
    """None if the agent takes every event, or if nothing shows which version it is."""
    version = agent.safe_since and (_version_of_program(agent.id) or _version_last_run(agent))
    if not version:
        return None
    newer = {event: since for event, since in agent.safe_since.items() if _numbers(since) > _numbers(version)}
    return TooOld(version, list(newer), max(newer.values(), key=_numbers)) if newer else None


def _version_of_program(name: str) -> str | None:
    if program := shutil.which(name):
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(
                [program, "--version"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_VERSION_TIMEOUT,
            )
            if found := re.match(rb"\s*(\d+\.\d+\.\d+)", done.stdout):
                return found[1].decode()
    return None


def _version_last_run(agent: Agent) -> str | None:
    """An agent in an editor or behind an alias is not on the PATH, but its latest transcript names its version."""
    pattern = glob.escape(user_path(agent.transcripts)).replace("[*]", "*")
    with suppress(OSError, ValueError), open(max(glob.iglob(pattern), key=os.path.getmtime), "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TRANSCRIPT_END))
        if found := re.findall(rb'"sessionId":"[^"]*","version":"(\d+\.\d+\.\d+)', file.read()):
            return str(found[-1], "ascii")
    return None


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".")]
