"""The shipper process that a `Waker` starts. It reads its instructions from stdin."""

import json
import os
import sys

from mcp_audit.settings import from_plain
from mcp_audit.shipper import resident

if __name__ == "__main__":
    orders = json.loads(sys.stdin.buffer.read())
    os.chdir(os.path.abspath(os.sep))  # we may outlast the client's working directory
    # A writer of 0.2.0 that is still running sends the URLs beside its settings.
    settings = from_plain({"sink_urls": orders.get("sink_urls", [])} | orders["settings"])
    resident.serve(settings, orders["keys"], orders["since"])
