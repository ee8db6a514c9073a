"""Codex speaks Claude Code's protocol, but can only deny: after `ask` it runs the call."""

from mcp_audit.hooks.dialects.agent import Agent, Tool
from mcp_audit.hooks.dialects.claude import decision, example, read_payload

AGENT = Agent(
    id="codex",
    client_id="codex",
    title="Codex",
    tools={
        "Bash": Tool("run", ("command",), cwd="workdir"),
        "apply_patch": Tool("patch", ("command",)),
        "view_image": Tool("read", ("path",)),
    },
    read=lambda payload, _: read_payload(payload),
    answer=lambda verdict, reason: decision("deny", reason) if verdict == "deny" else None,
    example=example,
    matcher=".*",
    project_file=".codex/hooks.json",
    user_file="<CODEX_HOME|~/.codex>/hooks.json",
    note="Codex skips a hook until you trust it: run /hooks in Codex, now and after every change.",
)
