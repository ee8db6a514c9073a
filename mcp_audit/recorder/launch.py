"""The `package` line: which release of a package a stdio server's launcher started."""

import os

from mcp_audit import diagnostics
from mcp_audit.clients.launchers import Launch
from mcp_audit.clients.packages import as_it_ran
from mcp_audit.errors import place_of
from mcp_audit.recorder.context import Context
from mcp_audit.system.ancestry import family_of

_LONGEST_PACKAGE = 250


def record_package(context: Context, launch: Launch) -> None:
    """Call this once the server has spoken or ended, since until then the launcher may still be installing it."""
    try:
        launch = as_it_ran(launch, family_of(*context.server), context.setup.cwd or os.sep)
    except Exception as error:
        diagnostics.say("warning", f"the version of the server's package was not found ({place_of(error)})")
    package = context.redactor.name(launch.package)[:_LONGEST_PACKAGE]
    context.backlog.add_own("package", package=package, launcher=launch.launcher, unpinned=launch.is_unpinned)
