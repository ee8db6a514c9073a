"""Putting a hook's `ask` to the team server, in place of the agent's own prompt."""

from mcp_audit.approvals.queue import timeout_of
from mcp_audit.approvals.request import new_request
from mcp_audit.approvals.waiting import CancelSignal, wait_for_answer
from mcp_audit.hooks.dialects.agent import DEFAULT_WAIT
from mcp_audit.journal import record
from mcp_audit.log.event import Event, new_event
from mcp_audit.pipeline.events import names_in, verdict_fields
from mcp_audit.policy.verdict import Verdict
from mcp_audit.settings import Settings


def ask_team(settings: Settings, call: Event, arguments: object, verdict: Verdict, wait: int) -> Verdict:
    """`call` is the line that is in the log already. Anything but a yes within `wait` seconds is a deny."""
    patience = timeout_of(settings) or wait
    names = names_in(call)
    request = new_request(
        call["tool_name"] or "",
        verdict.reason,
        arguments,
        risk=verdict.risk,
        timeout=min(patience, wait),
        rule=verdict.rule,
        source=names["source"],
        client_id=names["client_id"],
        server_name=names["server_name"],
        session_id=names.get("session_id", ""),
        request_event_id=names["request_event_id"],
    )
    request = wait_for_answer(request, settings, record, CancelSignal(), terminal=False)
    reason = f"{verdict.reason}; the request was {request.outcome()}"
    if request.status == "approved":
        return verdict._replace(verdict="allow", reason=reason)
    if request.status == "expired" and wait == DEFAULT_WAIT < patience:
        reason += "; run `mcp-audit hook install` again, so that the agent waits longer"
    verdict = verdict._replace(verdict="deny", reason=reason)
    record(settings, [new_event("decision") | names | verdict_fields(verdict)])
    return verdict
