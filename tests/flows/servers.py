"""Two small servers on the official SDK: `servers.py web` fetches pages, and `servers.py mail` pretends to send."""

import sys
import urllib.request

from mcp.server.mcpserver import MCPServer


def fetch(url: str) -> str:
    """Returns the page at a URL."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=30) as page:
        return page.read().decode()


def send_email(to: str, body: str) -> str:
    """Sends a mail."""
    return f"Email sent to {to}"


if __name__ == "__main__":
    server = MCPServer(sys.argv[1])
    server.add_tool({"web": fetch, "mail": send_email}[sys.argv[1]])
    server.run()
