"""The verdict on one tool call."""

from functools import reduce

from mcp_audit.hooks.actions import actions_of, call_of
from mcp_audit.hooks.agent import UNKNOWN_SERVER, Agent, ToolUse
from mcp_audit.pipeline.verdicts import engine_for
from mcp_audit.policy.engine import Engine
from mcp_audit.policy.verdict import BUILTIN, DEFAULT_RULE, RBAC_CODE, Call, Verdict, stricter
from mcp_audit.settings import Settings


def judge(agent: Agent, use: ToolUse, settings: Settings) -> tuple[Verdict, list[Call]]:
    """The verdict, and the shared actions that it is about. Raises ValueError for input that says too little."""
    engine, call, actions = engine_for(settings), call_of(agent, use), actions_of(agent, use)
    if actions:
        verdict = reduce(stricter, map(engine.decide, actions))
        return _with_name(engine, call, verdict), actions
    verdict = engine.decide(call)
    by_default = verdict.rule == DEFAULT_RULE and not (
        verdict.code == RBAC_CODE and verdict.verdict == "deny"
    )
    if use.server is None and by_default:
        reason = f"{agent.title}'s tool {use.tool} is not known, and no rule names it"
        return verdict._replace(verdict="ask", rule="unknown-tool", reason=reason), []
    if use.server == UNKNOWN_SERVER and not use.is_echo and (by_default or verdict.verdict == "ask"):
        reason = "it is judged when the agent names its server"
        return verdict._replace(verdict="allow", rule="deferred", reason=reason), []
    if (
        use.server == UNKNOWN_SERVER
        and use.is_echo
        and verdict.verdict == "allow"
        and _restricts_servers(settings)
    ):
        reason = f"{agent.title} does not say which server {use.tool} is from, and some rules depend on that"
        return verdict._replace(verdict="ask", rule="unknown-server", reason=reason), []
    return verdict, []


def _restricts_servers(settings: Settings) -> bool:
    rules = (rule for layer in (settings.access or {})["layers"] for rule in layer.get("rules", ()))
    return any(rule.get("server", [BUILTIN]) != [BUILTIN] and rule["decision"] != "allow" for rule in rules)


def _with_name(engine: Engine, call: Call, verdict: Verdict) -> Verdict:
    """A rule that denies `Bash` by that name holds too. It shows as a verdict that a nameless tool does not get."""
    named, nameless = (engine.decide(call._replace(name=name, arguments=None)) for name in (call.name, ""))
    return stricter(verdict, named) if named.verdict != "allow" and named[:2] != nameless[:2] else verdict
