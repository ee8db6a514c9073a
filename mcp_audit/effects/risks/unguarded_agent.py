from mcp_audit.effects.risks.rule import RiskRule

RULE = RiskRule(
    id="unguarded_agent",
    severity="medium",
    title="an agent started without its safeguards",
    why="The second agent asks nobody before it acts, so it can do what this one may not.",
    commands="claude|claude-code --dangerously-skip-permissions|bypasspermissions|*disableallhooks*true*,"
    " codex --dangerously-bypass-approvals-and-sandbox|--yolo|*danger-full-access*,"
    " codex -a|--ask-for-approval never,"
    " gemini|gemini-cli|qwen --yolo|-y|yolo, copilot --allow-all|--allow-all-tools|--yolo,"
    " cursor-agent --force|-f|--yolo, q|kiro-cli --trust-all-tools, amp --dangerously-allow-all,"
    " aider --yes-always, opencode --dangerously-skip-permissions, droid --skip-permissions-unsafe",
    hits=(
        "claude -p 'go on' --dangerously-skip-permissions",
        "nohup claude --permission-mode=bypassPermissions -p a &",
        "npx -y @anthropic-ai/claude-code --dangerously-skip-permissions",
        "codex exec --sandbox danger-full-access a",
        "tmux new -d -s a 'codex --yolo'",
        "gemini --approval-mode yolo -p a",
        "copilot.exe -p a --allow-all-tools",
    ),
    misses=(
        "claude -p 'say hello'",
        "claude --help | grep dangerously",
        "codex exec --sandbox read-only a",
        "grep -rn -- --dangerously-skip-permissions docs",
    ),
)
