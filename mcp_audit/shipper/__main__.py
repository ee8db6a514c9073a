"""The shipper process that a `Waker` starts."""

from mcp_audit import background
from mcp_audit.shipper import resident

if __name__ == "__main__":
    settings, orders = background.read_orders()
    resident.serve(settings, orders["keys"], orders["since"])
