"""What an agent's ways add to a call's verdict: names that it rewrites, tools that we do not know, and servers
that it does not name."""

from collections.abc import Iterator
from functools import reduce

from mcp_audit.effects.call import AgentName, Call
from mcp_audit.hooks.actions import actions_of
from mcp_audit.hooks.dialects.agent import UNKNOWN_SERVER, Agent, Spelling
from mcp_audit.hooks.names import LONGEST_NAME, known_names, possible_names, splits_of
from mcp_audit.pipeline.verdicts import decide
from mcp_audit.policy.engine import Engine
from mcp_audit.policy.verdict import DEFAULT_RULE, RBAC_CODE, STRICTNESS, Verdict, stricter


def judge(engine: Engine, agent: Agent, call: Call, is_echo: bool = False) -> Verdict:
    """`is_echo` marks the agent's second report of a call, which is the one that can name its server."""
    try:
        call = call._replace(actions=call.actions or actions_of(agent, call))
    except ValueError as error:
        return Verdict("deny", "unreadable", str(error))
    given, spelling = _agent_name(agent, call), agent.spelling
    if given and len(given.tool) > LONGEST_NAME:
        return Verdict("deny", "limit", f"the tool's name is longer than {LONGEST_NAME} characters")
    if given and spelling and not call.is_builtin:
        verdict = _under_likely_names(engine, spelling, call, given)
    else:
        verdict = decide(engine, call)
    for other in _other_readings(engine, agent, call, given):
        refusal = decide(engine.restrictions, other)
        if STRICTNESS[refusal.verdict] > STRICTNESS[verdict.verdict] or (
            refusal.verdict == verdict.verdict != "allow" and _is_by_default(verdict)
        ):
            called = given.tool if given else call.name
            verdict = refusal._replace(reason=f"{refusal.reason} ({agent.title} calls it {called})")
    if call.is_builtin and not call.actions and _is_by_default(verdict):
        return _for_unnamed_tool(agent, call.name, verdict)
    if call.server != UNKNOWN_SERVER or not agent.policy_events:
        return verdict
    if not is_echo and (_is_by_default(verdict) or verdict.verdict == "ask"):
        reason = "it is judged when the agent names its server"
        return verdict._replace(verdict="allow", rule="deferred", reason=reason)
    if is_echo and verdict.verdict == "allow" and engine.restricts_servers:
        reason = f"{agent.title} does not say which server {call.name} is from, and some rules depend on that"
        return verdict._replace(verdict="ask", rule="unknown-server", reason=reason)
    return verdict


def _agent_name(agent: Agent, call: Call) -> AgentName | None:
    """Lines of 0.2.0 have only the two halves of the name."""
    spelling = agent.spelling
    if call.agent_name or call.is_builtin or spelling is None:
        return call.agent_name
    return AgentName(spelling.prefix + call.server + spelling.separator + call.name)


def _under_likely_names(engine: Engine, spelling: Spelling, call: Call, given: AgentName) -> Verdict:
    """Where the server is in doubt, a call is allowed only if it would be on each of those that it could be."""

    def under(server: str, tool: str) -> Verdict:
        return decide(engine, call._replace(server=server, name=tool))

    readings = known_names(spelling, given) or ([] if given.server else splits_of(spelling, given.tool))
    if len(readings) > 1:
        return reduce(stricter, (under(*names) for names in readings))
    return decide(engine, call)


def _other_readings(engine: Engine, agent: Agent, call: Call, given: AgentName | None) -> Iterator[Call]:
    """What else the call may be. Deny and ask rules hold for these, and allow rules do not."""
    if call.is_builtin and call.name in agent.other_names:
        yield call._replace(name=agent.other_names[call.name])
    mcp_call = call._replace(is_builtin=False, actions=(), cwd=None)
    for action in call.actions:
        if action.name == "read_resource" and isinstance(call.arguments, dict):
            server, uri = str(call.arguments.get("server") or UNKNOWN_SERVER), str(call.arguments.get("uri"))
            yield mcp_call._replace(server=server, method="resources/read", name=uri, arguments=None)
    if given and agent.spelling:
        for names in dict.fromkeys(possible_names(agent.spelling, given, *engine.restricted_names())):
            if names != (call.server, call.name):
                yield mcp_call._replace(server=names[0], name=names[1])


def _for_unnamed_tool(agent: Agent, tool: str, verdict: Verdict) -> Verdict:
    """The verdict for one of the agent's own tools that has no action and that no rule names."""
    if not agent.is_harmless(tool):
        reason = f"{agent.title}'s tool {tool} is not known, and no rule names it"
        return verdict._replace(verdict="ask", rule="unknown-tool", reason=reason)
    if verdict.verdict == "deny":
        return verdict._replace(verdict="ask", reason=f"no rule allows {agent.title}'s tool {tool}")
    return verdict


def _is_by_default(verdict: Verdict) -> bool:
    is_rbac_refusal = verdict.code == RBAC_CODE and verdict.verdict == "deny"
    return verdict.rule == DEFAULT_RULE and not is_rbac_refusal
