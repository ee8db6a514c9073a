"""How another program starts mcp-audit, and how to tell that a command line does."""

import os
import re
import shutil
import sys
import sysconfig
from collections.abc import Sequence

from mcp_audit.settings import absolute

_OUR_NAME = re.compile(r"(?:^|[/\\])mcp[-_]audit(?:\.exe|[@=][\w.=]*)?$", re.IGNORECASE)


def launcher() -> list[str]:
    """An absolute command, since a program started from a desktop has next to nothing on its PATH."""
    # The path that the user ran is often a link that outlives upgrades, so it is not resolved.
    ran = shutil.which(os.path.abspath(sys.argv[0])) if _OUR_NAME.search(sys.argv[0]) else None
    script = ran or shutil.which("mcp-audit", path=sysconfig.get_path("scripts"))
    return [script] if script else [sys.executable, "-P", "-m", "mcp_audit"]


def launcher_warning() -> str | None:
    if not re.search(r"[/\\](?:archive-v\d+|pipx[/\\]\.cache|\.cache[/\\]pipx)[/\\]", sys.prefix):
        return None
    return (
        "this mcp-audit runs from a cache that may be cleared, and clients would then fail to start it; "
        "install it with `uv tool install mcp-audit` or `pipx install mcp-audit` and repeat this command"
    )


def launcher_length(argv: Sequence[str], command: str) -> int:
    """How many words of `argv` start mcp-audit, `uvx` and such included, if `command` is next; else 0."""
    for length in range(1, min(len(argv), 6)):
        if argv[length] == command and _OUR_NAME.search(argv[length - 1]):
            return length
    return 0


def is_gone(program: str) -> bool:
    return os.path.isabs(program) and shutil.which(program) is None


def unusual_home(home: str) -> str | None:
    """`home`, unless a process would find it without being told."""
    return None if home == absolute(os.path.join("~", ".mcp-audit")) else home


def named_config(flag: str | None) -> str | None:
    """The config file that this process was told to use, which a client's process would not be."""
    named = flag or os.environ.get("MCP_AUDIT_CONFIG")
    return absolute(named) if named else None
