"""Where other programs keep their settings, and who can read ours."""

import os
import sys


def app_config_dir() -> str:
    """`~/.config`, `~/Library/Application Support` or `%APPDATA%`."""
    if sys.platform == "win32":
        return os.environ.get("APPDATA") or os.path.expanduser(r"~\AppData\Roaming")
    if sys.platform == "darwin":
        # Its apps take no notice of $XDG_CONFIG_HOME.
        return os.path.expanduser("~/Library/Application Support")
    return os.environ.get("XDG_CONFIG_HOME", "").strip() or os.path.expanduser("~/.config")


def is_open_to_others(path: str) -> bool:
    """Whether a file's mode and its folder's let other users read it. Windows' access lists are not examined."""
    if sys.platform == "win32":
        return False
    return bool(os.stat(path).st_mode & 0o044 and os.stat(os.path.dirname(path)).st_mode & 0o011)
