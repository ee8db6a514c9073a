"""The process that `following` starts. Its settings come on stdin."""

import json
import sys

from mcp_audit.join.refresh import refresh
from mcp_audit.settings import from_plain

if __name__ == "__main__":
    refresh(from_plain(json.loads(sys.stdin.buffer.read())))
