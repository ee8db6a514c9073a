"""A call's verdict."""

from mcp_audit.pipeline.protected import protective_rules
from mcp_audit.policy.engine import Engine
from mcp_audit.policy.rules import with_rules
from mcp_audit.settings import Settings
from mcp_audit.system.disk import LocalDisk


def engine_for(settings: Settings) -> Engine:
    """The user's rules with the protections that go with them. Without rules, nothing is refused."""
    if settings.access is None:
        return Engine(None, LocalDisk())
    access = with_rules(settings.access, protective_rules(settings))
    *theirs, ours = access["layers"]
    # A `script` is as often JavaScript, which would be asked about as shell that cannot be read.
    ours["arguments"] = {"plain": ["script"]}
    if theirs and all(layer.get("unclear") == "allow" for layer in theirs):
        ours["unclear"] = "allow"
    return Engine(access, LocalDisk())
