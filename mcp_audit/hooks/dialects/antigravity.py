"""Google Antigravity: https://antigravity.google/docs/hooks

Its payloads name no event and hold no call id or result. It has no answer for "no objection": `allow` grants,
and an empty one blocks. `ask` does neither, and honours what the user has always allowed.
"""

from mcp_audit.hooks.dialects.agent import Agent, Payload, Tool, ToolUse, first_path, required, text_at

_DECISIONS = {"deny": "deny", "ask": "force_ask", "approve": "allow", "pass": "ask"}


def _read(payload: Payload, event: str) -> ToolUse:
    call = payload.get("toolCall")
    if not isinstance(call, dict):
        raise ValueError("it has no `toolCall`")
    tool, server, arguments = required(call, "name"), None, call.get("args")
    if tool == "call_mcp_tool" and isinstance(arguments, dict):
        tool, server = required(arguments, "ToolName"), required(arguments, "ServerName")
        arguments = arguments.get("Arguments")
    step, project = payload.get("stepIdx"), first_path(payload, "workspacePaths")
    return ToolUse(
        phase=event,
        session=text_at(payload, "conversationId") or "",
        id=f"step-{step}" if isinstance(step, int) else None,
        tool=tool,
        server=server,
        arguments=arguments,
        cwd=project,
        project=project,
        can_ask=True,
        error=text_at(payload, "error"),
    )


AGENT = Agent(
    id="antigravity",
    client_id="antigravity",
    title="Antigravity",
    tools={
        "run_command": Tool("run", ("CommandLine",), cwd="Cwd"),
        "manage_task": Tool("type", ("Input",)),
        "view_file": Tool("read", ("AbsolutePath",)),
        "list_dir": Tool("read", ("DirectoryPath",)),
        "write_to_file": Tool("write", ("TargetFile",)),
        "replace_file_content": Tool("write", ("TargetFile",)),
        "multi_replace_file_content": Tool("write", ("TargetFile",)),
        "find_by_name": Tool("search", ("SearchDirectory",), pattern="Pattern"),
        "grep_search": Tool("search", ("SearchPath",)),
        "read_url_content": Tool("fetch", ("Url",)),
    },
    harmless="manage_task search_web",
    read=_read,
    answer=lambda verdict, reason: {"decision": _DECISIONS[verdict]} | ({"reason": reason} if reason else {}),
    example=lambda folder: {
        "workspacePaths": [folder],
        "toolCall": {"name": "run_command", "args": {"CommandLine": "echo"}},
    },
    project_file=".agents/hooks.json",
    user_file="~/.gemini/config/hooks.json",
    table="mcp-audit",
    after_call={},
    blocks_on_exit=True,
    call_ids="reused",
    note='Antigravity has no neutral answer, so the hook says "ask": you may see more prompts than before.',
)
