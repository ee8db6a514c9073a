"""The process that `retention.start_expiry_if_due` starts."""

from mcp_audit import background
from mcp_audit.erasure.expiry import expire_unattended

if __name__ == "__main__":
    settings, _ = background.read_orders()
    expire_unattended(settings.config_path, settings.log_path)
