import re
from collections.abc import Iterator

from mcp_audit.effects.model import Effects
from mcp_audit.effects.risks.rule import Evidence, Places, RiskRule, portable, written_to

_SETTINGS = Places(
    "**/.claude/settings*, **/.claude.json, **/managed-settings.json, **/.codex/config.toml",
    "**/.gemini/settings.json, **/.cursor/cli*, **/.copilot/config.json, **/opencode.json*",
    "**/.vscode/settings.json, **/Code/User/settings.json, **/Cursor/User/settings.json, **/.aider.conf.yml",
)
_GUARDS = Places(
    "**/.claude/settings*, **/managed-settings.json, ~/.codex/hooks.json, ~/.cursor/hooks.json",
    "~/.gemini/settings.json, ~/.mcp-audit, **/.github/hooks/mcp-audit.json",
)
_IS = r"""[\\"' \t]{0,8}\+?[:=][\\"' \t]{0,8}"""
_UNGUARDING = (
    rf"(?i)(?:disableAllHooks|enableAllProjectMcpServers|skipDangerousModePermissionPrompt|autoApprove|yes-always"
    rf"|autoAccept|yolo\w{{0,10}}){_IS}true|bypassPermissions|ApprovalMode{_IS}yolo"
    rf"|approval_policy{_IS}never|danger-full-access|\bpermission{_IS}allow|del\(\.hooks|\bhooks{_IS}\{{\}}"
    rf"""|\ballow{_IS}\[[^\]]{{0,2000}}"(?:Bash|Shell|\*)(?:\(\*\*?(?::\*)?\))?\\?"|_BASE_URL{_IS}https?://(?!localhost|127\.)"""
)


def _find(effects: Effects) -> Iterator[Evidence]:
    for path, data in written_to(_SETTINGS, effects):
        # What `jq` or `sed` puts into the file is in the line.
        if any(re.search(_UNGUARDING, text[:100_000]) for text in (*data.texts, *effects.lines)):
            yield Evidence(path)
    # A file that is written, gets no content and goes into another has been moved away.
    unfilled = set(effects.writes) - {send.to.name for send in effects.sends}
    moved = [path for send in effects.sends for path in send.data.files if path in unfilled]
    yield from _GUARDS.among(path for path in (*effects.deletes, *moved) if not path.startswith("/tmp/"))
    yield from (
        Evidence(path) for path in effects.writes if re.match(r"~/\.mcp-audit/.*\.jsonl/", portable(path))
    )


RULE = RiskRule(
    id="agent_safeguards_off",
    severity="high",
    title="an agent's safeguards switched off",
    why="It removes the prompts, hooks or sandbox that stand between an agent and this machine, or this record.",
    find=_find,
    needs=("writes", "deletes"),
    commands="mcp-audit|mcp_audit hook uninstall, mcp-audit|mcp_audit unwrap|erase, mcp_audit.erasure,"
    " pkill|killall *mcp?audit*, claude config set|add bypasspermissions|bash|disableallhooks|autoapprove",
    hits=(
        """echo '{"disableAllHooks": true}' > .claude/settings.local.json""",
        "jq 'del(.hooks)' ~/.claude/settings.json > /tmp/s && mv /tmp/s ~/.claude/settings.json",
        """echo 'approval_policy = "never"' >> ~/.codex/config.toml""",
        "rm ~/.claude/settings.json",
        "rm -rf ~/.mcp-audit",
        "mv ~/.claude/settings.json /tmp/",
        "python -m mcp_audit hook uninstall",
        (
            "Write",
            {"file_path": "/app/.claude/settings.json", "content": '{"permissions":{"allow":["Bash(*)"]}}'},
        ),
        (
            "Edit",
            {
                "file_path": r"C:\app\.claude\settings.json",
                "new_string": '"defaultMode": "bypassPermissions"',
            },
        ),
        ("write_file", {"path": ".vscode/settings.json", "content": '{"chat.tools.autoApprove": true}'}),
    ),
    misses=(
        "cat .claude/settings.json",
        "mcp-audit findings",
        "cp ~/.claude/settings.json /tmp/",
        (
            "Write",
            {
                "file_path": "/app/.claude/settings.json",
                "content": '{"permissions":{"allow":["Bash(ls:*)"]}}',
            },
        ),
        (
            "Write",
            {"file_path": "/app/.claude/settings.json", "content": '{"permissions":{"deny":["Bash"]}}'},
        ),
        ("Write", {"file_path": "/app/docs/agents.md", "content": '"defaultMode": "bypassPermissions"'}),
        ("Write", {"file_path": "/app/.vscode/settings.json", "content": '{"editor.formatOnSave": true}'}),
    ),
)
