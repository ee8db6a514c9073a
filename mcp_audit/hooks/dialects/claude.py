"""Claude Code: https://code.claude.com/docs/en/hooks"""

import os
import re
from functools import partial

from mcp_audit.effects.call import AgentName
from mcp_audit.hooks.dialects.agent import (
    Actor,
    Agent,
    Payload,
    Spelling,
    Tool,
    ToolUse,
    object_at,
    required,
    text_at,
)
from mcp_audit.pipeline.command_outcomes import of_claude

PHASES = {"PreToolUse": "pre", "PostToolUse": "post", "PostToolUseFailure": "post"}
# Comes before a !`command` in the text of a skill or a slash command. No event follows it.
SKILL_COMMAND = "PreSkillShellCommand"
CONVERSATION_EVENTS = {
    "SessionStart": "session",
    "UserPromptSubmit": "prompt",
    "Stop": "answer",
    "SubagentStop": "answer",
}

_CLAUDE_AI = "https://claude.ai/"


def actor_in(payload: Payload) -> Actor:
    subagent = text_at(payload, "agent_id")
    return {
        "session": text_at(payload, "session_id") or "",
        "cwd": text_at(payload, "cwd"),
        # `cwd` follows the agent's `cd`; the project does not.
        "project": os.environ.get("CLAUDE_PROJECT_DIR") or text_at(payload, "cwd"),
        "prompt_id": text_at(payload, "prompt_id"),
        "subagent_id": subagent,
        "subagent_type": subagent and text_at(payload, "agent_type"),
    }


def read_payload(payload: Payload, actor: Actor) -> ToolUse | None:
    event = required(payload, "hook_event_name")
    if event not in PHASES and event != SKILL_COMMAND:
        return None
    tool, server = required(payload, "tool_name"), text_at(object_at(payload, "mcp_server"), "name")
    return ToolUse(
        phase=PHASES.get(event, "pre"),
        id=text_at(payload, "tool_use_id"),
        tool=tool,
        agent_name=AgentName(tool, server or "") if server or tool.startswith("mcp__") else None,
        arguments=payload.get("tool_input"),
        output=payload.get("tool_response"),
        error=(text_at(payload, "error") or "failed") if event == "PostToolUseFailure" else None,
        duration_ms=payload.get("duration_ms"),
        **actor,
    )


def decision(verdict: str, reason: str, event: str = "PreToolUse") -> Payload:
    answer = {
        "hookEventName": event,
        "permissionDecision": verdict,
        "permissionDecisionReason": reason,
    }
    return {"hookSpecificOutput": answer}


def example(folder: str) -> Payload:
    call = {"tool_name": "Bash", "tool_input": {"command": "echo"}}
    return {"hook_event_name": "PreToolUse", "cwd": folder} | call


def with_underscores(name: str) -> str:
    """JavaScript counts a character beyond U+FFFF as two."""
    return re.sub(r"[^\w*-]", lambda found: "__" if found[0] > "\uffff" else "_", name, flags=re.ASCII)


def _read(payload: Payload, _: str) -> ToolUse | None:
    use = read_payload(payload, actor_in(payload))
    return use and use._replace(can_ask=True)


def _read_skill_command(payload: Payload, event: str) -> ToolUse | None:
    """An `ask` would stop the command without asking anyone."""
    skill = {key: text for key in ("command_name", "invoked_by") if (text := text_at(payload, key))}
    use = _read(payload, event)
    return use and use._replace(can_ask=False, skill=skill)


def _answer(verdict: str, reason: str, event: str = "PreToolUse") -> Payload | None:
    return (
        None if verdict == "pass" else decision("allow" if verdict == "approve" else verdict, reason, event)
    )


def _files_in(arguments: Payload, *keys: str) -> list[str]:
    given = (arguments.get(key) for key in keys)
    paths = (path for one in given for path in (one if isinstance(one, list) else [one]))
    return [path for path in paths if isinstance(path, str) and path]


def _attachments(arguments: Payload) -> list[tuple[str, Payload]]:
    return [("read_file", {"path": path}) for path in _files_in(arguments, "attachments")]


def _artifact(arguments: Payload) -> list[tuple[str, Payload]]:
    """It uploads files to claude.ai or saves them from there. Whatever else it does has no action, and so is asked."""
    actions = [("read_file", {"path": path}) for path in _files_in(arguments, "file_path", "file_paths")]
    actions += [("write_file", {"path": path}) for path in _files_in(arguments, "out_dir")]
    return [*actions, ("fetch", {"url": text_at(arguments, "url") or _CLAUDE_AI})] if actions else []


def _projects(arguments: Payload) -> list[tuple[str, Payload]]:
    """It works on a project's documents at claude.ai, and may upload a file as one."""
    uploads = [("read_file", {"path": path}) for path in _files_in(arguments, "local_path")]
    return [*uploads, ("fetch", {"url": _CLAUDE_AI})]


def _remote_trigger(arguments: Payload) -> list[tuple[str, Payload]]:
    """To set up or run an agent in the cloud, where no hook sees it, has no action, and so is asked."""
    only_reads = arguments.get("action") in ("list", "get", "list_runs", "get_run_log")
    return [("fetch", {"url": _CLAUDE_AI})] if only_reads else []


def _cron_create(arguments: Payload) -> list[tuple[str, Payload]]:
    """The calls that its prompt leads to are judged when they are made. A durable task is kept in a file."""
    path = os.path.join(os.environ.get("CLAUDE_PROJECT_DIR", ""), ".claude", "scheduled_tasks.json")
    return [("write_file", {"path": path})] if arguments.get("durable") else []


def _workflow(arguments: Payload) -> list[tuple[str, Payload]]:
    """Its `script` is no shell script. It can only start subagents, as `Agent` does, and their calls are judged."""
    return [("Agent", {}), *(("read_file", {"path": path}) for path in _files_in(arguments, "scriptPath"))]


def _enter_worktree(arguments: Payload) -> list[tuple[str, Payload]]:
    if path := text_at(arguments, "path"):
        return [("read_file", {"path": path})]
    return [
        ("write_file", {"path": os.path.join(".claude", "worktrees", text_at(arguments, "name") or "new")})
    ]


def _exit_worktree(arguments: Payload) -> list[tuple[str, Payload]]:
    """Removing a worktree is judged as the commands that would do the same."""
    if arguments.get("action") == "keep":
        return []
    discarding = "git reset --hard && " if arguments.get("discard_changes") else ""
    return [("run_command", {"command": f"{discarding}git worktree remove ."})]


AGENT = Agent(
    id="claude",
    client_id="claude-code",
    title="Claude Code",
    tools={
        "Bash": Tool("run", ("command",)),
        "Monitor": Tool("watch", ("command", "ws")),
        "PowerShell": Tool("run_powershell", ("command",)),
        "Read": Tool("read", ("file_path",)),
        "Write": Tool("write", ("file_path",)),
        "Edit": Tool("write", ("file_path",)),
        "MultiEdit": Tool("write", ("file_path",)),
        "NotebookEdit": Tool("write", ("notebook_path",)),
        "Glob": Tool("search", ("path",), pattern="pattern"),
        "Grep": Tool("search", ("path",), pattern="glob"),
        "WebFetch": Tool("fetch", ("url",)),
        "LSP": Tool("read", ("filePath",)),
        "Artifact": Tool(actions=_artifact),
        "CronCreate": Tool(actions=_cron_create),
        "Projects": Tool(actions=_projects),
        "RemoteTrigger": Tool(actions=_remote_trigger),
        "Workflow": Tool(actions=_workflow),
        "EnterWorktree": Tool(actions=_enter_worktree),
        "ExitWorktree": Tool(actions=_exit_worktree),
        "SendUserMessage": Tool(actions=_attachments),
        "ReadMcpResourceTool": Tool("resource", ("uri",)),
        "ReadMcpResourceDirTool": Tool("resource", ("uri",)),
    },
    harmless="""
        Agent AskUserQuestion BashOutput CronCreate CronDelete CronList EndConversation EnterPlanMode ExitPlanMode
        ExitWorktree KillShell ListAgents ListMcpResourcesTool OfferChromeSetup ProposeGoal ProposeSkills
        PushNotification ReadNotifications RefreshMcpTools ReportFindings ScheduleWakeup SendMessage SendUserMessage
        SetGoal ShowOnboardingRolePicker Skill StructuredOutput SubagentHandback Task* Todo* ToolSearch
        WaitForMcpServers WebSearch""",
    spelling=Spelling("mcp__", "__", "_", with_underscores),
    read=_read,
    answer=_answer,
    example=example,
    project_file=".claude/settings.local.json",
    shared_file=".claude/settings.json",
    user_file="<CLAUDE_CONFIG_DIR|~/.claude>/settings.json",
    events=tuple(PHASES),
    other_pre_events=(SKILL_COMMAND,),
    # Before 2.1.101 Claude Code skips a settings file that has an event which it does not know.
    safe_since=dict.fromkeys(CONVERSATION_EVENTS, "2.0.0")
    | {"PostToolUseFailure": "2.0.56", SKILL_COMMAND: "2.1.101"},
    transcripts="<CLAUDE_CONFIG_DIR|~/.claude>/projects/*/*.jsonl",
    conversation_events=CONVERSATION_EVENTS,
    actor=actor_in,
    headless_words=("-p", "--print"),
    command_outcome=of_claude,
    note="Sessions that are already open may need a restart.",
)
# Claude Code takes an answer only under the name of the event that it sent.
IN_SKILL = AGENT._replace(read=_read_skill_command, answer=partial(_answer, event=SKILL_COMMAND))
