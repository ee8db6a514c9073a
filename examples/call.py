"""A stand-in for an agent: the official client starts a server from ./.mcp.json, lists its tools and calls one.

Usage: python call.py SERVER TOOL [NAME=VALUE ...]
"""

import json
import sys
from pathlib import Path

import anyio
from mcp import Client, StdioServerParameters


async def call(server, tool, *pairs):
    entry = json.loads(Path(".mcp.json").read_text(encoding="utf-8"))["mcpServers"][server]
    start = StdioServerParameters(command=entry["command"], args=entry.get("args", []), env=entry.get("env"))
    async with Client(start) as client:
        await client.list_tools()
        result = await client.call_tool(tool, dict(pair.split("=", 1) for pair in pairs))
    print(result.content[0].text)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    anyio.run(call, *sys.argv[1:])
