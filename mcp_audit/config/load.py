"""Finding the config files, and loading them no more expensively than the caller can afford."""

import os
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from mcp_audit.config.locations import has_team_policy, home_config, project_config
from mcp_audit.errors import AuditError
from mcp_audit.settings import MIB, Settings, absolute, defaults, from_plain

_RULE_KEYS = rb"\b(?:(?:rbac|rules|file|imports|default)\W?\s*:|protect\W*(?:true|yes|on))"


class Sources(NamedTuple):
    config: str | None
    local: str | None
    policy: str | None
    sinks: tuple[str, ...]


def load_settings(
    config: str | None = None,
    *,
    log: str | None = None,
    policy: str | None = None,
    sinks: Sequence[str] = (),
    isolated: bool = False,
    cached: bool = False,
) -> Settings:
    """Raises AuditError if a file that is named or present does not load.

    `isolated` validates in a short-lived process, which keeps pydantic out of a long-lived one.
    `cached` reuses the last result for as long as the files that it came from are unchanged.
    """
    sources = Sources(*find_configs(config), None if policy is None else absolute(policy), tuple(sinks))
    resolve = _resolve_apart if isolated else resolve_here
    if not any(sources):
        settings = defaults()
    elif cached and not sinks:
        from mcp_audit.config import cache

        settings = cache.remembered(repr((sources, home_config())), lambda: resolve(sources))
    else:
        settings = resolve(sources)
    return settings._replace(log_path=absolute(log)) if log else settings


def salvage_settings(config: str | None, log: str | None) -> Settings:
    """What can still be read of a config that does not load. Never for a source: it has no rules and no sinks."""
    from mcp_audit.config import schema

    path = find_configs(config)[0]
    settings = schema.salvage(path) if path else defaults()
    return settings._replace(log_path=absolute(log)) if log else settings


def resolve_here(sources: Sources) -> Settings:
    from mcp_audit.config import schema

    return schema.resolve(*sources)


def find_configs(flag: str | None) -> tuple[str | None, str | None]:
    """The config, and a ./mcp-audit.yaml that nobody named."""
    named = flag or os.environ.get("MCP_AUDIT_CONFIG")
    if named and not os.path.exists(absolute(named)):
        by = "--config" if flag else "$MCP_AUDIT_CONFIG"
        raise AuditError(f"{absolute(named)}: no such config file; correct or remove {by}")
    config = absolute(named) if named else home_config()
    local = project_config()
    if config and local and os.path.realpath(config) == os.path.realpath(local):
        local = None
    return config, local


def may_block(flag: str | None) -> bool:
    """Whether config files that do not load seem to ask for blocking. A slip in any other must block nothing.

    They cannot be parsed, so this looks for the keys in their bytes; without NULs, UTF-16 shows them too.
    """
    import re

    if has_team_policy():
        return True
    named = flag or os.environ.get("MCP_AUDIT_CONFIG")
    for path in (named, home_config(), project_config()):
        with suppress(OSError), open(absolute(path or ""), "rb") as file:
            text = re.sub(rb"#.*", b"", file.read(MIB).replace(b"\0", b"").lower())
            section = re.search(rb"(?ms)\bpolic\w*\W?\s*:(.*?)(?=^\w|\Z)", text)
            if (section and re.search(_RULE_KEYS, section[1])) or re.search(rb"on_log_failure\W*block", text):
                return True
    return False


def _resolve_apart(sources: Sources) -> Settings:
    import json
    import subprocess

    from mcp_audit.system.processes import own_command

    done = subprocess.run(
        own_command("mcp_audit.config"), input=json.dumps(sources).encode(), capture_output=True
    )
    if done.returncode:
        cause = (done.stdout or done.stderr).decode(errors="replace").strip().rpartition("\n")[2]
        raise AuditError(f"the config could not be loaded: {cause}")
    answer = json.loads(done.stdout)
    if "error" in answer:
        raise AuditError(answer["error"])
    return from_plain(answer["settings"])
