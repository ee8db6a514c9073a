"""The process that `following` starts."""

from mcp_audit import background
from mcp_audit.join.refresh import refresh

if __name__ == "__main__":
    settings, _ = background.read_orders()
    refresh(settings)
