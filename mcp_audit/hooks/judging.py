"""What an agent's ways add to a call's verdict: tools that we do not know, and servers that it does not name."""

from mcp_audit.hooks.actions import actions_of
from mcp_audit.hooks.dialects.agent import UNKNOWN_SERVER, Agent
from mcp_audit.pipeline.verdicts import decide
from mcp_audit.policy.engine import Engine
from mcp_audit.policy.verdict import DEFAULT_RULE, RBAC_CODE, Call, Verdict


def judge(engine: Engine, agent: Agent, call: Call, is_echo: bool = False) -> Verdict:
    """`is_echo` marks the agent's second report of a call, which is the one that can name its server."""
    try:
        call = call._replace(actions=call.actions or actions_of(agent, call))
    except ValueError as error:
        return Verdict("deny", "unreadable", str(error))
    verdict = decide(engine, call)
    is_rbac_refusal = verdict.code == RBAC_CODE and verdict.verdict == "deny"
    by_default = verdict.rule == DEFAULT_RULE and not is_rbac_refusal
    if call.is_builtin and not call.actions and by_default:
        reason = f"{agent.title}'s tool {call.name} is not known, and no rule names it"
        return verdict._replace(verdict="ask", rule="unknown-tool", reason=reason)
    if call.server != UNKNOWN_SERVER:
        return verdict
    if not is_echo and (by_default or verdict.verdict == "ask"):
        reason = "it is judged when the agent names its server"
        return verdict._replace(verdict="allow", rule="deferred", reason=reason)
    if is_echo and verdict.verdict == "allow" and engine.restricts_servers:
        reason = f"{agent.title} does not say which server {call.name} is from, and some rules depend on that"
        return verdict._replace(verdict="ask", rule="unknown-server", reason=reason)
    return verdict
