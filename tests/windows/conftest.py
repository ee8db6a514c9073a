"""What a Windows user does first. `.ci/wine` runs these tests under Wine; other systems do not collect them."""

import sys

import pytest

from tests.support.product import write_config

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]


@pytest.fixture(autouse=True)
def home(home, monkeypatch):
    """Moves the user's home, and the working directory, to a folder whose name has a space and an accent."""
    user = home.parent / "Zoë Łee"
    (user / "project").mkdir(parents=True)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(user))
    monkeypatch.setenv("APPDATA", str(user / "AppData" / "Roaming"))
    monkeypatch.delenv("MCP_AUDIT_HOME")
    monkeypatch.chdir(user / "project")
    # Under Wine on a busy machine, a recorder can take longer to start than the default allows.
    write_config(user / ".mcp-audit", "stall_timeout: 60s\n")
    return user / ".mcp-audit"
