"""Putting a hook's `ask` to the team server, in place of the agent's own prompt."""

from mcp_audit.approvals.queue import timeout_of
from mcp_audit.approvals.request import new_request
from mcp_audit.approvals.waiting import CancelSignal, wait_for_answer
from mcp_audit.hooks.agent import DEFAULT_WAIT
from mcp_audit.journal import record
from mcp_audit.log.event import Event, new_event
from mcp_audit.policy.verdict import Verdict
from mcp_audit.settings import Settings

_NAMES = ("source", "client_id", "server_name", "session_id")


def ask_team(settings: Settings, call: Event, arguments: object, verdict: Verdict, wait: int) -> Verdict:
    """`call` is the line that is in the log already. Anything but a yes within `wait` seconds is a deny."""
    patience = timeout_of(settings) or wait
    origin = {name: call.get(name, "") for name in _NAMES}
    origin["request_event_id"] = call.get("request_event_id") or call["event_id"]
    request = new_request(
        call["tool_name"],
        verdict.reason,
        arguments,
        risk=verdict.risk,
        timeout=min(patience, wait),
        rule=verdict.rule,
        **origin,
    )
    request = wait_for_answer(request, settings, record, CancelSignal(), terminal=False)
    reason = f"{verdict.reason}; the request was {request.outcome()}"
    if request.status == "approved":
        return verdict._replace(verdict="allow", reason=reason)
    if request.status == "expired" and wait == DEFAULT_WAIT < patience:
        reason += "; run `mcp-audit hook install` again, so that the agent waits longer"
    verdict = verdict._replace(verdict="deny", reason=reason)
    refusal = {"decision": verdict.decision(), "policy_flags": ["policy_denied"]}
    record(
        settings,
        [new_event("decision", method="tools/call", tool_name=call["tool_name"], **origin, **refusal)],
    )
    return verdict
