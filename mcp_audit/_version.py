"""The version, and keeping processes of two versions from working together."""

import os
import sys

__version__ = "0.4.0"

VERSION_OPTION = "mcp_audit_version"  # the -X option in which a process gives its version to those it starts
OTHER_VERSION = 75  # the exit status of a process that another version started
RESTART = "mcp-audit was upgraded while it ran; restart your MCP client, or the command that is still running"


def installed_stamp() -> int:
    """It changes when another release is installed in this one's place."""
    try:
        return os.stat(__file__).st_mtime_ns
    except OSError:
        return 0


def refuse_other_version() -> None:
    """End this process if another version started it, since it might misread that version's orders."""
    # While Python looks for the module that follows -m, that module's name is only in `orig_argv`.
    runs_our_module = sys.argv[:1] == ["-m"] and sys.orig_argv[-len(sys.argv)].startswith("mcp_audit.")
    starter = sys._xoptions.get(VERSION_OPTION, "unknown" if runs_our_module else __version__)
    if starter != __version__:
        print(f"failed: {RESTART}")  # a tap takes this for the cause of its `gap` line
        sys.exit(OTHER_VERSION)
