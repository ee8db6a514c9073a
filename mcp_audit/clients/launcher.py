"""How another program starts mcp-audit, and how to tell that a command line does."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Collection, Sequence

from mcp_audit.settings import absolute

_OUR_NAME = re.compile(r"(?:^|[/\\])mcp[-_]audit(?:\.exe|[@=][\w.=]*)?$", re.IGNORECASE)


def launcher(variables: Collection[str] = ()) -> list[str]:
    """The command that starts mcp-audit. It is absolute, because desktop programs have a minimal PATH.

    `variables` names those that it will be started with.
    """
    if may_stop_python(variables):
        return [sys.executable, "-E", "-P", "-m", "mcp_audit"]
    # The path that the user ran is often a link that outlives upgrades, so it is not resolved.
    ran = shutil.which(os.path.abspath(sys.argv[0])) if _OUR_NAME.search(sys.argv[0]) else None
    script = ran or shutil.which("mcp-audit", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "mcp_audit"]


def may_stop_python(variables: Collection[str]) -> bool:
    """Whether one of these, set for a server's Python, could stop ours before it reaches our first line."""
    return any(name in variables for name in ("PYTHONHOME", "PYTHONPLATLIBDIR", "PYTHONNOUSERSITE"))


def launcher_warning() -> str | None:
    if not re.search(r"[/\\](?:archive-v\d+|pipx[/\\]\.cache|\.cache[/\\]pipx)[/\\]", sys.prefix):
        return None
    return (
        "this mcp-audit runs from a cache that may be cleared, and clients would then fail to start it; "
        "install it for good, with `pipx install .` or `uv tool install .` in a clone, and repeat this command"
    )


def launcher_length(argv: Sequence[str], command: str) -> int:
    """The number of words before `command` if they start mcp-audit (2 for `uvx mcp-audit run`), else 0."""
    for length in range(1, min(len(argv), 6)):
        if argv[length] == command and _OUR_NAME.search(argv[length - 1]):
            return length
    return 0


def is_gone(program: str) -> bool:
    return os.path.isabs(program) and shutil.which(program) is None


def unusual_home(home: str) -> str | None:
    """`home`, or None if it is the default one."""
    return None if home == absolute(os.path.join("~", ".mcp-audit")) else home


def named_config(flag: str | None) -> str | None:
    """The config file named by the flag or the environment. A process that a client starts inherits neither."""
    named = flag or os.environ.get("MCP_AUDIT_CONFIG")
    return absolute(named) if named else None
