# shellcheck shell=bash
# The coding agents that tests/agents run. They need the Node.js of node.sh, which comes first by its name.
# After changing a version, update docs/hooks.md.
export TESTS_AGENTS=/opt/mcp-audit-tests/agents
agents=(
  @anthropic-ai/claude-code@2.1.358
  @openai/codex@0.177.3
  @google/gemini-cli@0.72.0
  @github/copilot@1.0.102
  opencode-ai@1.19.5
)
if [ "$(cat "$TESTS_AGENTS/.complete" 2>/dev/null)" != "${agents[*]}" ]; then
  as_root mkdir -p "$TESTS_AGENTS"
  # Their install scripts run the programs once, which must not write to the real home.
  as_root env "PATH=$(dirname "$TESTS_NODE"):$PATH" "HOME=$TESTS_AGENTS/home" \
    "npm_config_userconfig=$(PATH=$(dirname "$TESTS_NODE"):$PATH npm config get userconfig)" \
    npm install --prefix "$TESTS_AGENTS" --silent --no-audit --no-fund --no-package-lock "${agents[@]}"
  echo "${agents[*]}" | as_root tee "$TESTS_AGENTS/.complete" >/dev/null
fi
