"""One file for each agent, which exports its `AGENT`. A new agent is a new file and one more name here."""

from mcp_audit.hooks.dialects.agent import Agent

NAMES = ("claude", "codex", "antigravity", "cursor")


def agent_named(name: str) -> Agent:
    agent: Agent = __import__(f"{__name__}.{name}", fromlist=["AGENT"]).AGENT
    return agent
